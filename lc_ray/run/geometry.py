"""Where a layer's concepts lie: their centroids, and a map of those. Both are kept in the run once they are made."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from lc_ray.run.catalogue import CENTROIDS, MAP
from lc_ray.run.stage import Stage
from lc_ray.run.stored import Stored
from lc_ray.run.tables import read_concepts


@dataclass(frozen=True)
class Geometry:
    """A layer's centroids in the space that was clustered.

    A vector is brought into that space by scaling it to length 1 if `unit`, and then dividing it by `scale`.
    """

    centroids: np.ndarray  # (K, width)
    scale: np.ndarray  # (width,)
    unit: bool

    def nearest(self, concept: int, count: int) -> list[int]:
        """List the `count` other concepts whose centroids are nearest to a concept's, the nearest first."""
        squared_distances = np.square(self.centroids - self.centroids[concept]).sum(1)
        order = np.argsort(squared_distances, kind="stable")
        return order[order != concept][:count].tolist()


def geometry(stored: Stored, layer: int) -> Geometry:
    """Find the centroids of a layer's concepts."""
    rows = _stored_or_made(stored, layer, CENTROIDS, lambda: _centroids_and_scale(stored, layer))
    return Geometry(centroids=rows[:-1], scale=rows[-1], unit=stored.normalize(layer) == "l2")


def concept_map(stored: Stored, layer: int, centroids: np.ndarray) -> np.ndarray:
    """Place a layer's concepts in the unit square, as (K, 2). Near concepts stay near; long distances mean little."""
    return _stored_or_made(stored, layer, MAP, lambda: _lay_out(centroids))


def _centroids_and_scale(stored: Stored, layer: int) -> np.ndarray:
    """Compute (K + 1, width): a row for each centroid, and last each dimension's scale. One part is read at a time."""
    normalize = stored.normalize(layer)
    assignment = read_concepts(stored.folder, stored[f"concepts/{layer}"].tables["concepts"])
    sizes = np.bincount(assignment)
    sums = np.zeros((len(sizes), stored.width))
    squares = np.zeros(stored.width)
    for part in stored[f"vectors/{layer}"].parts:
        x = stored.folder.get_vectors(part.file).astype(np.float64 if normalize == "standardize" else np.float32)
        if normalize == "l2":
            x = _to_unit_length(x)
        rows = np.arange(len(x))
        membership = csr_array((np.ones(len(x), x.dtype), (assignment[part.start + rows], rows)), (len(sizes), len(x)))
        sums += membership @ x
        if normalize == "standardize":
            squares += np.square(x).sum(0)
    mean = sums.sum(0) / len(assignment)
    # Unless the squares were summed this is at most 0, which gives a scale of 1.
    variance = squares / len(assignment) - mean**2
    scale = np.sqrt(np.where(variance > 1e-13 * mean**2, variance, 1))
    return np.vstack([sums / sizes[:, None] / scale, scale])


def _lay_out(centroids: np.ndarray) -> np.ndarray:
    """Place centroids by t-SNE, or on a circle where they are too few or too alike for that."""
    from sklearn.manifold import TSNE

    k = len(centroids)
    if k < 4 or centroids.shape[1] < 2 or not np.ptp(centroids, axis=0).any():
        angles = np.arange(k) * 2 * np.pi / k
        return 0.5 + 0.3 * np.stack([np.cos(angles), np.sin(angles)], 1)
    places = TSNE(perplexity=min(20, (k - 1) / 3), max_iter=500, random_state=0).fit_transform(centroids)
    return (places - places.min(0)) / np.maximum(np.ptp(places, axis=0), 1e-9)


def _stored_or_made(stored: Stored, layer: int, stage: Stage, make: Callable[[], np.ndarray]) -> np.ndarray:
    """Read a stage's float32 matrix for a layer's present concepts, or else make it and store it."""
    slot = stage.slot(
        stored.folder,
        None,
        vectors=stored.vectors(layer).digest,
        concepts=stored[f"concepts/{layer}"].digest,
        normalize=stored.normalize(layer),
    )
    result = slot.finished()
    if result:
        column = stored.folder.get_table(result.tables[stage.name])["vector"].combine_chunks()
        return column.flatten().to_numpy().reshape(len(column), -1)
    rows = make().astype(np.float32)
    table = pa.table({"vector": pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])})
    # A run that can only be read costs this work each time.
    slot.offer({stage.name: table})
    return rows


def _to_unit_length(x: np.ndarray) -> np.ndarray:
    return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-30)
