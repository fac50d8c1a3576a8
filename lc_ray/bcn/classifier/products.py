"""The matrix product that takes most of a fit's time.

On x86, torch gives float32 products to MKL, which on AMD processors reaches a third of oneDNN's speed. Both compute in
float32, so the choice changes only rounding.
"""

import platform
from functools import cache

import torch
from torch import Tensor


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Compute `x @ weight.T + bias` for float32 matrices on one device."""
    if x.is_cpu and _has_onednn():
        return _by_onednn(x, weight, bias)
    return torch.nn.functional.linear(x, weight, bias)


def _by_onednn(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x.contiguous(), weight, bias, "none", [], "")


@cache
def _has_onednn() -> bool:
    """Try oneDNN's operator once. It is not public, so another version of torch may lack it."""
    if platform.machine().lower() not in ("x86_64", "amd64") or not torch.backends.mkldnn.is_available():
        return False
    x = torch.arange(6.0).reshape(2, 3)
    try:
        return torch.equal(_by_onednn(x, x.T.contiguous().T, x[0, :2]), x @ x.T + x[0, :2])
    except (AttributeError, RuntimeError):
        return False
