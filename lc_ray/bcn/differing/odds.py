"""Log-odds between two sets of documents, with intervals and tests that hold for rare concepts and few documents.

A side's *share* of a concept is the part of its words that are instances. That stays the same however the text is cut
into documents, which the part of its documents that have an instance would not. A document's *weight* is its number of
words, up to a limit, and its *amount* is its weight times its own share. The uncertainty comes from the documents.

Most amounts are 0, so a share is far from normal. Its limits are those of a share with random (Dirichlet) weights over
the documents and one more. That one has no instance for the lower limit, and a high amount for the upper limit. Where
every document is one word, these are Clopper and Pearson's limits.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special, stats

# A longer document weighs as much as one of this many words, so that a few long ones can't speak for their group.
MOST_WEIGHT = 200
# An interval misses the truth on each side with this probability.
_TAIL = 0.025
# A side without any instance has a lower limit of 0. So many documents' worth keeps its log-odds finite.
_NEXT_TO_NONE = 0.0005
# Of a burst of instances in a long document, this many may be close enough to fall into one short document.
_LONGEST_LOCAL_BURST = 4
_TINY = 1e-300


def terms_of_documents(lengths: np.ndarray) -> list[np.ndarray]:
    """List what documents of these lengths add to the first four fields of a `Side`."""
    weights = np.minimum(lengths, MOST_WEIGHT).astype(np.float64)
    return [np.ones(len(lengths)), weights, weights**2, weights**2 / lengths]


def terms_of_instances(counts: np.ndarray, lengths: np.ndarray) -> list[np.ndarray]:
    """List what documents of these lengths, with so many instances each, add to the other fields of a `Side`."""
    weights = np.minimum(lengths, MOST_WEIGHT)
    one_word = weights / lengths
    # Phrases overlap, so a document may have more instances than words.
    amounts = np.minimum(counts * one_word, weights)
    return [amounts, amounts**2, amounts * weights, amounts * one_word, amounts**2 / weights]


@dataclass(frozen=True)
class Side:
    """Sums over some documents. The first four are single numbers, and the others have one for each concept.

    `one_word` in a name is the amount of a single instance in the document, which is 1 unless that is long.
    """

    documents: np.ndarray
    weight: np.ndarray
    weight_squared: np.ndarray
    weight_by_one_word: np.ndarray
    amount: np.ndarray
    amount_squared: np.ndarray
    amount_by_weight: np.ndarray
    amount_by_one_word: np.ndarray
    amount_by_share: np.ndarray

    @property
    def share(self) -> np.ndarray:
        """The part of the side's words that are instances."""
        return np.clip(self.amount / self.weight, 0, 1)

    @property
    def usual_weight(self) -> np.ndarray:
        """The weight of the document that a word is in, on average."""
        return self.weight_squared / self.weight

    @property
    def high_share(self) -> np.ndarray:
        """The share of a document that is one standard deviation above the others."""
        return self.share + np.sqrt(np.maximum(self.amount_by_share / self.weight - self.share**2, 0))


def _over(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide, and give 0 for 0 over 0."""
    return numerator / np.maximum(denominator, _TINY)


class Odds(NamedTuple):
    """The log-odds ratios of one side over another, with their 95% intervals and two-sided p-values."""

    log_odds: np.ndarray
    low: np.ndarray
    high: np.ndarray
    p_value: np.ndarray


class _RandomShare:
    """A side's share under random weights, with one more document of the usual weight and the amount `added`.

    It is taken to be the beta distribution from 0 to `top` that has the same mean and variance.
    """

    def __init__(self, side: Side, added: np.ndarray | float, top: np.ndarray | float) -> None:
        weight = side.weight + side.usual_weight
        self.mean = (side.amount + added) / weight
        residuals = side.amount_squared - 2 * self.mean * side.amount_by_weight + self.mean**2 * side.weight_squared
        residuals += (added - self.mean * side.usual_weight) ** 2
        variance = residuals / weight**2 * (side.documents + 1) / (side.documents + 2)
        self._top = np.maximum(top, 1e-100)
        scaled_mean = np.clip(self.mean / self._top, 1e-15, 1 - 1e-12)
        widest = scaled_mean * (1 - scaled_mean)
        # Equal shares have no variance, and rounding may give them a negative one.
        size = widest / np.clip(variance / self._top**2, widest * 1e-12, widest / 2) - 1
        self._a = scaled_mean * size
        self._b = (1 - scaled_mean) * size

    def quantile(self, probability: float) -> np.ndarray:
        """Give the value that the share stays under with this probability."""
        return self._top * special.betaincinv(self._a, self._b, probability)

    def below(self, value: np.ndarray) -> np.ndarray:
        """Give the probability that the share is under a value."""
        return special.betainc(self._a, self._b, np.clip(value / self._top, 0, 1))

    def above(self, value: np.ndarray) -> np.ndarray:
        """Give the probability that the share is over a value."""
        return special.betainc(self._b, self._a, np.clip(1 - value / self._top, 0, 1))


class _Estimate:
    """One side's log-odds, with the distances to its limits."""

    def __init__(self, side: Side, other: Side) -> None:
        unseen = _unseen_amount(side, other)
        # Ending at the share of the typical instance's document gives a few like documents the long tail they need.
        self.lower = _RandomShare(side, 0.0, _over(side.amount_by_share, side.amount))
        self.upper = _RandomShare(side, unseen, 1.0)
        # A share of 0 or 1 has no log-odds, and is moved by half a document.
        half_of_some = unseen / 2 / (side.weight + side.usual_weight)
        half_of_none = side.usual_weight / 2 / (side.weight + side.usual_weight)
        centre = _off_the_ends(side.share, half_of_some, half_of_none)
        self.centre = special.logit(centre)
        lowest = np.maximum(self.lower.quantile(_TAIL), _NEXT_TO_NONE * np.minimum(centre, 2 * half_of_some))
        highest = np.minimum(self.upper.quantile(1 - _TAIL), 1 - _NEXT_TO_NONE * 2 * half_of_none)
        self.down = np.maximum(self.centre - special.logit(lowest), 0)
        self.up = np.maximum(special.logit(highest) - self.centre, 0)
        # Half a document of a small side could outweigh the other side, and turn the sign.
        above_zero = np.minimum(half_of_some, other.share / 2)
        below_one = np.minimum(half_of_none, (1 - other.share) / 2)
        self.log_odds = special.logit(_off_the_ends(side.share, above_zero, below_one))


def _off_the_ends(share: np.ndarray, above_zero: np.ndarray, below_one: np.ndarray) -> np.ndarray:
    return np.select([share == 0, share == 1], [above_zero, 1 - below_one], share)


def _unseen_amount(side: Side, other: Side) -> np.ndarray:
    """Choose the amount of a document with the concept that a side might have had, and by chance has not."""
    one_word = side.weight_by_one_word / side.weight
    # This is the share of the other words that are instances too, in a document that has one.
    company = _over(other.amount_squared - other.amount_by_one_word, other.amount_by_weight)
    # Short documents show little of that. So one more pair of instances is allowed for, in the extra length.
    extra_length = np.maximum(side.usual_weight / other.usual_weight - 1, 0)
    unseen_company = 2 * extra_length / np.maximum(other.amount, 1)
    guesses = [
        # The side's own typical instance is in such a document.
        _over(side.amount_squared, side.amount),
        # The other side's instances are spread through their documents, as a topic is.
        one_word + company * side.usual_weight + unseen_company,
        # Or they come close together, so that a short document has them all.
        one_word * np.clip(_over(other.amount_squared, other.amount_by_one_word), 1, _LONGEST_LOCAL_BURST),
        # A common concept varies from document to document.
        side.usual_weight * np.maximum(side.high_share, other.high_share),
    ]
    return np.minimum(np.max(guesses, 0), side.usual_weight)


def compare_sides(own: Side, rest: Side) -> Odds:
    """Compare the shares of two sides. The limits are combined as by Zou and Donner's recovery of variances."""
    first = _Estimate(own, rest)
    second = _Estimate(rest, own)
    log_odds = np.zeros_like(first.centre)
    np.subtract(first.log_odds, second.log_odds, out=log_odds, where=own.share != rest.share)
    centre = first.centre - second.centre
    low = np.minimum(centre - np.hypot(first.down, second.up), log_odds)
    high = np.maximum(centre + np.hypot(first.up, second.down), log_odds)
    one_sided = np.minimum(_p_of_excess(first.lower, second.upper), _p_of_excess(second.lower, first.upper))
    p_value = np.minimum(2 * one_sided, 1)
    # The test and the interval are separate approximations. At the margin, the more cautious one decides.
    holds_zero = (low <= 0) & (high >= 0)
    return Odds(log_odds, low, high, np.where(holds_zero, np.maximum(p_value, np.nextafter(2 * _TAIL, 1)), p_value))


def _p_of_excess(larger: _RandomShare, smaller: _RandomShare) -> np.ndarray:
    """Approximate the probability that `larger` is under `smaller`. For one-word documents, Fisher's test gives it.

    Each is measured against the other's centre, as a normal score. The scores combine as those of normal variables do.
    """
    tails = np.stack([larger.below(smaller.mean), smaller.above(larger.mean)])
    scores = -special.ndtri(np.clip(tails, _TINY, 0.499))
    together = (scores**-2.0).sum(0) ** -0.5
    return np.where(larger.mean > smaller.mean, special.ndtr(-together), 1.0)


def q_values(p_values: np.ndarray, is_tested: np.ndarray) -> np.ndarray:
    """Adjust the p-values that are marked by Benjamini and Yekutieli's method, and give the others 1.

    That method holds however the tests depend on each other, as those of nested labels or of several groups do.
    """
    adjusted = np.ones(p_values.shape)
    if is_tested.any():
        adjusted[is_tested] = stats.false_discovery_control(p_values[is_tested], method="by")
    return adjusted
