"""Reading a user's own vectors: .npy, Parquet or Arrow."""

from collections.abc import Callable
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lc_ray.errors import InputError
from lc_ray.urls import locate

_ARROW = (".arrow", ".feather", ".ipc", ".arrows")
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def read_vector_file(url: str, column: str | None, note: Callable[[str], None]) -> np.ndarray:
    """The file's vectors in its own order and type. `note` is told of columns that are left out."""
    suffix = PurePosixPath(url.lower()).suffix
    if suffix not in (".npy", ".parquet", ".pq", *_ARROW):
        raise InputError(f"{url}: give vectors as .npy, .parquet or .arrow. For a NumPy array, use numpy.save.")
    if suffix == ".npy" and column:
        raise InputError(f"--column is for Parquet and Arrow, and {url} is an array. Leave it out.")
    try:
        fs, path = locate(url)
        with fs.open(path, "rb") as file:
            if suffix == ".npy":
                return np.lib.format.read_array(file, allow_pickle=False)
            if suffix not in _ARROW:
                table = pq.ParquetFile(file).read()
            else:  # Hugging Face datasets saves the stream form under the same suffix
                is_file = file.read(6) == b"ARROW1"
                file.seek(0)
                table = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(file).read_all()
    except (OSError, ValueError, EOFError, ImportError, MemoryError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Can't read {url}: {cause}. It must be a whole {suffix} file of numbers.") from None
    if not table.num_rows:
        raise InputError(f"{url} has no rows. Give a table with a vector a row.")
    return _from_table(table, url, column, note)


def _from_table(table: pa.Table, url: str, column: str | None, note: Callable[[str], None]) -> np.ndarray:
    lists = [f.name for f in table.schema if isinstance(f.type, _LISTS) and _is_number(f.type.value_type)]
    if column is not None and column not in lists:
        raise InputError(f"{url} has no column {column!r} of lists of numbers. It has: {', '.join(lists) or 'none'}.")
    if column is None and len(lists) > 1:
        raise InputError(f"{url} has several columns of vectors: {', '.join(lists)}. Choose one with --column.")
    if lists:
        return _from_lists(table[column or lists[0]], url)
    # A column a dimension. Whole numbers beside fractions are ids or labels, and pandas adds its index.
    named = [f for f in table.schema if not f.name.startswith("__index_level_")]
    used = [f.name for f in named if pa.types.is_floating(f.type)] or [f.name for f in named if _is_number(f.type)]
    if not used:
        raise InputError(f"{url} holds no numbers. Give a column of lists, or a column for each dimension.")
    if others := [f.name for f in named if f.name not in used]:
        note(f"{len(used)} columns are the dimensions; {len(others)} are left out: {', '.join(others[:8])}.")
    return np.stack([table[name].to_numpy() for name in used], 1)  # a null becomes NaN, which is refused by row


def _from_lists(column: pa.ChunkedArray, url: str) -> np.ndarray:
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    if len(odd := np.flatnonzero((lengths != lengths.max()) | (lengths == 0))):
        raise InputError(
            f"{url}, row {odd[0]}: the vector has {lengths[odd[0]]} values, and the longest has {lengths.max()}. "
            "Drop or mend such rows."
        )
    return pc.list_flatten(column).to_numpy().reshape(len(lengths), -1)


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))
