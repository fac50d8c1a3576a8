"""k-means on the GPU, with each back end that is installed, against float64 and scikit-learn."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin

from lc_ray.bench.gpu.inputs import Inputs
from lc_ray.bench.gpu.machine import timed
from lc_ray.cluster.backends import is_installed
from lc_ray.cluster.kmeans import kmeans

Row = dict[str, Any]
# Two good runs from different starts end about this far apart.
_MOST_EXTRA_ERROR = 0.03
# A library that works in float32 may stop while a few vectors still lie on the wrong side.
_MOST_MISPLACED = {"torch": 0.0, "cuml": 0.01, "faiss": 0.01}
_TIMED_ITERATIONS = 20
_MOST_FOR_SCIKIT_LEARN = 5_000


def check(inputs: Inputs) -> Iterator[Row]:
    """Demand that each vector is in the cluster of its nearest mean, and an error as low as the CPU's."""
    x = inputs.some_vectors(300 if inputs.quick else 10_000)
    k = 5 if inputs.quick else 50
    exact = x.astype(np.float64)
    on_cpu = kmeans(x, k, backend="torch", device="cpu")
    for backend in _backends():
        found = kmeans(x, k, backend=backend, device=inputs.device)
        means = np.stack([exact[found.labels == cluster].mean(0) for cluster in range(k)])
        misplaced = float(np.mean(pairwise_distances_argmin(exact, means) != found.labels))
        extra_error = float(np.square(exact - means[found.labels]).sum()) / on_cpu.inertia - 1
        if misplaced > _MOST_MISPLACED[backend] or not extra_error <= _MOST_EXTRA_ERROR:
            raise AssertionError(
                f"With {backend}, {misplaced:.2%} of the vectors are nearer to another cluster's mean, "
                f"and the error is {extra_error:+.2%} from the CPU's."
            )
        yield {"check": f"{backend} against float64", "misplaced": misplaced, "error above the CPU's": extra_error}


def measure(inputs: Inputs) -> Iterator[Row]:
    """Time the seeding and 20 iterations, from vectors in RAM to labels in RAM. scikit-learn gets a small size."""
    k = 5 if inputs.quick else 1000
    sizes = [_MOST_FOR_SCIKIT_LEARN, *(size for size in inputs.usual_sizes() if size > _MOST_FOR_SCIKIT_LEARN)]
    for size in [300] if inputs.quick else sizes:
        x = inputs.some_vectors(size)
        shape = {"vectors": len(x), "k": min(k, len(x) // 2)}
        for backend in _backends():
            work = partial(kmeans, x, shape["k"], backend=backend, device=inputs.device, max_iter=_TIMED_ITERATIONS)
            found, seconds = timed(work, inputs.device)
            yield {"what": backend, **shape, "seconds": round(seconds, 3), "error": round(found.inertia / len(x), 3)}
        if len(x) <= _MOST_FOR_SCIKIT_LEARN:
            peer = KMeans(shape["k"], n_init=1, max_iter=_TIMED_ITERATIONS, random_state=0)
            _, seconds = timed(partial(peer.fit, x.astype(np.float32)), inputs.device)
            error = round(float(peer.inertia_) / len(x), 3)
            yield {"what": "scikit-learn, on the CPU", **shape, "seconds": round(seconds, 3), "error": error}


def _backends() -> list[str]:
    return [backend for backend in _MOST_MISPLACED if is_installed(backend)]
