"""An 8-bit copy of the coarse copy, which VNNI multiplies twice as fast.

A row z of the coarse copy is held as bytes b, with z close to `multiplier * b`. For any two rows,

    z[i] . z[j] <= multiplier[i] * multiplier[j] * (b[i] . b[j]) + margin[i] + margin[j]

even when the right side is rounded in float32. `docs/ward.md` has the proof.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from llvmlite import ir
from torch import Tensor

from lc_ray.cluster.ward.coarse import NORM, PADDING
from lc_ray.cluster.ward.x86.coarse import X86Copy
from lc_ray.simd.jit import F32, F64, I8, I32, Function, Kernel, Value

# The bytes count among a job's temporaries, so a job that would need more than this goes without them.
_MOST_BYTES = 48 * 2**20
_LANES = 16


def bytes_fit(n: int, d: int) -> bool:
    """Tell whether n vectors of width d are few enough to have an 8-bit copy."""
    return n * (d + -d % PADDING) <= _MOST_BYTES


@dataclass(frozen=True)
class Bytes:
    """The 8-bit copy, with a row for each row of the coarse copy."""

    values: np.ndarray  # (n, width) int8
    multiplier: np.ndarray  # (n,) float32 whole numbers
    margin: np.ndarray  # (n,) float32
    # (n,) int32. VNNI wants one side unsigned. Adding 128 to that side adds this to a product with the row.
    excess: np.ndarray


class CopyWithBytes(X86Copy):
    """A coarse copy that keeps its `bytes` up to date. They are None in a large job, and along principal axes."""

    @functools.cached_property
    def bytes(self) -> Bytes | None:
        """The 8-bit copy, or None where it would be too large or the copy lies along principal axes."""
        n, width = self.values.shape
        if self.axes or not bytes_fit(n, width):
            return None
        return Bytes(
            values=np.zeros((n, width), np.int8),
            multiplier=np.zeros(n, np.float32),
            margin=np.zeros(n, np.float32),
            excess=np.zeros(n, np.int32),
        )

    def update(self, ids: Tensor) -> None:
        """Round the current centroids of `ids` to 16 bits, and those values to 8."""
        super().update(ids)
        self._update_bytes(ids)

    def write_rows(self, ids: Tensor, columns: Sequence[Tensor]) -> None:
        """Take in 16-bit rows from another worker, and round them to 8."""
        super().write_rows(ids, columns)
        self._update_bytes(ids)

    def _update_bytes(self, ids: Tensor) -> None:
        if self.bytes is None:
            return
        width = self.values.shape[1]
        narrowing()(
            **vars(self.bytes),
            source=self.values.numpy(),
            width=width,
            rows=ids.contiguous().numpy(),
            count=len(ids),
            longest=NORM + math.sqrt(width),
        )


@functools.cache
def narrowing() -> Kernel:
    """Compile the rounding of rows to bytes. No row of `source` has a norm above `longest`."""
    target = {"values": "i1", "multiplier": "f4", "margin": "f4", "excess": "i4"}
    f = Function(**target, source="i2", width="int", rows="i8", count="int", longest="float")
    given = f.named
    with f.loop(0, given.count) as i:
        cluster = given.rows[i]
        row = given.source + cluster * given.width
        peaks = f.variable(I32, 1, _LANES)
        with f.loop(0, given.width, _LANES) as start:
            wide = row.vector(start, _LANES).cast("sext", I32, _LANES)
            peaks.value = peaks.value.at_least(wide.at_least(wide * -1))
        multiplier = (peaks.value.fold(Value.at_least) + 126) // 127
        divisor = multiplier.cast("sitofp", F32)

        totals = f.variable(I32, 0, _LANES)
        lost_squares = f.variable(I32, 0, _LANES)
        with f.loop(0, given.width, _LANES) as start:
            wide = row.vector(start, _LANES).cast("sext", I32, _LANES)
            scaled = wide.cast("sitofp", F32, _LANES) / divisor.splat(_LANES)
            rounded = f.call(f"llvm.rint.v{_LANES}f32", ir.VectorType(F32, _LANES), scaled)
            narrow = rounded.cast("fptosi", I32, _LANES)
            given.values[cluster * given.width + start] = narrow.cast("trunc", I8, _LANES)
            lost = wide - narrow * multiplier.splat(_LANES)
            totals.value += narrow
            lost_squares.value += lost * lost

        lost_square = lost_squares.value.sum().cast("sitofp", F64)
        lost_norm = f.call("llvm.sqrt.f64", F64, lost_square)
        for_rounding = given.longest * given.longest * 2.0**-16
        margin = given.longest * lost_norm + lost_square / 2.0 + for_rounding
        given.multiplier[cluster] = divisor
        given.margin[cluster] = margin.cast("fptrunc", F32)
        given.excess[cluster] = totals.value.sum() * 128
    return f.compile()
