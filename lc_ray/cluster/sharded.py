"""k-means where no process holds all the vectors."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from lc_ray.cluster.checks import check_magnitude, whole_number
from lc_ray.cluster.distances import nearest
from lc_ray.cluster.lloyd import KMeans, MapShards, draw_rows, fetch_rows, lloyd
from lc_ray.cluster.seeding import kmeans_plus_plus
from lc_ray.cluster.ward.inputs import largest_magnitude
from lc_ray.errors import InputError

# k-means|| draws about k candidates in each round. A small k gets more, since they cost little.
_ROUNDS = 5
_LEAST_DRAWN = 64


def kmeans_over_shards(
    map_shards: MapShards, sizes: Sequence[int], k: int, *, seed: int, max_iter: int = 100
) -> KMeans:
    """Cluster the rows of all shards, starting from k-means|| and a weighted k-means++.

    The caller holds the labels, about 5k candidates, and k sums. Unless `map_shards` has a `total`, it gets
    those sums from every shard.

    Args:
        map_shards: `map_shards(fn, *args)` calls `fn(shard, index, *args)` on each shard, a (rows, d)
            float tensor, and returns the results in shard order. `fn` is picklable and keeps no state.
        sizes: The number of rows in each shard.
        k: The number of clusters. With fewer different rows than this, each is a cluster.
        seed: The same seed and shards give the same result.
        max_iter: The most times that the centres move.

    Returns:
        The clustering, with labels in shard order.
    """
    k = whole_number("k", k, 1)
    max_iter = whole_number("max_iter", max_iter, 1)
    rng = np.random.default_rng(whole_number("seed", seed, 0))
    _check_shards(map_shards, sizes)

    # The first candidate is any row, each as likely as another.
    shard = rng.choice(len(sizes), 1, p=np.divide(sizes, sum(sizes)))
    candidates = fetch_rows(map_shards, shard, rng.integers(sizes[shard[0]], size=1))
    rounds = 0
    # Equal rows count once, so a round may bring far fewer than it drew.
    while rounds < _ROUNDS or len(candidates) < k:
        drawn = draw_rows(map_shards, candidates, max(k, _LEAST_DRAWN), rng)
        if not len(drawn):
            break
        candidates = np.concatenate([candidates, drawn])
        rounds += 1
    weights = np.sum(map_shards(_count_by_centre, candidates), axis=0)
    start = kmeans_plus_plus(torch.from_numpy(candidates), k, rng, torch.from_numpy(weights))
    return lloyd(map_shards, start, max_iter, rng, "torch")


def _check_shards(map_shards: MapShards, sizes: Sequence[int]) -> None:
    """Raise InputError unless the shards have the stated sizes, one width, and values that float32 can square."""
    if not sum(sizes):
        raise InputError("The shards hold no vectors.")
    shapes, magnitudes = zip(*map_shards(_describe), strict=True)
    if len(shapes) != len(sizes):
        raise InputError(f"sizes lists {len(sizes)} shards, but there are {len(shapes)}.")
    for index, (shape, size) in enumerate(zip(shapes, sizes, strict=True)):
        if shape != (size, shapes[0][1]):
            raise InputError(f"Shard {index} has shape {shape}, but {(size, shapes[0][1])} was expected.")
    check_magnitude(max(magnitudes))


def _describe(shard: Tensor, index: int) -> tuple[tuple[int, ...], float]:
    """Check one shard, and return its shape and its largest absolute value."""
    if shard.ndim != 2 or not shard.shape[1] or not shard.is_floating_point():
        raise InputError(f"Shard {index} must be (rows, d) floats, not {tuple(shard.shape)} {shard.dtype}.")
    try:
        return tuple(shard.shape), largest_magnitude(shard) if len(shard) else 0.0
    except InputError as error:
        raise InputError(f"Shard {index}: {error}") from None


def _count_by_centre(shard: Tensor, index: int, centres: np.ndarray) -> np.ndarray:
    labels = nearest(shard, torch.tensor(centres, device=shard.device))
    return torch.bincount(labels, minlength=len(centres)).cpu().numpy()
