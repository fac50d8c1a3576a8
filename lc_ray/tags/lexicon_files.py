"""Parsing the two kinds of lexicon file: dictionaries in LIWC's format, and tables of words and categories."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from lc_ray.corpus.delimited import allow_long_cells, check_is_one_row
from lc_ray.corpus.text import read_lines
from lc_ray.errors import InputError

_WORD_HEADERS = {"word", "words", "term", "terms", "entry", "token", "phrase", "dicterm"}
_CATEGORY_HEADERS = {"category", "categories", "tag", "label", "class"}
_CATEGORY_LINE = re.compile(r"0*(?P<number>\d+)\s+(?P<name>.+?)(\s+\(.*\))?")
# This matches LIWC's rules that look at a word's neighbours: `like (02 134)125/464`, `kind <of>131/125`, `(to) like`.
_CONDITIONAL = re.compile(r"\s.*\d/\d[\d\s]*$|^([^\t]* )?\(\w[\w ]*\)(\s|$)")
_TITLE_ROWS = 5
# A longer row that holds "word" and "category" is a category with its words, and not a header.
_MOST_HEADINGS = 6


class Entry(NamedTuple):
    """A word or phrase, and its categories."""

    text: str
    categories: list[str]


@dataclass(frozen=True)
class Dictionary:
    """The entries of a LIWC file, and the number of conditional entries that were left out."""

    entries: list[Entry]
    skipped: int


def read_dictionary(url: str) -> Dictionary:
    """Read a file in LIWC's format: numbered categories between two % lines, and then words with their numbers."""
    names: dict[str, str] = {}
    entries = []
    percent_lines = 0
    skipped = 0
    for number, line in read_lines(url):
        line = line.strip()
        if line == "%":
            percent_lines += 1
        elif not line or percent_lines == 0:
            continue
        elif percent_lines == 1:
            category = _CATEGORY_LINE.fullmatch(line)
            if not category:
                raise InputError(f"{url}, line {number}: expected a category's number and name, or the closing %.")
            names[category["number"]] = category["name"]
        elif _CONDITIONAL.search(line):
            skipped += 1
        else:
            entries.append(_dictionary_entry(line, names, f"{url}, line {number}"))
    if percent_lines < 2:
        raise InputError(f"{url} is not in LIWC's format, which starts with its categories between two % lines.")
    return Dictionary(entries, skipped)


def _dictionary_entry(line: str, names: dict[str, str], where: str) -> Entry:
    """Parse a word and its categories' numbers, and look up the numbers in `names`."""
    text, tab, rest = line.partition("\t")
    codes = rest.split()
    if not tab:
        # The line was typed with spaces, so the numbers at its end are the categories.
        parts = line.split()
        last_word = max((place for place, part in enumerate(parts) if not part.isdecimal()), default=0)
        text = " ".join(parts[: last_word + 1])
        codes = parts[last_word + 1 :]
    codes = [code.lstrip("0") or "0" for code in codes]
    for code in codes or ["none"]:
        if code not in names:
            raise InputError(
                f"{where}: {text[:60]!r} has category {code[:20]}, which isn't between the "
                "two % lines. Give the word, a tab, and numbers from there."
            )
    return Entry(text, [names[code] for code in codes])


def read_table(url: str) -> Iterator[Entry]:
    """Read a table in any of three layouts.

    Under a header, a row has either a word and its category, or a word and a mark in the column of each of its
    categories. Without a header, a row has a category and then its words.
    """
    rows = _filled_rows(url)
    for top, header in enumerate(rows[:_TITLE_ROWS]):
        word = _place_of(_WORD_HEADERS, header)
        category = _place_of(_CATEGORY_HEADERS, header)
        body = [cells + [""] * (len(header) - len(cells)) for cells in rows[top + 1 :]]
        if word is not None and category is not None and 0 in (word, category) and _filled(header) <= _MOST_HEADINGS:
            return _entries_from_pairs(header, body, word, category, url)
        if word == 0 and any(header[1:]):
            return _entries_from_marks(header, body, url)
    return _entries_from_lists(rows, url)


def _filled_rows(url: str) -> list[list[str]]:
    """Parse the rows that aren't empty. The separator is the one that the most lines hold.

    `csv.Sniffer` needs rows of equal length, and those of a category with its words are not.
    """
    lines = [line + "\n" for _, line in read_lines(url)]
    separator = max("\t;,", key=lambda mark: sum(mark in line for line in lines))
    allow_long_cells()
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    rows = []
    first_line = 1
    try:
        for row in reader:
            if separator == "\t" and reader.line_num > first_line:
                check_is_one_row(row, len(row), f"{url}, lines {first_line} to {reader.line_num}")
            first_line = reader.line_num + 1
            cells = [cell.strip() for cell in row]
            if any(cells):
                rows.append(cells)
    except csv.Error as error:
        raise InputError(f"{url}, line {reader.line_num}: {error}. Check the quotation marks.") from None
    return rows


def _place_of(names: set[str], header: list[str]) -> int | None:
    return next((place for place, cell in enumerate(header) if cell.lower() in names), None)


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _entries_from_pairs(
    header: list[str], rows: list[list[str]], word: int, category: int, url: str
) -> Iterator[Entry]:
    """Read rows with a word and a category in the given columns. If the word's is the last, more words may follow."""
    last = max(place for place, name in enumerate(header) if name)
    for other in set(range(last + 1)) - {word, category}:
        if {row[other] for row in rows} == {"0", "1"}:
            raise InputError(f"{url}: the column {header[other]!r:.60} holds 0 and 1. Keep only the rows that apply.")
    for row in rows:
        if word != last and any(row[last + 1 :]):
            raise InputError(f"{url}: the row with {row[word]!r:.60} is longer than the header. Give one pair a row.")
        words = row[word:] if word == last else [row[word]]
        yield from _entries_of_category(row[category], words, url)


def _entries_from_marks(header: list[str], rows: list[list[str]], url: str) -> Iterator[Entry]:
    """Read rows with a word first, and then X or 1 in the column of each of its categories."""
    for word, *marks in rows:
        unknown = {mark.lower() for mark in marks} - {"", "0", "1", "x"}
        if unknown:
            raise InputError(
                f"{url}: the row with {word!r:.60} holds {min(unknown)!r:.60}. Head the column of categories with "
                "`category`; or give a column for each, with X or 1 where it applies."
            )
        marked = [name for name, mark in zip(header[1:], marks, strict=False) if name and mark not in ("", "0")]
        yield Entry(word, marked)


def _entries_from_lists(rows: list[list[str]], url: str) -> Iterator[Entry]:
    """Read rows with a category first, and then its words."""
    words = [word for row in rows for word in row[1:] if word]
    # Pairs could be in either order, and many numbers are more likely scores than words.
    has_only_pairs = max(map(_filled, rows), default=0) == 2
    has_many_numbers = 4 * sum(map(_is_number, words)) > len(words)
    if has_only_pairs or has_many_numbers:
        raise InputError(f"{url}: it isn't clear which column is which. Give a header row with `word` and `category`.")
    for category, *listed in rows:
        yield from _entries_of_category(category, listed, url)


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[\d.,]+", text))


def _entries_of_category(category: str, words: list[str], url: str) -> list[Entry]:
    if not category and any(words):
        raise InputError(f"{url}: the row with {max(words)[:60]!r} has no category. Fill it in on every row.")
    return [Entry(word, [category]) for word in words]
