"""Running one function on a team of workers with Ray Train, for `Engine.train`."""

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

_LOST_CONNECTION = (torch.distributed.DistNetworkError, torch.distributed.DistBackendError)
_SIGNS_OF_LOSS = ("WorkerHealthCheck", "WorkerGroupStartup", "Preemption", "closed by peer", "reset by peer")


@dataclass
class _NoRendezvous(TorchConfig):
    """Leaves it to the workers to find one another, which on one machine they do through a file.

    Ray's rendezvous listens on every interface and looks up host names.
    """

    @property
    def backend_cls(self) -> Any:
        """Ray Train's base class of back ends, which sets up nothing."""
        return Backend


class _Mailbox:
    """Carries the workers' progress to the driver, and the error of one that met bad input or a failing store."""

    def __init__(self) -> None:
        self._steps = 0
        self._error: Exception | None = None

    def add_steps(self, steps: int) -> None:
        """Record a worker's progress."""
        self._steps += steps

    def take_steps(self) -> int:
        """Return the steps that were added since the last call."""
        steps = self._steps
        self._steps = 0
        return steps

    def add_error(self, error: Exception) -> None:
        """Record a worker's error, unless another came first."""
        if self._error is None:
            self._error = error

    def first_error(self) -> Exception | None:
        """Return the first error that was recorded, if there is one."""
        return self._error


def fit(function: Callable[[Team, Advance], None], advance: Advance, placement: Placement, setup: Setup) -> None:
    """Run `function` on all the workers of a placement at once, and pass their progress to `advance`.

    `function` writes and reads its checkpoints itself, so that the same ones serve in process and on Ray.

    Raises:
        LostError: If a worker or its node was lost. The caller may try again.
    """
    on_this_node = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    mailbox: Any = ray.remote(_Mailbox).options(num_cpus=0, scheduling_strategy=on_this_node).remote()
    shared = ray.put((setup, function))
    ended = threading.Event()
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)

    def follow() -> None:
        while not ended.wait(0.5):
            advance(ray.get(mailbox.take_steps.remote()))

    follower = threading.Thread(target=follow, daemon=True)
    follower.start()
    try:
        # Ray Train stores only its own checkpoints there, so the nodes need not share the folder.
        with tempfile.TemporaryDirectory(prefix="lc-ray-") as scratch:
            _trainer(shared, mailbox, placement, scratch).fit()
        advance(ray.get(mailbox.take_steps.remote()))
    except ray.train.TrainingFailedError as error:
        workers_error = ray.get(mailbox.first_error.remote())
        if workers_error:
            raise workers_error from None
        if _lost_a_worker(error):
            raise LostError("in Ray Train") from error
        raise
    finally:
        ended.set()
        follower.join()
        ray.kill(mailbox)


def _trainer(shared: Any, mailbox: Any, placement: Placement, scratch: str) -> TorchTrainer:
    """Configure Ray Train to run `_work` on each worker."""
    one_machine = ipaddress.ip_address(ray.util.get_node_ip_address()).is_loopback
    rendezvous = Path(scratch, "rendezvous").as_uri() if one_machine else None
    arguments = {"shared": shared, "mailbox": mailbox, "threads": placement.threads, "rendezvous": rendezvous}
    scaling = ray.train.ScalingConfig(
        num_workers=placement.workers,
        use_gpu=placement.device == "cuda",
        resources_per_worker={"CPU": 0} | bundle(placement.needs),
    )
    # Turn off Ray Train's retries: they never end, and keep the worker count after a node is lost.
    no_retries: Any = cast(Any, ray.train.FailureConfig)(controller_failure_limit=0, max_preemption_failures=0)
    return TorchTrainer(
        lambda config: _work(**config),
        train_loop_config=arguments,
        torch_config=_NoRendezvous() if one_machine else TorchConfig(),
        scaling_config=scaling,
        run_config=ray.train.RunConfig(storage_path=scratch, failure_config=no_retries),
    )


def _lost_a_worker(error: Exception) -> bool:
    """Tell whether training failed because a worker was lost. The others may notice first, in the middle of a sum.

    Classes alone can't tell. Gloo raises a plain RuntimeError when its peer dies, and Ray Train's classes for a lost
    worker are in a private module. Those are recognised by their text and their names.
    """
    failures = list(getattr(error, "worker_failures", {}).values())
    failures.append(getattr(error, "controller_failure", type(error)))
    for failure in failures:
        description = f"{type(failure).__name__} {failure}"
        if isinstance(failure, _LOST_CONNECTION) or any(sign in description for sign in _SIGNS_OF_LOSS):
            return True
    return False


def _work(shared: Any, mailbox: Any, threads: int, rendezvous: str | None) -> None:
    """Run the shared function as one worker of the team. On one machine, the workers meet at the file `rendezvous`."""
    context = ray.train.get_context()
    device = get_device()
    team = Team(context.get_world_rank(), context.get_world_size(), str(device))
    setup, function = ray.get(shared)
    if rendezvous and team.size > 1:
        loopback = "lo" if sys.platform == "linux" else "lo0"
        os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
        backend = "nccl" if device.type == "cuda" else "gloo"
        torch.distributed.init_process_group(backend, rendezvous, rank=team.rank, world_size=team.size)
    try:
        with on_device(setup, team.device, threads):
            function(team, mailbox.add_steps.remote)
    except (InputError, OSError) as error:
        ray.get(mailbox.add_error.remote(error))
        raise
