"""Squared Euclidean distances in blocks: a float32 product, then float64 wherever that is in doubt.

Points keep their own dtype, (n, d). Centres are float64, (k, d), on the same device.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

# A temporary tensor has at most this many elements.
_CPU_BLOCK = 2**20
_GPU_BLOCK = 2**26


def row_blocks(count: int, width: int, device: torch.device) -> Iterator[slice]:
    """Cut `count` rows into slices that are small enough for temporaries with `width` elements a row."""
    elements = _CPU_BLOCK if device.type == "cpu" else _GPU_BLOCK
    step = max(1, elements // width)
    return (slice(start, start + step) for start in range(0, count, step))


def mean_of(x: Tensor) -> Tensor:
    """Compute the mean row in float64, without making a float64 copy of `x`."""
    total = torch.zeros(x.shape[1], dtype=torch.float64, device=x.device)
    for part in row_blocks(len(x), x.shape[1], x.device):
        total += x[part].sum(0, dtype=torch.float64)
    return total / len(x)


def centred(x: Tensor, origin: Tensor) -> np.ndarray:
    """Compute `x - origin` as a float32 array on the host.

    Other libraries are given centred vectors, since far from the origin their distances are lost to cancellation.
    """
    result = torch.empty(x.shape, dtype=torch.float32, device="cpu")
    for part in row_blocks(len(x), x.shape[1], x.device):
        result[part] = (x[part] - origin).float()
    return result.numpy()


def pair_distances(x: Tensor, rows: Tensor, centres: Tensor, columns: Tensor) -> Tensor:
    """Compute the squared distance from `x[rows[i]]` to `centres[columns[i]]`, for each i.

    The differences are taken in float64, so a distance is 0 only between equal vectors.
    """
    result = torch.empty(len(rows), dtype=torch.float64, device=x.device)
    for part in row_blocks(len(rows), x.shape[1], x.device):
        result[part] = centres[columns[part]].double().sub_(x[rows[part]]).square_().sum(1)
    return result


def nearest(x: Tensor, centres: Tensor) -> Tensor:
    """Find each row's nearest centre, as float64 would find it. A tie goes to the first centre."""
    product = _Product(x, centres)
    labels = torch.empty(len(x), dtype=torch.int64, device=x.device)
    for part in product.blocks():
        scores, row_slack = product.scores(x[part])
        best, label = scores.min(1)
        # A centre whose score is at most this could be the nearest, had there been no rounding.
        reach = best + 2 * (row_slack + product.slack[label])
        runner_up = scores.scatter_(1, label[:, None], torch.inf).amin(1)
        doubtful = (runner_up <= reach).nonzero()[:, 0]
        if len(doubtful):
            close = scores[doubtful] <= reach[doubtful, None]
            # The best centre's score was overwritten above, so it is marked again.
            close.scatter_(1, label[doubtful, None], True)
            rows, columns = close.nonzero(as_tuple=True)
            exact = torch.full(close.shape, torch.inf, dtype=torch.float64, device=x.device)
            exact[rows, columns] = pair_distances(x[part], doubtful[rows], centres, columns)
            label[doubtful] = exact.argmin(1)
        labels[part] = label
    return labels


def distance_blocks(x: Tensor, centres: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """Yield a slice of the rows of `x` at a time, with those rows' squared distances to every centre in float64.

    The distances have float32's error, except those small enough for it to matter, which are measured again.
    """
    product = _Product(x, centres)
    for part in product.blocks():
        scores, row_slack = product.scores(x[part])
        # A row's slack divided by `error` is its squared norm, which turns its scores into distances.
        scores.add_(product.slack).add_(row_slack[:, None] / product.error)
        rows, columns = (scores <= 16 * (row_slack[:, None] + product.slack)).nonzero(as_tuple=True)
        distances = scores.double()
        distances[rows, columns] = pair_distances(x[part], rows, centres, columns)
        yield part, distances


class _Product:
    """Scores |c|² - 2 x·c in float32, with the origin moved among the centres.

    A row's scores order the centres as its distances do. Rounding moves a score by less than the row's slack plus the
    centre's, where a slack is `error` times a squared norm.
    """

    def __init__(self, x: Tensor, centres: Tensor) -> None:
        self._count = len(x)
        self._width = max(centres.shape)
        self._device = x.device
        self._origin = centres.mean(0).to(torch.promote_types(x.dtype, torch.float32))
        shifted = centres - self._origin
        norms = shifted.square().sum(1)
        # A float32 sum of d products is off by at most d·2⁻²⁴ of their absolute sum; this is twice that.
        self.error = (x.shape[1] + 8) * 2.0**-23
        # The constant covers underflow.
        self.slack = (self.error * norms).float() + 1e-30
        self._bias = norms.float() - self.slack
        self._weights = (-2 * shifted).float()

    def blocks(self) -> Iterator[slice]:
        """Cut the rows into slices whose scores fit in one temporary."""
        return row_blocks(self._count, self._width, self._device)

    def scores(self, block: Tensor) -> tuple[Tensor, Tensor]:
        """Compute a block's (rows, k) scores, less each centre's slack, and return them with each row's slack."""
        shifted = (block - self._origin).float()
        slack = self.error * torch.linalg.vector_norm(shifted, dim=1).square_()
        return torch.addmm(self._bias, shifted, self._weights.T), slack
