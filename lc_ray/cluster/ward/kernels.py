"""Choosing the two inner loops for a device. The choice changes the speed, never the tree."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from lc_ray.cluster.ward.clusters import Distances, squared_distances
from lc_ray.cluster.ward.coarse import Search, blocked_search


@dataclass(frozen=True)
class Kernels:
    search: Search
    distances: Distances
    dtype: torch.dtype  # of the coarse copy
    candidates: int  # kept for each cluster


PORTABLE = Kernels(blocked_search, squared_distances, torch.float16, candidates=16)


@contextmanager
def kernels_for(device: torch.device, n: int, d: int) -> Iterator[Kernels]:
    """The fastest kernels that run on `device`."""
    yield PORTABLE
