"""Walking a layer's tree. Leaves are token_ids, and row i of the linkage matrix makes node n + i.

The leaves are laid out in the tree's order, so that each node is a stretch of them. Between two neighbouring leaves
is a gap, which exactly one merge closes. The gaps' merges are the whole tree, and no question needs a walk.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lc_ray.run.catalogue import LEAF_ORDER
from lc_ray.run.facts import LeafFacts
from lc_ray.run.stored import Stored
from lc_ray.run.tables import read_tree


class Stretch(NamedTuple):
    """One node, as the places start..stop-1 of its leaves in the tree's order."""

    start: int
    stop: int

    @property
    def size(self) -> int:
        """The number of leaves."""
        return self.stop - self.start


class Tree:
    """A tree in the order of its leaves. `in_leaf_order` makes the table that it is built from.

    Attributes:
        distinct: The number of distinct vectors, which is the largest K.
        root: The number of the top node.
    """

    def __init__(self, table: pa.Table, distinct: int) -> None:
        self.n = table.num_rows
        self.distinct = distinct
        self.root = 2 * self.n - 2
        self._leaves = table["token_id"].to_numpy()
        # Gap i lies before leaf i. No merge closes those at the two ends, so they have n, which is later than any.
        self._gaps = np.r_[table["merge"].to_numpy(), np.int32(self.n)]
        self._same_word_before = table["same_word_before"].to_numpy()

    def members(self, stretch: Stretch) -> np.ndarray:
        """Return the token_ids under a node, in the tree's order."""
        return self._leaves[stretch.start : stretch.stop]

    def stretch_of(self, node: int) -> Stretch:
        """Find a node by its number."""
        if node < self.n:
            place = int((self._leaves == node).argmax())
            return Stretch(place, place + 1)
        merge = node - self.n
        gap = int((self._gaps == merge).argmax())
        start = gap - int((self._gaps[gap::-1] > merge).argmax())
        stop = gap + int((self._gaps[gap:] > merge).argmax())
        return Stretch(start, stop)

    def number_of(self, stretch: Stretch) -> int:
        """Give a node's number."""
        if stretch.size == 1:
            return int(self._leaves[stretch.start])
        return self.n + int(self._gaps[stretch.start + 1 : stretch.stop].max())

    def parent(self, stretch: Stretch) -> Stretch | None:
        """Return the node that a node merges into, or None for the root."""
        merge = self._next_merge(stretch)
        return None if merge == self.n else self.stretch_of(self.n + merge)

    def children(self, stretch: Stretch) -> list[Stretch]:
        """Return a node's two parts. A node of equal vectors has none, since any split of it would be arbitrary."""
        if stretch.size == 1:
            return []
        gap = stretch.start + 1 + int(self._gaps[stretch.start + 1 : stretch.stop].argmax())
        if self._gaps[gap] < self.n - self.distinct:
            return []
        return [Stretch(stretch.start, gap), Stretch(gap, stretch.stop)]

    def fewest_k(self, stretch: Stretch) -> int:
        """Return the lowest K at which a node is a concept."""
        return max(1, self.n - self._next_merge(stretch))

    def cut(self, k: int) -> list[Stretch]:
        """List the concepts at some K, in the order in which `lc_ray.cut` numbers them."""
        edges = np.flatnonzero(self._gaps >= self.n - k)
        order = np.argsort(np.minimum.reduceat(self._leaves, edges[:-1]))
        return list(map(Stretch, edges[:-1][order].tolist(), edges[1:][order].tolist()))

    def labels(self, concepts: list[Stretch]) -> np.ndarray:
        """Give each occurrence's concept in a cut."""
        starts, stops = np.array(concepts).T
        order = np.argsort(starts)
        labels = np.empty(self.n, np.min_scalar_type(len(concepts)))
        labels[self._leaves] = np.repeat(order.astype(labels.dtype), (stops - starts)[order])
        return labels

    def types(self, concepts: list[Stretch]) -> np.ndarray:
        """Count the word types of each concept in a cut, as the leaves whose word is new to their stretch."""
        counts = [np.count_nonzero(self._same_word_before[start:stop] < start) for start, stop in concepts]
        return np.array(counts)

    def _next_merge(self, stretch: Stretch) -> int:
        return int(min(self._gaps[stretch.start], self._gaps[stretch.stop]))


def stored_tree(stored: Stored, layer: int, words: np.ndarray) -> Tree:
    """Read a layer's tree in leaf order, or else lay it out and keep that in the run. `words` is by occurrence."""
    clusters = stored[f"clusters/{layer}"]
    slot = LEAF_ORDER.slot(stored.folder, None, clusters=clusters.digest, occurrences=stored["occurrences"].digest)
    result = slot.finished()
    if result:
        return Tree(stored.folder.get_table(result.tables["leaves"]), LEAF_ORDER.facts(result).distinct)
    linkage = read_tree(stored.folder, clusters.tables["tree"])
    table = in_leaf_order(linkage, words)
    distinct = int(np.count_nonzero(linkage[:, 2])) + 1
    # A run that can only be read costs this work each time.
    slot.offer({"leaves": table}, info=LeafFacts(distinct))
    return Tree(table, distinct)


def in_leaf_order(linkage: np.ndarray, words: np.ndarray) -> pa.Table:
    """Lay a linkage matrix out with a row for each leaf.

    Returns:
        The leaf's `token_id`, the `merge` that closes the gap before it, and in `same_word_before` the place of the
        last earlier leaf with the same word, or -1.
    """
    n = len(linkage) + 1
    left, right = linkage[:, :2].T.astype(np.int32)
    sizes = np.r_[np.ones(n, np.int32), linkage[:, 3].astype(np.int32)]
    starts = _starts_of_merges(left, right, sizes[left])
    gaps = starts + sizes[left]

    leaves = np.zeros(n, np.int32)
    leaves[starts[left < n]] = left[left < n]
    leaves[gaps[right < n]] = right[right < n]
    merges = np.full(n, n, np.int32)
    merges[gaps] = np.arange(n - 1)

    word, place = np.divmod(np.sort(words[leaves].astype(np.int64) * n + np.arange(n)), n)
    is_repeat = word[1:] == word[:-1]
    same_word_before = np.full(n, -1, np.int32)
    same_word_before[place[1:][is_repeat]] = place[:-1][is_repeat]
    return pa.table({"token_id": leaves, "merge": merges, "same_word_before": same_word_before})


def _starts_of_merges(left: np.ndarray, right: np.ndarray, left_sizes: np.ndarray) -> np.ndarray:
    """Find where each merge's stretch starts: after the left siblings of the merge and of all its ancestors.

    Those are summed by doubling the reach of each pointer to an ancestor, until all point at the last merge.
    """
    n = len(left) + 1
    last = n - 2
    above = np.full(n - 1, last, np.int32)
    for children in (left, right):
        above[children[children >= n] - n] = np.flatnonzero(children >= n)
    starts = np.zeros(n - 1, np.int32)
    starts[right[right >= n] - n] = left_sizes[right >= n]
    while (above != last).any():
        starts = starts + starts[above]
        above = above[above]
    return starts
