"""How well each cluster comes back when part of the data is clustered again."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lc_ray.cluster.checks import whole_number
from lc_ray.cluster.methods import cluster
from lc_ray.cluster.ward.inputs import as_matrix
from lc_ray.errors import InputError

SHARE_SAMPLED = 0.8


def stability(
    x: Any,
    labels: ArrayLike,
    *,
    rounds: int,
    method: str = "ward",
    backend: str = "auto",
    device: str | None = None,
    seed: int = 0,
    progress: Callable[[int], None] | None = None,
) -> np.ndarray:
    """Each cluster's mean best Jaccard overlap with the clusters of `rounds` subsamples.

    `labels` numbers the clusters of the rows of `x` from 0 to K - 1. A round clusters 80% of the rows
    into K, and counts for the clusters that have a row in it. `progress` is called with 1 after each.

    Returns:
        (K,) float32 from 0 to 1; NaN for a cluster that no round sampled.
    """
    matrix, codes = as_matrix(x), np.asarray(labels)
    n = len(matrix)
    if codes.shape != (n,) or codes.dtype.kind not in "iu" or codes.min() < 0 or codes.max() >= n:
        raise InputError(
            f"labels must be {n} whole numbers from 0 to {n - 1}, one for each vector; "
            f"got {codes.dtype} of shape {codes.shape}."
        )

    def again(rows: np.ndarray, k: int, seed: int) -> np.ndarray:
        return cluster(matrix[rows], k, method=method, backend=backend, device=device, seed=seed).labels

    return resampled_overlap(codes, again, rounds, seed, progress)


def resampled_overlap(
    labels: np.ndarray,
    again: Callable[[np.ndarray, int, int], np.ndarray],
    rounds: int,
    seed: int,
    progress: Callable[[int], None] | None = None,
) -> np.ndarray:
    """`stability` for vectors held elsewhere: `again(rows, k, seed)` labels those rows, which ascend."""
    seed, rounds = whole_number("seed", seed, 0), whole_number("rounds", rounds, 1)
    n, k = len(labels), int(labels.max()) + 1
    total, seen = np.zeros(k), np.zeros(k, np.int64)
    for rng in np.random.default_rng(seed).spawn(rounds):
        rows = np.sort(rng.choice(n, math.ceil(SHARE_SAMPLED * n), replace=False))
        overlap = best_jaccard(labels[rows], again(rows, k, int(rng.integers(2**63))), k)
        total += overlap
        seen += overlap > 0
        if progress:
            progress(1)
    return np.divide(total, seen, out=np.full(k, np.nan), where=seen > 0).astype(np.float32)


def best_jaccard(labels: np.ndarray, others: np.ndarray, k: int) -> np.ndarray:
    """Each of the `k` clusters' largest overlap with a cluster of `others`; 0 if it has no rows."""
    labels, others = labels.astype(np.int64), others.astype(np.int64)
    width = int(others.max()) + 1
    # Only the pairs of clusters that share a row are counted: at most n, not k².
    pairs, shared = np.unique(labels * width + others, return_counts=True)
    own, other = np.divmod(pairs, width)
    best = np.zeros(k)
    np.maximum.at(best, own, shared / (np.bincount(labels)[own] + np.bincount(others)[other] - shared))
    return best
