"""A small job for all of a cluster's devices at once, which fails where a large one would: one sum, and one tree."""

import socket
import time
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from lc_ray.engine.base import Advance, Team
from lc_ray.errors import FaultError

if TYPE_CHECKING:
    from lc_ray.cluster.ward.spread import Group

_SUMMED_VALUES = 2**20
_EXCHANGES = 20
_WIDTH = 64
_VECTORS_A_WORKER = 100
# SciPy, which checks the tree, holds all the distances.
_MOST_VECTORS = 10_000


class Trial(TypedDict):
    """What the first worker measured."""

    device: str
    hosts: list[str]  # of each worker
    sum_bytes: int
    sum_seconds: float
    exchange_seconds: float
    tree_vectors: int
    tree_seconds: float


def try_together(team: Team, advance: Advance) -> Trial:
    """Do one worker's part of the trial. Raise FaultError if an answer is wrong."""
    import torch

    from lc_ray.cluster.ward.spread import Group

    group = Group(team.rank, team.size, torch.device(team.device))
    name = torch.tensor(list(f"{socket.gethostname()}\n".encode()), dtype=torch.uint8, device=team.device)
    (names,) = group.gather(name)
    vectors = min(_VECTORS_A_WORKER * team.size, _MOST_VECTORS)
    return {
        "device": group.device.type,
        "hosts": bytes(names.tolist()).decode().splitlines(),
        "sum_bytes": 4 * _SUMMED_VALUES,
        "sum_seconds": _time_sum(group),
        "exchange_seconds": _time_exchange(group),
        "tree_vectors": vectors,
        "tree_seconds": _time_tree(group, vectors),
    }


def _time_sum(group: "Group") -> float:
    """Add up an array over the workers, as training does with its gradients."""
    import torch

    values = torch.full((_SUMMED_VALUES,), group.rank + 1.0, device=group.device)
    began = time.monotonic()
    if group.size > 1:
        torch.distributed.all_reduce(values)
    if not bool((values == group.size * (group.size + 1) // 2).all()):
        raise FaultError(f"A sum over the workers came out wrong on {socket.gethostname()}.")
    return time.monotonic() - began


def _time_exchange(group: "Group") -> float:
    """Return the usual time in which every worker tells every other one number. A tree does that thousands of times."""
    times = []
    for _ in range(_EXCHANGES):
        began = time.monotonic()
        group.largest(0)
        times.append(time.monotonic() - began)
    return float(np.median(times))


def _time_tree(group: "Group", vectors: int) -> float:
    """Build one Ward tree over the workers, and compare it with SciPy's."""
    import torch
    from scipy.cluster import hierarchy

    from lc_ray.cluster.ward.spread import Block, spread_ward

    x = np.random.default_rng(0).standard_normal((vectors, _WIDTH), np.float32)
    start = vectors * group.rank // group.size
    stop = vectors * (group.rank + 1) // group.size
    share = Block(start, torch.from_numpy(x[start:stop]).to(group.device))
    began = time.monotonic()
    tree = spread_ward(group, x.shape, torch.float32, [share])
    seconds = time.monotonic() - began
    if tree is not None and not np.allclose(tree, hierarchy.ward(x), rtol=1e-9):
        raise FaultError(f"The workers' tree of {vectors:,} vectors differs from SciPy's.")
    return seconds
