"""Ward's tree from cells: that it is whole and valid, near the exact one, honest in its audit, and resumable."""

import threading

import numpy as np
import pandas as pd
import pytest
import tiny
import torch
from scipy.cluster import hierarchy

import lc_ray
from lc_ray.cluster.ward import cells
from lc_ray.cluster.ward.cells import audit, levels, steps
from lc_ray.cluster.ward.cells.points import Points
from lc_ray.cluster.ward.cells.region import Forest, link_cells
from lc_ray.cluster.ward.cells.routing import Router

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def small_cells(monkeypatch):
    monkeypatch.setitem(cells.CELL_SIZES, "cpu", 100)
    monkeypatch.setitem(cells.CELL_SIZES, "cuda", 100)
    monkeypatch.setattr(steps, "_FEWEST_CELLS", 3)


def blobs(n=1200, d=8):
    random = np.random.default_rng(0)
    return (3 * random.normal(size=(30, d))[random.integers(30, size=n)] + random.normal(size=(n, d))).astype("f4")


def error(x, labels):
    return (pd.DataFrame(x).astype(float).groupby(labels).transform(lambda own: own - own.mean()) ** 2).sum().sum()


def true_heights(x, tree, weights):
    """Replay a tree naively, and give each merge its Ward height, or its children's if that is higher."""
    nodes = [(point.astype(float), weight, 0.0) for point, weight in zip(x, weights, strict=True)]
    for left, right in tree[:, :2].astype(int):
        (a, weight_a, height_a), (b, weight_b, height_b) = nodes[left], nodes[right]
        total = weight_a + weight_b
        height = np.sqrt(2 * weight_a * weight_b / total) * np.linalg.norm(a - b)
        nodes.append((a + (b - a) * weight_b / total, total, max(height, height_a, height_b)))
    return [height for _, _, height in nodes[len(x) :]]


def tight_and_far():
    x = blobs(900).astype(float)
    x[:600] = 1e6 + 1e-7 * x[:600]
    return x


INPUTS = {
    "blobs": blobs,
    "float16": lambda: blobs(700).astype("f2"),
    "a lattice": lambda: np.argwhere(np.ones((27, 27))).astype("f4"),
    "a line": lambda: blobs(700, 1),
    "mostly copies": lambda: blobs(1500)[np.maximum(np.random.default_rng(1).permutation(1500), 900)],
    "three points": lambda: np.tile(np.eye(3, dtype="f4"), (300, 1)),
    "one point": lambda: np.ones((600, 2), "f4"),
    "tight and far": tight_and_far,
}


@pytest.mark.parametrize("name", INPUTS)
def test_the_tree_is_whole_and_has_its_merges_true_heights(name):
    x = INPUTS[name]()
    steps_made = []
    tree, _ = cells.approximate_in_memory(x, None, CPU, steps_made.append)
    assert hierarchy.is_valid_linkage(tree, throw=True)
    assert hierarchy.is_monotonic(tree)
    sizes = np.r_[np.ones(len(x)), tree[:, 3]]
    assert (sizes[tree[:, :2].astype(int)].sum(1) == tree[:, 3]).all()
    np.testing.assert_allclose(tree[:, 2], true_heights(x, tree, np.ones(len(x))), rtol=1e-4, atol=1e-8)
    assert (tree[:, 2] == 0).sum() == len(x) - len(np.unique(x, axis=0))
    assert sum(steps_made) == len(x) - 1
    assert min(steps_made) >= 0


def test_weights_count_in_every_level():
    x = blobs(900)
    weights = np.random.default_rng(0).integers(1, 9, len(x)).astype(float)
    tree, _ = cells.approximate_in_memory(x, weights, CPU)
    np.testing.assert_allclose(tree[:, 2], true_heights(x, tree, weights), rtol=1e-4)
    assert tree[-1, 3] == len(x)


def test_the_clusters_are_nearly_as_tight_as_scipys():
    x = blobs()
    tree, _ = cells.approximate_in_memory(x, None, CPU)
    exact = hierarchy.linkage(x, "ward")
    for k in (10, 30, 200):
        assert error(x, lc_ray.cut(tree, k)) < 1.02 * error(x, hierarchy.fcluster(exact, k, "maxclust"))


def test_few_points_give_the_exact_tree():
    tree, found = cells.approximate_in_memory(blobs(400), None, CPU)
    np.testing.assert_allclose(tree, hierarchy.linkage(blobs(400), "ward"))
    assert "exact" in str(found)


@pytest.mark.parametrize("cell_size", [20, 1000])
def test_the_audit_finds_what_a_naive_scan_does(cell_size):
    x = np.random.default_rng(0).normal(size=(150, 6))
    points = Points(x, np.arange(150) + 1000, np.ones(150), np.ones(150, int))
    merges = link_cells(points, cell_size, 0, CPU)
    probes = audit.probes_of(points, merges, np.arange(len(merges.height)))
    lowest = audit.lowest_heights(probes, Forest.of(points, merges, CPU), points.name)
    found = audit.savings(merges.height, lowest)

    def cost(a, b):
        return ((x[a].mean(0) - x[b].mean(0)) ** 2).sum() * len(a) * len(b) / (len(a) + len(b))

    clusters = {row: [row] for row in range(150)}
    for number in np.argsort(merges.height):
        pair = clusters.pop(merges.kept[number]), clusters.pop(merges.absorbed[number])
        cheapest = min([cost(*pair), *(cost(own, other) for own in pair for other in clusters.values())])
        assert found[number] == pytest.approx(1 - cheapest / cost(*pair), abs=1e-6)
        clusters[merges.kept[number]] = pair[0] + pair[1]
    assert found.any() == (cell_size < 150)


def test_cells_drawn_at_random_fail_the_audit(monkeypatch):
    _, sound = cells.approximate_in_memory(blobs(700), None, CPU)
    monkeypatch.setattr(Router, "route", lambda self, x: np.arange(len(x)) % self.groups)
    _, broken = cells.approximate_in_memory(blobs(700), None, CPU)
    assert broken.cheapest < 0.5 < 0.8 < sound.cheapest


@pytest.mark.slow
def test_a_gpu_builds_the_same_tree(cuda):
    on_cpu, _ = cells.approximate_in_memory(blobs(500), None, CPU)
    np.testing.assert_array_equal(cells.approximate_in_memory(blobs(500), None, torch.device(cuda))[0], on_cpu)


@pytest.fixture
def command(cli, tmp_path):
    np.save(tmp_path / "x.npy", blobs())

    def call(*flags):
        return cli("cluster", tmp_path / "x.npy", "-o", tmp_path / "out", "-k", 30, "--approximate", "--json", *flags)

    return call


def stored_tree(folder):
    return pd.read_parquet(folder / "tree.parquet").to_numpy()


def stop_at(patch, step, level, item):
    real = getattr(steps.Level, step)

    def failing(self, *arguments):
        if (self.number, arguments[-2]) == (level, item):
            raise KeyboardInterrupt
        real(self, *arguments)

    patch.setattr(steps.Level, step, failing)


@pytest.mark.parametrize(("step", "level", "item"), [("route", 0, 2), ("reduce", 0, 1), ("link", 0, 3)])
def test_the_command_resumes_at_the_task_that_it_lost(command, tmp_path, monkeypatch, step, level, item):
    tree, found = cells.approximate_in_memory(blobs(), None, CPU)
    with monkeypatch.context() as patch:
        stop_at(patch, step, level, item)
        assert command().code == 130
    stop_at(monkeypatch, step, level, item - 1)
    summary = command().json
    np.testing.assert_array_equal(stored_tree(tmp_path / "out"), tree)
    assert summary["audit"]["cheapest"] == found.cheapest
    assert not list((tmp_path / "out").rglob("*.bundles"))


def test_damaged_work_is_never_used(command, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        stop_at(patch, "link", 0, 0)
        command()
    path = next((tmp_path / "out").rglob("0-route-1.bundles"))
    path.write_bytes(path.read_bytes()[:-4] + b"oops")
    assert "damaged" in command().err
    assert command().code == 0


def test_an_approximate_tree_is_never_taken_for_the_exact_one(command, tmp_path):
    assert "exact scan" in command("--normalize", "standardize", "--stability", 1).json["notes"][0]
    standardized = (blobs() - blobs().mean(0)) / blobs().std(0)
    tree = stored_tree(tmp_path / "out")
    np.testing.assert_allclose(tree[:, 2], true_heights(standardized, tree, np.ones(1200)), rtol=1e-4)
    assert command("--normalize", "standardize", "--no-approximate").json["computed"] == ["clusters"]
    assert "--method ward" in command("--method", "kmeans").err


@pytest.mark.slow
def test_another_k_cuts_the_approximate_tree_without_the_flag(command, cli, tmp_path):
    command()
    again = cli("cluster", tmp_path / "x.npy", "-o", tmp_path / "out", "-k", 50, "--json").json
    assert again["computed"] == []
    assert again["audit"]
    assert cli("cluster", tmp_path / "x.npy", "-o", tmp_path / "out", "--method", "kmeans").code == 0


@pytest.mark.slow
def test_regions_take_turns_on_a_gpu_while_others_are_read(cuda, command, tmp_path, monkeypatch):
    on_device = []
    reading = threading.Semaphore(0)
    read = steps.Level._region

    def counted_read(self, region):
        reading.release()
        return read(self, region)

    def watched_link(*arguments):
        on_device.append(threading.get_ident())
        if not waited:
            waited.append(all(reading.acquire(timeout=20) for _ in range(2)))
        merges = link_cells(*arguments)
        assert on_device == [threading.get_ident()]
        on_device.clear()
        return merges

    waited = []
    expected, _ = cells.approximate_in_memory(blobs(), None, CPU)
    monkeypatch.setattr(steps.Level, "_region", counted_read)
    monkeypatch.setattr(steps, "link_cells", watched_link)
    assert command("--device", "cuda").code == 0
    assert waited == [True]
    np.testing.assert_array_equal(stored_tree(tmp_path / "out"), expected)


def test_a_long_exact_job_is_told_of_it(command, monkeypatch):
    monkeypatch.setattr("lc_ray.discovery.clustering_plan._LONG_WAIT", {"cpu": 1000})
    outcome = command("--no-approximate")
    assert "--approximate builds" in outcome.err
    assert outcome.json["audit"] is None


def test_a_run_says_that_its_tree_is_approximate(discover):
    run = discover(tiny.SAMPLE[:80], layers=[2], k=8, keep_all=True, tagset="casing", approximate=True)
    expected, _ = cells.approximate_in_memory(run.vectors(2), None, CPU)
    assert len(expected) > levels.TOP_CELLS * 100
    np.testing.assert_array_equal(run.concepts(2), lc_ray.cut(expected, 8))
    assert any("exact scan" in note for note in lc_ray.status(run)["notes"])
    from lc_ray.discovery.methods import methods
    from lc_ray.run.stored import open_finished

    assert "by approximate Ward linkage" in methods(open_finished(run.path))["text"]


@pytest.mark.slow
def test_two_workers_on_ray_build_the_same_tree(shared_ray, command, tmp_path, monkeypatch):
    # Ray's workers don't see this process's patches, but for the cell size, which they are sent.
    monkeypatch.setattr(steps, "_FEWEST_CELLS", 8)
    assert command("--workers", 2, "--device", "cpu").code == 0
    np.testing.assert_array_equal(stored_tree(tmp_path / "out"), cells.approximate_in_memory(blobs(), None, CPU)[0])
