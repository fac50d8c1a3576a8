"""The tags of a phrase or of a sentence, which are made from those of its words."""

import re
from collections.abc import Callable, Sequence

# The arguments are the tags of each word of a span, and the result is the span's tags.
Combine = Callable[[Sequence[list[str]]], list[str]]
_GOES_ON = re.compile(r"[IEL][-_](.+)")
_OPENS = re.compile(r"[BI][-_](.+)")


def of_first_word(by_word: Sequence[list[str]]) -> list[str]:
    """Give a span the tags of its first word."""
    return by_word[0]


def of_last_word(by_word: Sequence[list[str]]) -> list[str]:
    """Give a span the tags of its last word."""
    return by_word[-1]


def of_any_word(by_word: Sequence[list[str]]) -> list[str]:
    """Give a span every tag that one of its words has."""
    return sorted({tag for tags in by_word for tag in tags})


def of_every_word(by_word: Sequence[list[str]]) -> list[str]:
    """Give a span the tags that all its words have. I-LOC continues B-LOC, so `New York` is B-LOC, like `Paris`."""
    first, *others = by_word
    return [tag for tag in first if all(_continues(tag, tags) for tags in others)]


def _continues(tag: str, later_tags: list[str]) -> bool:
    opened = _OPENS.fullmatch(tag)
    if not opened:
        return tag in later_tags
    continued = filter(None, map(_GOES_ON.fullmatch, later_tags))
    return any(found[1] == opened[1] for found in continued)
