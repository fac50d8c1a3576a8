"""The commands of `python -m benchmarks`, with their settings."""

from typing import Any

import typer

from lc_ray.bench.command import Corpus, Output, bench_arguments
from lc_ray.bench.printing import show_bench
from lc_ray.bench.settings import DeviceSettings, LimitSettings, Sizes
from lc_ray.cli import main
from lc_ray.cli.flags import add_commands
from lc_ray.commands import Command, Summary, required
from lc_ray.discovery.command import sample_corpus
from lc_ray.settings import borrowed
from lc_ray.settings.fields import Count, setting


class HostSettings(LimitSettings):
    """The settings of `python -m benchmarks host`."""

    sizes: Sizes = setting([100_000], "N,N", "Numbers of sentences; the corpus is repeated as needed.")
    model: str = borrowed("model")


class SplittingSettings(LimitSettings):
    """The settings of `python -m benchmarks splitting`."""

    lines: Count = setting(1_000_000, "N", "Use at most this many of the corpus's lines.")
    language: str = borrowed("language")


class ExplorerSettings(DeviceSettings):
    """The settings of `python -m benchmarks explorer`."""

    sizes: Sizes = setting([200_000], "N,N", "Numbers of synthetic occurrences.")
    run: str | None = setting(None, "RUN", "Serve this run instead.")


class AlignSettings(DeviceSettings):
    """The settings of `python -m benchmarks align`."""

    sizes: Sizes = setting([50_000, 500_000], "N,N", "Numbers of occurrences.")


class QuestionsSettings(LimitSettings):
    """The settings of `python -m benchmarks questions`."""

    sizes: Sizes = setting([1_000_000], "N,N", "Numbers of instances. A million take about 0.1 GB of temporary files.")
    keep: str | None = setting(None, "DIR", "Keep the BCNs and their indexes here, and use them again.")
    diff: bool = setting(True, None, "Time `bcn diff` too.")
    like: bool = setting(False, None, "Time `bcn search --like` too, which downloads bert-base-cased.")


def host(corpus: Corpus = None, output: Output = None, **given: Any) -> Summary:
    """Measure how many cores keep a GPU fed: `run` and `bcn build`, with a model that costs nothing."""
    arguments = bench_arguments(HostSettings, output, given)
    from benchmarks.host import bench_host

    return bench_host(corpus=required(corpus or sample_corpus(), "one corpus file"), **arguments)


def splitting(corpus: Corpus = None, output: Output = None, **given: Any) -> Summary:
    """Time splitting into words and sentences, against sacremoses, Punkt and the compiled tokenisers installed."""
    arguments = bench_arguments(SplittingSettings, output, given)
    from benchmarks.splitting import bench_splitting

    return bench_splitting(corpus=required(corpus or sample_corpus(), "one corpus file"), **arguments)


def explorer(output: Output = None, **given: Any) -> Summary:
    """Time the explorer's pages, against reading a concept without its index."""
    arguments = bench_arguments(ExplorerSettings, output, given)
    from benchmarks.explorer import bench_explorer

    return bench_explorer(**arguments)


def align(output: Output = None, **given: Any) -> Summary:
    """Time alignment, and measure its memory, against one pandas group-by."""
    arguments = bench_arguments(AlignSettings, output, given)
    from benchmarks.align import bench_align

    return bench_align(**arguments)


def questions(output: Output = None, **given: Any) -> Summary:
    """Time `bcn search` and `bcn diff` on a synthetic BCN, against a pyarrow scan of its instances."""
    arguments = bench_arguments(QuestionsSettings, output, given)
    from benchmarks.questions import bench_questions

    return bench_questions(**arguments)


COMMANDS = [
    Command("host", host, show_bench, "python -m benchmarks host news.txt --sizes 300000", HostSettings),
    Command("splitting", splitting, show_bench, "python -m benchmarks splitting wmt.txt", SplittingSettings),
    Command("explorer", explorer, show_bench, "python -m benchmarks explorer --run runs/bert", ExplorerSettings),
    Command("align", align, show_bench, "python -m benchmarks align --sizes 500000,5000000", AlignSettings),
    Command("questions", questions, show_bench, "python -m benchmarks questions --sizes 27000000", QuestionsSettings),
]

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
add_commands(app, COMMANDS)

if __name__ == "__main__":
    main(app)
