"""`lc-ray cluster`: clustering vectors that the user brings."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np
import pyarrow as pa

from lc_ray.cluster.stability import resampled_overlap
from lc_ray.cluster.tree import cut, distinct_points
from lc_ray.discovery.own_vectors_holders import open_vectors
from lc_ray.discovery.settings import VectorSettings
from lc_ray.progress import Reporter
from lc_ray.run.catalogue import CLUSTERS
from lc_ray.run.context import Context
from lc_ray.run.resolved import Resolved
from lc_ray.run.tables import read_concepts, read_tree, tree_table
from lc_ray.store.folder import Folder, parquet_bytes

CONCEPTS_FILE = "concepts.parquet"
TREE_FILE = "tree.parquet"


@dataclass
class VectorsResolved(Resolved):
    """What a pass of `lc-ray cluster` resolves."""

    KIND = "vectors"

    backend: str = ""  # the library that clustered


class ClusterSummary(TypedDict):
    """What `cluster_file` found, and the paths of its files."""

    concepts: str
    tree: str | None
    vectors: int
    width: int
    k: int
    method: str
    backend: str
    sizes: dict[str, float]
    median_stability: float | None
    computed: list[str]
    notes: list[str]


def cluster_file(url: str, output: str, settings: VectorSettings) -> ClusterSummary:
    """Cluster the vectors in a file into `output`/concepts.parquet, and return a summary.

    The tree is kept, so another K is instant.
    """
    folder = Folder(output)
    reporter = Reporter()
    with Context(folder, VectorsResolved, settings, reporter) as context:
        state = context.state
        vectors = open_vectors(url, settings, folder, reporter, context.note, context)
        plan = vectors.plan
        k = plan.k
        state.resolved.backend = plan.backend
        slot = CLUSTERS.slot(folder, plan.settled(settings), vectors=vectors.content)
        state.results[CLUSTERS.name] = slot.path
        context.enter_context(context.writing())
        context.claim()
        clusters = slot.finished()
        if clusters is None:
            with reporter.task("Clustering", plan.shape[0] - 1, plan.unit) as advance:
                clusters = vectors.cluster(slot, advance)
            state.computed.append(CLUSTERS.name)

        tree = None
        if "tree" in clusters.tables:
            tree = read_tree(folder, clusters.tables["tree"])
            assignment = cut(tree, min(k, distinct_points(tree)))
        else:
            assignment = read_concepts(folder, clusters.tables["labels"])
        sizes = np.bincount(assignment)
        if len(sizes) < k:
            found = f"{len(sizes):,}"
            context.note(f"There are only {found} distinct points, so there are {found} concepts, not {k:,}.")

        scores = None
        if settings.stability:
            with reporter.task("Resampling", settings.stability, "subsamples") as advance:
                again = vectors.cluster_again(folder)
                scores = resampled_overlap(assignment, again, settings.stability, settings.seed, advance)

        context.outputs.put(_files(assignment, scores, tree))
    return {
        "concepts": folder.shown(CONCEPTS_FILE),
        "tree": None if tree is None else folder.shown(TREE_FILE),
        "vectors": plan.shape[0],
        "width": plan.shape[1],
        "k": len(sizes),
        "method": settings.method,
        "backend": plan.backend,
        "sizes": {"smallest": int(sizes.min()), "median": float(np.median(sizes)), "largest": int(sizes.max())},
        "median_stability": None if scores is None else float(np.nanmedian(scores)),
        "computed": state.computed,
        "notes": state.notes,
    }


def _files(assignment: np.ndarray, scores: np.ndarray | None, tree: np.ndarray | None) -> dict[str, memoryview]:
    """Make the file of each row's concept, with its stability if that was scored, and that of the tree if any."""
    columns = {"row": np.arange(len(assignment)), "concept": assignment}
    if scores is not None:
        columns["stability"] = pa.array(scores[assignment], from_pandas=True)
    files = {CONCEPTS_FILE: parquet_bytes(pa.table(columns))}
    if tree is not None:
        files[TREE_FILE] = parquet_bytes(tree_table(tree))
    return files
