"""CSV that a spreadsheet opens as it was meant."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any


def csv_bytes(rows: Sequence[Mapping[str, Any]]) -> bytes:
    """With a byte-order mark, without which Excel takes UTF-8 for something else."""
    writer = csv.writer(text := io.StringIO())
    writer.writerow(rows[0])
    writer.writerows(map(_inert, row.values()) for row in rows)
    return text.getvalue().encode("utf-8-sig")


def _inert(value: Any) -> Any:
    """Text that would be taken for a formula gets an apostrophe in front. A list becomes one cell."""
    value = " | ".join(value) if isinstance(value, list) else value
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
