"""How a pass will cluster. This is settled before any vector is extracted."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import psutil

from lc_ray.cluster.backends import resolve_backend
from lc_ray.devices import clustering_device
from lc_ray.discovery.context import RunContext
from lc_ray.discovery.ward_in_cells import cell_size_on
from lc_ray.engine.base import Advance, Engine
from lc_ray.errors import InputError
from lc_ray.run.catalogue import OCCURRENCES
from lc_ray.run.records import Result
from lc_ray.run.settings import has_no_tree
from lc_ray.settings.base import Base

SHARDED = "sharded"
# A tree of fewer vectors than this takes one device about as long as a team of workers takes to start.
_WORTH_SPREADING = {"cpu": 100_000, "cuda": 3_000_000}
# Workers that share a tree spend some of their time on passing vectors, and work at about this share of their speed.
_SPREAD_EFFICIENCY = 0.75
# An exact tree of more vectors than this takes one device over about a quarter of an hour.
_LONG_WAIT = {"cpu": 500_000, "cuda": 15_000_000}
Answer = TypeVar("Answer")
Settings = TypeVar("Settings", bound=Base)


@dataclass(frozen=True)
class ClusteringPlan:
    """The settings of clustering, and the size of a layer. Only `normalize` may be `auto`, until `for_layer`."""

    method: str
    backend: str
    normalize: str
    k: int
    seed: int
    shape: tuple[int, int]  # of a layer's vectors
    itemsize: int  # the bytes of one value, once the vectors are normalised
    approximate: bool = False

    @property
    def unit(self) -> str:
        """What the progress of clustering counts."""
        return "vectors" if has_no_tree(self) else "merges"

    @property
    def size(self) -> int:
        """The bytes of a layer's vectors."""
        return math.prod(self.shape) * self.itemsize

    def __post_init__(self) -> None:
        if self.approximate and self.method != "ward":
            raise InputError(f"--approximate is for --method ward. For {self.method}, give --no-approximate.")

    def settled(self, settings: Settings) -> Settings:
        """Put the plan's choices in place of `auto` in the settings, so that keys can be made from them."""
        return settings.model_copy(update={"k": self.k, "backend": self.backend, "normalize": self.normalize})

    def for_layer(self, context: RunContext, layer: int) -> "ClusteringPlan":
        """Settle how one layer is normalised, which is known once it has been extracted."""
        normalize = context.state.resolved.normalize(self.normalize, layer)
        return replace(self, normalize=normalize, itemsize=value_bytes(context.settings.store_dtype, normalize))


def value_bytes(store_dtype: str, normalize: str) -> int:
    """Give the bytes of a value as it is clustered. Normalising gives float32, and `auto` leaves most layers be."""
    return np.dtype(store_dtype).itemsize if normalize in ("none", "auto") else 4


def auto_k(n: int) -> int:
    """Choose K for `n` occurrences: twice their square root, but with at least ten to a concept on average."""
    return max(1, min(round(2 * math.sqrt(n)), n // 10))


def keep_backend(context: RunContext) -> None:
    """Take over the previous pass's back end, if it still applies, so that an interruption doesn't lose it."""
    if context.unchanged("method", "backend"):
        context.state.resolved.backend = context.previous.resolved.backend


def plan_clustering(context: RunContext, occurrences: Result, width: int) -> ClusteringPlan:
    """Settle K and the back end for vectors of `width` values. Raises InputError if K exceeds the occurrences."""
    settings = context.settings
    resolved = context.state.resolved
    count = OCCURRENCES.facts(occurrences).occurrences
    if settings.k and settings.k > count:
        raise InputError(
            f"-k is {settings.k:,}, and only {count:,} occurrences were selected. Lower it, use -k auto, or select "
            "more with more text, a higher --max-occurrences or --keep-all."
        )
    # A decoder is likely to have a layer that `auto` standardises, so there must be room for that.
    may_standardise = settings.normalize == "auto" and resolved.model is not None and resolved.model.is_decoder
    itemsize = value_bytes(settings.store_dtype, "standardize" if may_standardise else settings.normalize)
    if resolved.backend is None:
        resolved.backend = _choose_backend(context, count * width * itemsize)
    k = settings.k or context.previous.resolved.auto_k.get(occurrences.digest) or auto_k(count)
    resolved.auto_k = {} if settings.k else {occurrences.digest: k}
    return ClusteringPlan(
        settings.method,
        resolved.backend,
        settings.normalize,
        k,
        settings.seed,
        (count, width),
        itemsize,
        settings.approximate,
    )


def memory_needed(context: RunContext, plan: ClusteringPlan) -> int:
    """Estimate the bytes that a worker needs to cluster a layer. Raises InputError if Ward or cuML won't fit."""
    if plan.backend == "cuml":
        _ask_a_worker(context, _check_cuml, plan)
    if plan.approximate:
        from lc_ray.cluster.ward import cells

        return cells.memory_needed(*plan.shape, context.engine.device, cell_size_on(context.engine))
    if plan.method == "ward":
        advice = advice_to_approximate(plan, context.engine.device)
        if advice:
            context.reporter.say(advice, "yellow")
        return _ward_memory(context, plan)
    if plan.backend == SHARDED:
        return plan.size // context.engine.workers
    if plan.backend == "torch":
        return plan.size
    float32_copy = math.prod(plan.shape) * 4
    return plan.size + float32_copy


def advice_to_approximate(plan: ClusteringPlan, device: str) -> str | None:
    """Tell of --approximate, if an exact tree would take long."""
    if (
        plan.method != "ward"
        or plan.approximate
        or plan.shape[0] <= _LONG_WAIT["cuda" if device.startswith("cuda") else "cpu"]
    ):
        return None
    return (
        f"Exact Ward compares all pairs of the {plan.shape[0]:,} vectors, which takes long. --approximate builds "
        "nearly as good a tree in near-linear time."
    )


def trees_to_spread(engine: Engine, plan: ClusteringPlan, trees: int) -> int:
    """Decide how many of some Ward trees to build over all the workers. The others get a worker each."""
    if plan.backend == SHARDED or plan.approximate:
        return trees
    if engine.devices == 1:
        return 0
    if engine.memories > 1 and not next(engine.map_on_devices(_fits_one_worker, [plan], lambda _: None)):
        return trees
    # The trees that are left after the last full turn would leave the other devices idle.
    left_over = trees % engine.devices
    is_worth_it = plan.shape[0] >= _WORTH_SPREADING[engine.device] and left_over < engine.devices * _SPREAD_EFFICIENCY
    return left_over if is_worth_it else 0


def vectors_device(plan: ClusteringPlan, device: str) -> str:
    """Return the device that will hold a layer's vectors. Raises InputError if Ward won't fit on that GPU."""
    if plan.backend == "sklearn" or not device.startswith("cuda"):
        return "cpu"
    if plan.method == "ward":
        from lc_ray.cluster import ward

        ward.check_fits(*plan.shape, device, plan.itemsize)
    return device


def _ask_a_worker(context: RunContext, question: Callable[[Any, str, Advance], Answer], argument: Any) -> Answer:
    """Call a function on a worker, whose libraries and memory may differ from the driver's."""
    return next(context.engine.map_on_devices(question, [argument], lambda _: None))


def _choose_backend(context: RunContext, layer_bytes: int) -> str:
    """Choose the library that clusters. k-means is spread over the workers where a layer is too large for one."""
    settings = context.settings
    if settings.backend == SHARDED:
        if settings.method == "single":
            raise InputError(f"--backend {SHARDED} is for --method ward or kmeans. Set --backend to auto.")
        return SHARDED
    if settings.method == "ward":
        return resolve_backend(settings.method, settings.backend, "cpu")
    backend, memory = _ask_a_worker(context, _backend_and_memory, (settings.method, settings.backend))
    may_spread = settings.method == "kmeans" and settings.backend == "auto" and context.engine.workers > 1
    return SHARDED if may_spread and layer_bytes > memory / 3 else backend


def _backend_and_memory(method_and_backend: tuple[str, str], device: str, _: Advance) -> tuple[str, int]:
    """Find the back end that this worker would use, and the bytes of memory that its device has."""
    import torch

    method, backend = method_and_backend
    on_gpu = device.startswith("cuda")
    memory = torch.cuda.get_device_properties(device).total_memory if on_gpu else psutil.virtual_memory().total
    return resolve_backend(method, backend, device), memory


def _check_cuml(plan: ClusteringPlan, device: str, _: Advance) -> None:
    """Refuse a layer that cuML can't take. Equal rows all count, since the vectors aren't extracted yet."""
    import torch

    from lc_ray.cluster.limits import check_limits

    check_limits(plan.method, plan.backend, plan.shape, torch.device(clustering_device(device)), plan.size)


def _ward_memory(context: RunContext, plan: ClusteringPlan) -> int:
    """Estimate one worker's bytes for a tree. Raises InputError unless it fits on one worker, or over all of them."""
    memories = context.engine.memories
    is_spread = memories > 1 and (plan.backend == SHARDED or not _ask_a_worker(context, _fits_one_worker, plan))
    return _ask_a_worker(context, partial(_checked_ward_memory, memories if is_spread else 1), plan)


def _fits_one_worker(plan: ClusteringPlan, device: str, advance: Advance) -> bool:
    try:
        _checked_ward_memory(1, plan, device, advance)
    except InputError:
        return False
    return True


def _checked_ward_memory(workers: int, plan: ClusteringPlan, device: str, _: Advance) -> int:
    from lc_ray.cluster import ward

    ward.check_fits(*plan.shape, clustering_device(device), plan.itemsize, workers=workers)
    return ward.memory_needed(*plan.shape, clustering_device(device), plan.itemsize, workers=workers)
