"""Running a model faster on a CPU.

PyTorch gives float32 products to MKL, which on AMD processors runs well below what oneDNN reaches with weights that
were laid out for it beforehand. The arithmetic is float32 in both.
"""

import math
import os
import platform
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from transformers.pytorch_utils import Conv1D

from lc_ray.errors import InputError

# oneDNN keeps compiled kernels for 1,024 shapes by default, and nearly every batch has a new shape. Over a long corpus
# they come and go between the batches' buffers, and memory creeps up. A batch needs about five.
for _cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
    os.environ.setdefault(_cache, "32")

_TYPICAL_ROWS = 512
_MOST_STREAMS = 4


class _PackedLinear(torch.nn.Module):
    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None) -> None:
        super().__init__()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _TYPICAL_ROWS)
        # Some models look at a layer's weight for its type. One that computes with it fails the check below.
        self.weight, self.bias = weight.new_empty(0), bias

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.ops.mkldnn._linear_pointwise(x.contiguous(), self._packed, self.bias, "none", [], "")


def speed_up(model: torch.nn.Module, probe: dict[str, torch.Tensor]) -> bool:
    """Swap in packed linear layers, and keep them if the model still gives the same on `probe`."""
    return _on_x86() and torch.backends.mkldnn.is_available() and _swap(model, probe, _PackedLinear, 1e-4)


def use_integers(model: torch.nn.Module, probe: dict[str, torch.Tensor]) -> None:
    """Swap in linear layers that multiply in 16-bit integers. One of an odd size stays float32."""
    if _on_x86() and next(model.parameters()).is_cpu:
        from lc_ray.encode.integers import IntegerLinear, widest_lanes

        if widest_lanes():
            if not _swap(model, probe, IntegerLinear, 1e-2, IntegerLinear.takes):
                raise InputError("This model doesn't keep its values with --dtype int16. Use --dtype float32.")
            return
    raise InputError("--dtype int16 needs --device cpu, on x86 with AVX2. Give another --dtype.")


def _on_x86() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64")


def _swap(
    model: torch.nn.Module,
    probe: dict[str, torch.Tensor],
    kind: Callable[..., torch.nn.Module],
    tolerance: float,
    takes: Callable[[torch.Tensor], bool] = lambda _: True,
) -> bool:
    plain: list[tuple[torch.nn.Module, str, Any]] = [
        (parent, name, child)
        for parent in model.modules()
        for name, child in parent.named_children()
        if type(child) in (torch.nn.Linear, Conv1D) and child.weight.dtype == torch.float32 and takes(_weight(child))
    ]
    if not plain:
        return False
    with torch.no_grad():
        expected = model(**probe)[0]
        try:
            for parent, name, child in plain:
                setattr(parent, name, kind(_weight(child), child.bias))
            same = bool((model(**probe)[0] - expected).norm() <= tolerance * expected.norm())
        except (AttributeError, RuntimeError, IndexError):  # oneDNN's two operators are not public
            same = False
    if not same:
        for parent, name, child in plain:
            setattr(parent, name, child)
    return same


def _weight(layer: Any) -> torch.Tensor:
    return (layer.weight.T if isinstance(layer, Conv1D) else layer.weight).detach()


def side_by_side(model: torch.nn.Module) -> Callable[..., Iterator[Any]]:
    """A `map` that runs several batches at once, each on a share of the threads, which then seldom wait."""
    threads = torch.get_num_threads()
    streams = math.gcd(threads, _MOST_STREAMS)
    # These rewrite their frequencies to suit each batch.
    stateful = any(kind in str(getattr(m, "rope_type", "")) for m in model.modules() for kind in ("dynamic", "long"))
    if streams == 1 or stateful:
        return map
    pool, all_started = ThreadPoolExecutor(streams), threading.Barrier(streams)

    def take_share(_: int) -> None:
        torch.get_num_threads()  # a thread's first call resets its count
        torch.set_num_threads(threads // streams)
        all_started.wait()

    list(pool.map(take_share, range(streams)))
    torch.set_num_threads(threads)  # the last count set is what new threads start with
    return pool.map
