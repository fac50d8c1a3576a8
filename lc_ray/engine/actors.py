"""What runs inside Ray's worker processes."""

import threading
from collections.abc import Callable
from typing import Any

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
    """Builds its worker on first use, so that a failure comes back as that error and not as a dead actor."""

    def __init__(self, build: Callable[[str], Worker], device: str, threads: int) -> None:
        self._build, self._device, self._threads = build, device, threads
        self._worker: Worker | None = None
        self._lock = threading.Lock()
        self._done: dict[int, int] = {}

    def ready(self) -> None:
        with self._lock:
            if self._worker is None:
                use_threads(self._threads)
                self._worker = self._build(self._device)

    def run(self, number: int, job: Any) -> tuple[Any, int]:
        def advance(steps: int) -> None:
            self._done[number] += steps

        self.ready()  # a restarted actor has no worker yet
        assert self._worker is not None
        self._done[number] = 0
        return self._worker(job, advance), self._done.pop(number)

    def progress(self) -> dict[int, int]:
        """Steps so far, by job in flight."""
        return dict(self._done)


class HolderActor:
    """Keeps some of the shards. They are loaded on first use, so a restarted actor recovers by itself."""

    def __init__(self, load: Callable[[Any, str], Any], shards: dict[int, Any], device: str, threads: int) -> None:
        use_threads(threads)
        self._load, self._shards, self._device = load, shards, device
        self._held: dict[int, Any] = {}

    def map(self, function: Callable[..., Any], args: tuple[Any, ...]) -> dict[int, Any]:
        for index in self._shards.keys() - self._held.keys():
            self._held[index] = self._load(self._shards[index], self._device)
        return {index: function(shard, index, *args) for index, shard in self._held.items()}
