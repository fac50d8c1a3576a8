"""Seeded choices that depend on the text alone, and not on corpus order, shards or workers.

The hashes are part of the run format: another hash would choose other occurrences.
"""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.corpus.letter_case import all_loosely_lowered


def text_hashes(texts: pa.ChunkedArray, seed: int) -> np.ndarray:
    """Hash each text's UTF-8 bytes with XXH3-64."""
    # The import is here so that a machine that only checks its GPU needs no xxhash.
    import xxhash

    encoded = texts.cast(pa.binary()).to_pylist()
    return np.array([xxhash.xxh3_64_intdigest(text, seed) for text in encoded], np.uint64)


def occurrence_hashes(sentence_hashes: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Hash each occurrence, as output number `position` of a SplitMix64 generator seeded with its sentence's hash."""
    state = sentence_hashes + (positions.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


def fold(tables: Iterable[pa.Table], shrink: Callable[[pa.Table], pa.Table]) -> pa.Table:
    """Compute `shrink` of all the tables together, while holding about twice its result at most.

    `shrink` is applied to partial results too. Doing so only once the new rows outnumber the kept ones makes the total
    work linear.
    """
    held: list[pa.Table] = []
    new_rows = 0
    for table in tables:
        held.append(table)
        new_rows += table.num_rows
        if new_rows > held[0].num_rows:
            held = [shrink(pa.concat_tables(held))]
            new_rows = 0
    return shrink(pa.concat_tables(held))


def lowest_rows(hashes: Iterable[np.ndarray], size: int) -> np.ndarray:
    """Find the `size` lowest hashes in consecutive blocks, and return their row numbers in ascending order.

    Of two equal hashes, the earlier one wins.
    """

    def numbered() -> Iterable[pa.Table]:
        start = 0
        for block in hashes:
            yield pa.table({"hash": block, "row": np.arange(start, start + len(block))})
            start += len(block)

    def shrink(table: pa.Table) -> pa.Table:
        order = np.lexsort((table["row"].to_numpy(), table["hash"].to_numpy()))
        return table.take(order[:size])

    return np.sort(fold(numbered(), shrink)["row"].to_numpy())


def lowest_rows_of_groups(blocks: Iterable[tuple[np.ndarray, np.ndarray]], sizes: np.ndarray) -> np.ndarray:
    """Do as `lowest_rows` within each group. A block is its rows' hashes and groups, and group g gets `sizes[g]`."""

    def numbered() -> Iterable[pa.Table]:
        start = 0
        for hashes, groups in blocks:
            yield pa.table({"hash": hashes, "group": groups, "row": np.arange(start, start + len(hashes))})
            start += len(hashes)

    def shrink(table: pa.Table) -> pa.Table:
        table = table.sort_by([(name, "ascending") for name in ("group", "hash", "row")])
        groups = table["group"].to_numpy()
        rank_in_group = np.arange(len(groups)) - np.searchsorted(groups, groups)
        return table.filter(rank_in_group < sizes[groups])

    return np.sort(fold(numbered(), shrink)["row"].to_numpy())


def spaceless_hashes(texts: pa.ChunkedArray) -> np.ndarray:
    """Hash each text without its spaces, so that splitting a sentence into words doesn't change its hash."""
    return text_hashes(pc.replace_substring(texts, " ", ""), 0)


def copy_hashes(texts: pa.ChunkedArray) -> np.ndarray:
    """Hash each text so that its copies get the same hash, however they are spaced and whatever their letter case.

    Copies are one observation and not several, so a test of significance must count them once.
    """
    return spaceless_hashes(all_loosely_lowered(texts))


def first_copies(*keys: np.ndarray) -> np.ndarray:
    """Mark the rows that no earlier row equals in all of `keys`, such as their `copy_hashes`."""
    order = np.lexsort(keys)
    is_first = np.arange(len(order)) == 0
    for key in keys:
        is_first[1:] |= key[order[1:]] != key[order[:-1]]
    marks = np.empty_like(is_first)
    marks[order] = is_first
    return marks


def percentiles(texts: pa.ChunkedArray, seed: int) -> np.ndarray:
    """Give each text a random number from 0 to 100 that depends only on the text and the seed."""
    hashes = text_hashes(texts, seed)
    # --sample has kept only the texts with a low hash, so they are hashed again, at a position that no word has.
    rehashed = occurrence_hashes(hashes, np.full(len(hashes), 2**40))
    return rehashed / 2**64 * 100
