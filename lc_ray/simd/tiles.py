"""A tile of a matrix product in 16-bit integers.

AVX2 and AVX-512 multiply those faster than float32, and exactly, but the BLAS that NumPy and torch bring has no
such product.
"""

from llvmlite import binding, ir

from lc_ray.simd.jit import I16, I32, Array, Function, Value

# A tile is a panel of rows, two vectors tall, by GROUP columns. Its 12 sums, the two vectors, a column and
# a product fill all 16 registers of AVX2.
GROUP = 6
# By a vector's number of int32 lanes: multiply int16, and add the products in pairs.
MULTIPLY_ADD = {8: "llvm.x86.avx2.pmadd.wd", 16: "llvm.x86.avx512.pmaddw.d.512"}


def widest_lanes() -> int:
    """The int32 lanes of this processor's widest vectors, or 0 if it lacks the instructions."""
    features = binding.get_host_cpu_features()
    if not (features.get("avx2") and features.get("f16c")):
        return 0
    return 16 if features.get("avx512bw") else 8


def multiply(
    f: Function, panel: Array, columns: list[Array], depth: Value, upcoming: Array | None, lanes: int
) -> list[Value]:
    """A tile's products, `lanes` rows to a vector. Meanwhile `upcoming` is fetched into the cache."""
    sums = f.local(ir.VectorType(I32, lanes), 2 * GROUP)
    for at in range(2 * GROUP):
        sums[at] = 0
    steps = 4 if upcoming else 1  # unrolling spills registers, and pays only by thinning out the prefetches
    with f.loop(0, depth, steps) as start:
        if upcoming:
            prefetch(f, upcoming + start)
        for t in (start + offset for offset in range(steps)):
            halves = [panel.vector((t * 2 + half) * lanes, lanes).cast("bitcast", I16, 2 * lanes) for half in range(2)]
            for j, column in enumerate(columns):
                pair = column[t].splat(lanes).cast("bitcast", I16, 2 * lanes)
                for half, rows in enumerate(halves):
                    sums[2 * j + half] += f.call(MULTIPLY_ADD[lanes], ir.VectorType(I32, lanes), rows, pair)
    return [sums[at] for at in range(2 * GROUP)]


def prefetch(f: Function, place: Array) -> None:
    f.call("llvm.prefetch.p0", ir.VoidType(), place.pointer, I32(0), I32(2), I32(1))
