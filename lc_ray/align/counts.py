"""Counting concepts against tags, a shard of occurrences at a time. Counts of shards add up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

SHUFFLES = 10


@dataclass(frozen=True)
class Counts:
    """Occurrences by concept and tag: first for the true concepts, then for each shuffle of them."""

    tables: list[sparse.csr_array]  # each (concepts, tags)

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


def count_tags(rounds: np.ndarray, k: int, tags: pa.Table, names: Sequence[str]) -> Counts:
    """Counts for one shard's (token_id, tag) rows. `names` are all the tags of the tag set."""
    columns = pc.index_in(tags["tag"], pa.array(names, pa.string())).to_numpy()
    token_ids = tags["token_id"].to_numpy()
    return Counts([cross(concepts[token_ids], columns, (k, len(names))) for concepts in rounds])
