"""The settings of the `bench` commands."""

from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, Field

from lc_ray.run.settings import RunSettings
from lc_ray.settings import borrowed
from lc_ray.settings.fields import Auto, Base, Count, Dtype, EngineName, Method, Whole, listed, setting

_commas = BeforeValidator(listed)
Sizes = Annotated[list[Count], Field(min_length=1), _commas]
ExactPeer = Literal["fastcluster", "fastcluster-product", "fastcluster-vector", "scipy", "sklearn"]
Backend = Literal["torch", "portable", ExactPeer, "faiss", "cuml"]
Peer = Literal[ExactPeer, "approximate", "sample", "birch", "mini-batch", "faiss", "genieclust", "evoc"]


def _none_as_empty(value: object) -> object:
    return [] if value == ["none"] else value


class LimitSettings(Base):
    """The limits that every benchmark has."""

    time_limit: float = setting(600, "SECONDS", "The time for each contender at each size.", gt=0, allow_inf_nan=False)
    memory_limit: float | None = setting(
        None, "GIB", "The memory for each contender; by default 80% of the free RAM.", gt=0, le=2**20
    )


class DeviceSettings(LimitSettings):
    """The limits, and the device to measure on."""

    device: str = borrowed("device")


class ClusterSettings(DeviceSettings):
    """The settings of `lc-ray bench cluster`."""

    sizes: Sizes = setting([2000, 4000, 8000], "N,N", "Numbers of vectors.")
    methods: Annotated[list[Method], _commas] = setting(["ward", "kmeans"], "M,M", "Of ward, kmeans and single.")
    backends: Annotated[list[Backend] | None, _commas] = setting(
        None, "B,B", f"Of {', '.join(get_args(Backend))}; by default all. lc-ray's own Ward always runs."
    )
    vectors: str | None = setting(None, "RUN|FILE", "Real vectors; without it they are synthetic.")
    layer: Whole | None = setting(None, "N", "The run's layer; by default its last.")
    k: Auto = borrowed("k", RunSettings)


class ScaleSettings(DeviceSettings):
    """The settings of `lc-ray bench scale`."""

    sizes: Sizes = setting([4000, 16_000, 64_000], "N,N", "Numbers of vectors.")
    workers: Sizes = setting([1, 2], "N,N", "Numbers of workers that share one tree.")
    threads: Count = setting(1, "N", "Threads for each worker.")
    peers: Annotated[list[Peer], BeforeValidator(_none_as_empty), _commas] = setting(
        ["fastcluster-product", "approximate", "sample", "mini-batch"], "P,P|none", f"Of {', '.join(get_args(Peer))}."
    )
    vectors: str | None = borrowed("vectors", ClusterSettings)
    layer: Whole | None = borrowed("layer", ClusterSettings)
    k: Auto = borrowed("k", RunSettings)
    address: str | None = borrowed("address")


class ExtractSettings(DeviceSettings):
    """The settings of `lc-ray bench extract`."""

    sizes: Sizes = setting([800], "N,N", "Numbers of sentences.")
    pretokenized: bool = borrowed("pretokenized")
    model: str = borrowed("model")
    dtype: Dtype = borrowed("dtype")


class PipelineSettings(ExtractSettings):
    """The settings of `lc-ray bench pipeline`."""

    engine: EngineName = borrowed("engine")
    workers: Count | None = borrowed("workers")


class ClassifierSettings(DeviceSettings):
    """The settings of `lc-ray bench classifier`."""

    sizes: Sizes = setting([50_000, 500_000], "N,N", "Numbers of synthetic vectors.")
    run: str | None = setting(None, "RUN", "Use this run's last layer instead. The run is left as it was.")


class BcnSettings(DeviceSettings):
    """The settings of `lc-ray bench bcn`."""

    sizes: Sizes = setting([800], "N,N", "Numbers of sentences; the corpus is repeated as needed.")
    pretokenized: bool = borrowed("pretokenized")
    engine: EngineName = borrowed("engine")
    workers: Count | None = borrowed("workers")
