"""The `labels` commands."""

import csv
import io
import posixpath
import sys
from typing import Annotated, Any

import typer

from lc_ray.cli import tables
from lc_ray.cli.options import RunArgument, Summary, add_command, required
from lc_ray.config import checked
from lc_ray.config.labels import AgreementSettings, ImportSettings, SuggestSettings
from lc_ray.errors import InputError


def import_(
    run: RunArgument = None,
    file: Annotated[
        str | None,
        typer.Argument(metavar="FILE", help="CSV with layer, concept, annotator, question, answer and labels."),
    ] = None,
    **given: Any,
) -> Summary:
    """Add answers and labels from a spreadsheet. The annotator `consolidated` gives the agreed answer."""
    arguments = required(run, "the run folder"), required(file, "a CSV file"), checked(given, ImportSettings)
    from lc_ray.pipeline.labels import import_labels

    return import_labels(*arguments)


def export(
    run: RunArgument = None,
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="FILE", help="Default: stdout.")] = None,
) -> Summary:
    """Write every answer as CSV, in the form that `labels import` reads."""
    from lc_ray.pipeline.labels import export_labels
    from lc_ray.store.folder import Folder

    content, count = export_labels(required(run, "the run folder"))
    if output is None:
        return {"answers": count, "rows": list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), "")))}
    directory, name = posixpath.split(required(output, "a file with -o FILE"))
    folder = Folder(directory or ".")
    if not name or folder.fs.isdir(folder.full(name)):
        raise InputError(f"{output} is a folder. Give -o a file's name, such as labels.csv.")
    folder.put(name, content)
    return {"answers": count, "file": output}


def agreement(run: RunArgument = None, **given: Any) -> Summary:
    """Fleiss' kappa, Krippendorff's alpha and observed agreement, among all and against the consolidation."""
    arguments = required(run, "the run folder"), checked(given, AgreementSettings)
    from lc_ray.pipeline.labels import measure_agreement

    return measure_agreement(*arguments)


def suggest(run: RunArgument = None, **given: Any) -> Summary:
    """Have a language model propose a label for each concept, and score it. Run it again to resume."""
    arguments = required(run, "the run folder"), checked(given, SuggestSettings)
    from lc_ray.pipeline.suggestions import suggest_labels

    return suggest_labels(*arguments)


def _show_suggestions(summary: Summary) -> None:
    rows = summary["suggestions"]
    tables.say(
        f"{len(rows):,} of {summary['concepts']:,} concepts of layer {summary['layer']} are model-labelled by "
        f"{summary['model']}. Mean score {tables.percent(summary['mean_score'])}; guessing gives 50%."
    )
    cells = ([row["concept"], row["name"][:60], row["label"], tables.percent(row["score"])] for row in rows[:20])
    tables.show_table(["#", "Words", "Label", "Score"], cells, left=(1, 2))
    tables.show_notes(summary)
    tables.say(f"`lc-ray labels export {summary['run']}` and the explorer have them all.")


def _show_import(summary: Summary) -> None:
    tables.say("{added:,} answers added, {replaced:,} replaced and {unchanged:,} already there.".format(**summary))
    tables.show_notes(summary)


def _show_export(summary: Summary) -> None:
    if "file" in summary:
        tables.say(f"{summary['answers']:,} answers in {summary['file']}")
        return
    from lc_ray.pipeline.labels import COLUMNS

    writer = csv.DictWriter(sys.stdout, COLUMNS, lineterminator="\n")
    writer.writeheader()
    writer.writerows(summary["rows"])


def _show_agreement(summary: Summary) -> None:
    def row(name: str, figures: Summary) -> list[str]:
        values = (figures[key] for key in ("fleiss_kappa", "krippendorff_alpha", "observed"))
        return [name, f"{figures['items']:,}", *("–" if value is None else f"{value:.3f}" for value in values)]

    rows = []
    for question in ("q1", "q2"):
        own = summary[question]
        rows.append(row(f"{question.upper()}, {own['annotators']} annotator(s)", own))
        rows += [row(f"  {name} and consolidated", pair) for name, pair in own["against_consolidated"].items()]
    tables.show_table(["", "Items", "Fleiss' kappa", "Krippendorff's alpha", "Observed"], rows)
    tables.show_notes(summary)


def register(app: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, epilog="Example: lc-ray labels import runs/bert labels.csv")
    app.add_typer(group, name="labels", help="People's and language models' labels for concepts.")
    for name, work, show, example, kind in (
        ("import", import_, _show_import, "runs/bert labels.csv", ImportSettings),
        ("export", export, _show_export, "runs/bert -o labels.csv", None),
        ("agreement", agreement, _show_agreement, "runs/bert --layer 12", AgreementSettings),
        (
            "suggest",
            suggest,
            _show_suggestions,
            "runs/bert --model HuggingFaceTB/SmolLM2-360M-Instruct",
            SuggestSettings,
        ),
    ):
        add_command(group, name, work, show, f"lc-ray labels {name} {example}", kind)
