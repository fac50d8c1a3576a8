"""What a user reads when workers that work together fail, and the doctor's trial of them."""

import os
import signal
import time
import warnings
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import ray
import torch
from nodes import wait_until

from lc_ray import engine
from lc_ray.cluster.ward import kernels
from lc_ray.engine import joining, on_ray, training
from lc_ray.errors import FaultError

pytestmark = pytest.mark.slow
# These are the texts of torch's ProcessGroupNCCL.
NO_INTERFACE = "NCCL error in: NCCLUtils.cpp:77, invalid usage\nLast error:\nBootstrap : no socket interface found"
NO_MEMORY = (
    "NCCL error in: ProcessGroupNCCL.cpp:3356, unhandled cuda error\nLast error:\nCuda failure 2 'out of memory'"
)
REMOTE = "NCCL error: remote process exited or there was a network error\nLast error:\nNET/IB: Got completion 12"
WATCHDOG = "[rank1]:[E101 10:00:00.1 ProcessGroupNCCL.cpp:632] [Rank 1] Watchdog caught collective operation timeout"


def train(function, said, workers=2, advance=lambda _: None):
    with engine.start("ray", None, workers, "cpu", say=said.append) as started:
        return started.train(function, advance)


def test_an_nccl_error_is_shown_at_once(shared_ray):
    def work(team, advance):
        if team.rank == 1:
            raise torch.distributed.DistBackendError(NO_MEMORY)
        torch.distributed.barrier()

    said = []
    with pytest.raises(FaultError) as raised:
        train(work, said)
    assert "Worker 1 of 2" in str(raised.value)
    assert NO_MEMORY in str(raised.value)
    assert "--shard-size" not in str(raised.value)
    assert not any("lost" in line for line in said)


def test_each_loss_is_shown_and_the_first_ends_the_job(shared_ray, tmp_path, monkeypatch):
    def work(team, advance):
        if team.rank == 1 and (tmp_path / "died").exists():
            raise torch.distributed.DistBackendError(REMOTE)
        if team.rank == 1:
            (tmp_path / "died").touch()
            os.write(2, f"{WATCHDOG}\nframe #0: c10::Error\n".encode())
            os._exit(134)
        time.sleep(600)

    monkeypatch.setattr(on_ray, "RETRIES", 1)
    said = []
    with pytest.raises(FaultError, match="interrupted 2 times") as raised:
        train(work, said)
    assert WATCHDOG in said[-1]
    assert WATCHDOG in str(raised.value)


def kill_actor(name):
    actors = ray._private.state.actors().values()
    (actor,) = [one for one in actors if one["ActorClassName"] == name and one["State"] == "ALIVE"]
    os.kill(actor["Pid"], signal.SIGKILL)


def test_the_work_outlives_its_mailbox_and_starts_again_without_its_controller(shared_ray, tmp_path):
    victims = ["_Mailbox", "TrainController"]

    def work(team, advance):
        if (tmp_path / "started").exists():
            return "done"
        (tmp_path / "started").touch()
        while True:
            advance(1)
            time.sleep(0.1)

    def advance(steps):
        # The controller is killed only once progress comes again.
        if steps and victims:
            kill_actor(victims.pop(0))

    said = []
    assert train(work, said, 1, advance) == "done"
    (loss,) = [line for line in said if "lost" in line]
    assert "controller has died" in loss


def test_a_warning_of_the_workers_reaches_the_user_once_in_each_job(shared_ray):
    def cluster_on_a_t4(_):
        with patch.object(kernels, "lack_of_tensor_cores", lambda device: "A T4 is slower."):
            kernels.fastest_kernels(SimpleNamespace(device=torch.device("cuda"), is_cuda=True))
        warnings.warn("This is some library's.", stacklevel=1)

    for _ in range(2):
        with pytest.warns(UserWarning) as caught, engine.start("ray", None, 1, "cpu") as started:
            list(started.map(cluster_on_a_t4, range(4)))
        assert [str(one.message) for one in caught if one.category is UserWarning] == ["A T4 is slower."]


def test_the_doctor_tries_a_sum_and_a_tree(shared_ray, cli):
    summary = cli("doctor", "--workers", 2, "--json").json
    assert summary["problems"] == []
    assert summary["trial"]["hosts"] == [summary["nodes"][0]["host"]] * 2
    assert summary["trial"]["tree_vectors"] == 200


def test_the_doctor_reports_a_node_that_is_lost_during_the_trial(shared_ray, cli, monkeypatch):
    counts = iter([2, 1])
    monkeypatch.setattr("lc_ray.engine.survey.whole_cluster", lambda _: ("cpu", next(counts)))
    monkeypatch.setattr(training, "fit", lambda *_: None)
    outcome = cli("doctor", "--workers", 2)
    assert outcome.code == 1
    assert "1 of 2 worker(s) were lost" in outcome.out


def test_the_doctor_does_not_wait_for_devices_that_are_in_use(shared_ray, cli):
    group = ray.util.placement_group([{"CPU": 1}])
    try:
        group.wait(60)
        wait_until(lambda: ray.available_resources().get("CPU") != ray.cluster_resources()["CPU"], 30)
        summary = cli("doctor", "--address", "auto", "--json").json
    finally:
        ray.util.remove_placement_group(group)
    assert summary["trial"] is None
    assert "Other work holds" in summary["notes"][0]


def test_the_workers_of_a_node_see_one_anothers_gpus():
    assert training._JoinedByWorkers().backend_cls().share_cuda_visible_devices
    assert joining._EXCHANGE_TIMEOUT.total_seconds() == ray.train.torch.TorchConfig().timeout_s


@pytest.mark.parametrize(
    ("text", "while_joining", "may_pass"),
    [
        (NO_INTERFACE, True, False),
        (REMOTE, True, False),
        (REMOTE, False, True),
        (NO_MEMORY, False, False),
        ("[gloo/transport/tcp/pair.cc:547] Connection closed by peer [10.0.0.2]:5000", True, True),
        ("[gloo/transport/tcp/unbound_buffer.cc:78] Timed out waiting 1800000ms for recv operation", False, True),
    ],
)
def test_only_what_looks_like_a_loss_is_tried_again(text, while_joining, may_pass, monkeypatch):
    def fail(*_):
        raise RuntimeError(text)

    monkeypatch.setattr(joining, "_join", fail if while_joining else lambda *_: None)
    monkeypatch.setattr(ray.util, "get_node_ip_address", lambda: "10.0.0.1")
    with pytest.raises(joining.TeamError) as raised, joining.joined(engine.base.Team(1, 2, "cuda:0"), "", 1):
        fail()
    assert raised.value.may_pass == may_pass
    assert text in raised.value.text
