"""Finding the fewest tags that together cover enough of a concept, where no single tag does.

An occurrence with two of the tags counts once, so the search works on counts of tag *combinations*.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse


class Union(NamedTuple):
    """A concept, the numbers of some tags, and the share of its occurrences that carry at least one of them."""

    concept: int
    tags: list[int]
    share: float


class _Cover(NamedTuple):
    """Some columns, and the total weight of the rows that at least one of them covers."""

    weight: int
    columns: list[int]


def find_unions(
    table: sparse.csr_array,
    holds: sparse.csr_array,
    sizes: np.ndarray,
    concepts: np.ndarray,
    threshold: float,
    most: int,
) -> Iterator[Union]:
    """Yield the best union of each concept that has one: that with the fewest tags, and then the largest share.

    Args:
        table: The counts of occurrences, as (concepts, combinations).
        holds: Which tags each combination has, as (combinations, tags).
        sizes: The number of occurrences in each concept.
        concepts: The concepts to find unions for.
        threshold: The share of a concept that a union must cover.
        most: The most tags in a union.
    """
    for concept in _could_reach(table @ holds, sizes, concepts, threshold, most):
        combinations, weights = _row(table, concept)
        tags, covers = _tags_of(combinations, holds)
        # Subtract 1 so that rounding can't prune a valid union. The exact check follows.
        floor = int(threshold * sizes[concept]) - 1
        for count in range(2, most + 1):
            cover = _best_cover(weights, covers, count, floor)
            share = cover.weight / sizes[concept]
            if cover.columns and share >= threshold:
                yield Union(int(concept), sorted(tags[cover.columns].tolist()), share)
                break


def have_unions(
    table: sparse.csr_array,
    holds: sparse.csr_array,
    by_tag: sparse.csr_array,
    sizes: np.ndarray,
    concepts: np.ndarray,
    threshold: float,
    most: int,
) -> np.ndarray:
    """Select the concepts for which `find_unions` would find a union. `by_tag` is `table @ holds`."""
    candidates = _could_reach(by_tag, sizes, concepts, threshold, most)
    tag_counts = np.diff(holds.indptr)
    if not len(candidates) or tag_counts.max() <= 1:
        # Tags that never meet on an occurrence cover just the sum of their counts.
        return candidates
    candidates = candidates[(table[candidates] @ np.minimum(tag_counts, 1)) / sizes[candidates] >= threshold]
    unions = find_unions(table[candidates], holds, sizes[candidates], np.arange(len(candidates)), threshold, most)
    return candidates[[union.concept for union in unions]]


def _could_reach(
    by_tag: sparse.csr_array, sizes: np.ndarray, concepts: np.ndarray, threshold: float, most: int
) -> np.ndarray:
    """Select the concepts whose `most` commonest tags would reach the threshold if no occurrence had two of them."""
    return concepts[_sum_of_largest(by_tag, most)[concepts] / sizes[concepts] >= threshold]


def _row(table: sparse.csr_array, concept: int) -> tuple[np.ndarray, np.ndarray]:
    """List the combinations that a concept has, and the count of each. The table may have several entries for one."""
    cells = slice(table.indptr[concept], table.indptr[concept + 1])
    combinations, of_entry = np.unique(table.indices[cells], return_inverse=True)
    return combinations, np.bincount(of_entry, table.data[cells]).astype(np.int64)


def _tags_of(combinations: np.ndarray, holds: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """List the tags that occur in these combinations, and mark which has which in an array of (combinations, tags)."""
    tag_lists = [holds.indices[holds.indptr[row] : holds.indptr[row + 1]] for row in combinations]
    tags, columns = np.unique(np.concatenate(tag_lists), return_inverse=True)
    rows = np.repeat(np.arange(len(tag_lists)), [len(tag_list) for tag_list in tag_lists])
    covers = np.zeros((len(tag_lists), len(tags)), bool)
    covers[rows, columns] = True
    return tags, covers


def _sum_of_largest(counts: sparse.csr_array, most: int) -> np.ndarray:
    """Add up the `most` largest counts of each row. No union of that many tags can cover more."""
    lengths = np.diff(counts.indptr)
    # One number orders the counts by row, and then from the largest down. NumPy sorts those quickly.
    scale = int(counts.data.max(initial=0)) + 1
    offsets = np.arange(len(lengths)) * scale
    keys = np.sort(np.repeat(offsets, lengths) - counts.data)
    sums = np.zeros(len(lengths), np.int64)
    for rank in range(most):
        rows = np.flatnonzero(lengths > rank)
        sums[rows] += offsets[rows] - keys[counts.indptr[rows] + rank]
    return sums


def _best_cover(weights: np.ndarray, covers: np.ndarray, count: int, floor: int) -> _Cover:
    """Choose at most `count` columns of `covers` whose rows weigh the most, by branch and bound.

    If no choice weighs more than `floor`, the result has no columns.
    """
    gains = weights @ covers
    order = np.argsort(-gains, kind="stable")
    best = _Cover(floor, [])
    for rank, column in enumerate(order):
        # The columns from here on would reach this only if they shared no row.
        upper_bound = gains[order[rank : rank + count]].sum()
        if gains[column] == 0 or upper_bound <= best.weight:
            break
        weight = int(gains[column])
        columns = [int(column)]
        if count > 1:
            later = order[rank + 1 :]
            uncovered = weights * ~covers[:, column]
            rest = _best_cover(uncovered, covers[:, later], count - 1, max(0, best.weight - weight))
            if rest.columns:
                weight += rest.weight
                columns += later[rest.columns].tolist()
        if weight > best.weight:
            best = _Cover(weight, columns)
    return best
