"""The command that clusters a user's own vectors."""

from typing import Annotated, Any

import typer

from lc_ray import terminal
from lc_ray.commands import Command, Summary, required
from lc_ray.discovery.settings import VectorSettings
from lc_ray.settings import checked


def cluster(
    vectors: Annotated[
        str | None, typer.Argument(metavar="VECTORS", help="A .npy, .npz, safetensors, Parquet, Arrow or CSV file.")
    ] = None,
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="DIR", help="A new folder.")] = None,
    **given: Any,
) -> Summary:
    """Cluster your own vectors, into DIR/concepts.parquet in the input's order."""
    url = required(vectors, "a file of vectors")
    folder = required(output, "a folder with -o DIR")
    settings = checked(given, VectorSettings)
    from lc_ray.discovery.own_vectors import cluster_file

    return cluster_file(url, folder, settings)


def _show(summary: Summary) -> None:
    sizes = summary["sizes"]
    method = "approximate ward" if summary["audit"] else summary["method"]
    line = (
        f"{summary['vectors']:,} vectors in {summary['k']:,} concepts "
        f"of {sizes['smallest']:,} to {sizes['largest']:,}, by {method} ({summary['backend']})."
    )
    if summary["median_stability"] is not None:
        line += f" Median stability {summary['median_stability']:.2f}."
    terminal.say(line)
    terminal.say(f"Concepts: {summary['concepts']}")


COMMANDS = [
    Command("cluster", cluster, _show, "lc-ray cluster vectors.npy -k 1000 -o clusters", VectorSettings),
]
