"""What the commands print for people. Users' text is never read as markup."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from lc_ray.progress import printable


def say(text: str = "") -> None:
    """Print a line on stdout."""
    _console().print(printable(text), soft_wrap=True)


def percent(share: float | None) -> str:
    """Write a share as a percentage, or a dash if there is none."""
    return "–" if share is None else f"{share:.1%}"


def show_table(headers: Sequence[str], rows: Iterable[Sequence[Any]], left: Sequence[int] = (0,)) -> None:
    """Print a table. The columns numbered in `left` are aligned left, and the others right."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for i, header in enumerate(headers):
        table.add_column(header, justify="left" if i in left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(printable(str(cell)) for cell in row))
    _console().print(table)


def fits_terminal(rows: Sequence[Sequence[str]]) -> bool:
    """Tell whether `show_table` can print these rows, of which the first is the headers, without folding a cell."""
    return sum(max(map(len, column)) + 2 for column in zip(*rows, strict=True)) <= _console().width


def show_notes(summary: Mapping[str, Any]) -> None:
    """Print the notes in a command's summary."""
    for note in summary["notes"]:
        say(f"Note: {note}")


def _console() -> Console:
    return Console(markup=False, highlight=False, emoji=False)
