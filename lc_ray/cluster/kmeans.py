"""k-means with any back end. All start from the same centres, and their results are finished the same way."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lc_ray.cluster import estimators, faiss_adapter
from lc_ray.cluster.checks import prepare, whole_number
from lc_ray.cluster.distances import centred, mean_of
from lc_ray.cluster.lloyd import KMeans, lloyd, one_shard
from lc_ray.cluster.seeding import kmeans_plus_plus
from lc_ray.errors import InputError

MAX_ITER = 300


def kmeans(
    x: Any,
    k: int,
    *,
    backend: str = "auto",
    device: str | torch.device | None = None,
    seed: int = 0,
    starts: int = 1,
    max_iter: int = MAX_ITER,
) -> KMeans:
    """Cluster all the rows of `x` into exactly `k` clusters, starting from k-means++.

    Args:
        x: An (n, d) array, tensor or nested list of real numbers. It is not modified.
        k: The number of clusters, at most the number of different rows.
        backend: The library that moves the centres: "auto", "torch", "sklearn", "cuml" or "faiss". "auto" means cuML
            on a GPU where it is installed, and otherwise torch.
        device: "cpu", "cuda" or "cuda:N". By default a tensor's own device, or else a GPU if there is one.
        seed: Chooses the starting centres, which are the same for every back end.
        starts: How many times to start afresh. The result with the lowest inertia is kept.
        max_iter: The most times that the centres move in one start.

    Returns:
        The rows' `labels`, the clusters' `centroids`, the `inertia` and the `backend` that was used.

    Raises:
        InputError: For NaN, infinity, a wrong shape or setting, fewer than `k` different rows, or a back end that
            isn't installed.

    Examples:
        >>> import lc_ray
        >>> result = lc_ray.kmeans([[0, 0], [0, 2], [9, 0], [9, 2]], k=2)
        >>> result.labels.tolist()
        [0, 0, 1, 1]
        >>> result.centroids.tolist()
        [[0.0, 1.0], [9.0, 1.0]]
    """
    vectors, backend = prepare(x, "kmeans", backend, device)
    k = whole_number("k", k, 1, len(vectors), "the number of vectors")
    result = kmeans_up_to(vectors, k, backend, seed, starts, max_iter)
    if len(result.centroids) < k:
        raise InputError(f"k is {k}, but only {len(result.centroids)} of the vectors are different. Lower k.")
    return result


def kmeans_up_to(x: Tensor, k: int, backend: str, seed: int, starts: int = 1, max_iter: int = MAX_ITER) -> KMeans:
    """Run `kmeans` on vectors that `prepare` has checked. With fewer than `k` different rows, each is a cluster."""
    starts = whole_number("starts", starts, 1)
    max_iter = whole_number("max_iter", max_iter, 1)
    seed = whole_number("seed", seed, 0)
    rngs = np.random.default_rng(seed).spawn(starts)
    return min(_fits(x, k, backend, rngs, max_iter), key=lambda result: result.inertia)


def _fits(x: Tensor, k: int, backend: str, rngs: list[np.random.Generator], max_iter: int) -> Iterator[KMeans]:
    """Yield one clustering for each random generator, which chooses its starting centres."""
    if backend == "torch":
        for rng in rngs:
            start = kmeans_plus_plus(x, k, rng)
            yield lloyd(one_shard(x), start, max_iter, rng, backend)
        return
    origin = mean_of(x)
    host = centred(x, origin)
    for rng in rngs:
        chosen_rows = torch.from_numpy(kmeans_plus_plus(x, k, rng))
        start = centred(chosen_rows, origin.cpu())
        if backend == "faiss":
            centres = faiss_adapter.kmeans(host, start, max_iter, x.device)
        else:
            centres = estimators.kmeans(host, start, max_iter, backend, x.device)
        # Labelling here fills any cluster that the library left empty, and measures every back end alike.
        yield lloyd(one_shard(x), centres + origin.cpu().numpy(), 0, rng, backend)
