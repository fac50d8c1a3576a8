"""The clusters, and the float64 costs that decide every merge.

A cluster is named by its lowest row. Its centroid is that row plus a float64 offset, so rounding follows
the cluster's own extent and not its distance from the origin. All arithmetic here is single IEEE
operations in a fixed order, which is what makes the tree the same on every device.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from lc_ray.cluster.ward.blocks import blocks

# Squares are summed into this many running totals, which are then added by halves.
LANES = 32


class Clusters:
    """Sizes and centroids. `x` is only read."""

    def __init__(self, x: Tensor, size: Tensor, distances: "Distances") -> None:
        self.x = x
        self.size = size.double()  # (n,), 0 for a row that names no cluster
        self.alive = size.nonzero()[:, 0]
        self._distances = distances
        # Slot 0 stays zero and serves every cluster that has not merged yet.
        slots = len(self.alive) // 2 + 1
        self.offsets = torch.empty(slots, x.shape[1], dtype=torch.float64, device=x.device)
        self.offsets[0] = 0
        self.slot = torch.zeros(len(x), dtype=torch.int64, device=x.device)
        self._free_slots = torch.arange(1, slots, device=x.device)
        # A median, so that a few far rows don't push all the others away from the searches' origin.
        sample = x[:: len(x) // 256 + 1]
        self.centre = sample.sort(dim=0).values[len(sample) // 2].double()

    def costs(self, a: Tensor, b: Tensor) -> Tensor:
        """How much merging a[i] with b[i] would add to the sum of squared errors."""
        size_a, size_b = self.size.take(a), self.size.take(b)
        return self._distances(self, a, b) * (size_a * size_b / (size_a + size_b))

    def gaps(self, a: Tensor, b: Tensor) -> Tensor:
        """(m, d): centroid b minus centroid a."""
        rows = self.x.index_select(0, b).double().sub_(self.x.index_select(0, a))
        return rows.add_(self._offsets_of(b).sub_(self._offsets_of(a)))

    def centred(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """(m, d) centroids relative to `centre`, and a bound on the norm of each one's rounding error."""
        offsets = self._offsets_of(ids)
        points = self.x.index_select(0, ids).double().sub_(self.centre).add_(offsets)
        return points, (points.norm(dim=1) + offsets.norm(dim=1)) * 2.0**-51

    def merge(self, kept: Tensor, absorbed: Tensor) -> None:
        """Merge disjoint pairs."""
        slot_kept, slot_absorbed = self.slot[kept], self.slot[absorbed]
        target, spare = torch.maximum(slot_kept, slot_absorbed), torch.minimum(slot_kept, slot_absorbed)
        fresh = (target == 0).nonzero()[:, 0]
        # Slots freed in this round are still being read, so they are handed out only from the next.
        target[fresh] = self._free_slots[: len(fresh)]
        self._free_slots = torch.cat([spare[spare > 0], self._free_slots[len(fresh) :]])
        total = self.size[kept] + self.size[absorbed]
        share = self.size[absorbed] / total
        for part in blocks(len(kept), self.x.shape[1], self.x.device):
            shift = self.gaps(kept[part], absorbed[part]).mul_(share[part, None])
            self.offsets.index_copy_(0, target[part], shift.add_(self._offsets_of(kept[part])))
        self.slot[kept] = target
        self.size[kept] = total
        self.size[absorbed] = 0
        self.alive = self.alive[self.size[self.alive] > 0]

    def _offsets_of(self, ids: Tensor) -> Tensor:
        return self.offsets.index_select(0, self.slot[ids])


Distances = Callable[[Clusters, Tensor, Tensor], Tensor]


def squared_distances(clusters: Clusters, a: Tensor, b: Tensor) -> Tensor:
    """Squared distances between centroids. The compiled versions must match this bit for bit."""
    d = clusters.x.shape[1]
    result = torch.empty(len(a), dtype=torch.float64, device=a.device)
    for part in blocks(len(a), d, a.device):
        gaps = clusters.gaps(a[part], b[part])
        squares = gaps.mul_(gaps)
        for start in range(LANES, d, LANES):
            chunk = squares[:, start : start + LANES]
            squares[:, : chunk.shape[1]].add_(chunk)
        half = LANES // 2
        while half:
            upper = squares[:, half : 2 * half]
            squares[:, : upper.shape[1]].add_(upper)
            half //= 2
        result[part] = squares[:, 0]
    return result
