"""The `labels` commands."""

import csv
import io
import sys
from typing import Annotated, Any

import typer

from lc_ray import terminal
from lc_ray.commands import Command, Group, RunArgument, Summary, optional, required
from lc_ray.labels.settings import AgreementSettings, ImportSettings, RenameSettings, SuggestSettings
from lc_ray.settings import checked


def import_(
    run: RunArgument = None,
    file: Annotated[
        str | None,
        typer.Argument(metavar="FILE", help="CSV with layer, concept, annotator, question, answer and labels."),
    ] = None,
    **given: Any,
) -> Summary:
    """Add answers and labels from a spreadsheet. The annotator `consolidated` gives the agreed answer."""
    arguments = required(run, "the run folder"), required(file, "a CSV file")
    from lc_ray.labels.transfer import import_labels

    return import_labels(*arguments, **given)


def export(
    run: RunArgument = None,
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="FILE", help="Default: stdout.")] = None,
) -> Summary:
    """Write every answer as CSV, in the form that `labels import` reads. No edited file is overwritten."""
    from lc_ray.labels.exporting import export_labels

    return export_labels(required(run, "the run folder"), optional(output, "a file with -o FILE"))


def rename(
    run: RunArgument = None,
    old: Annotated[str | None, typer.Argument(metavar="OLD", help="A label, or a level of labels such as SEM.")] = None,
    new: Annotated[str | None, typer.Argument(metavar="NEW", help="If this is in use, the two are merged.")] = None,
    **given: Any,
) -> Summary:
    """Rename or merge a label, with all below it, in everybody's answers. `labels undo` takes that back."""
    arguments = required(run, "the run folder"), required(old, "the old name"), required(new, "the new name")
    settings = checked(given, RenameSettings)
    from lc_ray.labels.api import rename_annotator, rename_label

    return rename_annotator(*arguments) if settings.annotator else rename_label(*arguments)


def undo(run: RunArgument = None) -> Summary:
    """Take back the last rename, merge or import. Run it again for the one before."""
    from lc_ray.labels.api import undo_labels

    return undo_labels(required(run, "the run folder"))


def agreement(run: RunArgument = None, **given: Any) -> Summary:
    """Measure how far the annotators agree with each other and with the consolidated answers."""
    path = required(run, "the run folder")
    from lc_ray.labels.transfer import label_agreement

    return label_agreement(path, **given)


def suggest(run: RunArgument = None, **given: Any) -> Summary:
    """Have a language model propose a label for each concept, and score it. Run it again to resume."""
    path = required(run, "the run folder")
    from lc_ray.labels.suggestions import suggest_labels

    return suggest_labels(path, **given)


def _show_suggestions(summary: Summary) -> None:
    rows = summary["suggestions"]
    terminal.say(
        f"{len(rows):,} of {summary['concepts']:,} concepts of layer {summary['layer']} are model-labelled by "
        f"{summary['model']}. Mean score {terminal.percent(summary['mean_score'])}; guessing gives 50%."
    )
    cells = ([row["concept"], row["name"][:60], row["label"], terminal.percent(row["score"])] for row in rows[:20])
    terminal.show_table(["#", "Words", "Label", "Score"], cells, left=(1, 2))
    terminal.show_notes(summary)
    terminal.say(f"`lc-ray labels export {summary['run']}` and the explorer have them all.")


def _show_import(summary: Summary) -> None:
    withdrawn = f", {summary['withdrawn']:,} taken back" if summary["withdrawn"] else ""
    terminal.say(
        f"{summary['added']:,} answers added, {summary['replaced']:,} replaced{withdrawn} and "
        f"{summary['unchanged']:,} already there."
    )
    if summary["replacements"]:
        columns = ("line", "layer", "concept", "annotator", "in_run", "in_sheet")
        rows = ([row[name] for name in columns] for row in summary["replacements"][:20])
        terminal.show_table(["Line", "Layer", "#", "Annotator", "Was", "Is"], rows, left=(3, 4, 5))
        terminal.say(f"--json lists every replacement. `lc-ray labels undo {summary['run']}` takes the import back.")
    terminal.show_notes(summary)


def _show_rename(summary: Summary) -> None:
    terminal.say("{done}, in {answers:,} answer(s). `lc-ray labels undo {run}` takes that back.".format(**summary))
    terminal.show_notes(summary)


def _show_undo(summary: Summary) -> None:
    terminal.say("Undone: {undone}.".format(**summary))
    terminal.show_notes(summary)


def _show_export(summary: Summary) -> None:
    if "file" in summary:
        terminal.say(f"{summary['answers']:,} answers in {summary['file']}")
        return
    from lc_ray.labels.exporting import COLUMNS

    # Import reads UTF-8, and the locale's encoding may lack a label's letters.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    writer = csv.DictWriter(sys.stdout, COLUMNS, lineterminator="\n")
    writer.writeheader()
    writer.writerows(summary["rows"])


def _show_agreement(summary: Summary) -> None:
    def row(name: str, figures: Summary) -> list[str]:
        values = (figures[key] for key in ("fleiss_kappa", "krippendorff_alpha", "observed"))
        return [name, f"{figures['items']:,}", *("–" if value is None else f"{value:.3f}" for value in values)]

    rows = []
    for question in ("q1", "q2"):
        among_all = summary[question]
        rows.append(row(f"{question.upper()}, {among_all['annotators']} annotator(s)", among_all))
        rows += [row(f"  {name} and consolidated", pair) for name, pair in among_all["against_consolidated"].items()]
    terminal.show_table(["", "Items", "Fleiss' kappa", "Krippendorff's alpha", "Observed"], rows)
    terminal.show_notes(summary)


COMMANDS = [
    Group(
        "labels",
        "People's and language models' labels for concepts.",
        [
            Command("import", import_, _show_import, "lc-ray labels import runs/bert labels.csv", ImportSettings),
            Command("export", export, _show_export, "lc-ray labels export runs/bert -o labels.csv"),
            Command(
                "rename", rename, _show_rename, "lc-ray labels rename runs/bert SEM:contry SEM:country", RenameSettings
            ),
            Command("undo", undo, _show_undo, "lc-ray labels undo runs/bert"),
            Command(
                "agreement",
                agreement,
                _show_agreement,
                "lc-ray labels agreement runs/bert --layer 12",
                AgreementSettings,
            ),
            Command(
                "suggest",
                suggest,
                _show_suggestions,
                "lc-ray labels suggest runs/bert --model HuggingFaceTB/SmolLM2-360M-Instruct",
                SuggestSettings,
            ),
        ],
    ),
]
