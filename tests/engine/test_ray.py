"""The Ray engine, on a real embedded Ray."""

import ipaddress
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from sklearn.metrics import adjusted_rand_score

from lc_ray import InputError, engine
from lc_ray.errors import FaultError
from lc_ray.store.folder import Folder


def on_ray(workers=2, device="cpu"):
    """Start an engine on the Ray that this process is connected to."""
    return engine.start("ray", None, workers, device)


def is_loopback(text):
    """Tell whether an IP address is this machine's loopback, even if it is written as IPv6."""
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


@pytest.mark.slow
def test_ray_gives_what_one_process_gives(shared_ray, discover, corpus, bert, news_run, tmp_path):
    loaded = {"model": bert[0], "tokenizer": bert[1]}
    run = discover(corpus, k=150, engine="ray", workers=3, shard_size=17, device="cpu", **loaded)
    assert run.tokens().equals(news_run.tokens()) and run.sentences().equals(news_run.sentences())
    assert all(run.tags(name).equals(news_run.tags(name)) for name in news_run.tagsets if name != "ngram")
    for layer in run.layers:
        np.testing.assert_allclose(run.vectors(layer), news_run.vectors(layer), rtol=2e-3, atol=1e-4)

    # From the same stored vectors, the later stages agree exactly.
    copy = Path(shutil.copytree(run.path, tmp_path / "copy"))
    for stage in ("clusters", "concepts", "alignment"):
        shutil.rmtree(copy / stage)
    local = discover(None, copy, engine="local", tagset=run.tagsets, **loaded)
    assert all((local.tree(layer) == run.tree(layer)).all() for layer in run.layers)
    assert local.alignment().equals(run.alignment().filter(np.isin(run.alignment()["tagset"], local.tagsets)))


def test_a_slow_worker_changes_no_id_and_two_workers_fit_on_two_cpus(shared_ray, tmp_path):
    from lc_ray.engine.capacity import place

    def late_start(item):
        time.sleep(2 * (item == 0))
        return item

    with on_ray(3) as ray_engine:  # ids are given in the order of `map`
        assert list(ray_engine.map(late_start, range(9))) == list(range(9))
    assert place([(2, 0)], 2, "cpu").room([(2, 0)]) == 2


@pytest.mark.slow
def test_a_call_that_is_given_up_leaves_no_half_done_import_to_a_later_one(shared_ray, tmp_path):
    started = tmp_path / "started"

    def slow_import(item):
        if item == "given up":
            sys.half_imported = True
            started.touch()
            for _ in range(1000):
                time.sleep(0.05)
        while not started.exists():
            time.sleep(0.05)

    def is_half_imported(_):
        time.sleep(0.3)
        return hasattr(sys, "half_imported")

    with on_ray() as ray_engine:
        results = ray_engine.map(slow_import, ["wanted", "given up"])
        next(results)
        results.close()
        assert not any(ray_engine.map(is_half_imported, range(8)))


@pytest.mark.slow
def test_sharded_kmeans_is_the_same_on_two_workers_as_in_one_process(shared_ray, discover, corpus, tmp_path):
    discover(corpus, layers=[3], tagset=["casing"], shard_size=30)
    copy = shutil.copytree(tmp_path / "run", tmp_path / "copy")
    options = {"method": "kmeans", "backend": "sharded", "k": 10, "normalize": "standardize"}
    spread = discover(None, engine="ray", workers=2, **options)
    local = discover(None, copy, **options)
    assert adjusted_rand_score(spread.concepts(3), local.concepts(3)) > 0.99


def test_no_worker_holds_every_shard(shared_ray):
    with on_ray() as ray_engine, ray_engine.hold(lambda shard, device: (shard, os.getpid()), "abcde") as map_shards:
        shards, pids = zip(
            *map_shards(lambda held, index, mark: (f"{held[0]}{index}{mark}", held[1]), "!"), strict=True
        )
    assert shards == ("a0!", "b1!", "c2!", "d3!", "e4!")
    assert sorted(pids.count(pid) for pid in set(pids)) == [2, 3] and os.getpid() not in pids


def test_a_killed_actor_loses_no_job_and_doubles_none(shared_ray, tmp_path):
    def build(device):
        def work(job, advance):
            if job == 3 and not (tmp_path / "died").exists():
                (tmp_path / "died").touch()
                os._exit(1)
            advance(2)
            return job

        return work

    steps = []
    with on_ray() as ray_engine:
        assert sorted(ray_engine.pool(build, range(12), steps.append)) == list(range(12))
    assert sum(steps) == 24 and (tmp_path / "died").exists()


def test_a_job_that_kills_every_worker_is_given_up_on_and_an_error_is_not_retried(shared_ray, tmp_path):
    def broken(_):
        with (tmp_path / "tries").open("a") as file:
            file.write("x")
        raise KeyError("a bug")

    with on_ray(1) as ray_engine:
        with pytest.raises(KeyError):
            list(ray_engine.map(broken, [0]))
        with pytest.raises(FaultError, match="lost a worker 4 times"):
            list(ray_engine.map(lambda _: os._exit(1), [0]))
    assert (tmp_path / "tries").read_text() == "x"


def test_workers_get_the_drivers_credentials_and_must_see_its_folder(shared_ray, s3, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_test")
    folder = Folder(s3.bucket())
    with engine.start("ray", None, 1, "cpu", folders=[str(tmp_path)]) as ray_engine:
        list(ray_engine.map(lambda name: folder.put_json(name, os.environ["HF_TOKEN"]), ["a"]))
        assert folder.get_json("a") == "hf_test"
        next(tmp_path.iterdir()).unlink()  # as a node with a disk of its own would find it
        with pytest.raises(InputError, match="Give an s3:// or gs:// URL"):
            list(ray_engine.map(abs, [0]))


def test_a_workers_input_error_comes_back_as_itself(shared_ray):
    def refuse(*_):
        raise InputError("Mend this.")

    with on_ray() as ray_engine:
        for results in (lambda: ray_engine.map(refuse, [1]), lambda: ray_engine.pool(refuse, [1], print)):
            with pytest.raises(InputError, match=r"^Mend this\.$"):
                list(results())


def test_more_gpus_than_the_cluster_has_fails_at_once(shared_ray):
    with pytest.raises(InputError, match="this run needs 99"), on_ray(99, "cuda"):
        pass


def test_auto_stays_in_process_unless_there_is_a_reason(shared_ray, monkeypatch):
    def chosen():
        with engine.start("auto", None, None, "cpu") as started:
            return started.name

    assert chosen() == "local"
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    assert chosen() == "ray"


def test_the_embedded_ray_listens_on_loopback_and_workers_keep_the_real_home(shared_ray):
    with on_ray() as ray_engine:
        assert list(ray_engine.map(lambda _: str(Path.home()), [0])) == [str(Path.home())]
    ours = {process.pid for process in psutil.Process().children(recursive=True)} | {os.getpid()}
    listening = [c.laddr.ip for c in psutil.net_connections() if c.pid in ours and c.status == psutil.CONN_LISTEN]
    assert listening and all(map(is_loopback, listening))


def test_the_embedded_ray_tries_to_reach_nothing(tmp_path):
    """Traced inside a network of its own, where a regression could not get out either."""
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,bind,sendto", "-o", str(tmp_path / "calls")]
    if not shutil.which("unshare") or subprocess.run([*isolated, *trace, "true"], capture_output=True).returncode:
        pytest.skip("needs unshare, ip and strace")
    code = (
        "import time; from lc_ray import engine\n"
        "with engine.start('ray', None, 1, 'cpu') as e: assert list(e.map(abs, [-1])) == [1]; time.sleep(3)"
    )
    plain = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    subprocess.run([*isolated, *trace, sys.executable, "-c", code], env=plain, check=True, timeout=150)
    addresses = set(re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"([^"]+)"', (tmp_path / "calls").read_text()))
    assert addresses and all(map(is_loopback, addresses)), addresses
