"""Parquet: a table with a column of text, or a column of lists of words."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq

from lc_ray.corpus import ranges
from lc_ray.corpus.formats import Format
from lc_ray.corpus.readers import CorpusFile, FileReading, Parsed, Ranges
from lc_ray.corpus.tabular import Row, cells_by_name, open_table
from lc_ray.corpus.text import opened
from lc_ray.errors import InputError
from lc_ray.urls import in_bucket

_BATCH_ROWS = 256
_LARGEST_GROUP_BYTES = 2**27
_MOST_RANGE_ROWS = 100_000
# The number of a row group, or rows that the driver has read.
_RowRange: TypeAlias = int | pa.RecordBatch


def open_parquet(url: str, encoding: str, reading: FileReading) -> CorpusFile:
    """Open a Parquet file. Its strings are always UTF-8, so `encoding` has no effect."""
    with _parquet_file(url) as file:
        class_names = _class_names(file.schema_arrow)
    row_ranges = Ranges(partial(_cut, url), partial(_parse, url, class_names))
    corpus_file = open_table(
        url, reading, lambda _: _rows(url, class_names), row_ranges=row_ranges, pads_with_nulls=True
    )
    return replace(corpus_file, key=corpus_file.key | {"class_names": class_names or None})


FORMAT = Format("parquet", "A Parquet table with a column of text", open_parquet, suffixes=(".parquet",))


@contextmanager
def _parquet_file(url: str) -> Iterator[pq.ParquetFile]:
    """Open a Parquet file. Raises InputError if it is damaged, also while the caller reads it."""
    with opened(url, None) as file, _explaining(url):
        yield pq.ParquetFile(file)


@contextmanager
def _explaining(url: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(f"{url} is not a whole Parquet file, or has a value out of range: {error}") from None


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """Find the columns in which Hugging Face `datasets` stored classes as numbers, and the classes' names."""
    try:
        features = dict(json.loads(schema.metadata[b"huggingface"])["info"]["features"])
    except (KeyError, TypeError, ValueError):
        return {}
    class_names = {}
    for column in schema:
        feature = features.get(column.name)
        item = _item_feature(feature) or (feature if isinstance(feature, dict) else {})
        # Another tool may have changed the column, and kept the metadata.
        holds_numbers = pa.types.is_integer(getattr(column.type, "value_type", column.type))
        if holds_numbers and item.get("_type") == "ClassLabel" and item.get("names"):
            class_names[column.name] = [str(name) for name in item["names"]]
    return class_names


def _item_feature(feature: Any) -> dict[str, Any]:
    """Find the description of a list's items. `datasets` puts it under `feature`, or else alone in a list."""
    item = None
    if isinstance(feature, dict):
        item = feature.get("feature")
    elif isinstance(feature, list) and feature:
        item = feature[0]
    return item if isinstance(item, dict) else {}


def _rows(url: str, class_names: dict[str, list[str]]) -> Iterator[Row]:
    with _parquet_file(url) as file:
        yield from _numbered_rows(url, class_names, file.iter_batches(_BATCH_ROWS), 1)


def _numbered_rows(
    url: str, class_names: dict[str, list[str]], batches: Iterable[pa.RecordBatch], first_line: int
) -> Iterator[Row]:
    with _explaining(url):
        for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), first_line):
            for column, names in class_names.items():
                cell = row[column]
                where = f"{url}, line {number}: {column}"
                row[column] = _named(cell, names, where) if isinstance(cell, list) else _named([cell], names, where)[0]
            yield number, cells_by_name(row)


def _cut(url: str) -> Iterator[_RowRange]:
    """Cut a file into ranges. The workers read row groups from an object store themselves, unless those are huge."""
    with _parquet_file(url) as file:
        for number in range(file.num_row_groups):
            group = file.metadata.row_group(number)
            if in_bucket(url) and group.total_byte_size <= _LARGEST_GROUP_BYTES:
                yield number
            else:
                rows = group.num_rows * ranges.RANGE_BYTES // max(group.total_byte_size, 1)
                yield from file.iter_batches(min(max(rows, 1), _MOST_RANGE_ROWS), [number])


def _parse(url: str, class_names: dict[str, list[str]], rows: _RowRange, first_line: int, _: Counter[str]) -> Parsed:
    if isinstance(rows, int):
        with _parquet_file(url) as file:
            table = file.read_row_group(rows)
    else:
        table = pa.Table.from_batches([rows])
    return Parsed(_numbered_rows(url, class_names, table.to_batches(_BATCH_ROWS), first_line), table.num_rows)


def _named(classes: list[int | None], names: list[str], where: str) -> list[str | None]:
    """Replace class numbers by their names. A negative number, as in a test set, stands for no class."""
    tags: list[str | None] = []
    for number in classes:
        if number is None or number < 0:
            tags.append(None)
        elif number < len(names):
            tags.append(names[number])
        else:
            raise InputError(f"{where} has the class {number}, and the file names only {len(names)}. Save it again.")
    return tags
