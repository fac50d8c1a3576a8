"""The commands that ask whether concepts matter to a model's output."""

import math
from dataclasses import asdict
from typing import Annotated, Any

import typer

from lc_ray.commands import Command, RunArgument, Summary, optional, required
from lc_ray.errors import InputError
from lc_ray.explanation.printing import show_ablation, show_explanation, show_steering
from lc_ray.explanation.settings import AblateSettings, ExplainSettings, SteerSettings


def explain(
    run: RunArgument = None,
    text: Annotated[
        str | None, typer.Argument(metavar="TEXT|FILE", help="One text in quotes, or a corpus file.")
    ] = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="DIR", help="A folder for a file's tables.")
    ] = None,
    **given: Any,
) -> Summary:
    """Give a text's prediction, the words that drove it, and their concepts.

    For a file, rank the concepts behind the wrong predictions.
    """
    arguments = required(run, "the run folder"), required(text, "a text or a file"), optional(output, "a folder")
    from lc_ray.explanation.explaining.explain import explain
    from lc_ray.explanation.explaining.one_text import Explanation

    found = explain(*arguments, **given)
    if isinstance(found, Explanation):
        return asdict(found)
    tables = {"texts": found.texts.to_pylist(), "concepts": found.concepts.to_pylist()}
    return {name: getattr(found, name) for name in ("layer", "wrong", "faithfulness", "files", "notes")} | tables


def ablate(
    run: RunArgument = None,
    corpus: Annotated[list[str] | None, typer.Argument(metavar="CORPUS", help="The text to test on.")] = None,
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="DIR", help="A new folder.")] = None,
    **given: Any,
) -> Summary:
    """Take each concept out of a layer, and measure the change in the model's output beside a random control.

    It writes DIR/effects.parquet. Run the same command again to resume.
    """
    run = required(run, "the run folder")
    output = required(output, "a folder with -o DIR")
    if not corpus:
        raise InputError("Give the text to test on: lc-ray ablate RUN CORPUS --layer L -o DIR.")
    from lc_ray.explanation.ablating.stages import ablate
    from lc_ray.stages.sources import Files

    # A config file may name one file as a string.
    found = ablate(run, Files([corpus] if isinstance(corpus, str) else corpus), output, **given)
    effects = [{name: _finite(value) for name, value in row.items()} for row in found.effects.to_pylist()]
    facts = {name: getattr(found, name) for name in ("layer", "measured", "sentences", "files", "notes")}
    return {"folder": found.path, **facts, "effects": effects}


def _finite(value: Any) -> Any:
    """Turn the end of an unbounded interval into None, since JSON has no infinity."""
    return None if isinstance(value, float) and math.isinf(value) else value


def steer(
    run: RunArgument = None,
    prompt: Annotated[
        str | None,
        typer.Argument(metavar="PROMPT|FILE", help="A text to continue, one with a [MASK], or a file with one a line."),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="DIR", help="A folder for an experiment's tables and figure."),
    ] = None,
    **given: Any,
) -> Summary:
    """Add a concept's direction while a language model writes, beside no change and a random direction.

    With one prompt and --concept it shows the texts. Otherwise it tries many concepts, each at its best strength.
    """
    arguments = required(run, "the run folder"), optional(prompt, "a prompt"), optional(output, "a folder")
    from lc_ray.explanation.steering.steer import Steering, steer

    found = steer(*arguments, **given)
    if isinstance(found, Steering):
        return asdict(found)
    facts = {name: getattr(found, name) for name in ("max_perplexity", "files", "notes")}
    return facts | {"effects": found.effects.to_pylist()}


COMMANDS = [
    Command("explain", explain, show_explanation, 'lc-ray explain runs/sst "A dull, lifeless film."', ExplainSettings),
    Command("ablate", ablate, show_ablation, "lc-ray ablate runs/sst reviews.txt --layer 4 -o ablated", AblateSettings),
    Command("steer", steer, show_steering, "lc-ray steer runs/gpt2 --layer 3 -o steered", SteerSettings),
]
