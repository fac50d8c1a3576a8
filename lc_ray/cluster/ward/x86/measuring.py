"""The float64 search on x86, for ties and near copies: 16-bit products rule pairs out, and the rest are measured."""

from collections.abc import Iterator
from copy import copy as shallow_copy
from functools import partial

import numpy as np
import torch
from torch import Tensor

from lc_ray.cluster.ward.coarse import CoarseCopy
from lc_ray.cluster.ward.precise import search_by_products
from lc_ray.cluster.ward.selection import Found, empty_lists, put_first
from lc_ray.cluster.ward.threads import run_all, shares, thread_count, torch_threads
from lc_ray.cluster.ward.x86.centroids import FLOAT64_WORK
from lc_ray.cluster.ward.x86.coarse import X86Copy
from lc_ray.cluster.ward.x86.scan import measuring_scan
from lc_ray.cluster.ward.x86.search import scratch_for, sketch_of

# So few rows are measured against every column before any set-up would be repaid.
FEW_ROWS = 128
_SAMPLED = 48
# Rounding a centroid for a new copy takes about as long as this many measurements.
_MEASUREMENTS_FOR_A_ROUNDING = 20
# A list measures about a hundred pairs as it fills, so a smaller group gains nothing from better bounds.
_LEAST_GROUP = 200
# A second copy counts among a job's temporaries. A job too large for one takes float64 products instead, if measuring
# would take longer, which is from about this share of the pairs.
_MOST_BYTES = 64 * 2**20
_CROWDED = 0.2
# A row's limit is its ceiling times the first of these, plus its own term of the bound times the second, plus the last.
# Any limit above the ceiling finds the neighbour. One that takes in all the near copies fills a lasting list.
LIMIT_OF_CEILING = 1 + 2.0**-5
LIMIT_OF_BASE = 2.0**-16
LEAST_LIMIT = 2.0**-100


def measuring_search(
    copy: CoarseCopy, rows: Tensor, k: int, ceiling: Tensor, names: Tensor | None, lanes: int, vnni: bool
) -> Found:
    """Do a `Float64Search`. A large group of near copies is searched in a 16-bit copy that is centred on it."""
    assert isinstance(copy, X86Copy)
    measure = partial(_measure, copy, lanes, vnni)
    if len(rows) <= FEW_ROWS or len(copy.clusters.alive) < _LEAST_GROUP:
        return measure(rows, k, ceiling, names)
    if copy.values.nbytes > _MOST_BYTES:
        if _shares_to_measure(copy, rows, ceiling)[1].mean() <= _CROWDED:
            return measure(rows, k, ceiling, names)
        with torch_threads(thread_count()):
            return search_by_products(copy.clusters, rows, k, ceiling, names, measure)

    ids, costs = empty_lists(rows, k, torch.float64)
    for leader, group in _groups(copy, rows, ceiling):
        nearby = copy if leader is None else _copy_around(copy, leader, rows[group])
        ids[group], costs[group] = _measure(nearby, lanes, vnni, rows[group], k, ceiling[group], names)
        del nearby
    return ids, costs


def _shares_to_measure(copy: X86Copy, rows: Tensor, ceiling: Tensor) -> tuple[Tensor, Tensor]:
    """Return some of the rows, and estimate for each the share of the clusters that it would be measured against."""
    alive = copy.clusters.alive
    some = slice(None, None, len(rows) // _SAMPLED + 1)
    columns = alive[:: len(alive) // _SAMPLED + 1].expand(len(rows[some]), -1)
    return rows[some], (copy.lower_bounds(rows[some], columns) <= ceiling[some, None]).double().mean(1)


def _groups(copy: X86Copy, rows: Tensor, ceiling: Tensor) -> Iterator[tuple[int | None, Tensor]]:
    """Yield a member of each group that repays a copy of its own, and its positions in `rows`. Last come the others.

    Only the speed depends on this choice, since a copy with any centre gives true bounds.
    """
    waiting = torch.arange(len(rows))
    while len(waiting) > FEW_ROWS:
        sampled, shares_of_sampled = _shares_to_measure(copy, rows[waiting], ceiling[waiting])
        leader = sampled[shares_of_sampled.argmax()]
        share = float(shares_of_sampled.max())
        is_near = copy.lower_bounds(rows[waiting], leader.expand(len(waiting), 1))[:, 0] <= ceiling[waiting]
        is_small = share * len(copy.clusters.alive) < _LEAST_GROUP
        if is_small or int(is_near.sum()) * share < 2 * _MEASUREMENTS_FOR_A_ROUNDING:
            break
        yield int(leader), waiting[is_near]
        waiting = waiting[~is_near]
    if len(waiting):
        yield None, waiting


def _copy_around(copy: X86Copy, leader: int, rows: Tensor) -> X86Copy:
    """Round the living clusters and `rows` again, with one of the vectors as the centre.

    A bound's margin shrinks with the distance from the centre, so this copy tells that vector's near copies apart.
    """
    clusters = shallow_copy(copy.clusters)
    clusters.centre = clusters.x[leader].double()
    nearby = X86Copy(clusters, copy.largest)
    nearby.update(rows)  # they may be another worker's
    return nearby


def _measure(
    copy: X86Copy, lanes: int, vnni: bool, rows: Tensor, k: int, ceiling: Tensor, names: Tensor | None
) -> Found:
    """Measure every pair whose 16-bit bound is below a limit, which is then the highest that a floor can be."""
    clusters = copy.clusters
    own = np.ascontiguousarray(rows.numpy())
    columns = clusters.alive.contiguous().numpy()
    unresolved = np.abs(copy.base.numpy()[own]) / copy.inverse_size.numpy()[own] * LIMIT_OF_BASE
    limit = (ceiling.numpy() / copy.unit * LIMIT_OF_CEILING + unresolved + LEAST_LIMIT).astype(np.float32)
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
            **scratch_for(count, state, lanes),
            rows=own[part],
            row_count=count,
            row_ids=ids[part],
            row_bounds=limit[part],
            row_costs=costs[part],
            nearest=nearest[part],
            finished=np.zeros(1, np.int64),
        )

    run_all(run, shares(len(own), len(columns) * copy.values.shape[1] * FLOAT64_WORK // 8, 2 * lanes))
    found = torch.from_numpy(ids), torch.from_numpy(costs)
    put_first(found[0], torch.from_numpy(nearest))
    return found
