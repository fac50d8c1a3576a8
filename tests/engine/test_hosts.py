"""Each job on three hosts that share only an S3 server, over a network that is slow or broken.

`make test-faults ARGS="tests/engine/test_hosts.py -s"` prints the times.
"""

import itertools
import shutil
import socket
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import planted
import pyarrow.parquet as pq
import pytest
import ray
import s3 as s3_server
import tiny
from bcn_on_nodes import Driver, check_labelled_once
from nodes import HEAD, STORE, empty_cluster, need, wait_until

import lc_ray
from lc_ray.engine.actors import PoolActor
from lc_ray.engine.connect import connected
from lc_ray.engine.setup import marked
from lc_ray.run.lock import exclusive
from lc_ray.store.folder import Folder

pytestmark = [pytest.mark.faults, pytest.mark.timeout(1200)]
SENTENCES = 3000
RUN = ["--layers", 3, "-k", 12, "--tagset", "casing", "--shard-size", 20, "--backend", "sharded", "--pretokenized"]


@pytest.fixture(scope="module")
def site(corpus):
    """Start the hosts, and put a model with a head and two corpora in a bucket."""
    need()
    with empty_cluster(23000) as cluster, s3_server.serving(STORE) as store, pytest.MonkeyPatch.context() as patch:
        patch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", cluster.home / "assets")
        cluster.start_head("--include-dashboard=false")
        cluster.add_nodes(3)
        bucket = store.bucket()
        model = planted.saved(planted.with_head("bert", "sequence"), cluster.home / "model")
        store.fs.put(model, f"{bucket}/model", recursive=True)
        store.fs.put_file(corpus, f"{bucket}/news.txt")
        lines = [f"{line} {number}\n" for number, line in zip(range(SENTENCES), itertools.cycle(tiny.SAMPLE))]
        store.fs.pipe_file(f"{bucket}/large.txt", "".join(lines).encode())
        options = ["--address", cluster.address, "--workers", 3, "--device", "cpu"]
        yield SimpleNamespace(cluster=cluster, store=store, bucket=bucket, on_hosts=options)


def finish(driver, title):
    print(f"\n{title}: {driver.end()}")
    return driver.summary


def start_run(site, url):
    return Driver("run", f"{site.bucket}/news.txt", "-o", url, "--model", f"{site.bucket}/model", *RUN, *site.on_hosts)


def start_build(site, run, bucket):
    inputs = [run, f"{site.bucket}/large.txt", "--pretokenized", "--threshold", 0.3]
    return Driver("bcn", "build", *inputs, "-o", f"{bucket}/bcn", "--shard-size", 100, *site.on_hosts)


def check_tree(site, url, folder):
    """Compare a run's tree with the one that a single process finds from its vectors."""
    site.store.fs.get(url, str(folder), recursive=True)
    for stage in ("clusters", "concepts", "alignment"):
        shutil.rmtree(folder / stage)
    alone = lc_ray.discover(None, folder, backend="torch", progress=False)
    np.testing.assert_array_equal(lc_ray.open_run(url).tree(3), alone.tree(3))


def writers(site, fragment):
    return {client for client, path, _ in site.store.changes if fragment in path}


def round_trip_milliseconds(host):
    """Time how long a host takes to refuse a connection."""
    times = []
    for _ in range(10):
        began = time.monotonic()
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((host.address, 1), timeout=30)
        times.append(1000 * (time.monotonic() - began))
    return float(np.median(times))


@pytest.fixture(scope="module")
def run(site):
    """Give the URL of a run with a classifier. This process makes them, which is quicker."""
    url = f"{site.bucket}/run"
    settings = {"layers": [3], "k": 12, "tagset": "casing", "pretokenized": True, "progress": False}
    lc_ray.discover(f"{site.bucket}/news.txt", url, model=f"{site.bucket}/model", **settings)
    lc_ray.train_classifier(url, progress=False)
    return url


def test_a_tree_and_a_classifier_are_made_between_hosts(site, tmp_path):
    url = f"{site.bucket}/spread"
    finish(start_run(site, url), "run")
    finish(Driver("bcn", "train", url, *site.on_hosts), "bcn train")
    assert writers(site, "/spread/fit/") - {HEAD, STORE} == {host.address for host in site.cluster.hosts}
    check_tree(site, url, tmp_path / "copy")


def test_a_bcn_is_built(site, run):
    bucket = site.store.bucket()
    check_labelled_once(site.store.fs, bucket, SENTENCES, finish(start_build(site, run, bucket), "bcn build"))


def test_ablate_gives_one_processs_effects(site, run, corpus, tmp_path):
    options = ["--layer", 3, "--sample", 60, "--shard-size", 10]
    finish(Driver("ablate", run, corpus, "-o", f"{site.bucket}/ablated", *options, *site.on_hosts), "ablate")
    lc_ray.ablate(run, corpus, tmp_path, layer=3, sample=60, progress=False)
    found = pq.read_table(f"{site.bucket[5:]}/ablated/effects.parquet", filesystem=site.store.fs)
    np.testing.assert_allclose(found["effect"], pq.read_table(tmp_path / "effects.parquet")["effect"], atol=1e-6)


def test_pov_runs(site):
    study = ["--mask", "word:the", "--layers", 3, "--budget", "quick", "--max-k", 5, "--probes", "position"]
    places = [f"{site.bucket}/news.txt", "-o", f"{site.bucket}/pov", "--model", f"{site.bucket}/model"]
    finish(Driver("pov", *places, *study, *site.on_hosts), "pov")
    assert site.store.fs.exists(f"{site.bucket}/pov/scores.csv")


def test_a_host_that_was_given_up_changes_nothing_when_it_returns(site, run):
    """One write of the host is under way until the job has ended, and its worker reaches the store all along."""
    store = site.store
    bucket = store.bucket()
    host = site.cluster.hosts[0]
    held = store.hold("/instances/", host.address)
    build = start_build(site, run, bucket)
    build.watch(until=held.arrived.is_set)
    host.cut_off_from_head()
    summary = finish(build, "bcn build, with a host cut off from the head")
    assert "Ray lost a worker" in build.said
    stored = {path: store.fs.cat_file(path) for path in store.fs.find(bucket)}
    store.changes.clear()
    host.reconnect()
    held.release.set()
    assert wait_until(lambda: held.status) == 412
    wait_until(lambda: site.cluster.nodes[1].poll() is not None)
    site.cluster.add_node(host=host)
    assert not [path for _, path, was_done in store.changes if was_done]
    assert stored == {path: store.fs.cat_file(path) for path in store.fs.find(bucket)}
    check_labelled_once(store.fs, bucket, SENTENCES, summary)


def test_a_worker_that_is_given_up_while_its_job_goes_on_stops_writing(site):
    """The worker keeps the store and the job keeps its lease, so only Ray can tell that the worker isn't wanted."""
    folder = Folder(site.store.bucket())
    host = site.cluster.hosts[1]

    def write_for_ever(job, advance):
        for number in itertools.count():
            folder.put(f"beat-{number}", b"")
            time.sleep(0.2)

    with exclusive(folder), connected(site.cluster.address), marked([]) as setup:
        actor = ray.remote(PoolActor).options(num_cpus=0, resources={f"node:{host.address}": 0.01}).remote()
        ray.get(actor.build.remote(setup, lambda _: write_for_ever, "cpu", 1))
        actor.run.remote(0, None)
        wait_until(lambda: "beat-1" in folder.names(""))
        host.cut_off_from_head()
        time.sleep(3)
        ray.kill(actor)
        before = folder.names("")
        time.sleep(3)
        host.reconnect()
        wait_until(lambda: not site.cluster.processes("ray::PoolActor.run"))
        assert folder.names("") == before


def test_a_tree_outlives_a_host_that_is_cut_off(site, tmp_path):
    url = f"{site.bucket}/cut"
    host = site.cluster.hosts[2]
    node = site.cluster.nodes[3]
    driver = start_run(site, url)
    driver.watch(until=lambda: sum(map(has_joined_its_team, site.cluster.processes("ray::RayTrainWorker"))) == 3)
    host.cut_off()
    driver.watch(until=lambda: driver.has_said("Ray lost a worker"))
    host.reconnect()
    finish(driver, "run, with a host cut off")
    wait_until(lambda: node.poll() is not None)
    site.cluster.add_node(host=host)
    assert "Ray lost a worker" in driver.said
    check_tree(site, url, tmp_path / "copy")


def has_joined_its_team(worker):
    with suppress(OSError):
        return any("pt_gloo" in thread.read_text() for thread in Path(f"/proc/{worker.pid}/task").glob("*/comm"))
    return False


def test_a_slow_store_gives_the_same(site, run, monkeypatch):
    monkeypatch.setattr(site.store, "seconds_a_request", 0.2)
    bucket = site.store.bucket()
    summary = finish(start_build(site, run, bucket), "bcn build, with a slow store")
    site.store.seconds_a_request = 0
    check_labelled_once(site.store.fs, bucket, SENTENCES, summary)


@pytest.fixture(scope="module", params=[2, 20])
def delay(site, request):
    """Slow every host's link for the rest of the module, and give the round trip that results."""
    need("dpipe", "vde_plug", "wirefilter")
    for host in site.cluster.hosts:
        host.delay(request.param)
    measured = min(map(round_trip_milliseconds, site.cluster.hosts))
    assert measured > 0.75 * request.param
    return f"{measured:.1f} ms"


def test_a_bcn_is_built_over_a_slow_network(site, run, delay):
    bucket = site.store.bucket()
    summary = finish(start_build(site, run, bucket), f"bcn build, {delay}")
    check_labelled_once(site.store.fs, bucket, SENTENCES, summary)


def test_a_tree_is_built_over_a_slow_network(site, delay, tmp_path):
    url = f"{site.store.bucket()}/run"
    finish(start_run(site, url), f"run, {delay}")
    check_tree(site, url, tmp_path / "copy")
