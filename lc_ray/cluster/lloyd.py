"""Lloyd's iterations over shards. An array in memory is one shard.

`map_shards(fn, *args)` calls `fn(shard, index, *args)` on every shard and returns the results in order.
The functions given to it keep no state, and take and return only NumPy arrays and numbers.
An engine's `map_shards` also has `total(fn, *args)`, which adds the results up before they travel.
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
    """The result of `kmeans`. No cluster is empty.

    Attributes:
        labels: Each row's cluster, as (n,) int32. Clusters are numbered in the order of their first rows.
        centroids: The clusters' means, as (k, d) float64. Row j is the mean of cluster j.
        inertia: The sum of the squared distances from the rows to their centroids. Lower is tighter.
        backend: The library that moved the centres.

    Examples:
        >>> import lc_ray
        >>> lc_ray.kmeans([[0, 0], [0, 2], [9, 0], [9, 2]], k=2).inertia
        4.0
    """

    labels: np.ndarray
    centroids: np.ndarray
    inertia: float
    backend: str


def one_shard(x: Tensor) -> MapShards:
    """Make the `map_shards` for one tensor in this process."""
    return lambda fn, *args: [fn(x, 0, *args)]


def lloyd(map_shards: MapShards, start: np.ndarray, max_iter: int, rng: np.random.Generator, backend: str) -> KMeans:
    """Move the centres until they rest, at most `max_iter` times, and label the rows by the last of them.

    The shards must hold at least as many different rows as there are centres.
    """
    centres = np.array(start, np.float64)
    moves = 0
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
        centres = means
        moves += 1

    parts, errors = zip(*map_shards(_label, centres, means), strict=True)
    found = np.concatenate(parts)
    labels = number_by_first_member(found)
    old_number = np.empty(len(means), np.int64)
    old_number[labels] = found
    return KMeans(labels, means[old_number], float(sum(errors)), backend)


def totals(map_shards: MapShards, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Add up, in float64, the rows that are nearest to each centre, and return the sums and the counts."""
    if hasattr(map_shards, "total"):
        return map_shards.total(_sum_by_centre, centres)
    sums, counts = zip(*map_shards(_sum_by_centre, centres), strict=True)
    return sum(sums[1:], sums[0]), sum(counts[1:], counts[0])


def draw_rows(map_shards: MapShards, centres: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw up to `count` different rows, with chances in proportion to their squared distance from the nearest centre.

    Each row waits an exponential time at that rate, and the earliest win. Shards first send only times,
    so no more than `count` vectors travel. A row that equals a centre is never drawn.
    """
    entries = map_shards(_earliest_rows, centres, count, int(rng.integers(2**63)))
    times = np.concatenate([shard_times for shard_times, _ in entries])
    rows = np.concatenate([shard_rows for _, shard_rows in entries])
    shards = np.repeat(np.arange(len(entries)), [len(shard_rows) for _, shard_rows in entries])
    winners = np.argsort(times, kind="stable")[:count]
    return np.unique(fetch_rows(map_shards, shards[winners], rows[winners]), axis=0)


def fetch_rows(map_shards: MapShards, shards: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Fetch row `rows[i]` of shard `shards[i]` for each i. The rows come in shard order, as float64."""
    return np.concatenate(map_shards(_take, shards, rows))


def _take(shard: Tensor, index: int, shards: np.ndarray, rows: np.ndarray) -> np.ndarray:
    rows_here = torch.tensor(rows[shards == index], device=shard.device)
    return shard[rows_here].double().cpu().numpy()


def _sum_by_centre(shard: Tensor, index: int, centres: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the sum and the count of this shard's rows that are nearest to each centre."""
    labels = nearest(shard, torch.tensor(centres, device=shard.device))
    sums = torch.zeros(centres.shape, dtype=torch.float64, device=shard.device)
    for part in row_blocks(len(shard), shard.shape[1], shard.device):
        # On a GPU, index_add_ adds in a different order each time.
        if shard.is_cuda:
            sums.index_put_((labels[part],), shard[part].double(), accumulate=True)
        else:
            sums.index_add_(0, labels[part], shard[part].double())
    return sums.cpu().numpy(), torch.bincount(labels, minlength=len(centres)).cpu().numpy()


def _earliest_rows(
    shard: Tensor, index: int, centres: np.ndarray, count: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Draw this shard's waiting times for `draw_rows`, and return the `count` shortest with their row numbers."""
    _, rates = _assign(shard, centres, centres)
    rows = np.flatnonzero(rates)
    times = np.random.default_rng([seed, index]).standard_exponential(len(rows)) / rates[rows]
    earliest = np.argsort(times, kind="stable")[:count]
    return times[earliest], rows[earliest]


def _label(shard: Tensor, index: int, centres: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, float]:
    """Label each row by its nearest centre, and add up the rows' squared distances to their clusters' means."""
    labels, distances = _assign(shard, centres, means)
    return labels, float(distances.sum())


def _assign(shard: Tensor, centres: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find each row's nearest centre, and the row's squared distance to the row of `targets` with that number."""
    labels = nearest(shard, torch.tensor(centres, device=shard.device))
    rows = torch.arange(len(shard), device=shard.device)
    distances = pair_distances(shard, rows, torch.tensor(targets, device=shard.device), labels)
    return labels.int().cpu().numpy(), distances.cpu().numpy()
