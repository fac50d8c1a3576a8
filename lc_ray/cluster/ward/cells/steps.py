"""The steps of one level. Each is a task for one block or one region, reads the shelf, and leaves its result there.

Several threads may run steps on one GPU. They take turns with it, so that one reads or writes while another computes.
"""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np
import torch

from lc_ray.cluster.ward.cells import audit
from lc_ray.cluster.ward.cells.points import Arrays, Merges, Points, Shelf, lots
from lc_ray.cluster.ward.cells.region import Forest, link, link_cells, without_copies
from lc_ray.cluster.ward.cells.routing import Router
from lc_ray.cluster.ward.inputs import to_device

# A region has about this share of a level's points, but no fewer cells, and no more values, than the next two say.
_REGION_SHARE = 1 / 200
_FEWEST_CELLS = 8
_MOST_VALUES = 2**28
# The planes between regions are fitted to a sample with so many points for each region.
_SAMPLED_A_REGION = 200
_FEWEST_SAMPLED = 4000
# The height of a level is chosen from about so many of its merges.
_HEIGHTS_SAMPLED = 2**20

Outcome = TypeVar("Outcome")
_TURNS: dict[torch.device, threading.Lock] = {}


class Vectors(Protocol):
    """The vectors to cluster, of which any worker can read a range."""

    @property
    def shape(self) -> tuple[int, int]:
        """Their number and their width."""

    def read(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the rows start..stop-1, and their weights if they have any."""


def region_size(points: int, width: int, cell_size: int) -> int:
    """Choose the most points that a region is meant to have."""
    wanted = max(math.ceil(points * _REGION_SHARE), _FEWEST_CELLS * cell_size)
    return min(wanted, max(cell_size, _MOST_VALUES // width))


@dataclass(frozen=True)
class Level:
    """One level of the tree.

    Attributes:
        vectors: The points of level 0. A later level has the clusters that the one before left.
        shelf: Holds what the steps make.
        cell_size: The most points that a cell is meant to have.
        number: The level's number.
        points: How many points it has.
        blocks: In how many blocks they are stored.
    """

    vectors: Vectors
    shelf: Shelf
    cell_size: int
    number: int
    points: int
    blocks: int

    @property
    def region_size(self) -> int:
        """The most points that a region is meant to have."""
        return region_size(self.points, self.vectors.shape[1], self.cell_size)

    def name(self, step: str, item: int, levels_back: int = 0) -> str:
        """Name a step's result for a block or a region."""
        return f"{self.number - levels_back}-{step}-{item}"

    def names(self, step: str, items: int, levels_back: int = 0) -> list[str]:
        """Name all the results of a step."""
        return [self.name(step, item, levels_back) for item in range(items)]

    def sample(self, block: int, device: torch.device) -> None:
        """Draw a block's share of the points that the planes between regions are fitted to."""
        points = self._block(block)
        drawn = lots(points.name, 3 * self.number)
        is_sampled = drawn < max(_SAMPLED_A_REGION / self.region_size, _FEWEST_SAMPLED / self.points)
        self.shelf.put(self.name("sample", block), [{"x": points.x[is_sampled], "lot": drawn[is_sampled]}])

    def route(self, router: Router, block: int, device: torch.device) -> None:
        """Store a block's points by their regions. Equal vectors are merged first, or they could overfill one."""
        regions, rows, points, copies = _in_turn(device, self._sort, router, self._block(block))
        if copies:
            self.shelf.put(self.name("copies", block), [copies._asdict()])
        rows = rows[np.argsort(regions[rows], kind="stable")]
        edges = np.searchsorted(regions[rows], np.arange(1, router.groups))
        self.shelf.put(self.name("route", block), [points.take(own)._asdict() for own in np.split(rows, edges)])

    def link(self, region: int, device: torch.device) -> None:
        """Build the trees of a region's cells. Also store a sample of their heights, and a few merges to audit."""
        points = self._region(region)
        merges = _in_turn(device, link_cells, points, self.cell_size, 3 * self.number + 1)
        drawn = lots(points.name[merges.absorbed], 3 * self.number + 2)
        # About half of those will be above the level's height.
        chosen = np.flatnonzero((drawn < 4 * audit.AUDITED / self.points) & (merges.height > 0))
        probes = audit.probes_of(points, merges, chosen) | {"lot": drawn[chosen]}
        heights = {"height": merges.height[drawn < _HEIGHTS_SAMPLED / self.points]}
        sizes = {"points": np.array([len(points.name)]), "merges": np.array([len(merges.height)])}
        self.shelf.put(self.name("link", region), [merges._asdict(), probes, heights | sizes])

    def reduce(self, limit: float, probes: Arrays, region: int, device: torch.device) -> None:
        """Make a region's merges up to the height `limit`, store the clusters that are left, and audit `probes`."""
        points = self._region(region)
        merges = Merges.joined(self.shelf.get([self.name("link", region)]))
        merges = merges.take(merges.height <= limit)
        roots, lowest = _in_turn(device, _roots_and_audit, points, merges, probes)
        self.shelf.put(self.name("points", region), [roots._asdict()])
        found = {
            "lowest": lowest,
            "points": np.array([len(roots.name)]),
            "unequal": np.array([np.count_nonzero(merges.height)]),
        }
        self.shelf.put(self.name("reduce", region), [merges.renamed(points.name)._asdict(), found])

    def finish(self, _: int, device: torch.device) -> None:
        """Build the exact tree of all the level's points."""
        points = Points.joined([self._block(block)._asdict() for block in range(self.blocks)])
        points = points.take(np.argsort(points.name))
        merges = link(points.weight, points.size, to_device(points.x, device))
        self.shelf.put(self.name("top", 0), [merges.renamed(points.name)._asdict()])

    def _sort(
        self, router: Router, points: Points, device: torch.device
    ) -> tuple[np.ndarray, np.ndarray, Points, Merges | None]:
        """Return each point's region, followed by what `without_copies` gives. Only level 0 is searched for copies."""
        x = to_device(points.x, device)
        regions = router.route(x)
        if self.number:
            return regions, np.arange(len(x)), points, None
        return regions, *without_copies(points, x)

    def _block(self, block: int) -> Points:
        if self.number:
            return Points.joined(self.shelf.get([self.name("points", block, levels_back=1)]))
        start = self.points * block // self.blocks
        stop = self.points * (block + 1) // self.blocks
        x, weights = self.vectors.read(start, stop)
        ones = np.ones(len(x), np.int64)
        return Points(x, np.arange(start, stop), (ones if weights is None else weights).astype(np.float64), ones)

    def _region(self, region: int) -> Points:
        return Points.joined(self.shelf.get(self.names("route", self.blocks), region))


def _in_turn(device: torch.device, work: Callable[..., Outcome], *arguments: Any) -> Outcome:
    """Call `work(*arguments, device)` while no other step does. Its tensors are freed before the next one's turn."""
    with _TURNS.setdefault(device, threading.Lock()):
        return work(*arguments, device)


def _roots_and_audit(points: Points, merges: Merges, probes: Arrays, device: torch.device) -> tuple[Points, np.ndarray]:
    """Return the clusters that some merges leave, and the lowest height at which each probe could have joined one."""
    forest = Forest.of(points, merges, device)
    return forest.roots(points, merges), audit.lowest_heights(probes, forest, points.name)
