"""The character n-gram in most of a concept's occurrences; the longest on a tie, then the first by spelling.

No n-gram is in more occurrences than each of its bigrams. So bigrams decide whether a concept aligns, and
the winner is the longest string common to all the words that hold a best bigram.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from lc_ray.align.alignment import Alignment, Concepts
from lc_ray.align.counts import Counts, cross, membership


def bigram_index(words: Sequence[str]) -> tuple[sparse.csr_array, list[str]]:
    """(word types, bigrams) with 1 where the word holds the bigram, and the bigrams."""
    return membership([list(set(_grams(word, 2))) for word in words])


def align_ngrams(
    concepts: Concepts, types: np.ndarray, words: Sequence[str], bigrams: tuple[sparse.csr_array, list[str]]
) -> Alignment:
    """`types` gives each occurrence's place in `words`."""
    holds, names = bigrams
    shape = (len(concepts.sizes), len(words))
    counts = Counts([cross(r, types, shape) @ holds for r in concepts.rounds])
    members = cross(concepts.rounds[0], types, shape)
    best: dict[int, tuple[float, int, str]] = {}  # the least of (-share, -length, n-gram) wins
    commons: dict[tuple[str, ...], str] = {}
    for concept, bigram, share in zip(*concepts.aligned(counts.tables[0], 0), strict=True):
        own = members.indices[members.indptr[concept] : members.indptr[concept + 1]]
        holders = tuple(words[t] for t in own if names[bigram] in words[t])
        if holders not in commons:
            commons[holders] = _longest_common(holders)
        rank = (-share, -len(commons[holders]), commons[holders])
        best[concept] = min(best.get(concept, rank), rank)
    shares = np.array([-rank[0] for rank in best.values()], float)
    grams = [rank[2] for rank in best.values()]
    return Alignment.of(np.array(list(best), int), grams, shares, concepts.chance(counts), None)


def _grams(word: str, n: int) -> Iterator[str]:
    return (word[i : i + n] for i in range(len(word) - n + 1))


def _longest_common(words: Sequence[str]) -> str:
    """By bisection on the length: the parts of a common string are common too."""
    shortest, found = min(words, key=len), ""
    low, high = 2, len(shortest)
    while low <= high:
        n = (low + high) // 2
        common = min((gram for gram in _grams(shortest, n) if all(gram in w for w in words)), default=None)
        if common is None:
            high = n - 1
        else:
            found, low = common, n + 1
    return found
