"""Measuring how well each cluster comes back when part of the data is clustered again."""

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
    """Score each cluster by its best Jaccard overlap with a subsample's clusters, averaged over `rounds` of them.

    `labels` numbers the clusters of the rows of `x` from 0 to K - 1. A round clusters 80% of the rows into K, and
    counts for the clusters that have a row in it. `progress` is called with 1 after each round.

    Returns:
        (K,) float32 from 0 to 1. A cluster that no round sampled gets NaN.
    """
    matrix = as_matrix(x)
    codes = np.asarray(labels)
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
    """Compute `stability` for vectors that are held elsewhere.

    `again(rows, k, seed)` must cluster those rows, whose numbers ascend, and return their labels.
    """
    seed = whole_number("seed", seed, 0)
    rounds = whole_number("rounds", rounds, 1)
    n = len(labels)
    k = int(labels.max()) + 1
    total = np.zeros(k)
    seen = np.zeros(k, np.int64)
    for rng in np.random.default_rng(seed).spawn(rounds):
        rows = np.sort(rng.choice(n, math.ceil(SHARE_SAMPLED * n), replace=False))
        new_labels = again(rows, k, int(rng.integers(2**63)))
        overlap = best_jaccard(labels[rows], new_labels, k)
        total += overlap
        seen += overlap > 0
        if progress:
            progress(1)
    return np.divide(total, seen, out=np.full(k, np.nan), where=seen > 0).astype(np.float32)


def best_jaccard(labels: np.ndarray, others: np.ndarray, k: int) -> np.ndarray:
    """Find each of the `k` clusters' largest Jaccard overlap with a cluster of `others`. One without rows gets 0."""
    labels = labels.astype(np.int64)
    others = others.astype(np.int64)
    width = int(others.max()) + 1
    # Only the pairs of clusters that share a row are counted: at most n, not k².
    pairs, shared = np.unique(labels * width + others, return_counts=True)
    label, other = np.divmod(pairs, width)
    in_either = np.bincount(labels)[label] + np.bincount(others)[other] - shared
    best = np.zeros(k)
    np.maximum.at(best, label, shared / in_either)
    return best
