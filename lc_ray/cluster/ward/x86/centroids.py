"""The float64 work on centroids, by the same operations in the same order as `Clusters`."""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lc_ray.cluster.ward.clusters import LANES, Clusters
from lc_ray.cluster.ward.threads import run_all, shares
from lc_ray.simd.jit import F64, Array, Function, Kernel, Pinned, Value

# One float64 element of a centroid takes about as long as this many 16-bit products.
FLOAT64_WORK = 64
# The values of a centroid that a kernel takes at once, where the order of a sum is free.
SPAN = 16


class X86Clusters(Clusters):
    """Clusters whose distances and merges are compiled."""

    def squared_distances(self, a: Tensor, b: Tensor) -> Tensor:
        """Measure the pairs in compiled code, on all threads and without temporaries."""
        kernel = _measure(self.type_code)
        state = self.arguments()
        left = a.contiguous().numpy()
        right = b.contiguous().numpy()
        result = np.empty(len(a))

        def measure(part: slice) -> None:
            kernel(**state, left=left[part], right=right[part], count=len(left[part]), result=result[part])

        run_all(measure, shares(len(a), FLOAT64_WORK * self.x.shape[1]))
        return torch.from_numpy(result)

    def join(self, kept: Tensor, absorbed: Tensor, target: Tensor) -> None:
        """Write the pairs' joint centroids in compiled code."""
        kernel = joining(self.type_code)
        state = self.arguments()
        pairs = {"kept": kept.numpy(), "absorbed": absorbed.numpy(), "targets": target.numpy()}

        def join(part: slice) -> None:
            parts = {name: np.ascontiguousarray(column[part]) for name, column in pairs.items()}
            kernel(**state, **parts, count=part.stop - part.start)

        run_all(join, shares(len(pairs["kept"]), FLOAT64_WORK * state["d"]))

    def centred(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """Compute the centroids relative to `centre`, and their errors, in compiled code."""
        points, errors = self.centred_in_numpy(ids.contiguous().numpy())
        return torch.from_numpy(points), torch.from_numpy(errors)

    def centred_in_numpy(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Do `centred` with NumPy's arrays."""
        state = self.arguments()
        points = np.empty((len(rows), state["d"]))
        errors = np.empty(len(rows))
        kernel = centring(self.type_code)
        kernel(**state, centre=self.centre.numpy(), rows=rows, count=len(rows), points=points, errors=errors)
        return points, errors

    def add_slots(self, count: int) -> None:
        """Make room for more offsets, which moves them."""
        super().add_slots(count)
        self._pinned["offsets"] = Pinned(self.offsets.numpy())

    @functools.cached_property
    def type_code(self) -> str:
        """NumPy's code for the type of the vectors."""
        return f"f{self.x.element_size()}"

    def arguments(self) -> dict[str, Any]:
        """Return the values of the arguments that `centroid_arguments` declares."""
        return self._pinned

    @functools.cached_property
    def _pinned(self) -> dict[str, Any]:
        arrays = ("x", "offsets", "slot", "size", "mass", "variance")
        return {"d": self.x.shape[1], **{name: Pinned(getattr(self, name).numpy()) for name in arrays}}


def centroid_arguments(type_code: str) -> dict[str, str]:
    """Declare the arguments by which a kernel reads the centroids."""
    return {"x": type_code, "d": "int", "offsets": "f8", "slot": "i8", "size": "f8", "mass": "f8", "variance": "f8"}


class Centroid:
    """A cluster's centroid inside a kernel: its row of the vectors, plus its offset."""

    def __init__(self, f: Function, cluster: Value) -> None:
        given = f.named
        self._row: Array = given.x + cluster * given.d
        self._offset: Array = given.offsets + given.slot[cluster] * given.d

    def row(self, start: Value, lanes: int) -> Value:
        """Load a part of the row, as float64."""
        return self._row.vector(start, lanes).cast("fpext", F64, lanes)

    def offset(self, start: Value, lanes: int) -> Value:
        """Load a part of the offset."""
        return self._offset.vector(start, lanes)

    def minus(self, other: "Centroid", start: Value, lanes: int) -> Value:
        """Compute a part of the gap between two centroids."""
        rows = self.row(start, lanes) - other.row(start, lanes)
        return rows + (self.offset(start, lanes) - other.offset(start, lanes))


def squared_distance(f: Function, a: Value, b: Value) -> Value:
    """Emit `Clusters.squared_distances` for one pair."""
    d = f.named.d
    left = Centroid(f, a)
    right = Centroid(f, b)
    sums = f.variable(F64, 0.0, LANES)
    whole = d - d % LANES
    with f.loop(0, whole, LANES) as start:
        gap = right.minus(left, start, LANES)
        sums.value += gap * gap
    # The last few squares go to the first few totals, which must be in memory to be indexed.
    totals = f.local(F64, LANES)
    totals[0] = sums.value
    for place, lanes in f.spans(d - whole, 4):
        gap = right.minus(left, whole + place, lanes)
        totals[place] = totals.vector(place, lanes) + gap * gap
    return totals.vector(0, LANES).sum()


def merge_cost(f: Function, a: Value, b: Value) -> Value:
    """Emit `Clusters.costs` for one pair."""
    given = f.named
    squares = squared_distance(f, a, b) + (given.variance[a] + given.variance[b])
    return squares * (given.mass[a] * given.mass[b] / (given.mass[a] + given.mass[b]))


class SumOfSquares:
    """A running sum of squares, for the body of `Function.spans`."""

    def __init__(self, f: Function) -> None:
        self._f = f
        self._by_lanes = {lanes: f.variable(F64, 0.0, lanes) for lanes in (SPAN, 1)}

    def add(self, value: Value, lanes: int) -> None:
        """Emit code that adds the squares of a vector of `lanes` values."""
        self._by_lanes[lanes].value += value * value

    def root(self) -> Value:
        """Emit code for the square root of the sum so far."""
        total = self._by_lanes[SPAN].value.sum() + self._by_lanes[1].value.sum()
        return self._f.call("llvm.sqrt.f64", F64, total)


@functools.cache
def centring(type_code: str) -> Kernel:
    """Compile `Clusters.centred`."""
    f = Function(**centroid_arguments(type_code), centre="f8", rows="i8", count="int", points="f8", errors="f8")
    given = f.named
    with f.loop(0, given.count) as i:
        centroid = Centroid(f, given.rows[i])
        point_squares = SumOfSquares(f)
        offset_squares = SumOfSquares(f)
        for start, lanes in f.spans(given.d, SPAN):
            offset = centroid.offset(start, lanes)
            point = centroid.row(start, lanes) - given.centre.vector(start, lanes) + offset
            given.points[i * given.d + start] = point
            point_squares.add(point, lanes)
            offset_squares.add(offset, lanes)
        given.errors[i] = (point_squares.root() + offset_squares.root()) * 2.0**-51
    return f.compile()


@functools.cache
def _measure(type_code: str) -> Kernel:
    f = Function(**centroid_arguments(type_code), left="i8", right="i8", count="int", result="f8")
    given = f.named
    with f.loop(0, given.count) as i:
        given.result[i] = squared_distance(f, given.left[i], given.right[i])
    return f.compile()


@functools.cache
def joining(type_code: str) -> Kernel:
    """Compile `Clusters.join`."""
    f = Function(**centroid_arguments(type_code), kept="i8", absorbed="i8", targets="i8", count="int")
    given = f.named
    with f.loop(0, given.count) as i:
        kept = given.kept[i]
        absorbed = given.absorbed[i]
        target = given.targets[i]
        total = given.size[kept] + given.size[absorbed]
        share = given.size[absorbed] / total
        old = Centroid(f, kept)
        other = Centroid(f, absorbed)
        for start, lanes in f.spans(given.d, 8):
            shift = other.minus(old, start, lanes) * share.splat(lanes)
            given.offsets[target * given.d + start] = shift + old.offset(start, lanes)
        given.slot[kept] = target
        given.size[kept] = total
        given.size[absorbed] = 0.0
    return f.compile()
