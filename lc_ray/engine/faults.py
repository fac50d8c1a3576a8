"""Telling a lost worker, which is tried again, from an error in the work, which is not."""

import re
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import ray
from ray import exceptions
from ray._private import state, worker

from lc_ray.errors import FaultError, InputError

RETRIES = 3
# Work waits this long with no worker at all, which is enough for a cloud to start a machine and pull its image.
PATIENCE_SECONDS = 1200.0
_OF_A_CRASH = re.compile(r"^\W*(rank\d+\W*)?E\d+ .*NCCL|NCCL WARN|CUDA error|what\(\):|Fatal Python error")
_LOSSES = (
    exceptions.RayActorError,
    exceptions.WorkerCrashedError,
    exceptions.NodeDiedError,
    exceptions.LocalRayletDiedError,
    exceptions.OutOfMemoryError,
    exceptions.ObjectLostError,
)


class LostError(FaultError):
    """The process or node that held some work is gone."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"Ray lost a worker {RETRIES + 1} times over the same work ({cause}). If it ran out of memory, lower "
            "--shard-size or --workers. The same command resumes."
        )


def get(ref: Any) -> Any:
    """Wait for a Ray call's result, and translate its failure as `our_errors` does."""
    with our_errors():
        return ray.get(ref)


@contextmanager
def our_errors() -> Iterator[None]:
    """Translate Ray's errors into this package's.

    A worker's InputError or OSError comes out as itself, without Ray's traceback in its message. The loss of a process
    or a node becomes a LostError.
    """
    try:
        yield
    except exceptions.RayTaskError as error:
        cause: BaseException = error
        while isinstance(cause, exceptions.RayTaskError):
            cause = cause.cause
        if isinstance(cause, InputError | OSError):
            raise cause from None
        # A task whose argument was lost fails with that loss as its cause.
        if isinstance(cause, _LOSSES):
            raise LostError(type(cause).__name__) from error
        raise
    except _LOSSES as error:
        raise LostError(type(error).__name__) from error


def crash_report(log: str) -> str:
    """Return the first lines near the end of a worker's log in which NCCL, CUDA or Python says why the process ends."""
    with Path(log).open(errors="replace") as file:
        reasons = [line.strip()[:500] for line in deque(file, 500) if _OF_A_CRASH.search(line)]
    return "\n".join(reasons[:3])


def check_not_given_up() -> None:
    """Raise FaultError if Ray has given up the worker that calls this. While Ray's head is out of reach, wait.

    A worker that was cut off lives on for a while, and its work has gone to another. Ray's public way to ask lists
    every node, which is too much for each write on a large cluster.
    """
    context = ray.get_runtime_context()
    node = ray.NodeID.from_hex(context.get_node_id())
    (is_alive,) = cast(Any, worker.global_worker).gcs_client.check_alive([node], timeout=None)
    actor = context.get_actor_id()
    if not is_alive or (actor and state.actors(actor).get("State") == "DEAD"):
        raise FaultError("Ray has given this worker up for lost, so it writes nothing more. The same command resumes.")


class Patience:
    """A limit on the wait for workers. Ray would wait for ever on a cluster that is taken, or has lost its machines."""

    def __init__(self, needs: dict[str, float]) -> None:
        self._needs = needs
        self._last_had_room = time.monotonic()

    def check(self, has_room: bool) -> None:
        """Note whether the cluster has room for a worker now, and raise FaultError if it has had none for too long."""
        if has_room:
            self._last_had_room = time.monotonic()
        elif time.monotonic() - self._last_had_room > PATIENCE_SECONDS:
            units = {"num_cpus": "CPU", "num_gpus": "GPU"}
            wanted = " and ".join(f"{amount:g} {units[option]}" for option, amount in self._needs.items() if amount)
            raise FaultError(
                f"Ray has had no room for workers of {wanted} in {PATIENCE_SECONDS:.0f} s: other jobs hold the "
                "cluster, or its machines don't come. See `ray status`, then run the same command again."
            )
