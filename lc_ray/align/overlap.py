"""Comparing two clusterings of the same occurrences."""

import numpy as np
import pyarrow as pa

from lc_ray.align.counts import cross

FATES = ("kept", "split", "merged")


def flow(before: np.ndarray, after: np.ndarray) -> pa.Table:
    """Trace where each concept's occurrences go, from the clustering `before` to the clustering `after`.

    A concept is *split* if no next concept takes more than half of it. Otherwise it is *kept* if it also makes up
    more than half of that concept, and *merged* if it doesn't.

    Returns:
        The columns `concept`, `fate`, `next_concept`, `count` and `share`. Each concept's largest flow comes first.
    """
    sizes = np.bincount(before)
    next_sizes = np.bincount(after)
    cells = cross(before, after, (len(sizes), len(next_sizes))).tocoo()
    order = np.lexsort((cells.col, -cells.data, cells.row))
    concept = cells.row[order]
    target = cells.col[order]
    count = cells.data[order].astype(np.int64)
    largest_flow = np.searchsorted(concept, np.arange(len(sizes)))
    is_split = 2 * count[largest_flow] <= sizes
    dominates_target = 2 * count[largest_flow] > next_sizes[target[largest_flow]]
    fate = np.select([is_split, dominates_target], ["split", "kept"], "merged")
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
    """Match each of the `k` concepts of `labels` with the concept of `others` that it overlaps most.

    Returns:
        Each concept's match, and their Jaccard overlap. A concept without occurrences gets -1 and 0.
    """
    sizes = np.bincount(labels, minlength=k)
    other_sizes = np.bincount(others)
    cells = cross(labels, others, (k, len(other_sizes))).tocoo()
    jaccard = cells.data / (sizes[cells.row] + other_sizes[cells.col] - cells.data)
    order = np.lexsort((cells.col, -jaccard, cells.row))
    present, first = np.unique(cells.row[order], return_index=True)
    best_cells = order[first]
    match = np.full(k, -1)
    match[present] = cells.col[best_cells]
    overlap = np.zeros(k)
    overlap[present] = jaccard[best_cells]
    return match, overlap
