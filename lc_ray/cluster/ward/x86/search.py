"""The search on x86: choosing what the tiles multiply, and cutting the scan into tasks for threads."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lc_ray.cluster.ward.coarse import PADDING, CoarseCopy
from lc_ray.cluster.ward.selection import Found
from lc_ray.cluster.ward.threads import LEAST_WORK, MOST_WORK, even_slices, run_all, shares
from lc_ray.cluster.ward.x86.byte_copy import CopyWithBytes
from lc_ray.cluster.ward.x86.coarse import X86Copy
from lc_ray.cluster.ward.x86.scan import FACTS, scan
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
    # NumPy fills the lists, because torch's threads would go on spinning while ours need the cores.
    ids = np.repeat(rows.numpy().astype(np.int32)[:, None], k + 1, axis=1)
    found = torch.from_numpy(ids), torch.from_numpy(np.full(ids.shape, math.inf, np.float32))
    search = _Search(copy, rows, columns, (found, found), lanes, vnni)
    if len(rows) == len(columns) and len(rows) ** 2 * copy.values.shape[1] >= 16 * LEAST_WORK:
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
        count = max(16 * torch.get_num_threads(), int(n * math.sqrt(self._width / MOST_WORK)))
        parts = even_slices(n, count, self._panel)
        self._run([_Task(part, part) for part in parts], columns_seen=0)
        # The blocks (i, j) of one turn have the same i + j, so no two of them write to the same list.
        for turn in range(len(parts)):
            blocks = [(i, (turn - i) % len(parts)) for i in range(len(parts))]
            tasks = [_Task(parts[i], parts[j], both=True) for i, j in blocks if i < j]
            self._run(tasks, columns_seen=n * (turn + 1) // len(parts))

    def run_for_both(self) -> None:
        """Compare rows with columns that are other clusters, so that each product serves both."""
        row_parts = even_slices(len(self._rows), torch.get_num_threads(), self._panel)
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
        instruction, sketch = self._sketch()
        kernel = scan(self._lanes, instruction)
        state = self._copy.arguments() | sketch
        panels = _CACHED_BYTES_PER_LANE * self._lanes // (2 * self._width * self._panel)
        height = self._panel * min(max(panels, 1), _MOST_PANELS)

        def run(task: _Task) -> int:
            finished = np.zeros(1, np.int64)
            column_lists = task.columns if task.both else slice(0)
            kernel(
                **state,
                rows=self._rows[task.rows],
                row_count=len(self._rows[task.rows]),
                row_ids=self._row_ids[task.rows],
                row_bounds=self._row_bounds[task.rows],
                columns=self._columns[task.columns],
                column_count=len(self._columns[task.columns]),
                column_ids=self._column_ids[column_lists],
                column_bounds=self._column_bounds[column_lists],
                both=task.both,
                places=self._row_ids.shape[1],
                panels=_aligned_words(height * sketch["head"]),
                row_facts=_aligned_words(height * FACTS).view(np.float32),
                height=height,
                finished=finished,
            )
            return int(finished[0])

        finished = sum(run_all(run, tasks))
        pairs = sum(task.pairs for task in tasks)
        if pairs:
            self._adjust(finished / pairs, columns_seen)

    def _sketch(self) -> tuple[Instruction, dict[str, Any]]:
        """Choose what the tiles multiply. Return the instruction for it, and the scan's arguments that describe it."""
        copy = self._copy
        if isinstance(copy, CopyWithBytes) and copy.bytes:
            words = copy.bytes.values.view(np.int32)
            return "vpdpbusd", {
                "sketches": words,
                "stride": words.shape[1],
                "head": words.shape[1],
                "margin": copy.bytes.margin,
                "multiplier": copy.bytes.multiplier,
                "excess": copy.bytes.excess,
            }
        return "vpdpwssd" if self._vnni else "pmaddwd", {
            "sketches": copy.values.numpy().view(np.int32),
            "stride": self._width // 2,
            "head": copy.head // 2,
            "margin": copy.tails.numpy()[copy.head // PADDING],
            "multiplier": np.empty(0, np.float32),
            "excess": np.empty(0, np.int32),
        }

    def _adjust(self, finished_share: float, columns_seen: int) -> None:
        copy = self._copy
        if isinstance(copy, CopyWithBytes) and copy.bytes:
            if finished_share > _TOO_MANY_FOR_BYTES and columns_seen >= _COLUMNS_TO_FILL_A_LIST:
                copy.bytes = None
        elif finished_share > _MANY_FINISHED:
            copy.head = min(copy.head + PADDING, self._width)
        elif finished_share < _FEW_FINISHED:
            copy.head = max(copy.head - PADDING, copy.least_head)


def _aligned_words(size: int) -> np.ndarray:
    """Allocate at least `size` int32 that start on a cache line."""
    buffer = np.empty(size + 16, np.int32)
    return buffer[-buffer.ctypes.data % 64 // 4 :]
