"""The search and the test of separation, against loops over every node of SciPy's tree."""

import math
from collections import Counter

import numpy as np
import pytest
from scipy.cluster import hierarchy as scipy_hierarchy

from lc_ray.align.shuffles import Shuffler
from lc_ray.hypotheses.evidence import shuffle_marks
from lc_ray.hypotheses.fitting import best_fit, p_values
from lc_ray.hypotheses.hierarchy import Hierarchy, equal_shares
from lc_ray.hypotheses.separation import Pair, separation_p_values


def world(seed, words=40):
    """Words of unequal frequency, whose occurrences lie together, and of which some have equal vectors."""
    random = np.random.default_rng(seed)
    word = random.permutation(np.repeat(np.arange(words), random.integers(1, 7, words)))
    x = random.normal(size=(words, 3))[word] + 0.4 * random.normal(size=(len(word), 3))
    x[random.integers(len(x), size=20)] = x[random.integers(len(x), size=20)]
    return word, scipy_hierarchy.linkage(x, "ward"), len(np.unique(x, axis=0))


def nodes_above(tree, k):
    """Give the leaves of each node that is a cluster at k clusters or fewer."""
    n = len(tree) + 1
    swallowed = set(tree[: n - k, :2].ravel())
    return {
        node.id: set(node.pre_order()) for node in scipy_hierarchy.to_tree(tree, True)[1] if node.id not in swallowed
    }


def naive_score(members, word, listed):
    counts = Counter(word.tolist())
    recall = sum(1 / counts[word[i]] for i in members if word[i] in listed) / len(listed)
    share = sum(1 / counts[word[i]] for i in members) / len(counts)
    if recall <= share + 1e-9:
        return 0
    return recall * math.log2(recall / share) + (
        recall < 1 - 1e-9 and (1 - recall) * math.log2((1 - recall) / (1 - share))
    )


def search(hierarchy, word, members):
    word_share = hierarchy.totals(hierarchy.place, equal_shares(word) / len(set(word)))
    return best_fit(hierarchy, word_share, hierarchy.place[members], equal_shares(word[members]))


@pytest.mark.parametrize("seed", range(6))
def test_the_best_node_is_that_of_a_loop_over_all_nodes(seed):
    word, tree, distinct = world(seed)
    for k in (distinct, 12, 2):
        listed = set(np.random.default_rng(seed).choice(40, 2 + 3 * seed, replace=False).tolist())
        scores = {node: naive_score(members, word, listed) for node, members in nodes_above(tree, k).items()}
        fit = search(Hierarchy.of_tree(tree, k), word, np.isin(word, list(listed)))
        assert fit.score == pytest.approx(max(scores.values()), abs=1e-7)
        assert scores[fit.node] == pytest.approx(fit.score, abs=1e-7)


def test_a_list_of_every_word_has_no_node():
    word, tree, distinct = world(0)
    assert search(Hierarchy.of_tree(tree, distinct), word, word >= 0).node is None


def naive_accuracy(nodes, units, first, placed):
    """`units` has the unit of each occurrence that takes part."""
    counts = Counter(units.values())
    right = {True: 0, False: 0}
    for i, unit in units.items():
        share = 0.5
        for members in sorted(nodes.values(), key=len) if placed[i] else []:
            others = [j for j in members if j in units and units[j] != unit and placed[j]]
            if i in members and others:
                share = np.average(
                    [first[j] == first[i] for j in others], weights=[1 / counts[units[j]] for j in others]
                )
                break
        right[first[i]] += share / counts[unit]
    return np.mean([right[side] / len({unit for i, unit in units.items() if first[i] == side}) for side in right])


@pytest.mark.parametrize("seed", range(4))
def test_the_accuracy_is_that_of_a_walk_up_the_tree(seed):
    word, tree, distinct = world(seed)
    first = word < 5
    second = (word >= 4) & (word < 16)
    pair = Pair.of(first, second, word, np.arange(len(word)), 2, seed)
    assert pair.left_out == (word == 4).sum()
    units = {i: word[i] for i in np.flatnonzero(first != second)}
    placed = np.random.default_rng(seed).random(len(word)) > 0.1 * seed
    for k in (distinct, 9):
        hierarchy = Hierarchy.of_tree(tree, k)
        found = pair.accuracies(hierarchy, np.where(placed, hierarchy.place, -1))
        for accuracy, is_first in zip(found, pair.is_first, strict=True):
            sides = dict(zip(pair.occurrences, is_first.tolist(), strict=True))
            assert accuracy == pytest.approx(naive_accuracy(nodes_above(tree, k), units, sides, placed))


def test_without_a_tree_a_lone_word_has_all_the_others_as_neighbours():
    word = np.arange(5)
    pair = Pair.of(word < 2, word >= 2, word, word, 0, 0)
    # Words 0 and 1 are right. So are 2 and 3, and word 4 is half right.
    assert pair.accuracies(Hierarchy.flat(3), np.array([0, 0, 1, 1, 2]))[0] == pytest.approx((1 + 2.5 / 3) / 2)


def test_whole_words_swap_lists_however_frequent_they_are():
    word = np.repeat(np.arange(80), np.where(np.arange(80) < 40, 10, 1))
    pair = Pair.of(word < 40, word >= 40, word, np.arange(len(word)), 20, 0)
    shares = np.array([np.bincount(word, is_first) / np.bincount(word) for is_first in pair.is_first[1:]])
    assert set(shares.ravel()) == {0, 1}
    assert (shares.sum(1) == 40).all()
    assert shares[:, :40].mean() == pytest.approx(0.5, abs=0.06)


def test_uses_of_the_same_words_swap_only_within_a_word():
    word = np.repeat([0, 1], 10)
    first = np.isin(np.arange(20), [*range(8), 10, 11])
    pair = Pair.of(first, ~first, word, np.arange(20), 30, 0)
    assert pair.by_example
    assert (pair.is_first[:, :10].sum(1) == 8).all()
    assert len(np.unique(pair.is_first, axis=0)) > 25


def test_marks_move_to_whole_words_of_like_frequency_and_none_is_lost():
    word = np.repeat(np.arange(60), np.arange(60) % 3 + 1)
    frequencies = np.arange(60) * 7 % 60
    marked = np.isin(np.arange(len(word)), [0, 3, 4])
    seen = set()
    for number in range(100):
        members = shuffle_marks({"a": marked}, word, frequencies, 0, number)["a"]
        assert len(set(word[members])) == 2
        assert len(members) <= 3
        seen.update(frequencies[word[members]].tolist())
    assert seen == set(range(20))


@pytest.mark.slow
def test_random_lists_are_significant_at_the_nominal_rate():
    """The lists are of frequent words, which lie to one side of the others. That must not count as a fit."""
    random = np.random.default_rng(0)
    word = random.permutation(np.repeat(np.arange(200), np.where(np.arange(200) < 80, 6, 1)))
    layers = []
    for _ in range(4):
        x = random.normal(size=(200, 4))[word] + 0.5 * random.normal(size=(len(word), 4)) + (word < 80)[:, None]
        layers.append(Hierarchy.of_tree(scipy_hierarchy.linkage(x, "ward"), len(word)))
    shares = [layer.totals(layer.place, equal_shares(word) / 200) for layer in layers]
    of_fits = []
    of_pairs = []
    for trial in range(200):
        lists = [np.isin(word, own) for own in random.permutation(80)[:24].reshape(3, 8)]
        shuffler = Shuffler([word, np.arange(len(word))], trial)
        scores = []
        for listed in [lists[0], *(lists[0][shuffler.donors(number)] for number in range(19))]:
            weights = equal_shares(word[listed])
            layers_and_shares = zip(layers, shares, strict=True)
            scores.append([best_fit(own, share, own.place[listed], weights).score for own, share in layers_and_shares])
        of_fits.append(p_values(np.array(scores[0]), np.array(scores[1:])).min())
        pairs = [Pair.of(lists[a], lists[b], word, word, 19, trial) for a, b in ((0, 1), (0, 2))]
        accuracies = np.array([[pair.accuracies(own, own.place) for own in layers] for pair in pairs])
        of_pairs.append(separation_p_values(accuracies.transpose(2, 0, 1)).min())
    for found in (np.array(of_fits), np.array(of_pairs)):
        assert 0.01 <= np.mean(found <= 0.05) <= 0.095
        assert 0.39 <= np.mean(found <= 0.5) <= 0.61
