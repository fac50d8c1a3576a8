"""The search on x86: choosing what the tiles multiply, and cutting the scan into tasks for threads."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lc_ray.cluster.ward.coarse import PADDING, CoarseCopy
from lc_ray.cluster.ward.selection import Found
from lc_ray.cluster.ward.threads import MOST_WORK, even_slices, run_all, shares, thread_count
from lc_ray.cluster.ward.x86.byte_copy import CopyWithBytes
from lc_ray.cluster.ward.x86.coarse import X86Copy
from lc_ray.cluster.ward.x86.scan import FACTS, scan
from lc_ray.simd.jit import Pinned
from lc_ray.simd.tiles import Instruction

# Bytes of coarse rows that stay in the L2 cache while the columns stream past. Wider vectors come with a larger cache.
_CACHED_BYTES_PER_LANE = 24 * 2**10
_MOST_PANELS = 64
# A pair finished by itself costs several in a tile. Between these shares of such pairs, the head is about right.
_FEW_FINISHED = 0.025
_MANY_FINISHED = 0.06
# Bytes that leave more than this share of the pairs to be finished cost more than they save.
_TOO_MANY_FOR_BYTES = 0.1
# A list that has seen fewer columns than this still takes many of them, however good the sketch is.
_COLUMNS_TO_FILL_A_LIST = 2000
# A tile multiplies this many values of a row at a time.
_VALUES_A_STEP = 8
# In sorted narrow rows, each column may be nearer than all before it, and so enter the list. A first pass over a few
# of them leaves the list too good for most of the others.
_PASSES_IF_NARROW = 8
# All against all, a block of fewer rows than this costs more to start than its symmetry saves.
_LEAST_BLOCK = 256
_NO_FLOATS = Pinned(np.empty(0, np.float32))
_NO_INTEGERS = Pinned(np.empty(0, np.int32))


class _Task(NamedTuple):
    """A block of pairs. If `both`, the lists of its columns are also filled."""

    rows: slice
    columns: slice
    both: bool = False

    @property
    def pairs(self) -> int:
        """The number of products in the task."""
        return (self.rows.stop - self.rows.start) * (self.columns.stop - self.columns.start)


def tiled_search(
    copy: CoarseCopy, rows: Tensor, columns: Tensor, k: int, lanes: int, vnni: bool
) -> tuple[Tensor, Tensor]:
    """Do a `Search` with exact integer products."""
    assert isinstance(copy, X86Copy)
    ids = np.repeat(rows.numpy().astype(np.int32)[:, None], k + 1, axis=1)
    found = torch.from_numpy(ids), torch.from_numpy(np.full(ids.shape, math.inf, np.float32))
    search = _Search(copy, rows, columns, (found, found), lanes, vnni)
    if len(ids) >= 2 * _LEAST_BLOCK and len(ids) == len(columns):
        search.run_by_symmetry()
    else:
        search.run_by_rows()
    return found


def tiled_meeting(
    copy: CoarseCopy, rows: Tensor, columns: Tensor, of_rows: Found, of_columns: Found | None, lanes: int, vnni: bool
) -> None:
    """Hold a `Meeting` with exact integer products. Each list's bounds must ascend."""
    assert isinstance(copy, X86Copy)
    search = _Search(copy, rows, columns, (of_rows, of_columns or of_rows), lanes, vnni)
    if of_columns:
        search.run_for_both()
    else:
        search.run_by_rows()


class _Search:
    """One search. The `lists` of its rows, and those of its columns, fill as its tasks run."""

    def __init__(
        self, copy: X86Copy, rows: Tensor, columns: Tensor, lists: tuple[Found, Found], lanes: int, vnni: bool
    ) -> None:
        self._copy = copy
        self._rows = rows.contiguous().numpy()
        self._columns = columns.contiguous().numpy()
        self._lanes = lanes
        self._vnni = vnni
        self._panel = 2 * lanes
        self._width = copy.values.shape[1]
        of_rows, of_columns = lists
        self._row_ids, self._row_bounds = (array.numpy() for array in of_rows)
        self._column_ids, self._column_bounds = (array.numpy() for array in of_columns)

    def run_by_rows(self) -> None:
        """Give each task some rows and all the columns."""
        count = len(self._columns)
        parts = shares(len(self._rows), count * self._width, self._panel)
        self._run([_Task(part, slice(0, count)) for part in parts], columns_seen=0)

    def run_by_symmetry(self) -> None:
        """Compare all with all, so that each product serves both its row and its column."""
        n = len(self._rows)
        count = max(min(16 * thread_count(), n // _LEAST_BLOCK), int(n * math.sqrt(self._width / MOST_WORK)))
        parts = even_slices(n, count, self._panel)
        self._run([_Task(part, part) for part in parts], columns_seen=0)
        # The blocks (i, j) of one turn have the same i + j, so no two of them write to the same list.
        for turn in range(len(parts)):
            blocks = [(i, (turn - i) % len(parts)) for i in range(len(parts))]
            tasks = [_Task(parts[i], parts[j], both=True) for i, j in blocks if i < j]
            self._run(tasks, columns_seen=n * (turn + 1) // len(parts))

    def run_for_both(self) -> None:
        """Compare rows with columns that are other clusters, so that each product serves both."""
        row_parts = even_slices(len(self._rows), thread_count(), self._panel)
        work = len(self._rows) * len(self._columns) * self._width
        turns = max(len(row_parts), work // (len(row_parts) * MOST_WORK))
        edges = [len(self._columns) * i // turns for i in range(turns + 1)]
        column_parts = [slice(start, stop) for start, stop in itertools.pairwise(edges)]
        # In one turn, no two tasks have the same rows or the same columns.
        for turn in range(turns):
            tasks = [_Task(part, column_parts[(i + turn) % turns], both=True) for i, part in enumerate(row_parts)]
            self._run(tasks, columns_seen=len(self._columns))

    def _run(self, tasks: list[_Task], columns_seen: int) -> None:
        """Run tasks at once, and then adjust the sketch to the share of pairs that it left to be finished."""
        instruction, state = sketch_of(self._copy, self._vnni)
        kernel = scan(self._lanes, instruction)

        def run(task: _Task) -> int:
            finished = np.zeros(1, np.int64)
            rows = self._rows[task.rows]
            columns = self._columns[task.columns]
            kernel(
                **state,
                **scratch_for(len(rows), state, self._lanes),
                rows=rows,
                row_count=len(rows),
                row_ids=self._row_ids[task.rows],
                row_bounds=self._row_bounds[task.rows],
                columns=columns,
                column_count=len(columns),
                column_ids=self._column_ids[task.columns] if task.both else _NO_INTEGERS,
                column_bounds=self._column_bounds[task.columns] if task.both else _NO_FLOATS,
                both=task.both,
                places=self._row_ids.shape[1],
                finished=finished,
            )
            return int(finished[0])

        finished = sum(run_all(run, tasks))
        pairs = sum(task.pairs for task in tasks)
        if pairs:
            self._adjust(finished / pairs, columns_seen)

    def _adjust(self, finished_share: float, columns_seen: int) -> None:
        copy = self._copy
        if isinstance(copy, CopyWithBytes) and copy.bytes:
            if finished_share > _TOO_MANY_FOR_BYTES and columns_seen >= _COLUMNS_TO_FILL_A_LIST:
                copy.bytes = None
        elif finished_share > _MANY_FINISHED:
            copy.head = min(copy.head + PADDING, self._width)
        elif finished_share < _FEW_FINISHED:
            copy.head = max(copy.head - PADDING, copy.least_head)


def sketch_of(copy: X86Copy, vnni: bool) -> tuple[Instruction, dict[str, Any]]:
    """Choose what the tiles multiply. Return the instruction for it, and the scan's arguments for the copy."""
    d = copy.clusters.arguments()["d"]
    state = copy.arguments() | {"passes": _PASSES_IF_NARROW if d <= _VALUES_A_STEP else 1}
    if isinstance(copy, CopyWithBytes) and copy.bytes:
        words = copy.bytes.values.view(np.int32)
        return "vpdpbusd", state | {
            "sketches": Pinned(words),
            "stride": words.shape[1],
            "head": words.shape[1],
            "rest": 0,
            "margin": Pinned(copy.bytes.margin),
            "multiplier": Pinned(copy.bytes.multiplier),
            "excess": Pinned(copy.bytes.excess),
        }
    return "vpdpwssd" if vnni else "pmaddwd", state | {
        "sketches": state["words"],
        "stride": state["depth"],
        # The zeros that pad a row needn't be multiplied.
        "head": min(copy.head, d + -d % _VALUES_A_STEP) // 2,
        "rest": copy.head // 2,
        "margin": Pinned(copy.tails.numpy()[copy.head // PADDING]),
        "multiplier": _NO_FLOATS,
        "excess": _NO_INTEGERS,
    }


def scratch_for(rows: int, sketch: dict[str, Any], lanes: int) -> dict[str, Any]:
    """Allocate a scan's scratch for as many of its rows as the cache holds. Both arrays start on a cache line."""
    panel = 2 * lanes
    head = sketch["head"]
    cached = _CACHED_BYTES_PER_LANE * lanes // (4 * sketch["depth"] * panel)
    height = panel * max(1, min(cached, _MOST_PANELS, -(-rows // panel)))
    buffer = np.empty(height * (head + FACTS) + 16, np.int32)
    words = buffer[-Pinned(buffer).address % 64 // 4 :]
    return {"panels": words, "row_facts": words[height * head :].view(np.float32), "height": height}
