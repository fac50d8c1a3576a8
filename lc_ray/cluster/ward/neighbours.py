"""Each cluster's nearest neighbour, kept up through merges with as few searches as possible.

A cluster holds k candidates, each with a lower bound, and a floor for everything else. The invariant:
its cost to another cluster is at least its floor, or at least the bound of a candidate that is now part
of that cluster. Merges of other clusters preserve this, because Ward is reducible.
"""

import math

import torch
from torch import Tensor

from lc_ray.cluster.ward.blocks import blocks
from lc_ray.cluster.ward.clusters import Clusters
from lc_ray.cluster.ward.coarse import CoarseCopy, Search
from lc_ray.cluster.ward.precise import cheapest, exhaustive_search, precise_search

# Reducibility holds for exact costs. A bound must clear a float64 cost by this factor to rule a pair out.
_SLACK = 1 + 2.0**-20


class Neighbours:
    """`nearest[i]` and `cost[i]` are valid for every living cluster between calls."""

    def __init__(self, clusters: Clusters, copy: CoarseCopy, search: Search, k: int) -> None:
        n, device = len(clusters.x), clusters.x.device
        self._clusters, self._copy, self._search, self._k = clusters, copy, search, k
        self.nearest = torch.arange(n, device=device)
        self.cost = torch.zeros(n, dtype=torch.float64, device=device)
        self._owner = torch.arange(n, device=device)  # the living cluster that a candidate is now part of
        self._candidates = torch.empty(n, k, dtype=torch.int32, device=device)
        self._bounds = torch.empty(n, k, dtype=torch.float64, device=device)  # ascending; inf if unused
        self._floor = torch.zeros(n, dtype=torch.float64, device=device)
        self._round = 0
        self._merged_in, self._settled_in = torch.zeros(2, n, dtype=torch.int32, device=device)  # rounds
        self._find(clusters.alive)

    def pairs(self) -> tuple[Tensor, Tensor, Tensor]:
        """The next round's merges: lower ids (ascending), higher ids and costs. Never empty."""
        alive = self._clusters.alive
        nearest = self.nearest[alive]
        a = alive[(self.nearest[nearest] == alive) & (alive < nearest)]
        if not len(a):  # a tie between an old choice and a newer cluster can close a cycle
            a = alive[self.cost[alive].argmin()][None]
        b = self.nearest[a]
        return torch.minimum(a, b), torch.maximum(a, b), self.cost[a]

    def merge(self, kept: Tensor, absorbed: Tensor, cost: Tensor) -> None:
        """Merge the pairs, and find a neighbour for every cluster that lost its own."""
        clusters = self._clusters
        floor = self._merged_floor(kept, absorbed, cost)
        clusters.merge(kept, absorbed)
        if len(clusters.alive) == 1:
            return
        self._copy.update(kept)
        self._round += 1
        self._merged_in[torch.cat([kept, absorbed])] = self._round
        self._owner[absorbed] = kept
        self._owner = self._owner.take(self._owner)

        unsure = []
        for part in blocks(len(kept), 2 * self._k, kept.device):
            a, b = kept[part], absorbed[part]
            ids = torch.cat([self._candidates[a], self._candidates[b]], 1)
            # A bound of zero has every candidate of the new cluster measured.
            unsure.append(self._settle(a, ids, torch.zeros_like(ids, dtype=torch.float64), floor[part]))

        merged, alive = self._merged_in == self._round, clusters.alive
        bereft = alive[merged.take(self.nearest.take(alive)) & ~merged.take(alive)]
        for part in blocks(len(bereft), self._k, kept.device):
            rows = bereft[part]
            lists = (state.index_select(0, rows) for state in (self._candidates, self._bounds, self._floor))
            unsure.append(self._settle(rows, *lists))
        self._find(torch.cat(unsure))

    def _merged_floor(self, a: Tensor, b: Tensor, cost: Tensor) -> Tensor:
        """The least cost from a + b to a cluster that neither lists.

        The Lance-Williams formula is monotone in the third cluster's size, so one of its ends is lowest.
        """
        size = self._clusters.size
        least = size[self._clusters.alive].min()
        floor_a, floor_b = self._floor[a], self._floor[b]
        weighted = (size[a] + least) * floor_a + (size[b] + least) * floor_b - least * cost
        return torch.minimum(weighted / (size[a] + size[b] + least), floor_a + floor_b - cost) / _SLACK

    def _find(self, rows: Tensor) -> None:
        """Search for `rows`, each time more precisely, until all their neighbours are certain."""
        clusters = self._clusters
        if len(rows):
            rows = self._adopt(rows, *self._search(self._copy, rows, clusters.alive, self._k), self._copy.unit)
        if len(rows):
            rows = self._adopt(rows, *precise_search(clusters, rows, self._k), 1.0)
        if len(rows):
            self.nearest[rows], self.cost[rows] = exhaustive_search(clusters, rows, self.cost[rows] * _SLACK)

    def _adopt(self, rows: Tensor, ids: Tensor, bounds: Tensor, unit: float) -> Tensor:
        """Take a search's lists; returns the rows that they don't settle."""
        unsure = []
        for part in blocks(len(rows), self._k, rows.device):
            self._settled_in[rows[part]] = self._round
            scaled = bounds[part].double().clamp(min=0) * unit
            unsure.append(self._settle(rows[part], ids[part, :-1], scaled[:, :-1], scaled[:, -1]))
        return torch.cat(unsure)

    def _settle(self, rows: Tensor, ids: Tensor, bounds: Tensor, floor: Tensor) -> Tensor:
        """Pick each row's cheapest candidate; returns the rows for which an unlisted cluster may beat it.

        `ids` and `bounds` are (len(rows), k or more), with bounds ascending.
        """
        # One sort by (owner, place) puts the lowest bound first among candidates that now share an owner.
        places = torch.arange(ids.shape[1], device=ids.device)
        keys = (self._owner.take(ids.long()) << 16 | places).sort(dim=1).values
        ids, bounds = keys >> 16, bounds.gather(1, keys & 0xFFFF)
        unused = ids == rows[:, None]
        unused[:, 1:] |= ids[:, 1:] == ids[:, :-1]
        bounds.masked_fill_(unused, math.inf)

        # Measure the most promising candidate, then only those that may still be as cheap. A candidate
        # that grew since the row last looked promises less than its bound says.
        grown = self._merged_in.take(ids) > self._settled_in[rows, None]
        first = torch.where(grown, bounds * 2, bounds).argmin(1, keepdim=True)
        ceiling = self._clusters.costs(rows, ids.gather(1, first)[:, 0])[:, None]
        ceiling.masked_fill_(bounds.gather(1, first).isinf(), math.inf)
        rivals = (bounds <= ceiling * _SLACK) & (bounds < math.inf)
        i, j = rivals.scatter_(1, first, False).nonzero().T
        bounds.scatter_(1, first, ceiling)
        bounds[i, j] = self._clusters.costs(rows.take(i), ids[i, j])
        cost, rank = cheapest(bounds, ids ^ rows[:, None])

        bounds, order = bounds.sort(dim=1)
        if bounds.shape[1] > self._k:
            floor = torch.minimum(floor, bounds[:, self._k])
        self._candidates.index_copy_(0, rows, ids.gather(1, order[:, : self._k]).int())
        self._bounds.index_copy_(0, rows, bounds[:, : self._k])
        self._floor[rows], self._settled_in[rows] = floor, self._round
        self.nearest[rows], self.cost[rows] = rank ^ rows, cost
        # The constant keeps costs that are near underflow, and so inexact, from passing.
        return rows[~(cost * _SLACK + 2.0**-1000 < floor)]
