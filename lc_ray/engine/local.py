"""The engine that stays in this process."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

from lc_ray.devices import BUSY, local_device
from lc_ray.engine.base import Advance, Item, MapShards, Out, Sums, Team, Worker, add_in_pairs, add_sums, jobs_in_flight
from lc_ray.watching import DeviceUse, report_devices


class LocalEngine:
    """An `Engine` with one device and a few threads. `Engine` describes the methods."""

    name = "local"
    workers = 1
    devices = 1
    memories = 1

    def __init__(self, threads: int | None, device: str) -> None:
        self.threads = threads or min(os.cpu_count() or 1, 8)
        self.device = local_device(device)

    def map(self, function: Callable[[Item], Out], items: Iterable[Item]) -> Iterator[Out]:
        """Yield `function(item)` for each item, in order, from threads."""
        return _in_threads(function, items, self.threads)

    def map_on_devices(
        self, function: Callable[[Item, str, Advance], Out], items: Iterable[Item], advance: Advance
    ) -> Iterator[Out]:
        """Yield `function(item, device, advance)` for one item after another."""
        return (function(item, self.device, advance) for item in items)

    def map_in_processes(self, function: Callable[[Item], Out], items: Iterable[Item]) -> Iterator[Out]:
        """Yield `function(item)` for each item, in order, from other processes."""
        # Unlike multiprocessing, loky needs no `if __name__ == "__main__"` in the user's script.
        import loky

        # With a GPU, --workers counts GPUs and says nothing of the cores.
        count = self.threads if self.device == "cpu" else loky.cpu_count()
        with loky.ProcessPoolExecutor(count, initializer=_end_with, initargs=(os.getpid(),)) as processes:
            try:
                yield from _in_threads(lambda item: processes.submit(function, item).result(), items, 2 * count)
            except KeyboardInterrupt:
                processes.shutdown(kill_workers=True)
                raise

    feed = map_in_processes

    def pool(
        self, build: Callable[[str], Worker], jobs: Iterable[Any], advance: Advance, count: int | None = None
    ) -> Iterator[Any]:
        """Build one worker if there is a job, and yield the results. It takes the jobs from several threads."""
        threads = jobs_in_flight(self.device, os.cpu_count() or 1)
        later = iter(jobs)
        first = list(islice(later, 1))
        if first:
            worker = build(self.device)
            began = time.monotonic()
            busy_before = BUSY.seconds()
            report_devices(
                advance, lambda: DeviceUse(self.device, 1, time.monotonic() - began, BUSY.seconds() - busy_before)
            )
            yield from _in_threads(lambda job: worker(job, advance), chain(first, later), threads, worker.close)

    @contextmanager
    def hold(self, load: Callable[[Item, str], Any], shards: Sequence[Item]) -> Iterator[MapShards]:
        """Give a `map_shards` that loads each shard again on every call, since all may not fit in one process."""
        yield _Reloading(lambda index: load(shards[index], self.device), len(shards))

    def train(self, function: Callable[[Team, Advance], Out], advance: Advance, everyone: bool = False) -> Out:
        """Run `function` as a team of one."""
        return function(Team(0, 1, self.device), advance)

    def compute(self, graphs: Sequence[Any], advance: Advance) -> list[Any]:
        """Compute Dask collections in threads, and advance by one as each is finished."""
        import dask
        from dask.callbacks import Callback

        keys = {graph.key for graph in graphs}
        with Callback(posttask=lambda key, *_: advance(key in keys)):
            return list(dask.compute(*graphs, scheduler="threads", num_workers=self.threads))


class _Reloading:
    """A `MapShards` that loads one shard at a time, by its index."""

    def __init__(self, load: Callable[[int], Any], count: int) -> None:
        self._load = load
        self._indices = range(count)

    def __call__(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        return [function(self._load(index), index, *args) for index in self._indices]

    def total(self, function: Callable[..., Sums], *args: Any) -> Sums:
        """Add up the shards' results."""
        return add_in_pairs(lambda index: function(self._load(index), index, *args), add_sums, self._indices)


def _end_with(parent: int) -> None:
    """Make this process end when its parent does, and leave Ctrl-C to the parent.

    A process whose parent is killed would otherwise wait for work for ever.
    """
    import psutil

    def watch() -> None:
        while psutil.Process().ppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _in_threads(
    function: Callable[[Item], Out],
    items: Iterable[Item],
    threads: int,
    stop: Callable[[], None] = lambda: None,
) -> Iterator[Out]:
    """Yield `function(item)` for each item in order, and call `stop` when the caller is done or gives up.

    Unlike Executor.map, this draws items only as results are taken, so memory doesn't grow with their number.
    """
    running: deque[Future[Out]] = deque()
    executor = ThreadPoolExecutor(threads)
    interrupted = False
    try:
        for item in items:
            if len(running) == threads:
                yield running.popleft().result()
            running.append(executor.submit(function, item))
            # The next item may be slow to come, so what has ended is passed on first.
            while running and running[0].done():
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    except KeyboardInterrupt:
        interrupted = True
        raise
    finally:
        # This must come before the executor waits for its threads.
        stop()
        # A shard can take many seconds. After Ctrl-C, those under way are left to end by themselves.
        executor.shutdown(wait=not interrupted, cancel_futures=interrupted)
