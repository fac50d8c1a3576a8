"""The `bench` commands."""

from typing import Annotated, Any, Literal, get_args

import typer
from pydantic import BeforeValidator, Field

from lc_ray.bench.printing import show_bench
from lc_ray.commands import Command, Group, RunArgument, Summary, required
from lc_ray.devices import local_device
from lc_ray.discovery.command import sample_corpus
from lc_ray.settings import borrowed, checked
from lc_ray.settings.fields import Auto, Base, Count, Dtype, EngineName, Method, Whole, listed, setting

Output = Annotated[
    str | None,
    typer.Option("--output", "-o", metavar="DIR", help="Where the JSON and the plot go. Default: runs/bench."),
]
Corpus = Annotated[str | None, typer.Argument(metavar="CORPUS", help="Default: the sample that comes with lc-ray.")]
_commas = BeforeValidator(listed)
Sizes = Annotated[list[Count], Field(min_length=1), _commas]
Backend = Literal["torch", "portable", "fastcluster", "fastcluster-vector", "scipy", "sklearn", "faiss", "cuml"]


class _Limited(Base):
    time_limit: float = setting(600, "SECONDS", "For each contender at each size.", gt=0, allow_inf_nan=False)
    memory_limit: float | None = setting(None, "GIB", "Likewise; by default 80% of the free RAM.", gt=0, le=2**20)


class _Capped(_Limited):
    device: str = borrowed("device")


class ClusterSettings(_Capped):
    sizes: Sizes = setting([2000, 4000, 8000], "N,N", "Numbers of vectors.")
    methods: Annotated[list[Method], _commas] = setting(["ward", "kmeans"], "M,M", "Of ward, kmeans and single.")
    backends: Annotated[list[Backend] | None, _commas] = setting(
        None, "B,B", f"Of {', '.join(get_args(Backend))}; by default all. lc-ray's own Ward always runs."
    )
    vectors: str | None = setting(None, "RUN|FILE", "Real vectors; without it they are synthetic.")
    layer: Whole | None = setting(None, "N", "The run's layer; by default its last.")
    k: Auto = borrowed("k")


class _Align(_Capped):
    sizes: Sizes = setting([50_000, 500_000], "N,N", "Numbers of occurrences.")


class _OnText(_Capped):
    sizes: Sizes = setting([800], "N,N", "Numbers of sentences.")
    pretokenized: bool = borrowed("pretokenized")
    model: str = borrowed("model")
    dtype: Dtype = borrowed("dtype")


class _Pipeline(_OnText):
    engine: EngineName = borrowed("engine")
    workers: Count | None = borrowed("workers")


class _Classifier(_Capped):
    sizes: Sizes = setting([50_000, 500_000], "N,N", "Numbers of synthetic vectors.")
    run: str | None = setting(None, "RUN", "Use this run's last layer instead. The run is left as it was.")


class _Explorer(_Capped):
    sizes: Sizes = setting([200_000], "N,N", "Numbers of synthetic occurrences.")
    run: str | None = setting(None, "RUN", "Serve this run instead.")


class _Bcn(_Capped):
    sizes: Sizes = setting([800], "N,N", "Numbers of sentences; the corpus is repeated as needed.")
    pretokenized: bool = borrowed("pretokenized")
    engine: EngineName = borrowed("engine")
    workers: Count | None = borrowed("workers")


class _Host(_Limited):
    sizes: Sizes = setting([100_000], "N,N", "Numbers of sentences; the corpus is repeated as needed.")
    model: str = borrowed("model")


def _arguments(kind: type[_Limited], output: str | None, given: dict[str, Any]) -> dict[str, Any]:
    from lc_ray.bench.harness import Caps

    values = checked(given, kind).model_dump()
    caps = Caps.of(values.pop("time_limit"), values.pop("memory_limit"))
    output = required(output or "runs/bench", "a folder with -o DIR")
    if "device" in values:
        values["device"] = local_device(values["device"])
    return values | {"output": output, "caps": caps}


def cluster(output: Output = None, **given: Any) -> Summary:
    """Time clustering against SciPy, fastcluster, scikit-learn, faiss and cuML, where they are installed."""
    arguments = _arguments(ClusterSettings, output, given)
    from lc_ray.bench.cluster import bench_cluster

    return bench_cluster(**arguments)


def extract(corpus: Corpus = None, output: Output = None, **given: Any) -> Summary:
    """Time extraction against one sentence at a time, and against the bare forward pass."""
    arguments = _arguments(_OnText, output, given)
    from lc_ray.bench.extract import bench_extract

    return bench_extract(corpus=required(corpus or sample_corpus(), "one corpus file"), **arguments)


def pipeline(corpus: Corpus = None, output: Output = None, **given: Any) -> Summary:
    """Time the whole job at one layer against one sentence at a time followed by SciPy's Ward."""
    arguments = _arguments(_Pipeline, output, given)
    from lc_ray.bench.pipeline import bench_pipeline

    return bench_pipeline(corpus=required(corpus or sample_corpus(), "one corpus file"), **arguments)


def align(output: Output = None, **given: Any) -> Summary:
    """Time alignment, and measure its memory, against one pandas group-by."""
    arguments = _arguments(_Align, output, given)
    from lc_ray.bench.align import bench_align

    return bench_align(**arguments)


def classifier(output: Output = None, **given: Any) -> Summary:
    """Time the concept classifier's training, and measure its memory and accuracy, against scikit-learn."""
    arguments = _arguments(_Classifier, output, given)
    from lc_ray.bench.bcn import bench_classifier

    return bench_classifier(**arguments)


def bcn(run: RunArgument = None, corpus: Corpus = None, output: Output = None, **given: Any) -> Summary:
    """Time labelling a corpus with a run's classifier, and measure its memory, against one sentence at a time."""
    arguments = _arguments(_Bcn, output, given) | {"run": required(run, "a run that has a classifier")}
    from lc_ray.bench.bcn import bench_bcn

    return bench_bcn(corpus=required(corpus or sample_corpus(), "one corpus file"), **arguments)


def host(corpus: Corpus = None, output: Output = None, **given: Any) -> Summary:
    """Measure how many cores keep a GPU fed: `run` and `bcn build` on split text, with a model that costs nothing."""
    arguments = _arguments(_Host, output, given)
    from lc_ray.bench.host import bench_host

    return bench_host(corpus=required(corpus or sample_corpus(), "one corpus file"), **arguments)


def explorer(output: Output = None, **given: Any) -> Summary:
    """Time the explorer's pages, against reading a concept without its index."""
    arguments = _arguments(_Explorer, output, given)
    from lc_ray.bench.explorer import bench_explorer

    return bench_explorer(**arguments)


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
            Command("extract", extract, show_bench, "lc-ray bench extract news.txt --sizes 1000", _OnText),
            Command("pipeline", pipeline, show_bench, "lc-ray bench pipeline news.txt --sizes 500,2000", _Pipeline),
            Command("align", align, show_bench, "lc-ray bench align --sizes 500000,5000000", _Align),
            Command(
                "classifier", classifier, show_bench, "lc-ray bench classifier --sizes 500000,5000000", _Classifier
            ),
            Command("explorer", explorer, show_bench, "lc-ray bench explorer --run runs/bert", _Explorer),
            Command("host", host, show_bench, "lc-ray bench host news.txt --sizes 300000", _Host),
            Command("bcn", bcn, show_bench, "lc-ray bench bcn runs/bert news.txt --sizes 1000", _Bcn),
        ],
    ),
]
