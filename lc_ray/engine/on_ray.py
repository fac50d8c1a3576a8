"""The engine on Ray: tasks for CPU work and clustering, actors for what is held, Dask-on-Ray for graphs."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager, suppress
from typing import Any, cast

import ray
from ray.exceptions import RayError, RayTaskError

from lc_ray.engine import actors
from lc_ray.engine.base import OVERLAP, Advance, Item, MapShards, Out, Team, Worker
from lc_ray.errors import InputError

_RETRIES = 3  # for lost workers only; Ray doesn't retry a function that raised
_CPUS_A_WORKER = 4
_PLACEMENT_SECONDS = 600.0


class RayEngine:
    name = "ray"

    def __init__(self, workers: int | None, device: str) -> None:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        self.cpus = int(sum(node.get("CPU", 0) for node in nodes))
        gpus = int(sum(node.get("GPU", 0) for node in nodes))
        if device not in ("auto", "cpu", "cuda"):
            raise InputError(f"--device is {device}, but Ray deals out the devices. Give auto, cpu or cuda.")
        self.device = ("cuda" if gpus else "cpu") if device == "auto" else device
        if not self.cpus:
            raise InputError("The Ray cluster has no node with CPUs. Start a worker node, then try again.")
        if self.device == "cuda":
            self.workers = workers or gpus
            if not 0 < self.workers <= gpus:
                raise InputError(
                    f"The Ray cluster has {gpus} GPUs, and this run needs {max(self.workers, 1)}. "
                    "Lower --workers, add GPUs, or use --device cpu."
                )
            self._threads = max(1, min(int(n.get("CPU", 0) // n["GPU"]) for n in nodes if n.get("GPU")))
            self._needs: dict[str, Any] = {"num_gpus": 1, "num_cpus": 0}
            return
        self.workers = workers or max(1, self.cpus // _CPUS_A_WORKER)
        # The largest share at which every worker finds room on some node; past one a CPU, they share CPUs.
        sizes = [int(node.get("CPU", 0)) for node in nodes]
        fits = [n for n in range(1, max(sizes) + 1) if sum(size // n for size in sizes) >= self.workers]
        self._threads = max(fits, default=1)
        self._needs = {"num_cpus": self._threads if fits else 0.99 / -(-self.workers // self.cpus)}

    def map(self, function: Callable[[Item], Out], items: Iterable[Item]) -> Iterator[Out]:
        task, shared = ray.remote(actors.call).options(max_retries=_RETRIES), ray.put(function)
        return _in_order((task.remote(shared, item) for item in items), 2 * self.cpus)

    def map_on_devices(
        self, function: Callable[[Item, str, Advance], Out], items: Iterable[Item], advance: Advance
    ) -> Iterator[Out]:
        task: Any = ray.remote(actors.call_on_device).options(max_retries=_RETRIES, **self._needs)
        shared = ray.put(function)
        calls = (task.remote(shared, self.device, self._threads, item) for item in items)
        for result, steps in _in_order(calls, self.workers):
            advance(steps)
            yield result

    def feed(self, function: Callable[[Item], Out], items: Iterable[Item]) -> Iterator[Out]:
        # Actors on CPUs reserve all of them, and a task that asked for one would wait for ever.
        task = ray.remote(actors.call).options(max_retries=_RETRIES, num_cpus=int(self.device == "cuda"))
        shared = ray.put(function)
        return _in_order((task.remote(shared, item) for item in items), self.cpus * (1 + (self.device == "cuda")))

    def pool(
        self, build: Callable[[str], Worker], jobs: Iterable[Any], advance: Advance, count: int | None = None
    ) -> Iterator[Any]:
        waiting = len(cast(Sized, jobs)) if count is None else count
        shared, numbered, told = [ray.put(build)], enumerate(jobs), [0] * waiting

        def tell(number: int, steps: int) -> None:
            advance(max(0, steps - told[number]))
            told[number] = max(steps, told[number])

        with self._actors(actors.PoolActor, min(self.workers, waiting), max_concurrency=OVERLAP + 1) as pool:
            # Jobs go only to actors that are up, so one that is slow to start, or never placed, holds up none.
            starting = {actor.ready.remote(shared): actor for actor in pool}
            running: dict[Any, tuple[Any, int]] = {}
            asked: dict[Any, Any] = {}  # requests for progress, at most one an actor
            load: dict[Any, int] = {}
            while waiting or running:
                done, _ = ray.wait([*starting, *running], timeout=0.5)
                if not done:
                    for ref in ray.wait(list(asked), num_returns=len(asked), timeout=0)[0] if asked else []:
                        del asked[ref]
                        with suppress(RayError):  # a lost actor shows in its jobs
                            for number, steps in ray.get(ref).items():
                                tell(number, steps)
                    asked |= {actor.progress.remote(): actor for actor in load.keys() - asked.values()}
                elif done[0] in starting:
                    _get(done[0])
                    load[starting.pop(done[0])] = 0
                else:
                    actor, number = running.pop(done[0])
                    result, steps = _get(done[0])
                    load[actor] -= 1
                    tell(number, steps)
                    yield result
                while waiting and load:
                    actor = min(load, key=load.__getitem__)
                    # The last jobs are kept for whoever is idle first, rather than queued behind others.
                    if load[actor] >= (OVERLAP if waiting >= len(pool) else 1):
                        break
                    (number, job), waiting = next(numbered), waiting - 1
                    running[actor.run.remote(shared, number, job)] = (actor, number)
                    load[actor] += 1

    @contextmanager
    def hold(self, load: Callable[[Item, str], Any], shards: Sequence[Item]) -> Iterator[MapShards]:
        count, numbered = min(self.workers, len(shards)), list(enumerate(shards))
        shares = [[ray.put((load, numbered[i::count]))] for i in range(count)]
        with self._actors(actors.HolderActor, count) as pool:
            _placed(pool, count)

            def map_shards(function: Callable[..., Any], *args: Any) -> list[Any]:
                shared = ray.put(args)
                found: dict[int, Any] = {}
                for ref in [
                    actor.map.remote(share, function, shared) for actor, share in zip(pool, shares, strict=True)
                ]:
                    found |= _get(ref)
                return [found[index] for index in range(len(shards))]

            yield map_shards

    def train(self, function: Callable[[Team, Advance], None], advance: Advance) -> None:
        from lc_ray.engine.training import fit

        resources = {"CPU": self._needs["num_cpus"], "GPU": self._needs.get("num_gpus", 0)}
        fit(function, advance, self.workers, resources, self._threads, _RETRIES)

    def compute(self, graphs: Sequence[Any], advance: Advance) -> list[Any]:
        import dask
        from ray.util.dask import ray_dask_get

        with _our_errors():
            values = list(dask.compute(*graphs, scheduler=ray_dask_get))
        advance(len(values))
        return values

    @contextmanager
    def _actors(self, kind: type, count: int, **options: Any) -> Iterator[list[Any]]:
        remote: Any = ray.remote(kind).options(
            max_restarts=_RETRIES, max_task_retries=_RETRIES, **self._needs, **options
        )
        pool = [remote.remote(self.device, self._threads) for _ in range(count)]
        try:
            _placed(pool, 1)
            yield pool
        finally:
            for actor in pool:
                ray.kill(actor)


def _placed(pool: list[Any], needed: int) -> None:
    """Wait until so many of the actors run. Ray itself would wait for ever on a cluster that is taken."""
    began = time.monotonic()
    up, _ = ray.wait([a.__ray_ready__.remote() for a in pool], num_returns=needed, timeout=_PLACEMENT_SECONDS)
    if len(up) < needed:
        raise InputError(
            f"Ray found room for {len(up)} of {needed} workers in {time.monotonic() - began:.0f} s; other "
            "jobs hold the cluster. Free it or lower --workers, then run the same command again."
        )


def _in_order(calls: Iterable[Any], in_flight: int) -> Iterator[Any]:
    running: deque[Any] = deque()
    try:
        for ref in calls:
            running.append(ref)
            if len(running) >= in_flight:
                yield _get(running.popleft())
        while running:
            yield _get(running.popleft())
    finally:
        if ray.is_initialized():
            for ref in running:
                ray.cancel(ref)


def _get(ref: Any) -> Any:
    with _our_errors():
        return ray.get(ref)


@contextmanager
def _our_errors() -> Iterator[None]:
    """A worker's InputError comes out as itself, without Ray's traceback in its message."""
    try:
        yield
    except RayTaskError as error:
        if isinstance(error.cause, InputError):
            raise InputError(str(error.cause)) from None
        raise
