"""Reading a user's own vectors: .npy, Parquet or Arrow."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lc_ray.errors import InputError
from lc_ray.urls import locate

ARROW = (".arrow", ".feather", ".ipc", ".arrows")
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def read_vector_file(url: str, column: str | None, note: Callable[[str], None]) -> np.ndarray:
    """Read a file's vectors as an (n, d) array, in the file's order and type.

    `column` chooses among a table's columns of lists. `note` is told of columns that are left out.

    Raises:
        InputError: If the file can't be read, or doesn't plainly hold one set of vectors.
    """
    suffix = checked_suffix(url, column)
    with opened(url, suffix) as file:
        if suffix == ".npy":
            return np.lib.format.read_array(file, allow_pickle=False)
        batches = list(arrow_batches(file)) if suffix in ARROW else pq.ParquetFile(file).read().to_batches()
    if not any(batch.num_rows for batch in batches):
        raise InputError(f"{url} has no rows. Give a table with a vector a row.")
    return from_table(pa.Table.from_batches(batches), url, column, note)


def checked_vectors(x: np.ndarray, url: str, first_row: int | None = None) -> np.ndarray:
    """Check that an array is a matrix of finite numbers, and return it as floats. An error names its file.

    If `x` is only a block of the file, give the number of its `first_row`.
    """
    from lc_ray.cluster.ward import inputs

    try:
        tensor = inputs.to_device(inputs.as_matrix(x), inputs.resolve_device("cpu"))
        inputs.largest_magnitude(tensor, first_row)
    except InputError as error:
        raise InputError(f"{url}: {error}") from None
    return tensor.numpy()


def checked_suffix(url: str, column: str | None) -> str:
    """Return the suffix of a file of vectors. Raises InputError for another format, or a `column` of an array."""
    suffix = PurePosixPath(url.lower()).suffix
    if suffix not in (".npy", ".parquet", ".pq", *ARROW):
        raise InputError(f"{url}: give vectors as .npy, .parquet or .arrow. For a NumPy array, use numpy.save.")
    if suffix == ".npy" and column:
        raise InputError(f"--column is for Parquet and Arrow, and {url} is an array. Leave it out.")
    return suffix


@contextmanager
def opened(url: str, suffix: str) -> Iterator[IO[bytes]]:
    """Open a file of vectors. A failure to read it inside the block becomes an InputError."""
    try:
        fs, path = locate(url)
        with fs.open(path, "rb") as file:
            yield file
    except InputError:
        raise
    except (OSError, ValueError, EOFError, ImportError, MemoryError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Can't read {url}: {cause}. It must be a whole {suffix} file of numbers.") from None


def arrow_batches(file: IO[bytes]) -> Iterator[pa.RecordBatch]:
    """Read Arrow's file form or its stream form. Hugging Face datasets saves the latter under the same suffix."""
    is_file_form = file.read(6) == b"ARROW1"
    file.seek(0)
    if not is_file_form:
        return iter(pa.ipc.open_stream(file))
    reader = pa.ipc.open_file(file)
    return map(reader.get_batch, range(reader.num_record_batches))


def from_table(
    table: pa.Table, url: str, column: str | None, note: Callable[[str], None], first_row: int = 0
) -> np.ndarray:
    """Take the vectors from a table's column of lists, or else from a column for each dimension."""
    lists = [field.name for field in table.schema if _is_list_of_numbers(field.type)]
    if column is not None and column not in lists:
        raise InputError(f"{url} has no column {column!r} of lists of numbers. It has: {', '.join(lists) or 'none'}.")
    if column is None and len(lists) > 1:
        raise InputError(f"{url} has several columns of vectors: {', '.join(lists)}. Choose one with --column.")
    if lists:
        return _from_lists(table[column or lists[0]], url, first_row)
    return _from_columns(table, url, note)


def _from_columns(table: pa.Table, url: str, note: Callable[[str], None]) -> np.ndarray:
    """Stack a table's numeric columns as the dimensions. Whole numbers beside fractions are taken for ids or labels."""
    # pandas saves its index as a column too.
    fields = [field for field in table.schema if not field.name.startswith("__index_level_")]
    fractions = [field.name for field in fields if pa.types.is_floating(field.type)]
    numbers = [field.name for field in fields if _is_number(field.type)]
    used = fractions or numbers
    if not used:
        raise InputError(f"{url} holds no numbers. Give a column of lists, or a column for each dimension.")
    others = [field.name for field in fields if field.name not in used]
    if others:
        note(f"{len(used)} columns are the dimensions; {len(others)} are left out: {', '.join(others[:8])}.")
    # A null becomes NaN, which the check of the vectors refuses, naming its row.
    return np.stack([table[name].to_numpy() for name in used], 1)


def _from_lists(column: pa.ChunkedArray, url: str, first_row: int) -> np.ndarray:
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    odd = np.flatnonzero((lengths != lengths.max()) | (lengths == 0))
    if len(odd):
        raise InputError(
            f"{url}, row {first_row + odd[0]}: the vector has {lengths[odd[0]]} values, and the longest has "
            f"{lengths.max()}. Drop or mend such rows."
        )
    return pc.list_flatten(column).to_numpy().reshape(len(lengths), -1)


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def _is_list_of_numbers(kind: pa.DataType) -> bool:
    return isinstance(kind, _LISTS) and _is_number(kind.value_type)
