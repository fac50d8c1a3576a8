"""Where a layer's concepts lie: their centroids, and a map of those. Both are kept in the run once they are made."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from lc_ray.run.stage import Stage
from lc_ray.run.stored import Stored
from lc_ray.run.tables import read_concepts

VERSION = 1


@dataclass(frozen=True)
class Geometry:
    """In the space that was clustered: x, or x at length 1, divided by `scale`."""

    centroids: np.ndarray
    scale: np.ndarray
    unit: bool

    def nearest(self, concept: int, count: int) -> list[int]:
        order = np.argsort(np.square(self.centroids - self.centroids[concept]).sum(1), kind="stable")
        return order[order != concept][:count].tolist()

    def assign(self, x: np.ndarray) -> np.ndarray:
        """Each row's nearest centroid."""
        origin = self.centroids.mean(0)
        x, centroids = (_unit(x) if self.unit else x) / self.scale - origin, self.centroids - origin
        return (x @ centroids.T - np.square(centroids).sum(1) / 2).argmax(1)


def geometry(stored: Stored, layer: int) -> Geometry:
    how = stored.state.settings["normalize"]

    def make() -> np.ndarray:
        labels = read_concepts(stored.folder, stored[f"concepts/{layer}"].tables["concepts"])
        sizes, width = np.bincount(labels), stored.model.width
        sums, squares = np.zeros((len(sizes), width)), np.zeros(width)
        for part in stored[f"vectors/{layer}"].parts:
            x = stored.folder.get_vectors(part.file).astype(np.float64 if how == "standardize" else np.float32)
            x, rows = _unit(x) if how == "l2" else x, np.arange(len(x))
            sums += csr_array((np.ones(len(x), x.dtype), (labels[part.start + rows], rows)), (len(sizes), len(x))) @ x
            squares += np.square(x).sum(0) if how == "standardize" else 0
        mean = sums.sum(0) / len(labels)
        variance = squares / len(labels) - mean**2  # below 0 unless the squares were summed
        scale = np.sqrt(np.where(variance > 1e-13 * mean**2, variance, 1))
        return np.vstack([sums / sizes[:, None] / scale, scale])

    rows = _kept(stored, layer, "centroids", make)
    return Geometry(rows[:-1], rows[-1], how == "l2")


def concept_map(stored: Stored, layer: int, centroids: np.ndarray) -> np.ndarray:
    """(K, 2) in the unit square, by t-SNE: near concepts stay near, and long distances mean little."""

    def make() -> np.ndarray:
        from sklearn.manifold import TSNE

        k = len(centroids)
        if k < 4 or centroids.shape[1] < 2 or not np.ptp(centroids, axis=0).any():
            turns = np.arange(k) * 2 * np.pi / k
            return 0.5 + 0.3 * np.stack([np.cos(turns), np.sin(turns)], 1)
        places = TSNE(perplexity=min(20, (k - 1) / 3), max_iter=500, random_state=0).fit_transform(centroids)
        return (places - places.min(0)) / np.maximum(np.ptp(places, axis=0), 1e-9)

    return _kept(stored, layer, "map", make)


def _kept(stored: Stored, layer: int, stage: str, make: Callable[[], np.ndarray]) -> np.ndarray:
    inputs = {"vectors": stored.vectors(layer).digest, "concepts": stored[f"concepts/{layer}"].digest}
    slot = Stage(stage, VERSION).slot(stored.folder, None, normalize=stored.state.settings["normalize"], **inputs)
    if result := slot.finished():
        column = stored.folder.get_table(result.tables[stage])["vector"].combine_chunks()
        return column.flatten().to_numpy().reshape(len(column), -1)
    rows = make().astype(np.float32)
    with suppress(OSError):  # a run that can only be read costs this work each time
        slot.publish(
            tables={stage: pa.table({"vector": pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])})}
        )
    return rows


def _unit(x: np.ndarray) -> np.ndarray:
    return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-30)
