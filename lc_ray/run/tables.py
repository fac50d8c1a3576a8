"""Reading a result's stored parts as tables and arrays, and turning arrays into the tables that are stored."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from lc_ray.corpus.phrases import PhraseList
from lc_ray.run.records import Part
from lc_ray.store.folder import Folder, StoredFile


def concat(tables: Iterable[pa.Table]) -> pa.Table:
    """Join tables end to end. A column that only some have, as corpus files may, is null in the others."""
    return pa.concat_tables(tables, promote_options="default")


def read_table(folder: Folder, parts: Sequence[Part], columns: list[str] | None = None) -> pa.Table:
    """Read parts as one table, with all their columns or only those named."""
    return concat(folder.get_table(part.file, columns) for part in parts)


def take_rows(read: Callable[[StoredFile], pa.Table], parts: Sequence[Part], ids: np.ndarray) -> pa.Table:
    """Read the rows with these ascending ids, from parts that have a row for each id. `read` reads one part."""
    taken = []
    for part in parts:
        first, stop = np.searchsorted(ids, [part.start, part.stop])
        if first < stop:
            taken.append(read(part.file).take(ids[first:stop] - part.start))
    return concat(taken)


def in_parts(batches: Iterator[pa.RecordBatch], parts: Sequence[Part]) -> Iterator[pa.Table]:
    """Regroup the batches of a table that has a row for each id, to give one table for each of consecutive parts."""
    buffered = pa.Table.from_batches([next(batches)])
    for part in parts:
        row_count = part.stop - part.start
        while buffered.num_rows < row_count:
            buffered = pa.concat_tables([buffered, pa.Table.from_batches([next(batches)])])
        yield buffered.slice(0, row_count)
        buffered = buffered.slice(row_count)


def read_vectors(folder: Folder, parts: Sequence[Part], dtype: type | None = None) -> np.ndarray:
    """Read consecutive parts as one (rows, width) array, of `dtype` or as stored. One part is read at a time."""
    first = folder.get_vectors(parts[0].file)
    first_id = parts[0].start
    vectors = np.empty((parts[-1].stop - first_id, first.shape[1]), dtype or first.dtype)
    vectors[: len(first)] = first
    for part in parts[1:]:
        vectors[part.start - first_id : part.stop - first_id] = folder.get_vectors(part.file)
    return vectors


def concepts_table(assignment: np.ndarray) -> pa.Table:
    """Make the stored table of each occurrence's concept: token_id, concept."""
    return pa.table({"token_id": np.arange(len(assignment)), "concept": assignment.astype(np.int32)})


def read_concepts(folder: Folder, file: StoredFile) -> np.ndarray:
    """Read each occurrence's concept from a stored `concepts_table`."""
    return np.array(folder.get_table(file, ["concept"])["concept"])


def read_phrase_list(folder: Folder, file: StoredFile | None) -> PhraseList | None:
    """Read the phrases that a run clustered, to look for them in new text. Without a file there is no list."""
    if file is None:
        return None
    return PhraseList(folder.get_table(file, ["word"])["word"].to_pylist(), ignore_case=False)


def tree_table(tree: np.ndarray) -> pa.Table:
    """Make the stored table of a SciPy linkage matrix, with a row for each merge."""
    left, right, size = tree[:, [0, 1, 3]].T.astype(np.int64)
    return pa.table({"left": left, "right": right, "height": tree[:, 2].copy(), "size": size})


def read_tree(folder: Folder, file: StoredFile) -> np.ndarray:
    """Read a stored `tree_table` as a SciPy linkage matrix."""
    columns = folder.get_table(file, ["left", "right", "height", "size"]).columns
    return np.stack([column.to_numpy() for column in columns], 1, dtype=np.float64)
