"""Trying the kernels on a sample before they are trusted with a user's vectors."""

import functools
import warnings

import torch

from lc_ray.cluster.ward.clusters import Clusters
from lc_ray.cluster.ward.coarse import CoarseCopy, Search, blocked_search
from lc_ray.cluster.ward.gpu.centroids import GpuClusters, GpuCopy
from lc_ray.cluster.ward.gpu.lists import GpuLists
from lc_ray.cluster.ward.gpu.search import tiled_search
from lc_ray.cluster.ward.lists import Lists
from lc_ray.cluster.ward.neighbours import Neighbours

_SAMPLE_ROWS = 150


@functools.cache
def is_supported(device: torch.device, d: int, dtype: torch.dtype, k: int) -> bool:
    """Tell whether the kernels compile here and agree with plain torch on the CPU. Warn if they don't.

    Triton needs a C compiler and a recent GPU, and says so only at the first launch.
    """
    try:
        _compare_with_torch(device, d, dtype, k)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        warnings.warn(f"Ward runs in plain torch, which is slower. Triton failed: {error}", stacklevel=2)
        return False
    return True


def _compare_with_torch(device: torch.device, d: int, dtype: torch.dtype, k: int) -> None:
    generator = torch.Generator().manual_seed(0)
    x = torch.rand(_SAMPLE_ROWS, d, generator=generator, device="cpu", dtype=dtype)
    size = torch.ones(len(x), device="cpu")
    expected = _one_round(Lists(Clusters(x, size), k), CoarseCopy, blocked_search)
    found = _one_round(GpuLists(GpuClusters(x.to(device), size.to(device)), k), GpuCopy, tiled_search)
    if not torch.equal(found.cpu(), expected):
        raise RuntimeError("its kernels give other costs than torch")


def _one_round(lists: Lists, copy: type[CoarseCopy], search: Search) -> torch.Tensor:
    """Search, merge once, and return each cluster's cost to its nearest neighbour."""
    neighbours = Neighbours(lists, copy(lists.clusters, 1.0), search)
    neighbours.merge(*neighbours.pairs())
    return lists.cost[lists.clusters.alive]
