"""Squared Euclidean distances in blocks: a float32 product, then float64 wherever that is in doubt.

Points keep their own dtype, (n, d). Centres are float64, (k, d), on the same device.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

# Elements in one temporary.
_CPU_BLOCK, _GPU_BLOCK = 2**20, 2**26


def row_blocks(count: int, width: int, device: torch.device) -> Iterator[slice]:
    """Slices that cover `count` rows, for temporaries with `width` elements a row."""
    step = max(1, (_CPU_BLOCK if device.type == "cpu" else _GPU_BLOCK) // width)
    return (slice(start, start + step) for start in range(0, count, step))


def mean_of(x: Tensor) -> Tensor:
    """The mean row in float64, without a float64 copy of `x`."""
    total = torch.zeros(x.shape[1], dtype=torch.float64, device=x.device)
    for part in row_blocks(len(x), x.shape[1], x.device):
        total += x[part].sum(0, dtype=torch.float64)
    return total / len(x)


def centred(x: Tensor, origin: Tensor) -> np.ndarray:
    """`x - origin` as a float32 array on the host, for libraries that would lose it to cancellation."""
    result = torch.empty(x.shape, dtype=torch.float32, device="cpu")
    for part in row_blocks(len(x), x.shape[1], x.device):
        result[part] = (x[part] - origin).float()
    return result.numpy()


def pair_distances(x: Tensor, rows: Tensor, centres: Tensor, columns: Tensor) -> Tensor:
    """From x[rows[i]] to centres[columns[i]], by float64 differences: 0 only for equal vectors."""
    result = torch.empty(len(rows), dtype=torch.float64, device=x.device)
    for part in row_blocks(len(rows), x.shape[1], x.device):
        result[part] = centres[columns[part]].double().sub_(x[rows[part]]).square_().sum(1)
    return result


def nearest(x: Tensor, centres: Tensor) -> Tensor:
    """Each row's nearest centre, as float64 would find it; the first on a tie."""
    product = _Product(x, centres)
    labels = torch.empty(len(x), dtype=torch.int64, device=x.device)
    for part in product.blocks():
        scores, row_slack = product.scores(x[part])
        best, label = scores.min(1)
        reach = best + 2 * (row_slack + product.slack[label])
        runner_up = scores.scatter_(1, label[:, None], torch.inf).amin(1)
        doubtful = (runner_up <= reach).nonzero()[:, 0]
        if len(doubtful):
            close = (scores[doubtful] <= reach[doubtful, None]).scatter_(1, label[doubtful, None], True)
            rows, columns = close.nonzero(as_tuple=True)
            exact = torch.full(close.shape, torch.inf, dtype=torch.float64, device=x.device)
            exact[rows, columns] = pair_distances(x[part], doubtful[rows], centres, columns)
            label[doubtful] = exact.argmin(1)
        labels[part] = label
    return labels


def distance_blocks(x: Tensor, centres: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """Rows of `x` and their float64 distances to every centre.

    Distances have float32's error, except those small enough for it to matter, which are measured again.
    """
    product = _Product(x, centres)
    for part in product.blocks():
        scores, row_slack = product.scores(x[part])
        scores.add_(product.slack).add_(row_slack[:, None] / product.error)
        rows, columns = (scores <= 16 * (row_slack[:, None] + product.slack)).nonzero(as_tuple=True)
        distances = scores.double()
        distances[rows, columns] = pair_distances(x[part], rows, centres, columns)
        yield part, distances


class _Product:
    """|c|² - 2 x·c in float32, with the origin moved among the centres.

    Rounding moves a score by less than the row's slack plus the centre's, each `error` times a squared norm.
    """

    def __init__(self, x: Tensor, centres: Tensor) -> None:
        self._count, self._width, self._device = len(x), max(centres.shape), x.device
        self._origin = centres.mean(0).to(torch.promote_types(x.dtype, torch.float32))
        shifted = centres - self._origin
        norms = shifted.square().sum(1)
        # A float32 sum of d products is off by at most d·2⁻²⁴ of their absolute sum; this is twice that.
        self.error = (x.shape[1] + 8) * 2.0**-23
        self.slack = (self.error * norms).float() + 1e-30  # the constant covers underflow
        self._bias = norms.float() - self.slack
        self._weights = (-2 * shifted).float()

    def blocks(self) -> Iterator[slice]:
        return row_blocks(self._count, self._width, self._device)

    def scores(self, block: Tensor) -> tuple[Tensor, Tensor]:
        """The (rows, k) scores less each centre's slack, and each row's slack."""
        shifted = (block - self._origin).float()
        slack = self.error * torch.linalg.vector_norm(shifted, dim=1).square_()
        return torch.addmm(self._bias, shifted, self._weights.T), slack
