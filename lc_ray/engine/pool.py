"""Actors that each hold a model. The pool takes on nodes as they come, and a lost actor's jobs go to the others."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import ray

from lc_ray.engine.actors import PoolActor
from lc_ray.engine.base import Advance, jobs_in_flight
from lc_ray.engine.capacity import Placement
from lc_ray.engine.faults import RETRIES, LostError, Patience, get

# The pool looks for new nodes this often.
_LOOK_SECONDS = 5.0
# A call is Ray's reference to the result of an actor's method.
Call = Any


@dataclass
class _Assignment:
    """One job, and what has become of it so far.

    Attributes:
        number: The job's place among all the jobs.
        job: What the worker is given.
        steps_reported: How much of its progress the user has been shown. A second try doesn't show that again.
        losses: How often a worker was lost over it.
        lost_at: When that last happened.
    """

    number: int
    job: Any
    steps_reported: int = 0
    losses: int = 0
    lost_at: float = -1.0


@dataclass(eq=False)
class _PoolWorker:
    """One actor, from the moment that it is asked for.

    Attributes:
        actor: Ray's handle of the actor.
        placing: A call that ends once the actor has found room on a node.
        building: A call that ends once the actor has loaded its model.
        up_since: When the pool saw that call end, or None while the actor is starting.
        running: The jobs in flight, by the call that runs each.
        progress_request: The request for progress that hasn't been answered yet, if there is one.
    """

    actor: Any
    placing: Call
    building: Call
    up_since: float | None = None
    running: dict[Call, _Assignment] = field(default_factory=dict)
    progress_request: Call | None = None

    @property
    def is_up(self) -> bool:
        """Whether the actor is ready for jobs."""
        return self.up_since is not None


class Pool:
    """Deals jobs out to actors, for `Engine.pool`.

    Args:
        plan: Plans the workers for the nodes as they are at the time.
        setup: The `Setup` for each actor, or Ray's reference to it.
        build: Makes a worker, given its device.
        advance: Is told of the jobs' progress.
        say: Shows a message to the user.
    """

    def __init__(
        self, plan: Callable[[], Placement], setup: Any, build: Any, advance: Advance, say: Callable[[str], None]
    ) -> None:
        self._plan = plan
        self._placement = plan()
        self._planned_at = time.monotonic()
        self._overlap = jobs_in_flight(self._placement.device, self._placement.threads)
        self._setup = setup
        self._build = ray.put(build)
        self._advance = advance
        self._say = say
        self._workers: list[_PoolWorker] = []
        self._to_repeat: deque[_Assignment] = deque()
        self._undrawn = 0
        self._false_starts = 0

    def results(self, jobs: Iterable[Any], count: int) -> Iterator[Any]:
        """Run the `count` jobs, and yield their results as they come. The actors are ended afterwards."""
        assignments = (_Assignment(number, job) for number, job in enumerate(jobs))
        self._undrawn = count
        patience = Patience(self._placement.needs)
        try:
            while self._unfinished:
                self._grow()
                self._deal(assignments)
                awaited = self._awaited_calls()
                done, _ = ray.wait(list(awaited), timeout=0.5)
                if not done:
                    patience.check(self._any_has_room())
                    self._follow_progress()
                    continue
                call = done[0]
                worker = awaited[call]
                if worker.is_up:
                    patience.check(True)
                    yield from self._finish_job(worker, call)
                else:
                    self._finish_start(worker)
        finally:
            if ray.is_initialized():
                for worker in self._workers:
                    ray.kill(worker.actor)

    @property
    def _waiting(self) -> int:
        return self._undrawn + len(self._to_repeat)

    @property
    def _unfinished(self) -> int:
        return self._waiting + sum(len(worker.running) for worker in self._workers)

    def _grow(self) -> None:
        """Ask for the actors that the plan lacks. One without room stays pending, which makes the autoscaler act."""
        if time.monotonic() - self._planned_at > _LOOK_SECONDS:
            self._placement = self._plan()
            self._planned_at = time.monotonic()
        placement = self._placement
        wanted = min(placement.workers, self._unfinished)
        while len(self._workers) < wanted:
            remote: Any = ray.remote(PoolActor)
            # The extra thread answers requests for progress.
            actor = remote.options(max_concurrency=self._overlap + 1, **placement.needs).remote()
            placing = actor.__ray_ready__.remote()
            building = actor.build.remote(self._setup, self._build, placement.device, placement.threads)
            self._workers.append(_PoolWorker(actor, placing, building))

    def _deal(self, new_assignments: Iterator[_Assignment]) -> None:
        """Give jobs to the least busy workers. Only those that are up get any, so a slow start holds up no job."""
        ready = [worker for worker in self._workers if worker.is_up]
        while self._waiting and ready:
            worker = min(ready, key=lambda candidate: len(candidate.running))
            # The last jobs are kept for whoever is idle first, rather than queued behind others.
            most_in_flight = self._overlap if self._waiting >= len(self._workers) else 1
            if len(worker.running) >= most_in_flight:
                return
            if self._to_repeat:
                assignment = self._to_repeat.popleft()
            else:
                assignment = next(new_assignments)
                self._undrawn -= 1
            call = worker.actor.run.remote(assignment.number, assignment.job)
            worker.running[call] = assignment

    def _awaited_calls(self) -> dict[Call, _PoolWorker]:
        """Map each call that the pool waits for to its worker. Starts come first, so that they are seen first."""
        awaited = {worker.building: worker for worker in self._workers if not worker.is_up}
        for worker in self._workers:
            awaited |= dict.fromkeys(worker.running, worker)
        return awaited

    def _any_has_room(self) -> bool:
        """Tell whether any actor is on a node. One that is loading counts, since a large model may take very long."""
        if any(worker.is_up for worker in self._workers):
            return True
        placed, _ = ray.wait([worker.placing for worker in self._workers], timeout=0)
        return bool(placed)

    def _finish_start(self, worker: _PoolWorker) -> None:
        """Mark a worker as up, or drop it if it was lost while starting. Too many such losses in a row are an error."""
        try:
            get(worker.building)
        except LostError:
            self._false_starts += 1
            if self._false_starts > RETRIES * self._placement.workers:
                raise
            self._workers.remove(worker)
            return
        worker.up_since = time.monotonic()
        self._false_starts = 0

    def _finish_job(self, worker: _PoolWorker, call: Call) -> Iterator[Any]:
        """Yield the result of a call that has ended. If its worker was lost, yield nothing and repeat its jobs."""
        try:
            finished = get(call)
        except LostError as error:
            self._take_back_jobs(worker, error)
            return
        assignment = worker.running.pop(call)
        self._report(assignment, finished.steps)
        yield finished.result

    def _take_back_jobs(self, worker: _PoolWorker, error: LostError) -> None:
        """Drop a lost worker and queue its jobs again, or raise `error` if one of them has been lost too often."""
        assert worker.up_since is not None
        self._workers.remove(worker)
        ray.kill(worker.actor)
        for assignment in worker.running.values():
            # Actors that go together, as on one node, may pass a job on without running it.
            # So after a loss, only an actor that has come up since then counts against that job.
            if assignment.lost_at < worker.up_since:
                assignment.losses += 1
                assignment.lost_at = time.monotonic()
            if assignment.losses > RETRIES:
                raise error
            self._to_repeat.append(assignment)
        self._say(f"Ray lost a worker. Its {len(worker.running)} shard(s) are done again.")

    def _follow_progress(self) -> None:
        """Read the requests for progress that have been answered, and send new ones. This never waits."""
        requests = {worker.progress_request: worker for worker in self._workers if worker.progress_request is not None}
        if requests:
            answered, _ = ray.wait(list(requests), num_returns=len(requests), timeout=0)
            for request in answered:
                self._read_progress(requests[request])
        for worker in self._workers:
            if worker.is_up and worker.progress_request is None:
                worker.progress_request = worker.actor.progress.remote()

    def _read_progress(self, worker: _PoolWorker) -> None:
        request = worker.progress_request
        worker.progress_request = None
        try:
            steps_by_job = get(request)
        except LostError:
            # The loss of a busy worker is dealt with when its jobs fail.
            if not worker.running:
                self._workers.remove(worker)
            return
        for assignment in worker.running.values():
            if assignment.number in steps_by_job:
                self._report(assignment, steps_by_job[assignment.number])

    def _report(self, assignment: _Assignment, steps: int) -> None:
        """Show the user those of a job's steps that haven't been shown yet."""
        new_steps = max(0, steps - assignment.steps_reported)
        assignment.steps_reported += new_steps
        self._advance(new_steps)
