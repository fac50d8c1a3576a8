"""What runs inside Ray's worker processes.

An actor builds what it holds in a method and not as it is made, so a failure comes back as that error and not as a
dead actor.
"""

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from lc_ray.engine.base import Worker
from lc_ray.engine.setup import Setup
from lc_ray.errors import InputError


def call(setup: Setup, function: Callable[..., Any], *args: Any) -> Any:
    setup.apply()
    return function(*args)


@contextmanager
def on_device(setup: Setup, device: str, threads: int) -> Iterator[None]:
    import torch

    setup.apply()
    torch.set_num_threads(threads)  # Ray would leave one, or as many as an earlier task in this process had
    try:
        yield
    except (AssertionError, RuntimeError) as error:
        if device.startswith("cuda") and not torch.cuda.is_available():
            raise InputError(
                f"Ray counts a GPU on the node {socket.gethostname()}, and torch {torch.__version__} there sees none. "
                "Check it with `lc-ray doctor`, or use --device cpu."
            ) from error
        raise


def call_on_device(setup: Setup, function: Callable[..., Any], device: str, threads: int, item: Any) -> tuple[Any, int]:
    """The result, and the progress that the function reported."""
    steps: list[int] = []
    with on_device(setup, device, threads):
        return function(item, device, steps.append), sum(steps)


class PoolActor:
    _worker: Worker

    def __init__(self) -> None:
        self._done: dict[int, int] = {}

    def build(self, setup: Setup, build: Callable[[str], Worker], device: str, threads: int) -> None:
        with on_device(setup, device, threads):
            self._worker = build(device)

    def run(self, number: int, job: Any) -> tuple[Any, int]:
        def advance(steps: int) -> None:
            self._done[number] += steps

        self._done[number] = 0
        return self._worker(job, advance), self._done.pop(number)

    def progress(self) -> dict[int, int]:
        """Steps so far, by job in flight."""
        return dict(self._done)


class HolderActor:
    def load(self, setup: Setup, load: Callable[..., Any], shards: dict[int, Any], device: str, threads: int) -> None:
        with on_device(setup, device, threads):
            self._held = {index: load(shard, device) for index, shard in shards.items()}

    def map(self, function: Callable[..., Any], args: tuple[Any, ...]) -> dict[int, Any]:
        return {index: function(shard, index, *args) for index, shard in self._held.items()}
