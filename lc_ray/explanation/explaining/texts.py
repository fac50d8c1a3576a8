"""Reading the texts to explain, and splitting them by the run's reading."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from lc_ray.corpus.chat import MESSAGES
from lc_ray.corpus.delimited import column_key
from lc_ray.corpus.formats import file_suffixes
from lc_ray.corpus.in_memory import tables_in
from lc_ray.corpus.pairs import Partner, pair_note, paired
from lc_ray.corpus.readers import NOTES, CorpusFile, read_list
from lc_ray.corpus.sample import text_hashes
from lc_ray.corpus.text import composed
from lc_ray.corpus.words import WORDS
from lc_ray.corpus.written import WITH_SPACING
from lc_ray.encode.pieces import MASK
from lc_ray.encode.reading import Reading
from lc_ray.encode.tasks import Task
from lc_ray.errors import InputError
from lc_ray.explanation.blanks import BLANK, with_one_blank
from lc_ray.explanation.settings import ExplainSettings
from lc_ray.explanation.subject import Subject
from lc_ray.run.tables import concat
from lc_ray.stages.sources import Corpus, Files
from lc_ray.urls import is_url

MOST_TEXTS = 100_000
# This stands for the blank while a text is split. Splitting never cuts a word of plain letters.
_PLACEHOLDER = "lcrayblank"
# The second text of a pair that was typed is put in this column.
_SECOND = Partner("second text", comes_first=False)


@dataclass(frozen=True)
class Texts:
    """Texts with their `source`, `line`, `text`, `words` and other columns, and notes on how they were read.

    `class_names` has the names that the files record for the classes of some columns, in the order of their numbers.
    """

    table: pa.Table
    notes: list[str]
    class_names: dict[str, list[str]]


def is_one_text(given: Any) -> bool:
    """Tell a text from a corpus. A string is a text unless it exists, or is plainly meant as a file."""
    if not isinstance(given, str):
        return False
    is_one_word = len(given.split()) == 1
    if is_one_word and (given.lower().endswith(file_suffixes()) or is_url(given)):
        return False
    # Unlike Path, os.path takes a string that is too long for a name. A folder must be spelled with a slash.
    is_folder = "/" in given and os.path.isdir(given)  # noqa: PTH112
    return not (os.path.isfile(given) or is_folder)  # noqa: PTH113


def one_text(subject: Subject, text: str, pretokenized: bool | None, pair: str | None = None) -> pa.Table:
    """Split a typed text and any second one into words, as a table of one row. Raises InputError if it has none."""
    if MASK in text + (pair or ""):
        raise InputError("The text holds a NUL, which is no character of text. Remove it.")
    for block in read_list([text], "The text"):
        if pair is None:
            return subject.reading.as_user_turns(
                _split(subject, subject.reading.for_typed_text, block, pretokenized, [])
            )
        subject.require_pairs("--pair")
        if not pair.strip():
            raise InputError("--pair is empty. Give the second text, or leave the flag out.")
        block = block.append_column(_SECOND.column, [[composed(pair)]])
        return _split(subject, subject.reading.for_typed_text, block, pretokenized, [_SECOND])
    raise InputError("The text is empty. Give a sentence, or a file of them.")


def read_texts(subject: Subject, corpus: Corpus, settings: ExplainSettings) -> Texts:
    """Read a corpus, or its --sample, into memory. Raises InputError if it is empty or has too many texts."""
    reading = subject.reading
    corpus, seconds = _apart(corpus)
    # The sources are only read. Nothing is stored in the run's folder.
    sources = subject.sources(subject.stored.folder, corpus, settings)
    partners = subject.partners(sources, settings.text_column, settings.pair_column)
    if seconds:
        subject.require_pairs("A list of pairs")
    files = [source.file for source in sources if source.file]
    for file in files:
        file.check_is_prose()
    left_out: Counter[str] = Counter()
    total = 0

    def blocks() -> Iterator[pa.Table]:
        nonlocal total
        for file in files:
            for block in file.blocks(left_out):
                total += len(block)
                if min(total, settings.sample or total) > MOST_TEXTS:
                    raise InputError(f"At most {MOST_TEXTS:,} texts are explained at once. Give a lower --sample.")
                of_rows = [seconds[line - 1] for line in block["line"].to_pylist()] if seconds else None
                yield reading.with_language_codes(block.append_column(_SECOND.column, [of_rows]) if of_rows else block)

    kept = None
    for block in blocks():
        kept = _sampled(concat([kept, block]) if kept else block, settings)
    if kept is None:
        raise InputError(f"The corpus ({sources[0].name}) is empty. Give a text, or a file with one a line.")
    notes = [NOTES[reason].format(count) for reason, count in left_out.items() if count]
    notes += dict.fromkeys(note for file in files for note in file.notes)
    if partners:
        notes.append(pair_note(partners))
    for column in {file.guessed_column for file in files if file.guessed_column}:
        notes.append(f"The text was taken from the column {column}. --text-column names another.")
    if len(kept) < total:
        notes.append(f"A sample of {len(kept):,} of the {total:,} texts is explained.")
    table = _split(subject, reading, kept, settings.pretokenized, [_SECOND] if seconds else partners)
    return Texts(table, notes, _class_names(files))


def _apart(corpus: Corpus) -> tuple[Corpus, list[str]]:
    """Take a list of pairs apart into its first and its second texts. Any other corpus has no second texts.

    Two strings are a sentence of two words unless some have spaces, which no word has.
    """
    if isinstance(corpus, str | os.PathLike | Files) or tables_in(corpus):
        return corpus, []
    items: list[Any] = list(corpus)
    pairs = [item for item in items if isinstance(item, list | tuple) and [type(text) for text in item] == [str, str]]
    if len(pairs) < len(items) or all(len(text.split()) < 2 for pair in pairs for text in pair):
        return items, []
    return [first for first, _ in pairs], [composed(second) for _, second in pairs]


def _class_names(files: list[CorpusFile]) -> dict[str, list[str]]:
    """Gather the names that files record for their columns' classes. A column that they number differently has none."""
    found: dict[str, list[str]] = {}
    for file in files:
        for column, names in (file.key.get("class_names") or {}).items():
            found[column_key(column)] = names if found.get(column_key(column), names) == names else []
    return found


def _sampled(table: pa.Table, settings: ExplainSettings) -> pa.Table:
    """Keep the --sample texts with the lowest hashes, in their order, as `lc-ray run` would."""
    if settings.sample is None:
        return table
    lowest = np.argsort(text_hashes(table["text"], settings.seed), kind="stable")[: settings.sample]
    return table.take(np.sort(lowest))


def _split(
    subject: Subject, reading: Reading, table: pa.Table, pretokenized: bool | None, partners: list[Partner]
) -> pa.Table:
    """Fill in the `words`. For a masked language model, each text's blank becomes the word that stands for the mask."""
    if pretokenized is not None:
        reading = replace(reading, pretokenized=pretokenized)
    if subject.task is not Task.MASKED:
        return paired(reading.split(table), partners, reading.split)
    name = subject.source.spec.name
    written = [row.get(WITH_SPACING) or row["text"] for row in table.to_pylist()]
    marked = [with_one_blank(text, f" {_PLACEHOLDER} ", name) for text in table["text"].to_pylist()]
    table = table.drop_columns({WITH_SPACING, MESSAGES} & set(table.column_names))
    split = reading.split(table.drop_columns("text").append_column("text", [marked]))
    masked = []
    for words in split["words"].to_pylist():
        masked.append([MASK if word == _PLACEHOLDER or BLANK.search(word) else word for word in words])
    table = table.drop_columns("words").append_column("words", pa.array(masked, WORDS))
    return table.append_column(WITH_SPACING, [[with_one_blank(text, MASK, name) for text in written]])
