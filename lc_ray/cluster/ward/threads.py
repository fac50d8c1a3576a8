"""Running tasks that release the GIL, on as many threads as torch uses."""

import functools
import itertools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

Task = TypeVar("Task")
Result = TypeVar("Result")

# Work is counted in 16-bit products. Ctrl-C is noticed between tasks, so none may be longer than this.
MOST_WORK = 2**34
# Less work than this is done before another thread would have woken.
LEAST_WORK = 2**24


def run_all(function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """Call `function` on each task, and return the results. An error, or Ctrl-C, cancels the tasks that still wait."""
    threads = torch.get_num_threads()
    if threads == 1 or len(tasks) <= 1:
        return [function(task) for task in tasks]
    return list(_pool(threads, os.getpid()).map(function, tasks))


def shares(rows: int, work_per_row: int, multiple: int = 1) -> list[slice]:
    """Cut rows into tasks: few if there is little work, and otherwise the same number for each thread."""
    work = rows * work_per_row
    threads = torch.get_num_threads()
    tasks_per_thread = work // (threads * MOST_WORK) + 1
    return even_slices(rows, min(threads * tasks_per_thread, work // LEAST_WORK), multiple)


def even_slices(rows: int, count: int, multiple: int) -> list[slice]:
    """Cut rows into at most `count` slices of about equal length, each of which starts at a multiple."""
    units = -(-rows // multiple)
    count = max(1, min(count, units))
    edges = [min(rows, units * i // count * multiple) for i in range(count + 1)]
    return [slice(start, stop) for start, stop in itertools.pairwise(edges)]


@functools.lru_cache(maxsize=1)
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Keep the threads between calls. The process id is in the key because a forked child inherits no threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix="lc-ray-ward")
