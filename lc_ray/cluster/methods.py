"""One function that runs any of the clustering methods."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lc_ray.cluster.backends import METHODS, resolve_backend
from lc_ray.cluster.checks import prepare, whole_number
from lc_ray.cluster.kmeans import kmeans_up_to
from lc_ray.cluster.single import single_linkage
from lc_ray.cluster.tree import cut, distinct_points
from lc_ray.cluster.ward import ward
from lc_ray.errors import InputError


@dataclass(frozen=True, eq=False)
class Clustering:
    """The clusters of some vectors.

    Attributes:
        labels: (n,) int32 from 0 to k - 1, numbered in the order of each cluster's first row.
        tree: The SciPy linkage matrix. k-means has none, nor has cuML's single linkage.
        k: The number of clusters made.
        backend: The library that made them.
    """

    labels: np.ndarray
    tree: np.ndarray | None
    k: int
    backend: str


def cluster(
    x: Any,
    k: int,
    *,
    method: str = "ward",
    backend: str = "auto",
    device: str | None = None,
    seed: int = 0,
    progress: Callable[[int], None] | None = None,
) -> Clustering:
    """Cluster the rows of `x` into `k` clusters, or one for each different row if there are fewer.

    `progress` is called with steps that add up to n - 1: by Ward as it merges, by the others at the end.
    """
    if method not in METHODS:
        raise InputError(f"method must be one of {', '.join(METHODS)}; got {method!r}.")
    k = whole_number("k", k, 1)
    tree: np.ndarray | None = None
    if method == "ward":
        backend = resolve_backend(method, backend, device)
        tree = ward(x, device=device, progress=progress)
        labels = cut(tree, min(k, distinct_points(tree)))
    else:
        vectors, backend = prepare(x, method, backend, device)
        if method == "kmeans":
            labels = kmeans_up_to(vectors, k, backend, seed).labels
        else:
            labels, tree = single_linkage(vectors, k, backend=backend)
        if progress:
            progress(len(labels) - 1)
    return Clustering(labels, tree, int(labels.max()) + 1, backend)
