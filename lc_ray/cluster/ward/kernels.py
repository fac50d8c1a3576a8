"""Choosing the inner loops for a device. The choice changes the speed, never the tree."""

import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial

from torch import Tensor

from lc_ray.cluster.ward.clusters import Clusters
from lc_ray.cluster.ward.coarse import CoarseCopy, Meeting, Search, blocked_meeting, blocked_search
from lc_ray.cluster.ward.lists import Lists, Tighten, tighten
from lc_ray.cluster.ward.neighbours import SmallRounds
from lc_ray.cluster.ward.precise import Float64Search, float64_search
from lc_ray.cluster.ward.threads import own_threads
from lc_ray.devices import lack_of_tensor_cores


@dataclass(frozen=True)
class Kernels:
    """The parts that the rounds are made of. The defaults are plain torch, which runs anywhere."""

    search: Search = blocked_search
    clusters: type[Clusters] = Clusters
    copy: type[CoarseCopy] = CoarseCopy
    lists: type[Lists] = Lists
    candidates: int = 16  # kept for each cluster
    turned: bool = False  # whether the copy lies along principal axes
    meet: Meeting = blocked_meeting  # the search between two workers' clusters
    tighten: Tighten = tighten  # one worker's part in settling a list
    float64_search: Float64Search = float64_search
    small_rounds: SmallRounds | None = None
    threads: Callable[[], AbstractContextManager[None]] = nullcontext  # entered while a tree is built


PORTABLE = Kernels()

# Fewer vectors than this are clustered before compiled kernels would have loaded.
_WORTH_COMPILING = 1000
# Up to this width, a cluster has few others that are nearly as close as its nearest, and products cost little.
_NARROW = 8
# How many vectors this process has clustered on its CPU, by their type. Each type has its own compiled kernels.
_CLUSTERED: Counter[object] = Counter()


def kernels_for(x: Tensor) -> Kernels:
    """Choose the kernels that finish these vectors soonest on their device."""
    return PORTABLE if len(x) < _WORTH_COMPILING else fastest_kernels(x)


def kernels_for_next_tree(x: Tensor) -> Kernels:
    """Choose as `kernels_for` does, but on a CPU count the earlier trees too, since many small ones repay compiling."""
    if x.is_cuda:
        return kernels_for(x)
    _CLUSTERED[x.dtype] += len(x)
    return PORTABLE if _CLUSTERED[x.dtype] < _WORTH_COMPILING else fastest_kernels(x)


def fastest_kernels(x: Tensor) -> Kernels:
    """Choose compiled kernels if there are any for this device, however long they take to load."""
    return _for_gpu(x) if x.is_cuda else _for_cpu(x)


def x86_kernels(lanes: int, vnni: bool = False) -> Kernels:
    """Return the kernels for vectors of 8 (AVX2) or 16 (AVX-512) int32 lanes, with or without VNNI."""
    from lc_ray.cluster.ward import x86

    return Kernels(
        search=partial(x86.tiled_search, lanes=lanes, vnni=vnni),
        clusters=x86.X86Clusters,
        copy=x86.CopyWithBytes if vnni else x86.X86Copy,
        lists=x86.X86Lists,
        meet=partial(x86.tiled_meeting, lanes=lanes, vnni=vnni),
        tighten=x86.tighten,
        float64_search=partial(x86.measuring_search, lanes=lanes, vnni=vnni),
        small_rounds=partial(x86.small_rounds, lanes=lanes, vnni=vnni),
        threads=own_threads,
    )


def triton_kernels() -> Kernels:
    """Return the kernels for an NVIDIA GPU."""
    from lc_ray.cluster.ward import gpu

    return Kernels(gpu.tiled_search, gpu.GpuClusters, gpu.GpuCopy, gpu.GpuLists, candidates=32, meet=gpu.tiled_meeting)


def _for_cpu(x: Tensor) -> Kernels:
    try:
        from lc_ray.simd.tiles import has_vnni, widest_lanes
    except ImportError:  # llvmlite is only installed on x86
        return PORTABLE
    lanes = widest_lanes()
    if not lanes:
        return PORTABLE
    from lc_ray.cluster.ward.x86.byte_copy import bytes_fit

    n, d = x.shape
    vnni = d > _NARROW and has_vnni(lanes)
    # Longer lists trade distances for searches, and a search grows with the number of vectors.
    candidates = 32 if n > 30_000 else 16
    if d <= _NARROW:
        candidates //= 2
    # Turning a row costs d² float64 products, and saves some of its n d short ones. Bytes save as many for less.
    turned = 256 <= d <= n / 32 and not (vnni and bytes_fit(n, d))
    return replace(x86_kernels(lanes, vnni), candidates=candidates, turned=turned)


def _for_gpu(x: Tensor) -> Kernels:
    # The search does compile for a T4, but to scalar products that spill their sums out of the registers.
    reason = lack_of_tensor_cores(str(x.device))
    if reason:
        warnings.warn(reason, stacklevel=2)
        return PORTABLE
    try:
        from lc_ray.cluster.ward import gpu
    except ImportError:  # torch brings Triton only on Linux
        warnings.warn("Ward runs in plain torch, which is slower, because Triton isn't installed.", stacklevel=2)
        return PORTABLE
    kernels = triton_kernels()
    return kernels if gpu.is_supported(x.device, x.shape[1], x.dtype, kernels.candidates) else PORTABLE
