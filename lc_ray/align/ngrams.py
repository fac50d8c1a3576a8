"""Aligning concepts with character n-grams.

A concept gets the n-gram that is in most of its occurrences. A tie goes to the longest, and then to the first by
spelling. No n-gram is in more occurrences than each of its bigrams. So bigrams decide whether a concept aligns, and
the winner is the longest string common to all the words that hold a best bigram.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from lc_ray.align.alignment import Alignment, Concepts
from lc_ray.align.counts import Counts, cross, membership


@dataclass(frozen=True)
class _Candidate:
    """An n-gram, and the share of a concept's occurrences that hold it."""

    ngram: str
    share: float

    @property
    def rank(self) -> tuple[float, int, str]:
        """A sort key that puts the best candidate first."""
        return -self.share, -len(self.ngram), self.ngram


def bigram_index(words: Sequence[str]) -> tuple[sparse.csr_array, list[str]]:
    """Make a table of (word types, bigrams) with 1 where the word holds the bigram, and list the bigrams."""
    return membership([list(set(_grams(word, 2))) for word in words])


def align_ngrams(
    concepts: Concepts, types: np.ndarray, words: Sequence[str], bigrams: tuple[sparse.csr_array, list[str]]
) -> Alignment:
    """Find the best n-gram of each concept that aligns with one.

    `types` gives each occurrence's place in `words`, and `bigrams` is the `bigram_index` of those words.
    """
    holds, names = bigrams
    shape = (len(concepts.sizes), len(words))
    counts = Counts([cross(labels, types, shape) @ holds for labels in concepts.rounds])
    members = cross(concepts.rounds[0], types, shape)
    best: dict[int, _Candidate] = {}
    # Several bigrams are often in exactly the same words, whose common string is then found once.
    common_to: dict[tuple[str, ...], str] = {}
    for concept, bigram, share in zip(*concepts.aligned(counts.tables[0], 0), strict=True):
        member_types = members.indices[members.indptr[concept] : members.indptr[concept + 1]]
        holders = tuple(words[number] for number in member_types if names[bigram] in words[number])
        if holders not in common_to:
            common_to[holders] = longest_common(holders)
        candidate = _Candidate(common_to[holders], share)
        if concept not in best or candidate.rank < best[concept].rank:
            best[concept] = candidate
    shares = np.array([candidate.share for candidate in best.values()], float)
    ngrams = [candidate.ngram for candidate in best.values()]
    return Alignment.of(np.array(list(best), int), ngrams, shares, concepts.by_chance(counts), None)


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
