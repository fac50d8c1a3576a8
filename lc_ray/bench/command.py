"""The `bench` commands."""

from typing import Annotated, Any

import typer

from lc_ray.bench.printing import show_bench
from lc_ray.bench.settings import (
    BcnSettings,
    ClassifierSettings,
    ClusterSettings,
    ExtractSettings,
    LimitSettings,
    PipelineSettings,
    ScaleSettings,
)
from lc_ray.commands import Command, Group, RunArgument, Summary, required
from lc_ray.devices import local_device
from lc_ray.discovery.command import sample_corpus
from lc_ray.settings import checked

Output = Annotated[
    str | None,
    typer.Option("--output", "-o", metavar="DIR", help="Where the JSON and the plot go. Default: runs/bench."),
]
Corpus = Annotated[str | None, typer.Argument(metavar="CORPUS", help="Default: the sample that comes with lc-ray.")]


def bench_arguments(kind: type[LimitSettings], output: str | None, given: dict[str, Any]) -> dict[str, Any]:
    """Check a benchmark's settings, and return them as the arguments of the function that measures."""
    from lc_ray.bench.harness import Caps

    values = checked(given, kind).model_dump()
    caps = Caps.of(values.pop("time_limit"), values.pop("memory_limit"))
    output = required(output or "runs/bench", "a folder with -o DIR")
    # With an address, the devices are the cluster's.
    if "device" in values and not values.get("address"):
        values["device"] = local_device(values["device"])
    return values | {"output": output, "caps": caps}


def cluster(output: Output = None, **given: Any) -> Summary:
    """Time clustering against SciPy, fastcluster, scikit-learn, faiss and cuML, where they are installed."""
    arguments = bench_arguments(ClusterSettings, output, given)
    from lc_ray.bench.cluster import bench_cluster

    return bench_cluster(**arguments)


def scale(output: Output = None, **given: Any) -> Summary:
    """Plot Ward's time and memory against vectors and workers, beside its peers, as one page: DIR/scale.html."""
    arguments = bench_arguments(ScaleSettings, output, given)
    from lc_ray.bench.scale import bench_scale

    return bench_scale(**arguments)


def extract(corpus: Corpus = None, output: Output = None, **given: Any) -> Summary:
    """Time extraction against one sentence at a time, and against the bare forward pass."""
    arguments = bench_arguments(ExtractSettings, output, given)
    from lc_ray.bench.extract import bench_extract

    return bench_extract(corpus=required(corpus or sample_corpus(), "one corpus file"), **arguments)


def pipeline(corpus: Corpus = None, output: Output = None, **given: Any) -> Summary:
    """Time the whole job at one layer against one sentence at a time followed by SciPy's Ward."""
    arguments = bench_arguments(PipelineSettings, output, given)
    from lc_ray.bench.pipeline import bench_pipeline

    return bench_pipeline(corpus=required(corpus or sample_corpus(), "one corpus file"), **arguments)


def classifier(output: Output = None, **given: Any) -> Summary:
    """Time the concept classifier's training, and measure its memory and accuracy, against scikit-learn."""
    arguments = bench_arguments(ClassifierSettings, output, given)
    from lc_ray.bench.bcn import bench_classifier

    return bench_classifier(**arguments)


def bcn(run: RunArgument = None, corpus: Corpus = None, output: Output = None, **given: Any) -> Summary:
    """Time labelling a corpus with a run's classifier, and measure its memory, against one sentence at a time."""
    arguments = bench_arguments(BcnSettings, output, given) | {"run": required(run, "a run that has a classifier")}
    from lc_ray.bench.bcn import bench_bcn

    return bench_bcn(corpus=required(corpus or sample_corpus(), "one corpus file"), **arguments)


COMMANDS = [
    Group(
        "bench",
        "Measure speed and memory beside other tools.",
        [
            Command(
                "cluster",
                cluster,
                show_bench,
                "lc-ray bench cluster --vectors runs/bert --sizes 4000,16000",
                ClusterSettings,
            ),
            Command(
                "scale", scale, show_bench, "lc-ray bench scale --vectors runs/bert --workers 1,2,4", ScaleSettings
            ),
            Command("extract", extract, show_bench, "lc-ray bench extract news.txt --sizes 1000", ExtractSettings),
            Command(
                "pipeline", pipeline, show_bench, "lc-ray bench pipeline news.txt --sizes 500,2000", PipelineSettings
            ),
            Command(
                "classifier",
                classifier,
                show_bench,
                "lc-ray bench classifier --sizes 500000,5000000",
                ClassifierSettings,
            ),
            Command("bcn", bcn, show_bench, "lc-ray bench bcn runs/bert news.txt --sizes 1000", BcnSettings),
        ],
    ),
]
