"""The two inner loops for x86 processors with AVX2 or AVX-512.

The search multiplies 16-bit integers, and sifts a tile's bounds while they are in registers.
"""

import functools
import math
from collections.abc import Callable

from llvmlite import ir

from lc_ray.cluster.ward.clusters import LANES
from lc_ray.cluster.ward.coarse import PADDING
from lc_ray.simd.jit import F32, F64, I16, I32, I64, Array, Function, Value
from lc_ray.simd.tiles import GROUP, MULTIPLY_ADD, multiply, prefetch

# What a tile needs to know of a cluster: step, base, inverse size, tail, and the bound that its list asks for.
FACTS, _WANTED = 5, 4


@functools.cache
def scan(lanes: int) -> Callable[..., None]:
    """Offer every column to every row's list and, if `both`, every row to every column's list.

    `pairs` is the coarse copy read as int32, `depth` to a row. A list has `places` ids and ascending
    bounds. `panels` and `row_facts` are scratch for `height` rows, a multiple of 2 * lanes.

    Tiles multiply the first `head` of each row. Only the pairs that a list might then still want get the rest,
    one by one, and `finished` counts them.
    """
    tall = 2 * lanes
    f = Function(
        **{"pairs": "i4", "depth": "int", "step": "f4", "base": "f4", "inverse_size": "f4"},
        **{"head": "int", "tail": "f4", "finished": "i8"},
        **{"rows": "i8", "row_count": "int", "row_ids": "i4", "row_bounds": "f4"},
        **{"columns": "i8", "column_count": "int", "column_ids": "i4", "column_bounds": "f4"},
        **{"both": "int", "places": "int", "panels": "i4", "row_facts": "f4", "height": "int"},
    )
    pairs, depth, step, base, inverse_size, head, tail, finished, rows, row_count, row_ids, row_bounds = f.arguments[
        :12
    ]
    columns, column_count, column_ids, column_bounds, both, places, panels, row_facts, height = f.arguments[12:]
    group, column_facts = f.local(I64, GROUP), f.local(F32, GROUP * FACTS)
    products, hits = f.local(I32, GROUP * tall), f.local(I64, GROUP)

    with f.loop(0, row_count, height) as top:
        count = (row_count - top).at_most(height)
        # Transpose the rows into panels, (depth, tall) each. A ragged panel or group repeats its last.
        with f.loop(0, count, tall) as first, f.loop(0, tall) as lane:
            i = top + (first + lane).at_most(count - 1)
            source, panel = pairs + rows[i] * depth, panels + (first * head + lane)
            with f.loop(0, head) as t:
                panel[t * tall] = source[t]
            facts = row_facts + (first * FACTS + lane)
            for fact, array in enumerate((step, base, inverse_size, tail)):
                facts[fact * tall] = array[rows[i]]
            facts[_WANTED * tall] = row_bounds[(i + 1) * places - 1]

        with f.loop(0, column_count, GROUP) as left:
            with f.loop(0, GROUP) as place:
                j = (left + place).at_most(column_count - 1)
                group[place] = columns[j]
                facts = column_facts + place * FACTS
                for fact, array in enumerate((step, base, inverse_size, tail)):
                    facts[fact] = array[columns[j]]
                facts[_WANTED] = -math.inf
                with f.when(both > 0):
                    facts[_WANTED] = column_bounds[(j + 1) * places - 1]

            with f.loop(0, count, tall) as first:
                ours = row_facts + first * FACTS
                upcoming = pairs + columns[(left + GROUP + first // tall).at_most(column_count - 1)] * depth
                starts = [pairs + group[place] * depth for place in range(GROUP)]
                with f.loop(head, depth, 16) as t:
                    prefetch(f, upcoming + t)
                dots = multiply(f, panels + first * head, starts, head, upcoming, lanes)
                with (
                    f.when(_sift(dots, ours, column_facts, products, hits, lanes) > 0),
                    f.loop(0, (column_count - left).at_most(GROUP)) as place,
                    f.repeat(lambda: hits[place] > 0),
                ):
                    lane = f.call("llvm.cttz.i64", I64, hits[place], ir.IntType(1)(1))
                    hits[place] &= hits[place] - 1
                    i = top + (first + lane).at_most(count - 1)
                    with f.when((first + lane < count) & rows[i].differs(group[place])):
                        finished[0] += 1
                        left_row, right_row = pairs + rows[i] * depth, pairs + group[place] * depth
                        dot = products[place * tall + lane] + _rest(f, left_row, right_row, head, depth, lanes)
                        mine = [ours[lane + fact * tall] for fact in range(3)]
                        theirs = [column_facts[place * FACTS + fact] for fact in range(3)]
                        square, weight = _terms(dot.cast("sitofp", F32), mine, theirs)
                        bound = square / weight
                        at, wanted = i * places, ours + (lane + _WANTED * tall)
                        _offer(f, row_ids + at, row_bounds + at, places, wanted, group[place], bound)
                        at, wanted = (left + place) * places, column_facts + (place * FACTS + _WANTED)
                        _offer(f, column_ids + at, column_bounds + at, places, wanted, rows[i], bound)
    return f.compile()


def _rest(f: Function, left: Array, right: Array, head: Value, depth: Value, lanes: int) -> Value:
    """The product of two rows from `head` on."""
    kind = ir.VectorType(I32, lanes)
    total = f.local(kind)
    total[0] = 0
    with f.loop(head, depth, PADDING // 2) as start:
        for offset in range(0, PADDING // 2, lanes):
            sides = (row.vector(start + offset, lanes).cast("bitcast", I16, 2 * lanes) for row in (left, right))
            total[0] += f.call(MULTIPLY_ADD[lanes], kind, *sides)
    return f.call(f"llvm.vector.reduce.add.v{lanes}i32", I32, total[0])


def _terms(dot: Value, ours: list[Value], theirs: list[Value]) -> tuple[Value, Value]:
    """A bound's numerator and denominator."""
    scaled = dot * (ours[0] * theirs[0])
    return ours[1] + theirs[1] - (scaled + scaled), ours[2] + theirs[2]


def _sift(dots: list[Value], row_facts: Array, column_facts: Array, products: Array, hits: Array, lanes: int) -> Value:
    """Store a tile's products, and for each column a bit for each row where either list may want the other."""
    masks = []
    for j in range(GROUP):
        theirs = [column_facts[j * FACTS + fact].splat(lanes) for fact in range(FACTS)]
        bits = []
        for half in range(2):
            ours = [row_facts.vector((fact * 2 + half) * lanes, lanes) for fact in range(FACTS)]
            products[(j * 2 + half) * lanes] = dot = dots[2 * j + half]
            # By Cauchy and Schwarz, the rest of the product is at most the product of the tails' norms.
            square, weight = _terms(dot.cast("sitofp", F32, lanes) + ours[3] * theirs[3], ours, theirs)
            wanted = (square < ours[_WANTED] * weight) | (square < theirs[_WANTED] * weight)
            bits.append(wanted.cast("bitcast", ir.IntType(lanes)).cast("zext", I64))
        hits[j] = mask = bits[0] | bits[1] * 2**lanes
        masks.append(mask)
    return functools.reduce(lambda a, b: a | b, masks)


def _offer(f: Function, ids: Array, bounds: Array, places: Value, wanted: Array, cluster: Value, bound: Value) -> None:
    """Put a cluster into a sorted list if its bound is below `wanted`, which tracks the list's last."""
    with f.when(bound < wanted[0]):
        at = f.local(I64)
        at[0] = places - 1
        with f.repeat(lambda: (at[0] > 0) & (bounds[at[0] - at[0].at_most(1)] > bound)):
            ids[at[0]], bounds[at[0]] = ids[at[0] - 1], bounds[at[0] - 1]
            at[0] -= 1
        ids[at[0]], bounds[at[0]] = cluster.cast("trunc", I32), bound
        wanted[0] = bounds[places - 1]


@functools.cache
def measure(dtype: str) -> Callable[..., None]:
    """`squared_distances` for vectors of a NumPy type code, with the same operations in the same order."""
    f = Function(x=dtype, d="int", offsets="f8", slot="i8", left="i8", right="i8", count="int", out="f8")
    x, d, offsets, slot, left, right, count, out = f.arguments
    sums, totals = f.local(ir.VectorType(F64, LANES)), f.local(F64, LANES)
    with f.loop(0, count) as i:
        a, b = left[i], right[i]
        sources = x + b * d, x + a * d, offsets + slot[b] * d, offsets + slot[a] * d

        def squares(start: Value, lanes: int) -> Value:
            x_b, x_a, offset_b, offset_a = (row.vector(start, lanes).cast("fpext", F64, lanes) for row in sources)
            gap = (x_b - x_a) + (offset_b - offset_a)
            return gap * gap

        sums[0] = 0.0
        whole = d - d % LANES
        with f.loop(0, whole, LANES) as start:
            sums[0] += squares(start, LANES)
        totals[0] = sums[0]
        with f.loop(whole, d) as t:
            totals[t - whole] = totals.vector(t - whole, 1) + squares(t, 1)
        total, half = totals.vector(0, LANES), LANES // 2
        while half:
            total = total.pick(list(range(half))) + total.pick(list(range(half, 2 * half)))
            half //= 2
        out[i] = total
    return f.compile()
