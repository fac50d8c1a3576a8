"""Principal axes for the coarse copy, so that the start of a product can already rule most pairs out."""

from dataclasses import dataclass

import torch
from torch import Tensor

from lc_ray.cluster.ward.clusters import Clusters

_SAMPLE_ROWS_A_DIMENSION = 6
# A search never stops before the axes that hold this share of the variance.
_LEADING_SHARE = 0.75


@dataclass(frozen=True)
class Axes:
    """The directions of the vectors' variance, from the largest down."""

    matrix: Tensor  # (d, d) float64. It lengthens no vector, so distances after it are lower bounds
    leading: int  # how many of the first axes hold `_LEADING_SHARE` of the variance

    def turn(self, points: Tensor, error: Tensor) -> tuple[Tensor, Tensor]:
        """Return the points along the axes, and a new bound on each one's rounding error."""
        product_error = points.norm(dim=1) * (len(self.matrix) ** 1.5 * 2.0**-51)
        return points @ self.matrix, error + product_error


def principal_axes(clusters: Clusters, scale: float) -> Axes | None:
    """Find the principal axes of a sample. Return None if the variance is spread too evenly for them to help."""
    d = clusters.x.shape[1]
    alive = clusters.alive
    sample = alive[:: len(alive) // (_SAMPLE_ROWS_A_DIMENSION * d) + 1]
    scatter = torch.zeros(d, d, dtype=torch.float64, device=alive.device)
    for ids in sample.split(256):
        points = clusters.centred(ids)[0].mul_(scale)
        scatter.addmm_(points.T, points)
    variances, vectors = (part.flip(-1) for part in torch.linalg.eigh(scatter))
    leading = 1 + int((variances.cumsum(0) < _LEADING_SHARE * variances.sum()).sum())
    if leading > d / 2:
        return None
    # Measure how far from orthogonal the axes came out, and add what rounding could hide of that.
    identity = torch.eye(d, dtype=torch.float64, device=alive.device)
    stretch = (vectors.T @ vectors - identity).norm() + d * d * 2.0**-50
    return Axes(vectors / (1 + stretch), leading)
