"""A small Triton kernel for the simulated device's tests."""

import triton
import triton.language as tl


@triton.jit
def row_sums(x, sums, WIDTH: tl.constexpr):
    row = tl.program_id(0)
    tl.store(sums + row, tl.sum(tl.load(x + row * WIDTH + tl.arange(0, WIDTH)), 0))
