"""Ward's tree, built in rounds that each merge every pair of mutual nearest neighbours."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lc_ray.cluster.ward import inputs
from lc_ray.cluster.ward.clusters import Clusters
from lc_ray.cluster.ward.duplicates import first_equal_row
from lc_ray.cluster.ward.kernels import Kernels, kernels_for
from lc_ray.cluster.ward.memory import check_fits
from lc_ray.cluster.ward.merges import MergeLog, Progress
from lc_ray.cluster.ward.neighbours import Neighbours


def ward(x: Any, weights: Any = None, *, device: str | None = None, progress: Progress | None = None) -> np.ndarray:
    """Cluster the rows of `x` by Ward's method, exactly and in memory linear in their number.

    Args:
        x: An (n, d) array, tensor or nested list of real numbers. It is not modified.
        weights: A positive number for each row, which then counts as so many equal rows.
        device: "cpu", "cuda" or "cuda:N". By default a tensor's own device, or else a GPU if there is one.
        progress: Called with the number of merges made since the last call, n - 1 in all.

    Returns:
        A SciPy linkage matrix, (n - 1, 4) float64, sorted by height. Equal rows merge at height 0.
        The same vectors give the same matrix on any device and with any number of threads.

    Raises:
        InputError: For NaN, infinity, a wrong shape or device, or a job that won't fit in memory.

    Examples:
        >>> lc_ray.ward([[0, 0], [3, 4]]).tolist()
        [[0.0, 1.0, 5.0, 2.0]]
    """
    matrix = inputs.as_matrix(x)
    target = inputs.resolve_device(matrix.device if device is None and isinstance(matrix, Tensor) else device)
    n, d = matrix.shape
    check_fits(n, d, target, inputs.working_itemsize(matrix), loaded=inputs.is_in_place(matrix, target))
    vectors = inputs.to_device(matrix, target)
    with torch.inference_mode(), torch.cuda.device_of(vectors):  # Triton launches on the current device
        return build_tree(
            vectors, kernels_for(vectors), progress, None if weights is None else torch.tensor(weights).to(target)
        )


def build_tree(
    x: Tensor, kernels: Kernels, progress: Progress | None = None, weights: Tensor | None = None
) -> np.ndarray:
    """Return the linkage matrix of a contiguous float tensor, computed on its device."""
    largest = inputs.largest_magnitude(x)
    first = first_equal_row(x)
    x, exponent = inputs.into_range(x, largest)
    log = MergeLog(len(x), progress)
    log.add_duplicates(first)
    clusters = kernels.clusters(x, torch.bincount(first, weights, minlength=len(x)))
    if len(clusters.alive) > 1:
        copy = kernels.copy(clusters, float(np.ldexp(largest, -exponent)), kernels.turned)
        neighbours = Neighbours(kernels.lists(clusters, kernels.candidates), copy, kernels.search)
        merge_all(clusters, neighbours, log)
    return log.linkage(exponent)


def merge_all(
    clusters: Clusters, neighbours: Neighbours, log: MergeLog, before_round: Callable[[], None] | None = None
) -> None:
    """Merge round after round, until one cluster is left."""
    while len(clusters.alive) > 1:
        if before_round:
            before_round()
        kept, absorbed, cost = neighbours.pairs()
        neighbours.merge(kept, absorbed, cost)
        log.add(kept, absorbed, cost, clusters.size.take(kept))
