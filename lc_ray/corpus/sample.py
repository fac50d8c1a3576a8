"""Seeded choices that depend on the text alone, and not on corpus order, shards or workers.

The hashes are part of the run format: another hash would choose other occurrences.
"""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash


def text_hashes(texts: pa.ChunkedArray, seed: int) -> np.ndarray:
    """XXH3-64 of each text's UTF-8 bytes."""
    encoded = texts.cast(pa.binary()).to_pylist()
    return np.array([xxhash.xxh3_64_intdigest(text, seed) for text in encoded], np.uint64)


def occurrence_hashes(sentence_hashes: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Output `position` of a SplitMix64 generator seeded with the sentence's hash."""
    z = sentence_hashes + (positions.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def fold(tables: Iterable[pa.Table], shrink: Callable[[pa.Table], pa.Table]) -> pa.Table:
    """`shrink` of all the tables together, holding about twice its result at most.

    Shrinking only once the newcomers outweigh what is kept makes the total work linear.
    """
    held: list[pa.Table] = []
    new_rows = 0
    for table in tables:
        held.append(table)
        new_rows += table.num_rows
        if new_rows > held[0].num_rows:
            held, new_rows = [shrink(pa.concat_tables(held))], 0
    return shrink(pa.concat_tables(held))


def lowest_rows(hashes: Iterable[np.ndarray], size: int) -> np.ndarray:
    """The ascending row numbers of the `size` lowest hashes in consecutive blocks. Ties go by order."""

    def numbered() -> Iterable[pa.Table]:
        start = 0
        for block in hashes:
            yield pa.table({"hash": block, "row": np.arange(start, start + len(block))})
            start += len(block)

    def shrink(table: pa.Table) -> pa.Table:
        return table.take(np.lexsort((table["row"].to_numpy(), table["hash"].to_numpy()))[:size])

    return np.sort(fold(numbered(), shrink)["row"].to_numpy())


def spaceless_hashes(texts: pa.ChunkedArray) -> np.ndarray:
    """Equal for a sentence as it was written and the same sentence split into words."""
    return text_hashes(pc.replace_substring(texts, " ", ""), 0)


def percentiles(texts: pa.ChunkedArray, seed: int) -> np.ndarray:
    """From 0 to 100, by the text alone. Hashed twice, since --sample has kept only texts with a low first hash."""
    hashes = text_hashes(texts, seed)
    return occurrence_hashes(hashes, np.full(len(hashes), 2**40)) / 2**64 * 100
