"""`--dtype int16`: linear layers that multiply in 16-bit integers on x86. The rest of the model stays float32.

Each row is scaled by its length and rounded, so a product's error is near float16's and the sums fit in 32 bits.
"""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from llvmlite import ir

from lc_ray.simd.jit import F32, I16, I32, I64, Function
from lc_ray.simd.tiles import GROUP, multiply, widest_lanes

# The lengths of rounded rows. By Cauchy and Schwarz their product bounds a sum, and it leaves room for the rounding.
_INPUT_LENGTH, _WEIGHT_LENGTH = 32_700.0, 64_000.0
_BLOCK_BYTES = 2**17  # of rounded inputs, which stay in the second-level cache while the weights go by
_STEP = 8  # inputs that are rounded, or multiplied, at once
_helpers = ThreadPoolExecutor()


class IntegerLinear(torch.nn.Module):
    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None) -> None:
        super().__init__()
        lanes, (self._outputs, inputs) = widest_lanes(), weight.shape
        self.weight, self.bias = weight.new_empty(0), bias
        step = torch.maximum(weight.norm(dim=1) / _WEIGHT_LENGTH, weight.abs().amax(1) / _INPUT_LENGTH).clamp(min=1e-30)
        pairs = (weight / step[:, None]).round().to(torch.int16).contiguous().view(torch.int32)
        panels = pairs.view(-1, 2 * lanes, inputs // 2).transpose(1, 2).contiguous()
        offset = torch.zeros(self._outputs) if bias is None else bias.detach()
        self._weights, self._kernel = (panels.numpy(), step.numpy(), offset.numpy()), _linear(lanes)
        self._block = max(1, _BLOCK_BYTES // (2 * inputs * GROUP)) * GROUP

    @staticmethod
    def takes(weight: torch.Tensor) -> bool:
        return weight.shape[0] % (2 * widest_lanes()) == 0 and weight.shape[1] % _STEP == 0

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        rows = x.reshape(-1, x.shape[-1]).contiguous()
        out = rows.new_empty(len(rows), self._outputs)
        threads = torch.get_num_threads()
        shares = (np.array_split(whole.numpy(), threads) for whole in (rows, out))
        list((map if threads == 1 else _helpers.map)(self._apply_to, *shares))
        return out.view(*x.shape[:-1], self._outputs)

    def _apply_to(self, x: np.ndarray, out: np.ndarray) -> None:
        scratch = np.empty((self._block, x.shape[1] // 2), np.int32), np.empty(self._block, np.float32)
        self._kernel(x, *x.shape, *self._weights, out, self._outputs, *scratch, self._block)


@functools.cache
def _linear(lanes: int) -> Callable[..., None]:
    """out = x weightᵀ + bias. A row that isn't finite gives one that isn't, through its step."""
    f = Function(
        **{"x": "f4", "rows": "int", "width": "int", "panels": "i4", "weight_steps": "f4", "bias": "f4"},
        **{"out": "f4", "outputs": "int", "pairs": "i4", "steps": "f4", "block": "int"},
    )
    x, rows, width, panels, weight_steps, bias, out, outputs, pairs, steps, block = f.arguments
    depth, floats = width // 2, ir.VectorType(F32, _STEP)
    squares, group = f.local(floats), f.local(I64, GROUP)
    with f.loop(0, rows, block) as top:
        count = (rows - top).at_most(block)
        with f.loop(0, count) as i:
            row, squares[0] = x + (top + i) * width, 1e-30
            with f.loop(0, width, _STEP) as t:
                squares[0] += row.vector(t, _STEP) * row.vector(t, _STEP)
            total = f.call(f"llvm.vector.reduce.fadd.v{_STEP}f32", F32, F32(0), squares[0])
            steps[i] = step = f.call("llvm.sqrt.f32", F32, total) / _INPUT_LENGTH
            with f.loop(0, width, _STEP) as t:
                scaled = row.vector(t, _STEP) / step.splat(_STEP)
                rounded = f.call("llvm.x86.avx.cvt.ps2dq.256", ir.VectorType(I32, _STEP), scaled)
                pairs[i * depth + t // 2] = rounded.cast("trunc", I16, _STEP)

        with f.loop(0, outputs, 2 * lanes) as first, f.loop(0, count, GROUP) as left:
            for place in range(GROUP):  # a ragged group repeats its last row
                group[place] = (left + place).at_most(count - 1)
            panel, starts = panels + first * depth, [pairs + group[place] * depth for place in range(GROUP)]
            for number, dot in enumerate(multiply(f, panel, starts, depth, None, lanes)):
                i, at = group[number // 2], first + number % 2 * lanes
                scale = weight_steps.vector(at, lanes) * steps[i].splat(lanes)
                out[(top + i) * outputs + at] = dot.cast("sitofp", F32, lanes) * scale + bias.vector(at, lanes)
    return f.compile()
