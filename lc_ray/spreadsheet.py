"""CSV that a spreadsheet opens as it was meant."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

_FORMULA = re.compile(r"['\s]*[-=+@]")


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
    value = " | ".join(value) if isinstance(value, list) else value
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def as_typed(cell: str) -> str:
    """Remove the apostrophe that `csv_bytes` puts before a cell that looks like a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
