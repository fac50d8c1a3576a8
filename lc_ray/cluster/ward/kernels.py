"""Choosing the two inner loops for a device. The choice changes the speed, never the tree."""

from dataclasses import dataclass
from functools import partial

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
    turned: bool = False  # whether the copy lies along principal axes


PORTABLE = Kernels(blocked_search, squared_distances, torch.float16, candidates=16)


# Fewer vectors than this are clustered before compiled kernels would have loaded.
_WORTH_COMPILING = 1000


def kernels_for(x: Tensor) -> Kernels:
    """The fastest kernels for these vectors on their device."""
    if len(x) < _WORTH_COMPILING:
        return PORTABLE
    return _for_gpu(x) if x.is_cuda else _for_cpu(x)


def _for_cpu(x: Tensor) -> Kernels:
    try:
        from lc_ray.cluster.ward import cpu
    except ImportError:  # llvmlite is only installed on x86
        return PORTABLE
    if not (lanes := cpu.widest_lanes()):
        return PORTABLE
    # Longer lists trade distances for searches, and a search grows with the number of vectors.
    candidates = 32 if len(x) > 30_000 else 16
    # Turning a row costs d² float64 products, and saves some of its n d short ones.
    turned = 256 <= x.shape[1] <= len(x) / 32
    return Kernels(partial(cpu.search, lanes=lanes), cpu.distances, torch.int16, candidates, turned)


def _for_gpu(x: Tensor) -> Kernels:
    try:
        from lc_ray.cluster.ward import gpu
    except ImportError:  # torch brings Triton only on Linux
        return PORTABLE
    if not gpu.is_supported(x.device, x.shape[1], x.dtype):
        return PORTABLE
    return Kernels(gpu.search, gpu.distances, torch.float16, candidates=16)
