"""The lists of candidates, with one launch for each step and no wait for the device."""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from lc_ray.cluster.ward import lists
from lc_ray.cluster.ward.clusters import Clusters
from lc_ray.cluster.ward.gpu.centroids import squared_distance
from lc_ray.cluster.ward.gpu.launching import for_each

_SLACK = tl.constexpr(lists.SLACK)
_UNDERFLOW = tl.constexpr(lists.UNDERFLOW)
_INFINITY = tl.constexpr(math.inf)
_NO_ID = tl.constexpr(2**31 - 1)


class GpuLists(lists.Lists):
    """Lists whose length k is a power of two."""

    def __init__(self, clusters: Clusters, k: int) -> None:
        super().__init__(clusters, k)
        # For each cluster that merged in this round, the one that it took in.
        self._partner = torch.empty_like(self.nearest)

    def adopt(self, rows: Tensor, ids: Tensor, bounds: Tensor, unit: float) -> None:
        """Take a search's lists and settle them, in one launch."""
        # A tensor, because Triton would round an argument to float32.
        exact_unit = torch.full((1,), unit, dtype=torch.float64, device=rows.device)
        found = rows.contiguous(), ids, bounds, exact_unit
        for_each(adopt_lists, len(rows), *found, *self._state(), WIDTH=self.clusters.x.shape[1], K=self.k)

    def repair(self, kept: Tensor, absorbed: Tensor) -> None:
        """Settle the new clusters and those that lost their neighbour, in one launch."""
        alive = self.clusters.alive
        merges = self.round, self.merged_in, self._partner, self.owner
        for_each(repair_lists, len(alive), alive, *merges, *self._state(), WIDTH=self.clusters.x.shape[1], K=self.k)

    def _join(self, kept: Tensor, absorbed: Tensor, cost: Tensor, least_size: Tensor) -> None:
        merges = self.round, self.merged_in, self._partner, self.owner
        for_each(join_lists, len(kept), kept, absorbed, cost, least_size, *merges, self.clusters.size, self.floor)

    def _state(self) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
        """Return the two groups of arrays that `_settle` reads and writes."""
        clusters = self.clusters
        centroids = clusters.x, clusters.offsets, clusters.slot, clusters.mass, clusters.variance
        return centroids, (self.candidates, self.bounds, self.floor, self.nearest, self.cost, self.unsure)


@triton.jit(do_not_specialize=["count", "this_round"])
def join_lists(
    count, kept, absorbed, costs, least_size, this_round, merged_in, partner, owner, size, floors, ROWS: tl.constexpr
):
    """Do `Lists._join`."""
    pair = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    real = pair < count
    a = tl.load(kept + pair, real, 0)
    b = tl.load(absorbed + pair, real, 0)
    cost = tl.load(costs + pair, real, 0.0)
    least = tl.load(least_size)
    size_a = tl.load(size + a)
    size_b = tl.load(size + b)
    floor_a = tl.load(floors + a)
    floor_b = tl.load(floors + b)
    weighted = (size_a + least) * floor_a + (size_b + least) * floor_b - least * cost
    to_smallest = weighted / (size_a + size_b + least)
    to_largest = floor_a + floor_b - cost
    tl.store(floors + a, tl.minimum(to_smallest, to_largest) / _SLACK, real)
    tl.store(merged_in + a, this_round, real)
    tl.store(merged_in + b, this_round, real)
    tl.store(partner + a, b, real)
    tl.store(owner + b, a, real)


@triton.jit(do_not_specialize=["count"])
def adopt_lists(
    count,
    rows,
    found_ids,
    found_bounds,
    unit,
    centroids,
    state,
    WIDTH: tl.constexpr,
    K: tl.constexpr,
    ROWS: tl.constexpr,
):
    """Do `Lists.adopt`."""
    index = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    real = index < count
    row = tl.load(rows + index, real, 0)
    start = index * (K + 1)
    places = start[:, None] + tl.arange(0, K)[None, :]
    ids = tl.load(found_ids + places, real[:, None], 0)
    bounds = tl.maximum(tl.load(found_bounds + places, real[:, None], 0.0).to(tl.float64), 0.0) * tl.load(unit)
    floor = tl.maximum(tl.load(found_bounds + start + K, real, 0.0).to(tl.float64), 0.0) * tl.load(unit)
    _settle(row, real, ids, bounds, floor, centroids, state, WIDTH, K, ROWS)


@triton.jit(do_not_specialize=["count", "this_round"])
def repair_lists(
    count,
    alive,
    this_round,
    merged_in,
    partner,
    owner,
    centroids,
    state,
    WIDTH: tl.constexpr,
    K: tl.constexpr,
    ROWS: tl.constexpr,
):
    """Do `Lists.repair`. Every living cluster looks whether it needs it, so the host need not count them."""
    candidates, stored_bounds, floors, nearest, _, _ = state
    index = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    real = index < count
    row = tl.load(alive + index, real, 0)
    # A cluster that merged through a cycle of ties may not have chosen its partner, hence both tests.
    merged = real & (tl.load(merged_in + row) == this_round)
    bereft = real & (tl.load(merged_in + tl.load(nearest + row)) == this_round)
    needed = merged | bereft
    if tl.max(needed.to(tl.int32), 0) > 0:
        # The first K places hold the cluster's own list, and the others that of the partner that it took in.
        place = tl.arange(0, 2 * K)[None, :]
        source = tl.where(place < K, row[:, None], tl.load(partner + row, merged, 0)[:, None])
        listed = merged[:, None] | (needed[:, None] & (place < K))
        at = source * K + place % K
        ids = tl.load(owner + tl.load(candidates + at, listed, 0)).to(tl.int32)
        # A bound of zero has every candidate of a new cluster measured.
        bounds = tl.where(merged[:, None], 0.0, tl.load(stored_bounds + at, listed, _INFINITY))
        _settle(row, needed, ids, bounds, tl.load(floors + row), centroids, state, WIDTH, K, ROWS)


@triton.jit
def _lowest(ids, bounds):
    """Return each row's lowest bound, and a candidate that has it."""
    lowest = tl.min(bounds, 1)
    return lowest, tl.min(tl.where(bounds == lowest[:, None], ids, _NO_ID), 1)


@triton.jit
def _settle(
    row, needed, ids, bounds, floor, centroids, state, WIDTH: tl.constexpr, K: tl.constexpr, ROWS: tl.constexpr
):
    """Do `Lists._settle` for the rows that are `needed`. `ids` are living clusters, and may repeat."""
    x, offsets, slot, mass, variance = centroids
    candidates, stored_bounds, floors, nearest, costs, unsure = state
    name = row.to(tl.int32)
    own_mass = tl.load(mass + row)
    own_variance = tl.load(variance + row)
    bounds = tl.where(needed[:, None] & (ids != name[:, None]), bounds, _INFINITY)

    # Measure candidates from the lowest bound up, until no other can be as cheap as the best so far.
    best_cost = tl.full((ROWS,), _INFINITY, tl.float64)
    best = name
    unmeasured = bounds
    bound, other = _lowest(ids, unmeasured)
    rival = bound < _INFINITY
    while tl.max(rival.to(tl.int32), 0) > 0:
        other_mass = tl.load(mass + other)
        distance = squared_distance(x, offsets, slot, row, other.to(tl.int64), WIDTH, ROWS)
        squares = distance + (own_variance + tl.load(variance + other))
        cost = squares * (own_mass * other_mass / (own_mass + other_mass))
        wins_tie = (cost == best_cost) & ((other ^ name) < (best ^ name))
        better = rival & ((cost < best_cost) | wins_tie)
        best_cost = tl.where(better, cost, best_cost)
        best = tl.where(better, other, best)
        measured = rival[:, None] & (ids == other[:, None])
        bounds = tl.where(measured, cost[:, None], bounds)
        unmeasured = tl.where(measured, _INFINITY, unmeasured)
        bound, other = _lowest(ids, unmeasured)
        rival = (bound < _INFINITY) & (bound <= best_cost * _SLACK)

    # Keep the K different candidates with the lowest bounds. The floor comes down to the next.
    place = tl.arange(0, K)[None, :]
    kept_ids = tl.broadcast_to(name[:, None], (ROWS, K))
    kept_bounds = tl.full((ROWS, K), _INFINITY, tl.float64)
    for rank in range(K):
        bound, other = _lowest(ids, bounds)
        here = (place == rank) & (bound < _INFINITY)[:, None]
        kept_ids = tl.where(here, other[:, None], kept_ids)
        kept_bounds = tl.where(here, bound[:, None], kept_bounds)
        bounds = tl.where(ids == other[:, None], _INFINITY, bounds)
    floor = tl.minimum(floor, tl.min(bounds, 1))

    tl.store(candidates + row[:, None] * K + place, kept_ids, needed[:, None])
    tl.store(stored_bounds + row[:, None] * K + place, kept_bounds, needed[:, None])
    tl.store(floors + row, floor, needed)
    tl.store(nearest + row, best.to(tl.int64), needed)
    tl.store(costs + row, best_cost, needed)
    tl.store(unsure + row, ~(best_cost * _SLACK + _UNDERFLOW < floor), needed)
