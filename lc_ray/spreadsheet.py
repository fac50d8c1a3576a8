"""CSV that a spreadsheet opens as it was meant."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

_FORMULA = re.compile(r"['\s]*[-=+@]")


def csv_bytes(rows: Sequence[Mapping[str, Any]], header: Sequence[str] | None = None) -> bytes:
    """With a byte-order mark, without which Excel takes UTF-8 for something else."""
    writer = csv.writer(text := io.StringIO())
    writer.writerow(header or rows[0])
    writer.writerows(map(_inert, row.values()) for row in rows)
    return text.getvalue().encode("utf-8-sig")


def _inert(value: Any) -> Any:
    """Text that would be taken for a formula gets an apostrophe in front. A list becomes one cell."""
    value = " | ".join(value) if isinstance(value, list) else value
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def as_typed(cell: str) -> str:
    """A cell of our own CSV without the apostrophe that made it inert."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
