"""The contenders of `bench cluster`. Each imports only its own library, so that its memory is its own."""

import time
from collections.abc import Callable

import numpy as np

from lc_ray.bench.harness import Row

OURS = ("ward", "torch")
CONTENDERS = [
    OURS,
    *(("ward", peer) for peer in ("fastcluster", "fastcluster-vector", "scipy", "sklearn")),
    *(("kmeans", backend) for backend in ("torch", "sklearn", "faiss", "cuml")),
    *(("single", backend) for backend in ("sklearn", "cuml")),
]
# Bytes for each of n² pairs: half a float64 matrix, which SciPy copies once.
QUADRATIC = {("ward", "fastcluster"): 4, ("ward", "scipy"): 8, ("ward", "sklearn"): 8}
_REPEAT_UNDER_SECONDS = 20


def timed(method: str, backend: str, k: int, device: str, vectors: str, labels: str) -> Row:
    """From an array in RAM to labels in RAM. A quick contender runs again, to show it warm."""
    x, work = np.load(vectors), _clusterer(method, backend, k, device)
    times: list[float] = []
    while len(times) < 3 and sum(times) < _REPEAT_UNDER_SECONDS:
        began = time.perf_counter()
        found = work(x)
        times.append(time.perf_counter() - began)
    np.save(labels, found)
    return {"seconds": min(times), "first_seconds": times[0], "calls": len(times)}


def _clusterer(method: str, backend: str, k: int, device: str) -> Callable[[np.ndarray], np.ndarray]:
    if method != "ward" or backend == "torch":
        from lc_ray.cluster.methods import cluster

        return lambda x: cluster(x, k, method=method, backend=backend, device=device).labels
    if backend == "sklearn":
        from sklearn.cluster import AgglomerativeClustering

        return lambda x: AgglomerativeClustering(k).fit_predict(x.astype(np.float64))
    from scipy.cluster.hierarchy import fcluster, linkage

    if backend != "scipy":
        import fastcluster

        linkage = fastcluster.linkage if backend == "fastcluster" else fastcluster.linkage_vector
    return lambda x: fcluster(linkage(x.astype(np.float64), "ward"), k, "maxclust") - 1
