"""k-means on a layer that is spread over the engine's workers, none of which holds all of it."""

import operator
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from lc_ray.cluster.normalize import Moments, normalized
from lc_ray.engine.base import Engine
from lc_ray.pipeline.recipes import Recipe, clustering_device
from lc_ray.store.folder import Folder
from lc_ray.store.records import Part, Result
from lc_ray.store.tables import read_vectors

# The shards follow from the data alone, so that the clusters don't depend on the number of workers.
_LEAST_SHARDS = 8
_SHARD_BYTES = 2**30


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

        def moments(layer: "ShardedLayer", how: str) -> Moments:
            items = [(shard, first[shard.token_ids]) for shard in self._shards(np.arange(len(first)))]
            return reduce(operator.add, engine.map(partial(layer._moments, how), items))

        raw = moments(self, "none")
        layer = replace(self, raw=raw)
        return layer, raw if self.recipe.normalize == "none" else moments(layer, self.recipe.normalize)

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

    def _read(self, shard: _Shard, how: str) -> np.ndarray:
        x = read_vectors(self.folder, shard.parts)[shard.token_ids - shard.parts[0].start]
        return normalized(x, how, self.raw)

    def _moments(self, how: str, item: tuple[_Shard, np.ndarray]) -> Moments:
        return Moments.of(self._read(item[0], how), item[1])

    def _load(self, shard: _Shard, device: str) -> Any:
        import torch

        return torch.from_numpy(self._read(shard, self.recipe.normalize)).to(clustering_device(device))
