"""Prefixes and suffixes from a list. Case is ignored, and an affix must be shorter than its word."""

from collections.abc import Callable, Set
from functools import cache, partial

from lc_ray.tags.batch import OccurrenceBatch
from lc_ray.tags.of_spans import of_first_word, of_last_word
from lc_ray.tags.rules import Rule, TagsByOccurrence
from lc_ray.tags.tag_set import TagSet


def prefixes(word: str, listed: Set[str], longest: int) -> list[str]:
    """List the prefixes of a word in lower case that are in `listed`, whose longest entry has `longest` characters."""
    lengths = range(1, min(len(word), longest + 1))
    return [word[:length] for length in lengths if word[:length] in listed]


def suffixes(word: str, listed: Set[str], longest: int) -> list[str]:
    """List the suffixes of a word in lower case that are in `listed`, whose longest entry has `longest` characters."""
    lengths = range(1, min(len(word), longest + 1))
    return [word[-length:] for length in lengths if word[-length:] in listed]


def _tag(find: Callable[[str, Set[str], int], list[str]], batch: OccurrenceBatch, tagset: TagSet) -> TagsByOccurrence:
    # The rule is imported to list the tag sets, which must not wait for Arrow.
    from lc_ray.corpus.letter_case import lowered

    listed = set(tagset.affixes or ())
    longest = max(map(len, listed))

    @cache
    def affixes_of(word: str, language: str) -> list[str]:
        return find(lowered(word, language), listed, longest)

    for word, (sentence, _) in zip(batch.words, batch.places, strict=True):
        yield affixes_of(word, batch.languages[sentence])


PREFIX = Rule(
    "prefix", "A prefix from a list", partial(_tag, prefixes), order=20, takes_affixes=True, of_phrase=of_first_word
)
SUFFIX = Rule(
    "suffix", "A suffix from a list", partial(_tag, suffixes), order=30, takes_affixes=True, of_phrase=of_last_word
)
