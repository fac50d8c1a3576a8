"""Stability against Python sets and SciPy's Ward."""

import numpy as np
import pytest
import torch
from scipy.cluster.hierarchy import fcluster, linkage

from lc_ray.cluster import stability as module
from lc_ray.cluster.methods import cluster
from lc_ray.cluster.stability import best_jaccard, stability
from lc_ray.errors import InputError


def overlaps(labels, others):
    """Find each cluster's best Jaccard overlap with a cluster of `others`, using Python's sets."""

    def groups(codes):
        return {code: set(np.flatnonzero(codes == code)) for code in set(codes)}

    candidates = groups(others).values()
    return {code: max(len(a & b) / len(a | b) for b in candidates) for code, a in groups(labels).items()}


def test_matches_a_count_with_sets_on_the_same_subsamples(monkeypatch):
    x = np.random.default_rng(0).normal(size=(100, 3))
    labels = fcluster(linkage(x, "ward"), 30, "maxclust") - 1
    samples = []
    steps = []

    def watched(sample, *args, **kwargs):
        samples.append(sample)
        return cluster(sample, *args, **kwargs)

    monkeypatch.setattr(module, "cluster", watched)
    scores = stability(x, labels, rounds=4, method="ward", device="cpu", seed=5, progress=steps.append)

    rounds = []
    for sample in samples:
        rows = np.flatnonzero(np.isin(x[:, 0], sample[:, 0]))
        assert len(rows) == len(sample) == 80
        rounds.append(overlaps(labels[rows], fcluster(linkage(x[rows], "ward"), 30, "maxclust")))
    expected = [np.mean([found[code] for found in rounds if code in found]) for code in range(30)]
    assert min(map(len, rounds)) < 30
    assert len({sample.tobytes() for sample in samples}) == sum(steps) == 4
    assert scores.dtype == np.float32
    np.testing.assert_allclose(scores, expected, rtol=1e-6)


@pytest.mark.parametrize("method", ["ward", "kmeans"])
def test_a_real_group_scores_1_and_slices_of_noise_score_less(method):
    x = np.random.default_rng(1).normal(size=(240, 8))
    x[:40] = x[:40] / 10 + 30
    labels = cluster(x, 6, method=method).labels
    scores = stability(x, labels, rounds=3, method=method)
    assert scores[0] == 1
    assert scores[1:].max() < 0.8
    assert np.array_equal(scores, stability(torch.from_numpy(x), labels, rounds=3, method=method))
    assert not np.array_equal(scores, stability(x, labels, rounds=3, method=method, seed=1))


def test_a_cluster_never_sampled_is_nan():
    scores = stability(np.eye(10), np.arange(10), rounds=1, method="single", device="cpu")
    assert np.isnan(scores).sum() == 2
    assert np.nanmin(scores) == 1


def test_overlaps_of_many_clusters_need_no_square_table():
    rows = np.arange(1_000_000, dtype=np.int32)
    assert (best_jaccard(rows // 2, rows // 4, 500_000) == 0.5).all()


@pytest.mark.parametrize(
    ("labels", "rounds", "message"),
    [
        ([0, 1], 1, "labels"),
        ([0, 1, -1], 1, "labels"),
        ([0.0, 1.0, 1.0], 1, "labels"),
        ([0, 1, 1], 0, "rounds"),
    ],
)
def test_bad_input_is_named(labels, rounds, message):
    with pytest.raises(InputError, match=message):
        stability(np.eye(3), labels, rounds=rounds)
