"""An MkDocs hook that mends the code within sentences and tables."""

import re
from typing import Any

_CELL = re.compile(r"<t[dh]\b.*?</t[dh]>", re.DOTALL)
# Longer code may break, or it would not fit a phone.
_SHORT_CODE = re.compile(r"<code>(?=[^<\n]{1,28}</code>)")


def on_page_content(html: str, **_: Any) -> str:
    """Unescape the pipes in a page's tables, and mark its short code to be kept on one line."""
    # GitHub needs a backslash before a pipe in a cell, even inside code. Python-Markdown would print that one.
    unescaped = _CELL.sub(lambda cell: cell[0].replace("\\|", "|"), html)
    return _SHORT_CODE.sub('<code class="whole">', unescaped)
