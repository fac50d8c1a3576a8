"""What the readers of all the `formats` share: `CorpusFile`, which gives blocks of sentences, and its settings."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lc_ray.corpus import packaging, prose
from lc_ray.corpus.delimited import SEVERAL_LINES
from lc_ray.corpus.documents import STRETCH, with_stretches
from lc_ray.corpus.text import LONGEST_LINE, LONGEST_WORD, SKIP_REMEDY, TOO_LONG, composed
from lc_ray.corpus.words import ENGLISH, UNICODE, UNSPACED, WORDS
from lc_ray.corpus.written import WITH_SPACING, with_spacing
from lc_ray.errors import InputError
from lc_ray.urls import redacted

# A sentence always has `line` and `text`. It has `words` if its format has split them already. Any other column has
# one value for the sentence, or a list with one for each word.
Sentence = dict[str, Any]

BLOCK_SENTENCES = 10_000
BLOCK_CHARACTERS = 8_000_000
# This matches the line of a sentence's first word in CoNLL-U, which other formats must not take for their own.
_CONLLU_ROW = re.compile(r"1(-\d+)?(\t[^\t]+){9}$")

# A reader counts what it leaves out under these names, and the user gets a note for each count.
NO_TEXT = "no_text"
OTHER_KEYS = "other_keys"
BLANK_WORD = "blank_word"
REPLACED = "replaced"
NOTES = {
    TOO_LONG: f"{{:,}} line(s) were skipped for being over {LONGEST_LINE:,} characters, or having a word of over "
    f"{LONGEST_WORD:,}.",
    NO_TEXT: "{:,} row(s) have no text, and were skipped.",
    OTHER_KEYS: "{:,} row(s) have a value in a column that the file's first rows lack. It is left out.",
    REPLACED: "{:,} cell(s) hold a NUL or half of a surrogate pair, each of which is read as U+FFFD.",
    BLANK_WORD: "{:,} word(s) are only blank space, and were left out with their tags.",
    SEVERAL_LINES: "{:,} row(s) of TSV have a quoted cell of several lines. With --quoting none, each line is a row.",
}


@dataclass(frozen=True)
class FileReading:
    """The settings that say how a corpus is read, apart from its encoding."""

    text_column: str | None = None
    split_sentences: bool = False
    skip_long_lines: bool = False
    language: str = ENGLISH
    splitter: str = UNICODE  # the value of --word-splitter, which also says where sentences end
    read_as: str | None = None
    quoting: str = "auto"
    # These two matter only to tables, which put what follows from them in their own keys.
    as_written: bool = False
    prefers_messages: bool = False  # whether conversations are read where a table has other text too
    keeps_documents: bool = False  # whether each sentence has its `documents.STRETCH`

    @property
    def key(self) -> dict[str, Any]:
        """The part of a stage's key that these settings make. A setting that has no effect is None."""
        return {
            "text_column": self.text_column,
            "sentences_in": self.language if self.split_sentences else None,
            "splitter": UNICODE if self.split_sentences and self.splitter == UNICODE else None,
            "skip_long_lines": self.skip_long_lines or None,
            "read_as": self.read_as,
            "quoting": None if self.quoting == "auto" else self.quoting,
            "documents": self.keeps_documents or None,
        }

    def skipped_lines(self, tally: Counter[str]) -> Counter[str] | None:
        """Choose the `skipped` argument of `read_lines`: the tally if long lines are skipped, or else None."""
        return tally if self.skip_long_lines else None


DEFAULT_READING = FileReading()


class Parsed(NamedTuple):
    """What one range of a file holds."""

    items: Iterable[Any]  # its sentences, or a table's rows
    lines: int  # how many lines or rows it takes up


@dataclass(frozen=True)
class Ranges:
    """How to read a large file in ranges, side by side.

    Attributes:
        cut: Yields the ranges in order. Raises NoRangesError if it turns out that the file has none.
        parse: Takes a range, the number of its first line, and a tally as for `CorpusFile.sentences`.
    """

    cut: Callable[[], Iterator[Any]]
    parse: Callable[[Any, int, Counter[str]], Parsed]


@dataclass(frozen=True)
class CorpusFile:
    """A corpus file that is ready to be read.

    Attributes:
        name: The file's path or URL.
        reading: The settings that it is read with.
        sentences: Reads the sentences from the start, and counts what it leaves out in the tally that it is given.
        columns: The type of each column that the sentences have besides their text.
        companion: A second file that is read with this one, such as its labels.
        text_column: The column of a table that holds the text.
        guessed_column: The column of a table that was taken for the text, if its name didn't say so.
        notes: What the user should know of how the file is read.
        key: What the reader found out that changes the sentences. It is part of the stage's key, so that a run doesn't
            reuse a reading that was made without it.
        ranges: How to read the file in ranges, if its format has a way.
        file_format: The name of the format that it is read as.
    """

    name: str
    reading: FileReading
    sentences: Callable[[Counter[str]], Iterable[Sentence]]
    columns: dict[str, pa.DataType] = field(default_factory=dict)
    companion: str | None = None
    guessed_column: str | None = None
    notes: tuple[str, ...] = ()
    key: dict[str, Any] = field(default_factory=dict)
    ranges: Ranges | None = None
    text_column: str | None = None
    file_format: str = "text"

    def check_is_prose(self) -> list[Sentence]:
        """Return the first sentences. Refuse the file if they look like records or markup, unless --read-as is set."""
        first = list(islice(self.sentences(Counter()), packaging.LOOK_AHEAD))
        if not self.reading.read_as:
            packaging.check_is_prose([sentence["text"] for sentence in first], redacted(self.name), self.file_format)
        return first

    def blocks(self, tally: Counter[str]) -> Iterator[pa.Table]:
        """Read the file as tables of bounded size, and count in `tally` what is left out."""
        rows: list[Sentence] = []
        characters = 0
        for sentence in self._kept(self.sentences(tally), tally):
            rows.append(sentence)
            characters += _characters(sentence)
            if len(rows) == BLOCK_SENTENCES or characters >= BLOCK_CHARACTERS:
                yield self._block(rows)
                rows = []
                characters = 0
        if rows:
            yield self._block(rows)

    def as_table(self, sentences: Iterable[Sentence], tally: Counter[str]) -> tuple[pa.Table, np.ndarray]:
        """Put a range's sentences in one table. Also return the characters that each adds to a block."""
        rows = list(self._kept(sentences, tally))
        return self._block(rows), np.array([_characters(sentence) for sentence in rows], np.int64)

    def as_one_block(self, sentences: Iterable[Sentence], tally: Counter[str]) -> pa.Table:
        """Do as `as_table` does, without counting characters."""
        return self._block(list(self._kept(sentences, tally)))

    def _kept(self, sentences: Iterable[Sentence], tally: Counter[str]) -> Iterator[Sentence]:
        for sentence in sentences:
            if len(sentence["text"]) > LONGEST_WORD and self._must_skip(sentence):
                tally[TOO_LONG] += 1
            else:
                yield sentence

    def _block(self, rows: list[Sentence]) -> pa.Table:
        schema = pa.schema({"line": pa.int64(), "text": pa.string(), "words": WORDS, **self.columns})
        if self.reading.keeps_documents:
            schema = schema.append(pa.field(STRETCH, pa.string()))
        source = pa.repeat(redacted(self.name), len(rows))
        return pa.Table.from_pylist(rows, schema).add_column(0, "source", source)

    def _must_skip(self, sentence: Sentence) -> bool:
        """Tell whether a sentence or one of its words is too long. That is an error unless such lines are skipped."""
        text = sentence["text"]
        if len(text) > LONGEST_LINE:
            problem = f"is over {LONGEST_LINE:,} characters long"
        elif _longest_word(text) > LONGEST_WORD:
            problem = f"has a word of over {LONGEST_WORD:,} characters"
        else:
            return False
        if not self.reading.skip_long_lines:
            raise InputError(f"{self.name}, line {sentence['line']} {problem}. {SKIP_REMEDY}")
        return True


def _characters(sentence: Sentence) -> int:
    characters = 0
    for cell in sentence.values():
        if isinstance(cell, str):
            characters += len(cell)
    return characters


def _longest_word(text: str) -> int:
    # Chinese, Thai and others are written without spaces, so a long run of their characters is not one word.
    words = UNSPACED.sub(" ", text).split()
    return max(map(len, words), default=0)


def open_list(
    sentences: Sequence[str | Sequence[str]], source: str, reading: FileReading = DEFAULT_READING
) -> CorpusFile:
    """Open sentences that were given in Python, each a string or a list of words, as a file called `source`."""
    has_spacing = any(isinstance(item, str) and item != " ".join(item.split()) for item in sentences)
    keeps_spacing = has_spacing and reading.as_written and not reading.split_sentences
    return CorpusFile(
        source,
        reading,
        lambda _: split_if_asked(_listed_sentences(sentences, source, reading), reading),
        {WITH_SPACING: pa.string()} if keeps_spacing else {},
        key={"keeps_spacing": keeps_spacing or None},
    )


def read_list(sentences: Sequence[str | Sequence[str]], source: str) -> Iterator[pa.Table]:
    """Turn sentences that were given in Python into blocks, which also say how each was written."""
    return open_list(sentences, source, FileReading(as_written=True)).blocks(Counter())


def check_is_not_conllu(line: str, where: str) -> None:
    """Refuse a line of CoNLL-U in a file that is read as another format. `where` names the place in the error."""
    if _CONLLU_ROW.match(line):
        raise InputError(f"{where} looks like CoNLL-U. Give --read-as conllu, or end the file's name in .conllu.")


def sentence_per_line(
    lines: Iterable[tuple[int, str]], source: str, reading: FileReading = DEFAULT_READING
) -> Iterator[Sentence]:
    """Make a sentence of each numbered line that isn't blank."""
    for number, line in lines:
        if "\t" in line:
            check_is_not_conllu(line, f"{source}, line {number}")
        text = " ".join(line.split())
        if text and text != line and reading.keeps_documents:
            yield {"line": number, "text": text, STRETCH: line}
        elif text:
            yield {"line": number, "text": text}


def split_if_asked(rows: Iterable[Sentence], reading: FileReading) -> Iterator[Sentence]:
    """Apply --split-sentences to each row that isn't split into words. Its sentences share its other columns."""
    for row in rows:
        if reading.split_sentences and row.get("words") is None:
            yield from _sentences_of(row, reading)
        else:
            yield row


def _sentences_of(row: Sentence, reading: FileReading) -> list[Sentence]:
    """Split one row. Its `STRETCH`, if it has one, is its text with the line breaks, which may end sentences."""
    document = row.pop(STRETCH, None) or row["text"]
    text = composed(document) if reading.splitter == UNICODE else row["text"]
    found = prose.sentences_in(text, reading.language, reading.splitter)
    sentences = [row | {"text": " ".join(sentence.split())} for _, sentence in found]
    return with_stretches(sentences, document) if reading.keeps_documents else sentences


def _listed_sentences(
    sentences: Sequence[str | Sequence[str]], source: str, reading: FileReading
) -> Iterator[Sentence]:
    for number, item in enumerate(sentences, 1):
        if isinstance(item, str):
            for sentence in sentence_per_line([(number, composed(item))], source):
                if (reading.keeps_documents or reading.split_sentences) and item != sentence["text"]:
                    sentence[STRETCH] = item
                yield sentence | {WITH_SPACING: with_spacing(composed(item))}
        elif isinstance(item, list | tuple) and all(isinstance(word, str) for word in item):
            words = [composed(word) for word in item]
            if words:
                yield {"line": number, "text": " ".join(words), "words": words}
        else:
            raise InputError(f"Sentence {number} is {item!r:.60}. Give a string or a list of words.")
