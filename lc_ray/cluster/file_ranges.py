"""Reading a user's own vectors a block at a time, for a file that no one process can hold."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from lc_ray.cluster import files
from lc_ray.cluster.columns import from_table
from lc_ray.corpus.arrow_rows import ARROW_SUFFIXES, arrow_batches
from lc_ray.errors import InputError

_BLOCK_BYTES = 2**24
_BATCH_ROWS = 4096


@dataclass(frozen=True)
class VectorFile:
    """A file of vectors that has been checked from end to end.

    Attributes:
        url: Where the file is.
        column: The table's column of vectors, if the user chose one.
        shape: The number of vectors, and their width.
        dtype: The name of the float type that they are read in.
        checksum: The XXH3-128 of all their values in that type.
    """

    url: str
    column: str | None
    shape: tuple[int, int]
    dtype: str
    checksum: str

    @classmethod
    def survey(cls, url: str, column: str | None, note: Callable[[str], None]) -> "VectorFile":
        """Read through a file once. Raises InputError where `read_vector_file` or `checked_vectors` would."""
        state = xxhash.xxh3_128()
        notes: dict[str, None] = {}
        rows = 0
        first = None
        for block in _blocks(url, column, notes.setdefault, 0, None):
            x = files.checked_vectors(block, url, first_row=rows)
            first = x[:1].copy() if first is None else first
            if x.shape[1] != first.shape[1]:
                raise InputError(
                    f"{url}, row {rows}: the vector has {x.shape[1]} values, and the first has {first.shape[1]}. "
                    "Drop or mend such rows."
                )
            state.update(x.data)
            rows += len(x)
        if first is None:
            raise InputError(f"{url} has no rows. Give a table with a vector a row.")
        for text in notes:
            note(text)
        return cls(url, column, (rows, first.shape[1]), first.dtype.name, state.hexdigest())

    def read(self, start: int, stop: int) -> Iterator[np.ndarray]:
        """Yield the rows start..stop-1, a block at a time."""
        if files.checked_suffix(self.url, self.column) in files.READ_WHOLE:
            yield _whole(self)[start:stop]
            return
        for block in _blocks(self.url, self.column, lambda _: None, start, stop):
            yield np.ascontiguousarray(block, self.dtype)


@lru_cache(1)
def _whole(file: VectorFile) -> np.ndarray:
    """Read a file that has no ranges, once in each process."""
    return np.ascontiguousarray(files.read_vector_file(file.url, file.column, lambda _: None), file.dtype)


def _blocks(
    url: str, column: str | None, note: Callable[[str], None], start: int, stop: int | None
) -> Iterator[np.ndarray]:
    """Yield the rows from `start` up to `stop`, or to the end, in the file's own type."""
    suffix = files.checked_suffix(url, column)
    if suffix in files.READ_WHOLE:
        yield files.read_vector_file(url, column, note)[start:stop]
        return
    with files.opened(url, suffix) as file:
        if suffix == ".npy":
            yield from _array_blocks(file, start, stop)
            return
        for first_row, batch in _arrow_batches(file) if suffix in ARROW_SUFFIXES else _parquet_batches(file, start):
            if stop is not None and first_row >= stop:
                return
            skipped = max(start - first_row, 0)
            wanted = pa.Table.from_batches([batch])[skipped : None if stop is None else stop - first_row]
            if wanted.num_rows:
                yield from_table(wanted, url, column, note, first_row + skipped)


def _array_blocks(file: IO[bytes], start: int, stop: int | None) -> Iterator[np.ndarray]:
    """Read rows of a .npy file."""
    shape, by_columns, dtype = files.array_header(file)
    if len(shape) != 2 or 0 in shape or dtype.kind not in "fiub":
        # An empty array of this shape and type is enough for the caller to say what is wrong.
        yield np.empty(tuple(min(side, 1) for side in shape), dtype)
        return
    n, width = shape
    data_start = file.tell()

    def values(first: int, count: int) -> np.ndarray:
        file.seek(data_start + first * dtype.itemsize)
        return np.frombuffer(file.read(count * dtype.itemsize), dtype, count)

    length = max(1, _BLOCK_BYTES // (width * dtype.itemsize))
    end = n if stop is None else stop
    for first in range(start, end, length):
        count = min(length, end - first)
        if by_columns:
            yield np.stack([values(column * n + first, count) for column in range(width)], 1)
        else:
            yield values(first * width, count * width).reshape(count, width)


def _parquet_batches(file: IO[bytes], start: int) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Yield batches with the numbers of their first rows, from the row group that holds row `start`."""
    parquet = pq.ParquetFile(file, buffer_size=_BLOCK_BYTES, pre_buffer=False)
    first_row = 0
    for group in range(parquet.num_row_groups):
        rows = parquet.metadata.row_group(group).num_rows
        if first_row + rows <= start:
            first_row += rows
            continue
        for batch in parquet.iter_batches(_BATCH_ROWS, [group]):
            yield first_row, batch
            first_row += batch.num_rows


def _arrow_batches(file: IO[bytes]) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Yield every batch with the number of its first row. Arrow doesn't say beforehand how long a batch is."""
    first_row = 0
    for batch in arrow_batches(file):
        yield first_row, batch
        first_row += batch.num_rows
