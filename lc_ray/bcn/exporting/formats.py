"""Writing instances and their sentences to an open file, in each of the formats."""

import json
import re
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lc_ray.bcn.exporting.contexts import Contexts

NO_LABEL = "N/A"
# Rows of instances are made and written in pieces whose contexts have about this many words in all.
PIECE_WORDS = 2**21
_BATCH_ROWS = 4096
# Parquet spells values out once a column's dictionary is larger than this, which would copy each sentence many times.
_DICTIONARY_BYTES = 2**28


class Rows(NamedTuple):
    """Instances, and their sentences. A sentence is held once, however many instances it has.

    Attributes:
        instances: The columns that an instance has, in order of `sentence_id`.
        sentences: The columns that a sentence has: `words` or those that stand for the text, and its document's. Each
            sentence has an instance.
        sentence: Each instance's row in `sentences`.
        group: The column of ids that tells the rows of `sentences` apart. With "document_id" those are documents.
    """

    instances: pa.Table
    sentences: pa.Table
    sentence: np.ndarray
    group: str = "sentence_id"

    def by_sentence(self) -> pa.Table:
        """Make a table with a row for each sentence, in which each column of the instances becomes a list."""
        edges = np.searchsorted(self.sentence, np.arange(len(self.sentences) + 1)).astype(np.int32)
        shared = [name for name in dict.fromkeys([self.group, "document_id"]) if name in self.instances.column_names]
        columns = {name: self.instances[name].take(edges[:-1]) for name in shared}
        for name in self.instances.drop_columns(shared).column_names:
            columns[name] = pa.ListArray.from_arrays(edges, self.instances[name].combine_chunks())
        return _beside(pa.table(columns), self.sentences)

    def by_instance(self) -> Iterator[pa.Table]:
        """Yield a row for each instance, in pieces of a bounded size. The words in them are dictionary-encoded."""
        if "words" not in self.sentences.column_names:
            yield _beside(self.instances, self.sentences.take(self.sentence))
            return
        contexts = Contexts.of(self.sentences["words"], self.sentence, self.instances)
        others = {name: self.sentences[name].combine_chunks().dictionary_encode() for name in self._others}
        for piece in self._pieces(contexts):
            rows = contexts.beside(self.instances, piece).append_column("words", contexts.words(piece))
            for name, column in others.items():
                rows = rows.append_column(name, column.take(self.sentence[piece]))
            yield rows

    @property
    def _others(self) -> list[str]:
        """The names of the sentences' columns, but for `words`."""
        return [name for name in self.sentences.column_names if name != "words"]

    def json_lines(self) -> Iterator[bytes]:
        """Yield a line of JSON for each instance. What the instances of a sentence share is encoded once."""
        instances = self.instances
        # Each of these has some keys with their values, for every instance.
        shared = []
        if "words" in self.sentences.column_names:
            contexts = Contexts.of(self.sentences["words"], self.sentence, self.instances)
            instances = contexts.beside(self.instances, slice(0, len(self.instances)))
            shared.append(b'"words": %s' % words for words in contexts.as_json())
        if self._others:
            of_sentence = [json.dumps(row)[1:-1].encode() for row in _as_dicts(self.sentences.select(self._others))]
            shared.append(of_sentence[sentence] for sentence in self.sentence.tolist())
        for row, *endings in zip(_as_dicts(instances), *shared, strict=True):
            yield b"%s, %s}\n" % (json.dumps(row)[:-1].encode(), b", ".join(endings))

    def _pieces(self, contexts: Contexts) -> list[slice]:
        """Divide the instances into runs whose contexts have about PIECE_WORDS words."""
        words_before = np.cumsum(contexts.length) - contexts.length
        _, starts = np.unique(words_before // PIECE_WORDS, return_index=True)
        return [slice(start, stop) for start, stop in pairwise([*starts.tolist(), len(self.instances)])]


def write_parquet(rows: Rows, by_sentence: bool, file: IO[bytes]) -> None:
    """Write the rows as Parquet, with a row for each instance or for each sentence."""
    tables = iter([rows.by_sentence()]) if by_sentence else rows.by_instance()
    first = next(tables)
    flat = [field.name for field in first.schema if not pa.types.is_nested(field.type)]
    # Without Arrow's own schema in the file, readers get the dictionary-encoded words back as plain strings.
    with pq.ParquetWriter(
        file,
        first.schema,
        compression="zstd",
        write_statistics=flat,
        store_schema=False,
        dictionary_pagesize_limit=_DICTIONARY_BYTES,
    ) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def write_table_as_jsonl(table: pa.Table, file: IO[bytes]) -> None:
    """Write a table as JSON, a row on each line. It is escaped to ASCII, since some readers end a line at U+2028."""
    file.writelines(json.dumps(row).encode() + b"\n" for row in _as_dicts(table))


def write_jsonl(rows: Rows, by_sentence: bool, file: IO[bytes]) -> None:
    """Write the rows as JSON, with a line for each instance or for each sentence."""
    if by_sentence:
        write_table_as_jsonl(rows.by_sentence(), file)
    else:
        file.writelines(rows.json_lines())


def write_words(rows: Rows, file: IO[bytes]) -> None:
    """Write the first of two parallel files, which has a line of words for each sentence that holds an instance."""
    words = rows.sentences["words"].combine_chunks()
    _write_lines(words.offsets, _as_single_words(words.values), file)


def write_labels(rows: Rows, file: IO[bytes]) -> None:
    """Write the file that matches that of `write_words` word by word. A word that is no instance gets NO_LABEL."""
    words = rows.sentences["words"].combine_chunks()
    lists = rows.instances["labels"].combine_chunks()
    joined = pc.binary_join(pa.ListArray.from_arrays(lists.offsets, _as_single_words(lists.values)), "|||")
    labels = pa.concat_arrays([joined, pa.array([NO_LABEL])])
    label_of_word = np.full(len(words.values), len(joined))
    places = words.offsets.to_numpy()[rows.sentence] + rows.instances["position"].to_numpy()
    label_of_word[places] = np.arange(len(joined))
    _write_lines(words.offsets, labels.take(label_of_word), file)


def _write_lines(offsets: pa.Array, items: pa.Array, file: IO[bytes]) -> None:
    """Write a line for each run of items between two offsets."""
    lines = pc.binary_join(pa.ListArray.from_arrays(offsets, items), " ")
    file.writelines(f"{line}\n".encode() for line in lines.to_pylist())


def _beside(left: pa.Table, right: pa.Table) -> pa.Table:
    return pa.table(left.columns + right.columns, names=left.column_names + right.column_names)


def _as_dicts(table: pa.Table) -> Iterator[dict[str, Any]]:
    for batch in table.to_batches(_BATCH_ROWS):
        yield from batch.to_pylist()


def _as_single_words(texts: pa.Array) -> pa.Array:
    """Replace white space, or an empty text, by an underscore, so that splitting a line at spaces keeps each whole."""
    numbered = texts.dictionary_encode()
    spellings = [re.sub(r"\s+", "_", text) or "_" for text in numbered.dictionary.to_pylist()]
    return pa.array(spellings, pa.string()).take(numbered.indices)
