"""Ray Train, for `Engine.train`."""

import ipaddress
import logging
import os
import sys
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import ray
import ray.train
import torch
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from lc_ray.engine.actors import on_device
from lc_ray.engine.base import Advance, Team
from lc_ray.engine.capacity import Placement, bundle
from lc_ray.engine.faults import LostError
from lc_ray.engine.setup import Setup
from lc_ray.errors import InputError


@dataclass
class _NoRendezvous(TorchConfig):
    """Ray's own rendezvous listens on every interface and looks up host names. On one machine a file will do."""

    @property
    def backend_cls(self) -> Any:
        return Backend


class _Tally:
    """Carries the workers' progress to the driver, and the error of one that met bad input or a failing store."""

    def __init__(self) -> None:
        self._steps = 0
        self._refusal: Exception | None = None

    def add(self, steps: int, refusal: Exception | None = None) -> None:
        self._steps, self._refusal = self._steps + steps, self._refusal or refusal

    def take(self) -> tuple[int, Exception | None]:
        steps, self._steps = self._steps, 0
        return steps, self._refusal


def fit(function: Callable[[Team, Advance], None], advance: Advance, placed: Placement, setup: Setup) -> None:
    """Checkpoints are `function`'s own, in its folder, so that the same ones serve in process and on Ray."""
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), False)
    tally: Any = ray.remote(_Tally).options(num_cpus=0, scheduling_strategy=here).remote()
    shared, ended = ray.put((setup, function)), threading.Event()
    one_machine = ipaddress.ip_address(ray.util.get_node_ip_address()).is_loopback
    scaling = ray.train.ScalingConfig(
        num_workers=placed.workers,
        use_gpu=placed.device == "cuda",
        resources_per_worker={"CPU": 0} | bundle(placed.needs),
    )
    # Its own would go on for ever, and at this size, whatever has become of the nodes.
    no_retries: Any = cast(Any, ray.train.FailureConfig)(controller_failure_limit=0, max_preemption_failures=0)
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)

    def follow() -> None:
        while not ended.wait(0.5):
            advance(ray.get(tally.take.remote())[0])

    (follower := threading.Thread(target=follow, daemon=True)).start()
    try:
        # Ray Train stores only its own checkpoints there, so the nodes need not share it.
        with tempfile.TemporaryDirectory(prefix="lc-ray-") as scratch:
            meeting = Path(scratch, "rendezvous").as_uri() if one_machine else None
            TorchTrainer(
                lambda config: _work(**config),
                train_loop_config={"shared": shared, "tally": tally, "threads": placed.threads, "meeting": meeting},
                torch_config=_NoRendezvous() if one_machine else TorchConfig(),
                scaling_config=scaling,
                run_config=ray.train.RunConfig(storage_path=scratch, failure_config=no_retries),
            ).fit()
        advance(ray.get(tally.take.remote())[0])
    except ray.train.TrainingFailedError as error:
        if refusal := ray.get(tally.take.remote())[1]:
            raise refusal from None
        if _lost_a_worker(error):
            raise LostError("in Ray Train") from error
        raise
    finally:
        ended.set()
        follower.join()
        ray.kill(tally)


def _lost_a_worker(error: Exception) -> bool:
    """The others may notice first, as a broken connection in the middle of a sum."""
    signs: tuple[str, ...] = (
        "WorkerHealthCheck",
        "DistNetworkError",
        "DistBackendError",
        "closed by peer",
        "reset by peer",
    )
    signs += ("Preemption", "WorkerGroupStartup")
    failures = [*getattr(error, "worker_failures", {}).values(), getattr(error, "controller_failure", type(error))]
    return any(sign in f"{type(failure).__name__} {failure}" for failure in failures for sign in signs)


def _work(shared: Any, tally: Any, threads: int, meeting: str | None) -> None:
    context, device = ray.train.get_context(), get_device()
    team = Team(context.get_world_rank(), context.get_world_size(), str(device))
    setup, function = ray.get(shared)
    if meeting and team.size > 1:
        loopback = "lo" if sys.platform == "linux" else "lo0"
        os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
        backend = "nccl" if device.type == "cuda" else "gloo"
        torch.distributed.init_process_group(backend, meeting, rank=team.rank, world_size=team.size)
    try:
        with on_device(setup, team.device, threads):
            function(team, tally.add.remote)
    except (InputError, OSError) as error:
        ray.get(tally.add.remote(0, error))
        raise
