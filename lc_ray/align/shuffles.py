"""Shuffling what occurrences carry, such as their tags, while keeping together what belongs together.

The occurrences of a word tend to share both their tags and their concept, whatever the model knows of those tags. So
do the occurrences of a sentence, and the copies of a repeated one. A shuffle of single occurrences would break these
ties and make chance look too low. Here a whole word, sentence or document takes the tags of another of the same size.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lc_ray.align.counts import Tagged, in_fewest_bytes
from lc_ray.corpus.letter_case import all_loosely_lowered

WORDS = "words"
SENTENCES = "sentences"
DOCUMENTS = "documents"
# Units of a rare size swap with those next to them in size, in groups of about so many.
_FEWEST_TO_SWAP = 20
# Tags belong to sentences or documents in part if their correlation within those is higher than this.
_LEAST_CORRELATION = 0.05
_PAIRS_SAMPLED = 50_000


@dataclass(frozen=True)
class _Level:
    """The units at one depth of a nesting, such as the sentences of all documents. Siblings are next to each other.

    Attributes:
        edges: Where each parent's units begin, and after the last parent where they end.
        size_class: A number for each unit, which rises with the parent and then falls with the unit's size. Units
            with the same number can swap. It is None for the copies of an occurrence, which keep their order.
        rank: Each unit's place among its siblings, with the largest first.
    """

    edges: np.ndarray
    size_class: np.ndarray | None
    rank: np.ndarray

    def donors(self, donors_of_parents: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Give each unit one of the units of its parent's donor. If those are fewer, some of them serve twice."""
        counts = np.diff(self.edges)
        first = np.repeat(self.edges[donors_of_parents], counts)
        places = first + self.rank % np.repeat(counts[donors_of_parents], counts)
        if self.size_class is None:
            return places
        return np.argsort(self.size_class + random.random(len(places))).astype(places.dtype)[places]


class Shuffler:
    """Makes the shuffles in which whole units of one kind swap places.

    Args:
        keys: Arrays with a number for each occurrence, which nest from the outside in: its document, its sentence and
            its position, for example. Occurrences that are equal in all of them are copies of each other.
        seed: Together with a shuffle's number, this decides the shuffle.
    """

    def __init__(self, keys: Sequence[np.ndarray], seed: int) -> None:
        self._seed = seed
        total = len(keys[0])
        index_type = np.int32 if total < 2**31 else np.int64
        self._order: np.ndarray = np.lexsort(keys[::-1]).astype(index_type)
        # Each of these says where in `_order` the units of one depth begin, and has the total as its last value.
        bounds: list[np.ndarray] = [np.array([0, total], index_type)]
        begins = np.zeros(total + 1, bool)
        begins[[0, total]] = True
        for key in keys:
            in_order = key[self._order]
            begins[1:total] |= in_order[1:] != in_order[:-1]
            bounds.append(np.flatnonzero(begins).astype(index_type))
        bounds.append(np.arange(total + 1, dtype=index_type))
        self._levels = [_level(bounds, depth) for depth in range(1, len(bounds))]
        self._pairs = self._order[_pairs_within(bounds[1], bounds[2], np.random.default_rng(seed))]

    def donors(self, number: int) -> np.ndarray:
        """Make one shuffle. For each occurrence, return the occurrence whose tags it takes."""
        random = np.random.default_rng([self._seed, number])
        places = np.zeros(1, self._order.dtype)
        for level in self._levels:
            places = level.donors(places, random)
        donors = np.empty_like(self._order)
        donors[self._order] = self._order[places]
        return donors

    def binds(self, tagged: Tagged) -> bool:
        """Tell whether the parts of one unit, such as the words of a sentence, tend to have the same tags."""
        if not self._pairs.size:
            return False
        one, other = (tagged.holds[tagged.combination[side]] for side in self._pairs)
        pair_count = one.shape[0]
        in_common = one.multiply(other).sum()
        by_chance = one.sum(0).astype(float) @ other.sum(0) / pair_count
        at_most = (one.sum() + other.sum()) / 2
        return bool(in_common - by_chance > _LEAST_CORRELATION * (at_most - by_chance))


def _level(bounds: list[np.ndarray], depth: int) -> _Level:
    """Describe the units at one depth, given where those of every depth begin."""
    own = bounds[depth]
    edges = np.searchsorted(own, bounds[depth - 1]).astype(own.dtype)
    parent = np.repeat(np.arange(len(edges) - 1, dtype=own.dtype), np.diff(edges))
    rank = np.arange(len(parent), dtype=own.dtype) - edges[parent]
    if depth == len(bounds) - 1:
        return _Level(edges, None, rank)
    # A unit's size is its number of units at each depth below it.
    sizes = [np.diff(np.searchsorted(below, own)).astype(own.dtype) for below in bounds[depth + 1 :]]
    keys = [parent, *(-size for size in sizes)]
    by_size = np.lexsort(keys[::-1])
    begins_class = np.zeros(len(parent), bool)
    for key in keys:
        begins_class[1:] |= np.diff(key[by_size]) != 0
    first_of_class = np.maximum.accumulate(np.where(begins_class, np.arange(len(parent), dtype=own.dtype), 0))
    size_class = np.empty_like(rank)
    size_class[by_size] = first_of_class // _FEWEST_TO_SWAP if depth == 1 else first_of_class
    rank[by_size] = rank.copy()
    return _Level(edges, size_class, rank)


def swap_by_size(sizes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Give each unit a donor of like size, as a `Shuffler` does, where the sizes are known from elsewhere."""
    size_class = np.searchsorted(np.sort(-sizes), -sizes) // _FEWEST_TO_SWAP
    donors = np.empty(len(sizes), np.int64)
    donors[np.argsort(size_class, kind="stable")] = np.argsort(size_class + random.random(len(sizes)))
    return donors


def _pairs_within(units: np.ndarray, parts: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Draw pairs of places that lie in one unit but in different parts of it, as an array of (2, pairs)."""
    one = random.integers(units[-1], size=min(_PAIRS_SAMPLED, 4 * int(units[-1])))
    unit = np.searchsorted(units, one, "right") - 1
    other = random.integers(units[unit], units[unit + 1])
    are_apart = np.searchsorted(parts, one, "right") != np.searchsorted(parts, other, "right")
    return np.stack([one, other])[:, are_apart]


def shufflers(
    spelling: np.ndarray,
    spellings: pa.Array,
    sentence: np.ndarray,
    position: np.ndarray,
    document: np.ndarray | None,
    seed: int,
) -> dict[str, Shuffler]:
    """Make a shuffler for each kind of unit that the occurrences have.

    Args:
        spelling: Each occurrence's place in `spellings`.
        spellings: The different words. Those that differ only in case move together, since lexicons ignore case.
        sentence: A number for each occurrence's sentence, which the copies of a repeated sentence share.
        position: Each occurrence's place in its sentence.
        document: A number for each occurrence's document in the same way, or None if each sentence stands alone.
        seed: Decides the shuffles.
    """
    caseless = in_fewest_bytes(all_loosely_lowered(spellings).dictionary_encode().indices.to_numpy(), len(spellings))
    # A word and a phrase can begin at one position, and differ then in their spelling.
    in_sentence = _numbered(position, spelling)
    found = {
        WORDS: Shuffler([caseless[spelling], spelling, _numbered(sentence, position)], seed),
        SENTENCES: Shuffler([sentence, in_sentence], seed),
    }
    if document is not None:
        found[DOCUMENTS] = Shuffler([document, sentence, in_sentence], seed)
    return found


def _numbered(major: np.ndarray, minor: np.ndarray) -> np.ndarray:
    """Give each pair `(major[i], minor[i])` a number that only equal pairs share."""
    return major.astype(np.int64) * (int(minor.max()) + 1) + minor


def units_to_move(available: dict[str, Shuffler], tagged: Tagged) -> Iterator[str]:
    """Name the kinds of unit that a tag set must be shuffled by: words, and any others that its tags belong to."""
    for name, shuffler in available.items():
        if name == WORDS or shuffler.binds(tagged):
            yield name
