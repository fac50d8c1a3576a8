"""CoNLL columns: a word a line with its tags beside it, and a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

from lc_ray.corpus.formats import Format
from lc_ray.corpus.readers import BLANK_WORD, CorpusFile, FileReading, Sentence, check_is_not_conllu
from lc_ray.corpus.shapes import DOCUMENT_MARK, Rows, counts_words, is_beside_count
from lc_ray.corpus.text import read_lines
from lc_ray.corpus.words import WORDS
from lc_ray.errors import InputError

_LOOK_AHEAD = 1000
_SAMPLE_SENTENCES = 20
_FEWEST_IDS = 3
# A tag has no small letters, unless they follow B- or the like.
_TAG = re.compile(r"[^a-z=]+|[BIESLU][-_]\S+")
_ID = re.compile(r"\d+([-_.:]\d+)*")


@dataclass(frozen=True)
class Columns:
    """The roles of a file's columns, which are numbered from 1.

    Attributes:
        width: How many columns there are.
        words: The number of the words' column.
        is_counted: Whether the first column counts the words.
    """

    width: int
    words: int
    is_counted: bool

    @property
    def tags(self) -> list[int]:
        """The numbers of the columns that hold neither the words nor their count."""
        first = 2 if self.is_counted else 1
        return [number for number in range(first, self.width + 1) if number != self.words]


def open_conll(url: str, encoding: str, reading: FileReading) -> CorpusFile:
    """Open a file of CoNLL columns. The columns of tags are called by their places: column2, column3 and so on."""
    sample = first_sentences(url, encoding)
    # A name is meant for the tables of the same corpus.
    given = int(reading.text_column) if reading.text_column and reading.text_column.isdecimal() else None
    columns = find_columns(sample, given)
    if sample and not 1 <= columns.words <= columns.width:
        raise InputError(f"{url} has {columns.width} column(s). Give --text-column a number from 1 to {columns.width}.")
    if given is None and not columns.is_counted and _begins_with_ids(sample):
        raise InputError(
            f"{url}: the first column seems to hold ids, such as {sample[0][0][0]!r:.60}, and not words. "
            "Give --text-column the number of the words' column, counted from 1."
        )
    notes = []
    if given is None and columns.is_counted:
        notes.append(
            "The first column counts the words, so they were taken from column 2. --text-column names another."
        )
    return CorpusFile(
        url,
        reading,
        lambda tally: _sentences(url, encoding, columns, tally),
        {f"column{number}": WORDS for number in columns.tags},
        notes=tuple(notes),
        key={"words_in": None if columns.words == 1 else columns.words, "has_comments": _has_comments(url, encoding)},
    )


FORMAT = Format("conll", "A word a line, with its tags in columns beside it", open_conll, suffixes=(".conll",))


def _has_comments(url: str, encoding: str) -> bool | None:
    """Tell whether a file's first lines may hold comments. If they don't, return None, which stays out of a key."""
    return any(line.startswith("# ") for _, line in islice(read_lines(url, encoding), _LOOK_AHEAD)) or None


def first_sentences(url: str, encoding: str) -> list[Rows]:
    """Read enough sentences of a file to tell the roles of its columns."""
    return [rows for _, rows in islice(sentence_rows(read_lines(url, encoding), url), _SAMPLE_SENTENCES)]


def find_columns(sample: list[Rows], given: int | None = None) -> Columns:
    """Find the words' column: the one that is `given`, or else the first that doesn't count the words."""
    width = len(sample[0][0]) if sample else 1
    is_counted = width > 1 and given != 1 and counts_words(sample)
    usual = 2 if is_counted else 1
    return Columns(width, usual if given is None else given, is_counted)


def word_rows(url: str, encoding: str, columns: Columns, tally: Counter[str]) -> Iterator[tuple[int, Rows]]:
    """Yield each sentence's first line number and the rows of its words. Count in `tally` the words that are blank."""
    for line, rows in sentence_rows(read_lines(url, encoding), url):
        if columns.is_counted:
            rows = [row for row in rows if not is_beside_count(row[0])]
        kept = [row for row in rows if row[columns.words - 1]]
        tally[BLANK_WORD] += len(rows) - len(kept)
        if kept:
            yield line, kept


def _begins_with_ids(sample: list[Rows]) -> bool:
    """Tell whether the first column holds only numbers, or one value a sentence, such as a document's name."""
    cells = [row[0] for rows in sample for row in rows]
    if len(cells) < _FEWEST_IDS or len(sample[0][0]) < 3:
        return False
    is_constant = all(row[0] == rows[0][0] for rows in sample for row in rows)
    return all(map(_ID.fullmatch, cells)) or (is_constant and len(cells) >= 2 * len(sample))


def _sentences(url: str, encoding: str, columns: Columns, tally: Counter[str]) -> Iterator[Sentence]:
    for line, rows in word_rows(url, encoding, columns, tally):
        words = [row[columns.words - 1] for row in rows]
        sentence = {"line": line, "text": " ".join(words), "words": words}
        for number in columns.tags:
            sentence[f"column{number}"] = [row[number - 1] for row in rows]
        yield sentence


def sentence_rows(lines: Iterable[tuple[int, str]], source: str) -> Iterator[tuple[int, Rows]]:
    """Group numbered lines into sentences, and yield each sentence's first line number and its rows of cells.

    The line of the first word sets the separator and the number of columns for the whole file.
    """
    rest = iter(lines)
    head = list(islice(rest, _LOOK_AHEAD))
    first_word_line = next((line.strip() for _, line in head if _is_plain_word(line)), "")
    check_is_not_conllu(first_word_line, source)
    separator = "\t" if "\t" in first_word_line else None
    width = len(first_word_line.split(separator))
    last_cells = {line.split()[-1] for _, line in head if _is_plain_word(line)}

    rows: Rows = []
    first_line = 0
    closing_blank_line = [(0, "")]
    for number, line in chain(head, rest, closing_blank_line):
        row = _cells(line, separator, width)
        if not any(row) or row[0] == DOCUMENT_MARK:
            if rows:
                yield first_line, rows
            rows = []
            continue
        if not rows and _is_comment(row, width, last_cells):
            continue
        if len(row) != width:
            raise InputError(
                f"{source}, line {number} has {len(row)} column(s), and the first word has {width}. "
                "Give a word a line, each with the same columns, and a blank line between sentences."
            )
        if not rows:
            first_line = number
        rows.append(row)


def _is_plain_word(line: str) -> bool:
    """Tell whether a line shows a file's columns: it is no comment or document mark, and its word isn't blank."""
    if re.match(r"[^\S\t]+\t", line):
        return False
    text = line.strip()
    return bool(text) and not text.startswith(("#", DOCUMENT_MARK))


def _cells(line: str, separator: str | None, width: int) -> list[str]:
    """Split a line into cells. Blank space around the line is dropped, unless it is the line's word."""
    cells = line.strip().split(separator)
    if separator and len(cells) == width - 1 and line.partition(separator)[0].isspace():
        cells.insert(0, "")
    return [cell.strip() for cell in cells]


def _is_comment(row: list[str], width: int, last_cells: set[str]) -> bool:
    """Tell a comment from the word `#` or a hashtag, which has the same columns as the other words, and a tag last.

    `last_cells` has what the last column holds for the file's first words.
    """
    if not row[0].startswith("#"):
        return False
    if len(row) != width or " " in row[0] or "=" in row[1:-1]:
        return True
    ends_in_tag = row[-1] in last_cells or _TAG.fullmatch(row[-1])
    return row[0] == "#" and width > 1 and not ends_in_tag
