"""The formats that a corpus may have, one module each.

To add a format, add a module here that defines a `Format`. Nothing else lists the formats or their suffixes.
`conll.py` is a short example.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from lc_ray.declarations import declared_in

if TYPE_CHECKING:
    from lc_ray.corpus.readers import CorpusFile, FileReading


@dataclass(frozen=True)
class Format:
    """A kind of corpus file, and how to read one.

    Attributes:
        name: A short name that no other format has.
        description: What such a file holds, in a line.
        open: Opens a file, given its URL, its encoding and the reading settings. It reads the first lines at most.
        suffixes: The endings, in lower case, that mark such a file. A suffix of compression may follow them.
        archives: The whole names, in lower case, of archives that `open` unpacks by itself.
    """

    name: str
    description: str
    open: Callable[[str, str, "FileReading"], "CorpusFile"]
    suffixes: tuple[str, ...] = ()
    archives: tuple[str, ...] = ()


@cache
def all_formats() -> dict[str, Format]:
    """Find the formats that this folder's modules declare, and return them by name."""
    return {declared.name: declared for declared in declared_in(sys.modules[__name__], Format)}
