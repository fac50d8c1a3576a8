"""Weights of rows: checking them, and bringing them into the range in which the kernels' bounds are proved."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lc_ray.cluster.ward.clusters import Clusters
from lc_ray.cluster.ward.precise import search_by_products
from lc_ray.errors import InputError

# The most that the total may be, in units of the lightest row. Inverse sizes and bounds then fit float32.
_WIDEST_RANGE = 2.0**100
# A centroid is stored as an offset from its cluster's first row. Beyond this range, that must be its heaviest row.
_RANGE_FOR_ANY_ORDER = 2.0**36


def as_weights(weights: Any, n: int) -> np.ndarray | None:
    """Check that there is a usable weight for each of n rows, and return a float64 copy. None stays None."""
    if weights is None:
        return None
    if isinstance(weights, Tensor):
        weights = weights.detach().cpu()
        weights = weights.double() if weights.is_floating_point() else weights
    if np.ma.is_masked(weights):
        raise InputError("Some weights are masked; fill them first. A weight of 0 leaves a row out.")
    try:
        given = np.asarray(weights)
    except (TypeError, ValueError) as error:
        raise InputError(f"The weights must be one number for each row: {error}") from None
    if given.dtype.kind not in "fiub":
        raise InputError(f"The weights must be real numbers, not {given.dtype}.")
    if given.shape != (n,):
        raise InputError(f"The weights must have shape ({n},), one for each row, not {given.shape}.")
    result = given.astype(np.float64)
    bad = np.flatnonzero(~(np.isfinite(result) & (result >= 0)))
    if len(bad):
        raise InputError(f"The weights must be finite and not negative, but row {bad[0]} has {given[bad[0]]}.")
    if not result.any():
        raise InputError("All the weights are zero. At least one row must have a positive weight.")
    if _range_of(result) > _WIDEST_RANGE:
        raise InputError(
            f"The weights run from {result[result > 0].min():.3g} to {result.max():.3g}, but their total may be at "
            f"most {_WIDEST_RANGE:.0e} times the smallest positive one. Set the negligible weights to 0."
        )
    return result


def in_lightest_units(weights: np.ndarray) -> tuple[np.ndarray, int]:
    """Divide the weights by 4**exponent, so that the lightest positive one is from 1 to 4. Return the exponent too.

    That rounds nothing, and divides Ward's heights by exactly 2**exponent.
    """
    exponent = (math.frexp(weights[weights > 0].min())[1] - 1) // 2
    return np.ldexp(weights, -2 * exponent), exponent


def working_order(weights: np.ndarray) -> np.ndarray | None:
    """Choose an order of the rows in which those of weight 0 come last. Return None if they can stay as they are."""
    if _range_of(weights) > _RANGE_FOR_ANY_ORDER:
        return np.argsort(-weights, kind="stable")
    return None if weights.all() else np.argsort(weights == 0, kind="stable")


def nearest_of_first(x: Tensor, count: int) -> Tensor:
    """Find, for each row after the first `count`, the nearest of those first rows."""
    clusters = Clusters(x, torch.ones(len(x), device=x.device), slots=1)
    rows = clusters.alive[count:]
    clusters.alive = clusters.alive[:count]
    no_ceiling = torch.full_like(rows, math.inf, dtype=torch.float64)
    return search_by_products(clusters, rows, 1, no_ceiling, None)[0][:, 0].long()


def _range_of(weights: np.ndarray) -> float:
    """Return the total weight, in units of the lightest positive one."""
    with np.errstate(over="ignore"):
        return float((weights / weights[weights > 0].min()).sum())
