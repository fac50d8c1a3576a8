"""The lists of candidates, where each cluster's list is kept and settled at its home."""

from collections.abc import Iterator

import torch
from torch import Tensor

from lc_ray.cluster.ward.blocks import block_size
from lc_ray.cluster.ward.lists import Lists
from lc_ray.cluster.ward.spread.clusters import SpreadClusters


class SpreadLists(Lists):
    """`candidates` and `bounds` have a row for each place of this worker. The other arrays are the same on all."""

    def __init__(self, clusters: SpreadClusters, k: int) -> None:
        self._share = clusters.share
        super().__init__(clusters, k, held=self._share.first_guest)

    def adopt(self, rows: Tensor, ids: Tensor, bounds: Tensor, unit: float) -> None:
        """Take a search's lists and settle them. `ids` and `bounds` are only for this worker's part of `rows`."""
        own = self._share.mine(rows)
        super().adopt(own, ids, bounds, unit)
        self.tell_all(own)

    def repair(self, kept: Tensor, absorbed: Tensor) -> None:
        """Settle this worker's new clusters and those that lost their neighbour, and learn of all the others."""
        is_mine = self._share.holds(kept)
        changed = torch.cat([kept[is_mine], self._bereft()])
        super().repair(kept[is_mine], absorbed[is_mine])
        self.tell_all(changed)

    def tell_all(self, rows: Tensor) -> None:
        """Give every worker what each has found out about `rows`, which are its own."""
        arrays = self.nearest, self.cost, self.floor, self.unsure
        everyones_rows, *columns = self._share.group.gather(rows, *(array[rows] for array in arrays))
        for array, column in zip(arrays, columns, strict=True):
            array[everyones_rows] = column

    def _blocks(self, count: int, width: int) -> Iterator[slice]:
        group = self._share.group
        return group.in_step(count, max(1, block_size(group.device) // width))

    def _place(self, rows: Tensor) -> Tensor:
        return self._share.place(rows)

    def _candidates_of_absorbed(self, absorbed: Tensor) -> Tensor:
        homes = self._share.home(absorbed)
        return self._share.group.ask(homes, [self._place(absorbed)], lambda places: [self.candidates[places]])[0]

    def _bereft(self) -> Tensor:
        return self._share.mine(super()._bereft())
