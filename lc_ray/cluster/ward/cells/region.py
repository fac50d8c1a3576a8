"""The work on a *region*: a few cells' worth of points, which one worker holds at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lc_ray.cluster.tree import merges_by_depth
from lc_ray.cluster.ward.blocks import blocks
from lc_ray.cluster.ward.cells.points import Merges, Points, lots
from lc_ray.cluster.ward.cells.routing import Router
from lc_ray.cluster.ward.duplicates import first_equal_row
from lc_ray.cluster.ward.inputs import to_device
from lc_ray.cluster.ward.linkage import ward
from lc_ray.cluster.ward.merges import merged_nodes
from lc_ray.cluster.ward.threads import run_all

# The planes between cells are fitted to a sample with so many points for each cell.
_SAMPLED_A_CELL = 400


def cells_of(points: Points, x: Tensor, size: int, salt: int) -> Iterator[np.ndarray]:
    """Divide points, whose centroids are `x`, into cells of near ones. Each has about `size` or fewer, by name."""
    order = np.argsort(lots(points.name, salt), kind="stable")
    waiting = [order]
    while waiting:
        rows = waiting.pop()
        # A sample misjudges a cell's size a little, which is no reason to halve it.
        if len(rows) > 1.25 * size:
            sampled = rows[: len(rows) * _SAMPLED_A_CELL // size]
            router = Router.fit(_rows_of(x, sampled), size * len(sampled) / len(rows))
            groups = router.route(x)[rows] if len(rows) == len(x) else router.route(_rows_of(x, rows))
            if groups.any():
                waiting += [rows[groups == group] for group in np.unique(groups)]
                continue
        yield rows[np.argsort(points.name[rows])]


def link(weight: np.ndarray, size: np.ndarray, x: Tensor) -> Merges:
    """Build the exact tree of some points, given in the order of their names by their weights, sizes and centroids."""
    m = len(x)
    tree = ward(x, weights=weight)
    children = tree[:, :2].astype(np.int64)
    lowest = np.arange(2 * m - 1)
    counts = np.concatenate([size, np.zeros(m - 1, np.int64)])
    for merges in merges_by_depth(children, m):
        left, right = children[merges].T
        lowest[m + merges] = np.minimum(lowest[left], lowest[right])
        counts[m + merges] = counts[left] + counts[right]
    return Merges(lowest[m:], np.maximum(*lowest[children].T), tree[:, 2], counts[m:])


def link_cells(points: Points, size: int, salt: int, device: torch.device) -> Merges:
    """Build the exact tree of each cell of a region. The merges are of its rows, a cell after another."""
    x = to_device(points.x, device)

    def link_cell(rows: np.ndarray) -> Merges:
        return link(points.weight[rows], points.size[rows], _rows_of(x, rows)).renamed(rows)

    cells = list(cells_of(points, x, size, salt))
    # A cell is too small to keep several cores busy, so they take a cell each.
    trees = run_all(link_cell, cells) if device.type == "cpu" else list(map(link_cell, cells))
    return Merges.joined([tree._asdict() for tree in trees])


def without_copies(points: Points, x: Tensor) -> tuple[np.ndarray, Points, Merges]:
    """Merge equal points, of which each has one row. Return the rows that are left, those points, and the merges."""
    first = first_equal_row(x).cpu().numpy()
    is_left = first == np.arange(len(first))
    copies = np.flatnonzero(~is_left)
    copies = copies[np.argsort(first[copies], kind="stable")]
    leaders = first[copies]
    counts = np.arange(len(copies)) - np.searchsorted(leaders, leaders) + 2
    merges = Merges(leaders, copies, np.zeros(len(copies)), counts).renamed(points.name)
    weight = np.bincount(first, points.weight, len(first))
    return (
        np.flatnonzero(is_left),
        points._replace(weight=weight, size=np.bincount(first, minlength=len(first))),
        merges,
    )


class Forest(NamedTuple):
    """Every cluster that some merges make of m points. Node i < m is point i, and node m + j is made by merge j.

    Attributes:
        x: Each node's centroid, in float64 on the device.
        weight: Its weight.
        row: The point that gives it its name.
        born: The height at which it is made, or -1 for a point.
        ended: The height at which it is merged, or infinity.
        children: The two nodes of each merge.
    """

    x: Tensor
    weight: np.ndarray
    row: np.ndarray
    born: np.ndarray
    ended: np.ndarray
    children: np.ndarray

    @classmethod
    def of(cls, points: Points, merges: Merges, device: torch.device) -> "Forest":
        """Make the merges, which are of the points' rows."""
        m = len(points.name)
        children = merged_nodes(torch.tensor(merges.kept), torch.tensor(merges.absorbed), m).numpy()
        depths = list(merges_by_depth(children, m))
        weight = np.concatenate([points.weight, np.zeros(len(children))])
        for made in depths:
            weight[m + made] = weight[children[made, 0]] + weight[children[made, 1]]
        ended = np.full(len(weight), np.inf)
        ended[children] = merges.height[:, None]
        x = _centroids(points, children, weight, depths, device)
        born = np.concatenate([np.full(m, -1.0), merges.height])
        return cls(x, weight, np.concatenate([np.arange(m), merges.kept]), born, ended, children)

    def roots(self, points: Points, merges: Merges) -> Points:
        """Return the clusters that are left in the end. Their centroids are float32, unless the points' are float64."""
        nodes = np.flatnonzero(np.isinf(self.ended))
        x = _rows_of(self.x, nodes).to(torch.float64 if points.x.dtype == np.float64 else torch.float32)
        counts = np.concatenate([points.size, merges.size])
        return Points(x.cpu().numpy(), points.name[self.row[nodes]], self.weight[nodes], counts[nodes])


def _centroids(
    points: Points, children: np.ndarray, weight: np.ndarray, depths: list[np.ndarray], device: torch.device
) -> Tensor:
    """Work out all the nodes' centroids, those of one depth at a time. Nothing is summed, so no order matters."""
    m, d = points.x.shape
    x = torch.empty(len(weight), d, dtype=torch.float64, device=device)
    x[:m] = to_device(points.x, device)
    order = np.concatenate([np.zeros(0, np.int64), *depths])
    left, right, made = torch.tensor(np.column_stack([children[order], order + m]).T).to(device)
    share = torch.tensor(weight[children[order, 1]] / weight[order + m]).to(device)[:, None]
    start = 0
    for count in map(len, depths):
        for part in blocks(count, d, device):
            these = slice(start + part.start, start + min(part.stop, count))
            kept = x.index_select(0, left[these])
            x.index_copy_(0, made[these], x.index_select(0, right[these]).sub_(kept).mul_(share[these]).add_(kept))
        start += count
    return x


def _rows_of(x: Tensor, rows: np.ndarray) -> Tensor:
    return x.index_select(0, torch.tensor(rows).to(x.device))
