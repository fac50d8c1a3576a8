"""Reading CSV and TSV as spreadsheets save them: any usual separator, and titles or empty rows around the table.

Python's `csv` module parses the rows. `headers.py` says why `csv.Sniffer` doesn't choose the separator.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, dropwhile, islice, pairwise, product
from typing import Any

from lc_ray.corpus.text import LONGEST_LINE, SKIPPED, read_lines
from lc_ray.errors import InputError

SEPARATORS = ",;\t|"
NO_SEPARATOR = "\x1f"
# The rows of a TSV file that were read from several lines are counted under this name.
SEVERAL_LINES = "several_lines"
_LOOK_AHEAD = 50
_GIVE_QUOTING = "Give --quoting none if each line is a row, or --quoting csv if quotes enclose cells."
_SAVE_AS_CSV = "Check the double quotes, or save the file as CSV with commas."
# No spreadsheet writes a cell that goes on after its closing quote, so in a TSV file those quotes are text.
# A well-formed cell is passed over whole, so that a tab inside it begins no cell.
_GOES_ON = re.compile(r'(?<![^\t])(?:(?P<sound>"(?:[^"]|"")*+"(?![^\t]))|"(?:[^"\t]|"")*+"[^\t]+)')
# A quote that is never closed is text too, if its line and the next one are both whole rows.
_NEVER_CLOSED = re.compile(r'(?<![^\t])"(?:[^"\t]|"")*+(?:"[^\t]+|(?![^\t]))')


@dataclass(frozen=True)
class Header:
    """A row that names a table's columns, or might.

    Attributes:
        line: The number of the row's last line, counted from 1.
        separator: The character between the cells.
        names: The `column_key` of each cell. An unnamed column's is empty.
    """

    line: int
    separator: str
    names: list[str]


def column_key(name: str) -> str:
    """Spell a column's name in one way: in lower case, with an underscore between its words."""
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def allow_long_cells() -> None:
    """Let the csv module read a cell as long as the longest line. Its one limit holds for the whole process."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))


def csv_reader(lines: Iterable[str], separator: str, strict: bool = False, quotes_are_text: bool = False) -> Any:
    """Make a `csv.reader` that allows long cells, and spaces after a separator."""
    allow_long_cells()
    if quotes_are_text:
        return csv.reader(lines, delimiter=separator, quoting=csv.QUOTE_NONE)
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t", strict=strict)


def read_rows(
    url: str, encoding: str, is_header: Callable[[Sequence[str]], bool], expected: str
) -> Iterator[tuple[int, dict[str, str]]]:
    """Read the rows under the first line whose column names `is_header` accepts, trying each separator.

    Raises:
        InputError: If no early line is accepted. The message says that the header needs `expected`.
    """
    head = list(islice(read_lines(url, encoding), _LOOK_AHEAD))
    for (number, line), separator in product(head, SEPARATORS):
        cells: list[str] = next(csv_reader([line], separator), [])
        names = [column_key(cell) for cell in cells]
        if is_header(names):
            return rows_under(Header(number, separator, names), url, read_lines(url, encoding))
    first_line = next((line.strip() for _, line in head if line.strip()), "")
    raise InputError(f"{url} needs a header row with {expected}. It begins {first_line!r:.120}.")


def rows_under(
    header: Header, url: str, lines: Iterable[tuple[int, str]], quoting: str = "auto", tally: Counter[str] | None = None
) -> Iterator[tuple[int, dict[str, str]]]:
    """Parse a file's lines below its header, and yield each row's first line number and its cells by name.

    Empty rows and repeats of the header are skipped. An unnamed first column is dropped: pandas writes its index so.

    Args:
        header: The file's header.
        url: The file, for errors.
        lines: The file's numbered lines, from its first.
        quoting: The --quoting flag.
        tally: Given for a corpus, whose TSV rows of several lines are counted in it.
    """
    names = header.names
    for name, count in Counter(names).items():
        if name and count > 1:
            raise InputError(f"{url}, line {header.line}: two columns are called {name}. Keep one.")
    is_tsv = header.separator == "\t" or ".tsv" in url.lower()
    may_have_stray_quotes = is_tsv and quoting == "auto"
    # These are the numbers of the lines that the csv module has taken for the row that it is reading.
    row_lines: list[int] = []

    def prepared_lines() -> Iterator[str]:
        # An empty row at the end gives the last line a successor.
        empty_row = (0, "\t" * (len(names) - 1))
        body = chain(dropwhile(lambda line: line[0] <= header.line, lines), [empty_row])
        for (number, text), (_, next_text) in pairwise(body):
            if text == SKIPPED:
                if row_lines:
                    raise InputError(f"{url}, line {number} is too long, and can't be skipped inside a quoted cell.")
                text = ""
            elif not row_lines and may_have_stray_quotes:
                text = _escape_stray_quotes(text, next_text, len(names))
            row_lines.append(number)
            yield text + "\n"

    reader = csv_reader(prepared_lines(), header.separator, strict=True, quotes_are_text=quoting == "none")
    try:
        for row in reader:
            row_start = row_lines[0]
            if may_have_stray_quotes and len(row_lines) > 1:
                remedy = _SAVE_AS_CSV if tally is None else _GIVE_QUOTING
                check_is_one_row(row, len(names), f"{url}, lines {row_start} to {row_lines[-1]}", remedy)
                if tally is not None:
                    tally[SEVERAL_LINES] += 1
            row_lines.clear()
            cells = [cell.strip() for cell in row]
            if _has_cell_without_heading(cells, names):
                raise InputError(
                    f"{url}, line {row_start} has a cell under no heading. Name its column, or put a cell that holds "
                    f"{header.separator!r} in double quotes."
                )
            if any(cells) and not _repeats_header(cells, names):
                cells += [""] * (len(names) - len(cells))
                yield row_start, {name: cell for name, cell in zip(names, cells, strict=False) if name}
    except csv.Error as error:
        remedy = "" if tally is None else " If they are all part of the text, give --quoting none."
        raise InputError(
            f"{url}, line {row_lines[0]} is not valid CSV ({error}). Check its double quotes.{remedy}"
        ) from None


def check_is_one_row(row: list[str], columns: int, where: str, remedy: str = _SAVE_AS_CSV) -> None:
    """Refuse a TSV row of several lines if those lines could be rows themselves, between quotes that are text."""
    holds_tabs = any("\n" in cell and "\t" in cell for cell in row)
    if columns == 1 or holds_tabs:
        raise InputError(
            f"{where} could be one row with a quoted cell, or a row each with quotes in their text. {remedy}"
        )


def _has_cell_without_heading(cells: list[str], names: list[str]) -> bool:
    """Tell whether a row has a value in an unnamed column other than the first, or beyond the last column."""
    for place in range(1, len(cells)):
        has_heading = place < len(names) and names[place]
        if cells[place] and not has_heading:
            return True
    return False


def _repeats_header(cells: list[str], names: list[str]) -> bool:
    """Tell whether a row is the header again, as where files were joined. In a single column it could be text."""
    if len(names) < 2 or len(cells) != len(names):
        return False
    return all(column_key(cell) == name for cell, name in zip(cells, names, strict=True))


def _escape_stray_quotes(line: str, next_line: str, columns: int) -> str:
    """Quote the cells of a TSV line whose double quotes are text, so that the csv module keeps them."""
    tabs = columns - 1
    are_whole_rows = tabs > 0 and line.count("\t") == tabs and next_line.count("\t") == tabs
    pattern = _NEVER_CLOSED if are_whole_rows else _GOES_ON
    return pattern.sub(_quoted, line)


def _quoted(cell: re.Match[str]) -> str:
    if cell.lastgroup == "sound":
        return cell[0]
    return '"' + cell[0].replace('"', '""') + '"'
