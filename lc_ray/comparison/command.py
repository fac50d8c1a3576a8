"""The command that sets runs side by side."""

import posixpath
from typing import Annotated, Any

import typer

from lc_ray import terminal
from lc_ray.commands import Command, Summary, required
from lc_ray.comparison.differences import counts_by_layer
from lc_ray.comparison.settings import CompareSettings
from lc_ray.settings import checked

_LAYERS_IN_A_TABLE = 7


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
        for name in ("alignment", "totals", "flow", "matching")
    }
    about = {"folder": found.path, "report": posixpath.join(found.path, "report.html"), "files": found.files}
    return {**about, **short, "differences": found.differences, "notes": found.notes}


def _show(summary: Summary) -> None:
    _show_alignment(summary)
    if summary["matching"]:
        _show_matching(summary["matching"])
    terminal.show_notes(summary)
    terminal.say(f"Report: {summary['report']}. Its figures and tables are beside it, as PNG, SVG and CSV.")


def _show_alignment(summary: Summary) -> None:
    """Print every layer's counts. Any one layer, such as the best, could hide where two runs part."""
    counts = counts_by_layer(summary["totals"], summary["alignment"])
    terminal.say("Concepts that align with a tag set, by layer.")
    for first in range(0, len(counts.layers), _LAYERS_IN_A_TABLE):
        layers = counts.layers[first : first + _LAYERS_IN_A_TABLE]
        rows = [[*key, *(own.get(layer, "") for layer in layers)] for key, own in counts.rows.items()]
        terminal.show_table(["Tag set", "Run", *map(str, layers)], rows, left=(0, 1))
    if counts.never_aligned:
        terminal.say(f"No concept in any layer aligns with {', '.join(counts.never_aligned)}.")
    if summary["differences"]:
        terminal.say("The largest differences:")
    for difference in summary["differences"]:
        terminal.say(f"  {difference}")


def _show_matching(matching: list[dict[str, Any]]) -> None:
    rows = []
    for row in matching:
        verdicts = ("shared", "particular", "unstable")
        counts = [f"{row[verdict]:,} ({row[verdict + '_against_itself']:,})" for verdict in verdicts]
        rows.append([row["run"], row["layer"], row["other_run"], row["other_layer"], *counts])
    terminal.say("Concepts matched between models, and (against the model itself, resampled).")
    terminal.show_table(["Run", "Layer", "Against", "Layer", "Shared", "Particular", "Unstable"], rows, left=(0, 2))


COMMANDS = [
    Command("compare", compare, _show, "lc-ray compare runs/bert runs/roberta -o figures", CompareSettings),
]
