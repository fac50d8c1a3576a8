"""Counting concepts against tags. Tags are held as one small number for each occurrence."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

# An occurrence's tags are joined by this character, which no tag holds, to name their combination.
JOINER = "\t"


@dataclass(frozen=True)
class Tagged:
    """The tags of every occurrence, from one tag set.

    Attributes:
        combination: The number of each occurrence's combination of tags.
        holds: A table of (combinations, tags), with 1 where the combination has the tag.
        names: The tags.
    """

    combination: np.ndarray
    holds: sparse.csr_array
    names: list[str]

    @classmethod
    def of(cls, combination: np.ndarray, combinations: Sequence[str]) -> "Tagged":
        """Describe occurrences whose `combination_numbers` are given. `combinations` are as for that function."""
        return cls(combination, *membership([*(joined.split(JOINER) for joined in combinations), []]))


def in_fewest_bytes(numbers: np.ndarray, largest: int) -> np.ndarray:
    """Convert whole numbers from 0 to `largest` to the smallest type that holds them."""
    return numbers.astype(np.min_scalar_type(largest), copy=False)


def cross(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """Count how often each pair `(rows[i], columns[i])` occurs, as a sparse table."""
    return sparse.csr_array((np.ones(len(rows), np.int32), (rows, columns)), shape=shape)


def combinations(tags: pa.Table) -> tuple[np.ndarray, pa.Array]:
    """Group a table of `token_id` and `tag`, which is in order of `token_id`, by occurrence.

    Returns:
        The ids of the occurrences that have tags, and each one's tags joined into one string.
    """
    token_ids = tags["token_id"].to_numpy()
    first_rows = np.flatnonzero(np.diff(token_ids, prepend=-1))
    edges = np.r_[first_rows, len(token_ids)].astype(np.int32)
    tag_lists = pa.ListArray.from_arrays(edges, tags["tag"].combine_chunks())
    return token_ids[first_rows], pc.binary_join(tag_lists, JOINER)


def combination_numbers(tags: pa.Table, start: int, stop: int, names: Sequence[str]) -> np.ndarray:
    """Give each of the occurrences start..stop-1 the place of its combination of tags in `names`.

    `tags` is their table of `token_id` and `tag`. An occurrence without tags gets the number after the last.
    """
    token_ids, joined = combinations(tags)
    numbers = np.full(stop - start, len(names))
    numbers[token_ids - start] = pc.index_in(joined, pa.array(names, pa.string())).to_numpy()
    return in_fewest_bytes(numbers, len(names))


def membership(parts: Iterable[Iterable[str]]) -> tuple[sparse.csr_array, list[str]]:
    """Tabulate which parts each item holds, given the parts of one item after another.

    Returns:
        A table of (items, parts) with 1 where the item holds the part, and the parts in order of spelling.
    """
    number_of: dict[str, int] = {}
    numbers = array("i")
    lengths = array("i")
    for held in parts:
        before = len(numbers)
        numbers.extend(number_of.setdefault(part, len(number_of)) for part in held)
        lengths.append(len(numbers) - before)
    names = sorted(number_of)
    place_by_spelling = np.empty(len(names), np.int32)
    place_by_spelling[[number_of[name] for name in names]] = np.arange(len(names))
    rows = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    return cross(rows, place_by_spelling[np.asarray(numbers)], (len(lengths), len(names))), names
