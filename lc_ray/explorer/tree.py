"""Walking a layer's tree. Leaves are token_ids, and row i of the linkage matrix makes node n + i."""

import numpy as np


class Tree:
    """A linkage matrix, arranged so that a node's members and any cut take no walk from the leaves."""

    def __init__(self, linkage: np.ndarray) -> None:
        n = len(linkage) + 1
        self.n = n
        self._children = linkage[:, :2].astype(np.int32)
        self._sizes = np.r_[np.ones(n), linkage[:, 3]].astype(np.int32)
        self.distinct = int(np.count_nonzero(linkage[:, 2])) + 1
        self.root = 2 * n - 2
        self._parents = np.full(2 * n - 1, self.root, np.int32)
        self._parents[self._children] = np.arange(n, 2 * n - 1)[:, None]
        # With the leaves in the tree's order, a node is a stretch of them. It starts after the left siblings of all
        # its ancestors, which are summed by doubling each pointer's reach.
        starts = np.zeros(2 * n - 1, np.int32)
        above = self._parents
        starts[self._children[:, 1]] = self._sizes[self._children[:, 0]]
        while (above != self.root).any():
            starts = starts + starts[above]
            above = above[above]
        self._starts = starts
        self._leaves = np.argsort(starts[:n]).astype(np.int32)

    def members(self, node: int) -> np.ndarray:
        """Return the token_ids under a node, ascending."""
        return np.sort(self._leaves[self._starts[node] :][: self._sizes[node]])

    def parent(self, node: int) -> int | None:
        """Return the node that a node merges into, or None for the root."""
        return None if node == self.root else int(self._parents[node])

    def children(self, node: int) -> list[int]:
        """Return a node's two parts. A node of equal vectors has none, since any split of it would be arbitrary."""
        last_of_height_zero = 2 * self.n - 1 - self.distinct
        return self._children[node - self.n].tolist() if node > last_of_height_zero else []

    def fewest_k(self, node: int) -> int:
        """Return the lowest K at which a node is a concept."""
        return 1 if node == self.root else 2 * self.n - int(self._parents[node])

    def cut(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the labels that `lc_ray.cut` would give, and each concept's node."""
        # The concepts are those children of the last k - 1 merges that aren't such merges themselves.
        below = self._children[self.n - k :].ravel() if k > 1 else np.array([self.root])
        nodes = below[below < 2 * self.n - k]
        nodes = nodes[np.argsort(self._starts[nodes])]
        order = np.argsort(np.minimum.reduceat(self._leaves, self._starts[nodes]))
        labels = np.empty(self.n, np.int32)
        labels[self._leaves] = np.repeat(np.argsort(order), self._sizes[nodes])
        return labels, nodes[order]
