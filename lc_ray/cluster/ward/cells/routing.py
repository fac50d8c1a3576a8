"""Dividing points into groups of near ones, by halving a sample again and again with 2-means.

The products are in float64, and each plane is moved aside by far more than their rounding. So a point takes the same
side however a product's terms are added up, even on a lattice, where many points would lie on the plane itself.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lc_ray.cluster.ward.blocks import blocks
from lc_ray.cluster.ward.duplicates import row_hashes

# A plane is fitted to at most so many points, in so many steps.
_FITTED = 1500
_STEPS = 6
_ASIDE = 2.0**-20 / 3
# A split that leaves less than this share on one side would make the tree of planes deep, and the cells tiny.
_LEAST_SHARE = 0.15


class _Plane(NamedTuple):
    """A point is on the far side if its product with `direction` is above `level`."""

    direction: Tensor
    level: float


@dataclass(frozen=True)
class Router:
    """A tree of planes, whose leaves are the groups. Equal points always get the same group.

    Attributes:
        centre: The origin of the products, (d,).
        directions: Each plane's normal, (planes, d). A plane whose normal is zero divides points by their hashes.
        levels: Each plane's level.
        children: The two nodes below each plane. Node i is plane i, and node -1 - g is group g.
    """

    centre: np.ndarray
    directions: np.ndarray
    levels: np.ndarray
    children: np.ndarray

    @property
    def groups(self) -> int:
        """The number of groups."""
        return len(self.levels) + 1

    @classmethod
    def fit(cls, sample: Tensor, most: float) -> "Router":
        """Halve a sample, which is in random order, until each group has at most `most` of it, or only equal points."""
        centre = sample[:_FITTED].double().median(0).values
        planes: list[_Plane] = []
        children: list[list[int]] = []
        groups = 0
        # Each waiting node has its rows, and the plane and the side that lead to it.
        waiting = [(torch.arange(len(sample), device=sample.device), 0, 0)]
        while waiting:
            rows, parent, side = waiting.pop()
            split = _split(sample[rows], centre) if len(rows) > most else None
            node = len(planes) if split else -1 - groups
            if planes:
                children[parent][side] = node
            if split is None:
                groups += 1
                continue
            plane, is_far = split
            planes.append(plane)
            children.append([0, 0])
            waiting += [(rows[is_far], node, 1), (rows[~is_far], node, 0)]
        directions = np.array([plane.direction.cpu().numpy() for plane in planes]).reshape(-1, len(centre))
        levels = np.array([plane.level for plane in planes])
        return cls(centre.cpu().numpy(), directions, levels, np.array(children, np.int64).reshape(-1, 2))

    def route(self, x: Tensor) -> np.ndarray:
        """Give each point its group."""
        if self.groups == 1:
            return np.zeros(len(x), np.int64)
        centre, directions, levels = (torch.tensor(a).to(x.device) for a in (self.centre, self.directions, self.levels))
        by_hash = torch.tensor(np.flatnonzero(~self.directions.any(1))).to(x.device)
        groups = []
        for part in blocks(len(x), max(x.shape[1], self.groups), x.device):
            products = (x[part].double() - centre) @ directions.T
            if len(by_hash):
                products[:, by_hash] = _hash_values(x[part])[:, None]
            groups.append(self._walk((products > levels).cpu().numpy()))
        return np.concatenate(groups)

    def _walk(self, is_far: np.ndarray) -> np.ndarray:
        """Take each point down the tree, given its side of every plane."""
        node = np.zeros(len(is_far), np.int64)
        moving = np.arange(len(is_far))
        while len(moving):
            node[moving] = self.children[node[moving], is_far[moving, node[moving]].astype(np.int64)]
            moving = moving[node[moving] >= 0]
        return -1 - node


def _split(x: Tensor, centre: Tensor) -> tuple[_Plane, Tensor] | None:
    """Find a plane between some points, and mark those on its far side. None means that they are all equal."""
    direction, level = _two_means(x[:_FITTED].double() - centre)
    products = torch.cat([(x[part].double() - centre) @ direction for part in blocks(len(x), x.shape[1], x.device)])
    ordered = products.sort().values
    least = int(_LEAST_SHARE * len(x))
    low, high = ordered[[least, -1 - least]].tolist()
    aside = _ASIDE * float(ordered[-1] - ordered[0])
    # Points that are too close for the products to tell them apart are divided by their hashes.
    is_resolved = aside > 2.0**-40 * float(ordered.abs().max())
    for moved in (min(max(level, low), high) + aside, high - aside, level + aside) if is_resolved else ():
        is_far = products > moved
        if 0 < int(is_far.sum()) < len(x):
            return _Plane(direction, moved), is_far
    hashes = _hash_values(x)
    distinct = hashes.unique()
    if len(distinct) == 1:
        return None
    middle = float(distinct[(len(distinct) - 1) // 2])
    return _Plane(torch.zeros_like(direction), middle), hashes > middle


def _two_means(x: Tensor) -> _Plane:
    """Find the plane halfway between two means, starting from the points' principal axis."""
    mean = x.mean(0)
    x = x - mean
    direction = x[: len(x) // 2].sum(0)
    for _ in range(3):
        direction = torch.nn.functional.normalize((x @ direction) @ x, dim=0, eps=1e-300)
    level = torch.zeros((), dtype=x.dtype, device=x.device)
    for _ in range(_STEPS):
        products = x @ direction
        is_far = (products > level + _ASIDE * products.abs().max()).double()
        count = is_far.sum()
        # The points add up to zero, so the sum of one side gives both means.
        total = is_far @ x
        direction = torch.nn.functional.normalize(total, dim=0, eps=1e-300)
        level = total.norm() * (1 / count.clamp(min=1) - 1 / (len(x) - count).clamp(min=1)) / 2
    return _Plane(direction, float(level + mean @ direction))


def _hash_values(x: Tensor) -> Tensor:
    return (row_hashes(x.contiguous()) >> 12).double()
