"""Arrow and Feather, which is also how Hugging Face `datasets` saves a data set to a disk."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial

import pyarrow as pa

from lc_ray.corpus.arrow_rows import ARROW_SUFFIXES, arrow_batches, class_names_in, explaining, open_batches
from lc_ray.corpus.formats import Format
from lc_ray.corpus.readers import CorpusFile, FileReading
from lc_ray.corpus.text import opened


def open_arrow(url: str, encoding: str, reading: FileReading) -> CorpusFile:
    """Open an Arrow file. Its strings are always UTF-8, so `encoding` has no effect."""
    with closing(_batches(url)) as batches:  # type: ignore[type-var]
        first = next(batches, None)
    class_names = {} if first is None else class_names_in(first.schema)
    return open_batches(url, reading, class_names, partial(_batches, url))


FORMAT = Format("arrow", "An Arrow or Feather table with a column of text", open_arrow, ARROW_SUFFIXES, is_table=True)


def _batches(url: str) -> Iterator[pa.RecordBatch]:
    with opened(url, None) as file, explaining(url):
        yield from arrow_batches(file)
