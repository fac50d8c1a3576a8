"""Ward's tree in near-linear time, from exact trees within cells. `docs/approximate.md` has the method."""

from lc_ray.cluster.ward.cells.audit import Audit
from lc_ray.cluster.ward.cells.levels import CELL_SIZES, approximate_in_memory, approximate_tree, memory_needed

__all__ = ["CELL_SIZES", "Audit", "approximate_in_memory", "approximate_tree", "memory_needed"]
