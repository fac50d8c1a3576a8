"""Finding the vectors in a table, which may also have ids, labels, dates and piece ids."""

import re
from collections import Counter
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.errors import InputError

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
# Lists of whole numbers with these names are what a model is given, and not what it gives.
_MODEL_INPUT = re.compile(r"(.*_)?(ids|mask|labels|tags|tokens)")
_NUMBERED = re.compile(r"(.*?)\d+")
# pandas saves its index under these names.
_INDEX = re.compile(r"|__index_level_\d+__|Unnamed: \d+")


def from_table(
    table: pa.Table, url: str, column: str | None, note: Callable[[str], None], first_row: int = 0
) -> np.ndarray:
    """Take the vectors from a table's column of lists, or else from a column for each dimension, and say which.

    `column` is --column. If the table is only a block of its file, give the number of its `first_row`.
    """
    used = _named(table.schema, url, column) if column else _chosen(table, url, first_row)
    others = [name for name in table.column_names if name not in used and not _INDEX.fullmatch(name)]
    left_out = f"; {len(others):,} are left out: {_listed(others)}" if others else ""
    if _is_list_of_numbers(table[used[0]].type):
        note(f"The vectors are the column {used[0]}{left_out}.")
        return _from_lists(table[used[0]], url, first_row)
    note(f"{len(used):,} columns are the dimensions ({_listed(used)}){left_out}.")
    # A null becomes NaN, which the check of the vectors refuses, naming its row.
    return np.stack([table[name].to_numpy() for name in used], 1)


def _named(schema: pa.Schema, url: str, column: str) -> list[str]:
    """Check --column, which names a column of lists, or the columns of the dimensions with commas between."""
    lists = [field.name for field in schema if _is_list_of_numbers(field.type)]
    if column in lists:
        return [column]
    names = [name.strip() for name in column.split(",")]
    if set(names) <= {field.name for field in schema if _is_number(field.type)}:
        return names
    raise InputError(f"{url} has no column {column!r} of lists of numbers. It has: {', '.join(lists) or 'none'}.")


def _chosen(table: pa.Table, url: str, first_row: int) -> list[str]:
    """Choose the columns by their names and types alone, so that every block of a file gives the same."""
    of_index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    fields = [field for field in table.schema if field.name not in of_index and not _INDEX.fullmatch(field.name)]
    lists = [field for field in fields if _is_list_of_numbers(field.type)]
    numbers = [field.name for field in fields if _is_number(field.type)]
    fractions = [field.name for field in fields if pa.types.is_floating(field.type)]
    vectors = [field.name for field in lists if pa.types.is_floating(field.type.value_type)]
    if not vectors and len(fractions) < 2:
        vectors = [field.name for field in lists if not _MODEL_INPUT.fullmatch(field.name)]
        if lists and not vectors:
            raise InputError(
                f"{url} has a model's inputs ({_listed([field.name for field in lists])}), and no vectors. "
                "If those are the vectors, name them with --column."
            )
    if len(vectors) > 1:
        raise InputError(f"{url} has several columns of vectors: {', '.join(vectors)}. Choose one with --column.")
    if vectors:
        return vectors
    if not numbers:
        raise InputError(f"{url} holds no numbers. Give a column of lists, or a column for each dimension.")
    if not first_row:
        _check_for_spoilt_numbers(table, url)
    numbered = _numbered(numbers)
    if len(numbered) > max(1, len(set(fractions or numbers) - set(numbered))):
        return numbered
    if not first_row:
        _check_all_are_measures(table, url, fractions)
    # Whole numbers beside fractions are taken for ids or labels.
    return fractions or numbers


def _numbered(names: list[str]) -> list[str]:
    """Select the largest family of names that differ only in a final number, such as dim_0, dim_1 and dim_2."""
    stems = {found[0]: found[1] for found in map(_NUMBERED.fullmatch, names) if found}
    commonest = [stem for stem, _ in Counter(stems.values()).most_common(1)]
    return [name for name, stem in stems.items() if stem in commonest]


def _check_for_spoilt_numbers(table: pa.Table, url: str) -> None:
    """Refuse a column of fractions that some other cells have turned into text, or its dimension would be lost."""
    for name in (field.name for field in table.schema if pa.types.is_string(field.type)):
        is_number = pc.match_substring_regex(table[name], r"^\s*[-+]?\d*[.,]\d+([eE][-+]?\d+)?\s*$").fill_null(False)
        if 0.25 < pc.mean(is_number).as_py() < 1:
            row = pc.index(is_number, False).as_py()
            raise InputError(
                f"{url}, row {row}: {name} has {table[name][row].as_py()!r:.40} among its numbers. Mend it, or name "
                "the dimensions, as in --column x,y,z."
            )


def _check_all_are_measures(table: pa.Table, url: str, names: list[str]) -> None:
    """Refuse columns of fractions among which some hold only whole numbers, as a year or an id with gaps does."""
    whole = [name for name in names if pc.all(pc.equal(pc.floor(table[name].cast("float64")), table[name])).as_py()]
    if 0 < len(whole) < len(names):
        others = ",".join(name for name in names if name not in whole)
        raise InputError(
            f"{url}: {_listed(whole)} holds only whole numbers, and may be no dimension. Name the dimensions, as in "
            f"--column {others:.200}."
        )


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


def _listed(names: list[str]) -> str:
    return ", ".join(names if len(names) <= 8 else [*names[:6], "...", names[-1]])
