"""Actors that keep shards in memory between calls, for `Engine.hold`."""

from collections.abc import Callable, Sequence
from typing import Any

import ray

from lc_ray.engine.actors import HolderActor
from lc_ray.engine.base import Out, Sums, add_in_pairs, add_sums
from lc_ray.engine.capacity import Placement
from lc_ray.engine.faults import RETRIES, LostError, get
from lc_ray.engine.setup import Setup


class Holders:
    """Shards that are spread over actors on first use, and again after an actor is lost.

    Args:
        plan: Waits until the cluster has room for the actors, and returns their placement.
        setup: Prepares each actor.
        load: Loads a shard, given the shard and a device.
        shards: The shards to hold.
        say: Shows a message to the user.
    """

    def __init__(
        self,
        plan: Callable[[], Placement],
        setup: Setup,
        load: Callable[[Any, str], Any],
        shards: Sequence[Any],
        say: Callable[[str], None],
    ) -> None:
        self._plan = plan
        self._setup = setup
        self._load = load
        self._shards = shards
        self._say = say
        self._actors: list[Any] = []

    def __call__(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        """List `function(loaded, index, *args)` for each shard, in order."""
        return self._despite_losses(lambda: self._map_once(function, args))

    def total(self, function: Callable[..., Sums], *args: Any) -> Sums:
        """Add up the shards' results in tasks, which Ray runs on the nodes that have them."""
        return self._despite_losses(lambda: self._total_once(function, args))

    def release(self) -> None:
        """End the actors, which frees their shards."""
        while self._actors:
            ray.kill(self._actors.pop())

    def _despite_losses(self, attempt: Callable[[], Out]) -> Out:
        for _ in range(RETRIES):
            try:
                return attempt()
            except LostError:
                self.release()
                self._say("Ray lost a worker. The vectors are spread again.")
        return attempt()

    def _total_once(self, function: Callable[..., Sums], args: tuple[Any, ...]) -> Sums:
        if not self._actors:
            self._spread()
        shared_args = ray.put(args)
        add: Any = ray.remote(num_cpus=0, max_retries=RETRIES)(add_sums)

        def result_of(index: int) -> Any:
            return self._actors[self._holder_of(index, len(self._actors))].call.remote(function, index, shared_args)

        return get(add_in_pairs(result_of, add.remote, range(len(self._shards))))

    def _holder_of(self, index: int, actors: int) -> int:
        """Say which actor has a shard. Each has consecutive ones, so that most sums stay on one node."""
        return index * actors // len(self._shards)

    def _map_once(self, function: Callable[..., Any], args: tuple[Any, ...]) -> list[Any]:
        if not self._actors:
            self._spread()
        shared_args = ray.put(args)
        calls = [actor.map.remote(function, shared_args) for actor in self._actors]
        by_index: dict[int, Any] = {}
        for call in calls:
            by_index |= get(call)
        return [by_index[index] for index in range(len(self._shards))]

    def _spread(self) -> None:
        """Start the actors, deal the shards out to them, and wait until all are loaded."""
        placement = self._plan()
        numbered = list(enumerate(self._shards))
        remote: Any = ray.remote(HolderActor)
        calls = []
        for number in range(placement.workers):
            actor = remote.options(**placement.needs).remote()
            self._actors.append(actor)
            share = {index: shard for index, shard in numbered if self._holder_of(index, placement.workers) == number}
            calls.append(actor.load.remote(self._setup, self._load, share, placement.device, placement.threads))
        for call in calls:
            get(call)
