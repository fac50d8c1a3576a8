"""Setting up the spread parts, and running the usual rounds on them."""

import warnings
from collections.abc import Iterable

import numpy as np
import torch

from lc_ray.cluster.ward import inputs
from lc_ray.cluster.ward.kernels import PORTABLE, Kernels, kernels_for
from lc_ray.cluster.ward.linkage import merge_all
from lc_ray.cluster.ward.merges import MergeLog, Progress
from lc_ray.cluster.ward.spread.checkpoints import Checkpoints, Saver, resume
from lc_ray.cluster.ward.spread.clusters import SpreadClusters, SpreadCopy
from lc_ray.cluster.ward.spread.group import Group
from lc_ray.cluster.ward.spread.lists import SpreadLists
from lc_ray.cluster.ward.spread.neighbours import SpreadNeighbours
from lc_ray.cluster.ward.spread.share import Block, Share


def spread_ward(
    group: Group,
    shape: tuple[int, int],
    dtype: torch.dtype,
    blocks: Iterable[Block],
    progress: Progress | None = None,
    checkpoints: Checkpoints | None = None,
) -> np.ndarray | None:
    """Build the tree that `ward` builds, bit for bit, together with the other workers of a group.

    Args:
        group: The workers, all of which must call this.
        shape: The number and the width of all the vectors.
        dtype: Their type: float16, float32 or float64.
        blocks: The vectors that this worker reads. Each row must be read by exactly one worker.
        progress: Called with the number of merges made since the last call.
        checkpoints: Where to save the work now and then, and to go on from.

    Returns:
        The linkage matrix on the first worker, and None on the others.
    """
    log = MergeLog(shape[0], progress)
    with torch.inference_mode(), torch.cuda.device_of(torch.empty(0, device=group.device)):
        share = Share(group, shape, dtype)
        largest = share.deal(blocks)
        kernels = _common_kernels(share)
        with kernels.threads():
            exponent = _merge(share, largest, kernels, log, checkpoints)
        return log.linkage(exponent) if group.rank == 0 else None


def _merge(share: Share, largest: float, kernels: Kernels, log: MergeLog, checkpoints: Checkpoints | None) -> int:
    """Fill the log with all the merges. Return the power of two that the vectors were divided by."""
    first = share.first_equal_rows()
    share.x, exponent = inputs.into_range(share.x, largest)
    log.add_duplicates(first)
    clusters = SpreadClusters(share, torch.bincount(first, minlength=share.n), kernels)
    if len(clusters.alive) == 1:
        return exponent
    saved_lists = resume(checkpoints, clusters, log) if checkpoints else None
    lists = saved_lists or SpreadLists(clusters, share.group.largest(kernels.candidates))
    # The saver's clock starts before the first search, which is the longest step and so the most worth saving.
    between_rounds = Saver(checkpoints, clusters, lists, log).between_rounds if checkpoints else None
    copy = SpreadCopy(clusters, float(np.ldexp(largest, -exponent)), kernels)
    neighbours = SpreadNeighbours(lists, copy, kernels, settled=saved_lists is not None)
    merge_all(clusters, neighbours, log, between_rounds)
    return exponent


def _common_kernels(share: Share) -> Kernels:
    """Choose this worker's kernels. They may differ between workers, but their coarse copies must be of one type."""
    kernels = kernels_for(share.x)
    some_use_floats = share.group.largest(int(kernels.copy.dtype.is_floating_point))
    if some_use_floats and not kernels.copy.dtype.is_floating_point:
        warnings.warn("Ward runs in plain torch, which is slower, as some workers have no AVX2.", stacklevel=2)
        return PORTABLE
    return kernels
