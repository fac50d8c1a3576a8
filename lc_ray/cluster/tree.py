"""Reading and building SciPy linkage matrices.

Row i of a tree over n leaves is `(left, right, height, size)` and makes node n + i.
"""

from collections.abc import Iterator
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from lc_ray.errors import InputError


def cut(tree: ArrayLike, k: int | None = None, *, height: float | None = None) -> np.ndarray:
    """Cut a tree into exactly `k` clusters, or at a height, by undoing its last merges.

    The first n - k merges are kept, so merges of equal height go by their order in the tree. Cutting is quick, so one
    tree can serve many values of `k`.

    Args:
        tree: A SciPy linkage matrix of shape (n - 1, 4), such as `ward` returns.
        k: The number of clusters, from 1 to n.
        height: In place of `k`, keep the merges that are at most this high, as SciPy's `fcluster` does.

    Returns:
        The cluster of each of the n vectors, as int32. Clusters are numbered from 0 in the order of their first rows.

    Raises:
        InputError: If the tree is malformed, if `k` or `height` is out of range, or unless just one is given.

    Examples:
        >>> import lc_ray
        >>> tree = lc_ray.ward([[0.0], [1.0], [10.0], [12.0]])
        >>> lc_ray.cut(tree, 2).tolist()
        [0, 0, 1, 1]
        >>> lc_ray.cut(tree, 3).tolist()
        [0, 0, 1, 2]
        >>> lc_ray.cut(tree, height=1.5).tolist()
        [0, 0, 1, 2]
    """
    if k is not None and height is not None:
        raise InputError("Give either k or height, not both.")
    return number_by_first_member(_roots(_children(tree), k if height is None else _clusters_at(tree, height)))


def siblings(tree: ArrayLike, k: int) -> np.ndarray:
    """Find the concept that each concept of `cut(tree, k)` merges with next, or -1 if it merges with several."""
    children = _children(tree)
    roots = _roots(children, k)
    n = len(roots)
    # A node of the tree has its concept's number if it is exactly one concept, and otherwise -1.
    concept = np.full(2 * n - 1, -1, np.int32)
    concept[roots] = number_by_first_member(roots)
    pairs = concept[children[n - k :]]
    left, right = pairs[(pairs >= 0).all(axis=1)].T
    result = np.full(k, -1, np.int32)
    result[left] = right
    result[right] = left
    return result


def distinct_points(tree: ArrayLike) -> int:
    """Count the different vectors that were clustered. Only equal ones merge at height 0."""
    return int(np.count_nonzero(_matrix(tree)[:, 2])) + 1


def number_by_first_member(labels: ArrayLike) -> np.ndarray:
    """Rename labels to 0, 1, ... in the order of their first appearance, as int32."""
    codes = np.asarray(labels)
    n = len(codes)
    if n == 0:
        return np.empty(0, np.int32)
    # Small integers index a table as they are, which saves a sort.
    if codes.dtype.kind not in "iu" or codes.min() < 0 or codes.max() >= 2 * n:
        codes = np.unique(codes, return_inverse=True)[1]
    rows = np.arange(n)
    first = np.full(int(codes.max()) + 1, n)
    np.minimum.at(first, codes, rows)
    # A row's leader is the first row with its label. Leaders are numbered in order.
    leader = first[codes]
    number_of_leader = (np.cumsum(leader == rows) - 1).astype(np.int32)
    return number_of_leader[leader]


def merged_rows(tree: ArrayLike) -> np.ndarray:
    """Name each merge by one row of each of its two clusters, as `linkage_from_merges` takes them."""
    children = _children(tree)
    # Every node points to its first child. Each step doubles how far down that reaches.
    below = np.concatenate([np.arange(len(children) + 1), children[:, 0]])
    while (below > len(children)).any():
        below = below[below]
    return below[children]


def merges_by_depth(children: np.ndarray, leaves: int) -> Iterator[np.ndarray]:
    """Yield the merges of a forest in groups, each of which joins only leaves and the nodes of earlier groups.

    Row j of `children` has the two nodes of merge j, which makes node `leaves` + j.
    """
    parent = np.full(leaves + len(children), -1)
    parent[children] = np.arange(len(children))[:, None]
    waiting_for = (children[:, 0] >= leaves).astype(np.int64) + (children[:, 1] >= leaves)
    merges = np.flatnonzero(waiting_for == 0)
    while len(merges):
        yield merges
        above = parent[leaves + merges]
        above, finished = np.unique(above[above >= 0], return_counts=True)
        waiting_for[above] -= finished
        merges = above[waiting_for[above] == 0]


def linkage_from_merges(pairs: ArrayLike, heights: ArrayLike) -> np.ndarray:
    """Build a tree from n - 1 merges, each named by any member row of its two clusters.

    Merges apply from the lowest up, and in the order given where heights are equal.
    """
    members = np.asarray(pairs, np.int64).reshape(-1, 2)
    levels = np.asarray(heights, np.float64)
    n = len(members) + 1
    if levels.shape != (n - 1,) or not ((members >= 0) & (members < n)).all():
        raise InputError(f"{n - 1} merges need {n - 1} heights, and member rows from 0 to {n - 1}.")
    order = np.argsort(levels, kind="stable")
    parent = list(range(2 * n - 1))
    size = [1] * n

    def root_of(node: int) -> int:
        while parent[node] != node:
            parent[node] = parent[parent[node]]
            node = parent[node]
        return node

    children = []
    for node, (a, b) in enumerate(members[order].tolist(), start=n):
        left = root_of(a)
        right = root_of(b)
        if left == right:
            raise InputError(f"The merges don't form a tree: rows {a} and {b} are joined twice.")
        parent[left] = node
        parent[right] = node
        size.append(size[left] + size[right])
        children.append((left, right))
    return np.column_stack([np.sort(np.reshape(children, (-1, 2)), axis=1), levels[order], size[n:]])


def _clusters_at(tree: ArrayLike, height: float) -> int:
    """Count the clusters that are left after the merges of at most `height`."""
    if isinstance(height, bool) or not isinstance(height, Real) or not height >= 0:
        raise InputError(f"height must be a number, 0 or more; got {height!r}.")
    heights = _matrix(tree)[:, 2]
    if (heights[1:] < heights[:-1]).any():
        raise InputError("This tree's heights don't ascend, so it can't be cut at a height. Give k instead.")
    return int(np.count_nonzero(heights > height)) + 1


def _matrix(tree: ArrayLike) -> np.ndarray:
    try:
        matrix = np.asarray(tree, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"A tree must be a linkage matrix of numbers: {error}") from None
    if matrix.ndim != 2 or matrix.shape[1] != 4:
        raise InputError(f"A tree must be a linkage matrix of shape (n - 1, 4), not {matrix.shape}.")
    if not (matrix[:, 2] >= 0).all():
        raise InputError("The tree is malformed: a height is negative or NaN.")
    return matrix


def _children(tree: ArrayLike) -> np.ndarray:
    """Return the two nodes that each row merges, as (n - 1, 2), after checking that they form one tree."""
    ids = _matrix(tree)[:, :2]
    n = len(ids) + 1
    known = (ids >= 0) & (ids < np.arange(n, 2 * n - 1)[:, None]) & (ids == np.floor(ids))
    if not known.all():
        row = int(np.argmin(known.all(axis=1)))
        raise InputError(f"The tree is malformed: row {row} merges a node that doesn't exist yet.")
    children = ids.astype(np.int64)
    used = np.zeros(2 * n - 2, bool)
    used[children] = True
    if not used.all():
        raise InputError("The tree is malformed: a node is merged twice.")
    return children


def _roots(children: np.ndarray, k: int | None) -> np.ndarray:
    """Find the highest node above each leaf once the first n - k merges are made."""
    n = len(children) + 1
    if isinstance(k, bool) or not isinstance(k, int | np.integer) or not 1 <= k <= n:
        raise InputError(f"k must be a whole number from 1 to {n}, the number of vectors; got {k!r}.")
    parent = np.arange(2 * n - int(k))
    parent[children[: n - k]] = parent[n:, None].copy()
    # Each step doubles how far a pointer reaches, so even a chain takes only log n steps.
    inner = parent[n:] - n
    above = inner[inner]
    while not np.array_equal(above, inner):
        inner = above
        above = inner[inner]
    parent[n:] = inner + n
    return parent[parent[:n]]
