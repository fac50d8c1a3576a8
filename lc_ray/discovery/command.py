"""The commands that make a run."""

from importlib import resources
from typing import Annotated, Any

import typer

from lc_ray.commands import CORPUS_HELP, Command, DryRun, RunOutput, Summary, required, switched_on
from lc_ray.discovery.printing import show_run
from lc_ray.run.settings import RunSettings
from lc_ray.settings.fields import Layers, setting
from lc_ray.stages.printing_estimates import show_estimate


class DemoSettings(RunSettings):
    """The settings of a run, with the demo's own default for its help and the manual."""

    layers: Layers = setting([0, 6, 12], "all|0,6,12", "Layers to study; 0 is the embeddings.")


def run(
    corpus: Annotated[list[str] | None, typer.Argument(metavar="CORPUS", help=CORPUS_HELP)] = None,
    output: RunOutput = None,
    dry_run: DryRun = None,
    **settings: Any,
) -> Summary:
    """Find a model's concepts in a corpus, explain them, and write RUN/report.html.

    Run it again to resume, or to change a setting: the others are inherited, and only what depends on it is redone.
    """
    dry_run = switched_on(dry_run, "--dry-run")
    folder = "" if dry_run and output is None else required(output, "the run folder with -o RUN")
    from lc_ray.discovery.discover import discover
    from lc_ray.run.status import status
    from lc_ray.stages.sources import Files

    if corpus:
        # A config file may name one file as a string.
        corpus = Files([corpus] if isinstance(corpus, str) else corpus)
    if dry_run:
        from lc_ray.discovery.estimate import estimate

        return estimate(corpus, folder, **settings)
    discover(corpus, folder, **settings)
    return status(folder)


def show(summary: Summary) -> None:
    """Print what `run` returns, which is an estimate after --dry-run."""
    if summary.get("dry_run"):
        show_estimate(summary)
    else:
        show_run(summary)


def sample_corpus() -> str:
    """Return the path of the sentences that come with lc-ray."""
    return str(resources.files("lc_ray") / "data" / "sample.txt")


def demo(output: RunOutput = None, **settings: Any) -> Summary:
    """Run on the 800 model-written sentences that come with lc-ray, into runs/demo."""
    settings.setdefault("layers", DemoSettings().layers)
    return run([sample_corpus()], output or "runs/demo", **settings)


def setup() -> Summary:
    """Download NLTK's tagger and WordNet, for the tag sets pos and wordnet."""
    from lc_ray.tags.nltk_tags import download

    return {"downloaded": download()}


def _show_setup(summary: Summary) -> None:
    if summary["downloaded"]:
        print(f"Downloaded {', '.join(summary['downloaded'])}.")
    else:
        print("NLTK's data is here already.")


COMMANDS = [
    Command("run", run, show, "lc-ray run news.txt -o runs/bert --layers 0,6,12", RunSettings),
    Command("demo", demo, show, "lc-ray demo -o runs/demo", DemoSettings),
    Command("setup", setup, _show_setup, "lc-ray setup"),
]
