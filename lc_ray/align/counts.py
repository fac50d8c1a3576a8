"""Counting concepts against tags, a shard of occurrences at a time. Counts of shards add up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

SHUFFLES = 10
# An occurrence's tags are joined by this character, which no tag holds, to name their combination.
JOINER = "\t"


@dataclass(frozen=True)
class Counts:
    """The number of occurrences with each concept and each combination of tags.

    Attributes:
        tables: A table of (concepts, combinations) for the true concepts, and then one for each shuffle of them.
    """

    tables: list[sparse.csr_array]

    @staticmethod
    def total(*counts: "Counts") -> "Counts":
        """Add up the counts of several shards, round by round."""
        by_round = zip(*(shard.tables for shard in counts), strict=True)
        return Counts([sum(others, first) for first, *others in by_round])


def with_shuffles(concepts: np.ndarray, seed: int) -> np.ndarray:
    """Stack the occurrences' concepts on top of `SHUFFLES` random permutations of them, as (1 + SHUFFLES, n)."""
    rounds = np.tile(concepts.astype(np.min_scalar_type(concepts.max())), (1 + SHUFFLES, 1))
    random = np.random.default_rng(seed)
    for row in rounds[1:]:
        random.shuffle(row)
    return rounds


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


def count_tags(rounds: np.ndarray, k: int, tags: pa.Table, names: Sequence[str]) -> Counts:
    """Count one shard's table of `token_id` and `tag` against the `k` concepts of each round.

    `names` are all the combinations of tags that the tag set has, in any shard.
    """
    token_ids, joined = combinations(tags)
    columns = pc.index_in(joined, pa.array(names, pa.string())).to_numpy()
    return Counts([cross(concepts[token_ids], columns, (k, len(names))) for concepts in rounds])


def membership(parts: Sequence[Sequence[str]]) -> tuple[sparse.csr_array, list[str]]:
    """Tabulate which parts each item holds, given a list of parts for each item.

    Returns:
        A table of (items, parts) with 1 where the item holds the part, and the parts in order of spelling.
    """
    names = sorted({part for held in parts for part in held})
    numbers = {name: number for number, name in enumerate(names)}
    rows = np.repeat(np.arange(len(parts)), [len(held) for held in parts])
    columns = np.array([numbers[part] for held in parts for part in held], np.int64)
    return cross(rows, columns, (len(parts), len(names))), names
