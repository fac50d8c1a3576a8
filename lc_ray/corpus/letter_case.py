"""Comparing words without their letter case.

Turkish and Azeri have two letters where other languages have one: `I` is the capital of `ı`, and `İ` that of `i`.
Whatever decides that two words are the same, such as a lexicon, therefore needs their language. A search, or a
grouping that may be too wide but not too narrow, can do without.
"""

from collections.abc import Iterable
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

Texts = TypeVar("Texts", pa.Array, pa.ChunkedArray)
# These are the languages that Unicode gives those rules to.
_WITH_DOTLESS_I = frozenset(("tr", "az"))


def has_dotless_i(languages: Iterable[str]) -> bool:
    """Tell whether any of some languages has `ı` for the small `I`."""
    return not _WITH_DOTLESS_I.isdisjoint(languages)


def lowered(text: str, language: str) -> str:
    """Put a text in its language's small letters."""
    return _with_small_i(text, language).lower()


def folded(text: str, language: str) -> str:
    """Spell a text so that its other cases are spelled alike. Unlike `lowered`, this takes `ß` for `ss`."""
    return _with_small_i(text, language).casefold()


def _with_small_i(text: str, language: str) -> str:
    # Python would make İ an i with a second dot, which is no word's spelling.
    text = text.replace("İ", "i")
    return text.replace("I", "ı") if language in _WITH_DOTLESS_I else text


def all_lowered(texts: Texts, language: str) -> Texts:
    """Put many texts in their language's small letters."""
    return pc.utf8_lower(pc.replace_substring(texts, "I", "ı") if language in _WITH_DOTLESS_I else texts)


def loosely_folded(text: str) -> str:
    """Spell a text of any language so that its other cases are spelled alike. `I`, `ı` and `İ` all become `i`."""
    return loosely_lowered(text).casefold()


def loosely_lowered(text: str) -> str:
    """Put a text of any language in small letters, with `i` for `ı` too."""
    return text.replace("İ", "i").lower().replace("ı", "i")


def all_loosely_lowered(texts: Texts) -> Texts:
    """Do as `loosely_lowered` does for many texts."""
    return pc.replace_substring(pc.utf8_lower(texts), "ı", "i")
