"""The command that sets runs side by side."""

from typing import Annotated, Any

import typer

from lc_ray import terminal
from lc_ray.commands import Command, Summary, required
from lc_ray.comparison.settings import CompareSettings
from lc_ray.settings import checked


def compare(
    runs: Annotated[list[str] | None, typer.Argument(metavar="RUN", help="One run folder or more.")] = None,
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="DIR", help="A new folder.")] = None,
    **given: Any,
) -> Summary:
    """Draw runs side by side, layer by layer, and match the concepts of those over the same occurrences."""
    output = required(output, "a folder with -o DIR")
    checked(given, CompareSettings)
    from lc_ray.comparison.compare import compare

    found = compare(runs or [], output, **given)
    short: Summary = {
        name: found.tables[name].to_pylist() if name in found.tables else []
        for name in ("alignment", "flow", "matching")
    }
    return {"folder": found.path, "files": found.files, **short, "notes": found.notes}


def _show(summary: Summary) -> None:
    _show_peaks(summary["alignment"])
    if summary["matching"]:
        _show_matching(summary["matching"])
    terminal.show_notes(summary)
    names = [path.rpartition("/")[2] for path in summary["files"]]
    terminal.say(f"In {summary['folder']}: {', '.join(names)}")


def _show_peaks(alignment: list[dict[str, Any]]) -> None:
    # Sorted by count, each cell ends up with its highest.
    cells = {}
    for row in sorted(alignment, key=lambda row: row["aligned"]):
        cells[row["tagset"], row["run"]] = f"{row['aligned']:,} ({row['layer']})"
    runs = list(dict.fromkeys(row["run"] for row in alignment))
    tagsets = dict.fromkeys(row["tagset"] for row in alignment)
    rows = [[tagset, *(cells.get((tagset, run), "") for run in runs)] for tagset in tagsets]
    terminal.say("The most concepts that align with a tag set, and (at which layer).")
    terminal.show_table(["", *runs], rows)


def _show_matching(matching: list[dict[str, Any]]) -> None:
    rows = []
    for row in matching:
        verdicts = ("shared", "particular", "unstable")
        counts = [f"{row[verdict]:,} ({row[verdict + '_against_itself']:,})" for verdict in verdicts]
        rows.append([row["run"], row["other_run"], row["layer"], *counts])
    terminal.say("Concepts matched between models, and (against the model itself, resampled).")
    terminal.show_table(["Run", "Against", "Layer", "Shared", "Particular", "Unstable"], rows, left=(0, 1))


COMMANDS = [
    Command("compare", compare, _show, "lc-ray compare runs/bert runs/roberta -o figures", CompareSettings),
]
