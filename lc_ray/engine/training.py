"""Running one function on a team of workers with Ray Train, for `Engine.train`."""

import logging
import tempfile
import textwrap
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn, cast

import ray
import ray.train
from ray._private import worker
from ray.exceptions import RayActorError, RayError
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from lc_ray.engine import joining
from lc_ray.engine.actors import on_device
from lc_ray.engine.base import Advance, Out, Team
from lc_ray.engine.capacity import Placement, bundle
from lc_ray.engine.faults import crash_report
from lc_ray.engine.joining import TeamError
from lc_ray.engine.setup import Setup
from lc_ray.errors import FaultError, InputError
from lc_ray.watching import every

_FOLLOW_SECONDS = 0.5
# The driver waits this long for what it can do without: progress, and a dead worker's log.
_ANSWER_SECONDS = 20.0
# Ray Train's classes for a lost worker are in a private module, so they are recognised by their names.
_OF_A_LOSS = ("WorkerHealthCheck", "WorkerGroupStartup", "Preemption")
_CONNECTION_ADVICE = (
    "The nodes must reach one another on any port. If they have several networks, name the right one in "
    "NCCL_SOCKET_IFNAME or GLOO_SOCKET_IFNAME where Ray starts. With NCCL_DEBUG=INFO, NCCL says more in Ray's logs. "
    "`lc-ray doctor --address` tries the connections, and the same command resumes."
)


class TeamLostError(FaultError):
    """A worker, or the network between the workers, was lost. Another try may succeed."""


class _SharingGpus(Backend):
    """Lets the workers of a node see one another's GPUs, which NCCL needs, and sets up nothing else."""

    share_cuda_visible_devices = True


@dataclass
class _JoinedByWorkers(TorchConfig):
    """Leaves it to `joining` to connect the workers.

    Ray's own way listens on every interface even on one machine, and is silent for 30 minutes behind a firewall.
    """

    @property
    def backend_cls(self) -> Any:
        """The class that prepares the workers."""
        return _SharingGpus


class _Mailbox:
    """Carries the workers' progress to the driver, and the places of their logs. The work goes on without it."""

    def __init__(self) -> None:
        self._steps = 0
        self._logs: dict[int, tuple[str, str]] = {}

    def add_steps(self, steps: int) -> None:
        """Record a worker's progress."""
        self._steps += steps

    def take_steps(self) -> int:
        """Return the steps that were added since the last call."""
        steps = self._steps
        self._steps = 0
        return steps

    def add_log(self, rank: int, node_id: str, path: str) -> None:
        """Record the file to which a worker's stderr goes."""
        self._logs[rank] = (node_id, path)

    def logs(self) -> dict[int, tuple[str, str]]:
        """Return the node and the path of each worker's log, by rank."""
        return self._logs


def fit(function: Callable[[Team, Advance], Out], advance: Advance, placement: Placement, setup: Setup) -> Out:
    """Run `function` on all the workers of a placement at once, and return what the first of them returns.

    `function` writes and reads its checkpoints itself, so that the same ones serve in process and on Ray.

    Raises:
        TeamLostError: If a worker or its node was lost. The caller may try again.
        FaultError: If the workers can't work together, with what NCCL or gloo said.
    """
    on_this_node = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    mailbox: Any = ray.remote(_Mailbox).options(num_cpus=0, max_restarts=-1, scheduling_strategy=on_this_node).remote()
    shared = ray.put((setup, function))
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    request = mailbox.take_steps.remote()

    def follow(seconds: float = 0.0) -> None:
        nonlocal request
        if ray.wait([request], timeout=seconds)[0]:
            with suppress(RayError):
                advance(ray.get(request))
            request = mailbox.take_steps.remote()

    try:
        # Ray Train stores only its own checkpoints there, so the nodes need not share the folder.
        with tempfile.TemporaryDirectory(prefix="lc-ray-") as scratch, every(_FOLLOW_SECONDS, follow):
            result: Any = _trainer(shared, mailbox, placement, scratch).fit()
        # The first answer may be from before the last steps.
        follow(_ANSWER_SECONDS)
        follow(_ANSWER_SECONDS)
        return result.return_value
    except ray.train.TrainingFailedError as error:
        _raise_cause(error, mailbox)
    except RayActorError as error:
        raise TeamLostError("Ray Train's controller has died.") from error
    finally:
        ray.kill(mailbox)


def _trainer(shared: Any, mailbox: Any, placement: Placement, scratch: str) -> TorchTrainer:
    """Configure Ray Train to run `_work` on each worker."""
    arguments = (shared, mailbox, placement.threads, scratch, joining.JOIN_SECONDS)
    scaling = ray.train.ScalingConfig(
        num_workers=placement.workers,
        use_gpu=placement.device == "cuda",
        resources_per_worker={"CPU": 0} | bundle(placement.needs),
    )
    # Turn off Ray Train's retries: they never end, and keep the worker count after a node is lost.
    no_retries: Any = cast(Any, ray.train.FailureConfig)(controller_failure_limit=0, max_preemption_failures=0)
    return TorchTrainer(
        lambda: _work(*arguments),
        torch_config=_JoinedByWorkers(),
        scaling_config=scaling,
        run_config=ray.train.RunConfig(storage_path=scratch, failure_config=no_retries),
    )


def _work(shared: Any, mailbox: Any, threads: int, scratch: str, join_seconds: float) -> Any:
    """Run the shared function as one worker of the team."""
    context = ray.train.get_context()
    team = Team(context.get_world_rank(), context.get_world_size(), str(get_device()))
    log = cast(Any, worker.global_worker).get_err_file_path()
    mailbox.add_log.remote(team.rank, ray.get_runtime_context().get_node_id(), log)
    setup, function = ray.get(shared)
    with on_device(setup, team.device, threads), joining.joined(team, scratch, join_seconds):
        return function(team, mailbox.add_steps.remote)


def _raise_cause(error: Exception, mailbox: Any) -> NoReturn:
    """Raise the failure that ended a training. Broken connections come last, as any other failure breaks them too."""
    by_rank: dict[int, Exception] = dict(sorted(getattr(error, "worker_failures", {}).items()))
    for failure in by_rank.values():
        if isinstance(failure, InputError | OSError):
            raise failure from None
    for rank, failure in by_rank.items():
        if _is_loss(failure):
            raise TeamLostError(_loss_in_words(rank, failure, mailbox)) from error
    if not by_rank:
        failure = getattr(error, "controller_failure", error)
        if _is_loss(failure) or isinstance(failure, RayActorError):
            raise TeamLostError(_last_line(failure)) from error
    broken = [failure for failure in by_rank.values() if isinstance(failure, TeamError)]
    if not broken or len(broken) < len(by_rank):
        raise error
    for connection in broken:
        if not connection.may_pass:
            raise FaultError(f"{connection.text}\n{_CONNECTION_ADVICE}") from error
    raise TeamLostError(broken[0].text) from error


def _is_loss(failure: Exception) -> bool:
    return type(failure).__name__.startswith(_OF_A_LOSS)


def _last_line(failure: Exception) -> str:
    return textwrap.shorten(str(failure).strip().rpartition("\n")[2], 350)


def _loss_in_words(rank: int, failure: Exception, mailbox: Any) -> str:
    """Say how a worker died. NCCL ends a process whose exchange fails, and gives the reason only in its log."""
    with suppress(RayError, KeyError):
        node_id, path = ray.get(mailbox.logs.remote(), timeout=_ANSWER_SECONDS)[rank]
        on_its_node = NodeAffinitySchedulingStrategy(node_id, soft=False)
        read: Any = ray.remote(crash_report).options(num_cpus=0, max_retries=0, scheduling_strategy=on_its_node)
        report = ray.get(read.remote(path), timeout=_ANSWER_SECONDS)
        if report:
            return f"Worker {rank} died. Its log, {path}, says:\n{report}"
    return f"Worker {rank} died, or can't be reached. Ray says: {_last_line(failure)}"
