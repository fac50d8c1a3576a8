"""The clusters and their coarse copy, where each worker holds only some of the centroids."""

import torch
from torch import Tensor

from lc_ray.cluster.ward.axes import Axes, principal_axes
from lc_ray.cluster.ward.clusters import Clusters, median_row
from lc_ray.cluster.ward.coarse import CoarseCopy, scale_for
from lc_ray.cluster.ward.kernels import Kernels
from lc_ray.cluster.ward.spread.group import Columns
from lc_ray.cluster.ward.spread.share import Parcel, Share


class SpreadClusters(Clusters):
    """Every worker knows each cluster's size. Centroids are measured and merged by one worker's usual kernels.

    Attributes:
        own: This worker's clusters and its guests, which go by their places and not by their names.
        centroids: The cargo that lets a guest be measured exactly.
    """

    def __init__(self, share: Share, size: Tensor, kernels: Kernels) -> None:
        self.share = share
        self._start(size, "ward")
        own_size = size.new_zeros(len(share.x))
        own_size[: share.count] = size[share.names[: share.count]]
        # Slot 0 stays zero, and the next belong to the guests. About half of a share's rows may come to need one.
        self._reserved_slots = 1 + share.guests
        self.own = kernels.clusters(share.x, own_size, slots=self._reserved_slots + share.count // 2)
        self.own.centre = share.group.from_first(median_row(share.x[: max(share.count, 1)]))
        self.centroids = [
            Parcel(self._read, self._write),
            Parcel(self._read_offsets, self._write_offsets, self._has_offset),
        ]

    def merge(self, kept: Tensor, absorbed: Tensor) -> None:
        """Merge disjoint pairs, which every worker must give in full. The kept cluster's home does the work."""
        share = self.share
        by_home = share.by_home(kept)
        places = share.place(kept[by_home[share.group.rank]])
        targets = self._slots_for(places)
        for part, partners in share.blocks([absorbed[pairs] for pairs in by_home]):
            self.own.join(places[part], share.invite(partners, self.centroids), targets[part])
        self.size[kept] += self.size[absorbed]
        self.size.index_fill_(0, absorbed, 0)
        self.alive = self.alive[self.size[self.alive] > 0]
        self.own.alive = share.place(share.mine(self.alive))

    def _slots_for(self, places: Tensor) -> Tensor:
        """Return each cluster's slot, or one that no living cluster uses if it has none yet."""
        own = self.own
        slots = own.slot[places]
        lacking = (slots == 0).nonzero()[:, 0]
        is_free = torch.ones(len(own.offsets) + len(lacking), dtype=torch.bool, device=slots.device)
        is_free[: self._reserved_slots] = False
        is_free.index_fill_(0, own.slot[own.alive], False)
        free = is_free.nonzero()[: len(lacking), 0]
        missing = int((free >= len(own.offsets)).sum())
        if missing:
            # Only input that is nearly all pairs comes here. A margin keeps the copies few.
            own.add_slots(missing + len(own.offsets) // 16)
        return slots.index_copy_(0, lacking, free)

    def _read(self, places: Tensor) -> Columns:
        return self.own.x.index_select(0, places), self.own.size[places]

    def _write(self, places: Tensor, columns: Columns) -> None:
        own = self.own
        vectors, sizes = columns
        own.x.index_copy_(0, places, vectors)
        own.size[places] = sizes
        own.slot.index_fill_(0, places, 0)

    def _has_offset(self, names: Tensor) -> Tensor:
        """Mark the clusters of several rows. An offset is most of a cluster's bytes, and a lone row's is zero."""
        return self.size[names] > 1

    def _read_offsets(self, places: Tensor) -> Columns:
        return [self.own.offsets.index_select(0, self.own.slot[places])]

    def _write_offsets(self, places: Tensor, columns: Columns) -> None:
        slots = places - self.share.first_guest + 1
        self.own.offsets.index_copy_(0, slots, columns[0])
        self.own.slot[places] = slots


class SpreadCopy(CoarseCopy):
    """The coarse copy. All workers round along the same axes and to the same scale, so that their rows compare.

    Attributes:
        own: The rows of this worker's clusters and of its guests, by place.
        rows: The cargo that lets a guest be searched for.
    """

    def __init__(self, clusters: SpreadClusters, largest: float, kernels: Kernels) -> None:
        self._share = clusters.share
        self.own = kernels.copy(clusters.own, largest, axes=_common_axes(clusters, largest, kernels.turned))
        self.unit = self.own.unit
        self._tighten = kernels.tighten
        self.rows = [Parcel(self.own.read_rows, self.own.write_rows)]

    def update(self, ids: Tensor) -> None:
        """Round the current centroids of those of `ids` that this worker holds."""
        self.own.update(self._share.place(self._share.mine(ids)))

    def tighten(self, is_stale: bool, places: Tensor, ids: Tensor, bounds: Tensor, ceiling: Tensor) -> Columns:
        """Do `Tighten` for the candidates that this worker holds. `ids` are names."""
        return self._tighten(self.own, places, self._share.place_here(ids.long()), bounds, ceiling, is_stale)


def _common_axes(clusters: SpreadClusters, largest: float, turned: bool) -> Axes | None:
    """Give every worker the principal axes of the first worker's share, if that worker has a use for any."""
    group = clusters.share.group
    width = clusters.own.x.shape[1]
    axes = principal_axes(clusters.own, scale_for(largest, width)) if turned and group.rank == 0 else None
    leading = group.largest(axes.leading if axes else 0)
    if not leading:
        return None
    matrix = axes.matrix if axes else clusters.size.new_empty(0, width)
    return Axes(group.from_first(matrix), leading)
