"""Scaling rows to length 1, where half a squared distance is the cosine distance."""

import torch
from torch import Tensor

from lc_ray.cluster.ward.blocks import blocks
from lc_ray.cluster.ward.clusters import sum_rows
from lc_ray.cluster.ward.inputs import largest_magnitude
from lc_ray.errors import InputError


def unit_rows(x: Tensor) -> Tensor:
    """Return the rows over their lengths, in float64 and with the same bits on every device.

    Raises InputError for NaN, infinity or a row of zeros.
    """
    largest_magnitude(x)
    peaks = torch.maximum(x.amax(1), -x.amin(1)).double()
    zeros = (peaks == 0).nonzero()[:, 0]
    if len(zeros):
        raise InputError(
            f"Row {int(zeros[0])} is all zeros, so it has no cosine distance to any other "
            f"({len(zeros):,} of {len(x):,} rows are). Drop those rows."
        )
    result = torch.empty(x.shape, dtype=torch.float64, device=x.device)
    for part in blocks(len(x), x.shape[1], x.device):
        # This keeps the squares in range, and gives positive multiples of one row the same bits.
        rows = x[part].double() / peaks[part, None]
        result[part] = rows / sum_rows(rows * rows).sqrt()[:, None]
    return result
