"""The tree, built in rounds that each merge every pair of mutual nearest neighbours."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from lc_ray.cluster.tree import linkage_from_merges, merged_rows
from lc_ray.cluster.ward import inputs
from lc_ray.cluster.ward.clusters import Clusters, Linkage
from lc_ray.cluster.ward.directions import unit_rows
from lc_ray.cluster.ward.duplicates import first_equal_row
from lc_ray.cluster.ward.kernels import Kernels, kernels_for_next_tree
from lc_ray.cluster.ward.memory import check_fits
from lc_ray.cluster.ward.merges import MergeLog, Progress
from lc_ray.cluster.ward.neighbours import Neighbours
from lc_ray.cluster.ward.weights import as_weights, in_lightest_units, nearest_of_first, working_order
from lc_ray.errors import InputError

if TYPE_CHECKING:
    from lc_ray.cluster.ward.cells import Audit

# A job of fewer values needs a few MiB, and asking what is free would be a tenth of its time.
_TOO_FEW_TO_CHECK = 2**19
_VALUES_FOR_A_ROW = 128


def ward(
    x: Any,
    weights: Any = None,
    exact: bool = True,
    *,
    device: str | torch.device | None = None,
    progress: Progress | None = None,
) -> np.ndarray:
    """Cluster the rows of `x` by Ward's method, in memory linear in their number.

    Args:
        x: An (n, d) array, tensor or nested list of real numbers. It is not modified.
        weights: A number for each row, which then counts as so many equal rows. It may be a fraction. A row of
            weight 0 joins its nearest row at height 0, and changes nothing else.
        exact: Whether each merge must be the cheapest there is, which takes time quadratic in n. With False, the
            tree is built from the exact trees of small cells, in nearly linear time.
        device: "cpu", "cuda" or "cuda:N". By default a tensor's own device, or else a GPU if there is one.
        progress: Called with the number of merges made since the last call, n - 1 in all.

    Returns:
        A SciPy linkage matrix, (n - 1, 4) float64, sorted by height. Equal rows merge at height 0. The last column
        counts rows, whatever their weights. The exact tree is the same on any device and any number of threads.

    Raises:
        InputError: For NaN, infinity, a wrong shape, weight or device, or a job that won't fit in memory.

    Examples:
        >>> lc_ray.ward([[0, 0], [3, 4]]).tolist()
        [[0.0, 1.0, 5.0, 2.0]]
        >>> lc_ray.ward([[0, 0], [3, 4]], weights=[4, 4]).tolist()
        [[0.0, 1.0, 10.0, 2.0]]
    """
    if not isinstance(exact, bool | np.bool_):
        raise InputError(f"exact must be True or False, not {exact!r}.")
    if exact:
        return exact_tree(x, weights, "ward", device, progress)
    return audited_tree(x, weights, device, progress)[0]


def exact_tree(
    x: Any, weights: Any, linkage: Linkage, device: str | torch.device | None = None, progress: Progress | None = None
) -> np.ndarray:
    """Check the input, and build the exact tree of Ward's linkage, or of average linkage with the cosine distance."""
    matrix, weights, target = _checked(x, weights, device)
    is_copied = linkage == "average" or (weights is not None and working_order(weights) is not None)
    itemsize = 8 if linkage == "average" else inputs.working_itemsize(matrix)
    n, d = matrix.shape
    if n * (d + _VALUES_FOR_A_ROW) > _TOO_FEW_TO_CHECK:
        check_fits(n, d, target, itemsize, loaded=inputs.is_in_place(matrix, target) and not is_copied)
    vectors = inputs.to_device(matrix, target)
    with torch.inference_mode(), torch.cuda.device_of(vectors):  # Triton launches on the current device
        if linkage == "average":
            vectors = unit_rows(vectors)
        return build_tree(vectors, kernels_for_next_tree(vectors), progress, weights, linkage)


def audited_tree(
    x: Any, weights: Any, device: str | torch.device | None = None, progress: Progress | None = None
) -> tuple[np.ndarray, "Audit"]:
    """Check the input, and build the approximate Ward tree. Return how far its merges are from the cheapest too."""
    from lc_ray.cluster.ward.cells import approximate_in_memory

    matrix, weights, target = _checked(x, weights, device)
    vectors = inputs.to_device(matrix, torch.device("cpu"))
    largest = inputs.largest_magnitude(vectors)
    if weights is None or weights.all():
        return approximate_in_memory(vectors.numpy(), weights, target, progress)

    order = np.argsort(weights == 0, kind="stable")
    count = int(np.count_nonzero(weights))
    vectors = vectors[order]
    nearest = nearest_of_first(inputs.into_range(vectors, largest)[0], count).numpy()
    if progress:
        progress(len(nearest))
    tree, audit = approximate_in_memory(vectors[:count].numpy(), weights[order[:count]], target, progress)
    pairs = np.concatenate([np.column_stack([nearest, np.arange(count, len(order))]), merged_rows(tree)])
    return linkage_from_merges(order[pairs], np.concatenate([np.zeros(len(nearest)), tree[:, 2]])), audit


def _checked(
    x: Any, weights: Any, device: str | torch.device | None
) -> tuple[np.ndarray | Tensor, np.ndarray | None, torch.device]:
    matrix = inputs.as_matrix(x)
    target = inputs.resolve_device(matrix.device if device is None and isinstance(matrix, Tensor) else device)
    inputs.warn_of_square_distances(matrix)
    return matrix, as_weights(weights, len(matrix)), target


def build_tree(
    x: Tensor,
    kernels: Kernels,
    progress: Progress | None = None,
    weights: np.ndarray | None = None,
    linkage: Linkage = "ward",
) -> np.ndarray:
    """Return the linkage matrix of a contiguous float tensor, computed on its device.

    `weights` come from `as_weights`. For average linkage, the rows must have length 1.
    """
    with kernels.threads():
        return _build_tree(x, kernels, progress, weights, linkage)


def _build_tree(
    x: Tensor, kernels: Kernels, progress: Progress | None, weights: np.ndarray | None, linkage: Linkage
) -> np.ndarray:
    largest = inputs.largest_magnitude(x)
    order = None if weights is None else working_order(weights)
    if weights is not None and order is not None:
        x = x[torch.from_numpy(order).to(x.device)]
        weights = weights[order]
    with_weight = len(x) if weights is None else int(np.count_nonzero(weights))
    first = first_equal_row(x[:with_weight])
    x, exponent = inputs.into_range(x, largest)
    if with_weight < len(x):
        first = torch.cat([first, first[nearest_of_first(x, with_weight)]])
    log = MergeLog(len(x), progress, linkage)
    log.add_duplicates(first)

    size, size_exponent = _sizes(first, weights)
    clusters = kernels.clusters(x, size, linkage=linkage)
    if len(clusters.alive) > 1:
        copy = kernels.copy(clusters, float(np.ldexp(largest, -exponent)), kernels.turned)
        lists = kernels.lists(clusters, kernels.candidates)
        neighbours = Neighbours(lists, copy, kernels.search, kernels.float64_search, kernels.small_rounds)
        merge_all(clusters, neighbours, log)

    if weights is not None:
        log.count_rows()
    tree = log.linkage(exponent + size_exponent if linkage == "ward" else 0)
    if order is not None:
        node = np.concatenate([order, np.arange(len(x), 2 * len(x) - 1)])
        tree[:, :2] = np.sort(node[tree[:, :2].astype(np.int64)], axis=1)
    return tree


def _sizes(first: Tensor, weights: np.ndarray | None) -> tuple[Tensor, int]:
    """Add up the weights of the rows that have the same `first`. Return them over 4**exponent, and the exponent."""
    if weights is None:
        return torch.bincount(first, minlength=len(first)), 0
    weights, exponent = in_lightest_units(weights)
    # A GPU would add them in no fixed order.
    sums = np.bincount(first.cpu().numpy(), weights, minlength=len(first))
    return torch.from_numpy(sums).to(first.device), exponent


def merge_all(
    clusters: Clusters, neighbours: Neighbours, log: MergeLog, before_round: Callable[[], None] | None = None
) -> None:
    """Merge round after round, until one cluster is left."""
    while len(clusters.alive) > 1:
        if before_round:
            before_round()
        for merges in neighbours.advance():
            log.add(*merges)
