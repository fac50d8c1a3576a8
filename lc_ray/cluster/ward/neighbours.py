"""Each cluster's nearest neighbour, kept up through merges with as few searches as possible.

On a GPU the host waits three times in a round: to count the pairs, to count the clusters that need a search, and
to learn whether that search has settled them all.
"""

import torch
from torch import Tensor

from lc_ray.cluster.ward.coarse import CoarseCopy, Search
from lc_ray.cluster.ward.lists import SLACK, Lists
from lc_ray.cluster.ward.precise import exhaustive_search, precise_search
from lc_ray.cluster.ward.selection import Found


class Neighbours:
    """Between calls, `lists.nearest[i]` and `lists.cost[i]` are certain for every living cluster."""

    def __init__(self, lists: Lists, copy: CoarseCopy, search: Search, settled: bool = False) -> None:
        """Find every cluster's neighbour, unless the lists are `settled` already."""
        self._lists = lists
        self._clusters = lists.clusters
        self._copy = copy
        self._search = search
        lists.attach(copy)
        if not settled:
            self._find(self._clusters.alive)

    def pairs(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return the next round's merges: lower ids (ascending), higher ids and costs. There is always one."""
        lists = self._lists
        alive = self._clusters.alive
        nearest = lists.nearest.take(alive)
        lower = alive[(lists.nearest.take(nearest) == alive) & (alive < nearest)]
        if len(lower):
            return lower, lists.nearest.take(lower), lists.cost.take(lower)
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
        self._find(self._unsure(self._clusters.alive))

    def _find(self, rows: Tensor) -> None:
        """Search for `rows`, each time more precisely, until all their neighbours are certain."""
        lists = self._lists
        if len(rows):
            lists.adopt(rows, *self._search_coarsely(rows), self._copy.unit)
            rows = self._unsure(rows)
        if len(rows):
            lists.adopt(rows, *self._search_precisely(rows), 1.0)
            rows = self._unsure(rows)
        if len(rows):
            ceiling = lists.cost[rows] * SLACK
            lists.nearest[rows], lists.cost[rows] = self._search_exhaustively(rows, ceiling)
            lists.unsure.index_fill_(0, rows, False)

    def _search_coarsely(self, rows: Tensor) -> Found:
        return self._search(self._copy, rows, self._clusters.alive, self._lists.k)

    def _search_precisely(self, rows: Tensor) -> Found:
        return precise_search(self._clusters, rows, self._lists.k)

    def _search_exhaustively(self, rows: Tensor, ceiling: Tensor) -> tuple[Tensor, Tensor]:
        return exhaustive_search(self._clusters, rows, ceiling)

    def _unsure(self, rows: Tensor) -> Tensor:
        return rows[self._lists.unsure.take(rows)]
