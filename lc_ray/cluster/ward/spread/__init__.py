"""One Ward tree over several workers, each of which holds only its share of the vectors.

The rounds are those of `Neighbours` and `Lists`, which every worker runs in step. The classes here change only where
things are kept: a few numbers for each cluster are known to all, and its centroid and its list are at its *home*.
"""

from lc_ray.cluster.ward.spread.checkpoints import Checkpoints
from lc_ray.cluster.ward.spread.group import Group
from lc_ray.cluster.ward.spread.linkage import spread_ward
from lc_ray.cluster.ward.spread.share import Block

__all__ = ["Block", "Checkpoints", "Group", "spread_ward"]
