"""The code that runs inside Ray's worker processes.

An actor builds what it holds in a method and not in its constructor. A failure then comes back as the error that it
is, and not as a dead actor.
"""

import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from lc_ray.devices import BUSY, gpu_problem
from lc_ray.engine.base import Worker
from lc_ray.engine.setup import Setup
from lc_ray.errors import InputError, UnusableModelError


class Finished(NamedTuple):
    """What a piece of work returned, and how many steps of progress it reported."""

    result: Any
    steps: int


class ActorProgress(NamedTuple):
    """The steps of each of an actor's jobs in flight, by the job's number, and the time since it last reported."""

    steps_by_job: dict[int, int]
    seconds: float
    busy_seconds: float


def call(setup: Setup, function: Callable[..., Any], *args: Any) -> Any:
    """Prepare this process with `setup`, and return `function(*args)`."""
    setup.apply()
    return function(*args)


@contextmanager
def on_device(setup: Setup, device: str, threads: int) -> Iterator[None]:
    """Prepare this process to compute with torch, and raise InputError if torch can't use the GPU that Ray gave it."""
    import torch

    setup.apply()
    # Ray would leave one thread, or as many as an earlier task in this process had.
    torch.set_num_threads(threads)
    # Ray shows this process only the GPUs that it has dealt to it.
    problem = gpu_problem() if device.startswith("cuda") else None
    if problem:
        raise InputError(
            f"The node {socket.gethostname()} can't use its GPU. {problem} To compute on CPUs, give --device cpu."
        )
    try:
        yield
    except (AssertionError, RuntimeError, UnusableModelError) as error:
        if device.startswith("cuda") and not torch.cuda.is_available():
            raise InputError(
                f"Ray counts a GPU on the node {socket.gethostname()}, and torch {torch.__version__} there sees none. "
                "Check it with `lc-ray doctor`, or use --device cpu."
            ) from error
        raise


def call_on_device(setup: Setup, function: Callable[..., Any], device: str, threads: int, item: Any) -> Finished:
    """Call `function(item, device, advance)` on a device, and add up the progress that it reports."""
    steps: list[int] = []
    with on_device(setup, device, threads):
        result = function(item, device, steps.append)
    return Finished(result, sum(steps))


class PoolActor:
    """Holds one `Worker` of a pool, and runs its jobs, several at once."""

    _worker: Worker

    def __init__(self) -> None:
        self._steps_by_job: dict[int, int] = {}

    def build(self, setup: Setup, build: Callable[[str], Worker], device: str, threads: int) -> None:
        """Make the worker, which usually loads a model."""
        with on_device(setup, device, threads):
            self._worker = build(device)
        self._reported_at = time.monotonic()
        self._busy_reported = BUSY.seconds()

    def run(self, number: int, job: Any) -> Finished:
        """Run one job. Until it ends, `progress` lists its steps under `number`."""

        def advance(steps: int) -> None:
            self._steps_by_job[number] += steps

        self._steps_by_job[number] = 0
        result = self._worker(job, advance)
        return Finished(result, self._steps_by_job.pop(number))

    def progress(self) -> ActorProgress:
        """Report how far the jobs in flight have come, and how long the device has had work since the last report."""
        now = time.monotonic()
        busy = BUSY.seconds()
        report = ActorProgress(dict(self._steps_by_job), now - self._reported_at, busy - self._busy_reported)
        self._reported_at = now
        self._busy_reported = busy
        return report


class FeederActor:
    """A process that lasts from one call to the next, for `Engine.feed`. It keeps nothing, so Ray may restart it."""

    def call(self, setup: Setup, function: Callable[..., Any], *args: Any) -> Any:
        """Do as the function `call` does."""
        return call(setup, function, *args)


class HolderActor:
    """Keeps some shards in memory for `Engine.hold`."""

    def load(self, setup: Setup, load: Callable[..., Any], shards: dict[int, Any], device: str, threads: int) -> None:
        """Load this actor's shards, which are given by their index among all the shards."""
        with on_device(setup, device, threads):
            self._held = {index: load(shard, device) for index, shard in shards.items()}

    def map(self, function: Callable[..., Any], args: tuple[Any, ...]) -> dict[int, Any]:
        """Return `function(shard, index, *args)` for each shard that this actor holds, by index."""
        return {index: function(shard, index, *args) for index, shard in self._held.items()}

    def call(self, function: Callable[..., Any], index: int, args: tuple[Any, ...]) -> Any:
        """Return `function(shard, index, *args)` for one shard that this actor holds."""
        return function(self._held[index], index, *args)
