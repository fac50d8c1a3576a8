"""The interface that the stages ask of an engine. Functions and items must pickle, and results should be small."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

Item = TypeVar("Item")
Out = TypeVar("Out")
Advance = Callable[[int], None]
MapShards = Callable[..., list[Any]]

# A worker has this many jobs in flight: while one is on the device, the others are read and tokenised, or written.
OVERLAP = 3
# Preparing and writing a shard can take several times as long as a GPU takes to compute it.
_MOST_OVERLAP = 8


def jobs_in_flight(device: str, cores: int) -> int:
    """Return how many jobs a worker takes at once. A GPU's worker takes one for each core that it has."""
    if not device.startswith("cuda"):
        return OVERLAP
    return min(max(cores, OVERLAP), _MOST_OVERLAP)


class Worker(Protocol):
    """Holds something costly, such as a model, on one device. Takes several jobs at once, from threads."""

    def __call__(self, job: Any, advance: Advance) -> Any:
        """Do one job, report its progress to `advance`, and return its result."""

    def close(self) -> None:
        """Abandon the jobs in flight."""


@dataclass(frozen=True)
class Team:
    """One worker's place among those that train together. If there are several, torch.distributed joins them.

    Attributes:
        rank: This worker's number, from 0.
        size: The number of workers.
        device: This worker's device.
    """

    rank: int
    size: int
    device: str


class Engine(Protocol):
    """Carries out the stages' work, in this process or on Ray.

    Attributes:
        name: "local" or "ray".
        device: The device, as torch names it inside a worker.
        workers: How many workers hold a model, or a share of the vectors.
    """

    name: str
    device: str
    workers: int

    def map(self, function: Callable[[Item], Out], items: Iterable[Item]) -> Iterator[Out]:
        """Yield `function(item)` for each item, in order. The calls run on CPUs, and only a few are in flight."""

    def map_on_devices(
        self, function: Callable[[Item, str, Advance], Out], items: Iterable[Item], advance: Advance
    ) -> Iterator[Out]:
        """Yield `function(item, device, advance)` for each item, in order. Each call has a device to itself."""

    def feed(self, function: Callable[[Item], Out], items: Iterable[Item]) -> Iterator[Out]:
        """Do as `map` does, for pure Python that feeds a `pool`.

        The calls run in processes of their own, which the pool's workers can't crowd out.
        """

    def pool(
        self, build: Callable[[str], Worker], jobs: Iterable[Any], advance: Advance, count: int | None = None
    ) -> Iterator[Any]:
        """Make workers with `build(device)`, give them the jobs, and yield the results in any order.

        Jobs are drawn as workers have room for them. Give their `count` if they have no length.
        """

    def hold(self, load: Callable[[Item, str], Any], shards: Sequence[Item]) -> AbstractContextManager[MapShards]:
        """Spread `load(shard, device)` over the workers, and keep the loaded shards there while the block lasts.

        The block gets `map_shards(function, *args)`, which lists `function(loaded, index, *args)` for each shard.
        """

    def train(self, function: Callable[[Team, Advance], None], advance: Advance) -> None:
        """Run `function` on every worker at once. If one is lost they all start again, so it must be able to resume."""

    def compute(self, graphs: Sequence[Any], advance: Advance) -> list[Any]:
        """Compute Dask collections, and return their values."""
