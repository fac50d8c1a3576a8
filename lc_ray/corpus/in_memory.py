"""Tables that are given in Python: a DataFrame, an Arrow table, a dict of columns, or a Hugging Face data set."""

import hashlib
import uuid
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import pyarrow as pa

from lc_ray.corpus.arrow_rows import BATCH_ROWS, class_names_in, open_batches
from lc_ray.corpus.readers import CorpusFile, FileReading
from lc_ray.errors import InputError


def tables_in(corpus: Any) -> dict[str, Any]:
    """Find the tables that an object is or holds, by the names of their sources. Any other object has none."""
    if isinstance(corpus, Mapping) and corpus and all(map(_is_table, corpus.values())):
        return {f"<{split}>": table for split, table in corpus.items()}
    return {"<table>": corpus} if _is_table(corpus) or isinstance(corpus, Mapping) else {}


def open_in_memory(table: Any, name: str, reading: FileReading) -> tuple[CorpusFile, str]:
    """Open one of `tables_in`'s tables as a corpus, and give a digest of what it holds.

    A data set that is streamed could be hashed only by fetching it twice, so its digest is new each time.
    """
    if _is_data_set(table):
        read_batches = partial(_batches_of_data_set, table)
        class_names = class_names_in(table.features.arrow_schema) if table.features else {}
    else:
        converted = _as_arrow(table)
        read_batches = partial(converted.to_batches)
        class_names = class_names_in(converted.schema)
    file = open_batches(name, reading, class_names, read_batches)
    if _is_data_set(table) and not hasattr(table, "__len__"):
        return file, uuid.uuid4().hex
    content = hashlib.sha256()
    for batch in read_batches():
        content.update(repr(batch.schema.names).encode())
        # A batch's own bytes leave out the names of its categories.
        plain = [column.dictionary_decode() if pa.types.is_dictionary(column.type) else column for column in batch]
        content.update(pa.record_batch(plain, batch.schema.names).serialize())
    return file, content.hexdigest()


def _is_data_set(value: Any) -> bool:
    return hasattr(value, "with_format") and hasattr(value, "features")


def _is_table(value: Any) -> bool:
    return _is_data_set(value) or hasattr(value, "columns")


def _batches_of_data_set(data_set: Any) -> Iterator[pa.RecordBatch]:
    for table in data_set.with_format("arrow").iter(BATCH_ROWS):
        yield from table.to_batches()


def _as_arrow(table: Any) -> pa.Table:
    try:
        return pa.table(dict(table) if isinstance(table, Mapping) else table)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(
            f"The corpus can't be read as a table: {error}. Give each column values of one type."
        ) from None
