"""The search for the best k: hundreds of k-means runs on one sample, from the table of its distances.

The silhouettes need that table anyway. With it, Lloyd's iterations need no centres. If S is the sum of a vector's
squared distances to a cluster's m members, and W is the sum of the members' own S, then the vector's squared distance
to the cluster's mean is S/m - W/(2m²). When a vector changes clusters, S changes by one row of the table. So an
iteration costs little once few vectors move. The clusters are those of `kmeans`, within rounding.
"""

from collections.abc import Callable

import numpy as np
import torch
from scipy import sparse
from sklearn.metrics import pairwise_distances

from lc_ray.cluster.kmeans import MAX_ITER, kmeans_up_to
from lc_ray.cluster.seeding import seed_rows
from lc_ray.cluster.tree import number_by_first_member

_ROWS_AT_ONCE = 512


class DistanceTable:
    """Some vectors, with all their squared distances in float32."""

    def __init__(self, x: np.ndarray) -> None:
        self._x = x
        self._squared = pairwise_distances(x - x.mean(0), metric="euclidean", squared=True)
        self._distinct = len({row.tobytes() for row in x + 0.0})  # Adding 0 turns -0.0 into 0.0.

    def search(self, most_k: int, seed: int, starts: int, advance: Callable[[int], None]) -> dict[int, np.ndarray]:
        """Cluster the vectors for each k from 2 to `most_k` that they allow, and return the labels by k."""
        labels = {}
        for k in range(2, most_k + 1):
            if k <= self._distinct and k < len(self._x):
                labels[k] = self._best_of_starts(k, seed, starts)
            advance(1)
        return labels

    def silhouettes(self, labels: dict[int, np.ndarray]) -> dict[int, float]:
        """Compute the mean silhouette of each clustering, in one pass over the table."""
        if not labels:
            return {}
        members = np.concatenate([np.eye(k, dtype=np.float32)[of_k] for k, of_k in labels.items()], 1)
        blocks = np.array_split(self._squared, len(self._x) // _ROWS_AT_ONCE + 1)
        sums = np.concatenate([np.sqrt(block) @ members for block in blocks])
        sums_by_k = np.split(sums, np.cumsum(list(labels))[:-1], 1)
        return {k: _silhouette(of_k, labels[k]) for k, of_k in zip(labels, sums_by_k, strict=True)}

    def _best_of_starts(self, k: int, seed: int, starts: int) -> np.ndarray:
        best_inertia = np.inf
        best_labels = np.empty(0, np.int64)
        for random in np.random.default_rng(seed).spawn(starts):
            first_rows = seed_rows(self._rows_of_table, torch.ones(len(self._x), dtype=torch.float64), k, random)
            found = self._lloyd(self._squared[first_rows].argmin(0), k)
            if found is None:
                # Refilling an empty cluster is rare, and is left to the general code.
                return kmeans_up_to(torch.from_numpy(self._x), k, "torch", seed, starts).labels
            labels, inertia = found
            if inertia < best_inertia:
                best_inertia = inertia
                best_labels = labels
        return number_by_first_member(best_labels)

    def _rows_of_table(self, rows: torch.Tensor | list[int]) -> torch.Tensor:
        return torch.from_numpy(self._squared)[rows].double()

    def _lloyd(self, labels: np.ndarray, k: int) -> tuple[np.ndarray, float] | None:
        """Move vectors to their nearest means until none moves. Return the labels and the inertia.

        The result is None if a cluster becomes empty.
        """
        everyone = np.arange(len(labels))
        sums = self._sums(everyone, labels, np.ones(len(labels)), k).astype(np.float64)  # S, as (k, n)
        moves = 0
        while True:
            sizes = np.bincount(labels, minlength=k)
            if not sizes.all():
                return None
            inertias = np.bincount(labels, sums[labels, everyone], k) / (2 * sizes)
            nearest = ((sums - inertias[:, None]) / sizes[:, None]).argmin(0)
            moved = np.flatnonzero(nearest != labels)
            if not len(moved) or moves == MAX_ITER:
                return labels, float(inertias.sum())
            signs = np.repeat([1, -1], len(moved))
            sums += self._sums(np.tile(moved, 2), np.r_[nearest[moved], labels[moved]], signs, k)
            labels = nearest
            moves += 1

    def _sums(self, rows: np.ndarray, clusters: np.ndarray, signs: np.ndarray, k: int) -> np.ndarray:
        """Add up rows of the table by cluster, each with its sign."""
        chosen = sparse.csr_array((signs.astype(np.float32), (clusters, rows)), shape=(k, len(self._x)))
        return chosen @ self._squared


def _silhouette(sums: np.ndarray, labels: np.ndarray) -> float:
    """Compute the mean silhouette. `sums` has each vector's summed distances to each cluster, as (n, k)."""
    everyone = np.arange(len(labels))
    sizes = np.bincount(labels)
    own = sums[everyone, labels] / np.maximum(sizes[labels] - 1, 1)
    others = sums / sizes
    others[everyone, labels] = np.inf
    nearest = others.min(1)
    larger = np.maximum(own, nearest)
    # By convention, a vector that is alone in its cluster scores 0.
    is_scored = (sizes[labels] > 1) & (larger > 0)
    return float(((nearest - own)[is_scored] / larger[is_scored]).sum() / len(labels))
