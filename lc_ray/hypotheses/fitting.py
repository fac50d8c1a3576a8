"""Finding the node that best fits a list which names only some of its kind.

Precision would punish a node for every first name that a list of first names lacks, and recall would choose the root.
The *score* asks instead how well a node tells where the listed words are. It is the log-likelihood ratio of a scan
statistic, in bits a listed word, and doesn't depend on how many words of the kind were listed.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from lc_ray.hypotheses.hierarchy import Hierarchy, running_total

# Scores and accuracies that agree to so many decimals are equal. The rest is the order of a sum.
DECIMALS = 9


class Fit(NamedTuple):
    """The best node for a list.

    Attributes:
        node: The node, or None if no node has more than its share of the listed words.
        score: Its score.
        word_recall: The share of the listed words that is in it.
    """

    node: int | None
    score: float
    word_recall: float


def score(word_recall: np.ndarray, word_share: np.ndarray) -> np.ndarray:
    """Give the bits by which nodes with these shares of the listed words, and of all words, beat knowing nothing."""
    recall = np.clip(word_recall, 0, 1)
    # The margin keeps a node that lacks next to nothing from dividing by zero.
    share = np.clip(word_share, 0, 1 - 1e-12)
    bits = (rel_entr(recall, share) + rel_entr(1 - recall, 1 - share)) / np.log(2)
    return np.where(recall > share, bits, 0).round(DECIMALS)


def best_fit(hierarchy: Hierarchy, word_share: np.ndarray, places: np.ndarray, weights: np.ndarray) -> Fit:
    """Search all nodes for the highest score.

    Args:
        hierarchy: The nodes.
        word_share: Each node's share of all the run's words.
        places: The place of each listed occurrence, or -1 if it has none.
        weights: What each of those counts for.
    """
    order = np.argsort(places)[np.count_nonzero(places < 0) :]
    if not len(order):
        return Fit(None, 0.0, 0.0)
    places = places[order]
    # A larger node with the same listed words scores less, so only the smallest that holds some of them can win.
    nodes = np.unique(np.concatenate([hierarchy.whole[places], hierarchy.between(places)]))
    first, stop = hierarchy.ranges(nodes, places)
    before = running_total(weights[order]) / weights.sum()
    recall = before[stop] - before[first]
    scores = score(recall, word_share[nodes])
    best = int(scores.argmax())
    if scores[best] <= 0:
        return Fit(None, 0.0, 0.0)
    return Fit(int(nodes[best]), float(scores[best]), min(float(recall[best]), 1.0))


def p_values(found: np.ndarray, shuffled: np.ndarray) -> np.ndarray:
    """Give each figure the share of the shuffles, and of the truth, whose *highest* figure is as high.

    `shuffled` has a row for each shuffle, which is shaped like `found`. Taking a row's highest allows for the search
    over all those figures (Westfall and Young's max-T).
    """
    highest = np.sort(shuffled.reshape(len(shuffled), -1).max(1))
    return (1 + len(highest) - np.searchsorted(highest, found)) / (1 + len(highest))
