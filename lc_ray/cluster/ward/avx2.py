"""The vector instructions of the CPU kernels, as numba intrinsics.

AVX2 multiplies 16-bit integers twice as fast as float32, but no BLAS offers that product and LLVM doesn't
find it in plain loops. numba's cache watches only `cpu.py`: touch that file after a change here.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from lc_ray.cluster.ward.clusters import LANES

# A tile is PANEL rows by GROUP columns. Its 12 sums, two vectors of rows, a column and a product fill
# all 16 registers.
PANEL = 16
GROUP = 6

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_SHORTS, _INTS = ir.VectorType(ir.IntType(16), 16), ir.VectorType(_I32, 8)
_FLOATS, _DOUBLES = ir.VectorType(ir.FloatType(), 8), ir.VectorType(ir.DoubleType(), LANES)

# Callers don't pass an intrinsic's first argument, which numba's type hints fail to say.
_intrinsic: Any = intrinsic


def _at(builder: Any, array: Any, index: Any, kind: Any) -> Any:
    """A pointer to `kind` at a flat index of a contiguous array."""
    index = _I64(index) if isinstance(index, int) else index
    return builder.bitcast(builder.gep(array.data, [index]), kind.as_pointer())


def _load(builder: Any, array: Any, index: Any, kind: Any) -> Any:
    return builder.load(_at(builder, array, index, kind), align=1)


def _splat(builder: Any, value: Any) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, 8)(ir.Undefined), value, _I32(0))
    return builder.shuffle_vector(single, single, _INTS([0] * 8))


def _unpack(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    return [
        context.make_array(kind)(context, builder, value)
        if isinstance(kind, types.Array)
        else context.cast(builder, value, kind, types.int64)
        for kind, value in zip(signature.args, args, strict=True)
    ]


@_intrinsic
def tile(
    _: Any, panels: Any, row_facts: Any, panel: Any, pairs: Any, columns: Any, column_facts: Any, out: Any,
    hits: Any,
) -> Any:  # fmt: skip
    """Write a tile's lower bounds to `out`, (GROUP, PANEL), and flag those that either side wants.

    `pairs` is the coarse copy as int32, two values each, and `columns` holds GROUP of its row numbers.
    `panels[panel]` is the rows in the same form, transposed to (width / 2, PANEL). The facts are step,
    base, inverse size and the bound to beat: (panels, 4, PANEL) for rows and (GROUP, 4) for columns.
    Bit i of `hits[j]` is set where `out[j, i]` beats either. The result is nonzero if any bit is.
    """

    def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
        panels, row_facts, panel, pairs, columns, column_facts, out, hits = _unpack(
            context, b, signature, args
        )
        multiply_pairs = cgutils.get_or_insert_function(
            b.module, ir.FunctionType(_INTS, [_SHORTS, _SHORTS]), "llvm.x86.avx2.pmadd.wd"
        )
        depth = b.extract_value(pairs.shape, 1)
        starts = [b.mul(_load(b, columns, j, _I64), depth) for j in range(GROUP)]
        sums = [[cgutils.alloca_once_value(b, _INTS([0] * 8)) for _ in range(2)] for _ in range(GROUP)]
        first = b.mul(panel, depth)
        with cgutils.for_range(b, depth) as loop:
            at = b.mul(b.add(first, loop.index), _I64(PANEL))
            halves = [_load(b, panels, b.add(at, _I64(8 * h)), _SHORTS) for h in range(2)]
            for j in range(GROUP):
                column = b.bitcast(_splat(b, _load(b, pairs, b.add(starts[j], loop.index), _I32)), _SHORTS)
                for total, half in zip(sums[j], halves, strict=True):
                    b.store(b.add(b.load(total), b.call(multiply_pairs, [half, column])), total)

        facts_at = b.mul(panel, _I64(4 * PANEL))
        any_hit = _I32(0)
        for j in range(GROUP):
            theirs = [_splat(b, _load(b, column_facts, 4 * j + f, ir.FloatType())) for f in range(4)]
            bits = _I32(0)
            for h in range(2):
                ours = [
                    _load(b, row_facts, b.add(facts_at, _I64(f * PANEL + 8 * h)), _FLOATS) for f in range(4)
                ]
                dot = b.fmul(b.sitofp(b.load(sums[j][h]), _FLOATS), b.fmul(ours[0], theirs[0]))
                square = b.fsub(b.fadd(ours[1], theirs[1]), b.fadd(dot, dot))
                bound = b.fdiv(square, b.fadd(ours[2], theirs[2]))
                b.store(bound, _at(b, out, j * PANEL + 8 * h, _FLOATS), align=1)
                wanted = b.or_(b.fcmp_ordered("<", bound, ours[3]), b.fcmp_ordered("<", bound, theirs[3]))
                bits = b.or_(bits, b.shl(b.zext(b.bitcast(wanted, ir.IntType(8)), _I32), _I32(8 * h)))
            b.store(bits, _at(b, hits, j, _I32))
            any_hit = b.or_(any_hit, bits)
        return any_hit

    return types.int32(panels, row_facts, panel, pairs, columns, column_facts, out, hits), emit


@_intrinsic
def widen(_: Any, value: Any) -> Any:
    """A float64 from a float, or from the bits of a float16, which numba has no type for."""

    def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
        if value == types.uint16:
            return b.fpext(b.bitcast(args[0], ir.HalfType()), ir.DoubleType())
        return context.cast(b, args[0], value, types.float64)

    return types.float64(value), emit


@_intrinsic
def sum_lanes(
    _: Any, x: Any, row_a: Any, row_b: Any, offsets: Any, slot_a: Any, slot_b: Any, out: Any
) -> Any:
    """Sum the squared gaps between two centroids into LANES totals, leaving out a last partial step."""

    def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
        rows, row_a, row_b, offsets, slot_a, slot_b, out = _unpack(context, b, signature, args)
        stored = {16: ir.HalfType(), 32: ir.FloatType(), 64: ir.DoubleType()}[x.dtype.bitwidth]
        d = b.extract_value(rows.shape, 1)
        totals = cgutils.alloca_once_value(b, _DOUBLES([0.0] * LANES))
        with cgutils.for_range(b, b.udiv(d, _I64(LANES))) as loop:

            def read(array: Any, row: Any, kind: Any) -> Any:
                at = b.add(b.mul(row, d), b.mul(loop.index, _I64(LANES)))
                values = _load(b, array, at, ir.VectorType(kind, LANES))
                return values if kind == ir.DoubleType() else b.fpext(values, _DOUBLES)

            gap = b.fadd(
                b.fsub(read(rows, row_b, stored), read(rows, row_a, stored)),
                b.fsub(read(offsets, slot_b, ir.DoubleType()), read(offsets, slot_a, ir.DoubleType())),
            )
            b.store(b.fadd(b.load(totals), b.fmul(gap, gap)), totals)
        b.store(b.load(totals), _at(b, out, 0, _DOUBLES), align=1)
        return context.get_dummy_value()

    return types.void(x, row_a, row_b, offsets, slot_a, slot_b, out), emit
