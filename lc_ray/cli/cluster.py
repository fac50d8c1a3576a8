"""The command that clusters a user's own vectors."""

from typing import Annotated, Any

import typer

from lc_ray.cli import tables
from lc_ray.cli.options import Summary, add_command, required
from lc_ray.config import VectorSettings, checked


def cluster(
    vectors: Annotated[str | None, typer.Argument(metavar="VECTORS", help="A .npy, Parquet or Arrow file.")] = None,
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="DIR", help="A new folder.")] = None,
    **given: Any,
) -> Summary:
    """Cluster your own vectors, into DIR/concepts.parquet in the input's order."""
    arguments = required(vectors, "a file of vectors"), required(output, "a folder with -o DIR")
    settings = checked(given, VectorSettings)
    from lc_ray.pipeline.own_vectors import cluster_file

    return cluster_file(*arguments, settings)


def _show(summary: Summary) -> None:
    sizes, score = summary["sizes"], summary["median_stability"]
    tables.say(
        f"{summary['vectors']:,} vectors in {summary['k']:,} concepts "
        f"of {sizes['smallest']:,} to {sizes['largest']:,}, "
        f"by {summary['method']} ({summary['backend']})." + ("" if score is None else f" Median stability {score:.2f}.")
    )
    tables.say(f"Concepts: {summary['concepts']}")


def register(app: typer.Typer) -> None:
    add_command(app, "cluster", cluster, _show, "lc-ray cluster vectors.npy -k 1000 -o clusters", VectorSettings)
