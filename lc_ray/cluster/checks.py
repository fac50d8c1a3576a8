"""Checks shared by k-means, PCA and single linkage."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from lc_ray.cluster.backends import resolve_backend
from lc_ray.cluster.limits import check_limits
from lc_ray.cluster.ward import inputs
from lc_ray.errors import InputError

# Between these, sums of squares stay well inside float32.
_SMALLEST = 1e-12
_LARGEST = 1e15


def whole_number(name: str, value: Any, least: int, most: int | None = None, why: str = "") -> int:
    """Return the setting `name` as an int, or raise InputError unless it is a whole number from `least` to `most`.

    `why` tells the user where the upper limit comes from.
    """
    whole = isinstance(value, int | np.integer) and not isinstance(value, bool)
    if not whole or value < least or (most is not None and value > most):
        allowed = f", {least} or more" if most is None else f" from {least} to {most}, {why}"
        raise InputError(f"{name} must be a whole number{allowed}; got {value!r}.")
    return int(value)


def prepare(x: Any, method: str, backend: str, device: str | torch.device | None) -> tuple[Tensor, str]:
    """Check the vectors and choose the back end. Return the vectors on the device that will work, and the back end."""
    stays_where_it_is = device is None and isinstance(x, Tensor)
    target = inputs.resolve_device(x.device if stays_where_it_is else device)
    backend = resolve_backend(method, backend, target)
    matrix = inputs.as_matrix(x)
    # Single linkage checks its limits later, once it knows how many rows are different.
    if method == "kmeans":
        rows, width = matrix.shape
        to_load = 0 if inputs.is_in_place(matrix, target) else rows * width * inputs.working_itemsize(matrix)
        check_limits(method, backend, (rows, width), target, to_load)
    if backend == "sklearn":
        target = torch.device("cpu")
    return as_vectors(matrix, target), backend


def as_vectors(x: Any, device: torch.device) -> Tensor:
    """Turn `x` into a finite (n, d) float tensor on `device`. It may share the caller's memory, so only read it."""
    vectors = inputs.to_device(inputs.as_matrix(x), device)
    check_magnitude(inputs.largest_magnitude(vectors))
    return vectors


def check_magnitude(largest: float) -> None:
    """Refuse vectors whose largest absolute value can't be squared in float32."""
    if largest and not _SMALLEST <= largest <= _LARGEST:
        raise InputError(
            f"The vectors' largest absolute value is {largest:.3g}, but it must be from {_SMALLEST:g} to "
            f"{_LARGEST:g} for distances in float32. Scale the vectors."
        )
