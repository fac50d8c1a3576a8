"""Aligning concepts with character n-grams.

A concept gets the n-gram that is in most of its occurrences. A tie goes to the longest, and then to the first by
spelling. No n-gram is in more occurrences than each of its bigrams. So bigrams decide whether a concept aligns, and
the winner is the longest string common to all the words that hold a best bigram.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lc_ray.align.alignment import PAIRS, Concepts, Found
from lc_ray.align.counts import Tagged, membership


@dataclass(frozen=True)
class _Candidate:
    """An n-gram, and the share of a concept's occurrences that hold it."""

    ngram: str
    share: float

    @property
    def rank(self) -> tuple[float, int, str]:
        """A sort key that puts the best candidate first."""
        return -self.share, -len(self.ngram), self.ngram


def with_bigrams(types: np.ndarray, words: pa.Array) -> Tagged:
    """Tag each occurrence with the bigrams of its word. `types` gives each occurrence's place in `words`."""
    return Tagged(types, *membership(set(_grams(word.as_py(), 2)) for word in words))


def align_ngrams(concepts: Concepts, bigrams: Tagged, words: pa.Array) -> Found:
    """Find the best n-gram of each concept that aligns with one. `bigrams` comes from `with_bigrams` on `words`."""
    members = concepts.count(bigrams)
    members.sum_duplicates()
    best: dict[int, _Candidate] = {}
    # Several bigrams are often in exactly the same words, whose common string is then found once.
    common_to: dict[tuple[str, ...], str] = {}
    for concept, bigram, share in zip(*concepts.aligned(members @ bigrams.holds), strict=True):
        member_words = words.take(members.indices[members.indptr[concept] : members.indptr[concept + 1]])
        holders = tuple(word for word in member_words.to_pylist() if bigrams.names[bigram] in word)
        if holders not in common_to:
            common_to[holders] = longest_common(holders)
        candidate = _Candidate(common_to[holders], share)
        if concept not in best or candidate.rank < best[concept].rank:
            best[concept] = candidate
    rows = [
        {"concept": int(concept), "tag": candidate.ngram, "share": candidate.share}
        for concept, candidate in best.items()
    ]
    return Found(pa.Table.from_pylist(rows, PAIRS))


def _grams(word: str, n: int) -> Iterator[str]:
    return (word[i : i + n] for i in range(len(word) - n + 1))


def longest_common(words: Sequence[str]) -> str:
    """Find the longest string of two characters or more that all the words hold, and of those the first by spelling.

    The parts of a common string are common too, so the length can be found by bisection.
    """
    shortest = min(words, key=len)
    found = ""
    low = 2
    high = len(shortest)
    while low <= high:
        length = (low + high) // 2
        common = [gram for gram in _grams(shortest, length) if all(gram in word for word in words)]
        if common:
            found = min(common)
            low = length + 1
        else:
            high = length - 1
    return found
