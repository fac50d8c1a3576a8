"""Average linkage with the cosine distance on the GPU: its trees against SciPy's and the CPU's, and its time."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist
from sklearn.preprocessing import normalize

from lc_ray.bench.gpu import ward
from lc_ray.bench.gpu.inputs import Inputs
from lc_ray.bench.gpu.machine import timed
from lc_ray.bench.gpu.ward import Row
from lc_ray.cluster.ward.linkage import exact_tree

_FLOAT64_BYTES = 8


def check(inputs: Inputs) -> Iterator[Row]:
    """Demand SciPy's tree on directions that are hard to tell apart, and the CPU's bits on word vectors."""
    n = 30 if inputs.quick else 2000
    random = np.random.default_rng(0)
    noise = random.standard_normal((n, 50))
    cases = {
        "rows of very different lengths": noise * 10 ** random.uniform(-6, 6, (n, 1)),
        "two narrow cones": noise * 1e-3 + random.standard_normal((2, 50)).repeat(n // 2, 0),
    }
    for name, x in cases.items():
        # This is the cosine distance, without the digits that 1 - cos loses in a narrow cone.
        expected = hierarchy.linkage(pdist(normalize(x), "sqeuclidean") / 2, "average")
        yield ward.against_scipy(name, ward.tree_by_kernels(x, inputs.device, "average"), expected)
    yield ward.against_the_cpu(inputs, "average")


def measure(inputs: Inputs) -> Iterator[Row]:
    """Time the smallest size from vectors in RAM to the tree in RAM, and audit the tree."""
    size = 60 if inputs.quick else min(inputs.sizes)
    refusal = ward.lack_of_room(inputs, size, _FLOAT64_BYTES)
    if refusal:
        yield refusal
        return
    x = inputs.some_vectors(size)
    tree, seconds = timed(partial(exact_tree, x, None, "average", inputs.device), inputs.device)
    worst = audit(x, tree, inputs.device)
    yield {"what": "lc-ray", "vectors": len(x), "seconds": round(seconds, 3), "worst error in the audit": worst}


def audit(x: np.ndarray, tree: np.ndarray, device: str) -> float:
    """Test a tree as `ward.audit` does, and return the worst relative error.

    A height is the mean distance of the pairs that its merge joins, so the heights give the sum over all pairs.
    For rows of length 1, that sum is half their number times their squared error.
    """
    directions = normalize(x.astype(np.float64), copy=False)
    sizes = np.concatenate([np.ones(len(x)), tree[:, 3]])
    pairs = sizes[tree[:, :2].astype(np.int64)].prod(1)
    expected = len(x) / 2 * ward.squared_error(directions, np.zeros(len(x), np.int64), device)
    euclidean_tree = np.column_stack([tree[:, :2], np.sqrt(2 * tree[:, 2])])
    nearer = ward.first_merges_error(directions, euclidean_tree, device)
    return ward.passing_audit(len(x), abs(float(pairs @ tree[:, 2]) / expected - 1), nearer)
