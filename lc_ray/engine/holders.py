"""Actors that keep shards in memory between calls, for `Engine.hold`."""

from collections.abc import Callable, Sequence
from typing import Any

import ray

from lc_ray.engine.actors import HolderActor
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

    def map_shards(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        """List `function(loaded, index, *args)` for each shard, in order."""
        for _ in range(RETRIES):
            try:
                return self._map_once(function, args)
            except LostError:
                self.release()
                self._say("Ray lost a worker. The vectors are spread again.")
        return self._map_once(function, args)

    def release(self) -> None:
        """End the actors, which frees their shards."""
        while self._actors:
            ray.kill(self._actors.pop())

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
        """Start the actors, deal the shards out to them in turn, and wait until all are loaded."""
        placement = self._plan()
        numbered = list(enumerate(self._shards))
        remote: Any = ray.remote(HolderActor)
        calls = []
        for first in range(placement.workers):
            actor = remote.options(**placement.needs).remote()
            self._actors.append(actor)
            share = dict(numbered[first :: placement.workers])
            calls.append(actor.load.remote(self._setup, self._load, share, placement.device, placement.threads))
        for call in calls:
            get(call)
