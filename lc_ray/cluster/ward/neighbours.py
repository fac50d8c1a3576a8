"""Each cluster's nearest neighbour, kept up through merges with as few searches as possible.

On a GPU the host waits three times in a round: to count the pairs, to count the clusters that need a search, and
to learn whether that search has settled them all.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from lc_ray.cluster.ward.coarse import CoarseCopy, Search
from lc_ray.cluster.ward.lists import SLACK, Lists
from lc_ray.cluster.ward.merges import Round
from lc_ray.cluster.ward.precise import Float64Search, float64_search
from lc_ray.cluster.ward.selection import Found

# (lists, copy) -> the rounds that it made in one go, which may be none. They are those that `Neighbours` would make.
# In the last, clusters may be left unsure after the 16-bit search.
SmallRounds = Callable[[Lists, CoarseCopy], list[Round]]


class Neighbours:
    """Between calls, `lists.nearest[i]` and `lists.cost[i]` are certain for every living cluster."""

    def __init__(
        self,
        lists: Lists,
        copy: CoarseCopy,
        search: Search,
        float64_search: Float64Search = float64_search,
        small_rounds: SmallRounds | None = None,
        settled: bool = False,
    ) -> None:
        """Find every cluster's neighbour, unless the lists are `settled` already."""
        self._lists = lists
        self._clusters = lists.clusters
        self._copy = copy
        self._search = search
        self._float64_search = float64_search
        self._small_rounds = small_rounds
        lists.attach(copy)
        if not settled:
            self._find(self._clusters.alive)

    def advance(self) -> list[Round]:
        """Make one round or more, and return their merges."""
        rounds = self._small_rounds(self._lists, self._copy) if self._small_rounds else []
        if not rounds:
            kept, absorbed, cost = self.pairs()
            self.merge(kept, absorbed, cost)
            return [(kept, absorbed, cost, self._clusters.size.take(kept))]
        if len(self._clusters.alive) > 1:
            self._make_certain(self._clusters.alive)
        return rounds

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
        """Search for `rows` by 16-bit products, and then in float64 for those whose neighbours aren't yet certain."""
        if len(rows):
            self._lists.adopt(rows, *self._search_coarsely(rows), self._copy.unit)
            self._make_certain(rows)

    def _make_certain(self, rows: Tensor) -> None:
        """Search in float64 for those of `rows` that are still unsure."""
        rows = self._unsure(rows)
        if len(rows):
            self._lists.adopt_certain(rows, *self._search_in_float64(rows))

    def _unsure(self, rows: Tensor) -> Tensor:
        return rows[self._lists.unsure.take(rows)]

    def _search_coarsely(self, rows: Tensor) -> Found:
        return self._search(self._copy, rows, self._clusters.alive, self._lists.k)

    def _search_in_float64(self, rows: Tensor) -> Found:
        return self._float64_search(self._copy, rows, self._lists.k, self._lists.cost[rows] * SLACK, None)
