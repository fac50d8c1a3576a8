"""Parquet: a table with a column of text, or a column of lists of words."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq

from lc_ray.corpus import ranges
from lc_ray.corpus.arrow_rows import BATCH_ROWS, class_names_in, explaining, numbered_rows, open_batches
from lc_ray.corpus.formats import Format
from lc_ray.corpus.readers import CorpusFile, FileReading, Parsed, Ranges
from lc_ray.corpus.text import opened
from lc_ray.urls import in_bucket

_LARGEST_GROUP_BYTES = 2**24
# A column is read so many bytes at a time, so that a huge row group needn't be fetched before its first row.
_BUFFER_BYTES = 2**20
_MOST_RANGE_ROWS = 100_000
# The number of a row group, or rows that the driver has read.
_RowRange: TypeAlias = int | pa.RecordBatch


def open_parquet(url: str, encoding: str, reading: FileReading) -> CorpusFile:
    """Open a Parquet file. Its strings are always UTF-8, so `encoding` has no effect."""
    with _parquet_file(url) as file:
        class_names = class_names_in(file.schema_arrow)
    row_ranges = Ranges(partial(_cut, url), partial(_parse, url, class_names))
    return open_batches(url, reading, class_names, partial(_batches, url), row_ranges)


FORMAT = Format("parquet", "A Parquet table with a column of text", open_parquet, (".parquet", ".pq"), is_table=True)


@contextmanager
def _parquet_file(url: str) -> Iterator[pq.ParquetFile]:
    """Open a Parquet file. Raises InputError if it is damaged, also while the caller reads it."""
    with opened(url, None) as file, explaining(url):
        yield pq.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)


def _batches(url: str) -> Iterator[pa.RecordBatch]:
    with _parquet_file(url) as file:
        yield from file.iter_batches(BATCH_ROWS)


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
    return Parsed(numbered_rows(url, class_names, table.to_batches(), first_line), table.num_rows)
