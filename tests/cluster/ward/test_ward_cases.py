"""Hard inputs and independent checks that the Ward tests share, and tests of those checks."""

import numpy as np
import pytest
import torch
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist

from lc_ray.cluster.ward.kernels import PORTABLE

TOLERANCE = 1e-10


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape)


# No two costs are near enough to tie, so there is one right tree.
UNTIED = {
    "plain": normal(0, 300, 20),
    "two tight groups": normal(1, 300, 64) * 1e-3 + normal(2, 2, 64).repeat(150, 0),
    "groups tighter than a float64 product": normal(3, 120, 8) * 1e-10 + normal(4, 2, 8).repeat(60, 0),
    "one far row": np.r_[normal(5, 299, 16), normal(6, 1, 16) * 1e6],
    "near copies": normal(7, 30, 64).repeat(10, 0) + normal(8, 300, 64) * 1e-6,
    "squares beyond float32": normal(9, 300, 16) * 1e19,
    "beyond float16": normal(10, 300, 16) * 3e4,
    "below float32": normal(11, 100, 16) * 1e-50,
    "far from the origin": normal(12, 150, 5) + 1e12,
    "outlier dimensions": normal(13, 200, 70) * np.r_[3000, 500, np.ones(68)],
    "norms of every size": normal(14, 120, 6) * np.logspace(-30, 30, 120)[:, None],
    "chain": np.arange(120.0)[:, None] ** 2.1,
    "geometric chain": 3.0 ** np.arange(60)[:, None],
    "hub": np.diag(np.linspace(1, 2, 60)),
}
TIED = {
    "line": np.arange(101.0)[:, None],
    "grid": np.indices((12, 13)).reshape(2, -1).T * 0.1,
    "simplex": np.eye(70),
    "uneven simplex": np.eye(40).repeat(np.arange(40) % 3 + 1, 0),
    "bits": (normal(15, 250, 9) > 0).astype(float),
    "copies": normal(16, 40, 7)[np.random.default_rng(17).integers(40, size=200)],
}
CASES = {name: np.ascontiguousarray(x) for name, x in (UNTIED | TIED).items()}


def assert_is_ward(x, tree, weights=None):
    """Replay the tree: each merge must be the cheapest available, and at its stated height.

    Costs follow Lance and Williams from the pairwise distances, so no centroid is ever formed.
    """
    n = len(x)
    assert tree.shape == (n - 1, 4) and tree.dtype == np.float64
    assert n == 1 or (hierarchy.is_valid_linkage(tree) and hierarchy.is_monotonic(tree))
    size = np.ones(n) if weights is None else np.array(weights, float)
    cost = cdist(x, x, "sqeuclidean") / np.add.outer(1 / size, 1 / size)
    np.fill_diagonal(cost, np.inf)
    rows, place = np.ones(n), list(range(n))
    for step, (left, right, height, count) in enumerate(tree):
        a, b = place[int(left)], place[int(right)]
        assert cost[a, b] <= cost.min() * (1 + TOLERANCE), f"merge {step} is not the cheapest"
        assert abs(height**2 / 2 - cost[a, b]) <= cost[a, b] * TOLERANCE, f"merge {step} has a wrong height"
        assert count == rows[a] + rows[b]
        total = size[a] + size[b]
        merged = ((size[a] + size) * cost[a] + (size[b] + size) * cost[b] - size * cost[a, b]) / (total + size)
        cost[a], cost[:, a], cost[b], cost[:, b] = merged, merged, np.inf, np.inf
        size[a], rows[a] = total, count
        place.append(a)


def assert_is_scipys(x, tree):
    expected = hierarchy.linkage(np.asarray(x, np.float64), "ward")
    np.testing.assert_array_equal(tree[:, [0, 1, 3]], expected[:, [0, 1, 3]])
    np.testing.assert_allclose(tree[:, 2], expected[:, 2], rtol=TOLERANCE)


def half_merged(x, kernels=PORTABLE, device="cpu", turned=False, linkage="ward"):
    """Clusters of one, two and four rows, and their coarse copy."""
    vectors = torch.from_numpy(x).to(device)
    clusters = kernels.clusters(vectors, torch.ones(len(x), device=device), linkage=linkage)
    for count in (len(x) // 8, len(x) // 32):
        clusters.merge(clusters.alive[: 2 * count : 2], clusters.alive[1 : 2 * count : 2])
    return clusters, kernels.copy(clusters, float(np.abs(x).max()), turned)


def assert_bounds_hold(clusters, rows, ids, bounds, unit, tight=0.0):
    """A search's bounds are below the true costs, and typically above `tight` times them."""
    alive = clusters.alive.cpu().numpy()
    x, mass = clusters.x.cpu().double().numpy(), clusters.mass.cpu().numpy()
    variance = clusters.variance.cpu().numpy()
    offsets = clusters.offsets[clusters.slot].cpu().numpy()
    near = []
    for row, listed, bound in zip(rows.tolist(), ids.cpu().numpy(), bounds.cpu().double().numpy(), strict=True):
        gaps = (x[alive] - x[row]) + (offsets[alive] - offsets[row])
        cost = np.full(len(x), np.inf)
        cost[alive] = ((gaps**2).sum(1) + variance[row] + variance[alive]) / (1 / mass[row] + 1 / mass[alive])
        cost[row] = np.inf
        near.append(bound.min() * unit > tight * cost.min())
        candidates = listed[:-1][listed[:-1] != row]
        assert len(set(candidates)) == len(candidates)
        assert (bound[:-1] * unit <= cost[listed[:-1]]).all()
        cost[listed[:-1]] = np.inf
        assert bound[-1] * unit <= cost.min()
    assert not tight or np.mean(near) > 0.5


def test_the_replay_accepts_scipys_tree():
    x = CASES["plain"][:60]
    assert_is_ward(x, hierarchy.linkage(x, "ward"))


def test_the_replay_rejects_wrong_trees():
    x = CASES["plain"][:60]
    with pytest.raises(AssertionError, match="not the cheapest"):
        assert_is_ward(x, hierarchy.linkage(x[::-1], "ward"))
    with pytest.raises(AssertionError, match="wrong height"):
        assert_is_ward(x, hierarchy.linkage(x * (1 + 1e-9), "ward"))
