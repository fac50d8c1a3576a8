"""Excel workbooks: the first sheet, with a header row and a column of text."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

from lc_ray.corpus.delimited import column_key
from lc_ray.corpus.formats import Format
from lc_ray.corpus.readers import CorpusFile, FileReading
from lc_ray.corpus.tabular import Row, open_table
from lc_ray.corpus.text import opened
from lc_ray.errors import InputError

# The header is looked for in so many rows, since a title may stand above it.
_LOOK_AHEAD = 10


def open_workbook(url: str, encoding: str, reading: FileReading) -> CorpusFile:
    """Open an .xlsx file. It states its own encoding, so `encoding` has no effect."""
    with _visible_sheets(url) as sheets:
        first, *others = (sheet.title for sheet in sheets)
    corpus_file = open_table(url, reading, partial(_rows, url), header_is_guessed=True)
    if not others:
        return corpus_file
    note = f"Only the sheet {first} of {url} is read. Save {', '.join(others):.200} as files of their own."
    return replace(corpus_file, notes=(*corpus_file.notes, note))


FORMAT = Format(
    "xlsx", "An Excel sheet with a header row and a column of text", open_workbook, (".xlsx",), is_table=True
)


@contextmanager
def _visible_sheets(url: str) -> Iterator[list[Any]]:
    import openpyxl

    with opened(url, None) as file:
        try:
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
                yield [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        except InputError:
            raise
        except (KeyError, ValueError, SyntaxError) as error:  # A part is missing, or its XML is damaged.
            raise InputError(f"{url} is not a whole Excel workbook ({error}). Save it again, or as CSV.") from None


def _rows(url: str, _: Counter[str]) -> Iterator[Row]:
    with _visible_sheets(url) as sheets:
        sheet = sheets[0]
        # Some programs state a size that leaves rows out.
        sheet.reset_dimensions()
        filled = ((line, row) for line, row in enumerate(sheet.iter_rows(values_only=True), 1) if _width(row))
        head = list(islice(filled, _LOOK_AHEAD))
        if not head:
            return
        header_at = next((place for place, (_, row) in enumerate(head) if _width(row) > 1), 0)
        names = {place: column_key(str(name)) for place, name in enumerate(head[header_at][1]) if name is not None}
        if len(set(names.values())) < len(names):
            raise InputError(f"{url} has two columns of one name. Rename one.")
        for line, row in chain(head[header_at + 1 :], filled):
            cells = {names.get(place, f"column{place + 1}"): cell for place, cell in enumerate(row) if cell is not None}
            yield line, dict.fromkeys(names.values()) | cells


def _width(row: tuple[Any, ...]) -> int:
    """Count a row's cells that hold anything."""
    return sum(cell is not None for cell in row)
