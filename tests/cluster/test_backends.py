"""Choosing a back end, and PCA and the clustering methods against NumPy and SciPy."""

import subprocess
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import sklearn.cluster
import sklearn.decomposition
import torch
from scipy.cluster.hierarchy import fcluster, is_valid_linkage, linkage
from sklearn.metrics import adjusted_rand_score

from lc_ray.cluster import distances, limits
from lc_ray.cluster.backends import METHODS, is_installed, resolve_backend
from lc_ray.cluster.methods import cluster
from lc_ray.cluster.pca import pca
from lc_ray.errors import InputError


@pytest.fixture
def where(request):
    """Give the `backend` and `device` of a parameter such as "torch:cuda". Only torch can use a simulated GPU."""
    backend, device = request.param.split(":")
    if not is_installed(backend):
        pytest.skip(f"needs {backend}")
    if device == "cuda" and backend != "torch" and not torch.cuda.is_available():
        pytest.skip(f"{backend} needs a real GPU")
    if device == "cuda":
        request.getfixturevalue("cuda")
    return {"backend": backend, "device": device}


def noise(*shape, seed=0):
    """Draw an array of this shape from the standard normal distribution."""
    return np.random.default_rng(seed).normal(size=shape)


@pytest.fixture
def small_blocks(monkeypatch):
    """Make the blocks so small that a test's vectors span several."""
    monkeypatch.setattr(distances, "_CPU_BLOCK", 256)
    monkeypatch.setattr(distances, "_GPU_BLOCK", 256)


@pytest.fixture
def stand_in_cuml(monkeypatch):
    """Put scikit-learn behind cuML 26.10's keyword arguments and attributes. This shows nothing of a GPU."""

    def k_means(*, n_clusters, max_iter, tol, random_state, init, n_init):
        assert tol > 0
        return sklearn.cluster.KMeans(n_clusters, init=init, n_init=n_init, max_iter=max_iter, tol=tol)

    def agglomerative(n_clusters, *, connectivity, linkage):
        assert (connectivity, linkage) == ("knn", "single")
        model = sklearn.cluster.AgglomerativeClustering(n_clusters, linkage=linkage)
        return SimpleNamespace(fit=lambda x: SimpleNamespace(labels_=model.fit(x).labels_))

    def principal(*, n_components, svd_solver):
        assert svd_solver in ("auto", "full", "jacobi")
        return sklearn.decomposition.PCA(n_components, svd_solver="full")

    for name, module in {
        "cuml": SimpleNamespace(),
        "cuml.cluster": SimpleNamespace(KMeans=k_means, AgglomerativeClustering=agglomerative),
        "cuml.decomposition": SimpleNamespace(PCA=principal),
    }.items():
        monkeypatch.setitem(sys.modules, name, module)


@pytest.mark.parametrize(
    ("method", "on_cpu", "on_gpu", "with_cuml"),
    [
        ("ward", "torch", "torch", "torch"),
        ("kmeans", "torch", "torch", "cuml"),
        ("single", "sklearn", "sklearn", "cuml"),
        ("pca", "torch", "torch", "cuml"),
    ],
)
def test_auto(monkeypatch, method, on_cpu, on_gpu, with_cuml):
    monkeypatch.setitem(sys.modules, "cuml", None)
    assert resolve_backend(method, "auto", "cuda:1") == on_gpu
    monkeypatch.setitem(sys.modules, "cuml", SimpleNamespace())
    assert resolve_backend(method, "auto", "cuda") == with_cuml
    assert resolve_backend(method, "auto", "cpu") == on_cpu


@pytest.mark.parametrize(
    ("method", "backend", "message"),
    [
        ("kmeans", "cuml", "pip install cuml-cu13"),
        ("kmeans", "faiss", "pip install faiss-cpu.*pip install faiss-gpu"),
        ("ward", "cuml", "single linkage only"),
        ("ward", "sklearn", "quadratic"),
        ("ward", "faiss", "no hierarchical"),
        ("single", "faiss", "no hierarchical"),
        ("single", "torch", "auto or sklearn or cuml"),
        ("pca", "faiss", "only for k-means"),
        ("average", "auto", "method must be one of"),
        ("kmeans", "spark", "backend must be one of"),
    ],
)
def test_a_missing_or_impossible_back_end_is_explained(monkeypatch, method, backend, message):
    monkeypatch.setitem(sys.modules, "cuml", None)
    monkeypatch.setitem(sys.modules, "faiss", None)
    with pytest.raises(InputError, match=message):
        resolve_backend(method, backend, "cpu")


def test_a_broken_install_is_explained(stand_in_cuml, monkeypatch):
    monkeypatch.setitem(sys.modules, "cuml.cluster", None)
    with pytest.raises(InputError, match="cuml back end failed to load"):
        cluster(noise(9, 2), 2, method="kmeans", backend="cuml", device="cpu")


def test_libraries_are_imported_only_when_chosen():
    script = """
import sys
import lc_ray.cluster.backends
assert "torch" not in sys.modules
from lc_ray.cluster import kmeans, pca, sharded, stability
kmeans.kmeans([[0], [1]], 2, backend="torch")
assert not {"sklearn", "faiss", "cuml", "ray", "dask", "pydantic"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("where", ["torch:cpu", "sklearn:cpu", "torch:cuda", "cuml:cuda"], indirect=True)
def test_pca_matches_the_svd(where, small_blocks):
    x = noise(200, 6) * [9, 6, 4, 2, 1, 1] @ np.linalg.qr(noise(6, 6))[0] + 1e7
    _, values, axes = np.linalg.svd(x - x.mean(0), full_matrices=False)
    axes = np.array([axis * np.sign(max(axis, key=abs)) for axis in axes[:3]])
    result = pca(x, 3, **where)
    np.testing.assert_allclose(result.axes, axes, atol=1e-4)
    np.testing.assert_allclose(result.scores, (x - x.mean(0)) @ axes.T, atol=1e-2)
    np.testing.assert_allclose(result.variance_ratio, values[:3] ** 2 / (values**2).sum(), rtol=1e-4)
    assert result.backend == where["backend"]
    assert pca([[1, 2]], 1, **where).variance_ratio.tolist() == [0]
    with pytest.raises(InputError, match="from 1 to 6"):
        pca(x, 7, **where)


@pytest.mark.parametrize("method", ["ward", "single"])
def test_trees_match_scipy(method):
    x = noise(120, 5)
    result = cluster(x, 9, method=method, device="cpu")
    expected = linkage(x, method)
    assert is_valid_linkage(result.tree)
    np.testing.assert_allclose(result.tree, expected, rtol=1e-9)
    assert adjusted_rand_score(result.labels, fcluster(expected, 9, "maxclust")) == 1


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("distinct", "copies", "k"), [(30, 1, 4), (3, 4, 8), (3, 1, 99), (1, 1, 1)])
def test_every_method_makes_k_clusters_or_one_for_each_different_row(method, distinct, copies, k):
    x = np.tile(noise(distinct, 4), (copies, 1))
    steps = []
    result = cluster(x, k, method=method, device="cpu", progress=steps.append)
    assert result.k == min(k, distinct)
    assert result.labels.dtype == np.int32
    assert list(dict.fromkeys(result.labels)) == list(range(result.k))
    assert (result.tree is None) == (method == "kmeans")
    assert result.backend == resolve_backend(method, "auto", "cpu")
    assert sum(steps) == len(x) - 1


def check_cuml_single_linkage(where):
    """Check that cuML's single linkage finds four planted groups, and keeps equal rows together."""
    x = np.tile(noise(80, 3) + 50 * np.eye(4, 3)[np.arange(80) % 4], (2, 1))
    result = cluster(x, 4, method="single", **where)
    assert (result.tree, result.backend) == (None, "cuml")
    assert result.labels.tolist() == [0, 1, 2, 3] * 40
    assert cluster(x, 100, method="single", **where).k == 80


@pytest.mark.parametrize("where", ["cuml:cuda"], indirect=True)
def test_cuml_single_linkage_gives_labels_without_a_tree(where):
    check_cuml_single_linkage(where)


def test_the_adapter_keeps_to_cumls_interface(stand_in_cuml):
    x = noise(60, 4)
    where = {"backend": "cuml", "device": "cpu"}
    check_cuml_single_linkage(where)
    assert np.array_equal(cluster(x, 5, method="kmeans", **where).labels, cluster(x, 5, method="kmeans").labels)
    np.testing.assert_allclose(pca(x, 2, **where).axes, pca(x, 2, backend="torch").axes, atol=1e-4)


def test_cuml_single_linkage_is_refused_beyond_its_32_bit_index(stand_in_cuml, monkeypatch):
    cpu = torch.device("cpu")
    assert 2_796_202 * 768 < 2**31 < 2_796_203 * 768
    limits.check_limits("single", "cuml", (2_796_202, 768), cpu)
    for method, backend in (("single", "sklearn"), ("kmeans", "cuml")):
        limits.check_limits(method, backend, (2_796_203, 768), cpu)
    with pytest.raises(InputError, match=r"32-bit index, which allows 2,796,202 vectors.*--method ward"):
        limits.check_limits("single", "cuml", (2_796_203, 768), cpu)

    monkeypatch.setattr(limits, "_MOST_LINKED_VALUES", 80 * 3)
    check_cuml_single_linkage({"backend": "cuml", "device": "cpu"})  # of its 160 rows, cuML gets the 80 different ones
    with pytest.raises(InputError, match="allows 80 vectors"):
        cluster(noise(81, 3), 4, method="single", backend="cuml", device="cpu")


@pytest.fixture
def cuml_on_a_gpu(simulated, stand_in_cuml, monkeypatch):
    """Put the stand-in for cuML on the simulated GPU, and give that GPU."""
    cupy = SimpleNamespace(cuda=SimpleNamespace(Device=lambda number: nullcontext()))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    return simulated


def test_cuml_kmeans_is_refused_on_a_24_gb_card_before_anything_is_copied(cuml_on_a_gpu):
    cuml_on_a_gpu.memory.size = 24 * 10**9
    # One row stands for them all. In float16 they take 9.2 GB, and cuML's float32 copy 18.4 GB more.
    x = np.broadcast_to(np.ones(768, np.float16), (6_000_000, 768))
    with pytest.raises(InputError, match=r"at least 26,459 MiB, but 22,888 MiB is free.*--backend torch"):
        cluster(x, 1000, method="kmeans", device="cuda")
    assert cuml_on_a_gpu.memory.peak == 0


@pytest.mark.parametrize("method", ["kmeans", "single"])
def test_cuml_runs_where_its_copy_fits_and_only_there(cuml_on_a_gpu, monkeypatch, method):
    x = noise(200, 64).astype(np.float16)
    expected = cluster(x, 3, method=method, device="cpu")
    found = cluster(x, 3, method=method, device="cuda")
    assert found.backend == "cuml"
    assert np.array_equal(found.labels, expected.labels)

    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (4 * x.size, 2**30))
    with pytest.raises(InputError, match="float32 copy"):
        cluster(x, 3, method=method, device="cuda")
    assert cluster(x, 3, method="kmeans", backend="torch", device="cuda").k == 3


def test_a_run_that_cuml_cannot_take_is_refused_before_extraction(cuml_on_a_gpu, discover, corpus, tmp_path):
    cuml_on_a_gpu.memory.size = 10_000
    with pytest.raises(InputError, match="float32 copy"):
        discover(corpus, layers=[1], method="kmeans", tagset="casing", device="cuda")
    assert not (tmp_path / "run/vectors").exists()
    assert cuml_on_a_gpu.memory.peak == 0


def test_faiss_goes_to_the_named_gpu_or_says_that_it_cannot(monkeypatch, caplog):
    faiss = pytest.importorskip("faiss")
    from lc_ray.cluster import faiss_adapter

    x = noise(20, 3).astype(np.float32)
    device = torch.device("cuda:1")
    moved = []
    monkeypatch.setattr(faiss, "index_cpu_to_gpus_list", lambda index, gpus: moved.append(gpus) or index)
    monkeypatch.setattr(faiss, "get_num_gpus", lambda: 0)
    faiss_adapter.kmeans(x, x[:2], 5, device)
    assert "runs on the CPU" in caplog.text
    assert moved == []

    monkeypatch.setattr(faiss, "get_num_gpus", lambda: 2)
    faiss_adapter.kmeans(x, x[:2], 5, device)
    assert moved == [[1]]
