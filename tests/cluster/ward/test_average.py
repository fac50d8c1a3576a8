"""Average linkage with the cosine distance, against SciPy and a replay, with every set of kernels."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from cluster.ward.test_ward import kernels, one_thread  # noqa: F401
from cluster.ward.test_ward_cases import CASES, assert_bounds_hold, half_merged, normal
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist

from lc_ray import InputError, cut
from lc_ray.cluster.ward.directions import unit_rows
from lc_ray.cluster.ward.kernels import triton_kernels
from lc_ray.cluster.ward.linkage import build_tree, exact_tree
from lc_ray.cluster.ward.precise import precise_search

HARD = ["plain", "two tight groups", "near copies", "outlier dimensions", "norms of every size", "simplex", "copies"]


def directions(x):
    return unit_rows(torch.from_numpy(x))


def assert_is_average(x, tree):
    """Replay the tree from the distances between unit rows, which keep their digits where 1 - cosine would not."""
    unit = x / np.linalg.norm(x, axis=1, keepdims=True)
    cost = cdist(unit, unit, "sqeuclidean") / 2
    np.fill_diagonal(cost, np.inf)
    size, place = np.ones(len(x)), list(range(len(x)))
    for left, right, height, count in tree:
        a, b = place[int(left)], place[int(right)]
        assert cost[a, b] <= cost.min() * (1 + 1e-8)
        assert height == pytest.approx(cost[a, b], rel=1e-8, abs=0)
        merged = (size[a] * cost[a] + size[b] * cost[b]) / count
        cost[a], cost[:, a], cost[b], cost[:, b] = merged, merged, np.inf, np.inf
        size[a] = count
        place.append(a)


@pytest.mark.parametrize("dtype", ["f2", "f8"])
def test_the_tree_is_scipys(dtype):
    x = (normal(0, 60, 70).repeat(20, 0) + normal(1, 1200, 70) + 0.5).astype(dtype)
    tree = exact_tree(x, None, "average", "cpu")
    expected = hierarchy.linkage(x.astype(float), "average", "cosine")
    np.testing.assert_array_equal(tree[:, [0, 1, 3]], expected[:, [0, 1, 3]])
    np.testing.assert_allclose(tree[:, 2], expected[:, 2], rtol=1e-10)


@pytest.mark.parametrize("case", HARD)
def test_each_merge_is_the_cheapest_with_any_kernels(case, kernels):  # noqa: F811
    x = CASES[case][::3].copy()
    tree = build_tree(directions(x), replace(kernels, candidates=3), linkage="average")
    assert_is_average(x, tree)
    np.testing.assert_array_equal(tree, exact_tree(x, None, "average", "cpu"))


@pytest.mark.parametrize("case", HARD)
def test_bounds_hold(case, kernels):  # noqa: F811
    clusters, copy = half_merged(directions(CASES[case]).numpy(), kernels, linkage="average")
    rows = clusters.alive
    tight = 0.99 if case == "plain" else 0
    assert_bounds_hold(clusters, rows, *kernels.search(copy, rows, rows, len(rows)), copy.unit, tight)
    assert_bounds_hold(clusters, rows, *precise_search(clusters, rows, len(rows)), 1, tight)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.slow
def test_triton_gives_the_same_bits(cuda):
    pytest.importorskip("triton")
    x = normal(0, 16, 5)
    on_gpu = unit_rows(torch.from_numpy(x).to(cuda))
    tree = build_tree(on_gpu, replace(triton_kernels(), candidates=2), linkage="average")
    np.testing.assert_array_equal(tree, exact_tree(x, None, "average", "cpu"))
    clusters, copy = half_merged(directions(normal(1, 64, 5)).numpy(), triton_kernels(), cuda, linkage="average")
    rows = clusters.alive
    assert_bounds_hold(clusters, rows, *triton_kernels().search(copy, rows, rows, 2), copy.unit, tight=0.99)


def test_whole_weights_are_repeated_rows():
    x = normal(0, 50, 6)
    counts = np.arange(50) % 3 + 1
    tree = exact_tree(x, counts * 1e6, "average", "cpu")
    repeated = hierarchy.linkage(x.repeat(counts, 0), "average", "cosine")
    np.testing.assert_allclose(tree[:, 2], repeated[-49:, 2], rtol=1e-10)
    np.testing.assert_array_equal(cut(tree, 7).repeat(counts), cut(repeated, 7))


def test_multiples_of_a_row_merge_at_zero_and_opposites_at_two():
    x = np.array([1, 3, 7, 2.0**-1000, 2.0**1000, -1])[:, None] * [1, 2, 5]
    assert exact_tree(x, None, "average", "cpu")[:, 2].tolist() == [0, 0, 0, 0, pytest.approx(2)]


def test_a_row_of_zeros_is_named():
    with pytest.raises(InputError, match="Row 1 is all zeros"):
        exact_tree([[1, 2], [0, 0]], None, "average", "cpu")
