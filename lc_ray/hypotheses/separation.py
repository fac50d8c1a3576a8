"""Whether a tree tells two lists apart: how often a word's nearest listed neighbours are from its own list."""

import math
from dataclasses import dataclass

import numpy as np

from lc_ray.hypotheses.fitting import DECIMALS, p_values
from lc_ray.hypotheses.hierarchy import Hierarchy, equal_shares, running_total

# With fewer in a list, one of them has no neighbour of its own kind.
_LEAST_UNITS = 2


@dataclass(frozen=True)
class Pair:
    """The occurrences by which two lists are compared. They come in *units*, each of which belongs to one list.

    Attributes:
        occurrences: Their numbers.
        unit: The unit of each, from 0: its word, or its example if the lists are different uses of the same words.
        is_first: Whether each is of the first list. Row 0 is the truth, and each further row a shuffle.
        by_example: Whether the units are examples.
        left_out: How many of the lists' occurrences can't serve.
    """

    occurrences: np.ndarray
    unit: np.ndarray
    is_first: np.ndarray
    by_example: bool
    left_out: int

    @classmethod
    def of(
        cls, first: np.ndarray, second: np.ndarray, word: np.ndarray, sentence: np.ndarray, shuffles: int, seed: int
    ) -> "Pair | None":
        """Choose the units of two lists, and shuffle their names. None means that there are too few.

        `first` and `second` mark the lists' occurrences, of which `word` and `sentence` have the numbers.
        """
        in_one = np.flatnonzero(first != second)
        is_shared = np.isin(word[in_one], np.intersect1d(word[first & ~second], word[second & ~first]))
        by_example = bool(2 * is_shared.sum() > len(in_one))
        chosen = in_one[is_shared == by_example]
        keys = np.column_stack([word[chosen], sentence[chosen] * by_example, first[chosen]])
        units, unit = np.unique(keys, axis=0, return_inverse=True)
        unit_is_first = units[:, 2] > 0
        if min(unit_is_first.sum(), (~unit_is_first).sum()) < _LEAST_UNITS:
            return None
        # Whole units swap lists. Examples do so within a word, so a word that one list has more often proves nothing.
        groups = units[:, 0] * by_example
        lots = np.random.default_rng(seed).random((shuffles, len(units)))
        shuffled = [unit_is_first[np.lexsort((lot, groups))][unit] for lot in lots]
        left_out = int((first | second).sum()) - len(chosen)
        return cls(chosen, unit, np.array([first[chosen], *shuffled]), by_example, left_out)

    @property
    def least_p_value(self) -> float:
        """The p-value of a perfect separation, at best: the share of all deals of the units that are the true one."""
        units = int(self.unit.max()) + 1
        of_first = len(np.unique(self.unit[self.is_first[0]]))
        # Two lists of one length score the same with their names exchanged.
        return (2 if 2 * of_first == units else 1) / math.comb(units, of_first)

    def accuracies(self, hierarchy: Hierarchy, places: np.ndarray) -> np.ndarray:
        """Score the truth and each shuffle. `places` has the place of every occurrence, or -1.

        An occurrence's neighbours are those of other units in the smallest node that has any. It scores the share
        of them that is from its own list, or a half if it has no place. Units count alike, and so do the two lists.
        """
        own_places = places[self.occurrences]
        weights = equal_shares(self.unit)
        order = np.argsort(own_places, kind="stable")[np.count_nonzero(own_places < 0) :]
        if len(np.unique(self.unit[order])) < _LEAST_UNITS:
            return np.full(len(self.is_first), 0.5)
        begin, end, own_weight = _neighbourhoods(hierarchy, own_places[order], self.unit[order], weights[order])
        before = running_total(weights[order])
        of_others = before[end] - before[begin] - own_weight
        accuracies = []
        for is_first in self.is_first:
            before = running_total((weights * is_first)[order])
            for_first = np.full(len(weights), 0.5)
            for_first[order] = (before[end] - before[begin] - own_weight * is_first[order]) / of_others
            right = np.where(is_first, for_first, 1 - for_first)
            accuracies.append(np.mean([np.average(right, weights=weights * side) for side in (is_first, ~is_first)]))
        return np.round(accuracies, DECIMALS)


def _neighbourhoods(
    hierarchy: Hierarchy, places: np.ndarray, unit: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find for each occurrence, in the order of their places, the smallest node that also holds another unit.

    Returns:
        Where that node begins and ends among the occurrences, and the weight that the occurrence's own unit has in it.
    """
    between = hierarchy.between(places)
    to_the_left = _reach(between, unit, hierarchy.root)
    to_the_right = _reach(between[::-1], unit[::-1], hierarchy.root)[::-1]
    begin, end = hierarchy.ranges(np.minimum(to_the_left, to_the_right), places)
    by_unit = np.argsort(unit, kind="stable")
    keys = (unit * len(unit) + np.arange(len(unit)))[by_unit]
    before = running_total(weights[by_unit])
    own_begin, own_end = (np.searchsorted(keys, unit * len(unit) + edge) for edge in (begin, end))
    return begin, end, before[own_end] - before[own_begin]


def _reach(between: np.ndarray, unit: np.ndarray, root: int) -> np.ndarray:
    """Find the smallest node that holds each occurrence and the last one before it of another unit, or the root."""
    # Each stretch of one unit is lifted above those before it, so that a running maximum starts afresh there.
    lift = np.cumsum(np.diff(unit, prepend=unit[0]) != 0) * (root + 1)
    return np.maximum.accumulate(np.append(root, between) + lift) - lift


def separation_p_values(accuracies: np.ndarray) -> np.ndarray:
    """Give p-values that allow for all the pairs and layers, from (1 + shuffles, pairs, layers) with the truth first.

    A short list's accuracy varies more by chance, so each is measured in its own standard deviations.
    """
    standard = ((accuracies - accuracies.mean(0)) / np.maximum(accuracies.std(0), 1e-6)).round(DECIMALS)
    return p_values(standard[0], standard[1:])
