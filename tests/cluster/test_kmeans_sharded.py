"""k-means over shards, with every call and reply pickled as it would be between processes."""

import pickle

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from lc_ray.cluster.sharded import kmeans_over_shards
from lc_ray.errors import InputError


class Workers:
    """A `map_shards` that pickles every message, as workers in other processes would need."""

    def __init__(self, x, sizes, device="cpu"):
        self.shards = torch.tensor(x, device=device).split(sizes)
        self.largest_message = 0

    def __call__(self, fn, *args):
        replies = []
        for index, shard in enumerate(self.shards):
            task, arguments = self.send((fn, args))
            replies.append(task(shard, index, *arguments))
        return self.send(replies)

    def send(self, value):
        """Pass a value through pickle, and note the message's size."""
        message = pickle.dumps(value)
        self.largest_message = max(self.largest_message, len(message))
        return pickle.loads(message)


def fit(x, sizes, k, seed=0, device="cpu", **settings):
    """Run sharded k-means on `x`, cut into shards of these sizes."""
    return kmeans_over_shards(Workers(x, sizes, device), sizes, k, seed=seed, **settings)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_finds_clusters_that_each_lie_in_few_shards(device, request):
    if device == "cuda":
        request.getfixturevalue("cuda")
    x, truth = make_blobs(900, 12, centers=15, cluster_std=0.2, shuffle=False, random_state=0)
    x = (x + 1e4).astype(np.float32)
    result = fit(x, [0, 500, 1, 0, 399], 15, device=device)
    means = np.array([x[result.labels == j].mean(0, dtype=np.float64) for j in range(15)])
    assert adjusted_rand_score(truth, result.labels) == 1
    assert list(dict.fromkeys(result.labels)) == list(range(15))
    np.testing.assert_allclose(result.centroids, means, rtol=1e-13)
    assert result.inertia == pytest.approx(np.square(x - means[result.labels]).sum())


def test_is_as_good_as_scikit_learn_and_comes_to_rest():
    x, _ = make_blobs(1500, 8, centers=60, cluster_std=2, random_state=1)
    results = [fit(x, [700, 800], 40, seed) for seed in range(3)]
    theirs = np.mean([KMeans(40, random_state=seed).fit(x).inertia_ for seed in range(3)])
    assert np.mean([result.inertia for result in results]) < 1.04 * theirs
    assert np.array_equal(results[0].labels, cdist(x, results[0].centroids).argmin(1))
    assert np.array_equal(results[0].labels, fit(x, [700, 800], 40, 0).labels)
    assert not np.array_equal(results[0].labels, results[1].labels)


def test_the_vectors_stay_in_their_shards():
    x = np.random.default_rng(0).normal(size=(8000, 32))
    workers = Workers(x, [2000] * 4)
    kmeans_over_shards(workers, [2000] * 4, 10, seed=0, max_iter=2)
    assert workers.largest_message < x.nbytes / 20


@pytest.mark.parametrize(("k", "made"), [(1, 1), (6, 6), (500, 6)])
def test_makes_no_more_clusters_than_there_are_different_rows(k, made):
    x = np.tile(np.eye(6, dtype=np.float16), (50, 1))
    result = fit(x, [100, 200], k)
    assert len(result.centroids) == len(set(result.labels)) == made
    assert (result.labels.reshape(50, 6) == result.labels[:6]).all()


def test_bad_shards_are_named():
    x = np.ones((4, 2))
    with pytest.raises(InputError, match="Shard 1 has shape"):
        kmeans_over_shards(Workers(x, [2, 2]), [2, 3], 2, seed=0)
    with pytest.raises(InputError, match="sizes lists 1"):
        kmeans_over_shards(Workers(x, [2, 2]), [4], 2, seed=0)
    with pytest.raises(InputError, match="no vectors"):
        fit(x[:0], [0], 2)
    x[3, 0] = np.inf
    with pytest.raises(InputError, match=r"Shard 1: .*finite"):
        fit(x, [2, 2], 2)
