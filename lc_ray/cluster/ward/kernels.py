"""Choosing the two inner loops for a device. The choice changes the speed, never the tree."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

from lc_ray.cluster.ward.clusters import Distances, squared_distances
from lc_ray.cluster.ward.coarse import Search, blocked_search


@dataclass(frozen=True)
class Kernels:
    search: Search
    distances: Distances
    dtype: torch.dtype  # of the coarse copy
    candidates: int  # kept for each cluster


PORTABLE = Kernels(blocked_search, squared_distances, torch.float16, candidates=16)


# Fewer vectors than this are clustered before compiled kernels would have loaded.
_WORTH_COMPILING = 1000


@contextmanager
def kernels_for(x: Tensor) -> Iterator[Kernels]:
    """The fastest kernels for these vectors on their device."""
    with ExitStack() as stack:
        compiled = _for_gpu if x.is_cuda else _for_cpu
        yield (compiled(x, stack) if len(x) >= _WORTH_COMPILING else None) or PORTABLE


def _for_cpu(x: Tensor, stack: ExitStack) -> Kernels | None:
    try:
        from lc_ray.cluster.ward import cpu
    except ImportError:  # llvmlite is only installed on x86
        return None
    if not cpu.is_supported():
        return None
    threads = torch.get_num_threads()
    loops = cpu.Loops(stack.enter_context(ThreadPoolExecutor(threads, "ward")), threads)
    return Kernels(loops.search, loops.distances, torch.int16, candidates=16)


def _for_gpu(x: Tensor, stack: ExitStack) -> Kernels | None:
    try:
        from lc_ray.cluster.ward import gpu
    except ImportError:  # torch brings Triton only on Linux
        return None
    stack.enter_context(torch.cuda.device(x.device))  # Triton launches on the current device
    if not gpu.is_supported(x.device, x.shape[1], x.dtype):
        return None
    return Kernels(gpu.search, gpu.distances, torch.float16, candidates=16)
