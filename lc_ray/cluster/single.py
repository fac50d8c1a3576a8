"""Single linkage in linear memory."""

from typing import Any

import numpy as np
import torch

from lc_ray.cluster import estimators
from lc_ray.cluster.checks import prepare, whole_number
from lc_ray.cluster.distances import centred, mean_of
from lc_ray.cluster.limits import check_limits
from lc_ray.cluster.ward.duplicates import first_equal_row


def single_linkage(
    x: Any, k: int, *, backend: str = "auto", device: str | None = None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Cluster the rows of `x` into `k` clusters by single linkage. With fewer different rows, each is a cluster.

    Returns:
        The labels, and the SciPy linkage matrix. That is None with cuML, which doesn't give one.
    """
    k = whole_number("k", k, 1)
    vectors, backend = prepare(x, "single", backend, device)
    if backend == "sklearn":
        if len(vectors) == 1:
            return np.zeros(1, np.int32), np.empty((0, 4))
        return estimators.single_linkage(vectors.numpy(), k, backend, vectors.device)

    # Copies of a row would fill its places in cuML's neighbour graph, and could be split from it.
    rows, copies = torch.unique(first_equal_row(vectors), return_inverse=True)
    labels = np.arange(len(rows), dtype=np.int32)
    if k < len(rows):
        check_limits("single", backend, (len(rows), vectors.shape[1]), vectors.device)
        labels, _ = estimators.single_linkage(centred(vectors[rows], mean_of(vectors)), k, backend, vectors.device)
    return labels[copies.cpu().numpy()], None
