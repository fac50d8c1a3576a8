"""Rounds among few clusters, run one after another without a return to Python.

Starting a round's dozen steps from Python takes about half a millisecond, which is most of a small tree's time.
The loop here calls the same kernels in the same order as `Neighbours`, and returns for anything out of the ordinary.
"""

import functools
import math
from collections.abc import Callable

import numpy as np
import torch

from lc_ray.cluster.ward.coarse import NORM, CoarseCopy
from lc_ray.cluster.ward.lists import SLACK, Lists
from lc_ray.cluster.ward.merges import Round
from lc_ray.cluster.ward.threads import thread_count
from lc_ray.cluster.ward.x86 import measuring
from lc_ray.cluster.ward.x86.byte_copy import narrowing
from lc_ray.cluster.ward.x86.centroids import centring, joining, squared_distance
from lc_ray.cluster.ward.x86.coarse import X86Copy, rounding
from lc_ray.cluster.ward.x86.lists import X86Lists, announcing, settling
from lc_ray.cluster.ward.x86.scan import measuring_scan, scan
from lc_ray.cluster.ward.x86.search import scratch_for, sketch_of
from lc_ray.simd.jit import F32, F64, I32, I64, Array, Function, Kernel, Value
from lc_ray.simd.tiles import Instruction

# A round's work goes by the clusters times their width, to which a list adds about as much as this many values.
_VALUES_FOR_A_LIST = 80
# Above this much work, threads save a round more than Python costs it.
_MOST_WITH_THREADS = 2**18
# These two keep a call short enough for Ctrl-C and the progress bar.
_MOST_ALONE = 2**22
_MOST_ROUNDS = 64
# The rows that are searched for at once.
_SEARCHED = 2 * measuring.FEW_ROWS

_MERGES = {"kept": "i8", "absorbed": "i8", "costs": "f8", "sizes": "f8"}
_OWN_ARGUMENTS = {
    **_MERGES,
    # The number of merges after each round that was made.
    "ends": "i8",
    # These two are brought up to date in place.
    "alive": "i8",
    "last_slot": "i8",
    "alive_count": "int",
    "rounds_before": "int",
    "is_average": "int",
    "longest": "float",
    # Scratch for the nearest cluster of each row of a float64 search.
    "found_nearest": "i8",
    # Scratch for a number for each living cluster.
    "chosen": "i8",
}
# The kernels' arguments that the loop fills in itself.
_FILLED_IN = {"count", "rows", "partners", "targets", "least", "this_round", "row_count", "columns", "column_count"}


def small_rounds(lists: Lists, copy: CoarseCopy, lanes: int, vnni: bool) -> list[Round]:
    """Do `SmallRounds`."""
    assert isinstance(lists, X86Lists)
    assert isinstance(copy, X86Copy)
    clusters = lists.clusters
    n, d = clusters.x.shape
    count = len(clusters.alive)
    if copy.axes or count * (d + _VALUES_FOR_A_LIST) > (_MOST_ALONE if thread_count() == 1 else _MOST_WITH_THREADS):
        return []

    instruction, state = sketch_of(copy, vnni)
    state |= clusters.arguments() | copy.arguments_for_rounding() | lists.arguments()
    state |= scratch_for(_SEARCHED, state, lanes)
    merges = {name: np.empty(count, code) for name, code in _MERGES.items()}
    ends = np.zeros(_MOST_ROUNDS, np.int64)
    alive = clusters.alive.numpy().copy()
    found_ids = np.empty((_SEARCHED, lists.k + 1), np.int32)
    found_bounds = np.empty(found_ids.shape, np.float32)
    # Most trees need no float64 search, and so needn't wait for it to compile.
    _loop(lanes, instruction, clusters.type_code, lists.has_needed_float64)(
        **state,
        **merges,
        ends=ends,
        alive=alive,
        last_slot=clusters.last_slot.numpy(),
        alive_count=count,
        rounds_before=lists.round,
        is_average=clusters.linkage == "average",
        longest=NORM + math.sqrt(copy.values.shape[1]),
        chosen=np.empty(count, np.int64),
        n=n,
        centre=clusters.centre.numpy(),
        points=np.empty(d),
        errors=np.empty(1),
        work_ids=np.empty(2 * lists.k, np.int64),
        work_bounds=np.empty(2 * lists.k),
        places=lists.k + 1,
        row_ids=found_ids,
        row_bounds=found_bounds,
        both=False,
        column_ids=found_ids[:0],
        column_bounds=found_bounds[:0],
        found_nearest=np.empty(_SEARCHED, np.int64),
        row_costs=np.empty(found_ids.shape),
        names=np.arange(n),
        finished=np.zeros(1, np.int64),
    )

    lengths = np.diff(ends[ends > 0], prepend=0).tolist()
    if not lengths:
        return []
    made = sum(lengths)
    lists.round += len(lengths)
    clusters.alive = torch.from_numpy(alive[: count - made])
    columns = (torch.from_numpy(column[:made].copy()).split_with_sizes(lengths) for column in merges.values())
    return list(zip(*columns, strict=True))


@functools.cache
def _loop(lanes: int, instruction: Instruction, type_code: str, measures: bool) -> Kernel:
    return _Loop(lanes, instruction, type_code, measures).compile()


class _Loop:
    """The writer of the loop. It takes the arguments of all the kernels that it calls, and passes them on by name."""

    def __init__(self, lanes: int, instruction: Instruction, type_code: str, measures: bool) -> None:
        self.in_bytes = instruction == "vpdpbusd"
        self.join = joining(type_code)
        self.centre = centring(type_code)
        self.settle = settling(type_code)
        self.scan = scan(lanes, instruction)
        self.measuring_scan = measuring_scan(lanes, instruction, type_code) if measures else None
        kernels = announcing(), self.join, self.centre, rounding(), self.settle, self.measuring_scan or self.scan
        passed_on = {name: code for kernel in kernels for name, code in kernel.arguments.items()}
        self.f = Function(**{name: code for name, code in passed_on.items() if name not in _FILLED_IN} | _OWN_ARGUMENTS)
        self.given = self.f.named
        self.alive_count = self.f.variable(I64, self.given.alive_count)
        self.made = self.f.variable(I64, 0)

    def compile(self) -> Kernel:
        """Compile rounds that go on until there is no mutual pair, or clusters are left unsure."""
        f = self.f
        given = self.given
        rounds = f.variable(I64, 0)
        goes_on = f.variable(I64, 1)
        with f.repeat(lambda: (goes_on.value > 0) & (rounds.value < _MOST_ROUNDS)):
            goes_on.value = 0
            first = self.made.value
            least_size = self._note_mutual_pairs()
            with f.when(self.made.value > first):
                given.ends[rounds.value] = self.made.value
                rounds.value += 1
                this_round = given.rounds_before + rounds.value
                pairs = {"kept": given.kept + first, "absorbed": given.absorbed + first}
                count = self.made.value - first
                least = given.is_average.equals(0).choose(least_size, 0.0)
                costs = given.costs + first
                f.invoke(announcing(), **pairs, costs=costs, count=count, least=least, this_round=this_round)
                self._merge(first, count)
                with f.when(self.alive_count.value > 1):
                    self._repair(first, count, this_round)
                    self._search(self._choose_unsure())
                    if self.measuring_scan:
                        unsure = self._choose_unsure()
                        with f.when(unsure <= measuring.FEW_ROWS):
                            self._measure(self.measuring_scan, unsure)
                    goes_on.value = self._choose_unsure().equals(0).cast("zext", I64)
        return f.compile()

    def _note_mutual_pairs(self) -> Value:
        """Append the mutual pairs to the merges, and return the least size of a cluster."""
        f = self.f
        given = self.given
        least_size = f.variable(F64, math.inf)
        with f.loop(0, self.alive_count.value) as i:
            a = given.alive[i]
            b = given.nearest[a]
            least_size.value = least_size.value.at_most(given.size[a])
            with f.when(given.nearest[b].equals(a) & (a < b)):
                given.kept[self.made.value] = a
                given.absorbed[self.made.value] = b
                given.costs[self.made.value] = given.cost[a]
                given.sizes[self.made.value] = given.size[a] + given.size[b]
                self.made.value += 1
        return least_size.value

    def _merge(self, first: Value, count: Value) -> None:
        """Emit `Clusters.merge` and the coarse copy's `update`, a pair at a time."""
        f = self.f
        given = self.given
        target = f.local(I64)
        with f.loop(first, first + count) as i:
            a = given.kept[i]
            b = given.absorbed[i]
            with f.when(given.is_average > 0):
                kept_share = given.size[a] / given.sizes[i]
                absorbed_share = given.size[b] / given.sizes[i]
                within = kept_share * given.variance[a] + absorbed_share * given.variance[b]
                given.variance[a] = within + kept_share * absorbed_share * squared_distance(f, a, b)
            target[0] = given.slot[a].at_least(given.slot[b])
            with f.when(target[0].equals(0)):
                given.last_slot[0] += 1
                target[0] = given.last_slot[0]
            row = given.kept + i
            f.invoke(self.join, kept=row, absorbed=given.absorbed + i, targets=target, count=1)
            f.invoke(self.centre, rows=row, count=1)
            f.invoke(rounding(), rows=row, count=1)
            if self.in_bytes:
                f.invoke(
                    narrowing(), values=given.sketches, source=given.values, width=given.depth * 2, rows=row, count=1
                )
        self.alive_count.value = self._select(given.alive, lambda cluster: given.size[cluster] > 0.0)

    def _repair(self, first: Value, count: Value, this_round: Value) -> None:
        given = self.given
        now = this_round.cast("trunc", I32)

        def is_bereft(cluster: Value) -> Value:
            return given.merged_in[given.nearest[cluster]].equals(now) & given.merged_in[cluster].differs(now)

        self.f.invoke(self.settle, rows=given.kept + first, partners=given.absorbed + first, count=count)
        bereft = self._select(given.chosen, is_bereft)
        self.f.invoke(self.settle, rows=given.chosen, partners=given.chosen, count=bereft)

    def _search(self, total: Value) -> None:
        """Emit the 16-bit search for so many `chosen` clusters, and `Lists.adopt`."""
        f = self.f
        given = self.given
        with f.loop(0, total, _SEARCHED) as top:
            rows = given.chosen + top
            count = (total - top).at_most(_SEARCHED)
            with f.loop(0, count) as i, f.loop(i * given.places, (i + 1) * given.places) as at:
                given.row_ids[at] = rows[i].cast("trunc", I32)
                given.row_bounds[at] = math.inf
            f.invoke(self.scan, rows=rows, row_count=count, columns=given.alive, column_count=self.alive_count.value)
            with f.loop(0, count) as i:
                with f.loop(0, given.k) as place:
                    given.candidates[rows[i] * given.k + place] = given.row_ids[i * given.places + place]
                    given.bounds[rows[i] * given.k + place] = self._found_cost(i * given.places + place)
                given.floor[rows[i]] = self._found_cost(i * given.places + given.k)
            f.invoke(self.settle, rows=rows, partners=rows, count=count)

    def _measure(self, kernel: Kernel, count: Value) -> None:
        """Emit `measuring_search` for a few `chosen` clusters, and `Lists.adopt_certain`."""
        f = self.f
        given = self.given
        rows = given.chosen
        with f.loop(0, count) as i:
            limit = self._limit(rows[i])
            given.row_bounds[i] = limit
            given.found_nearest[i] = rows[i]
            with f.loop(i * given.places, (i + 1) * given.places) as at:
                given.row_ids[at] = rows[i].cast("trunc", I32)
                given.row_costs[at] = limit.cast("fpext", F64) * given.unit
        columns = {"columns": given.alive, "column_count": self.alive_count.value}
        f.invoke(kernel, rows=rows, row_count=count, nearest=given.found_nearest, **columns)
        with f.loop(0, count) as i:
            start = i * given.places
            with f.loop(0, given.k) as place:
                given.candidates[rows[i] * given.k + place] = given.row_ids[start + place]
                given.bounds[rows[i] * given.k + place] = given.row_costs[start + place]
            given.floor[rows[i]] = given.row_costs[start + given.k]
            given.nearest[rows[i]] = given.found_nearest[i]
            given.cost[rows[i]] = given.row_costs[start]
            given.unsure[rows[i]] = 0

    def _limit(self, row: Value) -> Value:
        """Emit the bound below which a row's pairs are measured."""
        given = self.given
        own_term = given.base[row] / given.inverse_size[row]
        unresolved = own_term.at_least(own_term * -1.0).cast("fpext", F64) * measuring.LIMIT_OF_BASE
        ceiling = given.cost[row] * SLACK / given.unit
        return (ceiling * measuring.LIMIT_OF_CEILING + unresolved + measuring.LEAST_LIMIT).cast("fptrunc", F32)

    def _found_cost(self, at: Value) -> Value:
        return self.given.row_bounds[at].at_least(0.0).cast("fpext", F64) * self.given.unit

    def _choose_unsure(self) -> Value:
        return self._select(self.given.chosen, lambda cluster: self.given.unsure[cluster] > 0)

    def _select(self, target: Array, is_wanted: Callable[[Value], Value]) -> Value:
        """Write the living clusters that are wanted to `target`, and return their number."""
        count = self.f.variable(I64, 0)
        with self.f.loop(0, self.alive_count.value) as i:
            cluster = self.given.alive[i]
            target[count.value] = cluster
            count.value += is_wanted(cluster).cast("zext", I64)
        return count.value
