"""Running tasks that release the GIL, on as many threads as torch uses."""

import ctypes
import functools
import sys
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

_BODY = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def run_all(function: Callable[..., None], tasks: Sequence[tuple[Any, ...]]) -> None:
    """Call `function` with each tuple of arguments. The first error, or Ctrl-C, stops the rest."""
    threads = torch.get_num_threads()
    if threads == 1 or len(tasks) <= 1:
        for arguments in tasks:
            function(*arguments)
        return
    parallel = _openmp_parallel()
    if parallel is None:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda arguments: function(*arguments), tasks))
        return

    waiting = deque([*tasks, *[None] * threads])  # each thread stops at the first None it takes
    errors: list[BaseException] = []

    def work(_: Any) -> None:
        try:
            while not errors and (arguments := waiting.popleft()) is not None:
                function(*arguments)
        except BaseException as error:  # it can't cross the C frames above this one
            errors.append(error)

    parallel(_BODY(work), None, threads, 0)
    if errors:
        raise errors[0]
    if len(waiting) > threads:  # every thread was interrupted before it reached the `try`
        raise KeyboardInterrupt


@functools.cache
def _openmp_parallel() -> Any:
    """The entry point of torch's OpenMP runtime, if it has one that we can call.

    Its threads spin for milliseconds after each torch operation. Threads of our own would have to share
    the cores with them, so we hand them the work instead.
    """
    if sys.platform != "linux" or not torch.backends.openmp.is_available():
        return None
    parallel = getattr(ctypes.CDLL(None), "GOMP_parallel", None)
    if parallel is not None:
        parallel.argtypes, parallel.restype = [_BODY, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint], None
    return parallel
