"""Reading a user's own vectors: arrays of NumPy or safetensors, and tables of Parquet, Arrow or CSV."""

import math
import os
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from lc_ray.cluster.columns import from_table
from lc_ray.corpus.arrow_rows import ARROW_SUFFIXES, arrow_batches
from lc_ray.errors import InputError
from lc_ray.urls import locate

# These formats can't be read a block at a time.
READ_WHOLE = (".npz", ".safetensors", ".csv", ".tsv")
_WITH_LESS_MEMORY = (
    "`lc-ray cluster` reads a .npy, .parquet or .arrow file in blocks if it is given --approximate, or a cluster's "
    "--address. Otherwise store fewer vectors, or store them as float16."
)
_NUMBER = re.compile(r"\s*[-+]?[\d.,]+([eE][-+]?\d+)?\s*")
_PRINTED_NUMBERS = r"^\[[-+\d.eE,\s]+\]$"


def read_vector_file(url: str, column: str | None, note: Callable[[str], None]) -> np.ndarray:
    """Read a file's vectors as an (n, d) array, in the file's order and type.

    `column` chooses among a table's columns or a file's arrays. `note` is told which were used.

    Raises:
        InputError: If the file can't be read, won't fit in memory, or doesn't plainly hold one set of vectors.
    """
    suffix = checked_suffix(url, column)
    with opened(url, suffix) as file:
        _check_room(file, url, suffix)
        if suffix == ".npy":
            return np.lib.format.read_array(file, allow_pickle=False)
        if suffix == ".npz":
            return _one_array(dict(np.lib.npyio.NpzFile(file, allow_pickle=False)), url, column, note)
        if suffix == ".safetensors":
            return _read_tensors(file, url, column, note)
        if suffix in ARROW_SUFFIXES:
            batches = list(arrow_batches(file))
        else:
            batches = (_read_delimited(file) if suffix in READ_WHOLE else pq.ParquetFile(file).read()).to_batches()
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
    if suffix not in (".npy", ".parquet", ".pq", *ARROW_SUFFIXES, *READ_WHOLE):
        raise InputError(f"{url}: give vectors as .npy, .npz, .safetensors, .parquet, .arrow or .csv.")
    if suffix == ".npy" and column:
        raise InputError(f"--column chooses among several, and {url} is one array. Leave it out.")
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
    except MemoryError:
        raise InputError(f"Memory ran out while {url} was read. {_WITH_LESS_MEMORY}") from None
    except (OSError, ImportError) as error:
        # Arrow raises a plain OSError, without a number, for some files that are cut short.
        if getattr(error, "errno", None) or type(error) is not OSError:
            raise InputError(f"Can't read {url}: {getattr(error, 'strerror', None) or error}.") from None
        raise _damaged(url, suffix, error) from None
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise _damaged(url, suffix, error) from None


def array_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Read a .npy file's shape, whether it is stored by columns, and its type. The file is left at the first value.

    Raises ValueError if the file is too short for them.
    """
    major_version, _ = np.lib.format.read_magic(file)
    read_header = np.lib.format.read_array_header_1_0 if major_version == 1 else np.lib.format.read_array_header_2_0
    shape, by_columns, dtype = read_header(file)
    data_start = file.tell()
    lacking = data_start + math.prod(shape) * dtype.itemsize - file.seek(0, os.SEEK_END)
    if lacking > 0 and not dtype.hasobject:
        raise ValueError(f"it ends {lacking:,} bytes too early for its shape, {shape}")
    file.seek(data_start)
    return shape, by_columns, dtype


def _damaged(url: str, suffix: str, cause: Exception) -> InputError:
    return InputError(f"Can't read {url}: {cause}. It must be a whole {suffix} file of numbers.")


def _check_room(file: IO[bytes], url: str, suffix: str) -> None:
    """Refuse a file that surely won't fit in memory. Linux would grant the memory, and kill the process as it reads."""
    import torch

    from lc_ray.cluster.ward.memory import free_memory

    needed = _least_bytes_in_memory(file, suffix)
    file.seek(0)
    free, where = free_memory(torch.device("cpu"))
    if needed > free:
        sizes = f"{needed / 2**30:,.2f} GiB, and {max(free, 0) / 2**30:,.2f} GiB is free {where}"
        raise InputError(f"{url} is too large to read at once: it takes at least {sizes}. {_WITH_LESS_MEMORY}")


def _least_bytes_in_memory(file: IO[bytes], suffix: str) -> int:
    """Estimate from below the memory that reading a whole file takes, without reading it."""
    if suffix == ".npy":
        shape, _, dtype = array_header(file)
        return math.prod(shape) * dtype.itemsize
    if suffix == ".npz":
        return sum(member.file_size for member in zipfile.ZipFile(file).infolist())
    if suffix in (".parquet", ".pq"):
        metadata = pq.read_metadata(file)
        return sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
    size = file.seek(0, os.SEEK_END)
    # A number is written in up to 25 characters, and read as 8 bytes, of which a copy is made.
    return size // 2 if suffix in (".csv", ".tsv") else size


def _one_array(arrays: Mapping[str, Any], url: str, name: str | None, note: Callable[[str], None]) -> Any:
    """Choose among the named arrays of a file: the one that --column names, or else its only matrix of fractions."""
    matrices = [key for key, array in arrays.items() if array.ndim == 2 and "float" in str(array.dtype)]
    chosen = [name] if name else matrices or [key for key in arrays if len(arrays) == 1]
    if len(chosen) != 1 or chosen[0] not in arrays:
        raise InputError(f"{url} has the arrays {', '.join(arrays):.300}. Choose one of them with --column.")
    note(f"The vectors are the array {chosen[0]}.")
    return arrays[chosen[0]]


def _read_tensors(file: IO[bytes], url: str, name: str | None, note: Callable[[str], None]) -> np.ndarray:
    """Read a .safetensors file. NumPy lacks bfloat16 and float8, whose values float32 holds exactly."""
    import safetensors.torch
    import torch

    try:
        tensor = _one_array(safetensors.torch.load(file.read()), url, name, note)
    except safetensors.SafetensorError as error:
        raise ValueError(error) from None
    is_foreign = tensor.is_floating_point() and tensor.dtype not in (torch.float16, torch.float32, torch.float64)
    return (tensor.float() if is_foreign else tensor).numpy()


def _read_delimited(file: IO[bytes]) -> pa.Table:
    """Read CSV or TSV, with or without a header. A column of printed lists, such as "[0.1, 0.2]", becomes lists."""
    first_line = file.readline().decode("utf-8-sig").strip()
    file.seek(0)
    separator = next((mark for mark in "\t;," if mark in first_line), " ")
    cells = first_line.split(separator)
    # pandas calls columns without names 0, 1, 2 and so on.
    is_data = all(map(_NUMBER.fullmatch, cells)) and cells != list(map(str, range(len(cells))))
    uses_decimal_comma = separator == ";" and b"," in file.read(2**16)
    file.seek(0)
    table = csv.read_csv(
        file,
        csv.ReadOptions(autogenerate_column_names=is_data, block_size=2**26),
        csv.ParseOptions(delimiter=separator, newlines_in_values=True),
        csv.ConvertOptions(decimal_point="," if uses_decimal_comma else "."),
    )
    return pa.table(list(map(_with_lists, table.columns)), table.column_names)


def _with_lists(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type != pa.string() or not pc.all(pc.match_substring_regex(column, _PRINTED_NUMBERS)).as_py():
        return column
    numbers = pc.split_pattern_regex(pc.utf8_trim(column, "[] \n"), r"[,\s]+")
    has_fractions = pc.any(pc.match_substring_regex(column, "[.eE]")).as_py()
    return numbers.cast(pa.list_(pa.float64() if has_fractions else pa.int64()))
