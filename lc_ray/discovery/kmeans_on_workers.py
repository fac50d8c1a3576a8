"""k-means on a layer that is spread over the engine's workers, none of which holds all of it."""

import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from lc_ray.cluster.normalize import Moments, normalized
from lc_ray.devices import clustering_device
from lc_ray.discovery.clustering_plan import ClusteringPlan
from lc_ray.engine.base import Engine
from lc_ray.run.records import Part, Result
from lc_ray.run.tables import read_vectors
from lc_ray.store.folder import Folder

# The shards follow from the data alone, so that the clusters don't depend on the number of workers.
_LEAST_SHARDS = 8
_SHARD_BYTES = 2**30

# Takes how to normalise, and the stored layer's moments. Gives each normalised shard's moments, in order.
_MomentsOfShards = Callable[[str, Moments | None], Iterable[Moments]]


@dataclass(frozen=True)
class _VectorShard:
    """Some occurrences, and the stored parts that hold their vectors."""

    parts: tuple[Part, ...]
    token_ids: np.ndarray  # ascending


# A shard, and which of its occurrences are first words.
_ShardToMeasure = tuple[_VectorShard, np.ndarray]


@dataclass(frozen=True)
class ShardedLayer:
    """A layer's stored vectors, which the workers read in shards. Call `measured` before `kmeans`."""

    folder: Folder
    vectors: Result
    plan: ClusteringPlan
    stored_moments: Moments | None = None  # of the whole layer as it is stored, which standardizing needs

    def measured(self, engine: Engine, is_first_word: np.ndarray) -> tuple["ShardedLayer", Moments]:
        """Measure the layer. Returns it ready to cluster, and the moments of its vectors once they are normalised."""
        shards = self._shards(np.arange(len(is_first_word)))
        items = [(shard, is_first_word[shard.token_ids]) for shard in shards]
        if engine.device.startswith("cuda"):
            with engine.hold(self._load_as_stored, items) as map_shards:
                return self._measured_by(partial(map_shards, _moments_on_gpu))
        return self._measured_by(lambda how, stored: engine.map(partial(self._moments_on_cpu, how, stored), items))

    def kmeans(self, engine: Engine, token_ids: np.ndarray, k: int, seed: int) -> np.ndarray:
        """Cluster the occurrences with these ascending ids, and return the cluster of each."""
        from lc_ray.cluster.sharded import kmeans_over_shards

        shards = self._shards(token_ids)
        sizes = [len(shard.token_ids) for shard in shards]
        with engine.hold(self._load_normalized, shards) as map_shards:
            return kmeans_over_shards(map_shards, sizes, k, seed=seed).labels

    def _measured_by(self, moments_of_shards: _MomentsOfShards) -> tuple["ShardedLayer", Moments]:
        """Add up the shards' moments: first as they are stored, and then as they will be clustered."""
        stored = reduce(operator.add, moments_of_shards("none", None))
        ready = replace(self, stored_moments=stored)
        if self.plan.normalize == "none":
            return ready, stored
        return ready, reduce(operator.add, moments_of_shards(self.plan.normalize, stored))

    def _shards(self, token_ids: np.ndarray) -> list[_VectorShard]:
        """Divide occurrences into shards of nearly equal size."""
        count = max(_LEAST_SHARDS, math.ceil(self.plan.size / _SHARD_BYTES))
        count = min(count, len(token_ids))
        edges = np.arange(count + 1) * len(token_ids) // count
        shards = []
        for start, stop in pairwise(edges):
            ids = token_ids[start:stop]
            shards.append(_VectorShard(self.vectors.covering(ids[0], ids[-1] + 1), ids))
        return shards

    def _read(self, shard: _VectorShard) -> np.ndarray:
        return read_vectors(self.folder, shard.parts)[shard.token_ids - shard.parts[0].start]

    def _moments_on_cpu(self, how: str, stored: Moments | None, item: _ShardToMeasure) -> Moments:
        shard, is_first_word = item
        return Moments.of(normalized(self._read(shard), how, stored), is_first_word)

    def _load_as_stored(self, item: _ShardToMeasure, device: str) -> tuple[Any, np.ndarray]:
        import torch

        shard, is_first_word = item
        return torch.from_numpy(self._read(shard)).to(device), is_first_word

    def _load_normalized(self, shard: _VectorShard, device: str) -> Any:
        from lc_ray.cluster.normalize_on_device import normalized_on

        return normalized_on(clustering_device(device), self._read(shard), self.plan.normalize, self.stored_moments)


def _moments_on_gpu(loaded: tuple[Any, np.ndarray], _: int, how: str, stored: Moments | None) -> Moments:
    from lc_ray.cluster.normalize_on_device import moments_on, normalized_on

    x, is_first_word = loaded
    device = str(x.device)
    return moments_on(device, normalized_on(device, x, how, stored), is_first_word)
