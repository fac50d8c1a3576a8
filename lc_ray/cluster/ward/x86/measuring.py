"""The float64 search on x86, for ties and near copies: 16-bit products rule pairs out, and the rest are measured."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from lc_ray.cluster.ward.coarse import CoarseCopy
from lc_ray.cluster.ward.precise import search_by_products
from lc_ray.cluster.ward.selection import Found, put_first
from lc_ray.cluster.ward.threads import run_all, shares, thread_count, torch_threads
from lc_ray.cluster.ward.x86.centroids import FLOAT64_WORK
from lc_ray.cluster.ward.x86.coarse import X86Copy
from lc_ray.cluster.ward.x86.scan import measuring_scan
from lc_ray.cluster.ward.x86.search import scratch_for, sketch_of

# Measuring a pair takes about five times as long as its place in a float64 matrix product. So where more than this
# share of the pairs would be measured, products come first, unless the rows are too few to repay their set-up.
_CROWDED = 0.2
_FEW_ROWS = 32
_SAMPLED = 32


def measuring_search(
    copy: CoarseCopy, rows: Tensor, k: int, ceiling: Tensor, names: Tensor | None, lanes: int, vnni: bool
) -> Found:
    """Do a `Float64Search`."""
    assert isinstance(copy, X86Copy)
    measure = partial(_measure, copy, lanes, vnni)
    if len(rows) <= _FEW_ROWS or _share_to_measure(copy, rows, ceiling) <= _CROWDED:
        return measure(rows, k, ceiling, names)
    with torch_threads(thread_count()):
        return search_by_products(copy.clusters, rows, k, ceiling, names, measure)


def _share_to_measure(copy: X86Copy, rows: Tensor, ceiling: Tensor) -> float:
    """Estimate the share of the pairs that 16-bit products leave within their row's ceiling."""
    alive = copy.clusters.alive
    if not len(alive):
        return 0.0
    some = slice(None, None, len(rows) // _SAMPLED)
    columns = alive[:: len(alive) // _SAMPLED + 1].expand(len(rows[some]), -1)
    return float((copy.lower_bounds(rows[some], columns) <= ceiling[some, None]).double().mean())


def _measure(
    copy: X86Copy, lanes: int, vnni: bool, rows: Tensor, k: int, ceiling: Tensor, names: Tensor | None
) -> Found:
    """Measure every pair whose 16-bit bound is below a limit, which is then the highest that a floor can be."""
    clusters = copy.clusters
    own = np.ascontiguousarray(rows.numpy())
    columns = clusters.alive.contiguous().numpy()
    # Any limit above the ceiling finds the neighbour. One that takes in all the near copies fills a lasting list.
    unresolved = np.abs(copy.base.numpy()[own]) / copy.inverse_size.numpy()[own] * 2.0**-16
    limit = (ceiling.numpy() / copy.unit * (1 + 2.0**-5) + unresolved + 2.0**-100).astype(np.float32)
    ids = np.repeat(own.astype(np.int32)[:, None], k + 1, axis=1)
    costs = np.repeat(limit.astype(np.float64)[:, None] * copy.unit, k + 1, axis=1)
    nearest = own.copy()

    instruction, state = sketch_of(copy, vnni)
    kernel = measuring_scan(lanes, instruction, clusters.type_code)
    state |= clusters.arguments()
    state |= {"columns": columns, "column_count": len(columns), "places": k + 1, "unit": copy.unit}
    state |= {"column_ids": ids[:0], "column_bounds": limit[:0], "both": False}
    state["names"] = np.arange(len(clusters.x)) if names is None else names.numpy()

    def run(part: slice) -> None:
        count = part.stop - part.start
        kernel(
            **state,
            **scratch_for(count, state["head"], lanes),
            rows=own[part],
            row_count=count,
            row_ids=ids[part],
            row_bounds=limit[part],
            row_costs=costs[part],
            nearest=nearest[part],
            finished=np.zeros(1, np.int64),
        )

    run_all(run, shares(len(own), len(columns) * state["d"] * int(FLOAT64_WORK * _CROWDED), 2 * lanes))
    found = torch.from_numpy(ids), torch.from_numpy(costs)
    put_first(found[0], torch.from_numpy(nearest))
    return found
