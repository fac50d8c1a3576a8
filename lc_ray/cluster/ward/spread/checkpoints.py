"""Saving the work between two rounds, so that any number of workers can go on from there.

A checkpoint has the merges so far, and the lists of the living clusters. It has no centroids: making the merges again
gives the same bits, and takes less time than reading them would.
"""

import math
import time
from typing import Protocol

import torch
from torch import Tensor

from lc_ray.cluster.ward.merges import MergeLog
from lc_ray.cluster.ward.spread.clusters import SpreadClusters
from lc_ray.cluster.ward.spread.group import Group
from lc_ray.cluster.ward.spread.lists import SpreadLists

# One worker's part of a checkpoint, on the CPU.
Piece = dict[str, Tensor]
_MERGES = ("round", "kept", "absorbed", "merge_cost", "merged_size")
_LISTS = ("name", "candidates", "bounds", "floor", "nearest", "cost")
# Between two checkpoints, work goes on for at least this many times as long as the first of them took.
_WORK_FOR_A_SAVE = 30


class Checkpoints(Protocol):
    """Where the workers keep their last checkpoint."""

    @property
    def least_seconds(self) -> float:
        """The least time between two checkpoints. With 0, one is saved before every round."""

    def write(self, rounds: int, number: int, piece: Piece) -> None:
        """Store one worker's piece of the checkpoint after so many rounds."""

    def commit(self, rounds: int, pieces: int) -> None:
        """Make this checkpoint the last one. All its pieces are stored by now."""

    def piece_count(self) -> int:
        """Count the pieces of the last checkpoint. There are 0 if there is none."""

    def read(self, number: int) -> Piece:
        """Read one piece of the last checkpoint."""


class Saver:
    """Saves a checkpoint whenever one is due."""

    def __init__(self, checkpoints: Checkpoints, clusters: SpreadClusters, lists: SpreadLists, log: MergeLog) -> None:
        self._checkpoints = checkpoints
        self._clusters = clusters
        self._lists = lists
        self._log = log
        self._due = time.monotonic() + checkpoints.least_seconds

    def between_rounds(self) -> None:
        """Save a checkpoint if any worker's clock says that it is time."""
        group = self._clusters.share.group
        began = time.monotonic()
        if not group.largest(int(began >= self._due)):
            return
        rounds = len(self._log.rounds)
        self._checkpoints.write(rounds, group.rank, self._piece())
        # No worker gets past this call before all have written.
        group.largest(0)
        if group.rank == 0:
            self._checkpoints.commit(rounds, group.size)
        now = time.monotonic()
        least = self._checkpoints.least_seconds
        self._due = now + max(least, (now - began) * _WORK_FOR_A_SAVE) if least else now

    def _piece(self) -> Piece:
        share = self._clusters.share
        lists = self._lists
        # Each worker takes every so-manyth merge of each round.
        own = slice(share.group.rank, None, share.group.size)
        rounds = [
            [torch.full_like(merges[0][own], number), *(column[own] for column in merges)]
            for number, merges in enumerate(self._log.rounds)
        ]
        merges = [torch.cat(column) for column in zip(*rounds, strict=True)]
        places = self._clusters.own.alive
        names = share.names[places]
        # Candidates are saved as the living clusters that they are now part of.
        candidates = lists.owner.int()[lists.candidates[places]]
        listed = [names, candidates, lists.bounds[places], lists.floor[names], lists.nearest[names], lists.cost[names]]
        return {name: column.cpu() for name, column in zip(_MERGES + _LISTS, merges + listed, strict=True)}


def resume(checkpoints: Checkpoints, clusters: SpreadClusters, log: MergeLog) -> SpreadLists | None:
    """Bring the clusters and the log up to the last checkpoint, and return its lists. Without one, return None."""
    share = clusters.share
    group = share.group
    pieces = group.largest(checkpoints.piece_count())
    if not pieces:
        return None
    lists = None
    merges = []
    for turn in range(math.ceil(pieces / group.size)):
        piece = _read_or_empty(checkpoints, turn * group.size + group.rank, pieces, group)
        merges.append(group.gather(*(piece[name] for name in _MERGES)))
        lists = lists or SpreadLists(clusters, piece["candidates"].shape[1])
        names, candidates, bounds, *found = group.send(share.home(piece["name"]), *(piece[name] for name in _LISTS))
        lists.candidates[share.place(names)] = candidates
        lists.bounds[share.place(names)] = bounds
        lists.floor[names], lists.nearest[names], lists.cost[names] = found
        lists.tell_all(names, counts=None)
    _merge_again([torch.cat(column) for column in zip(*merges, strict=True)], clusters, log)
    return lists


def _read_or_empty(checkpoints: Checkpoints, number: int, pieces: int, group: Group) -> Piece:
    """Read a piece onto this worker's device. A number past the last gives a piece with no rows."""
    rows = slice(None) if number < pieces else slice(0)
    return {name: column[rows].to(group.device) for name, column in checkpoints.read(number % pieces).items()}


def _merge_again(merges: list[Tensor], clusters: SpreadClusters, log: MergeLog) -> None:
    """Make the saved merges again, round by round and in the order of their kept clusters."""
    round_of_merge, kept = merges[:2]
    order = (round_of_merge * len(clusters.size) + kept).argsort()
    # Round 0 joined the equal rows, which has been done again already.
    for positions in order.split(torch.bincount(round_of_merge).tolist())[1:]:
        kept, absorbed, cost, size = (column[positions] for column in merges[1:])
        clusters.merge(kept, absorbed)
        log.rounds.append((kept, absorbed, cost, size))
