"""The rows of a table of Arrow's types, whether it comes from Parquet, from an Arrow file or from Python."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import IO, Any

import pyarrow as pa

from lc_ray.corpus.readers import CorpusFile, FileReading, Ranges
from lc_ray.corpus.tabular import Row, cells_by_name, open_table
from lc_ray.errors import InputError

# So many rows at a time are turned into Python's values.
BATCH_ROWS = 256
ARROW_SUFFIXES = (".arrow", ".feather", ".ipc", ".arrows")


def open_batches(
    url: str,
    reading: FileReading,
    class_names: dict[str, list[str]],
    read_batches: Callable[[], Iterable[pa.RecordBatch]],
    row_ranges: Ranges | None = None,
) -> CorpusFile:
    """Open a table as a corpus. `read_batches` reads it from its start, and `class_names` is `class_names_in`'s."""

    def rows(_: Counter[str]) -> Iterator[Row]:
        return numbered_rows(url, class_names, read_batches(), 1)

    corpus_file = open_table(url, reading, rows, row_ranges=row_ranges, pads_with_nulls=True)
    return replace(corpus_file, key=corpus_file.key | {"class_names": class_names or None})


def arrow_batches(file: IO[bytes]) -> Iterator[pa.RecordBatch]:
    """Read Arrow's file form or its stream form. Hugging Face datasets saves the latter under the same suffix."""
    is_file_form = file.read(6) == b"ARROW1"
    file.seek(0)
    if not is_file_form:
        return iter(pa.ipc.open_stream(file))
    reader = pa.ipc.open_file(file)
    return map(reader.get_batch, range(reader.num_record_batches))


@contextmanager
def explaining(url: str) -> Iterator[None]:
    """Turn Arrow's failure to read a file into an InputError."""
    try:
        yield
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(
            f"{url} is not a whole Parquet file or Arrow file, or has a value out of range: {error}"
        ) from None


def numbered_rows(
    url: str, class_names: dict[str, list[str]], batches: Iterable[pa.RecordBatch], first_line: int
) -> Iterator[Row]:
    """Yield each row's number and its cells, with the classes' names in place of their numbers."""
    with explaining(url):
        small = (batch.slice(start, BATCH_ROWS) for batch in batches for start in range(0, len(batch), BATCH_ROWS))
        for number, row in enumerate((row for batch in small for row in batch.to_pylist()), first_line):
            for column, names in class_names.items():
                cell = row[column]
                where = f"{url}, line {number}: {column}"
                row[column] = _named(cell, names, where) if isinstance(cell, list) else _named([cell], names, where)[0]
            yield number, cells_by_name(row)


def class_names_in(schema: pa.Schema) -> dict[str, list[str]]:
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
