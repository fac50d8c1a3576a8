"""The search and the distances on a CPU: the x86 loops, cut into tasks for threads."""

import numpy as np
import torch
from torch import Tensor

from lc_ray.cluster.ward import x86
from lc_ray.cluster.ward.clusters import Clusters
from lc_ray.cluster.ward.coarse import PADDING, CoarseCopy, empty_lists
from lc_ray.cluster.ward.threads import run_all
from lc_ray.simd.tiles import widest_lanes as widest_lanes

# Bytes of rows that stay in the L2 cache while the columns stream past. Wider vectors come with a larger cache.
_CACHED_A_LANE = 24 * 2**10
# A pair finished by itself costs several in a tile. Between these shares of such pairs, the head is about right.
_FEW_FINISHED, _MANY_FINISHED = 0.025, 0.06
# Products in one task: Ctrl-C is noticed between tasks, and a smaller one isn't worth a thread.
_MOST_WORK, _LEAST_WORK = 2**34, 2**22


def search(copy: CoarseCopy, rows: Tensor, columns: Tensor, k: int, lanes: int) -> tuple[Tensor, Tensor]:
    """A `Search` with exact integer products."""
    scan, panel = x86.scan(lanes), 2 * lanes
    found = empty_lists(rows, k, torch.float32)
    ids, bounds = found[0].numpy(), found[1].numpy()
    row_ids, column_ids = rows.contiguous().numpy(), columns.contiguous().numpy()
    pairs, width = copy.values.numpy().view(np.int32), copy.values.shape[1]
    source = pairs, pairs.shape[1], copy.step.numpy(), copy.base.numpy(), copy.inverse_size.numpy()
    tails = copy.tails.numpy()
    height = panel * max(1, min(_CACHED_A_LANE * lanes // (2 * width * panel), 64))

    def run(own: slice, others: np.ndarray, their_lists: slice | None = None) -> None:
        theirs, head, finished = their_lists or slice(0), copy.head, np.zeros(1, np.int64)
        scan(
            *source,
            *(head // 2, tails[head // PADDING], finished),
            *(row_ids[own], len(row_ids[own]), ids[own], bounds[own]),
            *(others, len(others), ids[theirs], bounds[theirs], their_lists is not None, k + 1),
            *(_aligned(height * pairs.shape[1]), np.empty(height * x86.FACTS, np.float32), height),
        )
        if met := len(row_ids[own]) * len(others):
            share = finished[0] / met
            step = PADDING if share > _MANY_FINISHED else -PADDING if share < _FEW_FINISHED else 0
            copy.head = min(max(head + step, copy.least_head), width)

    if len(rows) < len(columns) or len(rows) ** 2 * width < 64 * _LEAST_WORK:
        run_all(run, [(own, column_ids) for own in _split(len(rows), len(columns) * width, panel)])
        return found
    # All against all: each product serves both its row and its column. The block pairs of one turn
    # have the same sum of numbers, so no two of them write to the same list.
    count = max(16 * torch.get_num_threads(), int(len(rows) * (width / _MOST_WORK) ** 0.5))
    parts = _slices(len(rows), count, panel)
    run_all(run, [(own, row_ids[own]) for own in parts])
    for turn in range(len(parts)):
        met = [(parts[i], parts[j]) for i in range(len(parts)) if i < (j := (turn - i) % len(parts))]
        run_all(run, [(own, row_ids[theirs], theirs) for own, theirs in met])
    return found


class X86Clusters(Clusters):
    def squared_distances(self, a: Tensor, b: Tensor) -> Tensor:
        x, result = self.x.numpy(), np.empty(len(a))
        measure = x86.measure(f"f{x.itemsize}")
        state = x, x.shape[1], self.offsets.numpy(), self.slot.numpy()
        left, right = a.contiguous().numpy(), b.contiguous().numpy()
        parts = _split(len(a), 32 * x.shape[1], 1)  # a float64 gap takes as long as some 32 products
        run_all(measure, [(*state, left[part], right[part], len(left[part]), result[part]) for part in parts])
        return torch.from_numpy(result)


class X86Copy(CoarseCopy):
    dtype = torch.int16


def _split(rows: int, work_per_row: int, multiple: int) -> list[slice]:
    """Slices of rows: one if there is little work, else the same number for each thread."""
    work, threads = rows * work_per_row, torch.get_num_threads()
    count = 1 if work < _LEAST_WORK else threads * (work // (threads * _MOST_WORK) + 1)
    return _slices(rows, count, multiple)


def _slices(rows: int, count: int, multiple: int) -> list[slice]:
    """At most `count` slices of about equal length, each starting at a multiple."""
    units = -(-rows // multiple)
    count = max(1, min(count, units))
    return [slice(units * i // count * multiple, units * (i + 1) // count * multiple) for i in range(count)]


def _aligned(size: int) -> np.ndarray:
    """Uninitialised int32 that starts on a cache line."""
    buffer = np.empty(size + 16, np.int32)
    return buffer[-buffer.ctypes.data % 64 // 4 :]
