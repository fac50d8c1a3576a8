"""One Ward tree over Ray's workers, joined by gloo, and the reading and checkpoints around it."""

import os
import shutil
import signal
import time
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import ray
import torch
from cluster.ward.test_ward_spread import Threads
from nodes import wait_until

import lc_ray
from lc_ray import InputError, engine
from lc_ray.cluster import file_ranges, normalize
from lc_ray.cluster.file_ranges import VectorFile
from lc_ray.discovery import clustering_plan, ward_on_workers
from lc_ray.discovery.clustering_plan import ClusteringPlan, trees_to_spread
from lc_ray.discovery.ward_checkpoints import StoredCheckpoints
from lc_ray.discovery.ward_on_workers import SpreadTree
from lc_ray.engine.base import Team
from lc_ray.engine.local import LocalEngine
from lc_ray.progress import Reporter
from lc_ray.run.records import Slot
from lc_ray.run.tables import read_tree
from lc_ray.store.folder import Folder

X = np.random.default_rng(0).standard_normal((150, 6)).astype(np.float32)


@pytest.fixture
def in_threads(monkeypatch):
    """Make the local engine train on three threads, which stand in for Ray's workers."""

    def train(self, function, advance, everyone=False):
        groups = {}

        def work(group):
            groups[group.rank] = group
            function(Team(group.rank, 3, "cpu"), advance)

        monkeypatch.setattr("lc_ray.cluster.ward.spread.Group", lambda rank, *_: groups[rank])
        Threads(3).run(work, "cpu")

    monkeypatch.setattr(LocalEngine, "train", train)
    monkeypatch.setattr(normalize, "_BLOCK_VALUES", 2000)


@pytest.mark.parametrize("how", ["none", "standardize"])
def test_a_run_gets_one_devices_tree_and_stability(how, in_threads, discover, corpus, tmp_path):
    options = {"layers": [3], "tagset": "casing", "k": 9, "normalize": how, "stability": 1, "shard_size": 7}
    alone = discover(corpus, sample=25, **options)
    copy = Path(shutil.copytree(alone.path, tmp_path / "copy"))
    for stage in ("clusters", "resamples", "stability"):
        shutil.rmtree(copy / stage)
    spread = discover(None, copy, backend="sharded")
    np.testing.assert_array_equal(spread.tree(3), alone.tree(3))
    assert spread.summary(3).equals(alone.summary(3))
    for stage in ("clusters", "resamples"):
        assert [key.name for key in (copy / stage).iterdir()] == [
            key.name for key in (tmp_path / "run" / stage).iterdir()
        ]


@pytest.mark.slow
def test_the_command_gives_one_devices_tree_under_the_same_key(shared_ray, cli, tmp_path):
    np.save(tmp_path / "x.npy", X)
    command = ["cluster", tmp_path / "x.npy", "-k", 5, "-o", tmp_path / "out", "--json"]
    assert cli(*command, "--engine", "ray", "--workers", 2).json["computed"] == ["clusters"]
    stored = pq.read_table(tmp_path / "out" / "tree.parquet").to_pandas().to_numpy()
    np.testing.assert_array_equal(stored, lc_ray.ward(X, device="cpu"))
    assert cli(*command).json["computed"] == []
    assert "use --engine local" in cli(*command, "--workers", 2, "--method", "kmeans").err


@pytest.mark.slow
def test_a_lost_worker_costs_only_the_rounds_since_the_checkpoint(shared_ray, tmp_path, monkeypatch):
    @dataclass(frozen=True)
    class Deadly:
        """Rows whose second reader dies in its fifth round, the first time only, and that note each round."""

        shape = X.shape
        dtype = "float32"

        def read(self, start, stop):
            from lc_ray.cluster.ward.neighbours import Neighbours

            pairs, rounds = Neighbours.pairs, []

            def counting(neighbours):
                rounds.append(1)
                if start and len(rounds) == 5 and not (tmp_path / "died").exists():
                    (tmp_path / "died").touch()
                    os._exit(1)
                with (tmp_path / f"rounds-{start}").open("a") as file:
                    file.write(f"{len(neighbours._clusters.alive)} ")
                return pairs(neighbours)

            Neighbours.pairs = counting
            yield X[start:stop]

    monkeypatch.setattr(ward_on_workers, "CHECKPOINT_SECONDS", 0)
    slot, merges = Slot(Folder(tmp_path), "clusters/key"), []
    with engine.start("ray", None, 2, "cpu") as started:
        result = SpreadTree(slot, Deadly(), "none").build(started, merges.append)
    np.testing.assert_array_equal(read_tree(slot.folder, result.tables["tree"]), lc_ray.ward(X, device="cpu"))
    alive_by_round = (tmp_path / "rounds-0").read_text().split()
    assert (tmp_path / "died").exists() and len(alive_by_round) - len(set(alive_by_round)) <= 2
    assert sum(merges) == len(X) - 1 and not (tmp_path / "clusters/key/checkpoint").exists()


def test_only_the_last_whole_checkpoint_is_kept(tmp_path):
    checkpoints = StoredCheckpoints(Slot(Folder(tmp_path), "clusters/key"), 0)
    assert checkpoints.piece_count() == 0
    for rounds, pieces in [(1, 3), (2, 2)]:
        for number in range(pieces):
            checkpoints.write(rounds, number, {"name": torch.tensor([rounds, number])})
        checkpoints.commit(rounds, pieces)
    files = list(tmp_path.rglob("*.safetensors"))
    checkpoints.write(2, 1, {"name": torch.tensor([9])})  # another attempt, which never commits
    assert len(files) == checkpoints.piece_count() == 2 and checkpoints.read(1)["name"].tolist() == [2, 1]
    files[0].unlink()
    assert checkpoints.piece_count() == 0


@pytest.mark.parametrize(
    ("vectors", "trees", "devices", "fits", "spread"),
    [
        (5_000_000, 1, 8, True, 1),
        (5_000_000, 13, 8, True, 5),
        (5_000_000, 7, 8, True, 0),
        (5_000_000, 16, 8, True, 0),
        (200_000, 1, 8, True, 0),
        (50_000_000, 16, 8, False, 16),
        (5_000_000, 1, 1, True, 0),
    ],
)
def test_a_tree_is_spread_if_it_does_not_fit_or_devices_would_sit_idle(vectors, trees, devices, fits, spread):
    gpus = SimpleNamespace(device="cuda", devices=devices, memories=devices, map_on_devices=lambda *_: iter([fits]))
    plan = ClusteringPlan("ward", "torch", "none", 10, 0, (vectors, 768), 2)
    assert trees_to_spread(gpus, plan, trees) == spread


def test_a_layer_that_fits_only_over_all_the_machines_is_not_refused(monkeypatch):
    monkeypatch.setattr("lc_ray.cluster.ward.memory._headroom", lambda _: [(2**34, "in RAM")])
    machines = LocalEngine(1, "cpu")
    context = SimpleNamespace(engine=machines, reporter=Reporter())
    plan = ClusteringPlan("ward", "torch", "none", 9, 0, (5 * 10**6, 768), 2)
    machines.memories = 2
    with pytest.raises(InputError, match="on each of 2 workers"):
        clustering_plan.memory_needed(context, plan)
    machines.memories = 4
    assert 2**33 < clustering_plan.memory_needed(context, plan) < 2**34


def save(path):
    lists = pa.table({"id": np.arange(len(X)), "vector": list(X)})
    match path.name:
        case "rows.npy":
            np.save(path, X)
        case "columns.npy":
            np.save(path, np.asfortranarray(X).astype(">f4"))
        case "lists.parquet":
            pq.write_table(lists, path, row_group_size=40)
        case "columns.parquet":
            pq.write_table(pa.table({f"d{i}": X[:, i].copy() for i in range(6)}), path)
        case "lists.arrow":
            pyarrow.feather.write_feather(lists, path, chunksize=33)


@pytest.mark.parametrize("name", ["rows.npy", "columns.npy", "lists.parquet", "columns.parquet", "lists.arrow"])
def test_any_range_of_a_file_can_be_read(name, tmp_path, monkeypatch):
    monkeypatch.setattr(file_ranges, "_BLOCK_BYTES", 500)
    monkeypatch.setattr(file_ranges, "_BATCH_ROWS", 17)
    save(tmp_path / name)
    file = VectorFile.survey(str(tmp_path / name), None, print)
    assert (file.shape, file.dtype) == (X.shape, "float32")
    for start, stop in [(0, 150), (0, 1), (39, 41), (80, 120), (149, 150)]:
        np.testing.assert_array_equal(np.concatenate(list(file.read(start, stop))), X[start:stop])


def test_a_bad_file_is_refused_before_any_worker_starts(tmp_path, monkeypatch):
    monkeypatch.setattr(file_ranges, "_BLOCK_BYTES", 500)
    path = tmp_path / "x.npy"
    for x, cause in [(np.r_[X, X[:1] * np.nan], "row 150 holds nan"), (X[0], "shape"), (X.astype(str), "real numbers")]:
        np.save(path, x)
        with pytest.raises(InputError, match=cause):
            VectorFile.survey(str(path), None, print)
    np.save(path, X)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="must be a whole"):
        VectorFile.survey(str(path), None, print)


@pytest.mark.slow
def test_ctrl_c_interrupts_a_training_and_ends_its_worker(shared_ray, tmp_path):
    driver = os.getpid()

    def interrupt(team, advance):
        (tmp_path / "worker").write_text(str(os.getpid()))
        os.kill(driver, signal.SIGINT)
        time.sleep(600)

    with engine.start("ray", None, 1, "cpu") as started, pytest.raises(KeyboardInterrupt):
        started.train(interrupt, lambda _: None)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    worker = Path("/proc", (tmp_path / "worker").read_text())
    wait_until(lambda: not worker.exists(), 30)
    wait_until(lambda: ray.available_resources().get("CPU") == ray.cluster_resources()["CPU"], 30)
