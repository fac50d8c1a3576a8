"""Actors that each hold a model. The pool takes on nodes as they come, and a lost actor's jobs go to the others."""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any

import ray

from lc_ray.engine.actors import Finished, PoolActor
from lc_ray.engine.base import Advance, jobs_in_flight
from lc_ray.engine.capacity import Placement
from lc_ray.engine.faults import RETRIES, LostError, Patience, get
from lc_ray.watching import DeviceUse, report_devices

# The pool looks for new nodes this often.
_LOOK_SECONDS = 5.0
_PROGRESS_SECONDS = 0.5
# A job that has just been drawn waits at most this long to be dealt.
_TURN_SECONDS = 0.05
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

    The caller's thread draws the jobs and takes the results. Another thread looks after the actors, so that a slow
    draw holds up neither the jobs that have been drawn, nor their progress, nor the repair of a loss.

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
        self._queued: deque[_Assignment] = deque()
        self._ended: SimpleQueue[Finished | BaseException] = SimpleQueue()
        self._drawn = 0
        self._finished = 0
        self._count: int | None = None
        self._false_starts = 0
        self._stopping = threading.Event()
        self._use = DeviceUse(self._placement.device, 0, 0.0, 0.0)

    def results(self, jobs: Iterable[Any], count: int | None) -> Generator[Any, None, None]:
        """Run the jobs, of which there are `count` if that is known, and yield their results. Then end the actors."""
        self._count = count
        report_devices(self._advance, lambda: self._use)
        taken = 0
        manager = threading.Thread(target=self._manage, daemon=True)
        manager.start()
        try:
            for job in jobs:
                self._queued.append(_Assignment(self._drawn, job))
                self._drawn += 1
                # Each worker has its jobs in flight, and one more in reserve.
                while self._drawn - taken >= self._placement.workers * (self._overlap + 1) or not self._ended.empty():
                    yield self._next_result()
                    taken += 1
            self._count = self._drawn
            for _ in range(self._drawn - taken):
                yield self._next_result()
        finally:
            self._stopping.set()
            manager.join()
            if ray.is_initialized():
                for worker in self._workers:
                    ray.kill(worker.actor)

    def _next_result(self) -> Any:
        """Wait for a job to end, and return its result. If the other thread has failed, raise its error."""
        ended = self._ended.get()
        if isinstance(ended, BaseException):
            raise ended
        return ended.result

    def _manage(self) -> None:
        """Start actors, deal out the drawn jobs and collect their results, until told to stop."""
        patience = Patience(self._placement.needs)
        followed_at = time.monotonic()
        try:
            while not self._stopping.is_set():
                self._grow()
                self._deal()
                self._attend_to_next_call()
                if time.monotonic() - followed_at > _PROGRESS_SECONDS:
                    followed_at = time.monotonic()
                    patience.check(not self._workers or self._any_has_room())
                    self._follow_progress()
        except BaseException as error:
            self._ended.put(error)

    def _attend_to_next_call(self) -> None:
        """Wait a moment for an actor to come up or for a job to end, and deal with that."""
        awaited = self._awaited_calls()
        if not awaited:
            self._stopping.wait(_TURN_SECONDS)
            return
        done, _ = ray.wait(list(awaited), timeout=_TURN_SECONDS)
        for call in done:
            worker = awaited[call]
            if worker.is_up:
                self._finish_job(worker, call)
            else:
                self._finish_start(worker)

    @property
    def _unfinished(self) -> int:
        """How many jobs are known to remain."""
        return max(self._drawn, self._count or 0) - self._finished

    @property
    def _is_near_the_end(self) -> bool:
        """Whether fewer jobs are left to deal than there are workers."""
        running = sum(len(worker.running) for worker in self._workers)
        return self._count is not None and self._unfinished - running < len(self._workers)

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

    def _deal(self) -> None:
        """Give jobs to the least busy workers. Only those that are up get any, so a slow start holds up no job."""
        ready = [worker for worker in self._workers if worker.is_up]
        while self._queued and ready:
            worker = min(ready, key=lambda candidate: len(candidate.running))
            # The last jobs are kept for whoever is idle first, rather than queued behind others.
            most_in_flight = 1 if self._is_near_the_end else self._overlap
            if len(worker.running) >= most_in_flight:
                return
            assignment = self._queued.popleft()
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

    def _finish_job(self, worker: _PoolWorker, call: Call) -> None:
        """Pass on the result of a call that has ended. If its worker was lost, repeat that worker's jobs instead."""
        try:
            finished = get(call)
        except LostError as error:
            self._take_back_jobs(worker, error)
            return
        assignment = worker.running.pop(call)
        self._report(assignment, finished.steps)
        self._finished += 1
        self._ended.put(finished)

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
            self._queued.appendleft(assignment)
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
        gpus_a_worker = self._placement.needs.get("num_gpus") or 1
        self._use = self._use._replace(
            workers=sum(worker.is_up for worker in self._workers), workers_per_gpu=max(1, round(1 / gpus_a_worker))
        )

    def _read_progress(self, worker: _PoolWorker) -> None:
        request = worker.progress_request
        worker.progress_request = None
        try:
            steps_by_job, seconds, busy_seconds = get(request)
        except LostError:
            # The loss of a busy worker is dealt with when its jobs fail.
            if not worker.running:
                self._workers.remove(worker)
            return
        use = self._use
        self._use = use._replace(seconds=use.seconds + seconds, busy_seconds=use.busy_seconds + busy_seconds)
        for assignment in worker.running.values():
            if assignment.number in steps_by_job:
                self._report(assignment, steps_by_job[assignment.number])

    def _report(self, assignment: _Assignment, steps: int) -> None:
        """Show the user those of a job's steps that haven't been shown yet."""
        new_steps = max(0, steps - assignment.steps_reported)
        assignment.steps_reported += new_steps
        self._advance(new_steps)
