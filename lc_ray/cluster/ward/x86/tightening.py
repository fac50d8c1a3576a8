"""One worker's part in settling a list, where a tree is spread over several."""

import functools
import math
import sys

import numpy as np
import torch
from torch import Tensor

from lc_ray.cluster.ward.coarse import CoarseCopy
from lc_ray.cluster.ward.lists import SLACK
from lc_ray.cluster.ward.threads import run_all, shares
from lc_ray.cluster.ward.x86.centroids import FLOAT64_WORK, centroid_arguments, merge_cost
from lc_ray.cluster.ward.x86.coarse import COPY_ARGUMENTS, X86Copy, pair_bound
from lc_ray.simd.jit import F64, I64, Function, Kernel


def tighten(
    copy: CoarseCopy, rows: Tensor, ids: Tensor, bounds: Tensor, ceiling: Tensor, is_stale: bool
) -> tuple[Tensor, Tensor]:
    """Do `Tighten` in compiled code."""
    assert isinstance(copy, X86Copy)
    kernel = _tightening(copy.clusters.type_code)
    state = copy.arguments() | copy.clusters.arguments()
    width = ids.shape[1]
    arrays = {
        "rows": np.ascontiguousarray(rows.numpy()),
        "ids": np.ascontiguousarray(ids.numpy()),
        "bounds": bounds.numpy().copy(),
        "ceilings": ceiling.numpy().copy(),
    }

    def run(part: slice) -> None:
        kernel(
            **state,
            **{name: array[part] for name, array in arrays.items()},
            count=part.stop - part.start,
            width=width,
            is_stale=is_stale,
            unit=copy.unit,
            waiting=np.empty(width, np.int64),
            is_fresh=np.empty(width, np.int64),
        )

    run_all(run, shares(len(rows), 2 * FLOAT64_WORK * state["d"]))
    return torch.from_numpy(arrays["bounds"]), torch.from_numpy(arrays["ceilings"])


@functools.cache
def _tightening(type_code: str) -> Kernel:
    """Compile a loop that takes a row's lowest bound, and refreshes or else measures it, until none is low enough."""
    lists = {"rows": "i8", "ids": "i4", "bounds": "f8", "ceilings": "f8", "count": "int", "width": "int"}
    scratch = {"waiting": "i8", "is_fresh": "i8"}
    f = Function(**centroid_arguments(type_code), **COPY_ARGUMENTS, **lists, **scratch, is_stale="int", unit="float")
    given = f.named
    with f.loop(0, given.count) as i:
        ids = given.ids + i * given.width
        bounds = given.bounds + i * given.width
        length = f.variable(I64, 0)
        with f.loop(0, given.width) as place:
            given.waiting[length.value] = place
            given.is_fresh[place] = given.is_stale ^ 1
            is_rival = (ids[place] > -1) & (bounds[place] <= given.ceilings[i].at_most(sys.float_info.max))
            length.value += is_rival.cast("zext", I64)

        with f.repeat(functools.partial(lambda left: left.value > 0, length)):
            first = f.variable(I64, 0)
            lowest = f.variable(F64, math.inf)
            with f.loop(0, length.value) as turn:
                bound = bounds[given.waiting[turn]]
                first.value = (bound < lowest.value).choose(turn, first.value)
                lowest.value = lowest.value.at_most(bound)
            place = given.waiting[first.value]
            candidate = ids[place].cast("sext", I64)
            is_rival = lowest.value <= given.ceilings[i]
            is_fresh = given.is_fresh[place]
            length.value = is_rival.choose(length.value, 0)
            with f.when(is_rival & is_fresh.equals(0)):
                fresh = pair_bound(f, given.rows[i], candidate).cast("fpext", F64) * given.unit
                bounds[place] = fresh.at_least(lowest.value)
                given.is_fresh[place] = 1
            with f.when(is_rival & is_fresh.equals(1)):
                bounds[place] = merge_cost(f, given.rows[i], candidate)
                given.ceilings[i] = given.ceilings[i].at_most(bounds[place] * SLACK)
                length.value -= 1
                given.waiting[first.value] = given.waiting[length.value]
    return f.compile()
