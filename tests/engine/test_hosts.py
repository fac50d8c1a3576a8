"""Each job on three hosts that share only an S3 server, over a network that is slow or broken.

`make test-faults ARGS="tests/engine/test_hosts.py -s"` prints the times.
"""

import itertools
import re
import shutil
import socket
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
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
STUDY = ["--mask", "word:the", "--layers", 3, "--budget", "quick", "--max-k", 5, "--probes", "position"]


@pytest.fixture(scope="module")
def site(corpus):
    """Start the hosts, and put a model with a head, two corpora and a run in a bucket."""
    need()
    with empty_cluster(23000) as cluster, s3_server.serving(STORE) as store, pytest.MonkeyPatch.context() as patch:
        patch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", cluster.home / "assets")
        cluster.start_head("--include-dashboard=false")
        nodes = cluster.add_nodes(3)
        bucket = store.bucket()
        model = planted.saved(planted.with_head("bert", "token"), cluster.home / "model")
        store.fs.put(model, f"{bucket}/model", recursive=True)
        store.fs.put_file(corpus, f"{bucket}/news.txt")
        lines = [f"{line} {number}\n" for number, line in zip(range(SENTENCES), itertools.cycle(tiny.SAMPLE))]
        store.fs.pipe_file(f"{bucket}/large.txt", "".join(lines).encode())
        options = ["--address", cluster.address, "--workers", 3, "--device", "cpu"]
        site = SimpleNamespace(cluster=cluster, store=store, bucket=bucket, on_hosts=options, run=f"{bucket}/run")
        site.nodes = dict(zip(cluster.hosts, nodes, strict=True))
        # This process makes the run that the later jobs start from, which is quicker.
        settings = {"layers": [3], "k": 12, "tagset": "casing", "pretokenized": True, "progress": False}
        lc_ray.discover(f"{bucket}/news.txt", site.run, model=f"{bucket}/model", **settings)
        site.untrained = cluster.home / "untrained"
        store.fs.get(site.run, str(site.untrained), recursive=True)
        lc_ray.train_classifier(site.run, progress=False)
        yield site


def start_run(site, out):
    inputs = [f"{site.bucket}/news.txt", "--model", f"{site.bucket}/model"]
    return Driver("run", *inputs, "-o", f"{out}/run", *RUN, *site.on_hosts)


def check_run(site, out, summary, folder):
    """Compare a run's tree with the one that a single process finds from its vectors."""
    site.store.fs.get(f"{out}/run", str(folder / "copy"), recursive=True)
    for stage in ("clusters", "concepts", "alignment"):
        shutil.rmtree(folder / "copy" / stage)
    alone = lc_ray.discover(None, folder / "copy", backend="torch", progress=False)
    np.testing.assert_array_equal(lc_ray.open_run(f"{out}/run").tree(3), alone.tree(3))


def start_training(site, out):
    site.store.fs.put(str(site.untrained), f"{out}/run", recursive=True)
    return Driver("bcn", "train", f"{out}/run", *site.on_hosts)


def check_training(site, out, summary, folder):
    """Compare the concepts that the classifier gives with those of one that a single process has trained."""
    found, expected = (lc_ray.open_run(url).assign(tiny.SAMPLE[:40]) for url in (f"{out}/run", site.run))
    assert np.mean(np.array(found["concept"].to_pylist()) == np.array(expected["concept"].to_pylist())) > 0.98


def start_build(site, out):
    inputs = [site.run, f"{site.bucket}/large.txt", "--pretokenized", "--threshold", 0.3]
    return Driver("bcn", "build", *inputs, "-o", f"{out}/bcn", "--shard-size", 100, *site.on_hosts)


def check_build(site, out, summary, folder):
    check_labelled_once(site.store.fs, out, SENTENCES, summary)


def start_ablate(site, out):
    options = ["--layer", 3, "--sample", 60, "--shard-size", 2]
    return Driver("ablate", site.run, f"{site.bucket}/news.txt", "-o", f"{out}/ablated", *options, *site.on_hosts)


def check_ablate(site, out, summary, folder):
    lc_ray.ablate(site.run, f"{site.bucket}/news.txt", folder, layer=3, sample=60, progress=False)
    found = pq.read_table(f"{out[5:]}/ablated/effects.parquet", filesystem=site.store.fs)
    np.testing.assert_allclose(found["effect"], pq.read_table(folder / "effects.parquet")["effect"], atol=1e-6)


def start_pov(site, out):
    inputs = [f"{site.bucket}/news.txt", "--model", f"{site.bucket}/model"]
    return Driver("pov", *inputs, "-o", f"{out}/pov", *STUDY, *site.on_hosts)


def check_pov(site, out, summary, folder):
    Driver("pov", f"{site.bucket}/news.txt", "--model", f"{site.bucket}/model", "-o", folder, *STUDY).end()
    with site.store.fs.open(f"{out}/pov/scores.csv") as file:
        pd.testing.assert_frame_equal(pd.read_csv(file), pd.read_csv(folder / "scores.csv"), atol=1e-3)


JOBS = {
    "run": (start_run, check_run),
    "bcn train": (start_training, check_training),
    "bcn build": (start_build, check_build),
    "ablate": (start_ablate, check_ablate),
    "pov": (start_pov, check_pov),
}


def finish(driver, title):
    """Wait for a job, and print its time and those of its stages."""
    seconds = driver.end()["seconds"]
    stages = re.findall(r"^([^:\n]+): [^\n]* in ([\d.]+ s)$", driver.said, re.MULTILINE)
    print(f"\n{title}: {seconds:.0f} s.", "; ".join(map(" ".join, stages)))
    return driver.summary


def writers(site, out):
    return {client for client, path, _ in site.store.changes if out[5:] in path} - {HEAD, STORE}


def round_trip_milliseconds(host):
    """Time how long a host takes to refuse a connection."""
    times = []
    for _ in range(10):
        began = time.monotonic()
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((host.address, 1), timeout=30)
        times.append(1000 * (time.monotonic() - began))
    return float(np.median(times))


def bring_back(site, host):
    """Reconnect a host that was given up. Its Ray then ends by itself, and is started again."""
    host.reconnect()
    wait_until(lambda: site.nodes[host].poll() is not None)
    site.nodes[host] = site.cluster.add_node(host=host)


@pytest.mark.parametrize("job", JOBS)
def test_a_job_outlives_a_host_that_is_cut_off_and_loses_nothing_when_it_returns(site, job, tmp_path):
    """One write of the host is under way until the job has ended, and its worker reaches the store all along."""
    store = site.store
    out = store.bucket()
    start, check = JOBS[job]
    hosts = {host.address: host for host in site.cluster.hosts}
    held = store.hold(out[5:], hosts)
    driver = start(site, out)
    driver.watch(until=held.arrived.is_set)
    host = hosts[held.client]
    host.cut_off_from(HEAD)
    try:
        summary = finish(driver, f"{job}, with a host cut off from the head")
        stored = {path: store.fs.cat_file(path) for path in store.fs.find(out)}
    finally:
        held.release.set()
        bring_back(site, host)
    print("Its late write:", held.path, held.status)
    assert stored.items() <= {path: store.fs.cat_file(path) for path in store.fs.find(out)}.items()
    check(site, out, summary, tmp_path)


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
        host.cut_off_from(HEAD)
        time.sleep(3)
        ray.kill(actor)
        before = folder.names("")
        time.sleep(3)
        host.reconnect()
        wait_until(lambda: not site.cluster.processes("ray::PoolActor.run"))
        assert folder.names("") == before


def test_a_tree_outlives_a_host_that_is_cut_off_from_all(site, tmp_path):
    out = site.store.bucket()
    host = site.cluster.hosts[2]
    driver = start_run(site, out)
    driver.watch(until=lambda: sum(map(has_joined_its_team, site.cluster.processes("ray::RayTrainWorker"))) == 3)
    host.cut_off()
    driver.watch(until=lambda: driver.has_said("Ray lost a worker"))
    bring_back(site, host)
    check_run(site, out, finish(driver, "run, with a host cut off during the tree"), tmp_path)


def has_joined_its_team(worker):
    with suppress(OSError):
        return any("pt_gloo" in thread.read_text() for thread in Path(f"/proc/{worker.pid}/task").glob("*/comm"))
    return False


def test_the_doctor_finds_hosts_that_reach_the_head_and_not_one_another(site):
    first, second, _ = site.cluster.hosts
    first.cut_off_from(second.address)
    try:
        driver = Driver("doctor", "--address", site.cluster.address)
        print("\ndoctor, behind a firewall:", driver.end(1))
    finally:
        first.reconnect()
    (problem,) = driver.summary["problems"]
    print(problem)
    assert "can't connect to the others through gloo" in problem


@pytest.fixture(scope="module", params=["plain", "slow store", 2, 20])
def network(site, request):
    """Slow the store, or for the rest of the module every host's link by so many milliseconds, and say how."""
    site.store.seconds_a_request = 0.2 if request.param == "slow store" else 0
    if isinstance(request.param, str):
        return request.param
    for host in site.cluster.hosts:
        host.delay(request.param)
    measured = min(map(round_trip_milliseconds, site.cluster.hosts))
    assert measured > 0.75 * request.param
    return f"{measured:.1f} ms"


def test_the_doctor_tries_every_host(site, network):
    driver = Driver("doctor", "--address", site.cluster.address)
    trial = finish(driver, f"doctor, {network}")["trial"]
    print(trial)
    assert sorted(trial["hosts"]) == [host.name for host in site.cluster.hosts]


@pytest.mark.parametrize("job", JOBS)
def test_a_job_gives_one_processs_answer(site, network, job, tmp_path):
    out = site.store.bucket()
    start, check = JOBS[job]
    summary = finish(start(site, out), f"{job}, {network}")
    site.store.seconds_a_request, slowness = 0, site.store.seconds_a_request
    try:
        assert writers(site, out)
        assert [node.poll() for node in site.nodes.values()] == [None] * 3
        check(site, out, summary, tmp_path)
    finally:
        site.store.seconds_a_request = slowness
