"""Cuts and siblings against SciPy and plain counting."""

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

from lc_ray.cluster.tree import cut, distinct_points, linkage_from_merges, number_by_first_member, siblings
from lc_ray.errors import InputError

POINTS = np.random.default_rng(0).standard_normal((60, 3))
TREE = hierarchy.linkage(POINTS, "ward")


def renumbered(labels):
    """Number the labels in the order of their first appearance."""
    seen = {}
    return [seen.setdefault(label, len(seen)) for label in labels]


def test_every_cut_is_scipys():
    for k in range(1, 61):
        labels = cut(TREE, k)
        assert labels.dtype == np.int32
        assert labels.tolist() == renumbered(hierarchy.cut_tree(TREE, k)[:, 0])


def test_tied_heights_still_give_exactly_k():
    tree = hierarchy.linkage([[0], [1], [10], [11], [30], [31]], "ward")
    assert [len(set(cut(tree, k))) for k in range(1, 7)] == [1, 2, 3, 4, 5, 6]


def test_a_tree_as_deep_as_it_is_wide():
    n = 300_000
    steps = np.arange(1, n)
    tree = np.column_stack([steps, np.r_[0, n + steps[:-1] - 1], steps, steps + 1])
    np.testing.assert_array_equal(cut(tree, 3), np.r_[np.zeros(n - 2), 1, 2])


def test_one_leaf():
    tree = linkage_from_merges([], [])
    assert tree.shape == (0, 4)
    assert (cut(tree, 1).tolist(), siblings(tree, 1).tolist(), distinct_points(tree)) == ([0], [-1], 1)


@pytest.mark.parametrize("k", [1, 2, 7, 30, 60])
def test_siblings(k):
    labels = cut(TREE, k)
    concept = {frozenset(np.flatnonzero(labels == c).tolist()): c for c in range(k)}
    expected = [-1] * k
    for node in hierarchy.to_tree(TREE, rd=True)[1][60:]:
        left, right = (concept.get(frozenset(child.pre_order())) for child in (node.left, node.right))
        if left is not None and right is not None:
            expected[left] = right
            expected[right] = left
    assert siblings(TREE, k).tolist() == expected


def test_distinct_points():
    assert distinct_points(hierarchy.linkage(POINTS[:7].repeat(3, 0), "ward")) == 7


@pytest.mark.parametrize("labels", [[], [3, 0, 3, 1], [-1, 10**12, -1], ["b", "a", "b"], np.uint8([255] * 200)])
def test_number_by_first_member(labels):
    assert number_by_first_member(labels).tolist() == renumbered(labels)


def test_a_spanning_tree_becomes_single_linkage():
    edges = minimum_spanning_tree(cdist(POINTS, POINTS)).tocoo()
    tree = linkage_from_merges(np.column_stack([edges.row, edges.col]), edges.data)
    np.testing.assert_allclose(tree, hierarchy.linkage(POINTS, "single"))


@pytest.mark.parametrize(
    ("pairs", "heights"), [([[0, 1], [1, 0]], [1, 2]), ([[0, 1], [1, 3]], [1, 2]), ([[0, 1]], [1, 2])]
)
def test_merges_that_are_no_tree(pairs, heights):
    with pytest.raises(InputError):
        linkage_from_merges(pairs, heights)


@pytest.mark.parametrize("k", [0, -1, 61, 2.5, "3", True, None])
def test_bad_k(k):
    with pytest.raises(InputError, match="from 1 to 60"):
        cut(TREE, k)


@pytest.mark.parametrize(
    "tree",
    [
        "tree",
        [0, 1, 1, 2],
        [[0, 1, 1]],
        [[0, 0, 1, 2]],
        [[0, 2, 1, 2]],
        [[-1, 1, 1, 2]],
        [[0.5, 1, 1, 2]],
        [[np.nan, 1, 1, 2]],
        [[0, 1, np.nan, 2]],
        [[0, 1, 1, 2], [1, 2, 2, 2]],
    ],
)
def test_malformed_trees(tree):
    with pytest.raises(InputError, match="tree"):
        cut(tree, 1)
