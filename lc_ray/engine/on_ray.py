"""The engine on Ray: tasks for CPU work and clustering, actors for what is held, Dask-on-Ray for graphs."""

import math
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, cast
from weakref import WeakSet

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from lc_ray.engine import actors, capacity
from lc_ray.engine.base import Advance, Item, MapShards, Out, Team, Worker
from lc_ray.engine.capacity import Placement, place
from lc_ray.engine.faults import RETRIES, LostError, Patience, get, our_errors
from lc_ray.engine.holders import Holders
from lc_ray.engine.pool import Pool
from lc_ray.engine.setup import Setup
from lc_ray.errors import FaultError, InputError

_POLL_SECONDS = 2.0
# Workers that must run together wait this long for one another, and then go on with those that have come.
_SETTLE_SECONDS = 600.0


class RayEngine:
    """An `Engine` on the Ray cluster that this process is connected to. `Engine` describes the methods."""

    name = "ray"

    def __init__(
        self,
        workers: int | None,
        device: str,
        per_gpu: int,
        setup: Setup,
        say: Callable[[str], None],
        per_model: int = 1,
    ) -> None:
        self._requested_workers = workers
        self._per_gpu = per_gpu
        self._per_model = per_model
        self._say = say
        nodes = capacity.possible()
        self._first_placement = place(nodes, workers, device, per_gpu, per_model)
        self.device = self._first_placement.device
        self.workers = self._first_placement.workers
        self.cpus = capacity.total_cpus(nodes)
        if self.device == "cuda":
            self.devices = math.ceil(self.workers / per_gpu) * per_model
            self.memories = self.devices
        else:
            self.devices = min(self.workers, self.cpus)
            self.memories = min(self.workers, sum(cpus > 0 for cpus, _ in nodes))
        self._setup = setup
        self._shared_setup = ray.put(setup)
        self._pools: WeakSet[Generator[Any, None, None]] = WeakSet()
        # The present nodes check now that they see the folders. Those that come later check as they take work.
        if setup.markers and len(capacity.alive()) > 1:
            for call in on_each_node(setup, lambda: None).values():
                with suppress(LostError):
                    get(call)

    def close(self) -> None:
        """End the pools that their callers have left unfinished, whose threads must not outlive Ray."""
        for results in list(self._pools):
            results.close()

    def map(self, function: Callable[[Item], Out], items: Iterable[Item]) -> Iterator[Out]:
        """Yield `function(item)` for each item, in order, from tasks of one CPU each."""
        task: Any = ray.remote(max_retries=RETRIES, num_cpus=1)(actors.call)
        return self._in_order(lambda _: task, function, items, cpus_a_call=1)

    # Tasks run in processes of their own anyway.
    map_in_processes = map

    def feed(self, function: Callable[[Item], Out], items: Iterable[Item]) -> Iterator[Out]:
        """Yield `function(item)` for each item, in order, from processes that can run beside a pool."""
        return self.map(function, items) if self.device == "cuda" else self._from_feeders(function, items)

    def map_on_devices(
        self, function: Callable[[Item, str, Advance], Out], items: Iterable[Item], advance: Advance
    ) -> Iterator[Out]:
        """Yield `function(item, device, advance)` for each item, in order, from tasks with a whole device each."""
        placement = self._placement_on_whole_devices()
        shared = ray.put(function)
        # Given here and not by `options`, a GPU makes Ray end the process after the task, which frees its memory.
        task: Any = ray.remote(max_retries=RETRIES, **cast(Any, placement.needs))(actors.call_on_device)
        patience = Patience(placement.needs)
        waiting = deque(items)
        running: list[Any] = []
        # These are the calls, running or done, whose results haven't been yielded, in the order of their items.
        calls: deque[Any] = deque()
        with _cancelling(calls):
            while waiting or calls:
                while waiting and len(running) < placement.workers:
                    call = task.remote(self._shared_setup, shared, self.device, placement.threads, waiting.popleft())
                    running.append(call)
                    calls.append(call)
                done, running = ray.wait(running, timeout=_POLL_SECONDS)
                patience.check(bool(done) or placement.room(capacity.present()) > 0)
                for call in done:
                    advance(get(call).steps)
                while calls and calls[0] not in running:
                    yield get(calls.popleft()).result

    def pool(
        self, build: Callable[[str], Worker], jobs: Iterable[Any], advance: Advance, count: int | None = None
    ) -> Iterator[Any]:
        """Yield the jobs' results in any order, from a `Pool` of actors."""
        pool = Pool(self._current_placement, self._shared_setup, build, advance, self._say)
        results = pool.results(jobs, len(jobs) if isinstance(jobs, Sized) else count)
        self._pools.add(results)
        return results

    @contextmanager
    def hold(self, load: Callable[[Item, str], Any], shards: Sequence[Item]) -> Iterator[MapShards]:
        """Keep the loaded shards in actors while the block lasts."""

        def plan() -> Placement:
            return self._gather_workers(most=len(shards), usual=self.workers)

        holders = Holders(plan, self._setup, load, shards, self._say)
        try:
            yield holders
        finally:
            holders.release()

    def train(self, function: Callable[[Team, Advance], Out], advance: Advance, everyone: bool = False) -> Out:
        """Run `function` on a team of workers with Ray Train, and start again if one of them is lost."""
        from lc_ray.engine.interrupts import interruptible_training
        from lc_ray.engine.training import TeamLostError, fit

        most = self.workers * self._per_model
        losses: list[TeamLostError] = []
        while len(losses) <= RETRIES:
            if losses:
                self._say(f"Ray lost a worker, so the work goes on from its last checkpoint. {losses[-1]}")
            placement = self._gather_workers(most=most, usual=most if everyone else 1)
            try:
                with interruptible_training():
                    return fit(function, advance, placement, self._setup)
            except TeamLostError as loss:
                losses.append(loss)
        raise FaultError(
            f"The workers were interrupted {len(losses)} times. `lc-ray doctor --address` tries their connections, and "
            f"the same command resumes. The first time: {losses[0]}"
        ) from losses[0]

    def compute(self, graphs: Sequence[Any], advance: Advance) -> list[Any]:
        """Compute Dask collections as Ray tasks, and advance by their number at the end."""
        import dask
        from ray.util.dask import RayDaskCallback, ray_dask_get

        # The callback is sent to the workers, so it must not refer to the engine.
        setup = self._setup
        self._wait_for_room(Placement("cpu", 1, 1, {"num_cpus": 1}))
        with our_errors(), RayDaskCallback(ray_pretask=lambda *_: setup.apply()):
            values = list(dask.compute(*graphs, scheduler=ray_dask_get))
        advance(len(values))
        return values

    def _from_feeders(self, function: Callable[[Item], Out], items: Iterable[Item]) -> Iterator[Out]:
        """Yield `function(item)` for each item, in order, from actors that reserve no CPU.

        A pool on CPUs reserves all of them, so a task that asked for one would wait for ever. And Ray ends the process
        of a task that asks for none as soon as it is idle, so that nearly every call would start Python anew.
        """
        remote: Any = ray.remote(num_cpus=0, max_restarts=-1)(actors.FeederActor)
        task: Any = ray.remote(num_cpus=0, max_retries=RETRIES)(actors.call)
        feeders: list[Any] = []

        def feeder_for(number: int) -> Any:
            if number < self.cpus:
                feeders.append(_beside_workers(remote, number).remote())
            return feeders[number % self.cpus].call

        try:
            yield from self._in_order(feeder_for, function, items, cpus_a_call=0, after_a_loss=task)
        finally:
            if ray.is_initialized():
                for feeder in feeders:
                    ray.kill(feeder)

    def _in_order(
        self,
        remote_for: Callable[[int], Any],
        function: Callable[[Item], Out],
        items: Iterable[Item],
        cpus_a_call: int,
        after_a_loss: Any = None,
    ) -> Iterator[Out]:
        """Yield `function(item)` for each item, in order. `remote_for` gives Ray's `actors.call` for an item's number.

        A call that is lost is made again as the task `after_a_loss`, if one is given. Ray's own retries of an actor's
        call would all be spent before Ray has seen that the actor's node is gone.
        """
        shared = ray.put(function)
        patience = Patience({"num_cpus": cpus_a_call})
        calls: deque[Any] = deque()
        items_in_flight: deque[Item] = deque()

        def result_of_oldest() -> Out:
            while not _ends_within(calls[0], _POLL_SECONDS):
                patience.check(any(cpus >= cpus_a_call for cpus, _ in capacity.present()))
            patience.check(True)
            return get(calls.popleft())

        def take_oldest() -> Out:
            item = items_in_flight.popleft()
            try:
                return result_of_oldest()
            except LostError:
                if after_a_loss is None:
                    raise
                calls.appendleft(after_a_loss.remote(self._shared_setup, shared, item))
                return result_of_oldest()

        with _cancelling(calls):
            for number, item in enumerate(items):
                calls.append(remote_for(number).remote(self._shared_setup, shared, item))
                items_in_flight.append(item)
                # The next item may be slow to come, so what has ended is passed on first.
                while calls and (len(calls) >= 2 * self.cpus or _ends_within(calls[0], 0)):
                    yield take_oldest()
            while calls:
                yield take_oldest()

    def _current_placement(self) -> Placement:
        """Plan the workers for the nodes as they are now. If too many are lost, keep the first plan and wait."""
        try:
            return place(capacity.possible(), self._requested_workers, self.device, self._per_gpu, self._per_model)
        except InputError:
            return self._first_placement

    def _placement_on_whole_devices(self) -> Placement:
        """Plan the workers so that each has exactly one GPU."""
        placement = self._current_placement()
        if self.device == "cpu":
            return placement
        workers = math.ceil(placement.workers / self._per_gpu) * self._per_model
        threads = max(1, placement.threads * self._per_gpu // self._per_model)
        return Placement("cuda", workers, threads, placement.needs | {"num_gpus": 1})

    def _gather_workers(self, most: int, usual: int) -> Placement:
        """Plan at most `most` workers that must all run at once, and wait until there is room for them.

        Unless the user gave their number, there are `usual` of them, or more if the present nodes have room for more.
        """
        while True:
            placement = self._placement_on_whole_devices()
            count = min(most, placement.workers)
            if not self._requested_workers:
                count = min(count, max(usual, placement.room(capacity.present())))
            count = max(1, min(count, placement.room(capacity.possible())))
            gathered = self._wait_for_room(replace(placement, workers=count), not self._requested_workers)
            if gathered:
                return gathered

    def _wait_for_room(self, placement: Placement, or_fewer: bool = False) -> Placement | None:
        """Wait until there is room for all of a placement's workers at once, and return the placement that has room.

        With `or_fewer`, settle after a while for as many as the present nodes hold. Return None if the plan counted on
        a node that is gone: Ray notices a lost node up to a minute later than the workers do.
        """
        count = placement.workers
        group = ray.util.placement_group([capacity.bundle(placement.needs)] * count)
        patience = Patience(placement.needs)
        time_to_settle = time.monotonic() + _SETTLE_SECONDS
        try:
            while not group.wait(_POLL_SECONDS):
                patience.check(False)
                if 0 < placement.room(capacity.possible()) < count:
                    return None
                room = placement.room(capacity.present())
                if or_fewer and time.monotonic() > time_to_settle and 0 < room < count:
                    self._say(f"Only {room} of {count} workers have come. The work goes on with those.")
                    return replace(placement, workers=room)
            return placement
        finally:
            ray.util.remove_placement_group(group)


def _ends_within(call: Any, seconds: float) -> bool:
    """Wait at most so many seconds for a call, and tell whether it has ended."""
    done, _ = ray.wait([call], timeout=seconds)
    return bool(done)


def _beside_workers(remote: Any, number: int) -> Any:
    """Place an actor on the node that has the cluster's CPU of this number.

    Actors that reserve no CPU would otherwise pile up on the driver's node, even on a head that offers none.
    """
    node_of_cpu = [node["NodeID"] for node in capacity.alive() for _ in range(int(node["Resources"].get("CPU", 0)))]
    return _preferring(remote, node_of_cpu[number % len(node_of_cpu)]) if node_of_cpu else remote


def _preferring(task: Any, node_id: str) -> Any:
    """Make a task or an actor run on this node, or on another if the node is gone."""
    return task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node_id, soft=True))


def on_each_node(setup: Setup, function: Callable[[], Any]) -> dict[str, Any]:
    """Start `function` on every node, each time in a process that ends with it, and return the calls by node id."""
    task: Any = ray.remote(num_cpus=0, max_retries=0, max_calls=1)(actors.call)
    node_ids = [node["NodeID"] for node in capacity.alive()]
    return {node_id: _preferring(task, node_id).remote(setup, function) for node_id in node_ids}


@contextmanager
def _cancelling(calls: Iterable[Any]) -> Iterator[None]:
    """Cancel the calls that are still in the collection when the block ends.

    A running task's process is ended. Interrupted instead, it would serve later tasks with whatever it had left half
    done, such as the import of a library.
    """
    try:
        yield
    finally:
        if ray.is_initialized():
            for call in calls:
                # Ray refuses this for an actor's call, which ends with its actor.
                with suppress(ValueError):
                    ray.cancel(call, force=True)
