"""Parquet: a table with a column of text, or a column of lists of words."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from lc_ray.corpus.formats import Format
from lc_ray.corpus.readers import CorpusFile, Reading
from lc_ray.corpus.tabular import Row, cells_by_name, open_table
from lc_ray.corpus.text import opened
from lc_ray.errors import InputError

_BATCH_ROWS = 256


def open_parquet(url: str, encoding: str, reading: Reading) -> CorpusFile:
    """Open a Parquet file. Its strings are always UTF-8, so `encoding` has no effect."""
    return open_table(url, reading, lambda _: _rows(url))


FORMAT = Format("parquet", "A Parquet table with a column of text", open_parquet, suffixes=(".parquet",))


def _rows(url: str) -> Iterator[Row]:
    with opened(url, None) as file:
        try:
            table = pq.ParquetFile(file)
            number = 0
            for batch in table.iter_batches(_BATCH_ROWS):
                for row in batch.to_pylist():
                    number += 1
                    yield number, cells_by_name(row)
        except (pa.ArrowException, OverflowError) as error:
            raise InputError(f"{url} is not a whole Parquet file, or has a value out of range: {error}") from None
