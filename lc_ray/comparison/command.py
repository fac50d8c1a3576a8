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
    peaks: dict[str, dict[str, dict[str, Any]]] = {}
    for row in sorted(summary["alignment"], key=lambda row: row["aligned"]):
        peaks.setdefault(row["tagset"], {})[row["run"]] = row
    runs, tagsets = (list(dict.fromkeys(row[key] for row in summary["alignment"])) for key in ("run", "tagset"))
    terminal.say("The most concepts that align with a tag set, and (at which layer).")
    cells = {
        name: {run: "{aligned:,} ({layer})".format(**row) for run, row in own.items()} for name, own in peaks.items()
    }
    terminal.show_table(["", *runs], ([name, *(cells[name].get(run, "") for run in runs)] for name in tagsets))
    if summary["matching"]:
        terminal.say("Concepts matched between models, and (against the model itself, resampled).")
        rows = (
            [row["run"], row["other_run"], row["layer"]]
            + [
                f"{row[verdict]:,} ({row[verdict + '_against_itself']:,})"
                for verdict in ("shared", "particular", "unstable")
            ]
            for row in summary["matching"]
        )
        terminal.show_table(["Run", "Against", "Layer", "Shared", "Particular", "Unstable"], rows, left=(0, 1))
    terminal.show_notes(summary)
    terminal.say(f"In {summary['folder']}: {', '.join(path.rpartition('/')[2] for path in summary['files'])}")


COMMANDS = [
    Command("compare", compare, _show, "lc-ray compare runs/bert runs/roberta -o figures", CompareSettings),
]
