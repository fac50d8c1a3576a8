"""Stage `resamples`: the trees of the subsamples that stability is scored on.

A tree serves every K, so keeping them makes another K, or more subsamples, cost only what is new.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from lc_ray.cluster.tree import cut, distinct_points
from lc_ray.discovery.clustering_plan import ClusteringPlan
from lc_ray.discovery.ward_in_cells import CellTree
from lc_ray.discovery.ward_on_workers import Rows, SpreadTree
from lc_ray.engine.base import Engine
from lc_ray.run.catalogue import RESAMPLES
from lc_ray.run.records import Result, digest
from lc_ray.run.tables import read_tree, tree_table
from lc_ray.store.folder import Folder

# (rows, k, seed) -> the labels of those rows
ClusterAgain = Callable[[np.ndarray, int, int], np.ndarray]


def keeping_trees(
    folder: Folder, vectors: Any, load: Callable[[], Any], method: str, backend: str, device: str
) -> ClusterAgain:
    """Make a function that clusters a subsample, and keeps its tree in `folder` if the method gives one.

    Args:
        folder: Where the trees are kept.
        vectors: JSON values that identify the vectors as they are clustered, such as their digest and rescaling.
        load: Returns those vectors. It is called at most once, and only if a subsample has no tree yet.
        method: How to cluster.
        backend: The library that clusters.
        device: Where it does so.
    """
    load_once = cache(load)
    # Ward's tree is the same with every back end.
    keyed_backend = None if method == "ward" else backend

    def cluster_again(rows: np.ndarray, k: int, seed: int) -> np.ndarray:
        slot = RESAMPLES.slot(folder, None, vectors=vectors, method=method, backend=keyed_backend, rows=digest(rows))
        kept = slot.finished()
        if kept:
            return _cut_stored(folder, kept, k)

        from lc_ray.cluster.methods import cluster

        found = cluster(load_once()[rows], k, method=method, backend=backend, device=device, seed=seed)
        if found.tree is not None:
            slot.publish(tables={"tree": tree_table(found.tree)})
        return found.labels

    return cluster_again


def keeping_spread_trees(
    folder: Folder, content: Any, vectors: Rows, plan: ClusteringPlan, engine: Callable[[], Engine]
) -> ClusterAgain:
    """Do as `keeping_trees` does, for Ward trees that all the workers build together.

    `content` identifies the `vectors` as they are stored. `engine` is called only if a subsample has no tree yet.
    """

    def cluster_again(rows: np.ndarray, k: int, seed: int) -> np.ndarray:
        inputs = {"vectors": [content, plan.normalize], "method": "ward", "approximate": plan.approximate or None}
        slot = RESAMPLES.slot(folder, None, rows=digest(rows), **inputs)
        tree = (CellTree if plan.approximate else SpreadTree)(slot, vectors, plan.normalize, sample=rows)
        kept = slot.finished() or tree.build(engine(), lambda _: None)
        return _cut_stored(folder, kept, k)

    return cluster_again


def _cut_stored(folder: Folder, result: Result, k: int) -> np.ndarray:
    tree = read_tree(folder, result.tables["tree"])
    return cut(tree, min(k, distinct_points(tree)))
