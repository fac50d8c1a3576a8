"""The command that checks a machine or a cluster."""

from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any

import typer

from lc_ray import terminal
from lc_ray.commands import Command, Summary, optional
from lc_ray.doctor.settings import DoctorSettings
from lc_ray.progress import readable_size
from lc_ray.settings import checked


def doctor(
    places: Annotated[list[str] | None, typer.Argument(metavar="PATH", help="Files, folders or URLs to read.")] = None,
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="DIR", help="A folder to write to.")] = None,
    **given: Any,
) -> tuple[Summary, Callable[[], None]]:
    """Report each node's devices, data, storage and versions, and try the devices together. Exits 1 on a problem."""
    settings = checked(given, DoctorSettings)
    from lc_ray.doctor.examining import examine

    summary = examine([places] if isinstance(places, str) else places or [], optional(output, "-o DIR"), settings)

    def end() -> None:
        if summary["problems"]:
            raise typer.Exit(1)

    return summary, end


def show(summary: Summary) -> None:
    """Print a table for each node that answered, one for the trial, and then the problems."""
    for node in (node for node in summary["nodes"] if "error" not in node):
        versions = node["versions"]
        missing = node["nltk_missing"]
        rows = {
            "Processors": f"{node['cpus']} CPUs, {readable_size(node['memory'])}",
            "GPUs": "; ".join(node["gpus"]) or "none",
            "Back ends": ", ".join(node["backends"]),
            "NLTK's data": f"lacks {', '.join(missing)}; run `lc-ray setup`" if missing else "present",
            "Hugging Face token": "set" if node["hugging_face_token"] else "none",
            "Versions": ", ".join(f"{name} {version}" for name, version in versions.items()),
        }
        terminal.show_table([node["node"], node["host"]], (rows | node["storage"]).items(), left=(0, 1))
    trial = summary["trial"]
    if trial:
        hosts = ", ".join(f"{count} on {host}" for host, count in Counter(trial["hosts"]).items())
        rows = {
            "Workers": hosts,
            f"A sum of {readable_size(trial['sum_bytes'])}": f"right, in {1000 * trial['sum_seconds']:,.0f} ms",
            "A small exchange": f"{1000 * trial['exchange_seconds']:,.2f} ms",
            f"A tree of {trial['tree_vectors']:,} vectors": f"equal to SciPy's, in {trial['tree_seconds']:,.1f} s",
        }
        terminal.show_table(["Working together", trial["device"]], rows.items(), left=(0, 1))
    terminal.show_notes(summary)
    for problem in summary["problems"]:
        terminal.say(f"Problem: {problem}")
    if not summary["problems"]:
        terminal.say("No problem found.")


COMMANDS = [
    Command("doctor", doctor, show, "lc-ray doctor s3://data/news.txt -o s3://data/runs", DoctorSettings),
]
