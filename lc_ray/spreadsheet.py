"""CSV that a spreadsheet opens as it was meant."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

_FORMULA = re.compile(r"['\s]*[-=+@]")
# A spreadsheet saves 007 as 7, 1/2 as a date and true as TRUE. It leaves a whole number of up to 15 digits alone.
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_VALUE = re.compile(
    rf"'*(?!(?:0|[1-9]\d{{0,14}})$)(?:true|false|(?=\D*\d)(?:[\d\s.,:/%()$€£+-]|[et]|[ap]m|(?>{_MONTH}))+)",
    re.IGNORECASE,
)


def csv_bytes(rows: Sequence[Mapping[str, Any]], header: Sequence[str] | None = None) -> bytes:
    """Write rows as CSV, under `header` or else under the first row's keys.

    The file starts with a byte-order mark, without which Excel takes UTF-8 for something else.
    """
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(header or rows[0])
    writer.writerows(map(_inert, row.values()) for row in rows)
    return text.getvalue().encode("utf-8-sig")


def _inert(value: Any) -> Any:
    """Join a list into one cell, and put an apostrophe before text that a spreadsheet would run as a formula."""
    value = " | ".join(map(str, value)) if isinstance(value, list) else value
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def kept_as_text(text: str | None) -> str | None:
    """Put an apostrophe before text that a spreadsheet would take for a number or a date, and save in another form."""
    return f"'{text}" if text and _VALUE.fullmatch(text) and not _FORMULA.match(text) else text


def as_typed(cell: str) -> str:
    """Remove the apostrophe that `csv_bytes` or `kept_as_text` has put before a cell."""
    is_marked = cell.startswith("'") and (_FORMULA.match(cell) or _VALUE.fullmatch(cell[1:]))
    return cell[1:] if is_marked else cell
