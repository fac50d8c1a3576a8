"""Searches in float64, for the rows that the 16-bit copy can't settle.

Centroids are rebuilt a block at a time, so these need no copy of their own.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from lc_ray.cluster.ward.blocks import block_size
from lc_ray.cluster.ward.clusters import Clusters
from lc_ray.cluster.ward.selection import empty_lists, exclude_self, keep_lowest

# As in the coarse copy: the share of a cost given up to make the margin quadratic in the rounding error.
_SHARE = 2.0**-30
NO_RANK = 2**62


def precise_search(clusters: Clusters, rows: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Do a `Search` over all clusters, with float64 bounds that need no scaling."""
    ids, bounds = empty_lists(rows, k, torch.float64)
    for part, columns, block in _lower_bounds(clusters, rows):
        keep_lowest(ids[part], bounds[part], columns, block)
    return ids, bounds


def exhaustive_search(
    clusters: Clusters, rows: Tensor, ceiling: Tensor, names: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Find each row's nearest cluster and its cost, by measuring every pair that may be below the row's `ceiling`.

    If the clusters go by their places on one worker, give the `names` of those places, which decide ties.
    """

    def name(ids: Tensor) -> Tensor:
        return ids if names is None else names[ids]

    best = torch.full_like(ceiling, math.inf)
    rank = torch.full_like(rows, NO_RANK)
    for part, columns, block in _lower_bounds(clusters, rows):
        own = rows[part]
        i, j = (block <= ceiling[part, None]).nonzero().T
        block.fill_(math.inf)
        block[i, j] = clusters.costs(own[i], columns[j])
        block_best, block_rank = cheapest(block, name(own)[:, None] ^ name(columns))
        costs = torch.stack([best[part], block_best], 1)
        ranks = torch.stack([rank[part], block_rank], 1)
        best[part], rank[part] = cheapest(costs, ranks)
    return rank ^ name(rows), best


def cheapest(costs: Tensor, ranks: Tensor) -> tuple[Tensor, Tensor]:
    """Return the lowest cost of each row, and the lowest rank among the places that have it.

    This is the tie rule. A pair's rank is the XOR of its ids: both sides agree on it, and where many
    clusters tie they pair off in one round, while "lowest id" would send them all to the same one.
    """
    best = costs.amin(1)
    return best, ranks.masked_fill(costs != best[:, None], NO_RANK).amin(1)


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
            block = (left @ right.T).mul_(-2).add_(right_base).add_(left_base[:, None])
            block.div_(clusters.mass[own, None].reciprocal() + clusters.mass[columns].reciprocal())
            block.mul_(1 - _SHARE)
            exclude_self(block, own, columns)
            yield part, columns, block


def _points(clusters: Clusters, ids: Tensor) -> tuple[Tensor, Tensor]:
    """Return the centred centroids, and the term that each adds to a bound."""
    points, error = clusters.centred(ids)
    product_error = (points.shape[1] + 16) * 2.0**-51
    squares = points.norm(dim=1).square() + clusters.variance[ids]
    base = squares * (1 - product_error) - error.square() * (2 / _SHARE)
    return points, base - 2.0**-1000  # for underflow
