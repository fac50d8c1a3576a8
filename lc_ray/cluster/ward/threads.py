"""Running tasks that release the GIL, on as many threads as torch uses, but not on torch's own.

Those spin while they wait, and every operation waits for all of them. Where other work has taken a core, each of a
tree's thousands of small operations then lasts a turn of the scheduler. Ours sleep, and none is waited for unless it
has taken a task.
"""

import ctypes
import functools
import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

import torch

Task = TypeVar("Task")
Result = TypeVar("Result")

# Work is counted in 16-bit products. Ctrl-C is noticed between tasks, so none may be longer than this.
MOST_WORK = 2**34
# Less work than this is done before another thread would have woken.
LEAST_WORK = 2**24


class _Team(NamedTuple):
    size: int  # with the calling thread
    helpers: ThreadPoolExecutor


_TEAM: ContextVar[_Team | None] = ContextVar("team", default=None)


def thread_count() -> int:
    """Return how many threads `run_all` uses."""
    team = _TEAM.get()
    return team.size if team else torch.get_num_threads()


@contextmanager
def own_threads() -> Iterator[None]:
    """Keep helpers ready for `run_all`, and run the calling thread's torch operations on that thread alone."""
    size = thread_count()
    with ThreadPoolExecutor(max(size - 1, 1)) as helpers, torch_threads(1):
        token = _TEAM.set(_Team(size, helpers))
        try:
            yield
        finally:
            _TEAM.reset(token)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Set how many threads the calling thread's torch operations use, if this build of torch lets us.

    `torch.set_num_threads` would also change that for threads of the caller's program that start meanwhile.
    """
    before = torch.get_num_threads()
    set_openmp = _in_torch("omp_set_num_threads")
    set_mkl = _in_torch("MKL_Set_Num_Threads_Local")
    set_openmp(count)
    mkl_before = set_mkl(count)
    try:
        yield
    finally:
        set_openmp(before)
        set_mkl(mkl_before)


def run_all(function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """Call `function` on each task, and return the results. An error, or Ctrl-C, cancels the tasks that still wait."""
    if len(tasks) <= 1 or thread_count() == 1:
        return [function(task) for task in tasks]
    team = _TEAM.get()
    if team is None:
        with own_threads():
            return run_all(function, tasks)

    # Each thread stops at the first None that it takes.
    waiting = deque([*range(len(tasks)), *[None] * team.size])
    results: dict[int, Result] = {}

    def work() -> None:
        try:
            for number in iter(waiting.popleft, None):
                results[number] = function(tasks[number])
        except BaseException:
            waiting.extendleft([None] * team.size)
            raise

    def assist() -> None:
        with torch.inference_mode(), torch_threads(1):
            work()

    futures = [team.helpers.submit(assist) for _ in range(min(team.size, len(tasks)) - 1)]
    work()
    for future in futures:
        if not future.cancel():
            future.result()
    return [results[number] for number in range(len(tasks))]


def shares(rows: int, work_per_row: int, multiple: int = 1) -> list[slice]:
    """Cut rows into tasks: few if there is little work, and otherwise the same number for each thread."""
    work = rows * work_per_row
    if work < 2 * LEAST_WORK:
        return [slice(0, rows)]
    threads = thread_count()
    tasks_per_thread = work // (threads * MOST_WORK) + 1
    return even_slices(rows, min(threads * tasks_per_thread, work // LEAST_WORK), multiple)


def even_slices(rows: int, count: int, multiple: int) -> list[slice]:
    """Cut rows into at most `count` slices of about equal length, each of which starts at a multiple."""
    units = -(-rows // multiple)
    count = max(1, min(count, units))
    edges = [min(rows, units * i // count * multiple) for i in range(count + 1)]
    return [slice(start, stop) for start, stop in itertools.pairwise(edges)]


@functools.cache
def _in_torch(name: str) -> Callable[[int], Any]:
    """Return a C function of the libraries that torch has loaded, or one that does nothing if they lack it."""
    try:
        return getattr(ctypes.CDLL(torch._C.__file__), name)
    except (AttributeError, OSError):
        return lambda _: 0
