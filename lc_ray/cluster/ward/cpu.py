"""The search and the distances for x86 processors with AVX2, compiled by numba and run on threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any

import numba
import numpy as np
import torch
from llvmlite.binding import get_host_cpu_features
from torch import Tensor

from lc_ray.cluster.ward.avx2 import GROUP, PANEL, sum_lanes, tile, widen
from lc_ray.cluster.ward.clusters import LANES, Clusters
from lc_ray.cluster.ward.coarse import CoarseCopy, empty_lists

# Bytes of transposed rows that stay in the L2 cache while the columns stream past.
_CACHED = 192 * 2**10
# Products in one task: Ctrl-C is noticed between tasks, and a smaller one isn't worth a thread.
_MOST_WORK, _LEAST_WORK = 2**34, 2**22


def is_supported() -> bool:
    """Whether numba will compile for a processor with the instructions used here."""
    config: Any = numba.config
    if config.DISABLE_JIT or config.CPU_NAME or config.CPU_FEATURES is not None or not config.ENABLE_AVX:
        return False
    features = get_host_cpu_features()
    return bool(features.get("avx2") and features.get("f16c"))


class Loops:
    """The compiled loops, spread over a pool of `threads` threads."""

    def __init__(self, pool: Executor, threads: int) -> None:
        self._pool, self._threads = pool, threads

    def search(self, copy: CoarseCopy, rows: Tensor, columns: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """A `Search` with exact integer products."""
        ids, bounds = empty_lists(rows, k, torch.float32)
        lists = ids.numpy(), bounds.numpy()
        source = copy.values.numpy().view(np.int32), copy.step.numpy(), copy.base.numpy()
        source_rows, width = np.ascontiguousarray(rows.numpy()), copy.values.shape[1]

        def task(own: slice, others: np.ndarray, theirs: slice) -> tuple[Any, ...]:
            sides = (array[side] for side in (own, theirs) for array in lists)
            return (*source, copy.inverse_size.numpy(), source_rows[own], others, *sides)

        nobody = slice(0, 0)
        if len(rows) < len(columns) or len(rows) ** 2 * width < 64 * _LEAST_WORK:
            parts = self._split(len(rows), len(columns) * width, PANEL)
            self._run(_scan, [task(own, np.ascontiguousarray(columns.numpy()), nobody) for own in parts])
            return ids, bounds
        # All against all: each product serves both its row and its column. The block pairs of one turn
        # have the same sum of numbers, so no two of them write to the same list.
        count = max(8 * self._threads, int(len(rows) * (width / _MOST_WORK) ** 0.5))
        parts = _slices(len(rows), count + count % 2, PANEL)
        self._run(_scan, [task(own, source_rows[own], nobody) for own in parts])
        for turn in range(len(parts)):
            pairs = [(parts[i], parts[j]) for i in range(len(parts)) if i < (j := (turn - i) % len(parts))]
            self._run(_scan, [task(own, source_rows[theirs], theirs) for own, theirs in pairs])
        return ids, bounds

    def distances(self, clusters: Clusters, a: Tensor, b: Tensor) -> Tensor:
        """`squared_distances`, without temporaries."""
        x, result = clusters.x.numpy(), np.empty(len(a))
        state = (
            x.view(np.uint16) if x.dtype == np.float16 else x,
            clusters.offsets.numpy(),
            clusters.slot.numpy(),
        )
        left, right = np.ascontiguousarray(a.numpy()), np.ascontiguousarray(b.numpy())
        parts = self._split(len(a), 32 * x.shape[1], 1)  # a float64 gap takes as long as some 32 products
        self._run(_measure, [(*state, left[part], right[part], result[part]) for part in parts])
        return torch.from_numpy(result)

    def _split(self, rows: int, work_per_row: int, multiple: int) -> list[slice]:
        work = rows * work_per_row
        count = 1 if work < _LEAST_WORK else self._threads * (work // (self._threads * _MOST_WORK) + 1)
        return _slices(rows, count, multiple)

    def _run(self, loop: Callable[..., None], tasks: Sequence[tuple[Any, ...]]) -> None:
        spread = self._pool.map if len(tasks) > 1 and self._threads > 1 else map
        list(spread(lambda arguments: loop(*arguments), tasks))


def _slices(rows: int, count: int, multiple: int) -> list[slice]:
    """At most `count` slices of about equal length, each starting at a multiple."""
    units = -(-rows // multiple)
    count = max(1, min(count, units))
    return [slice(units * i // count * multiple, units * (i + 1) // count * multiple) for i in range(count)]


def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    # No fastmath: the distances must round exactly as torch's do.
    try:
        return numba.njit(nogil=True, error_model="numpy", cache=True)(function)
    except RuntimeError:  # there is nowhere to write the cache
        return numba.njit(nogil=True, error_model="numpy")(function)


@_compiled
def _scan(
    pairs: np.ndarray,
    step: np.ndarray,
    base: np.ndarray,
    inverse_size: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    row_ids: np.ndarray,
    row_bounds: np.ndarray,
    column_ids: np.ndarray,
    column_bounds: np.ndarray,
) -> None:
    """Offer every column to every row's list, and the reverse too unless the columns' lists are empty."""
    depth, both = pairs.shape[1], len(column_ids) > 0
    most = max(1, min(_CACHED // (4 * PANEL * depth), 64))
    buffer = np.empty((most * depth + 1) * PANEL, np.int32)
    panels = buffer[(64 - np.int64(buffer.ctypes.data) % 64) // 4 :]  # aligned to a cache line
    row_facts, column_facts = np.empty((most, 4, PANEL), np.float32), np.empty((GROUP, 4), np.float32)
    group, out, hits = (
        np.empty(GROUP, np.int64),
        np.empty((GROUP, PANEL), np.float32),
        np.empty(GROUP, np.int32),
    )

    for top in range(0, len(rows), most * PANEL):
        height = min(most * PANEL, len(rows) - top)
        count = (height + PANEL - 1) // PANEL
        for place in range(count * PANEL):  # a last partial panel repeats the last row
            i, panel, lane = top + min(place, height - 1), place // PANEL, place % PANEL
            row = rows[i]
            for t in range(depth):
                panels[(panel * depth + t) * PANEL + lane] = pairs[row, t]
            row_facts[panel, 0, lane], row_facts[panel, 1, lane] = step[row], base[row]
            row_facts[panel, 2, lane], row_facts[panel, 3, lane] = inverse_size[row], row_bounds[i, -1]

        for left in range(0, len(columns), GROUP):
            width = min(GROUP, len(columns) - left)
            for place in range(GROUP):
                j = left + min(place, width - 1)
                column = group[place] = columns[j]
                column_facts[place, 0], column_facts[place, 1] = step[column], base[column]
                column_facts[place, 2] = inverse_size[column]
                column_facts[place, 3] = column_bounds[j, -1] if both else -np.inf
            for panel in range(count):
                if not tile(panels, row_facts, panel, pairs, group, column_facts, out, hits):
                    continue
                for place in range(width):
                    if not hits[place]:
                        continue
                    for lane in range(min(PANEL, height - panel * PANEL)):
                        i, bound = top + panel * PANEL + lane, out[place, lane]
                        if not hits[place] >> lane & 1 or rows[i] == group[place]:
                            continue
                        if bound < row_facts[panel, 3, lane]:
                            row_facts[panel, 3, lane] = _insert(row_ids, row_bounds, i, group[place], bound)
                        if bound < column_facts[place, 3]:
                            column_facts[place, 3] = _insert(
                                column_ids, column_bounds, left + place, rows[i], bound
                            )


@_compiled
def _insert(ids: np.ndarray, bounds: np.ndarray, row: int, cluster: int, bound: float) -> float:
    """Put a cluster in a sorted list in place of the last; returns the new last bound."""
    place = ids.shape[1] - 1
    while place and bounds[row, place - 1] > bound:
        ids[row, place], bounds[row, place] = ids[row, place - 1], bounds[row, place - 1]
        place -= 1
    ids[row, place], bounds[row, place] = cluster, bound
    return bounds[row, -1]


@_compiled
def _measure(
    x: np.ndarray, offsets: np.ndarray, slot: np.ndarray, left: np.ndarray, right: np.ndarray, out: np.ndarray
) -> None:
    d, totals = x.shape[1], np.empty(LANES)
    for i in range(len(out)):
        a, b = left[i], right[i]
        sum_lanes(x, a, b, offsets, slot[a], slot[b], totals)
        for t in range(d - d % LANES, d):
            gap = (widen(x[b, t]) - widen(x[a, t])) + (offsets[slot[b], t] - offsets[slot[a], t])
            totals[t % LANES] += gap * gap
        half = LANES // 2
        while half:
            for lane in range(half):
                totals[lane] += totals[lane + half]
            half //= 2
        out[i] = totals[0]
