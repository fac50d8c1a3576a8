"""Moments and rescaling on a GPU."""

import numpy as np
import pytest
import tiny
from sklearn.preprocessing import StandardScaler, normalize

from lc_ray.cluster.normalize import Moments
from lc_ray.cluster.normalize_on_device import moments_on, normalized_on


@pytest.fixture(params=["float16", "float64"])
def x(request, monkeypatch):
    """Vectors in several blocks, with a dimension that doesn't vary and a vector of length 0."""
    monkeypatch.setattr("lc_ray.cluster.normalize_on_device._BLOCK_VALUES", 100)
    x = np.random.default_rng(0).normal(30, 4, (53, 6)).astype(request.param)
    x[:, 2] = 0
    x[7] = 0
    x.flags.writeable = False
    return x


def test_moments_are_numpys(cuda, x):
    first = np.arange(len(x)) % 5 == 0
    moments = moments_on(cuda, x, first)
    exact = x.astype(np.float64)
    np.testing.assert_allclose(moments.mean, exact.mean(0), rtol=1e-12)
    np.testing.assert_allclose(moments.variance, exact.var(0), rtol=1e-10)
    share = ((exact[first] - exact.mean(0)) ** 2).sum() / len(x) / exact.var(0).sum()
    assert moments.concentration()["in_first_words"] == pytest.approx(share)


@pytest.mark.parametrize(("how", "rescale"), [("standardize", StandardScaler().fit_transform), ("l2", normalize)])
def test_rescaling_is_scikit_learns(cuda, x, how, rescale):
    found = normalized_on(cuda, x, how)
    assert found.is_cuda
    np.testing.assert_allclose(found.cpu().numpy(), rescale(x.astype(np.float64)), rtol=2e-7, atol=1e-12)


@pytest.mark.parametrize("backend", ["torch", "sharded"])
def test_a_run_on_a_gpu_rescales_nothing_on_the_host(cuda, discover, tmp_path, monkeypatch, backend):
    monkeypatch.setattr("lc_ray.discovery.kmeans_on_workers._LEAST_SHARDS", 2)
    options = {"layers": [1], "tagset": ["casing"], "k": 2, "method": "kmeans", "backend": backend}
    options |= {"normalize": "standardize", "dtype": "float32", "store_dtype": "float32"}
    expected = discover(tiny.SAMPLE[:10], tmp_path / "cpu", device="cpu", **options)
    monkeypatch.delattr(Moments, "of")
    found = discover(tiny.SAMPLE[:10], tmp_path / "gpu", device=cuda, **options)
    assert found.concepts(1).tolist() == expected.concepts(1).tolist()
