"""What the formats with rows and columns share: finding the column of text, and turning rows into sentences."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, islice
from typing import Any

import pyarrow as pa

from lc_ray.corpus import chat
from lc_ray.corpus.chat_forms import ChatForm, form_of
from lc_ray.corpus.delimited import column_key
from lc_ray.corpus.documents import STRETCH
from lc_ray.corpus.pairs import USUAL_PAIRS
from lc_ray.corpus.printed_lists import is_printed, parse_printed
from lc_ray.corpus.readers import (
    NO_TEXT,
    OTHER_KEYS,
    REPLACED,
    CorpusFile,
    FileReading,
    Parsed,
    Ranges,
    Sentence,
    split_if_asked,
)
from lc_ray.corpus.shapes import are_span_tags
from lc_ray.corpus.text import composed
from lc_ray.corpus.words import WORDS
from lc_ray.corpus.written import WITH_SPACING, with_spacing
from lc_ray.errors import InputError

# A row's cells are held by the `column_key` of their column's name.
Cells = dict[str, Any]
# A row is its line number and its cells.
Row = tuple[int, Cells]
# A row reader is a generator function. It starts from the first row, and counts what it skips in the given tally.
RowReader = Callable[[Counter[str]], Iterator[Row]]

_USUAL_TEXT_NAMES = ("text", "sentence", "texts", "sentences", "content", "body", "tweet", "tokens", "words")
_RESERVED_NAMES = ("sentence_id", "source", "line", "text", "words")
_SAMPLE_ROWS = 100
_MOST_COLUMNS = 200
_NUMERIC = re.compile(r"[-+.,\d]*")
_TAG_COLUMN = re.compile(r"(^|_)(tags?|labels?|ner|[ux]?pos)$")
_QUOTE = re.compile("['\"]")
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_REPLACEMENT = "\ufffd"


@dataclass(frozen=True)
class Layout:
    """The roles of a table's columns.

    Attributes:
        text_column: The column that holds the text.
        guessed: Whether that column was chosen by its content, because no column has a usual name.
        has_value_per_word: For each other column that is kept, whether it has a value a word and not one a row.
        chat_form: How each row holds a conversation, if it does. The text is then made from its messages.
        printed: The columns whose cells are lists that were saved as strings.
        keeps_spacing: Whether the text is also stored with its line breaks and runs of spaces.
        pads_with_nulls: Whether the file gives every object the fields of all the others, as Parquet does.
        is_typed_in: Whether the file is a sheet or CSV, in which spaces around a cell mean nothing.
        keeps_original: Whether a row also has its text exactly as the file has it.
    """

    text_column: str
    guessed: bool
    has_value_per_word: dict[str, bool]
    chat_form: ChatForm | None = None
    printed: tuple[str, ...] = ()
    keeps_spacing: bool = False
    pads_with_nulls: bool = False
    is_typed_in: bool = False
    keeps_original: bool = False


def open_table(
    url: str,
    reading: FileReading,
    read_rows: RowReader,
    header_is_guessed: bool = False,
    row_ranges: Ranges | None = None,
    pads_with_nulls: bool = False,
) -> CorpusFile:
    """Open a table as a corpus, finding the roles of its columns from its first rows.

    `header_is_guessed` says that the columns' names may really be the first row of data, as in a CSV file.
    `row_ranges` reads the rows in ranges, if the format has a way. See `Layout` for `pads_with_nulls`.

    Raises:
        InputError: If the text could be in several columns, or in none.
    """
    with closing(read_rows(Counter())) as rows:  # type: ignore[type-var]
        sample = [cells for _, cells in islice(rows, _SAMPLE_ROWS)]
    chat_form = _chat_form(reading, sample)
    if chat_form:
        layout = replace(_chat_layout(url, reading, sample, chat_form), pads_with_nulls=pads_with_nulls)
    else:
        layout = _find_layout(url, reading, sample, header_is_guessed)
        printed = _printed_columns(layout, sample)
        if printed:
            sample = [cells for _, cells in _with_lists(url, printed, enumerate(sample, 1))]
            _check_text(url, layout.text_column, sample)
            others = _other_columns(_names_in(sample), layout.text_column, sample)
            layout = replace(layout, has_value_per_word=others, printed=printed)
        layout = replace(layout, keeps_spacing=reading.as_written and not reading.split_sentences)
        layout = replace(layout, is_typed_in=header_is_guessed)
        if not reading.read_as:
            _check_rows_are_sentences(url, layout, sample)
    layout = replace(layout, keeps_original=reading.keeps_documents or reading.split_sentences)
    if reading.keeps_documents and not chat_form:
        # A column that is empty in the first rows may have values later.
        every_column = dict.fromkeys((name for name in _names_in(sample) if name != layout.text_column), False)
        layout = replace(layout, has_value_per_word=every_column | layout.has_value_per_word)
    columns = {}
    for name, per_word in layout.has_value_per_word.items():
        if _stored_name(name) in columns:
            raise InputError(f"{url} has two columns that would both be kept as {_stored_name(name)}. Rename one.")
        columns[_stored_name(name)] = WORDS if per_word else pa.string()
    if layout.chat_form:
        columns[chat.ROLE] = WORDS
    if layout.keeps_spacing:
        columns[WITH_SPACING] = pa.string()

    def sentences(tally: Counter[str]) -> Iterator[Sentence]:
        return split_if_asked(_sentences(url, layout, read_rows(tally), tally), reading)

    def parse(ranges: Ranges, rows: Any, first_line: int, tally: Counter[str]) -> Parsed:
        parsed = ranges.parse(rows, first_line, tally)
        return Parsed(split_if_asked(_sentences(url, layout, parsed.items, tally), reading), parsed.lines)

    ranges = row_ranges and Ranges(row_ranges.cut, partial(parse, row_ranges))
    guessed_column = layout.text_column if layout.guessed else None
    return CorpusFile(
        url,
        reading,
        sentences,
        columns,
        text_column=layout.text_column,
        guessed_column=guessed_column,
        notes=_numbered_tag_notes(layout, sample),
        key={
            "whole_messages": bool(chat_form) or None,
            "printed": layout.printed or None,
            "keeps_spacing": layout.keeps_spacing or None,
        },
        ranges=ranges,
    )


def text_column_names(reading: FileReading) -> tuple[str, ...]:
    """List the names that mark a column as the text: the one that the user gave, or else the usual ones."""
    return (column_key(reading.text_column),) if reading.text_column else _USUAL_TEXT_NAMES


def cells_by_name(value: Any) -> Cells:
    """Turn a parsed row into cells. A value that isn't an object is the row's text."""
    if not isinstance(value, dict):
        return {"text": value}
    cells: Cells = {}
    for name, cell in value.items():
        key = column_key(name)
        # Of two names that differ only in their spelling, the later has the key, and the earlier a number after it.
        if key in cells:
            cells[next(f"{key}_{number}" for number in count(2) if f"{key}_{number}" not in cells)] = cells[key]
        cells[key] = cell
    return cells


def _chat_form(reading: FileReading, sample: list[Cells]) -> ChatForm | None:
    """Find the form of a table's conversations, if they are to be read. Other text comes first, unless told."""
    form = form_of(sample)
    if form is None:
        return None
    if reading.text_column:
        return form if (column_key(reading.text_column),) == form.required else None
    others = [name for name in _names_in(sample) if name not in (*form.columns, *chat.FOR_TEMPLATE)]
    has_other_text = any(name in _USUAL_TEXT_NAMES or _has_prose(name, sample) for name in others)
    return form if reading.prefers_messages or not has_other_text else None


def _chat_layout(url: str, reading: FileReading, sample: list[Cells], form: ChatForm) -> Layout:
    if reading.split_sentences:
        raise InputError(f"{url} holds conversations, which the model reads whole. Leave out --split-sentences.")
    names = [name for name in _names_in(sample) if name not in (*form.columns, *chat.FOR_TEMPLATE, chat.ROLE)]
    others = dict.fromkeys(_other_columns(names, "text", sample), False)
    return Layout("text", guessed=False, has_value_per_word=others | {chat.MESSAGES: False}, chat_form=form)


def _printed_columns(layout: Layout, sample: list[Cells]) -> tuple[str, ...]:
    """List the columns of printed lists, if the text is a printed list of words."""
    printed = []
    for name in (layout.text_column, *layout.has_value_per_word):
        cells = [row[name] for row in sample if row.get(name)]
        if cells and all(map(is_printed, cells)):
            printed.append(name)
    has_words = layout.text_column in printed and any(
        _QUOTE.search(row.get(layout.text_column) or "") for row in sample
    )
    return tuple(printed) if has_words else ()


def _with_lists(url: str, printed: tuple[str, ...], rows: Iterable[Row]) -> Iterator[Row]:
    """Turn the printed lists in some columns of each row into lists."""
    for line, row in rows:
        yield line, row | {name: parse_printed(row.get(name), f"{url}, line {line}: {name}") for name in printed}


def _names_in(sample: list[Cells]) -> list[str]:
    return list(dict.fromkeys(name for row in sample for name in row))


def _find_layout(url: str, reading: FileReading, sample: list[Cells], header_is_guessed: bool) -> Layout:
    wanted = text_column_names(reading)
    if not sample:
        return Layout(wanted[0], guessed=False, has_value_per_word={})
    names = _names_in(sample)
    if len(names) > _MOST_COLUMNS:
        raise InputError(f"{url} has {len(names):,} columns, and a corpus may have {_MOST_COLUMNS}. Drop some.")

    with_prose = [] if reading.text_column else _columns_with_prose(names, sample)
    well_named = [name for name in wanted if name in names]
    if with_prose:
        # Beside a column of prose, a numeric column called `words` or `tokens` holds counts.
        well_named = [name for name in well_named if name == "text" or not _is_numeric(name, sample)]
    choices = well_named or with_prose
    if not reading.text_column and not well_named and len(choices) != 1:
        # Of a pair the second is the text, as `sentence` is beside `question`.
        choices = [second for first, second in USUAL_PAIRS if first in names and second in names][:1] or choices
    # A table may hold the same text twice: as it was written, and split into words.
    rivals = set(choices[1:]) - {"tokens", "words"}
    if not choices or rivals:
        problem = "has no one column that is plainly its text"
        if reading.text_column:
            problem = f"has no column {reading.text_column!r:.60}"
        hint = " If it has a word a line, give --read-as conll." if header_is_guessed and not with_prose else ""
        raise InputError(f"{url} {problem}. Give --text-column one of: {', '.join(names):.400}.{hint}")

    text_column = choices[0]
    _check_text(url, text_column, sample)
    # A name of three words or more is more likely a sentence than a heading.
    if header_is_guessed and not well_named and text_column.count("_") > 1:
        raise InputError(
            f"{url} seems to have no header row. If {text_column} is a column's name, give it as --text-column."
        )
    return Layout(text_column, not well_named, _other_columns(names, text_column, sample))


def _columns_with_prose(names: list[str], sample: list[Cells]) -> list[str]:
    """List the columns in which most cells have three words or more. A table's only column always counts."""
    if len(names) == 1:
        return names
    return [name for name in names if _has_prose(name, sample)]


def _has_prose(name: str, sample: list[Cells]) -> bool:
    cells = [row.get(name) for row in sample]
    texts = [cell for cell in cells if cell and isinstance(cell, str)]
    long_texts = sum(len(text.split()) > 2 for text in texts)
    return 2 * long_texts > len(texts)


def _is_numeric(name: str, sample: list[Cells]) -> bool:
    return all(_NUMERIC.fullmatch(str(row.get(name) or "")) for row in sample)


def _check_text(url: str, name: str, sample: list[Cells]) -> None:
    """Refuse a column of text whose cells are lists of sentences."""
    cells = [row[name] for row in sample if row.get(name)]
    words = []
    for cell in cells:
        if isinstance(cell, list):
            words += [word for word in cell if isinstance(word, str)]
    with_spaces = sum(" " in word.strip() for word in words)
    if 2 * with_spaces > len(words):
        raise InputError(f"{url}: the lists in {name} hold sentences, and not words. Give a row for each.")


def _check_rows_are_sentences(url: str, layout: Layout, sample: list[Cells]) -> None:
    """Refuse a table that has one word in each row, beside tags such as B-PER."""
    texts = [row.get(layout.text_column) for row in sample]
    if not all(isinstance(text, str) and len(text.split()) <= 1 for text in texts):
        return
    for name in layout.has_value_per_word:
        if are_span_tags([str(row.get(name)) for row in sample]):
            raise InputError(
                f"{url} seems to have a word a row, with its tag in {name}. Save it as CoNLL columns, with tabs and no "
                "header, and give --read-as conll. If each row is a sentence, give --read-as csv, json or parquet."
            )


def _numbered_tag_notes(layout: Layout, sample: list[Cells]) -> tuple[str, ...]:
    """Word a note for each column of tags that holds the classes' numbers in place of their names."""
    notes = []
    for name, per_word in layout.has_value_per_word.items():
        if not per_word or not _TAG_COLUMN.search(name):
            continue
        tags = [tag for row in sample for tag in row.get(name) or []]
        if all(re.fullmatch(r"-?\d+", str(tag)) for tag in tags):
            notes.append(
                f"The tags in {name} are numbers, and the file doesn't name them, so 0 is a tag like any other. "
                "Save their names, or Parquet from Hugging Face `datasets`, which records them."
            )
    return tuple(notes)


def _other_columns(names: list[str], text_column: str, sample: list[Cells]) -> dict[str, bool]:
    """Find the columns besides the text that hold anything, and tell for each whether it has a value a word."""
    has_value_per_word = {}
    for name in names:
        filled = [row for row in sample if row.get(name) not in (None, [])]
        if name != text_column and filled:
            has_value_per_word[name] = all(_is_parallel(row[name], row.get(text_column)) for row in filled)
    return has_value_per_word


def _sentences(url: str, layout: Layout, rows: Iterable[Row], tally: Counter[str]) -> Iterator[Sentence]:
    """Make a sentence of each row that has text. Count the rows without, and those with a column that is not kept."""
    known_columns = {layout.text_column, *layout.has_value_per_word}
    if layout.chat_form:
        rows = chat.as_text_rows(rows, url, layout.chat_form, layout.pads_with_nulls)
    if layout.printed:
        rows = _with_lists(url, layout.printed, rows)
    for line, row in rows:
        where = f"{url}, line {line}"
        value = row.get(layout.text_column)
        if _is_nested(value):
            raise InputError(f"{where}: {layout.text_column} is neither text nor a list of words. Check --text-column.")
        if isinstance(value, list):
            words = [_as_text(word, tally) or "" for word in value]
            text = " ".join(words)
            written = text
        else:
            words = None
            written = _as_text(value, tally) or ""
            text = " ".join(written.split())
        if not text:
            tally[NO_TEXT] += 1
            continue
        tally[OTHER_KEYS] += any(row[name] not in (None, []) for name in row.keys() - known_columns)
        sentence = {"line": line, "text": text, "words": words, **_other_values(layout, row, words, where, tally)}
        if layout.keeps_spacing:
            sentence[WITH_SPACING] = with_spacing(written.strip() if layout.is_typed_in else written)
        if layout.keeps_original and isinstance(value, str) and value != text:
            sentence[STRETCH] = _NOT_TEXT.sub(_REPLACEMENT, value)
        yield sentence


def _other_values(
    layout: Layout, row: Cells, words: list[str] | None, where: str, tally: Counter[str]
) -> dict[str, Any]:
    """Turn the cells beside a row's text into strings, or into lists of strings with one for each word."""
    values: dict[str, Any] = {}
    for name, per_word in layout.has_value_per_word.items():
        cell = row.get(name)
        if cell == [] and not per_word:
            # An empty list of labels says that none applies, which a missing one doesn't.
            values[_stored_name(name)] = ""
        elif cell is None or cell == []:
            values[_stored_name(name)] = None
        elif not per_word:
            values[_stored_name(name)] = _as_text(cell, tally)
        elif _is_parallel(cell, words):
            values[_stored_name(name)] = [_as_text(item, tally) for item in cell]
        else:
            raise InputError(f"{where}: {name} must have a value for each word, as in the first rows.")
    return values


def _is_nested(value: Any) -> bool:
    if isinstance(value, list):
        return any(isinstance(item, dict | list) for item in value)
    return isinstance(value, dict)


def _is_parallel(cell: Any, words: Any) -> bool:
    return isinstance(cell, list) and isinstance(words, list) and len(cell) == len(words)


def _stored_name(name: str) -> str:
    """Rename a column whose name a run's table of sentences uses already."""
    return f"corpus_{name}" if name in _RESERVED_NAMES else name


def _as_text(cell: Any, tally: Counter[str]) -> str | None:
    """Turn a cell of any type into a string. A list or an object becomes JSON. Count any that had to be mended."""
    if cell is None:
        return None
    # Older versions of Hive and Impala store strings as bytes.
    if isinstance(cell, bytes):
        cell = cell.decode(errors="backslashreplace")
    text = json.dumps(cell, ensure_ascii=False, default=str) if isinstance(cell, list | dict) else str(cell)
    text, replaced = _NOT_TEXT.subn(_REPLACEMENT, text)
    tally[REPLACED] += bool(replaced)
    return composed(text)
