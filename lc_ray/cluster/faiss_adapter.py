"""One adapter for faiss on a CPU and on a GPU. Arrays are float32 and on the host."""

import logging
from typing import Any

import numpy as np
import torch

from lc_ray.cluster.backends import load

logger = logging.getLogger(__name__)


def kmeans(x: np.ndarray, start: np.ndarray, max_iter: int, device: torch.device) -> np.ndarray:
    """Run Lloyd's iterations on every row of `x` from the centres `start`, and return the centres that they reach."""
    k, d = start.shape
    # By default faiss trains on a sample of 256 rows a centre, and prints a warning under 39.
    model = load("faiss").Kmeans(
        d, k, niter=max_iter, max_points_per_centroid=len(x) // k + 1, min_points_per_centroid=1
    )
    model.index = _flat_index(d, _gpu(device))
    model.train(x, init_centroids=start)
    return model.centroids


def _gpu(device: torch.device) -> int | None:
    """Return the number of the GPU that faiss should use, or None for the CPU."""
    if device.type != "cuda":
        return None
    if not load("faiss").get_num_gpus():
        logger.warning("This faiss sees no GPU, so it runs on the CPU. Replace faiss-cpu with faiss-gpu.")
        return None
    # faiss can't use the memory that torch keeps in reserve.
    torch.cuda.empty_cache()
    return torch.cuda.current_device() if device.index is None else device.index


def _flat_index(d: int, gpu: int | None) -> Any:
    faiss = load("faiss")
    index = faiss.IndexFlatL2(d)
    return index if gpu is None else faiss.index_cpu_to_gpus_list(index, gpus=[gpu])
