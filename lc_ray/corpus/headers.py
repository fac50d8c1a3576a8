"""Finding the separator and the header of a corpus in CSV, whose columns may be called anything."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from lc_ray.corpus.delimited import NO_SEPARATOR, SEPARATORS, Header, column_key
from lc_ray.corpus.text import read_lines
from lc_ray.errors import InputError

_LINES, _MOST_TITLES = 200, 5
_SENTENCE = re.compile(r".*[.!?。\"]$|([^_]*_){4}|.{41}")
_NUMBER = re.compile(r"[\d.,_]+$")


def find_header(url: str, encoding: str, wanted: Sequence[str], skip_long: bool) -> Header:
    """The first row that is as wide as most are. Rows above it pass for titles only where they can't be a header."""
    lines = [line + "\n" for _, line in islice(read_lines(url, encoding, Counter() if skip_long else None), _LINES)]
    whole = _rows(lines, NO_SEPARATOR)
    if not whole:
        return Header(0, ",", ["text"])
    tables = sorted((_widest(_rows(lines, separator)) for separator in SEPARATORS), key=lambda table: -len(table[0]))
    likely = [rows for rows, others in tables if rows and len(rows) > others - _MOST_TITLES]
    for rows in (*likely, whole):
        if header := _named(rows, wanted, url):
            return header
    first = next((rows[0] for rows, others in tables[:1] if len(rows) > max(1, others)), whole[0])
    if any(_SENTENCE.match(name) or _NUMBER.match(name) for name in first.names) and first.names != ["", "0"]:
        raise InputError(
            f"{url} seems to have no header row. Add one that calls a column `text`, name one with --text-column, or "
            "end the file's name in .txt if it has a sentence a line."
        )
    return first


def _rows(lines: list[str], separator: str) -> list[Header]:
    reader, rows = csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t"), []
    with suppress(csv.Error):  # it is named when the rows are read
        for row in reader:
            if "".join(row).strip(f"{SEPARATORS} \n"):
                rows.append(Header(reader.line_num, separator, [column_key(cell[:100]) for cell in row]))
    return rows


def _widest(rows: list[Header]) -> tuple[list[Header], int]:
    """The rows of a common width above one, without the titles that are padded to it; and the others' number."""
    filled = [row for row in rows if len(row.names) > 1]
    widths = Counter(len(row.names) for row in filled)
    first = next(
        (row for row in filled if any(row.names[1:]) and 2 * widths[len(row.names)] >= max(widths.values())), None
    )
    own = [row for row in filled if first and row.line >= first.line and len(row.names) == len(first.names)]
    return own, len(rows) - len(own)


def _named(rows: list[Header], wanted: Sequence[str], url: str) -> Header | None:
    """The header among the first rows, if it has a wanted name."""
    for number, row in enumerate(rows[:_MOST_TITLES]):
        reads_as_text = any(_SENTENCE.match(name) for name in row.names)
        if set(wanted) & set(row.names) and (len(wanted) == 1 or not reads_as_text):
            return row
        if not reads_as_text and not any("_" in name for name in row.names):
            after = rows[number + 1] if number + 1 < len(rows) else row
            if set(wanted) & set(after.names) and not any(_SENTENCE.match(n) or _NUMBER.match(n) for n in after.names):
                if after.line > row.line + 1 or len(wanted) == 1:
                    return after
                raise InputError(f"{url}: line {row.line} or {after.line} could be the header. Give --text-column.")
            return None
        if number and not reads_as_text and row.line == rows[number - 1].line + 1:
            return None
    return None
