"""Rows with weights, against repeated rows and a replay."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from cluster.ward.test_ward import kernels, one_thread  # noqa: F401
from cluster.ward.test_ward_cases import CASES, assert_is_ward, normal
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from lc_ray import InputError, cut, ward
from lc_ray.cluster.ward.kernels import triton_kernels
from lc_ray.cluster.ward.linkage import build_tree

X = normal(0, 60, 5)
RANDOM = np.random.default_rng(0)
WEIGHTS = {
    "fractions": RANDOM.random(60),
    "tiny": RANDOM.random(60) * 1e-100,
    "huge": RANDOM.random(60) * 1e100,
    "of every size": RANDOM.permutation(np.logspace(-14, 14, 60)),
    "light rows first": np.repeat([1e-25, 1], 30),
}


def test_whole_weights_are_repeated_rows():
    counts = np.arange(60) % 4 + 1
    tree = ward(X, counts)
    repeated = hierarchy.linkage(X.repeat(counts, 0), "ward")
    np.testing.assert_allclose(tree[:, 2], repeated[-59:, 2], rtol=1e-10)
    np.testing.assert_array_equal(cut(tree, 9).repeat(counts), cut(repeated, 9))
    np.testing.assert_array_equal(tree[:, 2], ward(X.repeat(counts, 0))[-59:, 2])


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("case", ["plain", "near copies", "copies"])
def test_each_merge_is_the_cheapest_with_any_kernels(case, weights, kernels):  # noqa: F811
    x = CASES[case][:60]
    tree = build_tree(torch.from_numpy(x), kernels, weights=WEIGHTS[weights])
    assert_is_ward(x, tree, WEIGHTS[weights])
    np.testing.assert_array_equal(tree, ward(x, WEIGHTS[weights], device="cpu"))


def test_a_light_row_does_not_blur_the_heavy_rows_that_it_joins():
    x = np.array([[1.0], [0], [1e-11], [3e-11]])
    weights = [1e-28, 1, 1, 1]
    assert_is_ward(x, ward(x, weights), weights)


@pytest.mark.parametrize("exact", [True, False])
def test_a_row_of_weight_zero_joins_its_nearest_row_and_changes_nothing(exact):
    weights = np.arange(60) % 3 * 0.7
    counted = weights > 0
    tree = ward(X, weights, exact)
    without = ward(X[counted], weights[counted], exact)
    assert hierarchy.is_valid_linkage(tree)
    assert tree[-1, 3] == 60
    np.testing.assert_array_equal(tree[:, 2], np.r_[np.zeros(20), without[:, 2]])
    assert adjusted_rand_score(cut(tree, 7)[counted], cut(without, 7)) == 1
    labels = cut(tree, height=0)
    np.testing.assert_array_equal(labels[~counted], labels[counted][cdist(X[~counted], X[counted]).argmin(1)])
    assert not ward(X, np.arange(60) == 7, exact)[:, 2].any()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.slow
def test_a_gpu_gives_the_same_bits(cuda):
    pytest.importorskip("triton")
    x = np.r_[X[:9], X[:2]]
    weights = np.r_[0, WEIGHTS["of every size"][:10]]
    expected = ward(x, weights, device="cpu")
    on_gpu = torch.from_numpy(x).to(cuda)
    np.testing.assert_array_equal(ward(on_gpu, torch.from_numpy(weights).to(cuda)), expected)
    few_candidates = replace(triton_kernels(), candidates=2)
    np.testing.assert_array_equal(build_tree(on_gpu, few_candidates, weights=weights), expected)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 1], r"shape \(3,\)"),
        ([[1], [1], [1]], "shape"),
        (2, "shape"),
        ([1, -1, 1], "row 1 has -1"),
        ([1, 1, np.nan], "row 2 has nan"),
        ([np.inf, 1, 1], "row 0 has inf"),
        ([0, 0, 0], "zero"),
        ("cpu", "real numbers"),
        ([1e-300, 1, 1e300], "negligible"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(InputError, match=message):
        ward(X[:3], weights)
