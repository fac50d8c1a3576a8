"""What runs inside Ray's worker processes.

An actor builds what it holds on first use, from a reference that comes with every call. So a restarted actor
recovers by itself, and a failure comes back as that error and not as a dead actor. The reference is inside a
list, or Ray would fetch its value on each call.
"""

import threading
from collections.abc import Callable
from typing import Any

import ray

from lc_ray.engine.base import Worker


def call(function: Callable[..., Any], *args: Any) -> Any:
    return function(*args)


def use_threads(threads: int) -> None:
    """Ray would leave torch one thread, or as many as an earlier task in this process had."""
    import torch

    torch.set_num_threads(threads)


def call_on_device(function: Callable[..., Any], device: str, threads: int, item: Any) -> tuple[Any, int]:
    """The result, and the progress that the function reported."""
    use_threads(threads)
    steps: list[int] = []
    return function(item, device, steps.append), sum(steps)


class PoolActor:
    def __init__(self, device: str, threads: int) -> None:
        self._device, self._threads = device, threads
        self._worker: Worker | None = None
        self._lock = threading.Lock()
        self._done: dict[int, int] = {}

    def ready(self, build: list[Any]) -> None:
        self._built(build)

    def run(self, build: list[Any], number: int, job: Any) -> tuple[Any, int]:
        def advance(steps: int) -> None:
            self._done[number] += steps

        self._done[number] = 0
        return self._built(build)(job, advance), self._done.pop(number)

    def progress(self) -> dict[int, int]:
        """Steps so far, by job in flight."""
        return dict(self._done)

    def _built(self, build: list[Any]) -> Worker:
        with self._lock:
            if self._worker is None:
                use_threads(self._threads)
                self._worker = ray.get(build[0])(self._device)
            return self._worker


class HolderActor:
    def __init__(self, device: str, threads: int) -> None:
        use_threads(threads)
        self._device = device
        self._held: dict[int, Any] | None = None

    def map(self, share: list[Any], function: Callable[..., Any], args: tuple[Any, ...]) -> dict[int, Any]:
        if self._held is None:
            load, shards = ray.get(share[0])
            self._held = {index: load(shard, self._device) for index, shard in shards}
        return {index: function(shard, index, *args) for index, shard in self._held.items()}
