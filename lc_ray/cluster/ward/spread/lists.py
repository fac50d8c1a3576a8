"""The lists of candidates, where each cluster's list is kept and settled at its home.

A candidate is measured at its own home. So a cluster that is settled first measures the candidates beside it, and then
visits, all at once, the workers that hold a candidate which may be cheaper.
"""

import math
import sys
from functools import partial

import torch
from torch import Tensor

from lc_ray.cluster.ward.lists import Lists
from lc_ray.cluster.ward.spread.clusters import SpreadClusters, SpreadCopy
from lc_ray.cluster.ward.spread.share import ByWorker


class SpreadLists(Lists):
    """`candidates` and `bounds` have a row for each place of this worker. The other arrays are the same on all."""

    clusters: SpreadClusters
    _copy: SpreadCopy

    def __init__(self, clusters: SpreadClusters, k: int) -> None:
        self._share = clusters.share
        self._rank = clusters.share.group.rank
        super().__init__(clusters, k, held=self._share.first_guest)

    def adopt(self, rows: Tensor, ids: Tensor, bounds: Tensor, unit: float) -> None:
        """Take a search's lists and settle them. `ids` and `bounds` are only for this worker's part of `rows`."""
        by_home = [rows[positions] for positions in self._share.by_home(rows)]
        for part, block in self._share.blocks(by_home, to_all=True):
            scaled = bounds[part].double().clamp(min=0) * unit
            self._settle_block(block, ids[part, :-1].long(), scaled[:, :-1], scaled[:, -1], is_stale=False)
        self.tell_all(by_home[self._rank], [len(names) for names in by_home])

    def adopt_certain(self, rows: Tensor, ids: Tensor, bounds: Tensor) -> None:
        """Take a float64 search's lists, which are only for this worker's part of `rows`."""
        by_home = self._share.by_home(rows)
        own = rows[by_home[self._rank]]
        super().adopt_certain(own, ids, bounds)
        self.tell_all(own, [len(positions) for positions in by_home])

    def repair(self, kept: Tensor, absorbed: Tensor) -> None:
        """Settle this worker's new clusters and those that lost their neighbour, and learn of all the others."""
        inherited = self._candidates_of_absorbed(kept, absorbed)
        rows = torch.cat([kept, self._bereft()])
        by_home = [rows[positions] for positions in self._share.by_home(rows)]
        for part, block in self._share.blocks(by_home, to_all=True):
            # The new clusters come first. The others have only their own lists, and are padded with their own names.
            own = block[self._rank]
            from_partners = inherited[part]
            new = len(from_partners)
            padding = own[new:, None].int().expand(-1, self.k)
            ids = torch.cat([self.candidates[self._place(own)], torch.cat([from_partners, padding])], 1)
            bounds = self.bounds[self._place(own)].repeat(1, 2)
            # A bound for one half of a new cluster says nothing of the whole.
            bounds[:new] = 0
            self._settle_block(block, *self._each_once(own, ids, bounds), self.floor[own], is_stale=True)
        self.tell_all(by_home[self._rank], [len(names) for names in by_home])

    def tell_all(self, rows: Tensor, counts: list[int] | None) -> None:
        """Give every worker what each has found out about `rows`, which are its own. `counts` is how many each has."""
        arrays = self.nearest, self.cost, self.floor, self.unsure
        everyones_rows, *columns = self._share.group.gather(rows, *(array[rows] for array in arrays), counts=counts)
        for array, column in zip(arrays, columns, strict=True):
            array[everyones_rows] = column

    def _place(self, rows: Tensor) -> Tensor:
        return self._share.place(rows)

    def _candidates_of_absorbed(self, kept: Tensor, absorbed: Tensor) -> Tensor:
        """Fetch the lists of the clusters that this worker's kept clusters have taken in, in one exchange."""
        share = self._share
        partners = [absorbed[pairs] for pairs in share.by_home(kept)]
        leaving = [share.mine(names) for names in partners]
        coming = share.by_home(partners[self._rank])
        counts = [len(names) for names in leaving], [len(positions) for positions in coming]
        (arrived,) = share.group.swap([self.candidates[self._place(torch.cat(leaving))]], *counts)
        return torch.empty_like(arrived).index_copy_(0, torch.cat(list(coming)), arrived)

    def _settle_block(self, block: ByWorker, ids: Tensor, bounds: Tensor, floor: Tensor, is_stale: bool) -> None:
        """Settle this worker's part of a block, in three exchanges. Stale bounds are refreshed before any measuring."""
        share = self._share
        rows = block[self._rank]
        bounds = bounds.masked_fill(ids == rows[:, None], math.inf)
        tighten = partial(self._copy.tighten, is_stale)
        bounds, ceiling = tighten(self._place(rows), ids, bounds, torch.full_like(floor, math.inf))

        # Tell each worker which rows of the block have a rival there, and then send it those.
        hosts = share.home(ids).masked_fill_(bounds > ceiling.clamp(max=sys.float_info.max)[:, None], -1)
        goes = share.for_others([(hosts == rank).any(1) for rank in range(share.group.size)])
        theirs = share.for_others(block)
        lengths = [len(names) for names in theirs]
        (comes,) = share.group.swap([torch.cat(goes)], [len(marks) for marks in goes], lengths)
        coming = [names[marks] for names, marks in zip(theirs, comes.split(lengths), strict=True)]
        travellers = [marks.nonzero()[:, 0] for marks in goes]
        sent = torch.cat(travellers)
        luggage = ids[sent].int(), bounds[sent], ceiling[sent]
        cargo = [*self.clusters.centroids, *self._copy.rows]
        leaving = [rows[positions] for positions in travellers]
        (answers,) = share.visit(leaving, coming, cargo, luggage, lambda *arrived: tighten(*arrived)[:1])

        # A host changes only the bounds of its own clusters.
        for rank, answer in enumerate(answers.split([len(positions) for positions in travellers])):
            positions = travellers[rank]
            bounds[positions] = torch.where(hosts[positions] == rank, answer, bounds[positions])
        self._store(rows, ids, bounds, floor)
