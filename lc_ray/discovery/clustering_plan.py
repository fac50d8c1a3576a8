"""How a pass will cluster, settled before any vector is extracted."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import psutil

from lc_ray.cluster.backends import resolve_backend
from lc_ray.devices import clustering_device
from lc_ray.engine.base import Advance
from lc_ray.errors import InputError
from lc_ray.run.records import Result
from lc_ray.stages.context import Context

SHARDED = "sharded"


@dataclass(frozen=True)
class Recipe:
    method: str
    backend: str
    normalize: str
    k: int
    seed: int
    shape: tuple[int, int]  # of a layer's vectors
    itemsize: int  # of their values, once normalised

    @property
    def key(self) -> dict[str, Any]:
        """What a fit depends on. A tree serves every K, and Ward's is the same on every device."""
        flat = self.method == "kmeans" or self.backend == "cuml"
        return {
            "method": self.method,
            "normalize": self.normalize,
            "backend": None if self.method == "ward" else self.backend,
            "k": self.k if flat else None,
            "seed": self.seed if self.method == "kmeans" else None,
        }

    @property
    def unit(self) -> str:
        """What the progress of clustering counts."""
        return "merges" if self.key["k"] is None else "vectors"

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.itemsize


def auto_k(n: int) -> int:
    return max(1, min(round(2 * math.sqrt(n)), n // 10))


def check_backend(method: str, backend: str) -> None:
    if backend == SHARDED and method != "kmeans":
        raise InputError(f"--backend {SHARDED} is for --method kmeans. Set --backend to auto.")


def choose_recipe(context: Context, occurrences: Result, width: int) -> Recipe:
    settings, n = context.settings, occurrences.info["occurrences"]
    if settings.k and settings.k > n:
        raise InputError(
            f"-k is {settings.k:,}, and only {n:,} occurrences were selected. Lower it, use -k auto, or select "
            "more with more text, a higher --max-occurrences or --keep-all."
        )
    itemsize = np.dtype(settings.store_dtype).itemsize if settings.normalize == "none" else 4
    backend = context.kept("backend", "method", "backend") or _backend(context, n * width * itemsize)
    context.state.resolved["backend"] = backend
    k = settings.k or auto_k(n)
    return Recipe(settings.method, backend, settings.normalize, k, settings.seed, (n, width), itemsize)


def memory_needed(context: Context, recipe: Recipe) -> int:
    """Bytes that a worker needs to cluster a layer. Raises InputError if Ward or cuML won't fit on one."""
    if recipe.backend == "cuml":
        next(context.engine.map_on_devices(_check_cuml, [recipe], lambda _: None))
    if recipe.method == "ward":
        return next(context.engine.map_on_devices(_ward_memory, [recipe], lambda _: None))
    if recipe.backend == SHARDED:
        return recipe.size // context.engine.workers
    return recipe.size + (0 if recipe.backend == "torch" else math.prod(recipe.shape) * 4)


def _backend(context: Context, size: int) -> str:
    method, backend = context.settings.method, context.settings.backend
    check_backend(method, backend)
    if backend == SHARDED:
        return backend
    if method == "ward":
        return resolve_backend(method, backend, "cpu")
    # Asked of a worker: what is installed there, and its memory, may differ from the driver's.
    chosen, memory = next(context.engine.map_on_devices(_on_worker, [(method, backend)], lambda _: None))
    too_large = method == "kmeans" and backend == "auto" and context.engine.workers > 1 and size > memory / 3
    return SHARDED if too_large else chosen


def _on_worker(asked: tuple[str, str], device: str, _: Advance) -> tuple[str, int]:
    import torch

    on_gpu = device.startswith("cuda")
    memory = torch.cuda.get_device_properties(device).total_memory if on_gpu else psutil.virtual_memory().total
    return resolve_backend(*asked, device), memory


def _check_cuml(recipe: Recipe, device: str, _: Advance) -> None:
    """Refuse a layer that cuML can't take. Equal rows all count, since the vectors aren't extracted yet."""
    import torch

    from lc_ray.cluster.limits import check_limits

    check_limits(recipe.method, recipe.backend, recipe.shape, torch.device(clustering_device(device)), recipe.size)


def _ward_memory(recipe: Recipe, device: str, _: Advance) -> int:
    from lc_ray.cluster import ward

    ward.check_fits(*recipe.shape, clustering_device(device), recipe.itemsize)
    return ward.memory_needed(*recipe.shape, clustering_device(device), recipe.itemsize)


def vectors_device(recipe: Recipe, device: str) -> str:
    """Return the device that will hold a layer's vectors. Raises InputError if Ward won't fit on that GPU."""
    if recipe.backend == "sklearn" or not device.startswith("cuda"):
        return "cpu"
    if recipe.method == "ward":
        from lc_ray.cluster import ward

        ward.check_fits(*recipe.shape, device, recipe.itemsize)
    return device
