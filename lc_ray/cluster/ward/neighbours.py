"""Each cluster's nearest neighbour, kept up through merges with as few searches as possible.

On a GPU the host waits three times in a round: to count the pairs, to count the clusters that need a search, and
to learn whether that search has settled them all.
"""

import torch
from torch import Tensor

from lc_ray.cluster.ward.coarse import CoarseCopy, Search
from lc_ray.cluster.ward.lists import SLACK, Lists
from lc_ray.cluster.ward.precise import Float64Search, float64_search
from lc_ray.cluster.ward.selection import Found


class Neighbours:
    """Between calls, `lists.nearest[i]` and `lists.cost[i]` are certain for every living cluster."""

    def __init__(
        self,
        lists: Lists,
        copy: CoarseCopy,
        search: Search,
        float64_search: Float64Search = float64_search,
        settled: bool = False,
    ) -> None:
        """Find every cluster's neighbour, unless the lists are `settled` already."""
        self._lists = lists
        self._clusters = lists.clusters
        self._copy = copy
        self._search = search
        self._float64_search = float64_search
        lists.attach(copy)
        if not settled:
            self._find(self._clusters.alive)

    def pairs(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return the next round's merges: lower ids (ascending), higher ids and costs. There is always one."""
        lists = self._lists
        mutual = lists.mutual_pairs()
        if len(mutual[0]):
            return mutual
        alive = self._clusters.alive
        # A tie between an old choice and a newer cluster can close a cycle. The cheapest choice then merges alone.
        chooser = alive.take(lists.cost.take(alive).argmin(0, keepdim=True))
        chosen = lists.nearest.take(chooser)
        return torch.minimum(chooser, chosen), torch.maximum(chooser, chosen), lists.cost.take(chooser)

    def merge(self, kept: Tensor, absorbed: Tensor, cost: Tensor) -> None:
        """Merge the pairs, and find a neighbour for every cluster that lost its own."""
        self._lists.announce(kept, absorbed, cost)
        self._clusters.merge(kept, absorbed)
        if len(self._clusters.alive) == 1:
            return
        self._copy.update(kept)
        self._lists.repair(kept, absorbed)
        self._find(self._lists.unsure_of(self._clusters.alive))

    def _find(self, rows: Tensor) -> None:
        """Search for `rows` by 16-bit products, and then in float64 for those whose neighbours aren't yet certain."""
        lists = self._lists
        if len(rows):
            lists.adopt(rows, *self._search_coarsely(rows), self._copy.unit)
            rows = lists.unsure_of(rows)
        if len(rows):
            lists.adopt_certain(rows, *self._search_in_float64(rows))

    def _search_coarsely(self, rows: Tensor) -> Found:
        return self._search(self._copy, rows, self._clusters.alive, self._lists.k)

    def _search_in_float64(self, rows: Tensor) -> Found:
        return self._float64_search(self._copy, rows, self._lists.k, self._lists.cost[rows] * SLACK, None)
