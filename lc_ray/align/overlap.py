"""How two clusterings of the same occurrences relate."""

import numpy as np
import pyarrow as pa

from lc_ray.align.counts import cross

FATES = ("kept", "split", "merged")


def flow(before: np.ndarray, after: np.ndarray) -> pa.Table:
    """concept, fate, next_concept, count, share: where each concept's occurrences go, its main way first.

    A concept is *split* if no next concept takes more than half of it. Otherwise it is *kept* if it also makes up
    more than half of that concept, and *merged* if it doesn't.
    """
    sizes, next_sizes = np.bincount(before), np.bincount(after)
    cells = cross(before, after, (len(sizes), len(next_sizes))).tocoo()
    order = np.lexsort((cells.col, -cells.data, cells.row))
    concept, target, count = cells.row[order], cells.col[order], cells.data[order].astype(np.int64)
    main = np.searchsorted(concept, np.arange(len(sizes)))
    fate = np.where(
        2 * count[main] <= sizes, "split", np.where(2 * count[main] > next_sizes[target[main]], "kept", "merged")
    )
    return pa.table(
        {
            "concept": concept.astype(np.int32),
            "fate": fate[concept],
            "next_concept": target.astype(np.int32),
            "count": count,
            "share": count / sizes[concept],
        }
    )


def best_matches(labels: np.ndarray, others: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """For each of `k` concepts, the other concept with the largest Jaccard overlap, and that; -1 and 0 if empty."""
    sizes, other_sizes = np.bincount(labels, minlength=k), np.bincount(others)
    cells = cross(labels, others, (k, len(other_sizes))).tocoo()
    jaccard = cells.data / (sizes[cells.row] + other_sizes[cells.col] - cells.data)
    order = np.lexsort((cells.col, -jaccard, cells.row))
    present, first = np.unique(cells.row[order], return_index=True)
    match, overlap = np.full(k, -1), np.zeros(k)
    match[present], overlap[present] = cells.col[order[first]], jaccard[order[first]]
    return match, overlap
