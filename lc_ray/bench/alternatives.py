"""What people use in place of exact Ward for many vectors. Each function gives every row one of about `k` clusters."""

from collections.abc import Callable

import numpy as np

_SAMPLE = 16_000
_ROWS_AT_ONCE = 4096


def approximate(x: np.ndarray, k: int) -> np.ndarray:
    """Cut lc-ray's approximate tree."""
    import torch

    from lc_ray.cluster.tree import cut, distinct_points
    from lc_ray.cluster.ward.cells import approximate_in_memory

    tree, _ = approximate_in_memory(x, None, torch.device("cpu"))
    return cut(tree, min(k, distinct_points(tree)))


def ward_on_a_sample(x: np.ndarray, k: int) -> np.ndarray:
    """Cluster the first rows, which are a random sample, by lc-ray's exact Ward. The rest take the nearest mean."""
    from lc_ray.cluster.methods import cluster

    labels = np.full(len(x), -1)
    size = max(_SAMPLE, 2 * k)
    labels[:size] = cluster(x[:size], k, device="cpu").labels
    return _with_the_rest_assigned(x, labels)


def birch(x: np.ndarray, k: int) -> np.ndarray:
    """Run scikit-learn's BIRCH, which ends with Ward on its leaves.

    Its default threshold suits no vectors of ours, so that is taken from the clusters that k-means++ starts with.
    """
    from sklearn.cluster import Birch, kmeans_plusplus
    from sklearn.metrics import pairwise_distances_argmin_min

    x = x.astype(np.float32)
    sample = x[: max(_ROWS_AT_ONCE, 2 * k)]
    centres, _ = kmeans_plusplus(sample, k, random_state=0, n_local_trials=1)
    _, distances = pairwise_distances_argmin_min(x[-_ROWS_AT_ONCE:], centres)
    return Birch(threshold=float(np.sqrt(np.mean(distances**2))) * 0.6, n_clusters=k).fit_predict(x)


def mini_batch(x: np.ndarray, k: int) -> np.ndarray:
    """Run scikit-learn's mini-batch k-means."""
    from sklearn.cluster import MiniBatchKMeans

    return MiniBatchKMeans(k, batch_size=_ROWS_AT_ONCE, random_state=0).fit_predict(x.astype(np.float32))


def faiss_kmeans(x: np.ndarray, k: int) -> np.ndarray:
    """Run faiss's k-means with its defaults: 25 steps, on at most 256 rows for each cluster."""
    import faiss

    x = x.astype(np.float32)
    kmeans = faiss.Kmeans(x.shape[1], k, seed=1)
    kmeans.train(x)
    return kmeans.index.search(x, 1)[1][:, 0]


def genie(x: np.ndarray, k: int) -> np.ndarray:
    """Run genieclust's hierarchical clustering, which aims at balanced clusters and not at a low error."""
    import genieclust

    return genieclust.Genie(k).fit_predict(x.astype(np.float32))


def evoc_clusters(x: np.ndarray, k: int) -> np.ndarray:
    """Run EVoC, which finds dense clusters by cosine. The rows that it calls noise take the nearest mean."""
    import evoc

    return _with_the_rest_assigned(x, evoc.EVoC(approx_n_clusters=k, random_state=0).fit_predict(x.astype(np.float32)))


def _with_the_rest_assigned(x: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Give each row whose label is negative the cluster with the nearest mean."""
    from scipy import sparse

    known = np.flatnonzero(labels >= 0)
    members = sparse.csr_array((np.ones(len(known), np.float32), (labels[known], np.arange(len(known)))))
    means = members @ x[known].astype(np.float32) / members.sum(1)[:, None]
    half_squares = (means**2).sum(1) / 2
    for rows in np.array_split(np.flatnonzero(labels < 0), len(x) // _ROWS_AT_ONCE + 1):
        labels[rows] = (half_squares - x[rows].astype(np.float32) @ means.T).argmin(1)
    return labels


# Each has the library that it needs.
ALTERNATIVES: dict[str, tuple[Callable[[np.ndarray, int], np.ndarray], str]] = {
    "approximate": (approximate, "torch"),
    "sample": (ward_on_a_sample, "torch"),
    "birch": (birch, "sklearn"),
    "mini-batch": (mini_batch, "sklearn"),
    "faiss": (faiss_kmeans, "faiss"),
    "genieclust": (genie, "genieclust"),
    "evoc": (evoc_clusters, "evoc"),
}
