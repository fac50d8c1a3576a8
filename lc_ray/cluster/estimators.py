"""One adapter for scikit-learn and cuML, whose estimators share their names and most arguments.

Arrays are on the host in both directions; cuML answers in the type that it was given.
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch

from lc_ray.cluster.backends import load
from lc_ray.cluster.tree import cut, distinct_points, number_by_first_member


def kmeans(x: np.ndarray, start: np.ndarray, max_iter: int, backend: str, device: torch.device) -> np.ndarray:
    """Run Lloyd's iterations from the centres `start`, and return the centres that they reach."""
    with _library(backend, "cluster", device) as library:
        # cuML's tolerance must be positive. The seed is unused beside a given start, but keeps
        # the libraries off the global generator.
        model = library.KMeans(n_clusters=len(start), init=start, n_init=1, max_iter=max_iter, tol=1e-7, random_state=0)
        return np.asarray(model.fit(x).cluster_centers_)


def principal_axes(x: np.ndarray, components: int, backend: str, device: torch.device) -> np.ndarray:
    """Find the directions of most variance, as (components, d)."""
    with _library(backend, "decomposition", device) as library:
        # Both names mean an eigendecomposition of the covariance; scikit-learn's default may be randomised.
        solver = "full" if backend == "cuml" else "covariance_eigh"
        return np.asarray(library.PCA(n_components=components, svd_solver=solver).fit(x).components_)


def single_linkage(x: np.ndarray, k: int, backend: str, device: torch.device) -> tuple[np.ndarray, np.ndarray | None]:
    """Cluster by single linkage, and return the labels and the tree. cuML reports no heights, so it gives no tree."""
    with _library(backend, "cluster", device) as library:
        if backend == "cuml":
            model = library.AgglomerativeClustering(n_clusters=k, linkage="single", connectivity="knn")
            return number_by_first_member(np.asarray(model.fit(x).labels_)), None
        model = library.AgglomerativeClustering(n_clusters=1, linkage="single", compute_distances=True).fit(x)
    sizes = [1] * len(x)
    for left, right in model.children_.tolist():
        sizes.append(sizes[left] + sizes[right])
    tree = np.column_stack([np.sort(model.children_, axis=1), model.distances_, sizes[len(x) :]])
    return cut(tree, min(k, distinct_points(tree))), tree


@contextmanager
def _library(backend: str, module: str, device: torch.device) -> Iterator[Any]:
    """Import a module of a back end's library. For cuML, make `device` the current GPU while the block lasts."""
    library = load(backend, module)
    on_device = nullcontext()
    if backend == "cuml" and device.type == "cuda":
        import cupy

        # cuML can't use the memory that torch keeps in reserve.
        torch.cuda.empty_cache()
        on_device = cupy.cuda.Device(torch.cuda.current_device() if device.index is None else device.index)
    with on_device:
        yield library
