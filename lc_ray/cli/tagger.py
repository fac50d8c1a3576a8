"""The `tagger` commands."""

from typing import Annotated, Any

import typer

from lc_ray.cli import tables
from lc_ray.cli.options import Summary, add_command, required
from lc_ray.config import TaggerSettings, TaggerUse, checked

File = Annotated[str | None, typer.Argument(metavar="FILE", help="CoNLL-U, CoNLL columns, or split text.")]


def train(
    file: File = None,
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="DIR", help="A new folder.")] = None,
    **given: Any,
) -> Summary:
    """Train a tagger on a Hugging Face encoder, for `lc-ray run --tagset NAME=DIR`. Run it again to resume."""
    arguments = required(file, "a file of tagged sentences"), required(output, "a folder with -o DIR")
    settings = checked(given, TaggerSettings)
    from lc_ray.pipeline.taggers import train_tagger

    return train_tagger(*arguments, settings)


def evaluate(
    tagger: Annotated[str | None, typer.Argument(metavar="DIR", help="A tagger, or a Hugging Face one.")] = None,
    file: File = None,
    **given: Any,
) -> Summary:
    """Score a tagger on tagged sentences."""
    arguments = required(tagger, "the tagger's folder"), required(file, "a file of tagged sentences")
    settings = checked(given, TaggerUse)
    from lc_ray.pipeline.taggers import evaluate

    return evaluate(*arguments, settings)


def _show_training(summary: Summary) -> None:
    by_epoch = " ".join(f"{accuracy:.2%}" for accuracy in summary["dev_accuracy_by_epoch"])
    tables.say(f"Dev accuracy {summary['dev_accuracy']:.2%}, the best of: {by_epoch}")
    tables.show_notes(summary)
    tables.say(f"Use it with: lc-ray run ... --tagset NAME={summary['tagger']}")


def _show_scores(summary: Summary) -> None:
    tables.say(
        f"Accuracy {summary['accuracy']:.2%} on {summary['words']:,} words in {summary['sentences']:,} sentences."
    )
    if "span_f1" in summary:
        tables.say(
            "Spans: F1 {span_f1:.2%}, precision {span_precision:.2%}, recall {span_recall:.2%}.".format(**summary)
        )
    tables.show_notes(summary)


def register(app: typer.Typer) -> None:
    example = "lc-ray tagger train train.conllu --dev dev.conllu --column xpos -o taggers/pos"
    group = typer.Typer(no_args_is_help=True, epilog=f"Example: {example}")
    app.add_typer(group, name="tagger", help="Train and score taggers, whose tags can explain concepts.")
    add_command(group, "train", train, _show_training, example, TaggerSettings)
    add_command(group, "eval", evaluate, _show_scores, "lc-ray tagger eval taggers/pos test.conllu", TaggerUse)
