"""The searches, where a cluster must visit every worker to meet all the others."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from lc_ray.cluster.ward.kernels import Kernels
from lc_ray.cluster.ward.lists import SLACK
from lc_ray.cluster.ward.neighbours import Neighbours
from lc_ray.cluster.ward.selection import Found, cheapest, empty_lists, joined_lists, put_first
from lc_ray.cluster.ward.spread.clusters import SpreadClusters, SpreadCopy
from lc_ray.cluster.ward.spread.group import Columns
from lc_ray.cluster.ward.spread.lists import SpreadLists
from lc_ray.cluster.ward.spread.share import ByWorker, Cargo


class SpreadNeighbours(Neighbours):
    """In a search, a block of each worker's rows visits all the others at once, or in the first pass one by one."""

    _clusters: SpreadClusters
    _copy: SpreadCopy

    def __init__(self, lists: SpreadLists, copy: SpreadCopy, kernels: Kernels, settled: bool) -> None:
        assert isinstance(lists.clusters, SpreadClusters)
        self._share = lists.clusters.share
        self._group = self._share.group
        self._meet = kernels.meet
        super().__init__(lists, copy, kernels.search, kernels.float64_search, settled=settled)

    def _search_coarsely(self, rows: Tensor) -> Found:
        """Search at home first, so that a visitor comes with a floor that rules most of its hosts out."""
        by_home = [rows[positions] for positions in self._share.by_home(rows)]
        own = by_home[self._group.rank]
        found = empty_lists(own, self._lists.k, torch.float32)
        if len(own):
            found = self._search(self._copy.own, self._share.place(own), self._clusters.own.alive, self._lists.k)
            found = self._named(found)
        # A kernel writes places into a list. The names that are there already are told from those by their sign.
        ids, bounds = found
        ids.bitwise_not_()
        if len(rows) == len(self._clusters.alive):
            self._meet_by_symmetry(by_home, found)
        else:
            receive = partial(self._receive, self._clusters.own.alive, None)
            for part, (new_ids, new_bounds) in self._visit_all(by_home, self._copy.rows, bounds[:, -1], receive):
                ids[part], bounds[part] = joined_lists((ids[part], bounds[part]), (~new_ids, new_bounds))
        return ids.bitwise_not_(), bounds

    def _meet_by_symmetry(self, by_home: ByWorker, found: Found) -> None:
        """Compare all with all, so that each product serves both the visitor and its host.

        At step s, each worker sends its rows a block at a time to the worker s ranks above it.
        """
        workers = self._group.size
        rank = self._group.rank
        ids, bounds = found
        for step in range(1, workers // 2 + 1):
            visitors = list(by_home)
            hosts = slice(None)
            if 2 * step == workers:
                # Two workers visit each other at this step. Half of the lower one's rows travel, and half receive.
                visitors[:step] = [rows[: len(rows) // 2] for rows in visitors[:step]]
                hosts = slice(len(visitors[rank]) if rank < step else 0, None)
            receive = partial(self._receive, self._clusters.own.alive[hosts], (ids[hosts], bounds[hosts]))
            for part, block in self._share.blocks(visitors):
                nobody = block[rank][:0]
                leaving = [block[rank] if other == (rank + step) % workers else nobody for other in range(workers)]
                coming = [block[other] if other == (rank - step) % workers else nobody for other in range(workers)]
                new_ids, new_bounds = self._share.visit(leaving, coming, self._copy.rows, [bounds[part, -1]], receive)
                ids[part], bounds[part] = joined_lists((ids[part], bounds[part]), (~new_ids, new_bounds))

    def _visit_all(
        self, by_home: ByWorker, cargo: Cargo, limits: Tensor, receive: Callable[[Tensor, Tensor], Columns]
    ) -> Iterator[tuple[slice, Found]]:
        """Send this worker's rows to all the others, each with its limit. Yield each host's lists for each block."""
        others = self._group.size - 1
        for part, block in self._share.blocks(by_home, to_all=True) if others else ():
            own = block[self._group.rank]
            leaving = self._share.for_others([own] * self._group.size)
            luggage = [limits[part].repeat(others)]
            ids, bounds = self._share.visit(leaving, self._share.for_others(block), cargo, luggage, receive)
            for host in range(others):
                answer = slice(host * len(own), (host + 1) * len(own))
                yield part, (ids[answer], bounds[answer])

    def _receive(self, hosts: Tensor, hosts_found: Found | None, places: Tensor, floors: Tensor) -> Columns:
        """List the hosts that are below each visitor's floor. Given the hosts' lists, offer the visitors to them."""
        ids, bounds = empty_lists(places, self._lists.k, torch.float32)
        bounds.copy_(floors[:, None])
        if len(places) and len(hosts):
            self._meet(self._copy.own, places, hosts, (ids, bounds), hosts_found)
        if hosts_found:
            host_ids = hosts_found[0].view(-1)
            fresh = (host_ids >= 0).nonzero()[:, 0]
            host_ids[fresh] = ~self._share.names[host_ids[fresh]].int()
        return self._named((ids, bounds))

    def _search_in_float64(self, rows: Tensor) -> Found:
        by_home = [rows[positions] for positions in self._share.by_home(rows)]
        own = by_home[self._group.rank]
        ceiling = self._lists.cost[own] * SLACK

        def search(places: Tensor, ceiling: Tensor) -> Found:
            if not len(places):
                return empty_lists(places, self._lists.k, torch.float64)
            return self._named(self._float64_search(self._copy.own, places, self._lists.k, ceiling, self._share.names))

        ids, bounds = search(self._share.place(own), ceiling)
        cargo = [*self._clusters.centroids, *self._copy.rows]
        for part, (new_ids, new_bounds) in self._visit_all(by_home, cargo, ceiling, search):
            ranks = torch.stack([ids[part, 0], new_ids[:, 0]], 1) ^ own[part, None]
            _, rank = cheapest(torch.stack([bounds[part, 0], new_bounds[:, 0]], 1), ranks)
            ids[part], bounds[part] = joined_lists((ids[part], bounds[part]), (new_ids, new_bounds))
            put_first(ids[part], rank ^ own[part])
        return ids, bounds

    def _named(self, found: Found) -> Found:
        """Turn the places in a search's lists into names."""
        places, bounds = found
        return self._share.names[places].int(), bounds
