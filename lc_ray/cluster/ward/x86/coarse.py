"""The coarse copy in int16: rounding centroids into it, and bounding one pair's cost from it."""

import functools
from typing import Any, NamedTuple

import numpy as np
import torch
from llvmlite import ir
from torch import Tensor

from lc_ray.cluster.ward.blocks import blocks
from lc_ray.cluster.ward.coarse import LEAST_STEP, NORM, PADDING, SHARE, CoarseCopy
from lc_ray.cluster.ward.threads import run_all, shares
from lc_ray.cluster.ward.x86.centroids import FLOAT64_WORK, SPAN, SumOfSquares, X86Clusters, centring
from lc_ray.simd.jit import F32, F64, I16, I32, Array, Function, Kernel, Pinned, Value
from lc_ray.simd.tiles import multiply_add

# The arguments by which a kernel reads the copy. `words` is `values` seen as int32, with `depth` of them to a row.
COPY_ARGUMENTS = {"words": "i4", "depth": "int", "step": "f4", "base": "f4", "inverse_size": "f4"}


class X86Copy(CoarseCopy):
    """A coarse copy whose products are exact."""

    dtype = torch.int16
    clusters: X86Clusters

    def update(self, ids: Tensor) -> None:
        """Round the current centroids of `ids` in compiled code, and measure what that lost."""
        names = ids.contiguous().numpy()
        # Compile here, or else every thread would.
        centring(self.clusters.type_code)
        rounding()
        width = self.values.shape[1]
        parts = shares(len(names), width * (FLOAT64_WORK + (4 * width if self.axes else 0)))
        run_all(self._update_in_blocks, [names[part] for part in parts])

    def lower_bounds(self, rows: Tensor, ids: Tensor) -> Tensor:
        """Bound the cost between rows[i] and each of ids[i] in compiled code, without temporaries."""
        kernel = _bound_pairs()
        state = self.arguments()
        left = np.repeat(rows.numpy(), ids.shape[1])
        right = ids.long().contiguous().numpy().reshape(-1)
        result = np.empty(len(left), np.float32)

        def bound(part: slice) -> None:
            kernel(**state, left=left[part], right=right[part], count=len(left[part]), result=result[part])

        run_all(bound, shares(len(left), 8 * self.values.shape[1]))
        return torch.from_numpy(result).view(ids.shape).double().clamp_(min=0).mul_(self.unit)

    def arguments(self) -> dict[str, Any]:
        """Return the values of `COPY_ARGUMENTS`."""
        return self._pinned

    def arguments_for_rounding(self) -> dict[str, Any]:
        """Return the arguments of the `rounding` kernel that never change."""
        return self._for_rounding

    @functools.cached_property
    def _pinned(self) -> dict[str, Any]:
        words = self.values.numpy().view(np.int32)
        terms = {name: Pinned(getattr(self, name).numpy()) for name in ("step", "base", "inverse_size")}
        return {"words": Pinned(words), "depth": words.shape[1], **terms}

    @functools.cached_property
    def _for_rounding(self) -> dict[str, Any]:
        centroids = self.clusters.arguments()
        return {
            **self.arguments(),
            **{name: centroids[name] for name in ("d", "mass", "variance")},
            "values": Pinned(self.values.numpy()),
            "tails": Pinned(self.tails.numpy() if self.axes else np.empty(0, np.float32)),
            "tails_width": len(self.values) if self.axes else 0,
            "scale": self.scale,
            "norm_share": 1 - self.product_error,
        }

    def _update_in_blocks(self, names: np.ndarray) -> None:
        state = self._for_rounding
        # Without axes a block is small, so that it stays in the cache from one kernel to the next.
        for part in blocks(len(names), state["d"] * (2 if self.axes else 8), self.values.device):
            rows = names[part]
            points, errors = self.clusters.centred_in_numpy(rows)
            if self.axes:
                turned = self.axes.turn(torch.from_numpy(points), torch.from_numpy(errors))
                points, errors = (array.numpy() for array in turned)
            rounding()(**state, rows=rows, count=len(rows), points=points, errors=errors)


class Terms(NamedTuple):
    """What the bound needs of a cluster besides its row of the copy. Each is a number or a vector."""

    step: Value
    base: Value
    inverse_size: Value


def terms_of(f: Function, cluster: Value) -> Terms:
    """Load a cluster's terms."""
    given = f.named
    return Terms(given.step[cluster], given.base[cluster], given.inverse_size[cluster])


def bound_fraction(product: Value, ours: Terms, theirs: Terms) -> tuple[Value, Value]:
    """Return the numerator and the denominator of a pair's bound, from the float32 product of its rows."""
    scaled = product * (ours.step * theirs.step)
    return ours.base + theirs.base - (scaled + scaled), ours.inverse_size + theirs.inverse_size


def row_product(f: Function, a: Value, b: Value, first_word: Value | int, lanes: int) -> Value:
    """Multiply two clusters' rows of the copy, from `first_word` to the end."""
    given = f.named
    left = given.words + a * given.depth
    right = given.words + b * given.depth
    sums = f.variable(I32, 0, lanes)
    with f.loop(first_word, given.depth, PADDING // 2) as start:
        for offset in range(0, PADDING // 2, lanes):
            ours = left.vector(start + offset, lanes)
            theirs = right.vector(start + offset, lanes)
            sums.value = multiply_add(f, sums.value, ours, theirs, lanes, "pmaddwd")
    return sums.value.sum()


def pair_bound(f: Function, a: Value, b: Value) -> Value:
    """Emit the float32 bound on the cost of two clusters, before `unit`."""
    product = row_product(f, a, b, 0, 8).cast("sitofp", F32)
    square, weight = bound_fraction(product, terms_of(f, a), terms_of(f, b))
    return square / weight


@functools.cache
def _bound_pairs() -> Kernel:
    """Compile the bound between left[i] and right[i], before `unit`."""
    f = Function(**COPY_ARGUMENTS, left="i8", right="i8", count="int", result="f4")
    given = f.named
    with f.loop(0, given.count) as i:
        given.result[i] = pair_bound(f, given.left[i], given.right[i])
    return f.compile()


@functools.cache
def rounding() -> Kernel:
    """Compile the rounding of `CoarseCopy.update`. A `tails_width` of 0 says that there are no tails to write."""
    source = {"rows": "i8", "count": "int", "points": "f8", "errors": "f8", "d": "int", "mass": "f8", "variance": "f8"}
    target = {"values": "i2", "tails": "f4", "tails_width": "int"}
    f = Function(**COPY_ARGUMENTS, **source, **target, scale="float", norm_share="float")
    given = f.named
    with f.loop(0, given.count) as i:
        cluster = given.rows[i]
        point = given.points + i * given.d
        step = (_norm(f, point) * (given.scale / NORM)).at_least(LEAST_STEP).cast("fptrunc", F32)
        exact_step = step.cast("fpext", F64)
        factor = given.scale / exact_step

        kept_squares = SumOfSquares(f)
        lost_squares = SumOfSquares(f)
        for start, lanes in f.spans(given.d, SPAN):
            scaled = point.vector(start, lanes) * factor.splat(lanes)
            rounded = f.call(f"llvm.rint.v{lanes}f64", ir.VectorType(F64, lanes), scaled)
            whole = rounded.cast("fptosi", I32, lanes).cast("trunc", I16, lanes)
            given.values[cluster * given.depth * 2 + start] = whole
            kept_squares.add(rounded, lanes)
            lost_squares.add(scaled - rounded, lanes)

        error = (lost_squares.root() + 2.0**-30) * exact_step + given.errors[i] * given.scale
        norm = kept_squares.root() * exact_step
        squares = norm * norm + given.variance[cluster] * (given.scale * given.scale)
        base = squares * given.norm_share - error * error * (2.5 / SHARE)
        given.step[cluster] = step
        given.base[cluster] = (base - 2.0**-100).cast("fptrunc", F32)
        given.inverse_size[cluster] = (f.variable(F64, 1.0).value / given.mass[cluster]).cast("fptrunc", F32)
        with f.when(given.tails_width > 0):
            _write_tails(f, cluster)
    return f.compile()


def _norm(f: Function, point: Array) -> Value:
    squares = SumOfSquares(f)
    for start, lanes in f.spans(f.named.d, SPAN):
        squares.add(point.vector(start, lanes), lanes)
    return squares.root()


def _write_tails(f: Function, cluster: Value) -> None:
    """Store the norm of what is left of a row after each multiple of `PADDING` values."""
    given = f.named
    parts = given.depth // (PADDING // 2)
    with f.loop(0, parts) as part:
        square = row_product(f, cluster, cluster, part * (PADDING // 2), 8)
        norm = f.call("llvm.sqrt.f64", F64, square.cast("sitofp", F64))
        given.tails[part * given.tails_width + cluster] = norm.cast("fptrunc", F32)
