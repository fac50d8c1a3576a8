"""Ward's tree, built in rounds that each merge every pair of mutual nearest neighbours."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lc_ray.cluster.ward import inputs
from lc_ray.cluster.ward.clusters import Clusters
from lc_ray.cluster.ward.coarse import CoarseCopy
from lc_ray.cluster.ward.duplicates import first_equal_row
from lc_ray.cluster.ward.kernels import Kernels, kernels_for
from lc_ray.cluster.ward.memory import check_fits
from lc_ray.cluster.ward.neighbours import Neighbours
from lc_ray.errors import InputError

Progress = Callable[[int], None]


def ward(x: Any, *, device: str | None = None, progress: Progress | None = None) -> np.ndarray:
    """Cluster the rows of `x` by Ward's method, exactly and in memory linear in their number.

    Args:
        x: An (n, d) array, tensor or nested list of real numbers. It is not modified.
        device: "cpu", "cuda" or "cuda:N". By default a tensor's own device, or else a GPU if there is one.
        progress: Called with the number of merges made since the last call, n - 1 in all.

    Returns:
        A SciPy linkage matrix, (n - 1, 4) float64, sorted by height. Equal rows merge at height 0.
        The same vectors give the same matrix on any device and with any number of threads.

    Raises:
        InputError: For NaN, infinity, a wrong shape or device, or a job that won't fit in memory.
    """
    matrix = inputs.as_matrix(x)
    target = inputs.resolve_device(matrix.device if device is None and isinstance(matrix, Tensor) else device)
    n, d = matrix.shape
    check_fits(n, d, target, inputs.working_itemsize(matrix), loaded=inputs.is_in_place(matrix, target))
    vectors = inputs.to_device(matrix, target)
    with torch.inference_mode(), torch.cuda.device_of(vectors):  # Triton launches on the current device
        return build_tree(vectors, kernels_for(vectors), progress)


def build_tree(x: Tensor, kernels: Kernels, progress: Progress | None = None) -> np.ndarray:
    """The linkage matrix of a contiguous float tensor, computed on its device."""
    largest = inputs.largest_magnitude(x)
    first = first_equal_row(x)
    x, exponent = inputs.into_range(x, largest)
    log = _MergeLog(len(x), x.device, progress)
    log.add_duplicates(first)
    clusters = Clusters(x, torch.bincount(first, minlength=len(x)), kernels.distances)
    if len(clusters.alive) > 1:
        copy = CoarseCopy(clusters, kernels.dtype, float(np.ldexp(largest, -exponent)), kernels.turned)
        neighbours = Neighbours(clusters, copy, kernels.search, kernels.candidates)
        while len(clusters.alive) > 1:
            kept, absorbed, cost = neighbours.pairs()
            log.add(kept, absorbed, cost, clusters.size[kept] + clusters.size[absorbed])
            neighbours.merge(kept, absorbed, cost)
    return log.linkage(exponent)


class _MergeLog:
    """Merges in the order they were made. Merge i makes node n + i, until `linkage` sorts them."""

    def __init__(self, n: int, device: torch.device, progress: Progress | None) -> None:
        self._n, self._progress = n, progress
        self._count = self._duplicates = 0
        self._node = torch.arange(n, device=device)  # of each living cluster
        self._children = torch.empty(n - 1, 2, dtype=torch.int64, device=device)
        self._sizes = torch.empty(n - 1, dtype=torch.float64, device=device)
        self._costs = torch.zeros(2 * n - 1, dtype=torch.float64, device=device)  # by node

    def add_duplicates(self, first: Tensor) -> None:
        """Join each row to the first row equal to it, one after another. Call this before `add`."""
        copies = (first != self._node).nonzero()[:, 0]
        leaders, order = first[copies].sort(stable=True)
        index = torch.arange(len(copies), device=first.device)
        earlier = index - torch.searchsorted(leaders, leaders)  # copies of the same row before this one
        self._node.scatter_reduce_(0, leaders, self._n + index, "amax")
        self._append(torch.where(earlier > 0, self._n + index - 1, leaders), copies[order], earlier + 2)
        self._duplicates = len(copies)

    def add(self, kept: Tensor, absorbed: Tensor, cost: Tensor, size: Tensor) -> None:
        left, right = self._node[kept], self._node[absorbed]
        nodes = torch.arange(len(kept), device=kept.device) + (self._n + self._count)
        # Rounding may leave a parent just below its child, which would put them out of order.
        self._costs[nodes] = torch.maximum(cost, torch.maximum(self._costs[left], self._costs[right]))
        self._node[kept] = nodes
        self._append(left, right, size)

    def _append(self, left: Tensor, right: Tensor, size: Tensor) -> None:
        part = slice(self._count, self._count + len(left))
        self._children[part], self._sizes[part] = torch.stack([left, right], 1), size
        self._count = part.stop
        if self._progress and len(left):
            self._progress(len(left))

    def linkage(self, exponent: int) -> np.ndarray:
        """Sort by cost, renumber the nodes, and give heights in the units of the caller's vectors."""
        n = self._n
        costs, order = self._costs[n:].sort(stable=True)
        renamed = torch.arange(2 * n - 1, device=order.device)
        renamed[n + order] = renamed[n:].clone()
        children = torch.stack(renamed[self._children[order]].aminmax(dim=1), 1)
        with np.errstate(over="ignore", under="ignore"):
            heights = np.ldexp(np.sqrt(2 * costs.cpu().numpy()), exponent)
        if np.isinf(heights).any():
            raise InputError("The vectors are so large that the tree's heights overflow. Scale them down.")
        # Height 0 means equal rows, even where a cost underflows.
        distinct = heights[self._duplicates :]
        np.maximum(distinct, np.finfo(np.float64).smallest_subnormal, out=distinct)
        return np.column_stack([children.cpu().numpy(), heights, self._sizes[order].cpu().numpy()])
