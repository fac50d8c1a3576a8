"""Lloyd's iterations over shards. An array in memory is one shard.

`map_shards(fn, *args)` calls `fn(shard, index, *args)` on every shard and returns the results in order.
The functions given to it keep no state, and take and return only NumPy arrays and numbers.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lc_ray.cluster.distances import nearest, pair_distances, row_blocks
from lc_ray.cluster.tree import number_by_first_member

MapShards = Callable[..., list[Any]]


@dataclass(frozen=True, eq=False)
class KMeans:
    """A k-means clustering. No cluster is empty.

    Attributes:
        labels: (n,) int32, numbered in the order of each cluster's first row.
        centroids: (k, d) float64; row j is the mean of cluster j.
        inertia: The sum of squared distances from the rows to their centroids.
        backend: The library that made it.
    """

    labels: np.ndarray
    centroids: np.ndarray
    inertia: float
    backend: str


def one_shard(x: Tensor) -> MapShards:
    """The `map_shards` of a tensor in this process."""
    return lambda fn, *args: [fn(x, 0, *args)]


def lloyd(map_shards: MapShards, start: np.ndarray, max_iter: int, rng: np.random.Generator, backend: str) -> KMeans:
    """Move the centres until they rest, at most `max_iter` times, and label the rows by the last of them.

    The shards must hold at least as many different rows as there are centres.
    """
    centres, moves = np.array(start, np.float64), 0
    while True:
        sums, counts = totals(map_shards, centres)
        empty = np.flatnonzero(counts == 0)
        if len(empty):
            # Each new centre sits on a row that had none, so the error falls and this can't go on for ever.
            rows = draw_rows(map_shards, centres[counts > 0], len(empty), rng)
            if not len(rows):
                raise ValueError(f"{len(centres)} centres need as many different rows.")
            centres[empty[: len(rows)]] = rows
            continue
        means = sums / counts[:, None]
        if moves == max_iter or np.array_equal(means, centres):
            break
        centres, moves = means, moves + 1

    parts, errors = zip(*map_shards(_label, centres, means), strict=True)
    found = np.concatenate(parts)
    labels = number_by_first_member(found)
    source = np.empty(len(means), np.int64)
    source[labels] = found
    return KMeans(labels, means[source], float(sum(errors)), backend)


def totals(map_shards: MapShards, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The float64 sum and the count of the rows nearest to each centre."""
    sums, counts = np.zeros_like(centres), np.zeros(len(centres), np.int64)
    for present, shard_sums, shard_counts in map_shards(_sum_by_centre, centres):
        sums[present] += shard_sums
        counts[present] += shard_counts
    return sums, counts


def draw_rows(map_shards: MapShards, centres: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `count` different rows that are not centres, drawn by their squared distance from the nearest.

    Each row waits an exponential time at that rate, and the earliest win. Shards first send only times,
    so no more than `count` vectors travel.
    """
    entries = map_shards(_earliest_rows, centres, count, int(rng.integers(2**63)))
    times, rows = (np.concatenate(column) for column in zip(*entries, strict=True))
    shards = np.repeat(np.arange(len(entries)), [len(shard_rows) for _, shard_rows in entries])
    winners = np.argsort(times, kind="stable")[:count]
    return np.unique(fetch_rows(map_shards, shards[winners], rows[winners]), axis=0)


def fetch_rows(map_shards: MapShards, shards: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Row `rows[i]` of shard `shards[i]` for each i, in shard order, as float64."""
    return np.concatenate(map_shards(_take, shards, rows))


def _take(shard: Tensor, index: int, shards: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return shard[torch.tensor(rows[shards == index], device=shard.device)].double().cpu().numpy()


def _sum_by_centre(shard: Tensor, index: int, centres: np.ndarray) -> tuple[np.ndarray, ...]:
    labels = nearest(shard, torch.tensor(centres, device=shard.device))
    sums = torch.zeros(centres.shape, dtype=torch.float64, device=shard.device)
    for part in row_blocks(len(shard), shard.shape[1], shard.device):
        if shard.is_cuda:  # there index_add_ adds in a different order each time
            sums.index_put_((labels[part],), shard[part].double(), accumulate=True)
        else:
            sums.index_add_(0, labels[part], shard[part].double())
    counts = torch.bincount(labels, minlength=len(centres)).cpu().numpy()
    present = np.flatnonzero(counts)
    return present, sums.cpu().numpy()[present], counts[present]


def _earliest_rows(
    shard: Tensor, index: int, centres: np.ndarray, count: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    rates = _assign(shard, centres, centres)[1]
    rows = np.flatnonzero(rates)
    times = np.random.default_rng([seed, index]).standard_exponential(len(rows)) / rates[rows]
    earliest = np.argsort(times, kind="stable")[:count]
    return times[earliest], rows[earliest]


def _label(shard: Tensor, index: int, centres: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, float]:
    labels, distances = _assign(shard, centres, means)
    return labels, float(distances.sum())


def _assign(shard: Tensor, centres: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest centre, and its squared distance to the row of `targets` with that number."""
    labels = nearest(shard, torch.tensor(centres, device=shard.device))
    rows = torch.arange(len(shard), device=shard.device)
    distances = pair_distances(shard, rows, torch.tensor(targets, device=shard.device), labels)
    return labels.int().cpu().numpy(), distances.cpu().numpy()
