"""The interface that the stages ask of an engine. Functions and items must pickle, and results should be small."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

Item = TypeVar("Item")
Out = TypeVar("Out")
Advance = Callable[[int], None]
Sums = tuple[Any, ...]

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


class MapShards(Protocol):
    """Calls a function on each of the shards that an engine holds, as `function(loaded, index, *args)`."""

    def __call__(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        """List the results in the order of the shards."""

    def total(self, function: Callable[..., Sums], *args: Any) -> Sums:
        """Add up results that are tuples of arrays, where they are. Only the sum comes to the caller."""


def add_in_pairs(result_of: Callable[[int], Out], add: Callable[[Out, Out], Out], numbers: range) -> Out:
    """Add up numbered results by halves. The order is fixed, so that the sum has the same bits on every engine."""
    if len(numbers) == 1:
        return result_of(numbers[0])
    half = len(numbers) // 2
    return add(add_in_pairs(result_of, add, numbers[:half]), add_in_pairs(result_of, add, numbers[half:]))


def add_sums(first: Sums, second: Sums) -> Sums:
    """Add two tuples of arrays, place by place."""
    return tuple(a + b for a, b in zip(first, second, strict=True))


class Engine(Protocol):
    """Carries out the stages' work, in this process or on Ray.

    Attributes:
        name: "local" or "ray".
        device: The device, as torch names it inside a worker.
        workers: How many workers hold a model, or a share of the vectors.
        devices: How many of those workers can each have a whole device, or whole CPUs.
        memories: How many separate memories those have: one for each GPU, or else for each machine.
    """

    name: str
    device: str
    workers: int
    devices: int
    memories: int

    def map(self, function: Callable[[Item], Out], items: Iterable[Item]) -> Iterator[Out]:
        """Yield `function(item)` for each item, in order. The calls run on CPUs, and only a few are in flight."""

    def map_in_processes(self, function: Callable[[Item], Out], items: Iterable[Item]) -> Iterator[Out]:
        """Do as `map` does, for pure Python, which threads would not speed up."""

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

        Jobs are drawn in the caller's thread, as workers have room for them. A draw may be slow: the jobs drawn so far
        go on meanwhile. No more workers are made than there are jobs, so they start sooner if the jobs have a length
        or a `count`.
        """

    def hold(self, load: Callable[[Item, str], Any], shards: Sequence[Item]) -> AbstractContextManager[MapShards]:
        """Spread `load(shard, device)` over the workers, and keep the loaded shards there while the block lasts."""

    def train(self, function: Callable[[Team, Advance], Out], advance: Advance, everyone: bool = False) -> Out:
        """Run `function` on every worker at once, and return what the first of them returns.

        If one is lost they all start again, so it must be able to resume. Only with `everyone` does it wait for an
        autoscaler to add workers.
        """

    def compute(self, graphs: Sequence[Any], advance: Advance) -> list[Any]:
        """Compute Dask collections, and return their values."""
