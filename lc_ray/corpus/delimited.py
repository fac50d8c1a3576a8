"""CSV and TSV as spreadsheets save them: any usual separator, and titles or empty rows around the table."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice

from lc_ray.corpus.text import read_lines
from lc_ray.errors import InputError

_SEPARATORS = ",;\t|"
_LOOK_AHEAD = 50


def column_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def read_rows(
    url: str, encoding: str, is_header: Callable[[Sequence[str]], bool], expected: str
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's first line and its cells by `column_key`, from the first row that `is_header` accepts on."""
    lines = (line + "\n" for _, line in read_lines(url, encoding))
    head = list(islice(lines, _LOOK_AHEAD))
    splits = (
        (number, separator, [column_key(cell) for cell in _cells(line, separator)])
        for number, line in enumerate(head, 1)
        for separator in _SEPARATORS
    )
    above, separator, names = next((split for split in splits if is_header(split[2])), (0, "", []))
    if not above:
        found = next((line.strip() for line in head if line.strip()), "")
        raise InputError(f"{url} needs a header row with {expected}. It begins {found!r:.120}.")
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"{url}, line {above}: two columns are called {twice[0]}. Keep one.")
    reader = csv.reader(
        chain(head[above:], lines), delimiter=separator, skipinitialspace=separator != "\t", strict=True
    )
    line = above + 1
    try:
        for cells in reader:
            if any(
                cell.strip() for cell, name in zip(cells, chain(names, [""] * len(cells)), strict=False) if not name
            ):
                raise InputError(
                    f"{url}, line {line} has a cell under no heading. Name its column, or put a cell that holds "
                    f"{separator!r} in double quotes."
                )
            if any(map(str.strip, cells)) and [column_key(cell) for cell in cells] != names:
                yield line, dict.fromkeys(names, "") | dict(zip(names, map(str.strip, cells), strict=False))
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{url}, line {line} is not valid CSV ({error}). Check its double quotes.") from None


def _cells(line: str, separator: str) -> list[str]:
    return next(
        csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=separator != "\t"), []
    )
