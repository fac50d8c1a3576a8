"""Tags that follow from a word's spelling or its place in the sentence."""

import unicodedata
from collections.abc import Sequence, Set

# Dashes, closing brackets, and quotation marks of either hand, since languages differ in which one closes.
_CLOSING_CATEGORIES = {"Pd", "Pe", "Pf", "Pi"}
_CLOSING_MARKS = set(".!?…,;:\"'`。！？，、；：؟।")


def prefixes(word: str, listed: Set[str], longest: int) -> list[str]:
    word = word.lower()
    return [word[:n] for n in range(1, min(len(word), longest + 1)) if word[:n] in listed]


def suffixes(word: str, listed: Set[str], longest: int) -> list[str]:
    word = word.lower()
    return [word[-n:] for n in range(1, min(len(word), longest + 1)) if word[-n:] in listed]


def casing(word: str) -> list[str]:
    """`Oslo`, `I` and `Wal-Mart` are title; `NATO` and `U.S.` upper; `iPod` and `McCain` mixed."""
    capital = [c.isupper() for c in word if c.isupper() or c.islower()]
    if not any(capital):
        return []
    if all(capital) and len(capital) > 1:
        return ["upper"]
    return ["title" if word.istitle() or (capital[0] and not any(capital[1:])) else "mixed"]


def last_position(words: Sequence[str]) -> int | None:
    """Where the last word stands, closing punctuation aside."""
    return next((i for i in reversed(range(len(words))) if not _closes(words[i])), None)


def _closes(word: str) -> bool:
    return all(c in _CLOSING_MARKS or unicodedata.category(c) in _CLOSING_CATEGORIES for c in word)
