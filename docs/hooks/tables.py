"""An MkDocs hook that lets one table be right both on GitHub and in the built manual.

GitHub ends a cell at any pipe that has no backslash before it, even inside code, and prints the pipe without the
backslash. Python-Markdown keeps a backslash that is inside code.
"""

import re
from typing import Any

_CELL = re.compile(r"<t[dh]\b.*?</t[dh]>", re.DOTALL)


def on_page_content(html: str, **_: Any) -> str:
    """Remove the backslash before each pipe in a table's cells."""
    return _CELL.sub(lambda cell: cell[0].replace("\\|", "|"), html)
