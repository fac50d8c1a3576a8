"""`lc-ray bench scale`."""

import numpy as np
import pytest

from lc_ray.bench.scale_page import scale_files


@pytest.mark.slow
def test_every_number_of_workers_gives_the_peers_clusters(shared_ray, cli, tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).standard_normal((300, 8)))
    options = ["--vectors", tmp_path / "x.npy", "--sizes", 300, "--peers", "scipy", "--device", "cpu"]
    one, two, peer = cli("bench", "scale", *options, "-o", tmp_path / "out", "--json").json["rows"]
    assert (one["workers"], two["workers"], two["same_tree"], peer["agreement"]) == (1, 2, True, 1)
    assert str(tmp_path) not in (tmp_path / "out/scale.html").read_text()
    assert all(path.is_file() for path in (tmp_path / "out").iterdir())


def test_the_page_says_what_was_not_run_or_not_fairly_timed():
    ours = {"status": "ok", "size": 9000, "peak_bytes": 2**30, "working_bytes": 2**29, "same_tree": True}
    ours |= {"clusters": 190, "error": 41.5}
    rows = [
        ours | {"contender": "lc-ray, 1 worker", "workers": 1, "seconds": 12.34, "shares_cores": False},
        ours | {"contender": "lc-ray, 4 workers", "workers": 4, "seconds": 20.0, "shares_cores": True},
        {"contender": "scipy", "size": 9000, "status": "over the time cap"},
        {"contender": "sklearn", "size": 9000, "status": "failed: no file /home/me/x"},
    ]
    machine = {"processor": "A CPU", "memory_bytes": 2**34, "device": "cpu"}
    about = {"data": "real vectors (<b>.npy)", "on_a_cluster": False, "threads_a_worker": 1, "caps": {"seconds": 60}}
    files = scale_files(about | {"rows": rows, "machine": machine, "versions": {"torch": "2"}})
    page = files["scale.html"].decode()
    assert "<td>12.3</td>" in page and "over the time cap" in page and "With 4 workers or more" in page
    assert page.count("data:image/png") == 2 and "<b>" not in page and "/home/me" not in page


@pytest.mark.parametrize("peer", ["approximate", "sample", "birch", "mini-batch", "faiss", "genieclust", "evoc"])
def test_each_alternative_finds_planted_clusters(peer, monkeypatch):
    from sklearn.metrics import adjusted_rand_score

    from lc_ray.bench import alternatives

    find, library = alternatives.ALTERNATIVES[peer]
    pytest.importorskip(library)
    monkeypatch.setattr(alternatives, "_SAMPLE", 100)
    planted = np.arange(400) % 2
    x = 10 * np.eye(8)[planted] + np.random.default_rng(0).normal(size=(400, 8))
    assert adjusted_rand_score(planted, find(x.astype(np.float32), 2)) == 1


def test_the_best_peers_distances_are_scipys(monkeypatch):
    from scipy.spatial.distance import pdist

    from lc_ray.bench import clusterers

    monkeypatch.setattr(clusterers, "_PRODUCT_ROWS", 7)
    x = np.random.default_rng(0).normal(size=(30, 5)).astype(np.float16)
    np.testing.assert_allclose(clusterers._distances(x), pdist(x.astype(float)))
