"""Searches in float64, for the rows that the 16-bit copy can't settle.

Centroids are rebuilt a block at a time, so these need no copy of their own.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from lc_ray.cluster.ward.blocks import block_size
from lc_ray.cluster.ward.clusters import Clusters
from lc_ray.cluster.ward.coarse import CoarseCopy
from lc_ray.cluster.ward.lists import UNDERFLOW, measure_rivals
from lc_ray.cluster.ward.selection import NO_RANK, Found, empty_lists, exclude_self, keep_lowest, put_first

# As in the coarse copy: the share of a cost given up to make the margin quadratic in the rounding error.
_SHARE = 2.0**-30

# (copy, rows, k, ceiling, names) -> lists like a `Search`'s over all living clusters, but in float64 costs and
# ascending. If any cluster costs at most the row's ceiling, the list begins with the nearest one and its cost.
# Ties go by `names`, which has the name of each id, or is None where the ids are the names.
Float64Search = Callable[[CoarseCopy, Tensor, int, Tensor, Tensor | None], Found]


def float64_search(copy: CoarseCopy, rows: Tensor, k: int, ceiling: Tensor, names: Tensor | None) -> Found:
    """Do a `Float64Search` in plain torch."""
    return search_by_products(copy.clusters, rows, k, ceiling, names)


def search_by_products(
    clusters: Clusters,
    rows: Tensor,
    k: int,
    ceiling: Tensor,
    names: Tensor | None,
    last_resort: Callable[[Tensor, int, Tensor, Tensor | None], Found] | None = None,
) -> Found:
    """Do a `Float64Search` by products. The rows that those can't settle go to `last_resort`, or else are measured."""
    ids, bounds = precise_search(clusters, rows, k)
    ceiling = measure_rivals(clusters, rows, ids[:, :-1], bounds[:, :-1], ceiling)
    ranks = _named(ids[:, :-1].long(), names) ^ _named(rows, names)[:, None]
    by_rank = ranks.argsort(dim=1)
    bounds[:, :-1], order = bounds.gather(1, by_rank).sort(dim=1, stable=True)
    ids[:, :-1] = ids.gather(1, by_rank.gather(1, order))

    unsure = (bounds[:, -1] <= ceiling + UNDERFLOW).nonzero()[:, 0]
    if len(unsure):
        search = last_resort or partial(exhaustive_search, clusters)
        ids[unsure], bounds[unsure] = search(rows[unsure], k, ceiling[unsure], names)
    return ids, bounds


def precise_search(clusters: Clusters, rows: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Do a `Search` over all clusters, with float64 bounds that need no scaling."""
    ids, bounds = empty_lists(rows, k, torch.float64)
    for part, columns, block in _lower_bounds(clusters, rows):
        keep_lowest(ids[part], bounds[part], columns, block)
    return ids, bounds


def exhaustive_search(clusters: Clusters, rows: Tensor, k: int, ceiling: Tensor, names: Tensor | None) -> Found:
    """Do a `Float64Search` by measuring every pair that the products leave within its row's ceiling."""
    ids, bounds = empty_lists(rows, k, torch.float64)
    nearest = rows.clone()
    for part, columns, block in _lower_bounds(clusters, rows):
        own = rows[part]
        i, j = ((block <= ceiling[part, None]) & (block < math.inf)).nonzero().T
        block[i, j] = clusters.costs(own[i], columns[j])
        # The nearest so far competes in one more column.
        rivals = torch.cat([nearest[part, None], columns.expand(len(own), -1)], 1)
        costs = torch.cat([bounds[part, :1], block], 1)
        ranks = _named(rivals, names) ^ _named(own, names)[:, None]
        winner = ranks.masked_fill_(costs != costs.amin(1, keepdim=True), NO_RANK).argmin(1, keepdim=True)
        nearest[part] = rivals.gather(1, winner)[:, 0]
        keep_lowest(ids[part], bounds[part], columns, block)
    put_first(ids, nearest)
    return ids, bounds


def _named(ids: Tensor, names: Tensor | None) -> Tensor:
    return ids if names is None else names[ids]


def _lower_bounds(clusters: Clusters, rows: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """Yield (slice of rows, column ids, bounds), with infinity for a cluster against itself."""
    if not len(clusters.alive):  # one worker's share may have run out
        return
    d = clusters.x.shape[1]
    size = block_size(rows.device) * (4 if rows.device.type == "cpu" else 1)
    height = max(1, min(len(rows), math.isqrt(size), size // d))
    for start in range(0, len(rows), height):
        part = slice(start, start + height)
        own = rows[part]
        left, left_base = _points(clusters, own)
        for columns in clusters.alive.split(max(1, size // max(height, d))):
            right, right_base = _points(clusters, columns)
            # Neither autocast nor the TF32 settings touch float64.
            block = torch.addmm(right_base, left, right.T, alpha=-2).add_(left_base[:, None])
            block.div_(_inverse_mass(clusters, own)[:, None] + _inverse_mass(clusters, columns))
            exclude_self(block, own, columns)
            yield part, columns, block


def _inverse_mass(clusters: Clusters, ids: Tensor) -> Tensor:
    """Return each cluster's term of a bound's denominator, raised so that the bound gives up its share."""
    return (clusters.mass[ids] * (1 - _SHARE)).reciprocal_()


def _points(clusters: Clusters, ids: Tensor) -> tuple[Tensor, Tensor]:
    """Return the centred centroids, and the term that each adds to a bound."""
    points, error = clusters.centred(ids)
    product_error = (points.shape[1] + 16) * 2.0**-51
    squares = points.norm(dim=1).square() + clusters.variance[ids]
    base = squares * (1 - product_error) - error.square() * (2 / _SHARE)
    return points, base - 2.0**-1000  # for underflow
