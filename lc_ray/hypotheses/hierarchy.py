"""A layer's tree with its leaves in a row, so that every node is a range of places."""

from dataclasses import dataclass

import numpy as np

from lc_ray.cluster.tree import merges_by_depth


@dataclass(frozen=True)
class Hierarchy:
    """The nodes of a tree, numbered as SciPy does: the leaves first, and every node before its parent.

    Some low nodes are *whole*, and never divided. All their leaves have one place, which is their first.

    Attributes:
        start: Each node's first place.
        stop: The place after its last.
        place: The place of each leaf.
        whole: The whole node that begins at each place.
        joint: For each place but the last, the smallest node that holds both it and the next.
    """

    start: np.ndarray
    stop: np.ndarray
    place: np.ndarray
    whole: np.ndarray
    joint: np.ndarray

    @classmethod
    def of_tree(cls, tree: np.ndarray, k: int) -> "Hierarchy":
        """Lay out a linkage matrix. The clusters of its cut into `k` are whole."""
        n = len(tree) + 1
        children = tree[:, :2].astype(np.int64)
        size = np.concatenate([np.ones(n, np.int64), tree[:, 3].astype(np.int64)])
        start = np.zeros(2 * n - 1, np.int64)
        highest = np.arange(2 * n - 1)
        for merges in reversed(list(merges_by_depth(children, n))):
            left, right = children[merges].T
            start[left] = start[n + merges]
            start[right] = start[left] + size[left]
            inside = merges[merges < n - k]
            highest[children[inside]] = highest[n + inside, None]
        whole = np.zeros(n, np.int64)
        whole[start[:n]] = highest[:n]
        joint = np.zeros(n - 1, np.int64)
        joint[start[children[:, 1]] - 1] = np.arange(n, 2 * n - 1)
        return cls(start, start + size, start[highest[:n]], whole, joint)

    @classmethod
    def flat(cls, leaves: int) -> "Hierarchy":
        """Lay out leaves that all hang from the root."""
        places = np.arange(leaves)
        return cls(np.append(places, 0), np.append(places + 1, leaves), places, places, np.full(leaves - 1, leaves))

    @property
    def root(self) -> int:
        """The node that holds every place."""
        return len(self.start) - 1

    def holds(self, node: int, places: np.ndarray) -> np.ndarray:
        """Mark the places that lie in a node. No node holds the place -1."""
        return (self.start[node] <= places) & (places < self.stop[node])

    def between(self, places: np.ndarray) -> np.ndarray:
        """Find the smallest node that holds each of some sorted places together with the next."""
        nodes = self.whole[places[:-1]]
        steps = np.flatnonzero(np.diff(places))
        if len(steps):
            nodes[steps] = np.maximum.reduceat(self.joint[: places[-1]], places[steps])
        return nodes

    def ranges(self, nodes: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Say where each node begins and ends among some sorted places."""
        return np.searchsorted(places, self.start[nodes]), np.searchsorted(places, self.stop[nodes])

    def totals(self, places: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Add up for every node the weights of the places in it."""
        before = running_total(np.bincount(places, weights, len(self.whole)))
        return before[self.stop] - before[self.start]


def running_total(values: np.ndarray) -> np.ndarray:
    """Return the sum of the values before each one, and last the sum of all."""
    return np.concatenate([[0], np.cumsum(values)])


def equal_shares(units: np.ndarray) -> np.ndarray:
    """Weigh occurrences so that each unit, such as a word, has a weight of 1 in all."""
    _, unit, counts = np.unique(units, return_inverse=True, return_counts=True)
    return 1 / counts[unit]
