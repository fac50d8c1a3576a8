"""The contenders of `bench cluster`. Each imports only its own library, so that its memory is its own."""

import time
from collections.abc import Callable

import numpy as np

from lc_ray.bench.alternatives import ALTERNATIVES
from lc_ray.bench.harness import Row

OURS = ("ward", "torch")
# Our Ward on the CPU without compiled kernels, as Apple and ARM machines run it.
PORTABLE = ("ward", "portable")
CONTENDERS = [
    OURS,
    PORTABLE,
    *(("ward", peer) for peer in ("fastcluster", "fastcluster-product", "fastcluster-vector", "scipy", "sklearn")),
    *(("kmeans", backend) for backend in ("torch", "sklearn", "faiss", "cuml")),
    *(("single", backend) for backend in ("sklearn", "cuml")),
]
# Bytes for each of n² pairs: half a float64 matrix, which SciPy copies once.
QUADRATIC = {
    ("ward", "fastcluster"): 4,
    ("ward", "fastcluster-product"): 4,
    ("ward", "scipy"): 8,
    ("ward", "sklearn"): 8,
}
# This stands in a contender for the method of one of the `ALTERNATIVES`.
OTHER = "other"
_REPEAT_UNDER_SECONDS = 20
_PRODUCT_ROWS = 1024


def timed(method: str, backend: str, k: int, device: str, vectors: str, labels: str) -> Row:
    """Time a contender from an array in RAM to labels in RAM. A quick one runs again, to show it warm."""
    x = np.load(vectors)
    work = _clusterer(method, backend, k, device)
    times: list[float] = []
    while len(times) < 3 and sum(times) < _REPEAT_UNDER_SECONDS:
        began = time.perf_counter()
        found = work(x)
        times.append(time.perf_counter() - began)
    np.save(labels, found)
    return {"seconds": min(times), "first_seconds": times[0], "calls": len(times)}


def _clusterer(method: str, backend: str, k: int, device: str) -> Callable[[np.ndarray], np.ndarray]:
    if method == OTHER:
        return lambda x: ALTERNATIVES[backend][0](x, k)
    if (method, backend) == PORTABLE:
        return _portable_ward(k)
    if method != "ward" or backend == "torch":
        from lc_ray.cluster.methods import cluster

        return lambda x: cluster(x, k, method=method, backend=backend, device=device).labels
    if backend == "sklearn":
        from sklearn.cluster import AgglomerativeClustering

        return lambda x: AgglomerativeClustering(k).fit_predict(x.astype(np.float64))
    from scipy.cluster.hierarchy import fcluster, linkage

    if backend != "scipy":
        import fastcluster

        if backend == "fastcluster-product":
            return lambda x: (
                fcluster(fastcluster.linkage(_distances(x), "ward", preserve_input=False), k, "maxclust") - 1
            )
        linkage = fastcluster.linkage if backend == "fastcluster" else fastcluster.linkage_vector
    return lambda x: fcluster(linkage(x.astype(np.float64), "ward"), k, "maxclust") - 1


def _distances(x: np.ndarray) -> np.ndarray:
    """Compute the condensed distances by matrix products in float64, each pair once, on all the cores."""
    x = x - x.mean(0, dtype=np.float64)
    n = len(x)
    squares = np.einsum("ij,ij->i", x, x)
    condensed = np.empty(n * (n - 1) // 2)
    filled = 0
    for start in range(0, n, _PRODUCT_ROWS):
        block = (-2 * x[start : start + _PRODUCT_ROWS]) @ x[start:].T
        for row, products in enumerate(block, start):
            own = condensed[filled : filled + n - row - 1]
            np.add(products[row - start + 1 :], squares[row + 1 :], out=own)
            own += squares[row]
            np.sqrt(np.maximum(own, 0, out=own), out=own)
            filled += len(own)
    return condensed


def _portable_ward(k: int) -> Callable[[np.ndarray], np.ndarray]:
    import torch

    from lc_ray.cluster.tree import cut, distinct_points
    from lc_ray.cluster.ward import kernels
    from lc_ray.cluster.ward.inputs import to_device
    from lc_ray.cluster.ward.linkage import build_tree

    def work(x: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            tree = build_tree(to_device(x, torch.device("cpu")), kernels.PORTABLE)
        return cut(tree, min(k, distinct_points(tree)))

    return work
