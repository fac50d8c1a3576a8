"""Actors that each hold a model. The pool takes on nodes as they come, and a lost actor's jobs go to the others."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import ray

from lc_ray.engine.actors import PoolActor
from lc_ray.engine.base import Advance, jobs_in_flight
from lc_ray.engine.capacity import Placement
from lc_ray.engine.faults import RETRIES, LostError, Patience, get

_LOOK_SECONDS = 5.0  # between looks for new nodes


class Pool:
    def __init__(
        self, placement: Callable[[], Placement], setup: Any, build: Any, advance: Advance, say: Callable[[str], None]
    ) -> None:
        self._place, self._placement, self._placed_at = placement, placement(), time.monotonic()
        self._overlap = jobs_in_flight(self._placement.device, self._placement.threads)
        self._setup, self._build, self._advance, self._say = setup, ray.put(build), advance, say
        self._starting: dict[Any, Any] = {}  # call → actor
        self._placed: dict[Any, Any] = {}  # actor → a call that ends once it has found room
        self._load: dict[Any, int] = {}  # an actor that is up → its jobs in flight
        self._running: dict[Any, tuple[Any, int, Any]] = {}  # call → actor, number, job
        self._asked: dict[Any, Any] = {}  # requests for progress, at most one an actor
        self._again: deque[tuple[int, Any]] = deque()
        self._told, self._losses = Counter[int](), Counter[int]()
        self._lost_at: dict[int, float] = {}  # job → when it last counted as lost
        self._up_at: dict[Any, float] = {}  # actor → when it came up
        self._false_starts = self._undrawn = 0

    def results(self, jobs: Iterable[Any], count: int) -> Iterator[Any]:
        numbered, self._undrawn, patience = enumerate(jobs), count, Patience(self._placement.needs)
        try:
            while self._waiting or self._running:
                self._grow()
                self._deal(numbered)
                done, _ = ray.wait([*self._starting, *self._running], timeout=0.5)
                if not done:
                    patience.check(bool(self._load) or self._any_placed())
                    self._follow()
                elif done[0] in self._starting:
                    self._started(done[0])
                else:
                    patience.check(True)
                    yield from self._ended(done[0])
        finally:
            for actor in self._actors if ray.is_initialized() else ():
                ray.kill(actor)

    @property
    def _waiting(self) -> int:
        return self._undrawn + len(self._again)

    @property
    def _actors(self) -> list[Any]:
        return [*self._starting.values(), *self._load]

    def _grow(self) -> None:
        """An actor that finds no room stays pending, which is what asks the autoscaler for a node."""
        if time.monotonic() - self._placed_at > _LOOK_SECONDS:
            self._placement, self._placed_at = self._place(), time.monotonic()
        placed = self._placement
        while len(self._actors) < min(placed.workers, self._waiting + len(self._running)):
            remote: Any = ray.remote(PoolActor)
            actor = remote.options(max_concurrency=self._overlap + 1, **placed.needs).remote()
            self._placed[actor] = actor.__ray_ready__.remote()
            self._starting[actor.build.remote(self._setup, self._build, placed.device, placed.threads)] = actor

    def _any_placed(self) -> bool:
        """A large model may take longer to load than we would wait for room."""
        return bool(ray.wait([self._placed[actor] for actor in self._starting.values()], timeout=0)[0])

    def _deal(self, numbered: Iterator[tuple[int, Any]]) -> None:
        """Jobs go only to actors that are up, so one that is slow to start, or never placed, holds up none."""
        while self._waiting and self._load:
            actor = min(self._load, key=self._load.__getitem__)
            # The last jobs are kept for whoever is idle first, rather than queued behind others.
            if self._load[actor] >= (self._overlap if self._waiting >= len(self._actors) else 1):
                return
            self._undrawn -= not self._again
            number, job = self._again.popleft() if self._again else next(numbered)
            self._running[actor.run.remote(number, job)] = (actor, number, job)
            self._load[actor] += 1

    def _started(self, call: Any) -> None:
        try:
            get(call)
            self._load[self._starting[call]], self._false_starts = 0, 0
            self._up_at[self._starting[call]] = time.monotonic()
        except LostError:
            self._false_starts += 1
            if self._false_starts > RETRIES * self._placement.workers:
                raise
        del self._starting[call]

    def _ended(self, call: Any) -> Iterator[Any]:
        actor, number, _ = self._running[call]
        try:
            result, steps = get(call)
        except LostError:
            held = [self._running.pop(ref)[1:] for ref, own in list(self._running.items()) if own[0] == actor]
            del self._load[actor]
            ray.kill(actor)
            # Actors that go together, as on one node, may pass a shard on without running it.
            # So after a loss, only an actor that has come up since then counts against that shard.
            fresh = [n for n, _ in held if self._lost_at.get(n, -1) < self._up_at[actor]]
            self._losses.update(fresh)
            self._lost_at |= dict.fromkeys(fresh, time.monotonic())
            if max(self._losses.values(), default=0) > RETRIES:
                raise
            self._again += held
            self._say(f"Ray lost a worker. Its {len(held)} shard(s) are done again.")
            return
        del self._running[call]
        self._load[actor] -= 1
        self._tell(number, steps)
        yield result

    def _follow(self) -> None:
        for call in ray.wait(list(self._asked), num_returns=len(self._asked), timeout=0)[0] if self._asked else []:
            actor = self._asked.pop(call)
            try:
                for number, steps in get(call).items():
                    self._tell(number, steps)
            except LostError:  # a busy one shows in its jobs
                if self._load.get(actor) == 0:
                    del self._load[actor]
        self._asked |= {actor.progress.remote(): actor for actor in self._load.keys() - self._asked.values()}

    def _tell(self, number: int, steps: int) -> None:
        self._advance(max(0, steps - self._told[number]))
        self._told[number] = max(steps, self._told[number])
