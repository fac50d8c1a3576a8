"""The engine on Ray: tasks for CPU work and clustering, actors for what is held, Dask-on-Ray for graphs."""

import random
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, cast

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from lc_ray.engine import actors, capacity
from lc_ray.engine.base import Advance, Item, MapShards, Out, Team, Worker
from lc_ray.engine.capacity import Placement, place
from lc_ray.engine.faults import RETRIES, LostError, Patience, get, our_errors
from lc_ray.engine.pool import Pool
from lc_ray.engine.setup import Setup
from lc_ray.errors import InputError

_POLL_SECONDS, _SETTLE_SECONDS = 2.0, 600.0


class RayEngine:
    name = "ray"

    def __init__(
        self, workers: int | None, device: str, per_gpu: int, setup: Setup, say: Callable[[str], None]
    ) -> None:
        self._asked, self._per_gpu, self._say, nodes = workers, per_gpu, say, capacity.possible()
        self._first = place(nodes, workers, device, per_gpu)
        self.device, self.workers = self._first.device, self._first.workers
        self.cpus = sum(cpus for cpus, _ in nodes)
        self._setup, self._shared_setup = setup, ray.put(setup)
        if setup.markers and len(capacity.alive()) > 1:  # nodes that come later check as they take work
            for call in on_each_node(setup, int).values():
                with suppress(LostError):
                    get(call)

    def map(self, function: Callable[[Item], Out], items: Iterable[Item]) -> Iterator[Out]:
        return self._on_cpus(function, items, 1, 2 * self.cpus)

    def feed(self, function: Callable[[Item], Out], items: Iterable[Item]) -> Iterator[Out]:
        # Actors on CPUs reserve all of them, and a task that asked for one would wait for ever.
        on_gpus = self.device == "cuda"
        return self._on_cpus(function, items, int(on_gpus), self.cpus * (1 + on_gpus))

    def map_on_devices(
        self, function: Callable[[Item, str, Advance], Out], items: Iterable[Item], advance: Advance
    ) -> Iterator[Out]:
        placed, shared = self._alone(), ray.put(function)
        # Given here and not by `options`, a GPU makes Ray end the process after the task, which frees its memory.
        task: Any = ray.remote(max_retries=RETRIES, **cast(Any, placed.needs))(actors.call_on_device)
        patience, calls, running = Patience(placed.needs), deque[Any](), list[Any]()
        waiting = deque(items)
        with _cancelling(calls):
            while waiting or calls:
                while waiting and len(running) < placed.workers:
                    running.append(
                        task.remote(self._shared_setup, shared, self.device, placed.threads, waiting.popleft())
                    )
                    calls.append(running[-1])
                done, running = ray.wait(running, timeout=_POLL_SECONDS)
                patience.check(bool(done) or placed.room(capacity.present()) > 0)
                for call in done:
                    advance(get(call)[1])
                while calls and calls[0] not in running:
                    yield get(calls.popleft())[0]

    def pool(
        self, build: Callable[[str], Worker], jobs: Iterable[Any], advance: Advance, count: int | None = None
    ) -> Iterator[Any]:
        pool = Pool(self._placement, self._shared_setup, build, advance, self._say)
        return pool.results(jobs, len(cast(Sized, jobs)) if count is None else count)

    @contextmanager
    def hold(self, load: Callable[[Item, str], Any], shards: Sequence[Item]) -> Iterator[MapShards]:
        holders: list[Any] = []

        def release() -> None:
            while holders:
                ray.kill(holders.pop())

        def spread() -> None:
            placed, numbered = self._together(len(shards), self.workers), list(enumerate(shards))
            remote: Any = ray.remote(actors.HolderActor)
            holders.extend(remote.options(**placed.needs).remote() for _ in range(placed.workers))
            shares = (dict(numbered[i :: placed.workers]) for i in range(placed.workers))
            for call in [h.load.remote(self._setup, load, next(shares), self.device, placed.threads) for h in holders]:
                get(call)

        def map_shards(function: Callable[..., Any], *args: Any, retries: int = RETRIES) -> list[Any]:
            try:
                if not holders:
                    spread()
                shared = ray.put(args)
                found = {
                    i: r for call in [h.map.remote(function, shared) for h in holders] for i, r in get(call).items()
                }
                return [found[index] for index in range(len(shards))]
            except LostError:
                if not retries:
                    raise
                release()
                self._say("Ray lost a worker. The vectors are spread again.")
                return map_shards(function, *args, retries=retries - 1)

        try:
            yield map_shards
        finally:
            release()

    def train(self, function: Callable[[Team, Advance], None], advance: Advance) -> None:
        from lc_ray.engine.training import fit

        for retries in range(RETRIES, -1, -1):
            try:
                fit(function, advance, self._together(self.workers, 1), self._setup)
                return
            except LostError:
                if not retries:
                    raise
                self._say("Ray lost a worker. Training goes on from its last checkpoint.")

    def compute(self, graphs: Sequence[Any], advance: Advance) -> list[Any]:
        import dask
        from ray.util.dask import RayDaskCallback, ray_dask_get

        setup = self._setup
        self._wait_for({"num_cpus": 1}, 1)
        with our_errors(), RayDaskCallback(ray_pretask=lambda *_: setup.apply()):
            values = list(dask.compute(*graphs, scheduler=ray_dask_get))
        advance(len(values))
        return values

    def _on_cpus(self, function: Callable[[Item], Out], items: Iterable[Item], cpus: int, most: int) -> Iterator[Out]:
        task: Any = ray.remote(max_retries=RETRIES, num_cpus=cpus)(actors.call)
        shared, calls, patience = ray.put(function), deque[Any](), Patience({"num_cpus": cpus})

        def take() -> Out:
            while not ray.wait([calls[0]], timeout=_POLL_SECONDS)[0]:
                patience.check(any(own >= cpus for own, _ in capacity.present()))
            patience.check(True)
            return get(calls.popleft())

        with _cancelling(calls):
            for item in items:
                calls.append((task if cpus else _beside_workers(task)).remote(self._shared_setup, shared, item))
                if len(calls) >= most:
                    yield take()
            while calls:
                yield take()

    def _placement(self) -> Placement:
        """For the nodes as they are now. If too many are lost, the first plan waits for them to come back."""
        try:
            return place(capacity.possible(), self._asked, self.device, self._per_gpu)
        except InputError:
            return self._first

    def _alone(self) -> Placement:
        """Each worker with a whole device."""
        placed = self._placement()
        if self.device == "cpu":
            return placed
        workers, threads = -(-placed.workers // self._per_gpu), placed.threads * self._per_gpu
        return Placement("cuda", workers, threads, placed.needs | {"num_gpus": 1})

    def _together(self, most: int, usual: int) -> Placement:
        """Workers that must all run at once: `usual` of them, or as many as there is room for now, unless given."""
        placed = self._alone()
        count = min(most, placed.workers, most if self._asked else max(usual, placed.room(capacity.present())))
        count = max(1, min(count, placed.room(capacity.possible())))
        return replace(placed, workers=self._wait_for(placed.needs, count, placed if not self._asked else None))

    def _wait_for(self, needs: dict[str, float], count: int, or_fewer: Placement | None = None) -> int:
        """Wait until there is room for `count` workers at once; or, after a while, for as many as have come."""
        group, patience = ray.util.placement_group([capacity.bundle(needs)] * count), Patience(needs)
        settle = time.monotonic() + _SETTLE_SECONDS
        try:
            while not group.wait(_POLL_SECONDS):
                patience.check(False)
                if or_fewer and time.monotonic() > settle and 0 < (room := or_fewer.room(capacity.present())) < count:
                    self._say(f"Only {room} of {count} workers have come. The work goes on with those.")
                    return room
            return count
        finally:
            ray.util.remove_placement_group(group)


def _beside_workers(task: Any) -> Any:
    """Tasks that reserve no CPU would pile up on the driver's node, even a head that offers none."""
    if not (nodes := [node for node in capacity.alive() if node["Resources"].get("CPU")]):
        return task.options(num_cpus=1)
    node = random.choices(nodes, [node["Resources"]["CPU"] for node in nodes])[0]
    return task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], True))


def on_each_node(setup: Setup, function: Callable[[], Any]) -> dict[str, Any]:
    """A call on each node, by the node's id, in a process of its own."""
    task: Any = ray.remote(num_cpus=0, max_retries=0, max_calls=1)(actors.call)
    return {
        node: task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, True)).remote(setup, function)
        for node in (node["NodeID"] for node in capacity.alive())
    }


@contextmanager
def _cancelling(calls: Iterable[Any]) -> Iterator[None]:
    try:
        yield
    finally:
        for call in calls if ray.is_initialized() else ():
            ray.cancel(call)
