"""The clusters, and the float64 costs that decide every merge.

A cluster is named by its lowest row. Its centroid is that row plus a float64 offset, so rounding follows
the cluster's own extent and not its distance from the origin. All arithmetic here is single IEEE
operations in a fixed order, which is what makes the tree the same on every device.

Both linkages have one form of cost, so the rounds and the kernels needn't tell them apart:

    (squared distance of the centroids + variance[a] + variance[b]) / (1 / mass[a] + 1 / mass[b])

For Ward, the mass is the size and the variance is left at 0. For average linkage the mass is 1, and the cost is half
the mean squared distance between the two clusters' rows. On rows of length 1, that is their mean cosine distance.
"""

import math
from typing import Literal

import torch
from torch import Tensor

from lc_ray.cluster.ward.blocks import blocks

# Squares are summed into this many running totals, which are then added by halves.
LANES = 32

Linkage = Literal["ward", "average"]


def sum_rows(squares: Tensor) -> Tensor:
    """Add up each row in the order that every kernel follows. This overwrites `squares`."""
    totals = squares[:, :LANES]
    for start in range(LANES, squares.shape[1], LANES):
        chunk = squares[:, start : start + LANES]
        totals[:, : chunk.shape[1]].add_(chunk)
    half = LANES // 2
    while half:
        upper = totals[:, half : 2 * half]
        totals[:, : upper.shape[1]].add_(upper)
        half //= 2
    return totals[:, 0]


def median_row(x: Tensor) -> Tensor:
    """Return a median of some rows, as the searches' origin. A few far rows would drag a mean away from the others."""
    sample = x[:: max(len(x) // 256 + 1, math.isqrt(len(x)))]
    return sample.sort(dim=0).values[len(sample) // 2].double()


class Clusters:
    """Sizes and centroids, in plain torch. A compiled subclass must give the same bits.

    Attributes:
        x: The (n, d) vectors, which are only read.
        size: (n,) float64; 0 for a row that names no cluster.
        mass, variance: (n,) float64, the terms of the cost. A variance is a mean squared distance to the centroid.
        alive: The names of the clusters, ascending.
        slot: (n,) the row of `offsets` that belongs to each cluster.
        last_slot: (1,) the highest slot that has been given out.
        offsets: Each centroid minus its cluster's row of `x`.
        centre: The origin of the searches' coordinates.
    """

    def __init__(self, x: Tensor, size: Tensor, slots: int | None = None, linkage: Linkage = "ward") -> None:
        self.x = x
        self._start(size, linkage)
        # Slot 0 stays zero and serves every cluster that has not merged yet. A new slot is needed only
        # when two such clusters merge, which can happen at most n / 2 times.
        slots = slots or len(self.alive) // 2 + 1
        self.offsets = torch.empty(slots, x.shape[1], dtype=torch.float64, device=x.device)
        self.offsets[0].zero_()
        self.slot = torch.zeros(len(x), dtype=torch.int64, device=x.device)
        self.last_slot = torch.zeros(1, dtype=torch.int64, device=x.device)
        self.centre = median_row(x)

    def _start(self, size: Tensor, linkage: Linkage) -> None:
        self.linkage = linkage
        self.size = size.double()
        self.mass = self.size if linkage == "ward" else torch.ones_like(self.size)
        self.variance = torch.zeros_like(self.size)
        self.alive = size.nonzero()[:, 0]

    def costs(self, a: Tensor, b: Tensor) -> Tensor:
        """Return the cost of merging a[i] with b[i]. Ward's is what that adds to the sum of squared errors."""
        mass_a = self.mass.take(a)
        mass_b = self.mass.take(b)
        squares = self.squared_distances(a, b)
        if self.linkage == "average":
            squares += self.variance.take(a) + self.variance.take(b)
        return squares * (mass_a * mass_b / (mass_a + mass_b))

    def least_third_size(self) -> Tensor:
        """Return the least size of a third cluster in Lance and Williams's formula for Ward.

        With a size of 0, that formula is the one for average linkage.
        """
        return self.size.take(self.alive).min() if self.linkage == "ward" else self.size.new_zeros(())

    def squared_distances(self, a: Tensor, b: Tensor) -> Tensor:
        """Return the squared distance between the centroids of a[i] and b[i]."""
        d = self.x.shape[1]
        result = torch.empty(len(a), dtype=torch.float64, device=a.device)
        for part in blocks(len(a), d, a.device):
            gaps = self._gaps(a[part], b[part])
            result[part] = sum_rows(gaps.mul_(gaps))
        return result

    def centred(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """Return (m, d) centroids relative to `centre`, and a bound on the norm of each one's rounding error."""
        offsets = self._offsets_of(ids)
        points = self.x.index_select(0, ids).double().sub_(self.centre).add_(offsets)
        return points, (points.norm(dim=1) + offsets.norm(dim=1)) * 2.0**-51

    def merge(self, kept: Tensor, absorbed: Tensor) -> None:
        """Merge disjoint pairs. Nothing here waits for a GPU."""
        if not len(kept):
            return
        if self.linkage == "average":
            self._pool_variances(kept, absorbed)
        inherited = torch.maximum(self.slot.take(kept), self.slot.take(absorbed))
        needs_slot = inherited == 0
        new_slots = needs_slot.cumsum(0).add_(self.last_slot)
        self.last_slot = new_slots[-1:]
        self.join(kept, absorbed, torch.where(needs_slot, new_slots, inherited))
        survivors = self.size.take(self.alive).nonzero_static(size=len(self.alive) - len(absorbed))
        self.alive = self.alive.take(survivors[:, 0])

    def add_slots(self, count: int) -> None:
        """Make room for more offsets."""
        self.offsets = torch.cat([self.offsets, self.offsets.new_empty(count, self.offsets.shape[1])])

    def join(self, kept: Tensor, absorbed: Tensor, target: Tensor) -> None:
        """Write each pair's joint centroid to the slot `target`, and give the kept cluster that slot and both sizes."""
        total = self.size[kept] + self.size[absorbed]
        share = self.size[absorbed] / total
        for part in blocks(len(kept), self.x.shape[1], self.x.device):
            shift = self._gaps(kept[part], absorbed[part]).mul_(share[part, None])
            self.offsets.index_copy_(0, target[part], shift.add_(self._offsets_of(kept[part])))
        self.slot[kept] = target
        self.size[kept] = total
        self.size.index_fill_(0, absorbed, 0)

    def _pool_variances(self, kept: Tensor, absorbed: Tensor) -> None:
        """Give each kept cluster the variance of the pair. Every term is positive, so nothing cancels."""
        total = self.size[kept] + self.size[absorbed]
        kept_share = self.size[kept] / total
        absorbed_share = self.size[absorbed] / total
        within = kept_share * self.variance[kept] + absorbed_share * self.variance[absorbed]
        self.variance[kept] = within + kept_share * absorbed_share * self.squared_distances(kept, absorbed)

    def _gaps(self, a: Tensor, b: Tensor) -> Tensor:
        """Return centroid b minus centroid a, (m, d)."""
        rows = self.x.index_select(0, b).double().sub_(self.x.index_select(0, a))
        return rows.add_(self._offsets_of(b).sub_(self._offsets_of(a)))

    def _offsets_of(self, ids: Tensor) -> Tensor:
        return self.offsets.index_select(0, self.slot.take(ids))
