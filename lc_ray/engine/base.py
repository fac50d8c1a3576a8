"""What the stages ask of an engine. Functions and items must pickle; results should be small."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

Item = TypeVar("Item")
Out = TypeVar("Out")
Advance = Callable[[int], None]
MapShards = Callable[..., list[Any]]

# Jobs in flight on a worker: while one is on the device, others are being read and tokenised, or written.
OVERLAP = 3
# Preparing and writing a shard can take several times as long as a GPU takes to compute it.
_MOST_OVERLAP = 8


def jobs_in_flight(device: str, cores: int) -> int:
    """Return how many jobs a worker takes at once. A GPU's worker takes one for each core that it has."""
    return min(max(cores, OVERLAP), _MOST_OVERLAP) if device.startswith("cuda") else OVERLAP


class Worker(Protocol):
    """Holds something costly, such as a model, on one device. Takes several jobs at once, from threads."""

    def __call__(self, job: Any, advance: Advance) -> Any: ...

    def close(self) -> None:
        """Abandon the jobs in flight."""


@dataclass(frozen=True)
class Team:
    """A training worker's place. With several, torch.distributed is set up among them."""

    rank: int
    size: int
    device: str


class Engine(Protocol):
    name: str
    device: str  # as torch names it in a worker
    workers: int  # how many hold a model, or a share of the vectors

    def map(self, function: Callable[[Item], Out], items: Iterable[Item]) -> Iterator[Out]:
        """The results in order, computed on CPUs, with few in flight."""

    def map_on_devices(
        self, function: Callable[[Item, str, Advance], Out], items: Iterable[Item], advance: Advance
    ) -> Iterator[Out]:
        """The results of `function(item, device, advance)` in order, each with a device to itself."""

    def feed(self, function: Callable[[Item], Out], items: Iterable[Item]) -> Iterator[Out]:
        """Like `map`, for pure Python that feeds a `pool`: in processes, which the pool's workers can't crowd out."""

    def pool(
        self, build: Callable[[str], Worker], jobs: Iterable[Any], advance: Advance, count: int | None = None
    ) -> Iterator[Any]:
        """The jobs' results in any order, from workers made by `build(device)`.

        Jobs are drawn as workers have room for them. Give their `count` if they have no length.
        """

    def hold(self, load: Callable[[Item, str], Any], shards: Sequence[Item]) -> AbstractContextManager[MapShards]:
        """Spread `load(shard, device)` over the workers and keep it there.

        Gives `map_shards(function, *args)`, which returns `function(loaded, index, *args)` for each shard.
        """

    def train(self, function: Callable[[Team, Advance], None], advance: Advance) -> None:
        """Run `function` on every worker at once. If one is lost they all start again, so it must resume."""

    def compute(self, graphs: Sequence[Any], advance: Advance) -> list[Any]:
        """The values of Dask collections."""
