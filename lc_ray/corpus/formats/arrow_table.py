"""Arrow and Feather, which is also how Hugging Face `datasets` saves a data set to a disk."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from functools import partial

import pyarrow as pa

from lc_ray.corpus import ranges
from lc_ray.corpus.arrow_rows import (
    ARROW_SUFFIXES,
    BATCH_ROWS,
    arrow_batches,
    class_names_in,
    explaining,
    numbered_rows,
    open_batches,
)
from lc_ray.corpus.formats import Format
from lc_ray.corpus.readers import CorpusFile, FileReading, Parsed, Ranges
from lc_ray.corpus.text import opened


def open_arrow(url: str, encoding: str, reading: FileReading) -> CorpusFile:
    """Open an Arrow file. Its strings are always UTF-8, so `encoding` has no effect."""
    with closing(_batches(url)) as batches:  # type: ignore[type-var]
        first = next(batches, None)
    class_names = {} if first is None else class_names_in(first.schema)
    row_ranges = Ranges(partial(_cut, url), partial(_parse, url, class_names))
    return open_batches(url, reading, class_names, partial(_batches, url), row_ranges)


FORMAT = Format("arrow", "An Arrow or Feather table with a column of text", open_arrow, ARROW_SUFFIXES, is_table=True)


def _batches(url: str) -> Iterator[pa.RecordBatch]:
    with opened(url, None) as file, explaining(url):
        yield from arrow_batches(file)


def _cut(url: str) -> Iterator[list[pa.RecordBatch]]:
    # A slice would take its whole batch along to the worker, so it is copied.
    slices = (batch[row : row + BATCH_ROWS] for batch in _batches(url) for row in range(0, len(batch), BATCH_ROWS))
    return ranges.grouped((pa.concat_batches([rows]) for rows in slices), lambda rows: rows.nbytes)


def _parse(
    url: str, class_names: dict[str, list[str]], batches: list[pa.RecordBatch], first_line: int, _: Counter[str]
) -> Parsed:
    return Parsed(numbered_rows(url, class_names, batches, first_line), sum(map(len, batches)))
