"""The command that scores a run's concepts."""

from typing import Annotated, Any

import typer

from lc_ray import terminal
from lc_ray.commands import Command, RunArgument, Summary, required
from lc_ray.scoring import wording
from lc_ray.scoring.settings import ScoreSettings


def score(
    run: RunArgument = None,
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="DIR", help="A new folder.")] = None,
    **given: Any,
) -> Summary:
    """Measure a layer's concepts as sparse autoencoders are measured, beside other methods and random controls."""
    run = required(run, "a run folder")
    output = required(output, "a folder with -o DIR")
    from lc_ray.scoring.stages import score

    card = score(run, output, **given)
    return card.summary | {"scores": card.scores.to_pylist()}


def _show(summary: Summary) -> None:
    terminal.say(f"{summary['model']}, layer {summary['layer']}, {summary['k']:,} concepts. Higher is better.")
    terminal.show_table(*wording.overview(summary["scores"]))
    terminal.say(wording.MARKS_MEANING)
    advice = wording.advice_on_k(summary)
    if advice:
        terminal.say(advice)
    for name, reason in summary["left_out"].items():
        terminal.say(f"Left out: {name}. {reason}")
    terminal.show_notes(summary)
    terminal.say(f"Report: {summary['report']}. Its tables and figures are beside it.")


COMMANDS = [Command("score", score, _show, "lc-ray score runs/gpt2 --probing intents.csv -o scorecard", ScoreSettings)]
