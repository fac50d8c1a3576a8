"""A tile of a matrix product in 16-bit or 8-bit integers.

AVX2 and AVX-512 multiply those faster than float32, and exactly, but the BLAS that NumPy and torch bring has no
such product.
"""

import functools
from typing import Literal

from llvmlite import binding, ir

from lc_ray.simd.jit import I16, I32, Array, Function, Value

# A tile is a panel of rows, two vectors tall, by GROUP columns. Its 12 sums, the two vectors, a column and
# a product fill all 16 registers of AVX2.
GROUP = 6

# Each instruction multiplies the small integers within every int32 lane, and adds up that lane's products.
# `pmaddwd` and `vpdpwssd` take two int16, and `vpdpbusd` takes four bytes, unsigned on the left and signed on
# the right. The last two belong to VNNI, and also add to a running sum.
Instruction = Literal["pmaddwd", "vpdpwssd", "vpdpbusd"]
_PMADDWD_BY_LANES = {8: "llvm.x86.avx2.pmadd.wd", 16: "llvm.x86.avx512.pmaddw.d.512"}


@functools.cache
def widest_lanes() -> int:
    """Count the int32 lanes of this processor's widest vectors. Return 0 if it lacks the instructions."""
    features = binding.get_host_cpu_features()
    if not (features.get("avx2") and features.get("f16c")):
        return 0
    return 16 if features.get("avx512bw") else 8


@functools.cache
def has_vnni(lanes: int) -> bool:
    """Tell whether this processor has VNNI's instructions for vectors of that many int32 lanes."""
    features = binding.get_host_cpu_features()
    if features.get("avx512vnni") and features.get("avx512vl"):
        return True
    return lanes == 8 and bool(features.get("avxvnni"))


def multiply_add(f: Function, sums: Value, left: Value, right: Value, lanes: int, instruction: Instruction) -> Value:
    """Add the products of `left` and `right` to `sums`. All three are vectors of int32."""
    kind = ir.VectorType(I32, lanes)
    if instruction == "pmaddwd":
        words = (side.cast("bitcast", I16, 2 * lanes) for side in (left, right))
        return sums + f.call(_PMADDWD_BY_LANES[lanes], kind, *words)
    return f.call(f"llvm.x86.avx512.{instruction}.{32 * lanes}", kind, sums, left, right)


def multiply(
    f: Function,
    panel: Array,
    columns: list[Array],
    depth: Value,
    upcoming: Array | None,
    lanes: int,
    instruction: Instruction = "pmaddwd",
) -> list[Value]:
    """Return a tile's products, two vectors of rows for each column. Meanwhile fetch `upcoming` into the cache."""
    sums = f.local(ir.VectorType(I32, lanes), 2 * GROUP)
    for at in range(2 * GROUP):
        sums[at] = 0
    # Unrolling spills registers, and pays only by thinning out the prefetches.
    steps = 4 if upcoming else 1
    with f.loop(0, depth, steps) as start:
        if upcoming:
            prefetch(f, upcoming + start)
        for offset in range(steps):
            position = start + offset
            halves = [panel.vector((position * 2 + half) * lanes, lanes) for half in range(2)]
            for j, column in enumerate(columns):
                repeated = column[position].splat(lanes)
                for half, rows in enumerate(halves):
                    at = 2 * j + half
                    sums[at] = multiply_add(f, sums[at], rows, repeated, lanes, instruction)
    return [sums[at] for at in range(2 * GROUP)]


def prefetch(f: Function, place: Array) -> None:
    """Ask for a place to be read into the second-level cache."""
    f.call("llvm.prefetch.p0", ir.VoidType(), place.pointer, I32(0), I32(2), I32(1))
