"""What the probes predict: a layer's clusters and its first two principal components."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lc_ray.cluster.checks import prepare
from lc_ray.cluster.kmeans import kmeans_up_to
from lc_ray.cluster.pca import pca
from lc_ray.point_of_view.k_search import DistanceTable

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
    """Find a layer's clusters, and its components with `pca_backend`.

    The search for the best k, whose silhouettes are quadratic, takes a sample and runs on the CPU. All else takes
    every vector.
    """
    vectors, backend = prepare(x, "kmeans", "torch", device)
    drawn = np.sort(np.random.default_rng(seed).permutation(len(x))[:SAMPLE])
    table = DistanceTable(x[drawn].astype(np.float32))
    labels_of_sample = table.search(most_k, seed, STARTS, advance)
    silhouettes = table.silhouettes(labels_of_sample)
    best_k = max(silhouettes, key=silhouettes.__getitem__, default=1)

    found = pca(vectors, 2, backend=pca_backend, device=device)
    columns = dict(zip(COMPONENTS, found.scores.T.astype(np.float32), strict=True))
    examples = {}
    for name in COMPONENTS:
        order = np.argsort(columns[name], kind="stable")
        examples[name] = [order[:EXAMPLES].tolist(), order[::-1][:EXAMPLES].tolist()]
    labels_of_all = labels_of_sample if len(x) <= SAMPLE else {}
    for name, k in (CLUSTERS | {"best": best_k}).items():
        if k not in labels_of_all:
            labels_of_all[k] = kmeans_up_to(vectors, k, backend, seed, STARTS).labels
        columns[name] = labels_of_all[k].astype(np.int32)
        examples[name] = _most_central(x, labels_of_all[k])
    return Features(columns, silhouettes, best_k, found.variance_ratio.tolist(), examples)


def _most_central(x: np.ndarray, labels: np.ndarray) -> list[list[int]]:
    """List, for each cluster, the instances nearest to its centre."""
    clusters = range(labels.max() + 1)
    means = [x.mean(0, np.float64, where=(labels == cluster)[:, None]) for cluster in clusters]
    centres = np.array(means, np.float32)
    blocks = np.array_split(np.arange(len(x)), len(x) // 4096 + 1)
    distances = np.concatenate([np.square(x[rows] - centres[labels[rows]]).sum(1) for rows in blocks])
    order = np.argsort(distances, kind="stable")
    return [order[labels[order] == cluster][:EXAMPLES].tolist() for cluster in clusters]
