"""CSV and TSV as spreadsheets save them: any usual separator, and titles or empty rows around the table."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise, product

from lc_ray.corpus.text import LONGEST_LINE, SKIPPED, read_lines
from lc_ray.errors import InputError

SEPARATORS = ",;\t|"
NO_SEPARATOR = "\x1f"
_LOOK_AHEAD = 50
# No spreadsheet writes a cell that goes on after its closing quote: in a TSV file, those quotes are text.
# A well-formed cell is passed over whole, so that a tab inside it begins no cell.
_GOES_ON = re.compile(r'(?<![^\t])(?:(?P<sound>"(?:[^"]|"")*+"(?![^\t]))|"(?:[^"\t]|"")*+"[^\t]+)')
# So is a quote that isn't closed, where its line and the next are whole rows.
_NEVER_CLOSED = re.compile(r'(?<![^\t])"(?:[^"\t]|"")*+(?:"[^\t]+|(?![^\t]))')
csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    names: list[str]  # by `column_key`; an unnamed column's is empty


def column_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def read_rows(
    url: str, encoding: str, is_header: Callable[[Sequence[str]], bool], expected: str
) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows under the first line that `is_header` accepts."""
    head = list(islice(read_lines(url, encoding), _LOOK_AHEAD))
    for (number, line), separator in product(head, SEPARATORS):
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=separator != "\t"), [])
        if is_header(names := [column_key(cell) for cell in cells]):
            return rows_under(Header(number, separator, names), url, read_lines(url, encoding))
    found = next((line.strip() for _, line in head if line.strip()), "")
    raise InputError(f"{url} needs a header row with {expected}. It begins {found!r:.120}.")


def rows_under(header: Header, url: str, lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's first line, and its cells by name. An unnamed first column is an index, as pandas writes."""
    names, line = header.names, header.line + 1
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(f"{url}, line {header.line}: two columns are called {twice[0]}. Keep one.")
    separator = header.separator

    def texts() -> Iterator[str]:
        for (number, text), (_, after) in pairwise(
            chain(islice(lines, header.line, None), [(0, "\t" * (len(names) - 1))])
        ):
            if text == SKIPPED and number != line:
                raise InputError(f"{url}, line {number} is too long, and can't be skipped inside a quoted cell.")
            if number == line and (separator == "\t" or ".tsv" in url.lower()):
                whole_rows = text.count("\t") == after.count("\t") == len(names) - 1 > 0
                text = (_NEVER_CLOSED if whole_rows else _GOES_ON).sub(_quoted, text)
            yield "\n" if text == SKIPPED else text + "\n"

    reader = csv.reader(texts(), delimiter=separator, skipinitialspace=separator != "\t", strict=True)
    try:
        for row in reader:
            row = [cell.strip() for cell in row]
            if any(cell and not name for cell, name in zip(row[1:], chain(names[1:], [""] * len(row)), strict=False)):
                raise InputError(
                    f"{url}, line {line} has a cell under no heading. Name its column, or put a cell that holds "
                    f"{separator!r} in double quotes."
                )
            if any(row) and not _repeats(row, names):
                yield line, {name: row[i] if i < len(row) else "" for i, name in enumerate(names) if name}
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{url}, line {line} is not valid CSV ({error}). Check its double quotes.") from None


def _repeats(row: list[str], names: list[str]) -> bool:
    """The header again, as where files were joined."""
    return len(row) == len(names) > 1 and all(column_key(cell) == name for cell, name in zip(row, names, strict=True))


def _quoted(cell: re.Match[str]) -> str:
    return cell[0] if cell.lastgroup == "sound" else '"' + cell[0].replace('"', '""') + '"'
