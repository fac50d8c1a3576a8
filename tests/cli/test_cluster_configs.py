"""What can be checked of the jobs, launcher configs and images without a cloud."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from lc_ray import InputError
from lc_ray.bench.command import ClusterSettings
from lc_ray.cli.flags import read_config
from lc_ray.cli.job_settings import BcnJob, PaperJob
from lc_ray.point_of_view.settings import PovSettings
from lc_ray.run.settings import RunSettings
from lc_ray.settings import checked

ROOT = Path(__file__).parents[2]
KINDS = {"discover": RunSettings, "paper": PaperJob, "bcn": BcnJob, "pov": PovSettings, "bench": ClusterSettings}


def config(name):
    return yaml.safe_load((ROOT / "cluster_configs" / name).read_text())


@pytest.mark.parametrize("job", KINDS)
def test_a_preset_holds_its_jobs_settings(job):
    assert checked(read_config(str(ROOT / f"jobs/{job}.yaml")), KINDS[job]).model_fields_set


def test_the_bcn_job_leaves_out_unknown_words_as_the_command_does():
    assert checked(read_config(str(ROOT / "jobs/bcn.yaml")), KINDS["bcn"]).words == "known"


def test_an_entry_point_runs_without_a_cluster(corpus, model_dir, tmp_path, monkeypatch):
    import runpy

    import lc_ray

    monkeypatch.setattr("sys.argv", ["", corpus, "-o", str(tmp_path), "--model", model_dir, "--layers", "1"])
    with pytest.raises(SystemExit, match="0"):
        runpy.run_path(str(ROOT / "jobs/discover.py"), run_name="__main__")
    assert lc_ray.open_run(tmp_path).settings["sample"] == 250_000 and lc_ray.open_run(tmp_path).layers == [1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nothing"], "There is no job"),
        (["pov", "--address", "127.0.0.1:6379"], "dashboard's URL"),
        (["pov", "--env", "NOT_SET_HERE"], "NOT_SET_HERE is not one"),
        (["pov", "sftp://me:hunter2@host/a.txt"], "which Ray would log"),
    ],
)
def test_submit_refuses_before_it_connects(cli, arguments, message):
    done = cli("submit", *arguments)
    assert done.code == 2 and message in done.err


@pytest.mark.parametrize("cloud", ["aws", "gcp"])
def test_a_launcher_config_meets_rays_schema(cloud):
    import jsonschema
    import ray

    loaded = config(f"{cloud}.yaml")
    jsonschema.validate(loaded, json.loads((Path(ray.__file__).parent / "autoscaler/ray-schema.json").read_text()))
    assert "--dashboard-host=127.0.0.1" in loaded["head_start_ray_commands"][-1] and loaded["auth_mode"] == "token"
    assert "--gpus all" in loaded["docker"]["worker_run_options"]
    gpu = loaded["available_node_types"]["gpu"]
    told = "LC_RAY_NODES=nodes={max_workers},cpus={resources[CPU]},gpus={resources[GPU]} ".format(**gpu)
    assert told in loaded["head_start_ray_commands"][-1]


def test_the_aws_nodes_are_valid_requests_to_ec2():
    import botocore.session
    from botocore.validate import validate_parameters

    shape = botocore.session.get_session().get_service_model("ec2").operation_model("RunInstances").input_shape
    for kind in config("aws.yaml")["available_node_types"].values():
        assert validate_parameters(kind["node_config"] | {"MinCount": 1, "MaxCount": 1}, shape) is None


def test_every_kuberay_pod_gets_the_credentials():
    cluster = config("kuberay-cluster.yaml")["spec"]
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        pod = group["template"]["spec"]
        (container,) = pod["containers"]
        assert container["envFrom"][0]["secretRef"]["name"] == "lc-ray-credentials"
        assert container["volumeMounts"][0]["name"] == pod["volumes"][0]["name"]


@pytest.mark.parametrize("name", ["docker/Dockerfile", "docs/cluster.md"])
def test_the_images_are_built_for_the_nodes_platform(name):
    commands = re.findall(r"docker build .*", (ROOT / name).read_text())
    assert commands and all("--platform linux/amd64" in command for command in commands)


def test_kuberay_and_the_images_have_the_tested_ray():
    cluster = config("kuberay-cluster.yaml")["spec"]
    assert cluster == config("kuberay-job.yaml")["spec"]["rayClusterSpec"]
    for pins in ("constraints.txt", "docker/constraints.txt"):
        assert re.search(r"^ray==(.*)", (ROOT / pins).read_text(), re.MULTILINE)[1] == cluster["rayVersion"]


@pytest.mark.parametrize(
    ("nodes", "asked", "expected"),
    [
        ([(0, 0), (8, 1), (32, 4)], (None, "auto"), ("cuda", 5, 8, 1)),
        ([(0, 0), (8, 1), (32, 4)], (None, "auto", 3), ("cuda", 15, 2, 0.3333)),
        ([(6, 0), (6, 0)], (None, "auto"), ("cpu", 3, 3, None)),
        ([(2, 1)], (2, "cpu"), ("cpu", 2, 1, None)),
        ([(2, 0)], (5, "auto"), ("cpu", 5, 1, None)),
    ],
)
def test_every_worker_that_is_planned_has_room(nodes, asked, expected):
    from lc_ray.engine.capacity import place

    placed = place(nodes, *asked)
    assert (placed.device, placed.workers, placed.threads, placed.needs.get("num_gpus")) == expected
    assert placed.room(nodes) >= placed.workers
    with pytest.raises(InputError, match="this run needs 9"):
        place(nodes, 9, "cuda")


def test_the_slurm_script_gives_ray_what_it_takes_and_ends_as_the_command_does(tmp_path):
    """Slurm, Ray and lc-ray are stand-ins here, and Ray's parser reads the arguments."""
    from ray.scripts import scripts

    stand_ins = {
        "scontrol": "printf 'gpu7\\ngpu8\\n'",
        "scancel": f"touch {tmp_path}/ended",
        "srun": f"""case "$*" in *IPADDR) echo 10.31.0.7; exit;; esac
            printf '%s\\n' "${{@:11}}" > {tmp_path}/"${{1#*=}}"
            echo 10.31.0.7:4000
            while [ ! -e {tmp_path}/ended ]; do sleep 0.1; done""",
        "lc-ray": """printf '%s\\n' "$RAY_AUTH_TOKEN" "$@"; exit 3""",
    }
    for name, body in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{body}\n")
        (tmp_path / name).chmod(0o755)
    job = {"SLURM_JOB_NODELIST": "gpu[7-8]", "SLURM_JOB_ID": "1", "SLURMD_NODENAME": "gpu7"}
    job |= {"SLURM_CPUS_PER_TASK": "32", "SLURM_GPUS_PER_TASK": "a100:4", "SLURM_MEM_PER_CPU": "160"}
    job |= {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    command = ["bash", ROOT / "cluster_configs/slurm.sbatch", "run", "my news; $(id).txt", "-o", "out"]
    done = subprocess.run(command, env=job, capture_output=True, text=True)
    assert done.returncode == 3, done.stderr
    token, *words = done.stdout.splitlines()
    assert re.fullmatch("[0-9a-f]{64}", token)
    assert words == [*command[2:], "--address", "10.31.0.7:4000"]
    head, worker = (
        scripts.start.make_context("ray", (tmp_path / node).read_text().split()).params for node in ("gpu7", "gpu8")
    )
    assert (head["head"], head["node_ip_address"], head["port"]) == (True, "10.31.0.7", 0)
    assert worker["address"] == "10.31.0.7:4000"
    assert (worker["num_cpus"], worker["num_gpus"], worker["object_store_memory"]) == (32, 4, 2**30)
