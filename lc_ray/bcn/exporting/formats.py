"""Turning instances and their sentences into the content of a file, in each of the formats."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lc_ray.labels.consolidated import Naming

NO_LABEL = "N/A"
_BATCH_ROWS = 4096
# Parquet spells values out once a column's dictionary is larger than this, which would copy each sentence many times.
_DICTIONARY_BYTES = 2**28


class Rows(NamedTuple):
    """Instances, and their sentences. A sentence is held once, however many instances it has.

    Attributes:
        instances: The columns that an instance has, in order of `sentence_id`.
        sentences: The columns that a sentence has. Each sentence has an instance.
        sentence: Each instance's row in `sentences`.
    """

    instances: pa.Table
    sentences: pa.Table
    sentence: np.ndarray

    def by_sentence(self) -> pa.Table:
        """Make a table with a row for each sentence, in which each column of the instances becomes a list."""
        edges = np.searchsorted(self.sentence, np.arange(len(self.sentences) + 1)).astype(np.int32)
        columns = {"sentence_id": self.instances["sentence_id"].take(edges[:-1])}
        for name in self.instances.drop_columns("sentence_id").column_names:
            columns[name] = pa.ListArray.from_arrays(edges, self.instances[name].combine_chunks())
        return _beside(pa.table(columns), self.sentences)


def as_parquet(rows: Rows, by_sentence: bool) -> bytes:
    """Format the rows as a Parquet file, with a row for each instance or for each sentence."""
    if by_sentence:
        table = rows.by_sentence()
    else:
        table = _beside(rows.instances, _with_numbered_words(rows.sentences).take(rows.sentence))
    sink = pa.BufferOutputStream()
    flat = [field.name for field in table.schema if not pa.types.is_nested(field.type)]
    # Without Arrow's own schema in the file, readers get the numbered words back as plain strings.
    pq.write_table(
        table,
        sink,
        compression="zstd",
        write_statistics=flat,
        store_schema=False,
        dictionary_pagesize_limit=_DICTIONARY_BYTES,
    )
    return sink.getvalue().to_pybytes()


def as_jsonl(rows: Rows, by_sentence: bool) -> bytes:
    """Format the rows as JSON, one on each line. It is escaped to ASCII, since some readers end a line at U+2028."""
    if by_sentence:
        return b"".join(json.dumps(row).encode() + b"\n" for row in _as_dicts(rows.by_sentence()))
    # A sentence is encoded once. A line is an instance's object without its "}", and its sentence's without its "{".
    endings = [json.dumps(row)[1:].encode() for row in _as_dicts(rows.sentences)]
    lines = zip(_as_dicts(rows.instances), rows.sentence.tolist(), strict=True)
    return b"".join(b"%s, %s\n" % (json.dumps(row)[:-1].encode(), endings[sentence]) for row, sentence in lines)


def as_parallel(rows: Rows, namings: Sequence[Naming]) -> tuple[bytes, bytes]:
    """Format the rows as a file of words and a file of labels, which match line by line and word by word.

    Each sentence that holds an instance gets a line. Its other words get NO_LABEL.
    """
    words = _with_numbered_words(rows.sentences)["words"].combine_chunks()
    spellings = pa.array([_one_word(word) for word in words.values.dictionary.to_pylist()], pa.string())
    labels = pa.array([*("|||".join(map(_one_word, naming.labels)) for naming in namings), NO_LABEL])
    label_of_word = np.full(len(words.values), len(namings))
    places = words.offsets.to_numpy()[rows.sentence] + rows.instances["position"].to_numpy()
    label_of_word[places] = rows.instances["concept"].to_numpy()

    def as_lines(items: pa.Array) -> bytes:
        lines = pc.binary_join(pa.ListArray.from_arrays(words.offsets, items), " ")
        return "".join(f"{line}\n" for line in lines.to_pylist()).encode()

    return as_lines(spellings.take(words.values.indices)), as_lines(labels.take(label_of_word))


def _with_numbered_words(sentences: pa.Table) -> pa.Table:
    """Replace the sentences' words, if they have any, by numbers into a dictionary. Those are cheap to repeat."""
    if "words" not in sentences.column_names:
        return sentences
    words = sentences["words"].combine_chunks()
    numbered = pa.ListArray.from_arrays(words.offsets, words.values.dictionary_encode())
    return sentences.set_column(sentences.column_names.index("words"), "words", numbered)


def _beside(left: pa.Table, right: pa.Table) -> pa.Table:
    return pa.table(left.columns + right.columns, names=left.column_names + right.column_names)


def _as_dicts(table: pa.Table) -> Iterator[dict[str, Any]]:
    for batch in table.to_batches(_BATCH_ROWS):
        yield from batch.to_pylist()


def _one_word(text: str) -> str:
    """Replace white space, or an empty text, by an underscore, so that splitting a line at spaces keeps it whole."""
    return re.sub(r"\s+", "_", text) or "_"
