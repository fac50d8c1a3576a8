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
    upper_bounds = _sum_of_largest(table @ holds, most)
    could_reach = upper_bounds[concepts] / sizes[concepts] >= threshold
    for concept in concepts[could_reach]:
        cells = slice(table.indptr[concept], table.indptr[concept + 1])
        tags, covers = _tags_of(table.indices[cells], holds)
        # Subtract 1 so that rounding can't prune a valid union. The exact check follows.
        floor = int(threshold * sizes[concept]) - 1
        for count in range(2, most + 1):
            cover = _best_cover(table.data[cells], covers, count, floor)
            share = cover.weight / sizes[concept]
            if cover.columns and share >= threshold:
                yield Union(int(concept), sorted(tags[cover.columns].tolist()), share)
                break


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
    row = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
    largest_first = np.lexsort((-counts.data, row))
    rank_in_row = np.arange(len(row)) - counts.indptr[row]
    top = largest_first[rank_in_row < most]
    return np.bincount(row[top], counts.data[top], counts.shape[0])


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
