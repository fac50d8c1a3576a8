"""Estimating the time and memory of clustering a layer, from a few thousand of its vectors."""

import time
from typing import NamedTuple

import numpy as np

from lc_ray.cluster.methods import cluster
from lc_ray.cluster.ward import memory_needed
from lc_ray.discovery.clustering_plan import auto_k
from lc_ray.run.settings import RunSettings

# From this many vectors on, comparing all pairs is a good part of the work.
TIMED_VECTORS = {"cpu": 16_000, "cuda": 200_000}
_SMALLER_BY = 4


class ClusteringCost(NamedTuple):
    """The seconds for each vector, and for each pair of a vector with another one or with a centre."""

    per_vector: float
    per_pair: float
    has_centres: bool

    def seconds(self, n: int, k: int) -> float:
        """Estimate the seconds to put n vectors into k clusters."""
        return n * (self.per_vector + self.per_pair * (k if self.has_centres else n))


def time_clustering(x: np.ndarray, n: int, settings: RunSettings, device: str) -> ClusteringCost:
    """Cluster two samples like the vectors `x`, of at most `n`, and fit the cost to their times."""
    large = min(n, TIMED_VECTORS["cuda" if device.startswith("cuda") else "cpu"])
    small = max(1, large // _SMALLER_BY)
    x = _as_many_as(x, large)
    backend = "auto" if settings.backend == "sharded" else settings.backend
    has_centres = settings.method == "kmeans"

    def per_vector(count: int) -> float:
        began = time.perf_counter()
        cluster(x[:count], auto_k(count), method=settings.method, backend=backend, device=device, seed=settings.seed)
        return (time.perf_counter() - began) / count

    # The first call compiles the kernels.
    quick = min(per_vector(small), per_vector(small))
    slow = per_vector(large)
    few, many = (auto_k(small), auto_k(large)) if has_centres else (small, large)
    # On a busy machine the two times may come out alike, but the pairs are never a small share at this size.
    in_pairs = np.clip((slow - quick) * many / max(many - few, 1), slow / 4, slow)
    return ClusteringCost(slow - float(in_pairs), float(in_pairs) / many, has_centres)


def clustering_memory(settings: RunSettings, n: int, width: int, device: str, workers: int = 1) -> int:
    """Estimate the bytes that each of some workers needs on its device, to cluster n vectors."""
    itemsize = np.dtype(settings.store_dtype).itemsize if settings.normalize == "none" else 4
    if settings.method == "ward":
        return memory_needed(n, width, device, itemsize, workers=workers)
    return n * width * (itemsize + 4) // workers


def _as_many_as(x: np.ndarray, count: int) -> np.ndarray:
    """Draw `count` vectors in a random order. Any that `x` lacks are made by moving one some way towards another."""
    random = np.random.default_rng(0)
    lacking = max(0, count - len(x))
    start, end = (x[random.integers(len(x), size=lacking)] for _ in range(2))
    share = random.uniform(0.1, 0.4, (lacking, 1)).astype(np.float32)
    made = (start * (1 - share) + end * share).astype(x.dtype)
    return random.permutation(np.concatenate([x, made]))[:count]
