"""The levels of an approximate tree, one after another, and the tree that their merges make."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np
import torch

from lc_ray.cluster.ward import memory
from lc_ray.cluster.ward.cells import audit
from lc_ray.cluster.ward.cells.audit import Audit
from lc_ray.cluster.ward.cells.points import Arrays, Merges, Shelf, ShelfInMemory
from lc_ray.cluster.ward.cells.routing import Router
from lc_ray.cluster.ward.cells.steps import Level, Vectors, region_size
from lc_ray.cluster.ward.inputs import to_device
from lc_ray.cluster.ward.merges import MergeLog, Progress
from lc_ray.cluster.ward.threads import own_threads

# A GPU is kept busy only by a large cell.
CELL_SIZES = {"cpu": 8192, "cuda": 131_072}
# The last level is one exact tree, of at most so many cells' worth of points.
TOP_CELLS = 4
# A level leaves this share of its points.
SHARE_LEFT = 0.3

Step = Callable[[int, torch.device], None]
# Calls a step for each of some items, on any workers, and yields how many more are done.
Run = Callable[[Step, Sequence[int]], Iterator[int]]
_CPU = torch.device("cpu")


def approximate_tree(
    vectors: Vectors, shelf: Shelf, run: Run, cell_size: int, progress: Progress | None = None
) -> tuple[np.ndarray, Audit]:
    """Build a linkage matrix, going on from whatever the shelf holds. It doesn't depend on how `run` shares the work.

    `progress` is told of steps that add up to n - 1.
    """
    n, width = vectors.shape
    level = Level(vectors, shelf, cell_size, 0, n, math.ceil(n / region_size(n, width, cell_size)))
    report = progress or (lambda _: None)
    made: list[str] = []  # the names of the lists of merges, in their order
    summaries = []
    while level.points > TOP_CELLS * cell_size:
        summary = _LevelDriver(level, run, report).summary()
        summaries.append(summary)
        points, regions = summary["left"].tolist()
        made += level.names("copies", level.blocks if level.number == 0 else 0) + level.names("reduce", regions)
        level = replace(level, number=level.number + 1, points=points, blocks=regions)
    if level.name("top", 0) not in shelf.names():
        sum(run(level.finish, [0]))
    report(level.points - 1)
    tree = _linkage(Merges.joined(shelf.get([*made, level.name("top", 0)])), n)
    return tree, Audit.of([own["savings"] for own in summaries], [int(own["unequal"][0]) for own in summaries])


class _LevelDriver:
    """Runs the steps of one level that aren't done, and makes the choices between them."""

    def __init__(self, level: Level, run: Run, progress: Progress) -> None:
        self._level = level
        self._shelf = level.shelf
        self._run = run
        self._progress = progress
        self._stored = level.shelf.names()
        top = TOP_CELLS * level.cell_size
        left = math.ceil(level.points * SHARE_LEFT)
        # A few points above the top's size aren't worth another level.
        self._wanted = left if left > 1.25 * top else top
        self._reported = 0

    def summary(self) -> Arrays:
        """Return the points and regions `left`, the audit's `savings`, and the number of merges of `unequal` points."""
        level = self._level
        summary = self._once("summary", self._make_merges)
        points, regions = summary["left"].tolist()
        self._progress(level.points - points - self._reported)
        spent = [name for step in ("sample", "route") for name in level.names(step, level.blocks)]
        spent += level.names("link", regions) + level.names("points", level.blocks if level.number else 0, 1)
        self._shelf.drop(sorted(self._shelf.names().intersection(spent)))
        return summary

    def _once(self, step: str, make: Callable[[], Arrays]) -> Arrays:
        name = self._level.name(step, 0)
        if name not in self._stored:
            self._shelf.put(name, [make()])
        return self._shelf.get([name])[0]

    def _each(self, name: str, step: Step, items: int, share: float = 0) -> None:
        """Run a step for the items that lack its result. `share` of the level's progress is reported meanwhile."""
        lacking = [item for item in range(items) if self._level.name(name, item) not in self._stored]
        # The level may leave a few more points than it is meant to, so not quite all its merges are promised.
        each = int(share * (self._level.points - self._wanted) / items)
        for done in self._run(partial(_perform, step), lacking) if lacking else ():
            self._reported += done * each
            self._progress(done * each)

    def _make_merges(self) -> Arrays:
        level = self._level
        router = Router(**self._once("router", self._fit_router))
        regions = router.groups
        self._each("route", partial(level.route, router), level.blocks, 0.05)
        self._each("link", level.link, regions, 0.75)
        links = level.names("link", regions)
        limit = self._choose_height(self._shelf.get(links, 2))
        probes = _joined(self._shelf.get(links, 1))
        kept = np.flatnonzero(probes["height"] <= limit)
        audited = kept[np.argsort(probes["lot"][kept])[: audit.AUDITED]]
        probes = {name: values[audited] for name, values in probes.items()}
        self._each("reduce", partial(level.reduce, limit, probes), regions, 0.1)
        found = self._shelf.get(level.names("reduce", regions), 1)
        return {
            "left": np.array([sum(int(own["points"][0]) for own in found), regions]),
            "unequal": sum(own["unequal"] for own in found),  # type: ignore[dict-item]
            "savings": audit.savings(probes["height"], np.min([own["lowest"] for own in found], axis=0)),
        }

    def _fit_router(self) -> Arrays:
        level = self._level
        self._each("sample", level.sample, level.blocks)
        sample = _joined(self._shelf.get(level.names("sample", level.blocks)))
        x = to_device(sample["x"][np.argsort(sample["lot"], kind="stable")], _CPU)
        return asdict(Router.fit(x, level.region_size * len(x) / level.points))

    def _choose_height(self, regions: list[Arrays]) -> float:
        """Choose the one height up to which every cell's merges are made, so that about the wanted points are left."""
        found = _joined(regions)
        to_merge = int(found["points"].sum()) - self._wanted
        if to_merge <= 0:
            return 0.0
        heights = np.sort(found["height"])
        # Aiming a little lower than the last level's limit saves a level for the few points that a sample is off by.
        is_sampled = len(heights) < found["merges"].sum()
        share = to_merge * (1.01 if is_sampled else 1) / found["merges"].sum()
        return float(heights[min(math.ceil(share * len(heights)), len(heights)) - 1])


def _perform(step: Step, item: int, device: torch.device) -> None:
    """Call a step without torch's own threads, which would wait for each other on a busy machine."""
    with own_threads():
        step(item, device)


def _joined(bundles: list[Arrays]) -> Arrays:
    return {name: np.concatenate([bundle[name] for bundle in bundles]) for name in bundles[0]}


def _linkage(merges: Merges, n: int) -> np.ndarray:
    """Make the linkage matrix of all the merges. One that is lower than a merge below it takes that one's height."""
    log = MergeLog(n, None)
    # Scaling by a power of two keeps the squares in range.
    exponent = math.frexp(merges.height.max(initial=0))[1]
    costs = np.ldexp(merges.height, -exponent) ** 2 / 2
    log.add(*map(torch.from_numpy, (merges.kept, merges.absorbed, costs, merges.size.astype(np.float64))))
    return log.linkage(exponent, is_zero_exact=True)


@dataclass(frozen=True)
class _InMemory:
    """The `Vectors` of an array."""

    x: np.ndarray
    weights: np.ndarray | None

    @property
    def shape(self) -> tuple[int, int]:
        """The array's shape."""
        return len(self.x), self.x.shape[1]

    def read(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray | None]:
        """Return some rows, and their weights."""
        return self.x[start:stop], None if self.weights is None else self.weights[start:stop]


def approximate_in_memory(
    x: np.ndarray,
    weights: np.ndarray | None,
    device: torch.device,
    progress: Progress | None = None,
    cell_size: int | None = None,
) -> tuple[np.ndarray, Audit]:
    """Do `approximate_tree` in this process, for finite floats. The device holds only a region at a time."""

    def run(step: Step, items: Sequence[int]) -> Iterator[int]:
        for item in items:
            step(item, device)
            yield 1

    return approximate_tree(_InMemory(x, weights), ShelfInMemory(), run, cell_size or CELL_SIZES[device.type], progress)


def memory_needed(n: int, d: int, device: str, cell_size: int) -> int:
    """Estimate the bytes that one worker needs: for a region with all its centroids, or else for the top tree."""
    region = min(n, region_size(n, d, cell_size)) * d * (4 + 2 * 8)
    return max(region, memory.memory_needed(min(n, TOP_CELLS * cell_size), d, device, 4))
