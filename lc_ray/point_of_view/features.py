"""What the probes predict: a layer's clusters and its first two principal components."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import pairwise_distances, silhouette_score

from lc_ray.cluster.checks import prepare
from lc_ray.cluster.kmeans import KMeans, kmeans_up_to
from lc_ray.cluster.pca import pca

CLUSTERS = {"k2": 2, "k5": 5}
COMPONENTS = ("pc1", "pc2")
STARTS = 10
SAMPLE = 8000
EXAMPLES = 5


@dataclass(frozen=True)
class Features:
    """One layer's structure. `variance` is each component's share of the total."""

    columns: dict[str, np.ndarray]  # pc1, pc2, k2, k5 and best, by instance
    silhouettes: dict[int, float]
    best_k: int
    variance: list[float]
    examples: dict[str, list[list[int]]]  # for each cluster, those nearest its centre; for a component, each end


def features(
    x: np.ndarray, most_k: int, seed: int, device: str, advance: Callable[[int], None], pca_backend: str = "auto"
) -> Features:
    """Find a layer's clusters, always with torch, and its components, with `pca_backend`.

    The search for the best k, whose silhouettes are quadratic, takes a sample. All else takes every vector.
    """
    vectors, backend = prepare(x, "kmeans", "torch", device)
    drawn = np.sort(np.random.default_rng(seed).permutation(len(x))[:SAMPLE])
    sample = vectors if len(x) <= SAMPLE else vectors[drawn]
    on_host = x[drawn].astype(np.float32)
    distances = pairwise_distances(on_host - on_host.mean(0))
    fits = {}
    silhouettes = {}
    for k in range(2, most_k + 1):
        if k < len(drawn):
            fit = kmeans_up_to(sample, k, backend, seed, STARTS)
            if len(fit.centroids) == k:  # there may be fewer different vectors than k
                fits[k] = fit
                silhouettes[k] = float(silhouette_score(distances, fit.labels, metric="precomputed"))
        advance(1)
    best_k = max(silhouettes, key=silhouettes.__getitem__, default=1)

    found = pca(vectors, 2, backend=pca_backend, device=device)
    columns = dict(zip(COMPONENTS, found.scores.T.astype(np.float32), strict=True))
    examples = {}
    for name in COMPONENTS:
        order = np.argsort(columns[name], kind="stable")
        examples[name] = [order[:EXAMPLES].tolist(), order[::-1][:EXAMPLES].tolist()]
    fits_of_all = fits if sample is vectors else {}
    for name, k in (CLUSTERS | {"best": best_k}).items():
        if k not in fits_of_all:
            fits_of_all[k] = kmeans_up_to(vectors, k, backend, seed, STARTS)
        columns[name] = fits_of_all[k].labels.astype(np.int32)
        examples[name] = _most_central(x, fits_of_all[k])
    return Features(columns, silhouettes, best_k, found.variance_ratio.tolist(), examples)


def _most_central(x: np.ndarray, fit: KMeans) -> list[list[int]]:
    """List, for each cluster, the instances nearest to its centre."""
    centres = fit.centroids.astype(np.float32)
    blocks = np.array_split(np.arange(len(x)), len(x) // 4096 + 1)
    distances = np.concatenate([np.square(x[rows] - centres[fit.labels[rows]]).sum(1) for rows in blocks])
    order = np.argsort(distances, kind="stable")
    return [order[fit.labels[order] == cluster][:EXAMPLES].tolist() for cluster in range(len(centres))]
