"""Approximate Ward on the GPU: its heights against float64, its clusters against the exact tree's, and its time."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn.metrics import euclidean_distances

from lc_ray.bench.gpu import ward
from lc_ray.bench.gpu.inputs import Inputs
from lc_ray.bench.gpu.machine import timed
from lc_ray.bench.gpu.ward import Row
from lc_ray.cluster.tree import cut
from lc_ray.cluster.ward.cells.levels import CELL_SIZES, TOP_CELLS, approximate_in_memory
from lc_ray.cluster.ward.linkage import exact_tree

# Centroids are rounded to float32 between the levels.
_ALLOWED_IN_A_HEIGHT = 1e-4
# By the mean number of vectors in a cluster, the share by which a cut's squared error may exceed the exact tree's.
# The finest cut consists of the cells' merges, which are the inexact ones.
_MOST_EXTRA_ERROR = {2: 0.15, 20: 0.05, 100: 0.05}


def check(inputs: Inputs) -> Iterator[Row]:
    """Build a tree from small cells, so that SciPy can build the exact one, and compare heights and clusters."""
    x = inputs.some_vectors(400 if inputs.quick else 10_000)
    tree, audit = approximate_in_memory(x, None, torch.device(inputs.device), cell_size=len(x) // 5)
    if not audit.in_cells:
        raise AssertionError(f"{len(x):,} vectors were clustered without cells, so nothing was checked.")
    error = worst_height(x, tree)
    if not error <= _ALLOWED_IN_A_HEIGHT:
        raise AssertionError(f"A height differs from its merge's Ward height by a relative {error:.2g}.")
    yield {"check": "every height against float64", "worst error": error, "allowed": _ALLOWED_IN_A_HEIGHT}
    exact = hierarchy.linkage(squareform(euclidean_distances(x.astype(np.float64)), checks=False), "ward")
    extra = extra_errors(x, tree, exact, inputs.device)
    yield {"check": "the clusters against SciPy's", "error above the exact tree's, by K": extra}


def measure(inputs: Inputs) -> Iterator[Row]:
    """Time the smallest size that needs a GPU's cells, beside the exact tree, and compare their clusters."""
    cell_size = 40 if inputs.quick else CELL_SIZES["cuda"]
    size = 200 if inputs.quick else next((size for size in inputs.sizes if size > TOP_CELLS * cell_size), None)
    if size is None:
        yield {"what": "lc-ray", "not run": f"No size is above {TOP_CELLS * cell_size:,}, up to which a tree is exact."}
        return
    x = inputs.some_vectors(size)
    device = torch.device(inputs.device)
    (tree, audit), seconds = timed(partial(approximate_in_memory, x, None, device, cell_size=cell_size), inputs.device)
    yield {"what": "lc-ray", "vectors": len(x), "seconds": round(seconds, 3), "audit": str(audit)}
    refusal = ward.lack_of_room(inputs, len(x))
    if refusal:
        yield refusal | {"what": "the exact tree"}
        return
    exact, seconds = timed(partial(exact_tree, x, None, "ward", device), inputs.device)
    compared = {"the approximate tree's error above it, by K": extra_errors(x, tree, exact, inputs.device)}
    yield {"what": "the exact tree", "vectors": len(x), "seconds": round(seconds, 3)} | compared


def worst_height(x: np.ndarray, tree: np.ndarray) -> float:
    """Compute each merge's height from its members, and return the worst error, as a share of the median height.

    A merge that is lower than one of its parts must have that part's height.
    """
    n = len(x)
    means = np.concatenate([x, np.empty((n - 1, x.shape[1]))], dtype=np.float64)
    sizes = np.ones(2 * n - 1)
    heights = np.zeros(2 * n - 1)
    for node, (left, right) in enumerate(tree[:, :2].astype(np.int64), n):
        sizes[node] = sizes[left] + sizes[right]
        means[node] = (sizes[left] * means[left] + sizes[right] * means[right]) / sizes[node]
        own = np.sqrt(2 * sizes[left] * sizes[right] / sizes[node]) * np.linalg.norm(means[left] - means[right])
        heights[node] = max(own, heights[left], heights[right])
    return float(np.abs(tree[:, 2] - heights[n:]).max() / np.median(heights[heights > 0]))


def extra_errors(x: np.ndarray, tree: np.ndarray, exact: np.ndarray, device: str) -> dict[int, float]:
    """Find by what share some cuts' squared errors exceed the exact tree's, by K. Raise AssertionError if by much."""
    shares = {}
    for size, allowed in _MOST_EXTRA_ERROR.items():
        k = max(1, len(x) // size)
        if exact[len(x) - k - 1, 2] == 0:  # only copies have merged, and there is no error to compare with
            continue
        found, expected = (ward.squared_error(x, cut(own, k).astype(np.int64), device) for own in (tree, exact))
        shares[k] = round(found / expected - 1, 5)
        if not shares[k] <= allowed:
            raise AssertionError(f"At K = {k:,}, the clusters' error is {shares[k]:.1%} above the exact tree's.")
    return shares
