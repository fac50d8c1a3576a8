"""Moments and rescaling on the device that will cluster the vectors.

A CPU leaves both to `normalize`. A GPU does the same float64 arithmetic a block at a time, but adds in another order,
so a rescaled value may differ from the CPU's in the last bit of its float32.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from lc_ray.cluster import normalize
from lc_ray.cluster.normalize import Moments, normalized
from lc_ray.cluster.ward.inputs import to_device

# A block takes 128 MiB in float64.
_BLOCK_VALUES = 2**24


def moments_on(device: str, x: np.ndarray | Tensor, first: np.ndarray) -> Moments:
    """Compute `Moments.of(x, first)` on a device. `x` may be there already."""
    if device == "cpu":
        return Moments.of(np.asarray(x), first)
    # A product with these two rows of weights adds up all the vectors, and those of first words.
    weights = torch.ones(2, len(x), dtype=torch.float64, device=device)
    weights[1] = torch.from_numpy(first.astype(np.float64)).to(device)
    totals = torch.zeros(2, 2, x.shape[1], dtype=torch.float64, device=device)
    for rows, block in _blocks(x, device):
        totals[0] += weights[:, rows] @ block
        totals[1] += weights[:, rows] @ block.square_()
    sums, squares = totals.cpu().numpy()
    return Moments(np.array([len(x), first.sum()]), sums, squares)


def normalized_on(device: str, x: np.ndarray | Tensor, how: str, moments: Moments | None = None) -> Tensor:
    """Compute `normalized(x, how, moments)` on a device, and leave the result there. It may share `x`'s memory."""
    if how == "none":
        return to_device(x, torch.device(device))
    if device == "cpu":
        return torch.from_numpy(normalized(np.asarray(x), how, moments))
    out = torch.empty(x.shape, dtype=torch.float32, device=device)
    if how == "standardize":
        moments = moments or moments_on(device, x, np.zeros(len(x), bool))
        mean = torch.from_numpy(moments.mean).to(device)
        deviation = _divisor(torch.from_numpy(np.sqrt(moments.variance)).to(device))
        for rows, block in _blocks(x, device):
            out[rows] = block.sub_(mean).div_(deviation)
    else:
        for rows, block in _blocks(x, device):
            out[rows] = block.div_(_divisor(block.norm(dim=1, keepdim=True)))
    return out


def block_rows(device: str, width: int) -> int:
    """Return how many rows a device adds up at once."""
    return normalize.block_rows(width) if device == "cpu" else max(1, _BLOCK_VALUES // width)


def _divisor(scale: Tensor) -> Tensor:
    """Replace a scale of 0 by 1, so that what doesn't vary stays 0."""
    return torch.where(scale > 0, scale, 1)


def _blocks(x: np.ndarray | Tensor, device: str) -> Iterator[tuple[slice, Tensor]]:
    """Yield each block's rows, and a float64 copy of them on the device, which the caller may overwrite."""
    step = block_rows(device, x.shape[1])
    for start in range(0, len(x), step):
        rows = slice(start, start + step)
        yield rows, to_device(x[rows], torch.device(device)).to(torch.float64, copy=True)
