"""Running a model faster on a CPU.

PyTorch gives float32 products to MKL, which on AMD processors runs well below what oneDNN reaches with weights that
were laid out for it beforehand. The arithmetic is float32 in both.

Where a faster layer can't be used, the functions here return a count for one of `spec.NOTES`, so the user is told.
"""

import math
import os
import platform
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import torch
from transformers.pytorch_utils import Conv1D

from lc_ray.encode.quantised import is_quantised
from lc_ray.errors import InputError

_CACHE_VARIABLES = ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY")
_CACHED_KERNELS = 32
_TYPICAL_ROWS = 512
_MOST_STREAMS = 4


@dataclass(frozen=True)
class _LinearLayer:
    """A float32 linear layer of a model, and the attribute of its parent module that holds it."""

    parent: torch.nn.Module
    name: str
    module: Any

    @property
    def weight(self) -> torch.Tensor:
        """The weights, as (outputs, inputs). GPT-2's Conv1D stores them the other way round."""
        weight = self.module.weight.T if isinstance(self.module, Conv1D) else self.module.weight
        return weight.detach()


class _PackedLinear(torch.nn.Module):
    """A linear layer whose weights are laid out for oneDNN."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None) -> None:
        super().__init__()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _TYPICAL_ROWS)
        # Some models look at a layer's weight for its type. One that computes with it fails the check in `_swap`.
        self.weight = weight.new_empty(0)
        self.bias = bias

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Multiply `x` by the weights, and add the bias."""
        return torch.ops.mkldnn._linear_pointwise(x.contiguous(), self._packed, self.bias, "none", [], "")


class _PackedBothWays(_PackedLinear):
    """A packed linear layer that also passes gradients back to its input. It holds its weights twice."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None) -> None:
        super().__init__(weight, bias)
        self._transposed = _PackedLinear(weight.T, None)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Multiply `x` by the weights, and add the bias."""
        return _Product.apply(x, super().forward, self._transposed)


class _Product(torch.autograd.Function):
    """A linear map whose gradient is given by a second one."""

    @staticmethod
    def forward(context: Any, x: torch.Tensor, multiply: Any, multiply_back: Any) -> torch.Tensor:
        """Apply the first map."""
        context.multiply_back = multiply_back
        return multiply(x)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        """Apply the second map to the output's gradient."""
        return context.multiply_back(gradients[0]), None, None


def limit_kernel_caches() -> None:
    """Make oneDNN keep fewer compiled kernels, unless the user has set a number. Call this before a model first runs.

    By default it keeps kernels for 1,024 shapes, and nearly every batch has a new shape. Over a long corpus they come
    and go between the batches' buffers, and memory creeps up. A batch needs about five. torch has no function for
    this, so it takes two environment variables, which are read when the caches are first used.
    """
    for variable in _CACHE_VARIABLES:
        os.environ.setdefault(variable, str(_CACHED_KERNELS))


def speed_up(model: torch.nn.Module, probe: dict[str, torch.Tensor], for_gradients: bool = False) -> dict[str, int]:
    """Swap in packed linear layers, and keep them if the model still gives the same output for the batch `probe`.

    Only with `for_gradients` can the model then be differentiated, and only with respect to its input.

    Returns:
        The count `unpacked` if the layers should have been packed and couldn't be, and otherwise no count.
    """
    layers = _linear_layers(model)
    if not layers or not _on_x86():
        return {}
    packed = _PackedBothWays if for_gradients else _PackedLinear
    if torch.backends.mkldnn.is_available() and _swap(model, probe, layers, packed, tolerance=1e-4):
        return {}
    return {"unpacked": 1}


def use_integers(model: torch.nn.Module, probe: dict[str, torch.Tensor]) -> dict[str, int]:
    """Swap in linear layers that multiply in 16-bit integers.

    Returns:
        The count `partly_float` if a layer of an odd size stays float32, and otherwise no count.

    Raises:
        InputError: If the processor lacks the instructions, or the model's output for the batch `probe` changes.
    """
    unsupported = InputError("--dtype int16 needs --device cpu, on x86 with AVX2. Give another --dtype.")
    if not _on_x86() or not next(model.parameters()).is_cpu:
        raise unsupported
    # This module needs llvmlite, which is installed only on x86.
    from lc_ray.encode.integers import IntegerLinear, widest_lanes

    if not widest_lanes():
        raise unsupported
    layers = _linear_layers(model)
    suitable = [layer for layer in layers if IntegerLinear.takes(layer.weight)]
    if not suitable or not _swap(model, probe, suitable, IntegerLinear, tolerance=1e-2):
        raise InputError("This model doesn't keep its values with --dtype int16. Use --dtype float32.")
    return {"partly_float": 1} if len(suitable) < len(layers) else {}


def _on_x86() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64")


def _linear_layers(model: torch.nn.Module) -> list[_LinearLayer]:
    """List a model's plain float32 linear layers. A subclass may compute something else, and is left out.

    So are all the layers of a quantised model, since some libraries give a plain layer other weights or methods.
    """
    if is_quantised(model):
        return []
    layers = []
    for parent in model.modules():
        for name, child in parent.named_children():
            if type(child) in (torch.nn.Linear, Conv1D) and child.weight.dtype == torch.float32:
                layers.append(_LinearLayer(parent, name, child))
    return layers


def _swap(
    model: torch.nn.Module,
    probe: dict[str, torch.Tensor],
    layers: list[_LinearLayer],
    replacement: Callable[..., torch.nn.Module],
    tolerance: float,
) -> bool:
    """Replace each layer by `replacement(weight, bias)`, and return whether the replacements were kept.

    They are undone if they fail, or change the output for `probe` by more than the share `tolerance` of its length.
    """
    with torch.no_grad():
        expected = model(**probe)[0]
        try:
            for layer in layers:
                setattr(layer.parent, layer.name, replacement(layer.weight, layer.module.bias))
            difference = model(**probe)[0] - expected
            same = bool(difference.norm() <= tolerance * expected.norm())
        except (AttributeError, RuntimeError, IndexError):
            # oneDNN's two operators are not public, so another version of torch may lack them.
            same = False
    if not same:
        for layer in layers:
            setattr(layer.parent, layer.name, layer.module)
    return same


def side_by_side(model: torch.nn.Module) -> Callable[..., Iterator[Any]]:
    """Make a `map` that runs several batches at once, each on a share of the threads, which then seldom wait."""
    threads = torch.get_num_threads()
    streams = math.gcd(threads, _MOST_STREAMS)
    if streams == 1 or _changes_with_each_batch(model):
        return map
    pool = ThreadPoolExecutor(streams)
    # The barrier makes each of the pool's threads take exactly one of the calls below.
    all_started = threading.Barrier(streams)

    def take_share(_: int) -> None:
        # A thread's first call to torch resets its count, so that call must come before the count is set.
        torch.get_num_threads()
        torch.set_num_threads(threads // streams)
        all_started.wait()

    list(pool.map(take_share, range(streams)))
    # New threads start with the last count that was set.
    torch.set_num_threads(threads)
    return pool.map


def _changes_with_each_batch(model: torch.nn.Module) -> bool:
    """Tell whether a model has rotary embeddings that rewrite their frequencies to suit each batch."""
    rope_types = (str(getattr(module, "rope_type", "")) for module in model.modules())
    return any("dynamic" in rope_type or "long" in rope_type for rope_type in rope_types)
