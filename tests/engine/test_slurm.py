"""The Slurm script, submitted to a real Slurm on three hosts whose own names lead to 127.0.1.1."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest
import slurm as slurm_cluster
from nodes import BIN, kill, wait_until

import lc_ray

pytestmark = [pytest.mark.faults, pytest.mark.timeout(1200)]


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    with slurm_cluster.running(tmp_path_factory.mktemp("slurm")) as started:
        yield started


def processes(text):
    """List the processes of all the hosts whose command starts with a program of this name."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process] if text in " ".join(process.cmdline()[:2]) else []
    return found


def stand_in(folder, program, body):
    """Write a program that takes the real one's place, and return the PATH that finds it first."""
    (folder / program).write_text(f"#!/bin/bash\n{body}\n")
    (folder / program).chmod(0o755)
    return f"{folder}:{BIN}:{os.environ['PATH']}"


def test_a_job_stops_at_its_time_limit_and_resumes_beside_another_that_fails(slurm, corpus, model_dir, news_run):
    run = slurm.shared / "my run; $(id)"
    settings = ["--layers", 3, "-k", 12, "--tagset", "casing", "--shard-size", 12, "--backend", "sharded"]
    job = slurm.submit("run", corpus, "-o", run, "--model", model_dir, *settings, "--workers", 3, "--device", "cpu")
    other = slurm.submit("cluster", "none.npy", "-k", 2, "-o", "none", options=["--nodes=2"])
    assert slurm.outcome(other) == ("FAILED", 2), slurm.log(other)
    assert "none.npy" in slurm.log(other)

    wait_until(lambda: "build the tree" in slurm.log(job) or slurm.field(job, "JobState") != "RUNNING")
    assert slurm.field(job, "JobState") == "RUNNING", slurm.log(job)
    (head,) = processes("gcs_server")
    home = Path(f"/proc/{head.pid}/root{head.environ()['HOME']}")
    assert home.name == "home"
    assert all("GPU,1" in " ".join(raylet.cmdline()) for raylet in processes("raylet/raylet"))
    assert (home / "ray_bootstrap_config.yaml").read_text() == "{}\n"
    # With this limit the warning is due, and Slurm sends it when it next looks.
    slurm.call("scontrol", "update", f"JobId={job}", "EndTime=now+110")
    stored = {path: path.stat().st_mtime for path in run.glob("vectors/*/parts/*.json")}
    wait_until(lambda: slurm.field(job, "JobState") in ("PENDING", "COMPLETED", "FAILED"))
    assert slurm.field(job, "JobState") == "PENDING", slurm.log(job)
    assert "Stopped. What was finished is kept." in slurm.log(job)
    assert "Traceback" not in slurm.log(job)
    assert not processes("raylet")

    slurm.call("scontrol", "update", f"JobId={job}", "TimeLimit=60", "StartTime=now")
    assert slurm.outcome(job) == ("COMPLETED", 0), slurm.log(job)
    print(slurm.log(job), slurm.log(other))
    assert lc_ray.open_run(run).tokens().equals(news_run.tokens())
    assert len(lc_ray.open_run(run).tree(3)) == len(news_run.tokens()) - 1
    assert all(path.stat().st_mtime == time for path, time in stored.items())
    assert not processes("raylet")
    assert not list(slurm.cluster.home.glob("host*/lc-ray.*"))


@pytest.mark.parametrize("failing", ["--head", "--address"])
def test_a_node_that_does_not_start_fails_the_job(slurm, failing, tmp_path):
    body = f'case "$*" in *{failing}*) echo "No room on this node"; exit 1;; esac; exec {BIN}/ray "$@"'
    job = slurm.submit("doctor", PATH=stand_in(tmp_path, "ray", body))
    assert slurm.outcome(job) == ("FAILED", 1), slurm.log(job)
    assert "No room on this node" in slurm.log(job)
    assert "Ray didn't start on" in slurm.log(job)


def test_a_head_that_dies_fails_a_job_on_one_node(slurm, tmp_path):
    path = stand_in(tmp_path, "lc-ray", 'echo "Given $*"; exec sleep 600')
    job = slurm.submit("doctor", options=["--nodes=1"], PATH=path)
    wait_until(lambda: "Given doctor --address 127.0.0.1:" in slurm.log(job))
    kill(processes("gcs_server"))
    assert slurm.outcome(job) == ("FAILED", 1), slurm.log(job)
    assert "Ray's head has ended" in slurm.log(job)


def test_a_job_outlives_a_node(slurm):
    """This goes last, since the node stays down."""
    x = np.random.default_rng(0).standard_normal((2000, 16))
    np.save(slurm.shared / "x.npy", x)
    job = slurm.submit("cluster", "x.npy", "-k", 5, "-o", "tree", "--workers", 3, "--device", "cpu")
    wait_until(lambda: len(processes("ray::RayTrainWorker")) == 3)
    host = next(host for host in slurm.cluster.hosts if host.name != slurm.field(job, "BatchHost"))
    host.close()
    slurm.call("scontrol", "update", f"NodeName={host.name}", "State=DOWN", "Reason=lost")
    assert slurm.outcome(job) == ("COMPLETED", 0), slurm.log(job)
    assert "Ray lost a worker" in slurm.log(job)
    tree = pq.read_table(slurm.shared / "tree/tree.parquet").to_pandas().to_numpy()
    np.testing.assert_array_equal(tree, lc_ray.ward(x, device="cpu"))
