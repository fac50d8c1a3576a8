"""The fewest tags that together cover enough of a concept, where no single one does.

An occurrence with two of the tags counts once, so the search works on counts of tag *combinations*.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

Union = tuple[int, list[int], float]  # concept, tags, share


def find_unions(
    table: sparse.csr_array, holds: sparse.csr_array, sizes: np.ndarray, asked: np.ndarray, threshold: float, most: int
) -> Iterator[Union]:
    """For the concepts `asked`, the best union of 2 to `most` tags: the fewest, then the largest share.

    `table` is (concepts, combinations), and `holds` is (combinations, tags).
    """
    for concept in asked[_largest(table @ holds, most)[asked] / sizes[asked] >= threshold]:
        cells = slice(table.indptr[concept], table.indptr[concept + 1])
        held = [holds.indices[holds.indptr[c] : holds.indptr[c + 1]] for c in table.indices[cells]]
        tags, columns = np.unique(np.concatenate(held), return_inverse=True)
        covers = np.zeros((len(held), len(tags)), bool)
        covers[np.repeat(np.arange(len(held)), [len(own) for own in held]), columns] = True
        # One short of what would do: the quotient below has the last word.
        least = int(threshold * sizes[concept]) - 1
        for count in range(2, most + 1):
            covered, chosen = _best(table.data[cells], covers, count, least)
            if chosen and covered / sizes[concept] >= threshold:
                yield int(concept), sorted(tags[chosen].tolist()), covered / sizes[concept]
                break


def _largest(counts: sparse.csr_array, most: int) -> np.ndarray:
    """The sum of each row's `most` largest counts, which no union of that many can exceed."""
    row = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
    top = np.lexsort((-counts.data, row))[np.arange(len(row)) - counts.indptr[row] < most]
    return np.bincount(row[top], counts.data[top], counts.shape[0])


def _best(weights: np.ndarray, covers: np.ndarray, count: int, floor: int) -> tuple[int, list[int]]:
    """The most weight that `count` columns cover, and the columns; none unless that is above `floor`."""
    gains, best = weights @ covers, (floor, list[int]())
    order = np.argsort(-gains, kind="stable")
    for rank, column in enumerate(order):
        if gains[column] == 0 or gains[order[rank : rank + count]].sum() <= best[0]:
            break
        total, chosen = int(gains[column]), [int(column)]
        if count > 1:
            later = order[rank + 1 :]
            more, others = _best(weights * ~covers[:, column], covers[:, later], count - 1, max(0, best[0] - total))
            total, chosen = total + (more if others else 0), chosen + later[others].tolist()
        if total > best[0]:
            best = (total, chosen)
    return best
