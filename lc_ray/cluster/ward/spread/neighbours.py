"""The searches, where a cluster must visit every worker to meet all the others."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from lc_ray.cluster.ward.kernels import Kernels
from lc_ray.cluster.ward.neighbours import Neighbours
from lc_ray.cluster.ward.precise import NO_RANK, cheapest, exhaustive_search, precise_search
from lc_ray.cluster.ward.selection import Found, empty_lists, joined_lists
from lc_ray.cluster.ward.spread.clusters import SpreadClusters, SpreadCopy
from lc_ray.cluster.ward.spread.group import Columns
from lc_ray.cluster.ward.spread.lists import SpreadLists


class SpreadNeighbours(Neighbours):
    """At step s of a search, each worker sends its rows a block at a time to the worker s ranks above it."""

    _clusters: SpreadClusters
    _copy: SpreadCopy

    def __init__(self, lists: SpreadLists, copy: SpreadCopy, kernels: Kernels, settled: bool) -> None:
        assert isinstance(lists.clusters, SpreadClusters)
        self._share = lists.clusters.share
        self._group = self._share.group
        self._meet = kernels.meet
        super().__init__(lists, copy, kernels.search, settled)

    def _search_coarsely(self, rows: Tensor) -> Found:
        """Search at home first, so that a visitor comes with a floor that rules most of its hosts out."""
        own = self._share.mine(rows)
        found = empty_lists(own, self._lists.k, torch.float32)
        if len(own):
            found = self._search(self._copy.own, self._share.place(own), self._clusters.own.alive, self._lists.k)
            found = self._named(found)
        # A kernel writes places into a list. The names that are there already are told from those by their sign.
        found[0].bitwise_not_()
        if len(rows) == len(self._clusters.alive):
            self._meet_by_symmetry(own, found)
        else:
            for step in range(1, self._group.size):
                self._visit(step, own, found, partial(self._receive, self._clusters.own.alive, None))
        found[0].bitwise_not_()
        return found

    def _meet_by_symmetry(self, own: Tensor, found: Found) -> None:
        """Compare all with all, so that each product serves both the visitor and its host."""
        workers = self._group.size
        for step in range(1, workers // 2 + 1):
            visitors = slice(None)
            hosts = slice(None)
            if 2 * step == workers and self._group.rank < step:
                # Two workers visit each other at this step. Half of the lower one's rows travel, and half receive.
                visitors = slice(len(own) // 2)
                hosts = slice(len(own) // 2, None)
            receive = partial(self._receive, self._clusters.own.alive[hosts], (found[0][hosts], found[1][hosts]))
            self._visit(step, own[visitors], (found[0][visitors], found[1][visitors]), receive)

    def _visit(self, step: int, rows: Tensor, found: Found, receive: Callable[..., Columns]) -> None:
        """Send rows to the worker `step` ranks above, and fold what they find there into their lists, in place."""
        ids, bounds = found
        for part, hosts in self._blocks(step, rows):
            new_ids, new_bounds = self._group.ask(hosts, [rows[part], bounds[part, -1]], receive)
            ids[part], bounds[part] = joined_lists((ids[part], bounds[part]), (~new_ids, new_bounds))

    def _receive(self, hosts: Tensor, hosts_found: Found | None, names: Tensor, floors: Tensor) -> Columns:
        """List the hosts that are below each visitor's floor. Given the hosts' lists, offer the visitors to them."""
        places = self._share.invite(names, self._copy.rows)
        ids, bounds = empty_lists(places, self._lists.k, torch.float32)
        bounds.copy_(floors[:, None])
        if len(places) and len(hosts):
            self._meet(self._copy.own, places, hosts, (ids, bounds), hosts_found)
        if hosts_found:
            host_ids = hosts_found[0].view(-1)
            fresh = (host_ids >= 0).nonzero()[:, 0]
            host_ids[fresh] = ~self._share.names[host_ids[fresh]].int()
        return self._named((ids, bounds))

    def _search_precisely(self, rows: Tensor) -> Found:
        own = self._share.mine(rows)
        ids, bounds = empty_lists(own, self._lists.k, torch.float64)

        def receive(names: Tensor) -> Columns:
            places = self._share.invite(names, self._clusters.centroids)
            return self._named(precise_search(self._clusters.own, places, self._lists.k))

        for step in range(self._group.size):
            for part, hosts in self._blocks(step, own):
                new_ids, new_bounds = self._group.ask(hosts, [own[part]], receive)
                ids[part], bounds[part] = joined_lists((ids[part], bounds[part]), (new_ids, new_bounds))
        return ids, bounds

    def _search_exhaustively(self, rows: Tensor, ceiling: Tensor) -> tuple[Tensor, Tensor]:
        is_mine = self._share.holds(rows)
        own = rows[is_mine]
        ceiling = ceiling[is_mine]
        best = torch.full_like(ceiling, math.inf)
        rank = torch.full_like(own, NO_RANK)

        def receive(names: Tensor, ceilings: Tensor) -> Columns:
            places = self._share.invite(names, self._clusters.centroids)
            return exhaustive_search(self._clusters.own, places, ceilings, self._share.names)

        for step in range(self._group.size):
            for part, hosts in self._blocks(step, own):
                nearest, cost = self._group.ask(hosts, [own[part], ceiling[part]], receive)
                costs = torch.stack([best[part], cost], 1)
                ranks = torch.stack([rank[part], nearest ^ own[part]], 1)
                best[part], rank[part] = cheapest(costs, ranks)
        positions = is_mine.nonzero()[:, 0]
        known_to_all = partial(self._share.known_to_all, positions, length=len(rows))
        return known_to_all(rank ^ own), known_to_all(best)

    def _blocks(self, step: int, rows: Tensor) -> Iterator[tuple[slice, Tensor]]:
        """Yield the blocks in which rows travel at one step, each with the rank that its rows go to."""
        host = (self._group.rank + step) % self._group.size
        for part in self._group.in_step(len(rows), self._share.guests):
            yield part, torch.full_like(rows[part], host)

    def _named(self, found: Found) -> Found:
        """Turn the places in a search's lists into names."""
        places, bounds = found
        return self._share.names[places].int(), bounds
