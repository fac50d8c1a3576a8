"""Stored tables and vectors to arrays, and back."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from lc_ray.run.records import Part
from lc_ray.store.folder import Folder, StoredFile


def concat(tables: Iterable[pa.Table]) -> pa.Table:
    """A column that only some corpus files have is null in the others."""
    return pa.concat_tables(tables, promote_options="default")


def read_table(folder: Folder, parts: Sequence[Part], columns: list[str] | None = None) -> pa.Table:
    return concat(folder.get_table(part.file, columns) for part in parts)


def take_rows(read: Callable[[StoredFile], pa.Table], parts: Sequence[Part], ids: np.ndarray) -> pa.Table:
    """The rows with these ascending ids, from parts that hold a row an id. Reads one part at a time."""
    spans = ((part, ids[slice(*np.searchsorted(ids, [part.start, part.stop]))]) for part in parts)
    return concat(read(part.file).take(inside - part.start) for part, inside in spans if len(inside))


def in_parts(batches: Iterator[pa.RecordBatch], parts: Sequence[Part]) -> Iterator[pa.Table]:
    """A table with a row an id, cut where consecutive parts are cut."""
    held = pa.Table.from_batches([next(batches)])
    for rows in (part.stop - part.start for part in parts):
        while held.num_rows < rows:
            held = pa.concat_tables([held, pa.Table.from_batches([next(batches)])])
        yield held.slice(0, rows)
        held = held.slice(rows)


def read_vectors(folder: Folder, parts: Sequence[Part], dtype: type | None = None) -> np.ndarray:
    """Consecutive parts as one (rows, width) array. Peak memory is that array and one part."""
    first, base = folder.get_vectors(parts[0].file), parts[0].start
    vectors = np.empty((parts[-1].stop - base, first.shape[1]), dtype or first.dtype)
    vectors[: len(first)] = first
    for part in parts[1:]:
        vectors[part.start - base : part.stop - base] = folder.get_vectors(part.file)
    return vectors


def concepts_table(labels: np.ndarray) -> pa.Table:
    return pa.table({"token_id": np.arange(len(labels)), "concept": labels.astype(np.int32)})


def read_concepts(folder: Folder, file: StoredFile) -> np.ndarray:
    return np.array(folder.get_table(file, ["concept"])["concept"])


def tree_table(tree: np.ndarray) -> pa.Table:
    """A SciPy linkage matrix, a row a merge."""
    left, right, size = tree[:, [0, 1, 3]].T.astype(np.int64)
    return pa.table({"left": left, "right": right, "height": tree[:, 2].copy(), "size": size})


def read_tree(folder: Folder, file: StoredFile) -> np.ndarray:
    columns = folder.get_table(file, ["left", "right", "height", "size"]).columns
    return np.stack([column.to_numpy() for column in columns], 1, dtype=np.float64)
