"""k-means on a layer that is spread over the engine's workers, none of which holds all of it."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from lc_ray.cluster.normalize import Moments, normalized
from lc_ray.devices import clustering_device
from lc_ray.discovery.clustering_plan import Recipe
from lc_ray.engine.base import Engine
from lc_ray.run.records import Part, Result
from lc_ray.run.tables import read_vectors
from lc_ray.store.folder import Folder

# The shards follow from the data alone, so that the clusters don't depend on the number of workers.
_LEAST_SHARDS = 8
_SHARD_BYTES = 2**30

# Takes how to rescale, and the stored layer's moments. Gives each rescaled shard's moments, in order.
_MomentsOfShards = Callable[[str, Moments | None], Iterable[Moments]]


@dataclass(frozen=True)
class _Shard:
    parts: tuple[Part, ...]
    token_ids: np.ndarray  # ascending


@dataclass(frozen=True)
class ShardedLayer:
    folder: Folder
    vectors: Result
    recipe: Recipe
    raw: Moments | None = None  # needed before standardizing

    def measured(self, engine: Engine, first: np.ndarray) -> tuple["ShardedLayer", Moments]:
        """The layer ready to cluster, and the moments of what will be clustered."""
        shards = self._shards(np.arange(len(first)))
        items = [(shard, first[shard.token_ids]) for shard in shards]
        if engine.device.startswith("cuda"):
            with engine.hold(self._load_unscaled, items) as map_shards:
                return self._measured_by(lambda how, raw: map_shards(_moments_on_gpu, how, raw))
        return self._measured_by(lambda how, raw: engine.map(partial(self._moments, how, raw), items))

    def _measured_by(self, of_shards: _MomentsOfShards) -> tuple["ShardedLayer", Moments]:
        """Add up the shards' moments: first as they are stored, and then as they will be clustered."""
        raw = reduce(operator.add, of_shards("none", None))
        how = self.recipe.normalize
        return replace(self, raw=raw), raw if how == "none" else reduce(operator.add, of_shards(how, raw))

    def kmeans(self, engine: Engine, token_ids: np.ndarray, k: int, seed: int) -> np.ndarray:
        """A label for each of these occurrences."""
        from lc_ray.cluster.sharded import kmeans_over_shards

        shards = self._shards(token_ids)
        with engine.hold(self._load, shards) as map_shards:
            return kmeans_over_shards(map_shards, [len(s.token_ids) for s in shards], k, seed=seed).labels

    def _shards(self, token_ids: np.ndarray) -> list[_Shard]:
        count = min(len(token_ids), max(_LEAST_SHARDS, -(-self.recipe.size // _SHARD_BYTES)))
        spans = (token_ids[a:b] for a, b in pairwise(np.arange(count + 1) * len(token_ids) // count))
        return [_Shard(self.vectors.covering(ids[0], ids[-1] + 1), ids) for ids in spans]

    def _read(self, shard: _Shard) -> np.ndarray:
        return read_vectors(self.folder, shard.parts)[shard.token_ids - shard.parts[0].start]

    def _moments(self, how: str, raw: Moments | None, item: tuple[_Shard, np.ndarray]) -> Moments:
        shard, first = item
        return Moments.of(normalized(self._read(shard), how, raw), first)

    def _load_unscaled(self, item: tuple[_Shard, np.ndarray], device: str) -> tuple[Any, np.ndarray]:
        import torch

        shard, first = item
        return torch.from_numpy(self._read(shard)).to(device), first

    def _load(self, shard: _Shard, device: str) -> Any:
        from lc_ray.cluster.normalize_on_device import normalized_on

        return normalized_on(clustering_device(device), self._read(shard), self.recipe.normalize, self.raw)


def _moments_on_gpu(loaded: tuple[Any, np.ndarray], _: int, how: str, raw: Moments | None) -> Moments:
    from lc_ray.cluster.normalize_on_device import moments_on, normalized_on

    x, first = loaded
    device = str(x.device)
    return moments_on(device, normalized_on(device, x, how, raw), first)
