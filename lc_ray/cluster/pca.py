"""Principal components."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lc_ray.cluster import estimators
from lc_ray.cluster.checks import prepare, whole_number
from lc_ray.cluster.distances import centred, mean_of, row_blocks


@dataclass(frozen=True, eq=False)
class PCA:
    """The directions of most variance, and the rows' places along them. All arrays are float64.

    Attributes:
        scores: (n, components), equal to `(x - mean) @ axes.T`.
        axes: (components, d) unit vectors, each signed so that its largest entry is positive.
        mean: (d,).
        variance_ratio: (components,) shares of the total variance; zeros if all rows are equal.
        backend: The library that found the axes.
    """

    scores: np.ndarray
    axes: np.ndarray
    mean: np.ndarray
    variance_ratio: np.ndarray
    backend: str


def pca(x: Any, components: int, *, backend: str = "auto", device: str | None = None) -> PCA:
    """The first principal components of the rows of `x`, from their whole (d, d) covariance."""
    vectors, backend = prepare(x, "pca", backend, device)
    components = whole_number("components", components, 1, min(vectors.shape), "the smaller of n and d")
    mean = mean_of(vectors)
    if backend == "torch" or min(vectors.shape) == 1:  # the libraries refuse one row or one column
        backend, axes = "torch", _axes(vectors, mean, components)
    else:
        found = estimators.principal_axes(centred(vectors, mean), components, backend, vectors.device)
        axes = torch.from_numpy(np.array(found, np.float64, order="C")).to(vectors.device)
    axes = axes * axes.gather(1, axes.abs().argmax(1, keepdim=True)).sign()

    scores, total = np.empty((len(vectors), components)), 0.0
    for part in row_blocks(len(vectors), len(mean), vectors.device):
        block = vectors[part] - mean
        scores[part] = (block @ axes.T).cpu().numpy()
        total += float(block.square_().sum())
    ratio = np.square(scores).sum(0) / (total or 1.0)
    return PCA(scores, axes.cpu().numpy(), mean.cpu().numpy(), ratio, backend)


def _axes(x: Tensor, mean: Tensor, components: int) -> Tensor:
    scatter = torch.zeros(len(mean), len(mean), dtype=torch.float64, device=x.device)
    for part in row_blocks(len(x), x.shape[1], x.device):
        block = x[part] - mean
        scatter.addmm_(block.T, block)
    return torch.linalg.eigh(scatter).eigenvectors.T[-components:].flip(0)
