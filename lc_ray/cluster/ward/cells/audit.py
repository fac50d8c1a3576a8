"""Checking a sample of the merges against an exact scan of all the clusters that there were at the time.

Exact Ward merges two clusters only if neither has a cheaper partner. A cell doesn't see the partners in other cells.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from lc_ray.cluster.ward.blocks import blocks
from lc_ray.cluster.ward.cells.points import Arrays, Merges, Points
from lc_ray.cluster.ward.cells.region import Forest

# So many merges of each level are audited.
AUDITED = 100
# A saving below this share is rounding.
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Audit:
    """How far an approximate tree's merges are from exact Ward's. The shares are of those made in cells.

    Attributes:
        in_cells: How many merges were made in cells. The others, of equal points and at the top, are exact.
        audited: How many of those were checked.
        cheapest: The share for which neither cluster had a cheaper partner.
        mean_saving: By what share of a merge's cost the cheapest partner was cheaper, on average.
        largest_saving: The largest such share that was found.
    """

    in_cells: int = 0
    audited: int = 0
    cheapest: float = 1.0
    mean_saving: float = 0.0
    largest_saving: float = 0.0

    @classmethod
    def of(cls, savings: Sequence[np.ndarray], merges: Sequence[int]) -> "Audit":
        """Sum up each level's audited savings. A level counts by its number of `merges`."""
        audited = sum(map(len, savings))
        if not audited:
            return cls(sum(merges))
        weights = np.concatenate(
            [np.full(len(own), count / max(len(own), 1)) for own, count in zip(savings, merges, strict=True)]
        )
        saving = np.concatenate(savings)
        cheapest = float(np.average(saving == 0, weights=weights))
        return cls(sum(merges), audited, cheapest, float(np.average(saving, weights=weights)), float(saving.max()))

    def __str__(self) -> str:
        if not self.in_cells:
            return "There were too few different vectors to need cells, so the tree is exact."
        return (
            f"Of {self.audited:,} merges checked against an exact scan, {self.cheapest:.0%} were the cheapest for both "
            f"clusters. The cheapest partner would have cost {self.mean_saving:.1%} less on average, and "
            f"{self.largest_saving:.0%} at most."
        )


def probes_of(points: Points, merges: Merges, chosen: np.ndarray) -> Arrays:
    """Describe some of a region's merges: their `height`, and the `x`, `weight` and `name` of their two clusters."""
    x = np.zeros((len(chosen), 2, points.x.shape[1]))
    weight = np.zeros((len(chosen), 2))
    by_keeper = np.argsort(merges.kept, kind="stable")
    edges = np.searchsorted(merges.kept[by_keeper], np.arange(len(points.name) + 1))
    pairs = np.column_stack([merges.kept[chosen], merges.absorbed[chosen]])
    for probe, side in np.ndindex(pairs.shape):
        members = [pairs[probe, side]]
        for member in members:
            own = by_keeper[edges[member] : edges[member + 1]]
            members.extend(merges.absorbed[own[own < chosen[probe]]])
        weight[probe, side] = points.weight[members].sum()
        x[probe, side] = np.average(points.x[members].astype(np.float64), axis=0, weights=points.weight[members])
    return {"height": merges.height[chosen], "x": x, "weight": weight, "name": points.name[pairs]}


def lowest_heights(probes: Arrays, forest: Forest, names: np.ndarray) -> np.ndarray:
    """Find for each probed merge the lowest height at which either of its clusters could have joined one of a forest.

    Only the clusters that exist at the merge's own height count. `names` are those of the forest's points.
    """
    device = forest.x.device
    count = len(probes["height"])
    if not count:
        return np.zeros(0)

    def on_device(array: np.ndarray) -> torch.Tensor:
        return torch.tensor(array).to(device)

    x = on_device(probes["x"]).flatten(0, 1)
    centre = x.mean(0)
    x -= centre
    squares = x.square().sum(1)
    inverse_weight = 1 / on_device(probes["weight"]).flatten()
    name = on_device(probes["name"]).flatten()
    height = on_device(np.repeat(probes["height"], 2))
    born, ended, weight, names_of_nodes = map(on_device, (forest.born, forest.ended, forest.weight, names[forest.row]))
    lowest = torch.full_like(height, np.inf)
    for part in blocks(len(forest.x), max(x.shape), device):
        others = forest.x[part] - centre
        costs = torch.addmm(squares, others, x.T, alpha=-2).add_(others.square_().sum(1, keepdim=True))
        costs /= inverse_weight + 1 / weight[part, None]
        is_absent = (born[part, None] >= height) | (ended[part, None] < height) | (names_of_nodes[part, None] == name)
        lowest = torch.minimum(lowest, costs.masked_fill_(is_absent, np.inf).amin(0))
    return np.sqrt(2 * lowest.clamp(min=0).view(count, 2).amin(1).cpu().numpy())


def savings(heights: np.ndarray, lowest: np.ndarray) -> np.ndarray:
    """Say by what share of each merge's cost the cheapest partner was cheaper. A cost goes with a height's square."""
    saving = 1 - (np.minimum(lowest, heights) / heights) ** 2
    return np.where(saving > _ROUNDING, saving, 0)
