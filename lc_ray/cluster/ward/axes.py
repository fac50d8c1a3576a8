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
    matrix: Tensor  # (d, d) float64. It lengthens no vector, so distances after it are lower bounds
    leading: int

    def turn(self, points: Tensor, error: Tensor) -> tuple[Tensor, Tensor]:
        """The points along the axes, and the bound on each one's rounding error."""
        return points @ self.matrix, error + points.norm(dim=1) * (len(self.matrix) ** 1.5 * 2.0**-51)


def principal_axes(clusters: Clusters, scale: float) -> Axes | None:
    """None where the variance is spread too evenly for them to help."""
    d, alive = clusters.x.shape[1], clusters.alive
    scatter = torch.zeros(d, d, dtype=torch.float64, device=alive.device)
    for ids in alive[:: len(alive) // (_SAMPLE_ROWS_A_DIMENSION * d) + 1].split(256):
        points = clusters.centred(ids)[0].mul_(scale)
        scatter.addmm_(points.T, points)
    variances, vectors = (part.flip(-1) for part in torch.linalg.eigh(scatter))
    leading = 1 + int((variances.cumsum(0) < _LEADING_SHARE * variances.sum()).sum())
    if leading > d / 2:
        return None
    # How far from orthogonal they came out, plus what rounding could hide of that.
    stretch = (vectors.T @ vectors - torch.eye(d, dtype=torch.float64, device=alive.device)).norm() + d * d * 2.0**-50
    return Axes(vectors / (1 + stretch), leading)
