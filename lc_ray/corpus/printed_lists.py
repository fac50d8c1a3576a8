"""Lists that were saved as strings, as pandas and Hugging Face `datasets` write them into CSV."""

import ast
import re
from typing import Any

from lc_ray.errors import InputError

# Python prints a list with commas between its items, and NumPy without. An item is quoted, or else a number.
_ITEM = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++|\.\.\."""
_PRINTED = re.compile(rf"\[\s*+(?:(?:{_ITEM})[,\s]*+)*+\]")


def is_printed(cell: Any) -> bool:
    """Tell whether a cell is a string that spells a list of strings or of whole numbers."""
    return isinstance(cell, str) and _PRINTED.fullmatch(cell.strip()) is not None


def parse_printed(cell: Any, where: str) -> list[str] | None:
    """Read a printed list. An empty cell is None. Raises InputError for another text, or a list with items left out."""
    if not cell:
        return None
    if not is_printed(cell):
        raise InputError(f"{where} is not a printed list, as in the first rows: {cell!r:.60}.")
    items = re.findall(_ITEM, cell)
    if "..." in items:
        raise InputError(f"{where} was printed with ... in place of some items. Save the table as Parquet or JSON.")
    try:
        return [ast.literal_eval(item) if item[0] in "'\"" else item for item in items]
    except (SyntaxError, ValueError):
        raise InputError(f"{where} has an item that can't be read. Save the table as Parquet or JSON.") from None
