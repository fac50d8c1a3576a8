"""Each cluster's short list of candidates for its nearest neighbour.

A cluster holds k candidates, each with a lower bound, and a floor for everything else. The invariant:
its cost to another cluster is at least its floor, or at least the bound of a candidate that is now part
of that cluster. Merges of other clusters preserve this, because both linkages are reducible.

To *settle* a cluster is to measure its candidates until the cheapest is known. If that one costs less than
the floor it is the nearest neighbour, and otherwise the cluster is *unsure* and needs a search.
"""

import math
import sys
from collections.abc import Callable

import torch
from torch import Tensor

from lc_ray.cluster.ward.blocks import blocks
from lc_ray.cluster.ward.clusters import Clusters
from lc_ray.cluster.ward.coarse import CoarseCopy
from lc_ray.cluster.ward.selection import cheapest

# Reducibility holds for exact costs. A bound must clear a float64 cost by this factor to rule a pair out.
SLACK = 1 + 2.0**-20
# Added to a cost before it meets the floor, so that one which is near underflow, and so inexact, can't pass.
UNDERFLOW = 2.0**-1000
# How many of its best candidates get fresh bounds when a cluster loses its neighbour.
_REFRESHED = 8


def measure_rivals(clusters: Clusters, rows: Tensor, ids: Tensor, bounds: Tensor, ceiling: Tensor) -> Tensor:
    """Replace `bounds` by costs, in place, wherever the candidate may be its row's cheapest and within its `ceiling`.

    Return the ceilings, lowered by what was measured. Every bound that remains is above its row's ceiling.
    """
    # Measure the most promising candidate, then only those that may still be as cheap.
    lowest, first = bounds.min(1)
    hopeful = ((lowest <= ceiling) & (lowest < math.inf)).nonzero()[:, 0]
    first = first[hopeful]
    costs = clusters.costs(rows[hopeful], ids[hopeful, first].long())
    ceiling = ceiling.index_copy(0, hopeful, torch.minimum(ceiling[hopeful], costs * SLACK))
    bounds[hopeful, first] = torch.full_like(costs, math.inf)
    i, j = (bounds <= ceiling.clamp(max=sys.float_info.max)[:, None]).nonzero().T
    bounds[hopeful, first] = costs
    bounds[i, j] = clusters.costs(rows[i], ids[i, j].long())
    return ceiling


# (copy, rows, ids, bounds, ceiling, is_stale) -> (bounds, ceiling). This is `measure_rivals` on a copy of the bounds,
# for a worker that holds only some candidates: the others' int32 ids are -1. Stale bounds are first refreshed.
Tighten = Callable[[CoarseCopy, Tensor, Tensor, Tensor, Tensor, bool], tuple[Tensor, Tensor]]


def tighten(
    copy: CoarseCopy, rows: Tensor, ids: Tensor, bounds: Tensor, ceiling: Tensor, is_stale: bool
) -> tuple[Tensor, Tensor]:
    """Do `Tighten` in plain torch."""
    is_elsewhere = ids < 0
    here = bounds.masked_fill(is_elsewhere, math.inf)
    if is_stale:
        i, j = ((here <= ceiling[:, None]) & (here < math.inf)).nonzero().T
        fresh = copy.lower_bounds(rows[i], ids[i, j].long()[:, None])
        here[i, j] = torch.maximum(here[i, j], fresh[:, 0])
    ceiling = measure_rivals(copy.clusters, rows, ids, here, ceiling)
    return torch.where(is_elsewhere, bounds, here), ceiling


class Lists:
    """The lists, in plain torch. Every array has a row for each of the n vectors, and only a living cluster's counts.

    Attributes:
        nearest: The cheapest candidate.
        cost: The cost of merging with that candidate.
        unsure: Whether a cluster that isn't listed may be as cheap.
        candidates: (n, k) int32.
        bounds: (n, k) float64; infinite where a place is unused.
        floor: The lower bound for all clusters that aren't listed.
        owner: The living cluster that each row is now part of.
        merged_in: The last round in which a cluster merged. Rounds count from 1.
    """

    def __init__(self, clusters: Clusters, k: int, held: int | None = None) -> None:
        """Make empty lists of `k` candidates. `held` is how many are kept in this process, if that is not all."""
        n = len(clusters.size)
        device = clusters.size.device
        self.clusters = clusters
        self.k = k
        self.round = 0
        self.nearest = torch.arange(n, device=device)
        self.cost = torch.zeros(n, dtype=torch.float64, device=device)
        self.unsure = torch.zeros(n, dtype=torch.bool, device=device)
        self.candidates = torch.empty(held or n, k, dtype=torch.int32, device=device)
        self.bounds = torch.empty(held or n, k, dtype=torch.float64, device=device)
        self.floor = torch.zeros(n, dtype=torch.float64, device=device)
        self.owner = torch.arange(n, device=device)
        self.merged_in = torch.zeros(n, dtype=torch.int32, device=device)

    def attach(self, copy: CoarseCopy) -> None:
        """Name the coarse copy from which `repair` takes fresh bounds. The copy must be up to date by then."""
        self._copy = copy

    def adopt(self, rows: Tensor, ids: Tensor, bounds: Tensor, unit: float) -> None:
        """Replace the lists of `rows` by a search's, whose bounds count in `unit`s, and settle them."""
        for part in blocks(len(rows), self.k, rows.device):
            scaled = bounds[part].double().clamp(min=0) * unit
            self._settle(rows[part], ids[part, :-1], scaled[:, :-1], scaled[:, -1])

    def adopt_certain(self, rows: Tensor, ids: Tensor, bounds: Tensor) -> None:
        """Replace the lists of `rows` by a `Float64Search`'s, which begin with the nearest neighbour and its cost."""
        held_at = self._place(rows)
        self.candidates.index_copy_(0, held_at, ids[:, :-1])
        self.bounds.index_copy_(0, held_at, bounds[:, :-1].clamp(min=0))
        self.floor[rows] = bounds[:, -1].clamp(min=0)
        self.nearest[rows] = ids[:, 0].long()
        self.cost[rows] = bounds[:, 0]
        self.unsure.index_fill_(0, rows, False)

    def announce(self, kept: Tensor, absorbed: Tensor, cost: Tensor) -> None:
        """Begin a round in which these pairs merge. Call this while the clusters still have their old sizes."""
        self.round += 1
        self._join(kept, absorbed, cost, self.clusters.least_third_size())
        self.owner = self.owner.take(self.owner)

    def repair(self, kept: Tensor, absorbed: Tensor) -> None:
        """Settle the round's new clusters, and every cluster whose nearest neighbour has merged."""
        for part in blocks(len(kept), 2 * self.k, kept.device):
            rows = kept[part]
            ids = torch.cat([self.candidates[rows], self.candidates[absorbed[part]]], 1)
            ids = self.owner.take(ids.long())
            self._settle(rows, ids, self._copy.lower_bounds(rows, ids), self.floor[rows])

        bereft = self._bereft()
        for part in blocks(len(bereft), self.k, kept.device):
            rows = bereft[part]
            ids = self.owner.take(self.candidates[rows].long())
            bounds = self.bounds[rows]
            # The leading candidates may have grown, and the coarse copy shows that for less than a measurement.
            fresh = self._copy.lower_bounds(rows, ids[:, :_REFRESHED])
            bounds[:, :_REFRESHED].clamp_(min=fresh)
            self._settle(rows, ids, bounds, self.floor[rows])

    def _place(self, rows: Tensor) -> Tensor:
        """Return where the lists of `rows` are in `candidates` and `bounds`."""
        return rows

    def _bereft(self) -> Tensor:
        """Return the clusters that did not merge in this round, but whose nearest neighbour did."""
        alive = self.clusters.alive
        merged = self.merged_in == self.round
        return alive[merged.take(self.nearest.take(alive)) & ~merged.take(alive)]

    def _join(self, kept: Tensor, absorbed: Tensor, cost: Tensor, least_size: Tensor) -> None:
        """Mark the pairs as merged, and give each the least cost to a cluster that neither of the two lists.

        The Lance-Williams formula is monotone in the third cluster's size, so one of its ends is lowest.
        """
        size_a = self.clusters.size[kept]
        size_b = self.clusters.size[absorbed]
        floor_a = self.floor[kept]
        floor_b = self.floor[absorbed]
        weighted = (size_a + least_size) * floor_a + (size_b + least_size) * floor_b - least_size * cost
        to_smallest = weighted / (size_a + size_b + least_size)
        to_largest = floor_a + floor_b - cost
        self.floor[kept] = torch.minimum(to_smallest, to_largest) / SLACK
        self.merged_in.index_fill_(0, torch.cat([kept, absorbed]), self.round)
        self.owner[absorbed] = kept

    def _settle(self, rows: Tensor, ids: Tensor, bounds: Tensor, floor: Tensor) -> None:
        """Pick each row's cheapest candidate, and keep its k best. `ids` and `bounds` are (len(rows), k or more)."""
        ids, bounds = self._each_once(rows, ids, bounds)
        measure_rivals(self.clusters, rows, ids, bounds, torch.full_like(floor, math.inf))
        self._store(rows, ids, bounds, floor)

    def _each_once(self, rows: Tensor, ids: Tensor, bounds: Tensor) -> tuple[Tensor, Tensor]:
        """Name the candidates by their owners, and give an infinite bound to repeats and to the row itself.

        Where two candidates have come to share an owner, the one with the lower bound must stand first.
        """
        # One sort by (owner, place) puts the lowest bound first among candidates that now share an owner.
        places = torch.arange(ids.shape[1], device=ids.device)
        keys = (self.owner.take(ids.long()) << 16 | places).sort(dim=1).values
        ids = keys >> 16
        bounds = bounds.gather(1, keys & 0xFFFF)
        unused = ids == rows[:, None]
        unused[:, 1:] |= ids[:, 1:] == ids[:, :-1]
        return ids, bounds.masked_fill_(unused, math.inf)

    def _store(self, rows: Tensor, ids: Tensor, bounds: Tensor, floor: Tensor) -> None:
        """Keep each row's k best candidates. Those that may be the cheapest have been measured."""
        cost, rank = cheapest(bounds, ids ^ rows[:, None])

        bounds, order = bounds.sort(dim=1)
        if bounds.shape[1] > self.k:
            floor = torch.minimum(floor, bounds[:, self.k])
        held_at = self._place(rows)
        self.candidates.index_copy_(0, held_at, ids.gather(1, order[:, : self.k]).int())
        self.bounds.index_copy_(0, held_at, bounds[:, : self.k])
        self.floor[rows] = floor
        self.nearest[rows] = rank ^ rows
        self.cost[rows] = cost
        self.unsure[rows] = ~(cost * SLACK + UNDERFLOW < floor)
