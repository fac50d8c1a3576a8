"""Ward's inner loops, compiled by llvmlite for x86 processors with AVX2 or AVX-512."""

from lc_ray.cluster.ward.x86.byte_copy import CopyWithBytes
from lc_ray.cluster.ward.x86.centroids import X86Clusters
from lc_ray.cluster.ward.x86.coarse import X86Copy
from lc_ray.cluster.ward.x86.lists import X86Lists
from lc_ray.cluster.ward.x86.measuring import measuring_search
from lc_ray.cluster.ward.x86.rounds import small_rounds
from lc_ray.cluster.ward.x86.search import tiled_meeting, tiled_search
from lc_ray.cluster.ward.x86.tightening import tighten

__all__ = [
    "CopyWithBytes",
    "X86Clusters",
    "X86Copy",
    "X86Lists",
    "measuring_search",
    "small_rounds",
    "tighten",
    "tiled_meeting",
    "tiled_search",
]
