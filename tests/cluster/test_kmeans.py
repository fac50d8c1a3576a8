"""k-means on every back end that this machine can run, against scikit-learn and plain float64."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.stats import chisquare
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from lc_ray.cluster import distances, seeding
from lc_ray.cluster.backends import is_installed
from lc_ray.cluster.kmeans import kmeans
from lc_ray.cluster.lloyd import lloyd, one_shard
from lc_ray.errors import InputError


@pytest.fixture(params=["torch:cpu", "sklearn:cpu", "faiss:cpu", "torch:cuda", "cuml:cuda", "faiss:cuda"])
def where(request):
    """Give the `backend` and `device` of a parameter such as "torch:cuda", or skip if they are missing."""
    backend, device = request.param.split(":")
    if not is_installed(backend):
        pytest.skip(f"needs {backend}")
    if request.param == "faiss:cuda" and not pytest.importorskip("faiss").get_num_gpus():
        pytest.skip("needs faiss-gpu")
    if request.param == "cuml:cuda" and not torch.cuda.is_available():
        pytest.skip("cuML needs a real GPU")
    if device == "cuda":
        request.getfixturevalue("cuda")
    return {"backend": backend, "device": device}


def noise(*shape, seed=0):
    """Draw an array of this shape from the standard normal distribution."""
    return np.random.default_rng(seed).normal(size=shape)


def test_finds_planted_clusters_and_describes_them(where):
    x, truth = make_blobs(600, 16, centers=8, cluster_std=0.3, random_state=0)
    original = x.copy()
    result = kmeans(x, 8, **where)
    means = np.array([x[result.labels == j].mean(0) for j in range(8)])
    assert adjusted_rand_score(truth, result.labels) == 1
    assert (result.backend, result.labels.dtype) == (where["backend"], np.int32)
    assert list(dict.fromkeys(result.labels)) == list(range(8))
    np.testing.assert_allclose(result.centroids, means, atol=1e-12)
    assert result.inertia == pytest.approx(np.square(x - means[result.labels]).sum())
    assert np.array_equal(x, original)


def test_is_as_good_as_scikit_learn(where):
    x, _ = make_blobs(800, 8, centers=40, cluster_std=2, random_state=1)
    ours = np.mean([kmeans(x, 25, seed=seed, **where).inertia for seed in range(3)])
    theirs = np.mean([KMeans(25, random_state=seed).fit(x).inertia_ for seed in range(3)])
    assert ours < 1.04 * theirs


def test_a_shift_far_from_the_origin_changes_nothing(where):
    x, _ = make_blobs(300, 8, centers=6, random_state=2)
    assert np.array_equal(kmeans(x + 1e8, 6, **where).labels, kmeans(x, 6, **where).labels)


def test_a_seed_repeats_and_more_starts_are_no_worse(where):
    x = noise(300, 6)
    first, again, other = (kmeans(x, 12, seed=seed, **where) for seed in (1, 1, 2))
    assert np.array_equal(first.labels, again.labels)
    assert not np.array_equal(first.labels, other.labels)
    assert kmeans(x, 12, seed=1, starts=3, **where).inertia <= first.inertia


@pytest.mark.parametrize(("distinct", "copies", "k"), [(1, 1, 1), (1, 5, 1), (7, 1, 7), (9, 30, 9), (9, 30, 8)])
def test_no_cluster_is_empty_and_equal_rows_stay_together(where, distinct, copies, k):
    result = kmeans(np.tile(noise(distinct, 5).astype(np.float16), (copies, 1)), k, **where)
    assert set(result.labels) == set(range(k))
    assert (result.labels.reshape(copies, distinct) == result.labels[:distinct]).all()


def test_lloyd_follows_scikit_learn_from_the_same_start(monkeypatch):
    # Blocks of 64 rows, so that every loop takes several and the last is short.
    monkeypatch.setattr(distances, "_CPU_BLOCK", 64 * 10)
    x = noise(300, 10)
    ours = lloyd(one_shard(torch.from_numpy(x)), x[:9], 300, np.random.default_rng(0), "torch")
    theirs = KMeans(9, init=x[:9], n_init=1, tol=0).fit(x)
    assert adjusted_rand_score(ours.labels, theirs.labels_) == 1
    assert ours.inertia == pytest.approx(theirs.inertia_)


def test_lloyd_refills_empty_clusters():
    x = noise(100, 3)
    start = np.vstack([x[0], x[0], np.full((3, 3), 1e3)])
    result = lloyd(one_shard(torch.from_numpy(x)), start, 0, np.random.default_rng(0), "torch")
    assert set(result.labels) == set(range(5))


def test_torch_separates_tight_groups_that_lie_far_apart():
    x, truth = make_blobs(400, 8, centers=6, cluster_std=0.1, random_state=3)
    x[truth < 3] += 1e6
    assert adjusted_rand_score(truth, kmeans(x, 6, backend="torch").labels) == 1


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("gap", [0, 30, 3e4])
def test_the_nearest_centre_is_the_one_float64_finds(dtype, gap):
    x = (noise(500, 24) + gap * np.sign(noise(500, 1, seed=1))).astype(dtype)
    centres = x[:30].astype(np.float64) + noise(30, 24, seed=2)
    found = distances.nearest(torch.from_numpy(x), torch.from_numpy(centres))
    assert np.array_equal(found, cdist(x, centres).argmin(1))


def test_pooled_draws_have_the_distribution_of_greedy_kmeans_plus_plus():
    points = np.array([0.0, 1, 3, 6, 10])
    weights = np.array([2.0, 1, 3, 1, 1])
    squares = np.square(points[:, None] - points)
    k = 3
    trials = 3

    # Every outcome of drawing `trials` rows afresh for each centre, with its probability.
    chances = {(row,): weight / weights.sum() for row, weight in enumerate(weights)}
    for _ in range(k - 1):
        earlier = chances
        chances = {}
        for chosen, chance in earlier.items():
            closest = squares[list(chosen)].min(0)
            share = closest * weights / (closest @ weights)
            for drawn in np.ndindex(*[len(points)] * trials):
                best = min(drawn, key=lambda row: np.minimum(closest, squares[row]) @ weights)
                chances[*chosen, best] = chances.get((*chosen, best), 0) + chance * share[list(drawn)].prod()
    expected = np.bincount([chosen[-1] for chosen in chances], list(chances.values()))

    rng = np.random.default_rng(0)
    x = torch.from_numpy(points[:, None])
    mass = torch.from_numpy(weights)
    last = [seeding.kmeans_plus_plus(x, k, rng, mass)[-1, 0] for _ in range(500)]
    assert chisquare([last.count(point) for point in points], 500 * expected).pvalue > 0.01


def test_faiss_trains_on_every_row(monkeypatch, capfd):
    faiss = pytest.importorskip("faiss")
    errors = []
    train = faiss.Kmeans.train
    monkeypatch.setattr(faiss.Kmeans, "train", lambda *args, **kwargs: errors.append(train(*args, **kwargs)))
    result = kmeans(noise(3000, 4), 2, backend="faiss", device="cpu")
    assert errors[0] == pytest.approx(result.inertia, rel=1e-3)
    kmeans(noise(10, 4), 5, backend="faiss", device="cpu")
    assert capfd.readouterr() == ("", "")


def test_takes_lists_integers_and_tensors():
    rows = [[0, 0], [9, 9], [0, 1], [9, 8]]
    for x in (
        rows,
        np.array(rows),
        torch.tensor(rows).bfloat16(),
        torch.tensor(rows).float().requires_grad_(),
    ):
        assert kmeans(x, 2).labels.tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("x", "settings", "message"),
    [
        ([[0.0], [np.nan]], {}, "finite"),
        ([0.0, 1.0], {}, "shape"),
        ([[0.0], [1e30]], {}, "Scale"),
        ([[0.0], [1e-30]], {}, "Scale"),
        ([[1.0], [1.0], [1.0]], {}, "only 1 of the vectors"),
        ([[0.0], [1.0]], {"k": 3}, "from 1 to 2"),
        ([[0.0], [1.0]], {"k": 1.5}, "whole number"),
        ([[0.0], [1.0]], {"starts": 0}, "starts"),
        ([[0.0], [1.0]], {"max_iter": 0}, "max_iter"),
        ([[0.0], [1.0]], {"seed": -1}, "seed"),
        ([[0.0], [1.0]], {"device": "abacus"}, "device"),
        ([[0.0], [1.0]], {"backend": "abacus"}, "backend"),
    ],
)
def test_bad_input_is_named(x, settings, message):
    with pytest.raises(InputError, match=message):
        kmeans(x, **{"k": 2, **settings})
