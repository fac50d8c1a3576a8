"""The lists of candidates, settled one cluster at a time by a compiled loop."""

import functools
import math
from typing import Any

import numpy as np
from torch import Tensor

from lc_ray.cluster.ward.lists import SLACK, UNDERFLOW, Lists
from lc_ray.cluster.ward.threads import LEAST_WORK, even_slices, run_all, thread_count
from lc_ray.cluster.ward.x86.centroids import FLOAT64_WORK, X86Clusters, centroid_arguments, merge_cost
from lc_ray.cluster.ward.x86.coarse import COPY_ARGUMENTS, X86Copy, pair_bound
from lc_ray.simd.jit import F64, I8, I32, I64, Function, Kernel, Pinned, Value

# The arrays of `Lists` that the kernel takes under their own names.
_ARRAYS = {"nearest": "i8", "cost": "f8", "candidates": "i4", "bounds": "f8", "floor": "f8", "owner": "i8"}
_ARRAYS |= {"merged_in": "i4"}
# Sorting one list takes about as long as this many 16-bit products.
_WORK_FOR_A_LIST = 2**14
# A fresh bound is usually within this factor of the cost. Only the speed depends on that.
_NEAR = 1.01


class X86Lists(Lists):
    """Lists that bound a promising candidate afresh from the coarse copy, and so measure few in float64."""

    clusters: X86Clusters
    _copy: X86Copy
    has_needed_float64 = False

    def adopt(self, rows: Tensor, ids: Tensor, bounds: Tensor, unit: float) -> None:
        """Take a search's lists and settle them in compiled code."""
        names = np.ascontiguousarray(rows.numpy())
        scaled = np.maximum(bounds.numpy(), 0, dtype=np.float64)
        scaled *= unit
        self.candidates.numpy()[names] = ids.numpy()[:, :-1]
        self.bounds.numpy()[names] = scaled[:, :-1]
        self.floor.numpy()[names] = scaled[:, -1]
        self._settle_with(names, names)

    def adopt_certain(self, rows: Tensor, ids: Tensor, bounds: Tensor) -> None:
        """Take a float64 search's lists, and note that this tree needs such searches."""
        super().adopt_certain(rows, ids, bounds)
        self.has_needed_float64 = True

    def announce(self, kept: Tensor, absorbed: Tensor, cost: Tensor) -> None:
        """Begin a round in which these pairs merge, in compiled code."""
        self.round += 1
        announcing()(
            **self.arguments(),
            size=self.clusters.size.numpy(),
            kept=kept.numpy(),
            absorbed=absorbed.numpy(),
            costs=cost.numpy(),
            count=len(kept),
            least=float(self.clusters.least_third_size()),
            this_round=self.round,
            n=len(self.owner),
        )

    def repair(self, kept: Tensor, absorbed: Tensor) -> None:
        """Settle the new clusters, and those that lost their neighbour, in compiled code."""
        bereft = self._bereft().numpy()
        self._settle_with(np.concatenate([kept.numpy(), bereft]), np.concatenate([absorbed.numpy(), bereft]))

    def arguments(self) -> dict[str, Any]:
        """Return the arguments by which a kernel reads and writes the lists."""
        return self._pinned

    @functools.cached_property
    def _pinned(self) -> dict[str, Any]:
        arrays = {name: Pinned(getattr(self, name).numpy()) for name in _ARRAYS}
        return arrays | {"unsure": Pinned(self.unsure.numpy().view(np.int8)), "k": self.k, "unit": self._copy.unit}

    def _settle_with(self, rows: np.ndarray, partners: np.ndarray) -> None:
        """Settle each row, which inherits its partner's candidates. A row that has not merged is its own partner."""
        kernel = settling(self.clusters.type_code)
        state = self.arguments() | self.clusters.arguments() | self._copy.arguments()

        def settle(part: slice) -> None:
            kernel(
                **state,
                rows=rows[part],
                partners=partners[part],
                count=part.stop - part.start,
                work_ids=np.empty(2 * self.k, np.int64),
                work_bounds=np.empty(2 * self.k),
            )

        # A new cluster takes several times as long as another, and those come first. So the tasks are small.
        work = len(rows) * (4 * FLOAT64_WORK * state["d"] + _WORK_FOR_A_LIST)
        run_all(settle, even_slices(len(rows), min(work // LEAST_WORK, 8 * thread_count()), 1))


@functools.cache
def announcing() -> Kernel:
    """Compile `Lists.announce`. `least` is the least size of a third cluster."""
    pairs = {"kept": "i8", "absorbed": "i8", "costs": "f8", "count": "int"}
    f = Function(**_ARRAYS, **pairs, size="f8", least="float", this_round="int", n="int")
    given = f.named
    least = given.least
    with f.loop(0, given.count) as i:
        a = given.kept[i]
        b = given.absorbed[i]
        cost = given.costs[i]
        weighted = (given.size[a] + least) * given.floor[a] + (given.size[b] + least) * given.floor[b] - least * cost
        to_smallest = weighted / (given.size[a] + given.size[b] + least)
        to_largest = given.floor[a] + given.floor[b] - cost
        given.floor[a] = to_smallest.at_most(to_largest) / SLACK
        given.merged_in[a] = given.this_round.cast("trunc", I32)
        given.merged_in[b] = given.this_round.cast("trunc", I32)
        given.owner[b] = a
    with f.loop(0, given.n) as row:
        given.owner[row] = given.owner[given.owner[row]]
    return f.compile()


@functools.cache
def settling(type_code: str) -> Kernel:
    """Compile `Lists._settle`. `work_ids` and `work_bounds` hold the candidates of the row at hand."""
    lists = {**_ARRAYS, "unsure": "i1", "k": "int", "unit": "float"}
    task = {"rows": "i8", "partners": "i8", "count": "int", "work_ids": "i8", "work_bounds": "f8"}
    f = Function(**centroid_arguments(type_code), **COPY_ARGUMENTS, **lists, **task)
    given = f.named
    with f.loop(0, given.count) as i:
        row = given.rows[i]
        length = _gather(f, row, given.partners[i])
        _sort(f, length)
        _refresh(f, row, length)
        _sort(f, length)
        nearest, cost = _cheapest(f, row, length)
        _sort(f, length)
        _store(f, row, length)
        given.nearest[row] = nearest
        given.cost[row] = cost
        is_sure = cost * SLACK + UNDERFLOW < given.floor[row]
        given.unsure[row] = is_sure.cast("zext", I8) ^ 1
    return f.compile()


def _gather(f: Function, row: Value, partner: Value) -> Value:
    """Fill the work arrays with the living clusters that the two lists name, each once. Return their number."""
    given = f.named
    is_new = row.differs(partner)
    length = f.variable(I64, 0)
    with f.loop(0, given.k + given.k * is_new.cast("zext", I64)) as place:
        at = f.variable(I64, row * given.k + place)
        with f.when(given.k <= place):
            at.value = partner * given.k + place - given.k
        candidate = given.owner[given.candidates[at.value].cast("sext", I64)]
        bound = f.variable(F64, given.bounds[at.value])

        # A list ascends, so of two candidates that now share an owner, the first has the lower bound.
        is_wanted = candidate.differs(row) & (bound.value < math.inf)
        with f.when(is_wanted & _is_absent(f, candidate, length.value)):
            # A bound for one half of a new cluster says nothing of the whole.
            with f.when(is_new):
                bound.value = 0.0
            given.work_ids[length.value] = candidate
            given.work_bounds[length.value] = bound.value
            length.value += 1
    return length.value


def _is_absent(f: Function, candidate: Value, length: Value) -> Value:
    matches = f.variable(I64, 0)
    with f.loop(0, length) as place:
        matches.value += f.named.work_ids[place].equals(candidate).cast("zext", I64)
    return matches.value.equals(0)


def _refresh(f: Function, row: Value, length: Value) -> None:
    """Raise the bounds of the promising candidates to what the coarse copy says today.

    A candidate may have grown since it was listed, and 16-bit products show that for less than a measurement.
    """
    given = f.named
    lowest = f.variable(F64, math.inf)
    with f.loop(0, length) as place, f.when(given.work_bounds[place] <= lowest.value * _NEAR):
        fresh = pair_bound(f, row, given.work_ids[place]).cast("fpext", F64) * given.unit
        bound = fresh.at_least(given.work_bounds[place])
        given.work_bounds[place] = bound
        lowest.value = lowest.value.at_most(bound)


def _sort(f: Function, length: Value) -> None:
    """Sort the work arrays by bound. They are short and nearly in order, so this is an insertion sort."""
    ids = f.named.work_ids
    bounds = f.named.work_bounds
    with f.loop(1, length) as place:
        candidate = ids[place]
        bound = bounds[place]
        at = f.variable(I64, place)
        with f.repeat(lambda: (at.value > 0) & (bounds[(at.value - 1).at_least(0)] > bound)):
            ids[at.value] = ids[at.value - 1]
            bounds[at.value] = bounds[at.value - 1]
            at.value -= 1
        ids[at.value] = candidate
        bounds[at.value] = bound


def _cheapest(f: Function, row: Value, length: Value) -> tuple[Value, Value]:
    """Measure every candidate that may be the cheapest, and return the cheapest with its cost."""
    given = f.named
    nearest = f.variable(I64, row)
    least = f.variable(F64, math.inf)
    with f.loop(0, length) as place, f.when(given.work_bounds[place] <= least.value * SLACK):
        candidate = given.work_ids[place]
        cost = merge_cost(f, row, candidate)
        given.work_bounds[place] = cost
        wins_tie = cost.equals(least.value) & ((candidate ^ row) < (nearest.value ^ row))
        with f.when((cost < least.value) | wins_tie):
            nearest.value = candidate
            least.value = cost
    return nearest.value, least.value


def _store(f: Function, row: Value, length: Value) -> None:
    """Keep the k best candidates as the row's list, and lower its floor to cover the others."""
    given = f.named
    with f.loop(0, given.k) as place:
        at = row * given.k + place
        given.candidates[at] = row.cast("trunc", I32)
        given.bounds[at] = math.inf
        with f.when(place < length):
            given.candidates[at] = given.work_ids[place].cast("trunc", I32)
            given.bounds[at] = given.work_bounds[place]
    with f.when(length > given.k):
        given.floor[row] = given.floor[row].at_most(given.work_bounds[given.k])
