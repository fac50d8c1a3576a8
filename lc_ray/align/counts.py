"""Counting concepts against tags, a shard of occurrences at a time. Counts of shards add up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

SHUFFLES = 10
JOINER = "\t"  # in no tag


@dataclass(frozen=True)
class Counts:
    """Occurrences by concept and combination of tags: first for the true concepts, then for each shuffle of them."""

    tables: list[sparse.csr_array]  # each (concepts, combinations)

    @staticmethod
    def total(*counts: "Counts") -> "Counts":
        return Counts([sum(same[1:], same[0]) for same in zip(*(c.tables for c in counts), strict=True)])


def with_shuffles(concepts: np.ndarray, seed: int) -> np.ndarray:
    """(1 + SHUFFLES, n): the concepts, then the same concept sizes dealt out at random."""
    rounds = np.tile(concepts.astype(np.min_scalar_type(concepts.max())), (1 + SHUFFLES, 1))
    random = np.random.default_rng(seed)
    for row in rounds[1:]:
        random.shuffle(row)
    return rounds


def cross(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """How often each (row, column) pair occurs."""
    return sparse.csr_array((np.ones(len(rows), np.int32), (rows, columns)), shape=shape)


def combinations(tags: pa.Table) -> tuple[np.ndarray, pa.Array]:
    """From (token_id, tag) rows in order: the tagged occurrences, and each one's tags joined into one string."""
    token_ids = tags["token_id"].to_numpy()
    edges = np.r_[np.flatnonzero(np.diff(token_ids, prepend=-1)), len(token_ids)].astype(np.int32)
    return token_ids[edges[:-1]], pc.binary_join(pa.ListArray.from_arrays(edges, tags["tag"].combine_chunks()), JOINER)


def count_tags(rounds: np.ndarray, k: int, tags: pa.Table, names: Sequence[str]) -> Counts:
    """Counts for one shard's (token_id, tag) rows. `names` are all the combinations that the tag set has."""
    token_ids, joined = combinations(tags)
    columns = pc.index_in(joined, pa.array(names, pa.string())).to_numpy()
    return Counts([cross(concepts[token_ids], columns, (k, len(names))) for concepts in rounds])


def membership(parts: Sequence[Sequence[str]]) -> tuple[sparse.csr_array, list[str]]:
    """(items, parts) with 1 where the item holds the part, and the parts in order of spelling."""
    names = sorted({part for held in parts for part in held})
    numbers = {name: number for number, name in enumerate(names)}
    rows = np.repeat(np.arange(len(parts)), [len(held) for held in parts])
    columns = np.array([numbers[part] for held in parts for part in held], np.int64)
    return cross(rows, columns, (len(parts), len(names))), names
