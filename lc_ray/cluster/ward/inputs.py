"""Checking the caller's vectors and device, and handing them to torch without a copy."""

import math
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lc_ray.cluster.ward.blocks import blocks
from lc_ray.devices import local_device
from lc_ray.errors import InputError

_KEPT = (torch.float16, torch.float32, torch.float64)
_FOR_THE_CPU = "device='cpu'"


def as_matrix(x: Any) -> np.ndarray | Tensor:
    """Check that `x` is an (n, d) array or tensor of real numbers, and return it unconverted."""
    if isinstance(x, Tensor):
        if x.layout != torch.strided or x.is_quantized or x.is_meta:
            raise InputError("Ward needs a dense tensor that holds its values; convert this one first.")
        matrix: np.ndarray | Tensor = x.detach()
        real = not x.is_complex()
    else:
        if hasattr(x, "toarray"):
            raise InputError("Ward needs dense vectors; call .toarray() on a sparse matrix first.")
        if np.ma.is_masked(x):
            raise InputError("Some values are masked; fill them or drop their rows first.")
        try:
            matrix = np.asarray(stacked(x))
        except (TypeError, ValueError) as error:
            raise InputError(f"The vectors must be rows of numbers, all of one length: {error}") from None
        real = matrix.dtype.kind in "fiub"
    if not real:
        raise InputError(f"The vectors must hold real numbers, not {matrix.dtype}.")
    if matrix.ndim != 2 or 0 in matrix.shape:
        hint = _advice_for_one_row(matrix) if matrix.ndim == 1 and len(matrix) else ""
        raise InputError(
            f"The vectors must have shape (n, d) with n and d at least 1, not {tuple(matrix.shape)}.{hint}"
        )
    return matrix


def stacked(x: Any) -> Any:
    """Make a list of a table's column that has a vector in each cell. Return anything else as it is."""
    is_column = getattr(x, "ndim", None) == 1 and getattr(x, "dtype", None) == np.dtype(object)
    return list(x) if is_column else x


def _advice_for_one_row(values: np.ndarray | Tensor) -> str:
    """Say what to do with a flat array, which SciPy would read as the distances between all pairs of points."""
    points = (1 + math.isqrt(1 + 8 * len(values))) // 2
    if points < 3 or points * (points - 1) != 2 * len(values) or bool((values < 0).any()):
        return " For points on a line, use x.reshape(-1, 1)."
    return (
        f" These may be the condensed distances of {points:,} points, as pdist gives them. lc-ray can't cluster "
        "distances: pass the vectors that they were computed from, or give the distances to SciPy's linkage."
    )


def warn_of_square_distances(matrix: np.ndarray | Tensor) -> None:
    """Warn if the rows are those of a distance matrix, which would be clustered as if they were vectors."""
    n, d = matrix.shape
    corner: Any = matrix[:100, :100]
    if n != d or n < 3 or corner.diagonal().any() or not corner.any():
        return
    if (corner == corner.T).all() and (corner >= 0).all():
        warnings.warn(
            "This looks like a square matrix of distances, but its rows are clustered as vectors. "
            "Pass the vectors that the distances were computed from.",
            stacklevel=2,
        )


def resolve_device(device: str | torch.device | None) -> torch.device:
    """Choose the device that Ward runs on. None means a GPU if there is one. Raise InputError if torch can't use it."""
    if device is None:
        return torch.device(local_device("auto", _FOR_THE_CPU))
    try:
        chosen = torch.device(device)
    except (RuntimeError, TypeError):
        raise InputError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {device!r}.") from None
    if chosen.type in ("cpu", "mps"):  # Apple's GPUs have no float64
        return torch.device("cpu")
    if chosen.type != "cuda":
        raise InputError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {device!r}.")
    return torch.device(local_device(str(chosen), _FOR_THE_CPU))


def working_itemsize(matrix: np.ndarray | Tensor) -> int:
    """Return the bytes of the float type that Ward reads `matrix` in."""
    size = matrix.dtype.itemsize
    native = matrix.dtype in _KEPT if isinstance(matrix, Tensor) else matrix.dtype.kind == "f"
    return min(8, size if native else 2 * size)


def is_in_place(matrix: np.ndarray | Tensor, device: torch.device) -> bool:
    """Tell whether `to_device` can use the caller's memory as it is."""
    if isinstance(matrix, Tensor):
        there = matrix.device.type == device.type and device.index in (None, matrix.device.index)
        return there and matrix.dtype in _KEPT and matrix.is_contiguous()
    plain = matrix.dtype == np.dtype(f"f{working_itemsize(matrix)}")
    return device.type == "cpu" and plain and matrix.flags.c_contiguous and matrix.flags.aligned


def to_device(matrix: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Convert to a contiguous float16, float32 or float64 tensor. It may share the caller's memory: only read it."""
    size = working_itemsize(matrix)
    if isinstance(matrix, np.ndarray):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            matrix = torch.from_numpy(np.require(matrix, f"f{size}", ["C", "A", "E"]))
    dtype = next(kept for kept in _KEPT if kept.itemsize == size)
    return matrix.to(device).to(dtype).contiguous()


def largest_magnitude(x: Tensor, first_row: int | None = None) -> float:
    """Return the largest absolute value. Raise InputError for NaN or infinity.

    If `x` is only a block of the vectors, give the number of its `first_row`.
    """
    low, high = (float(end) for end in torch.aminmax(x))
    if math.isfinite(low) and math.isfinite(high):
        return max(-low, high)
    finite = torch.cat([x[part].isfinite().all(1) for part in blocks(len(x), x.shape[1], x.device)])
    bad = (~finite).nonzero()[:, 0]
    row = int(bad[0])
    column = int((~x[row].isfinite()).nonzero()[0, 0])
    which = "" if first_row is None else "the nearest "
    raise InputError(
        f"The vectors must be finite, but row {(first_row or 0) + row} holds {float(x[row, column])} in column "
        f"{column} ({len(bad):,} of {which}{len(x):,} rows have NaN or infinity). Drop or repair those rows."
    )


def into_range(x: Tensor, largest: float) -> tuple[Tensor, int]:
    """Return `x` divided by 2**exponent, and that exponent, such that squares stay well inside float64.

    Only float64 input of extreme size is changed, and so copied.
    """
    exponent = math.frexp(largest)[1]
    if abs(exponent) <= 200:
        return x, 0
    half = exponent // 2  # 2**-exponent itself may overflow
    return (x * 2.0**-half).mul_(2.0 ** (half - exponent)), exponent
