"""What the probes predict: a layer's clusters and its first two principal components."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import pairwise_distances, silhouette_score

from lc_ray.cluster.checks import prepare
from lc_ray.cluster.kmeans import kmeans_up_to
from lc_ray.cluster.pca import pca

CLUSTERS, COMPONENTS = {"k2": 2, "k5": 5}, ("pc1", "pc2")
STARTS, SAMPLE, EXAMPLES = 10, 8000, 5


@dataclass(frozen=True)
class Features:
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
    own = x[drawn].astype(np.float32)
    apart = pairwise_distances(own - own.mean(0))
    fits, silhouettes = {}, {}
    for k in range(2, most_k + 1):
        if k < len(drawn) and len((fit := kmeans_up_to(sample, k, backend, seed, STARTS)).centroids) == k:
            fits[k], silhouettes[k] = fit, float(silhouette_score(apart, fit.labels, metric="precomputed"))
        advance(1)
    best_k = max(silhouettes, key=silhouettes.__getitem__, default=1)

    found = pca(vectors, 2, backend=pca_backend, device=device)
    columns, examples = dict(zip(COMPONENTS, found.scores.T.astype(np.float32), strict=True)), {}
    for name in COMPONENTS:
        order = np.argsort(columns[name], kind="stable")
        examples[name] = [order[:EXAMPLES].tolist(), order[::-1][:EXAMPLES].tolist()]
    whole = fits if sample is vectors else {}
    for name, k in (CLUSTERS | {"best": best_k}).items():
        fit = whole[k] = whole.get(k) or kmeans_up_to(vectors, k, backend, seed, STARTS)
        columns[name], centres = fit.labels.astype(np.int32), fit.centroids.astype(np.float32)
        blocks = np.array_split(np.arange(len(x)), len(x) // 4096 + 1)
        order = np.argsort(
            np.concatenate([np.square(x[b] - centres[fit.labels[b]]).sum(1) for b in blocks]), kind="stable"
        )
        examples[name] = [order[fit.labels[order] == n][:EXAMPLES].tolist() for n in range(len(centres))]
    return Features(columns, silhouettes, best_k, found.variance_ratio.tolist(), examples)
