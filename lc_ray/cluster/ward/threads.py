"""Running tasks that release the GIL, on as many threads as torch uses."""

import ctypes
import functools
import itertools
import sys
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import torch

Task = TypeVar("Task")
Result = TypeVar("Result")

# Work is counted in 16-bit products. Ctrl-C is noticed between tasks, so none may be longer than this.
MOST_WORK = 2**34
# Less work than this is done before another thread would have woken.
LEAST_WORK = 2**24
_THREAD_BODY = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def run_all(function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """Call `function` on each task, and return the results. An error, or Ctrl-C, cancels the tasks that still wait."""
    threads = torch.get_num_threads()
    if threads == 1 or len(tasks) <= 1:
        return [function(task) for task in tasks]
    if _openmp_parallel():
        return _run_on_openmp(function, tasks, threads)
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, tasks))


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


def _run_on_openmp(function: Callable[[Task], Result], tasks: Sequence[Task], threads: int) -> list[Result]:
    """Run the tasks on torch's own threads.

    Those spin for milliseconds after each torch operation, and a round has several. A pool of our own has to share
    the cores with them: beside a ThreadPoolExecutor, on 16,000 vectors and two threads, they spun for 0.8 CPU
    seconds of a job that needs 2.6. No library call hands Python functions to those threads, so this uses ctypes.
    """
    # Each thread stops at the first None that it takes.
    waiting = deque([*range(len(tasks)), *[None] * threads])
    results: dict[int, Result] = {}
    errors: list[BaseException] = []

    def work(_: Any) -> None:
        try:
            for number in iter(waiting.popleft, None):
                if errors:
                    return
                results[number] = function(tasks[number])
        except BaseException as error:  # an exception can't cross the C frames above this one
            errors.append(error)

    _openmp_parallel()(_THREAD_BODY(work), None, threads, 0)
    if errors:
        raise errors[0]
    if len(results) < len(tasks):  # every thread was interrupted before it reached the `try`
        raise KeyboardInterrupt
    return [results[number] for number in range(len(tasks))]


@functools.cache
def _openmp_parallel() -> Any:
    """Return the entry point of torch's OpenMP runtime, or None if it has none that we can call."""
    if sys.platform != "linux" or not torch.backends.openmp.is_available():
        return None
    parallel = getattr(ctypes.CDLL(None), "GOMP_parallel", None)
    if parallel is not None:
        parallel.argtypes = [_THREAD_BODY, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
        parallel.restype = None
    return parallel
