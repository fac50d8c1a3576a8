"""Walking a layer's tree. Leaves are token_ids, and row i of the linkage matrix makes node n + i."""

import numpy as np


class Tree:
    def __init__(self, linkage: np.ndarray) -> None:
        self.n = n = len(linkage) + 1
        self._children = linkage[:, :2].astype(np.int32)
        self._sizes = np.r_[np.ones(n), linkage[:, 3]].astype(np.int32)
        self.distinct = int(np.count_nonzero(linkage[:, 2])) + 1
        self.root = 2 * n - 2
        self._parents = np.full(2 * n - 1, self.root, np.int32)
        self._parents[self._children] = np.arange(n, 2 * n - 1)[:, None]
        # With the leaves in the tree's order, a node is a stretch of them. It starts after the left siblings of all
        # its ancestors, which are summed by doubling each pointer's reach.
        starts, above = np.zeros(2 * n - 1, np.int32), self._parents
        starts[self._children[:, 1]] = self._sizes[self._children[:, 0]]
        while (above != self.root).any():
            starts, above = starts + starts[above], above[above]
        self._starts, self._leaves = starts, np.argsort(starts[:n]).astype(np.int32)

    def members(self, node: int) -> np.ndarray:
        return np.sort(self._leaves[self._starts[node] :][: self._sizes[node]])

    def parent(self, node: int) -> int | None:
        return None if node == self.root else int(self._parents[node])

    def children(self, node: int) -> list[int]:
        """None for a node of equal vectors, whose parts would be arbitrary."""
        return self._children[node - self.n].tolist() if node > 2 * self.n - 1 - self.distinct else []

    def fewest_k(self, node: int) -> int:
        """The lowest K at which the node is a concept."""
        return 1 if node == self.root else 2 * self.n - int(self._parents[node])

    def cut(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The labels of `lc_ray.cut`, and each concept's node."""
        below = self._children[self.n - k :].ravel() if k > 1 else np.array([self.root])
        nodes = below[below < 2 * self.n - k]
        nodes = nodes[np.argsort(self._starts[nodes])]
        order = np.argsort(np.minimum.reduceat(self._leaves, self._starts[nodes]))
        labels = np.empty(self.n, np.int32)
        labels[self._leaves] = np.repeat(np.argsort(order), self._sizes[nodes])
        return labels, nodes[order]
