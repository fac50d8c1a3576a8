"""Principal components."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lc_ray.arguments import checking_kinds
from lc_ray.cluster import estimators
from lc_ray.cluster.checks import prepare, whole_number
from lc_ray.cluster.distances import centred, mean_of, row_blocks


@dataclass(frozen=True, eq=False)
class PCA:
    """The result of `pca`: the directions of most variance, and the rows' places along them. All arrays are float64.

    Attributes:
        scores: Each row's coordinates, as (n, components). They equal `(x - mean) @ axes.T`.
        axes: The directions, as (components, d) unit vectors. Each is signed so that its largest entry is positive.
        mean: The mean row, as (d,).
        variance_ratio: Each axis's share of the total variance. The shares are 0 if all the rows are equal.
        backend: The library that found the axes.

    Examples:
        >>> from lc_ray.cluster.pca import pca
        >>> result = pca([[0, 5], [2, 5], [4, 5]], components=1)
        >>> (result.scores @ result.axes + result.mean).round(6).tolist()
        [[0.0, 5.0], [2.0, 5.0], [4.0, 5.0]]
    """

    scores: np.ndarray
    axes: np.ndarray
    mean: np.ndarray
    variance_ratio: np.ndarray
    backend: str


@checking_kinds
def pca(x: Any, components: int, *, backend: str = "auto", device: str | torch.device | None = None) -> PCA:
    """Find the first principal components of the rows of `x`, from their whole (d, d) covariance.

    Args:
        x: An (n, d) array, tensor or nested list of real numbers. It is not modified.
        components: The number of axes to find, at most the smaller of n and d.
        backend: The library that finds the axes: "auto", "torch", "sklearn" or "cuml". "auto" means cuML on a GPU where
            it is installed, and otherwise torch.
        device: "cpu", "cuda" or "cuda:N". By default a tensor's own device, or else a GPU if there is one.

    Returns:
        The rows' `scores`, the `axes` in order of falling variance, the `mean`, each axis's `variance_ratio`, and the
            `backend` that was used.

    Raises:
        InputError: For NaN, infinity, a wrong shape or setting, or a back end that isn't installed.

    Examples:
        >>> from lc_ray.cluster.pca import pca
        >>> result = pca([[0, 5], [2, 5], [4, 5]], components=1)
        >>> result.scores.round(6).tolist()
        [[-2.0], [0.0], [2.0]]
        >>> result.variance_ratio.round(6).tolist()
        [1.0]
    """
    vectors, backend = prepare(x, "pca", backend, device)
    components = whole_number("components", components, 1, min(vectors.shape), "the smaller of n and d")
    mean = mean_of(vectors)
    # The other libraries refuse one row or one column.
    if min(vectors.shape) == 1:
        backend = "torch"
    if backend == "torch":
        axes = _axes(vectors, mean, components)
    else:
        found = estimators.principal_axes(centred(vectors, mean), components, backend, vectors.device)
        axes = torch.from_numpy(np.array(found, np.float64, order="C")).to(vectors.device)
    # An axis could point either way. This choice is the same for every back end.
    largest_entries = axes.gather(1, axes.abs().argmax(1, keepdim=True))
    axes = axes * largest_entries.sign()

    scores = np.empty((len(vectors), components))
    total = 0.0
    for part in row_blocks(len(vectors), len(mean), vectors.device):
        block = vectors[part] - mean
        scores[part] = (block @ axes.T).cpu().numpy()
        total += float(block.square_().sum())
    ratio = np.square(scores).sum(0) / (total or 1.0)
    return PCA(scores, axes.cpu().numpy(), mean.cpu().numpy(), ratio, backend)


def _axes(x: Tensor, mean: Tensor, components: int) -> Tensor:
    """Find the eigenvectors of the covariance that have the largest eigenvalues, as (components, d)."""
    scatter = torch.zeros(len(mean), len(mean), dtype=torch.float64, device=x.device)
    for part in row_blocks(len(x), x.shape[1], x.device):
        block = x[part] - mean
        scatter.addmm_(block.T, block)
    return torch.linalg.eigh(scatter).eigenvectors.T[-components:].flip(0)
