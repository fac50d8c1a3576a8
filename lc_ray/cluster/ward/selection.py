"""Picking each row's lowest bounds from a block of them, on any device and without waiting for it."""

import math

import torch
from torch import Tensor

# Columns are sifted in groups of this many, because a minimum costs far less than a selection.
GROUP_SIZE = 8
# A search's (ids, bounds), as `Search` in coarse.py describes them.
Found = tuple[Tensor, Tensor]
NO_RANK = 2**62


def cheapest(costs: Tensor, ranks: Tensor) -> tuple[Tensor, Tensor]:
    """Return the lowest cost of each row, and the lowest rank among the places that have it.

    This is the tie rule. A pair's rank is the XOR of its ids: both sides agree on it, and where many
    clusters tie they pair off in one round, while "lowest id" would send them all to the same one.
    """
    best = costs.amin(1)
    return best, ranks.masked_fill(costs != best[:, None], NO_RANK).amin(1)


def put_first(ids: Tensor, nearest: Tensor) -> None:
    """Bring the winner of a tie to the front of each ascending list, in place.

    If a list has no room for the winner, its floor is tied too, and so covers the candidate that gives way.
    """
    listed = ids[:, :-1]
    listed.copy_(torch.where(listed == nearest[:, None], listed[:, :1], listed))
    listed[:, 0] = nearest


def empty_lists(rows: Tensor, k: int, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Return the (ids, bounds) of a search that has seen nothing yet."""
    ids = rows.int()[:, None].repeat(1, k + 1)
    return ids, torch.full_like(ids, math.inf, dtype=dtype)


def joined_lists(first: Found, second: Found) -> Found:
    """Join the lists that the same rows got from two sets of columns. The bounds ascend, up to the floor."""
    places = first[0].shape[1]
    ids = torch.cat([first[0][:, :-1], second[0][:, :-1]], 1)
    bounds = torch.cat([first[1][:, :-1], second[1][:, :-1]], 1)
    bounds, order = bounds.topk(places, largest=False)
    floor = torch.minimum(first[1][:, -1:], second[1][:, -1:])
    return ids.gather(1, order), bounds.clamp_(max=floor)


def exclude_self(block: Tensor, rows: Tensor, columns: Tensor) -> None:
    """Set the bound of a cluster against itself to infinity, in place. `columns` must ascend."""
    place = torch.searchsorted(columns, rows.contiguous()).clamp_(max=len(columns) - 1)[:, None]
    is_self = columns.take(place) == rows[:, None]
    block.scatter_(1, place, block.gather(1, place).masked_fill_(is_self, math.inf))


def keep_lowest(ids: Tensor, bounds: Tensor, columns: Tensor, block: Tensor) -> None:
    """Fold a block of bounds, (rows, columns), into the running lists in place."""
    count = ids.shape[1]
    places = _shortlist(block, count)
    lowest, order = torch.cat([bounds, block.gather(1, places)], 1).topk(count, largest=False)
    # An index below `count` points into the old list, and any other into the shortlist.
    old_ids = ids.gather(1, order.clamp(max=count - 1))
    new_ids = columns.take(places.gather(1, (order - count).clamp_(min=0))).int()
    ids.copy_(torch.where(order < count, old_ids, new_ids))
    bounds.copy_(lowest)


def _shortlist(block: Tensor, count: int) -> Tensor:
    """Return some places in each row, among which are its `count` lowest values.

    The `count` groups with the lowest minima hold that many values which no value of another group is below.
    """
    height, width = block.shape
    groups = width // GROUP_SIZE
    every_place = torch.arange(width, device=block.device)
    if groups <= 2 * count:
        return every_place.expand(height, width)
    # Group g has the columns g, g + groups, g + 2 groups and so on. The few that are left over are always listed.
    grouped = groups * GROUP_SIZE
    if block.is_contiguous():
        minima = block[:, :grouped].unflatten(1, (GROUP_SIZE, groups)).amin(1)
    else:
        # A transposed block is read in the order of its memory, which is several times faster.
        minima = block.T[:grouped].unflatten(0, (GROUP_SIZE, groups)).amin(0).T
    best_groups = minima.topk(count, largest=False, sorted=False).indices
    members = best_groups[:, None, :] + every_place[:grouped:groups, None]
    return torch.cat([members.flatten(1), every_place[grouped:].expand(height, -1)], 1)
