"""How the training vectors spread in each direction, which the solver's preconditioner divides by."""

import torch
from torch import Tensor

from lc_ray.bcn.classifier.products import linear

# Finding every axis costs the cube of the width, which is minutes on a CPU at 8,192.
_WIDEST_WITH_ALL_AXES = 2048
_AXES_OF_WIDER = 1024


class Spread:
    """A covariance matrix, held as its principal axes and the variance along each.

    Very wide vectors keep only their leading axes. All other directions then share one variance.
    """

    def __init__(self, covariance: Tensor) -> None:
        width = len(covariance)
        self._other_variance: Tensor | None = None
        if width <= _WIDEST_WITH_ALL_AXES:
            variances, axes = torch.linalg.eigh(covariance)
        else:
            variances, axes = _leading_axes(covariance.float())
            left_over = (covariance.diagonal().sum() - variances.sum()).clamp(min=0)
            self._other_variance = (left_over / (width - len(variances))).float()
        self._variances = variances.clamp(min=0).float()
        self._axes = axes.float()

    def divide(self, rows: Tensor, factors: Tensor, penalty: float) -> Tensor:
        """Multiply each row by the inverse of: its factor times the covariance, plus `penalty` times the identity."""
        along_axes = linear(rows, self._axes.T)
        divided = linear(along_axes / (factors[:, None] * self._variances + penalty), self._axes)
        if self._other_variance is None:
            return divided
        in_other_directions = rows - linear(along_axes, self._axes)
        return divided + in_other_directions / (factors[:, None] * self._other_variance + penalty)


def _leading_axes(covariance: Tensor) -> tuple[Tensor, Tensor]:
    """Approximate the largest variances and their axes, within the span of the columns that vary most."""
    columns = covariance.diagonal().topk(_AXES_OF_WIDER).indices
    basis = torch.linalg.qr(covariance[:, columns].double()).Q.float()
    within_basis = linear(linear(basis.T, covariance), basis.T)
    variances, rotation = torch.linalg.eigh(within_basis.double())
    return variances, linear(basis, rotation.float().T)
