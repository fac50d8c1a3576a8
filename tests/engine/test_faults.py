"""Jobs and faults on a real cluster: a head without CPUs, nodes on other hosts, Ray's token and an S3 server."""

import json
import os
import shutil
import stat
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest
import requests
import s3 as s3_server
from nodes import BIN, STORE, TOKEN, empty_cluster, family, kill, need, wait_until

import lc_ray
from lc_ray import engine
from lc_ray.errors import FaultError
from lc_ray.run.status import status

pytestmark = [pytest.mark.faults, pytest.mark.timeout(900)]
ROOT = Path(__file__).parents[2]
HF_TOKEN = "hf_token0123456789"
SETTINGS = ["--layers", "2,3", "-k", "12", "--tagset", "casing", "--shard-size", "12", "--device", "cpu"]


@pytest.fixture(scope="module")
def s3():
    """Serve the store where the hosts reach it."""
    need()
    with s3_server.serving(STORE) as store:
        yield store


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    """Mount a small disk, before there is any host, so that every host has it too."""
    need()
    folder = tmp_path_factory.mktemp("disk")
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=20m", "none", folder], check=True)
    return folder


@pytest.fixture(scope="module")
def cluster(disk):
    """Start a head and two nodes, each with a pretend GPU."""
    with empty_cluster(20000) as made:
        made.start_head()
        made.add_node(gpus=1), made.add_node(gpus=1)
        yield made


@pytest.fixture(scope="module")
def data(s3, corpus, model_dir):
    """Put the corpus and the model in a new bucket, and give its URL."""
    bucket = s3.bucket()
    s3.fs.put_file(corpus, f"{bucket}/news.txt")
    s3.fs.put(model_dir, f"{bucket}/model", recursive=True)
    return bucket


@pytest.fixture
def submit(cluster, s3):
    """Give a function that runs `lc-ray submit` against the cluster."""

    def call(job, *arguments, **variables):
        passed = [f"--env={name}" for name in s3.variables]
        command = [BIN / "lc-ray", "submit", job, "--address", cluster.dashboard, *passed, *arguments]
        environment = {name: value for name, value in os.environ.items() if name != "RAY_AUTH_MODE"}
        return subprocess.run(
            command, env=environment | {"HF_TOKEN": HF_TOKEN} | variables, capture_output=True, text=True
        )

    return call


@pytest.fixture
def discovery(submit, data):
    """Give a function that submits a discovery job, given the run's URL."""
    return lambda run: submit("discover", f"{data}/news.txt", "-o", run, "--model", f"{data}/model", *SETTINGS)


@pytest.fixture
def agrees(news_run, discover, s3, tmp_path):
    """Give a function that checks a run against one made in a single process.

    It must have the same occurrences, vectors within rounding, and the trees that one process finds from its vectors.
    """

    def check(url):
        run = lc_ray.open_run(url)
        copy = tmp_path / "copy"
        assert run.tokens().equals(news_run.tokens()) and run.tags("casing").equals(news_run.tags("casing"))
        s3.fs.get(url, str(copy), recursive=True) if "://" in url else shutil.copytree(url, copy)
        for stage in ("clusters", "concepts", "alignment"):
            shutil.rmtree(copy / stage)
        local = lc_ray.discover(None, copy, progress=False)
        for layer in run.layers:
            np.testing.assert_allclose(run.vectors(layer), news_run.vectors(layer), rtol=2e-3, atol=1e-4)
            np.testing.assert_array_equal(run.tree(layer), local.tree(layer))
        assert run.alignment().equals(local.alignment())

    return check


def test_a_job_outlives_an_actor_and_a_node_and_leaks_no_secret(cluster, s3, data, discovery, agrees):
    def workers():
        return cluster.processes("ray::PoolActor")

    s3.on_put("/vectors/", 6, lambda: kill(workers()[:1]))
    s3.on_put("/vectors/", 40, lambda: kill(family(cluster.node_of(workers()[0]))))
    run = f"{data}/lost"
    done = discovery(run)
    cluster.add_node(gpus=1)
    assert done.returncode == 0 and done.stderr.count("Ray lost a worker") == 2, done.stderr
    agrees(run)
    logs = [path.read_bytes() for path in (cluster.home).glob("**/session_2*/logs/**/*") if path.is_file()]
    stored = [s3.fs.cat_file(path) for path in s3.fs.find(run)]
    for secret in (s3_server.SECRET, HF_TOKEN):
        assert logs and not any(secret.encode() in text for text in (*logs, *stored, done.stderr.encode()))


def test_no_file_or_command_line_that_others_can_read_holds_a_secret(cluster, s3, data, submit, tmp_path):
    """The nodes' folders are searched while the job runs, since Ray may delete them after it."""
    (tmp_path / "job.yaml").write_text(f"corpus: {data}/none.txt?token=password-0123456789\n")
    texts = {}

    def look():
        for path in cluster.home.rglob("*"):
            with suppress(OSError):
                if path.is_file() and path.stat().st_mode & stat.S_IROTH:
                    texts[path] = path.read_bytes()
        for process in cluster.processes(""):
            with suppress(psutil.Error):
                texts[process.pid] = " ".join(process.cmdline()).encode()

    s3.on_put("/vectors/", 1, look)
    done = submit("discover", f"{data}/news.txt", "-o", f"{data}/private", "--model", f"{data}/model", *SETTINGS)
    assert done.returncode == 0, done.stderr
    assert any(b"lc_ray.cli.jobs discover" in text for text in texts.values())
    refused = submit("discover", "-o", f"{data}/none", "--model", f"{data}/model", "--config", tmp_path / "job.yaml")
    assert "none.txt?token=***" in refused.stderr
    look()
    listed = requests.get(f"{cluster.dashboard}/api/jobs/", headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60)
    keys = [job["metadata"]["lc-ray key"] for job in listed.json() if "lc-ray key" in (job["metadata"] or {})]
    secrets = [HF_TOKEN, s3_server.SECRET, TOKEN, "password-0123456789"]
    assert [place for place, text in texts.items() if any(secret.encode() in text for secret in secrets + keys)] == []
    assert keys
    assert not any(secret in listed.text for secret in secrets)


def test_a_killed_driver_a_cut_shard_and_an_outage_end_in_the_same_run(cluster, s3, data, discovery, agrees):
    s3.on_put("/vectors/", 30, lambda: kill(cluster.processes("lc_ray.cli.jobs")))
    run = f"{data}/killed"
    assert discovery(run).returncode not in (0, 2)
    shards = {path: s3.fs.info(path)["LastModified"] for path in s3.fs.glob(f"{run}/vectors/*/*.arrow")}
    cut = min(shards)
    s3.fs.pipe_file(cut, s3.fs.cat_file(cut)[:100])

    s3.on_put("/vectors/", 10, lambda: setattr(s3, "failing", 10**6))
    down = discovery(run)
    s3.failing = 0
    assert down.returncode == 2 and "Can't reach s3://" in down.stderr and "Traceback" not in down.stderr, down.stderr

    s3.on_put("/vectors/", 2, lambda: setattr(s3, "failing", 2))
    done = discovery(run)
    assert done.returncode == 0, done.stderr
    agrees(run)
    assert sum(s3.fs.info(path)["LastModified"] == time for path, time in shards.items()) > len(shards) / 2


def test_bcn_by_plain_ray_job_submit_outlives_a_train_worker(cluster, s3, data, trained_run, corpus, tmp_path):
    local = shutil.copytree(trained_run[0].path, tmp_path / "run")
    expected = lc_ray.build_bcn(local, corpus, tmp_path / "bcn", threshold=0.5, progress=False)
    for stage in ("fit", "classifier", "classifiers"):
        shutil.rmtree(local / stage)
    s3.fs.put(str(local), f"{data}/trained", recursive=True)
    s3.on_put("/fit/", 2, lambda: kill(cluster.processes("ray::RayTrainWorker")[-1:]))
    job = ["python", "jobs/bcn.py", f"{data}/trained", f"{data}/news.txt", "-o", f"{data}/bcn", "--threshold", "0.5"]
    options = [
        "--address",
        cluster.dashboard,
        "--runtime-env-json",
        json.dumps({"env_vars": s3.variables | {"AWS_SECRET_ACCESS_KEY": "other"}}),
    ]
    command = [
        BIN / "ray",
        "job",
        "submit",
        *options,
        "--working-dir",
        ROOT,
        "--",
        *job,
        "--device",
        "cpu",
        "--workers",
        "2",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "work goes on from its last checkpoint" in done.stdout, done.stdout + done.stderr
    found, wanted = (
        {(r["sentence_id"], r["position"]): r["concept"] for r in table.to_pylist()}
        for table in (
            pq.read_table(f"{data[5:]}/bcn/instances", filesystem=s3.fs),
            pq.read_table(tmp_path / "bcn/instances"),
        )
    )
    assert len(wanted) == expected["instances"] and len(found.items() ^ wanted.items()) < 0.02 * len(wanted)


def test_a_full_disk_is_named_and_the_same_command_then_finishes(cluster, cli, corpus, model_dir, agrees, disk):
    command = [BIN / "lc-ray", "run", corpus, "-o", disk / "run", "--model", model_dir, "--address", cluster.address]
    running = subprocess.Popen([*command, *SETTINGS], stderr=subprocess.PIPE, text=True)
    assert any("Estimate" in line for line in running.stderr)  # it has seen that there is room
    subprocess.run(["dd", "if=/dev/zero", f"of={disk}/filler"], capture_output=True)
    said = running.communicate()[1]
    assert running.returncode == 2 and "No space left" in said and "Traceback" not in said, said
    (disk / "filler").unlink()
    subprocess.run([*command, *SETTINGS], check=True)
    agrees(str(disk / "run"))


def test_what_cannot_work_is_refused_with_its_remedy(cluster, submit, data, corpus, model_dir, tmp_path):
    assert "RAY_AUTH_TOKEN" in submit("doctor", RAY_AUTH_TOKEN="wrong").stderr
    relative = submit("discover", f"{data}/news.txt", "-o", "runs/here")
    assert relative.returncode == 2 and "which Ray deletes" in relative.stderr

    apart = cluster.add_node(own_disk=tmp_path)
    refused = submit("discover", corpus, "-o", tmp_path / "run", "--model", model_dir, *SETTINGS)
    assert refused.returncode == 2 and "s3:// or gs://" in refused.stderr and "can't see" in refused.stderr
    assert not (tmp_path / "run/corpus").exists()

    (tmp_path / "local.txt").write_text("x")
    doctor = submit("doctor", tmp_path / "local.txt", f"{data}/news.txt", "-o", f"{data}/out")
    kill(family(apart))
    problems = [line for line in doctor.stderr.splitlines() if line.startswith("Problem")]
    assert doctor.returncode == 1 and sum("local.txt doesn't exist" in line for line in problems) == 1, doctor.stderr
    assert sum("Ray counts 1 GPU(s), and torch sees 0" in line for line in problems) == 2
    assert sum("The trial on 2 worker(s) failed" in line for line in problems) == 1  # the GPUs are pretended
    assert len(problems) == 4


def test_workers_take_a_gpu_or_a_share_and_the_pool_grows(cluster, monkeypatch, tmp_path):
    def build(device):
        import time

        import ray

        def work(job, advance):
            time.sleep(0.5)
            return job, ray.get_runtime_context().get_node_id(), os.getpid(), len(ray.get_gpu_ids())

        return work

    def layer(item, device, advance):
        import time

        (tmp_path / str(item)).touch()
        while len(list(tmp_path.iterdir())) < 2:  # only if two run at once
            time.sleep(0.1)
        return os.environ["HF_TOKEN"]

    monkeypatch.setenv("HF_TOKEN", HF_TOKEN)
    with pytest.raises(lc_ray.InputError, match="2 GPUs at most"), engine.start("ray", cluster.address, 3, "cuda"):
        pass
    with engine.start("ray", cluster.address, None, "auto", per_gpu=2) as started:
        assert (started.device, started.workers) == ("cuda", 4)
        seen = {}
        added = None
        for _, node, pid, gpus in started.pool(build, range(10_000), lambda _: None):
            added = added or cluster.add_node(gpus=1)
            seen.setdefault(node, set()).add(pid)
            assert gpus == 1
            if [len(pids) for pids in seen.values()] == [2, 2, 2]:
                break
        else:
            pytest.fail(f"the pool stayed at {seen}")
        assert list(started.map_on_devices(layer, range(2), lambda _: None)) == [HF_TOKEN] * 2
    kill(family(added))


def test_the_other_jobs_run(submit, data, s3, corpus):
    on_cpus = ["--device", "cpu"]
    model = f"{data}/model"
    study = [
        "--mask",
        "word:the",
        "--model",
        model,
        "--layers",
        "3",
        "--budget",
        "quick",
        "--max-k",
        "5",
        "--probes",
        "position",
    ]
    paper = ["--models", model, "--layers", "3", "-k", "10", "--stability", "0", "--tagset", "casing", "--ship", corpus]
    bench = ["--sizes", "300", "--methods", "ward", "--backends", "scipy"]
    for job, arguments, made in (
        ("pov", [f"{data}/news.txt", *study], "scores.csv"),
        ("paper", ["news.txt", *paper], "comparison/alignment.csv"),
        ("bench", bench, "cluster.json"),
    ):
        done = submit(ROOT / f"jobs/{job}.yaml", *arguments, "-o", f"{data}/{job}", *on_cpus)
        assert done.returncode == 0 and s3.fs.exists(f"{data}/{job}/{made}"), done.stderr
    assert status(f"{data}/paper/model")["stages"]["vectors"]["rate"]["unit"] == "sentences"


def test_a_head_alone_gets_gpu_nodes_from_the_autoscaler():
    from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID as HEAD

    kinds = {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "gpu": {"resources": {"CPU": 1, "GPU": 1}, "node_config": {}, "min_workers": 0, "max_workers": 2},
    }
    provider = {"use_node_id_as_ip": True, "launch_multiple": True, "head_node_id": HEAD}
    # By its own name it would look for a file of defaults that Ray's wheel lacks.
    provider |= {
        "type": "external",
        "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
    }
    provider |= {"disable_node_updaters": True, "disable_launch_config_check": True}
    config = {"cluster_name": "test", "max_workers": 2, "provider": provider, "available_node_types": kinds}
    config |= {"head_node_type": "ray.head.default", "auth": {}, "file_mounts": {}, "idle_timeout_minutes": 5}
    config |= {
        f"{name}_commands": []
        for name in ("initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray")
    }
    config |= {"cluster_synced_files": []}
    code = """if True:
        import sys, time, ray
        from lc_ray import engine
        def build(device):
            return lambda job, advance: time.sleep(0.3) or ray.get_runtime_context().get_node_id()
        with engine.start("ray", sys.argv[1], None, "auto") as started:
            assert (started.device, started.workers, len(ray.nodes())) == ("cuda", 2, 1)
            nodes = set()
            assert any(nodes.add(n) or len(nodes) == 2 for n in started.pool(build, range(2000), lambda _: None))
    """
    with empty_cluster(6379, "127.0.0.1") as made:  # the pretend provider's nodes look for the head there
        path = made.home / "config.json"
        path.write_text(json.dumps(config))
        variables = {"RAY_FAKE_CLUSTER": "1", "RAY_enable_autoscaler_v2": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1"}
        made.start_head(
            f"--autoscaling-config={path}",
            RAY_CLOUD_INSTANCE_ID=HEAD,
            RAY_OVERRIDE_NODE_ID_FOR_TESTING=HEAD,
            **variables,
        )
        told = os.environ | {"LC_RAY_NODES": "nodes=2,cpus=1,gpus=1"}
        done = subprocess.run([sys.executable, "-c", code, made.address], env=told, timeout=300)
        assert done.returncode == 0, [
            log.read_text()[-3000:] for log in made.home.glob("ray/session_latest/logs/monitor.*")
        ]


def test_a_cluster_that_has_lost_every_worker_is_given_up_on(cluster, monkeypatch):
    from lc_ray.engine import capacity, faults

    monkeypatch.setattr(faults, "PATIENCE_SECONDS", 3)
    with engine.start("ray", cluster.address, 1, "cpu") as started:
        kill([process for node in cluster.nodes if node is not cluster.head for process in family(node)])
        wait_until(lambda: len(capacity.alive()) == 1)
        for results in (
            started.map(abs, [1]),
            started.pool(print, [1], print),
            started.map_on_devices(print, [1], print),
        ):
            with pytest.raises(FaultError, match="no room for workers of 1 CPU"):
                list(results)
