"""CoNLL columns: a word a line with its tags beside it, and a blank line after each sentence."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from lc_ray.errors import InputError

CONLLU_ROW = re.compile(r"1(-\d+)?(\t[^\t]+){9}$")
_LOOK_AHEAD = 1000


def sentence_rows(lines: Iterable[tuple[int, str]], source: str) -> Iterator[tuple[int, list[list[str]]]]:
    """Each sentence's first line number and its rows. The first word's line sets the separator and the width."""
    rest = ((number, line.strip()) for number, line in lines)
    head = list(islice(rest, _LOOK_AHEAD))
    model = next((line for _, line in head if line and not line.startswith(("#", "-DOCSTART-"))), "")
    if CONLLU_ROW.match(model):
        raise InputError(f"{source} looks like CoNLL-U. End the file's name in .conllu to read it so.")
    separator = "\t" if "\t" in model else None
    width = len(model.split(separator))
    rows: list[list[str]] = []
    first = 0
    for number, line in chain(head, rest, [(0, "")]):
        row = [cell.strip() for cell in line.split(separator)]
        if not line or row[0] == "-DOCSTART-":
            if rows:
                yield first, rows
            rows = []
        elif not rows and _is_comment(row, width):
            continue
        elif len(row) != width:
            raise InputError(
                f"{source}, line {number} has {len(row)} column(s), and the first word has {width}. "
                "Give a word a line, each with the same columns, and a blank line between sentences."
            )
        else:
            first = first if rows else number
            rows.append(row)


def _is_comment(row: list[str], width: int) -> bool:
    """`#` is also a word, and so is a hashtag; those have the other words' columns."""
    return row[0].startswith("#") and (len(row) != width or " " in row[0] or "=" in row[1:-1])
