"""Whether a word is the first or the last of its sentence."""

import unicodedata
from collections.abc import Sequence

from lc_ray.tags.batch import OccurrenceBatch
from lc_ray.tags.of_spans import of_any_word
from lc_ray.tags.rules import Rule, TagsByOccurrence
from lc_ray.tags.tag_set import TagSet

# These are dashes, closing brackets, and quotation marks of either hand, since languages differ in which one closes.
_CLOSING_CATEGORIES = {"Pd", "Pe", "Pf", "Pi"}
_CLOSING_MARKS = set(".!?…,;:\"'`。！？，、；：؟।")


def last_position(words: Sequence[str]) -> int | None:
    """Find the position of a sentence's last word that isn't closing punctuation, if there is one."""
    for position in reversed(range(len(words))):
        if not _is_closing_punctuation(words[position]):
            return position
    return None


def _is_closing_punctuation(word: str) -> bool:
    return all(mark in _CLOSING_MARKS or unicodedata.category(mark) in _CLOSING_CATEGORIES for mark in word)


def _tag_first(batch: OccurrenceBatch, tagset: TagSet) -> TagsByOccurrence:
    for _, position in batch.places:
        yield ["first_word"] if position == 0 else []


def _tag_last(batch: OccurrenceBatch, tagset: TagSet) -> TagsByOccurrence:
    last_positions = [last_position(words) for words in batch.sentences]
    for sentence, position in batch.places:
        yield ["last_word"] if position == last_positions[sentence] else []


FIRST_WORD = Rule("first_word", "First in its sentence", _tag_first, order=50, of_phrase=of_any_word)
LAST_WORD = Rule(
    "last_word", "Last in its sentence, closing punctuation aside", _tag_last, order=60, of_phrase=of_any_word
)
