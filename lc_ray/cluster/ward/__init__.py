"""Exact Ward linkage in linear memory. `docs/ward.md` has the method and the proof."""

from lc_ray.cluster.ward.linkage import ward
from lc_ray.cluster.ward.memory import check_fits, memory_needed

__all__ = ["check_fits", "memory_needed", "ward"]
