"""Finding the separator and the header of a corpus in CSV, whose columns may be called anything.

`csv.Sniffer` can't do this. It finds no separator in a table of one column, or in a short one under a title. It also
misses the header of a table such as `id,text,kind`, since it expects a column's cells to be numbers or of one length.
"""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from lc_ray.corpus.delimited import NO_SEPARATOR, SEPARATORS, Header, column_key, csv_reader
from lc_ray.corpus.text import read_lines
from lc_ray.errors import InputError

_LOOK_AHEAD = 200
_MOST_TITLES = 5
# A column key reads as a sentence if it ends like one, has five words or more, or is over 40 characters long.
_SENTENCE = re.compile(r".*[.!?。\"]$|([^_]*_){4}|.{41}")
_NUMBER = re.compile(r"[\d.,_]+$")
# pandas writes this header for a series that has no name.
_UNNAMED_SERIES = ["", "0"]


@dataclass(frozen=True)
class _Trial:
    """How a file's first lines parse with one separator: the rows that form a table, and how many others there are."""

    rows: list[Header]
    misfits: int


def find_header(url: str, encoding: str, wanted: Sequence[str], skip_long: bool) -> Header:
    """Find the header row of a delimited file, and the separator with it.

    A row near the top that has one of the `wanted` names is preferred. Failing that, the header is the first row that
    is as wide as most are. A row above the header passes for a title only if it can't be a header itself.

    Raises:
        InputError: If the file seems to have no header, or two rows could be it.
    """
    skipped = Counter[str]() if skip_long else None
    lines = list(islice(read_lines(url, encoding, skipped), _LOOK_AHEAD))
    single_column = _parse(lines, NO_SEPARATOR)
    if not single_column:
        return Header(0, ",", ["text"])

    trials = [_try_separator(lines, separator) for separator in SEPARATORS]
    trials.sort(key=lambda trial: -len(trial.rows))
    likely_tables = [trial.rows for trial in trials if trial.rows and len(trial.rows) > trial.misfits - _MOST_TITLES]
    for rows in (*likely_tables, single_column):
        header = _row_with_wanted_name(rows, wanted, url)
        if header:
            return header

    best = trials[0]
    first_row = best.rows[0] if len(best.rows) > max(1, best.misfits) else single_column[0]
    if _reads_as_data(first_row) and first_row.names != _UNNAMED_SERIES:
        raise InputError(
            f"{url} seems to have no header row. Add one that calls a column `text`, name one with --text-column, or "
            "give --read-as text if it has a sentence a line, or --read-as conll if it has a word a line."
        )
    return first_row


def _parse(lines: list[tuple[int, str]], separator: str) -> list[Header]:
    """Parse the rows that aren't empty, each as if it were the header."""
    reader = csv_reader((line + "\n" for _, line in lines), separator)
    rows = []
    # Invalid CSV is reported when the rows are read.
    with suppress(csv.Error):
        for cells in reader:
            if "".join(cells).strip(f"{SEPARATORS} \n"):
                names = [column_key(cell[:100]) for cell in cells]
                number, _ = lines[reader.line_num - 1]
                rows.append(Header(number, separator, names))
    return rows


def _try_separator(lines: list[tuple[int, str]], separator: str) -> _Trial:
    """Find the rows that share a common width of two cells or more, leaving out titles that are padded to it."""
    rows = _parse(lines, separator)
    split_rows = [row for row in rows if len(row.names) > 1]
    rows_of_width = Counter(len(row.names) for row in split_rows)
    for start, first in enumerate(split_rows):
        width = len(first.names)
        is_padded_title = not any(first.names[1:])
        has_common_width = 2 * rows_of_width[width] >= max(rows_of_width.values())
        if has_common_width and not is_padded_title:
            table = [row for row in split_rows[start:] if len(row.names) == width]
            return _Trial(table, misfits=len(rows) - len(table))
    return _Trial([], misfits=len(rows))


def _row_with_wanted_name(rows: list[Header], wanted: Sequence[str], url: str) -> Header | None:
    """Look for a header with a wanted name among the first rows, passing over those that read as titles."""
    user_named_it = len(wanted) == 1
    for number, row in enumerate(rows[:_MOST_TITLES]):
        reads_as_text = _reads_as_text(row)
        if _has_name(row, wanted) and (user_named_it or not reads_as_text):
            return row
        if reads_as_text:
            continue
        has_single_words = not any("_" in name for name in row.names)
        if has_single_words:
            # This row could be a header itself, so only the next one may take its place.
            following = rows[number + 1] if number + 1 < len(rows) else row
            return _header_after(row, following, wanted, url)
        adjoins_previous = number > 0 and row.line == rows[number - 1].line + 1
        if adjoins_previous:
            return None
    return None


def _header_after(row: Header, following: Header, wanted: Sequence[str], url: str) -> Header | None:
    """Take `following` for the header in place of `row`, if it has a wanted name and the choice is clear."""
    if not _has_name(following, wanted) or _reads_as_data(following):
        return None
    is_set_apart = following.line > row.line + 1
    user_named_it = len(wanted) == 1
    if is_set_apart or user_named_it:
        return following
    raise InputError(f"{url}: line {row.line} or {following.line} could be the header. Give --text-column.")


def _has_name(row: Header, wanted: Sequence[str]) -> bool:
    return any(name in wanted for name in row.names)


def _reads_as_text(row: Header) -> bool:
    return any(_SENTENCE.match(name) for name in row.names)


def _reads_as_data(row: Header) -> bool:
    return _reads_as_text(row) or any(_NUMBER.match(name) for name in row.names)
