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

# Rows are scaled to these lengths and then rounded. By Cauchy and Schwarz the product of the two bounds every sum, and
# it leaves room below 2**31 for the rounding.
_INPUT_LENGTH = 32_700.0
_WEIGHT_LENGTH = 64_000.0
# This many bytes of rounded inputs stay in the second-level cache while the weights go by.
_BLOCK_BYTES = 2**17
# This many inputs are rounded, or multiplied, at once.
_STEP = 8
_helpers = ThreadPoolExecutor()


class IntegerLinear(torch.nn.Module):
    """A linear layer that takes and gives float32, and multiplies in 16-bit integers."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None) -> None:
        super().__init__()
        lanes = widest_lanes()
        self._outputs, inputs = weight.shape
        # Some models look at a layer's weight for its type.
        self.weight = weight.new_empty(0)
        self.bias = bias
        # A row's step is what one unit of its integers stands for. It must also keep every weight within 16 bits.
        step_for_length = weight.norm(dim=1) / _WEIGHT_LENGTH
        step_for_largest = weight.abs().amax(1) / _INPUT_LENGTH
        step = torch.maximum(step_for_length, step_for_largest).clamp(min=1e-30)
        rounded = (weight / step[:, None]).round().to(torch.int16)
        # The processor multiplies pairs of 16-bit numbers. A panel holds those of 2 * lanes outputs, side by side.
        pairs = rounded.contiguous().view(torch.int32)
        panels = pairs.view(-1, 2 * lanes, inputs // 2).transpose(1, 2).contiguous()
        offset = torch.zeros(self._outputs) if bias is None else bias.detach()
        self._weights = (panels.numpy(), step.numpy(), offset.numpy())
        self._kernel = _linear(lanes)
        self._block = max(1, _BLOCK_BYTES // (2 * inputs * GROUP)) * GROUP

    @staticmethod
    def takes(weight: torch.Tensor) -> bool:
        """Tell whether a layer's numbers of outputs and inputs are multiples of what the kernel handles at once."""
        return weight.shape[0] % (2 * widest_lanes()) == 0 and weight.shape[1] % _STEP == 0

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Multiply `x` by the weights and add the bias, with a share of the rows on each thread."""
        rows = x.reshape(-1, x.shape[-1]).contiguous()
        out = rows.new_empty(len(rows), self._outputs)
        threads = torch.get_num_threads()
        input_shares = np.array_split(rows.numpy(), threads)
        output_shares = np.array_split(out.numpy(), threads)
        map_shares = map if threads == 1 else _helpers.map
        list(map_shares(self._apply_to, input_shares, output_shares))
        return out.view(*x.shape[:-1], self._outputs)

    def _apply_to(self, x: np.ndarray, out: np.ndarray) -> None:
        # The kernel rounds one block of rows at a time into these two.
        pairs = np.empty((self._block, x.shape[1] // 2), np.int32)
        steps = np.empty(self._block, np.float32)
        self._kernel(x, *x.shape, *self._weights, out, self._outputs, pairs, steps, self._block)


@functools.cache
def _linear(lanes: int) -> Callable[..., None]:
    """Compile the kernel for `out = x weightᵀ + bias`, with vectors of `lanes` 32-bit numbers.

    A row of `x` that isn't finite has a step that isn't, and so gives a row of `out` that isn't.
    """
    f = Function(
        **{"x": "f4", "rows": "int", "width": "int", "panels": "i4", "weight_steps": "f4", "bias": "f4"},
        **{"out": "f4", "outputs": "int", "pairs": "i4", "steps": "f4", "block": "int"},
    )
    x, rows, width, panels, weight_steps, bias, out, outputs, pairs, steps, block = f.arguments
    depth = width // 2
    squares = f.local(ir.VectorType(F32, _STEP))
    group = f.local(I64, GROUP)
    with f.loop(0, rows, block) as top:
        count = (rows - top).at_most(block)
        # First, each row of the block is scaled by its length and rounded.
        with f.loop(0, count) as i:
            row = x + (top + i) * width
            squares[0] = 1e-30
            with f.loop(0, width, _STEP) as t:
                squares[0] += row.vector(t, _STEP) * row.vector(t, _STEP)
            total = f.call(f"llvm.vector.reduce.fadd.v{_STEP}f32", F32, F32(0), squares[0])
            step = f.call("llvm.sqrt.f32", F32, total) / _INPUT_LENGTH
            steps[i] = step
            with f.loop(0, width, _STEP) as t:
                scaled = row.vector(t, _STEP) / step.splat(_STEP)
                rounded = f.call("llvm.x86.avx.cvt.ps2dq.256", ir.VectorType(I32, _STEP), scaled)
                pairs[i * depth + t // 2] = rounded.cast("trunc", I16, _STEP)

        # Then each panel of weights is multiplied by each group of rows, and the sums are scaled back.
        with f.loop(0, outputs, 2 * lanes) as first, f.loop(0, count, GROUP) as left:
            # A group at the block's end that is short of rows repeats its last one.
            for place in range(GROUP):
                group[place] = (left + place).at_most(count - 1)
            panel = panels + first * depth
            starts = [pairs + group[place] * depth for place in range(GROUP)]
            for number, dot in enumerate(multiply(f, panel, starts, depth, None, lanes)):
                i = group[number // 2]
                at = first + number % 2 * lanes
                scale = weight_steps.vector(at, lanes) * steps[i].splat(lanes)
                out[(top + i) * outputs + at] = dot.cast("sitofp", F32, lanes) * scale + bias.vector(at, lanes)
    return f.compile()
