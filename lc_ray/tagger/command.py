"""The `tagger` commands."""

from typing import Annotated, Any

import typer

from lc_ray import terminal
from lc_ray.commands import Command, Group, Summary, required
from lc_ray.tagger.settings import TaggerSettings, TaggerUse

File = Annotated[str | None, typer.Argument(metavar="FILE", help="CoNLL-U, CoNLL columns, or split text.")]


def train(
    file: File = None,
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="DIR", help="A new folder.")] = None,
    **given: Any,
) -> Summary:
    """Train a tagger on a Hugging Face encoder, for `lc-ray run --tagset NAME=DIR`. Run it again to resume."""
    file = required(file, "a file of tagged sentences")
    output = required(output, "a folder with -o DIR")
    from lc_ray.tagger.stages import train_tagger

    return train_tagger(file, output, **given)


def evaluate(
    tagger: Annotated[str | None, typer.Argument(metavar="DIR", help="A tagger, or a Hugging Face one.")] = None,
    file: File = None,
    **given: Any,
) -> Summary:
    """Score a tagger on tagged sentences."""
    tagger = required(tagger, "the tagger's folder")
    file = required(file, "a file of tagged sentences")
    from lc_ray.tagger.stages import evaluate_tagger

    return evaluate_tagger(tagger, file, **given)


def _show_training(summary: Summary) -> None:
    by_epoch = " ".join(f"{accuracy:.2%}" for accuracy in summary["dev_accuracy_by_epoch"])
    terminal.say(f"Dev accuracy {summary['dev_accuracy']:.2%}, the best of: {by_epoch}")
    terminal.show_notes(summary)
    terminal.say(f"Use it with: lc-ray run ... --tagset NAME={summary['tagger']}")


def _show_scores(summary: Summary) -> None:
    terminal.say(
        f"Accuracy {summary['accuracy']:.2%} on {summary['words']:,} words in {summary['sentences']:,} sentences."
    )
    if "span_f1" in summary:
        terminal.say(
            "Spans: F1 {span_f1:.2%}, precision {span_precision:.2%}, recall {span_recall:.2%}.".format(**summary)
        )
    terminal.show_notes(summary)


COMMANDS = [
    Group(
        "tagger",
        "Train and score taggers, whose tags can explain concepts.",
        [
            Command(
                "train",
                train,
                _show_training,
                "lc-ray tagger train train.conllu --dev dev.conllu --column xpos -o taggers/pos",
                TaggerSettings,
            ),
            Command("eval", evaluate, _show_scores, "lc-ray tagger eval taggers/pos test.conllu", TaggerUse),
        ],
    ),
]
