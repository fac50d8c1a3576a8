"""The command for the point-of-view study."""

from typing import Annotated, Any

import typer

from lc_ray import terminal
from lc_ray.commands import CORPUS_HELP, Command, RunOutput, Summary, required
from lc_ray.point_of_view.settings import PovSettings

_TARGETS = ("k2", "k5", "pc1", "pc2")


def pov(
    corpus: Annotated[list[str] | None, typer.Argument(metavar="CORPUS", help=CORPUS_HELP)] = None,
    output: RunOutput = None,
    **given: Any,
) -> Summary:
    """Mask a target, cluster the masks' vectors, and probe what in the text predicts them: words, syntax or position.

    Run it again to resume, or to change a setting.
    """
    output = required(output, "the run folder with -o RUN")
    from lc_ray.point_of_view.stages import pov
    from lc_ray.stages.sources import Files

    return pov(corpus and Files([corpus] if isinstance(corpus, str) else corpus), output, **given).summary()


def show(summary: Summary) -> None:
    """Print a study's best k, its test scores and its findings."""
    best = ", ".join(
        f"{k} at layer {layer}{' (the largest tried)' if k == summary['max_k'] else ''}"
        for layer, k in summary["best_k"].items()
    )
    terminal.say(f"{summary['model']}: {summary['instances']:,} instances. The best k is {best}.")
    terminal.say("Test macro-F1 for 2 and 5 clusters, R² for two components, and (with the answers shuffled).")
    rows: dict[tuple[int, str], dict[str, str]] = {}
    for row in summary["scores"]:
        if row["split"] == "test":
            by_target = rows.setdefault((row["layer"], row["probe"]), {})
            by_target[row["target"]] = f"{row['score']:z.2f} ({row['control']:z.2f})"
    cells = ([*key, *(by_target.get(target, "") for target in _TARGETS)] for key, by_target in rows.items())
    terminal.show_table(["Layer", "Probe", *_TARGETS], cells, left=(0, 1))
    for layer, sentences in summary["findings"].items():
        terminal.say(f"Layer {layer}:")
        for sentence in sentences:
            terminal.say(f"  {sentence}")
    terminal.show_notes(summary)
    terminal.say(f"Report: {summary['report']}")


COMMANDS = [
    Command("pov", pov, show, "lc-ray pov news.txt -o runs/bank --mask word:bank", PovSettings),
]
