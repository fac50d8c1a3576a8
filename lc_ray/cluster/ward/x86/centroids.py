"""The float64 work on centroids, by the same operations in the same order as `Clusters`."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lc_ray.cluster.ward.clusters import LANES, Clusters
from lc_ray.cluster.ward.threads import run_all, shares
from lc_ray.simd.jit import F64, Array, Function, Value

# One float64 element of a centroid takes about as long as this many 16-bit products.
FLOAT64_WORK = 64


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
        kernel = _join(self.type_code)
        state = self.arguments()
        pairs = torch.stack([kept, absorbed, target], 1).numpy()

        def join(part: slice) -> None:
            kernel(**state, pairs=pairs[part], count=len(pairs[part]))

        run_all(join, shares(len(pairs), FLOAT64_WORK * self.x.shape[1]))

    @property
    def type_code(self) -> str:
        """NumPy's code for the type of the vectors."""
        return f"f{self.x.element_size()}"

    def arguments(self) -> dict[str, Any]:
        """Return the values of the arguments that `centroid_arguments` declares."""
        return {
            "x": self.x.numpy(),
            "d": self.x.shape[1],
            "offsets": self.offsets.numpy(),
            "slot": self.slot.numpy(),
            "size": self.size.numpy(),
            "mass": self.mass.numpy(),
            "variance": self.variance.numpy(),
        }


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
    with f.loop(whole, d) as position:
        gap = right.minus(left, position, 1)
        totals[position - whole] = totals.vector(position - whole, 1) + gap * gap
    return totals.vector(0, LANES).sum()


def merge_cost(f: Function, a: Value, b: Value) -> Value:
    """Emit `Clusters.costs` for one pair."""
    given = f.named
    squares = squared_distance(f, a, b) + (given.variance[a] + given.variance[b])
    return squares * (given.mass[a] * given.mass[b] / (given.mass[a] + given.mass[b]))


@functools.cache
def _measure(type_code: str) -> Callable[..., None]:
    f = Function(**centroid_arguments(type_code), left="i8", right="i8", count="int", result="f8")
    given = f.named
    with f.loop(0, given.count) as i:
        given.result[i] = squared_distance(f, given.left[i], given.right[i])
    return f.compile()


@functools.cache
def _join(type_code: str) -> Callable[..., None]:
    """Compile `Clusters.join`. A row of `pairs` is the kept cluster, the absorbed one and the target slot."""
    f = Function(**centroid_arguments(type_code), pairs="i8", count="int")
    given = f.named
    with f.loop(0, given.count) as i:
        kept, absorbed, target = (given.pairs[i * 3 + column] for column in range(3))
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
