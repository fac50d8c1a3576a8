"""Ward's inner loops as Triton kernels. Triton reads annotations, so the kernels' arguments have none."""

from lc_ray.cluster.ward.gpu.centroids import GpuClusters, GpuCopy
from lc_ray.cluster.ward.gpu.lists import GpuLists
from lc_ray.cluster.ward.gpu.search import tiled_meeting, tiled_search
from lc_ray.cluster.ward.gpu.trial import is_supported

__all__ = ["GpuClusters", "GpuCopy", "GpuLists", "is_supported", "tiled_meeting", "tiled_search"]
