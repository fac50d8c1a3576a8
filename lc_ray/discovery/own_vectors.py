"""`lc-ray cluster`: clustering vectors that the user brings."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from lc_ray.cluster.backends import resolve_backend
from lc_ray.cluster.files import read_vector_file
from lc_ray.cluster.methods import cluster
from lc_ray.cluster.normalize_on_device import normalized_on
from lc_ray.cluster.stability import resampled_overlap
from lc_ray.cluster.tree import cut, distinct_points
from lc_ray.cluster.ward import inputs
from lc_ray.devices import clustering_device, local_device
from lc_ray.discovery.clustering import CLUSTERS, clustering_tables
from lc_ray.discovery.clustering_plan import ClusteringPlan, auto_k, vectors_device
from lc_ray.discovery.resamples import keeping_trees
from lc_ray.discovery.settings import VectorSettings
from lc_ray.errors import InputError
from lc_ray.progress import Reporter
from lc_ray.run.manifest import State, manifest_to_continue
from lc_ray.run.passes import start_pass
from lc_ray.run.resolved import Resolved
from lc_ray.run.tables import read_concepts, read_tree, tree_table
from lc_ray.store.folder import Folder, parquet_bytes

CONCEPTS_FILE = "concepts.parquet"
TREE_FILE = "tree.parquet"


@dataclass
class VectorsResolved(Resolved):
    """What a pass of `lc-ray cluster` resolves."""

    KIND = "vectors"

    backend: str  # the library that clustered


def cluster_file(url: str, output: str, settings: VectorSettings) -> dict[str, Any]:
    """Cluster the vectors in a file into `output`/concepts.parquet, and return a summary.

    The tree is kept, so another K is instant.
    """
    folder = Folder(output)
    reporter = Reporter()
    manifest_to_continue(folder, VectorsResolved)
    device = clustering_device(local_device(settings.device))
    backend = resolve_backend(settings.method, settings.backend, device)
    state = State(settings.to_record(), VectorsResolved(backend))

    def note(text: str) -> None:
        state.notes.append(text)
        reporter.say(f"Note: {text}", "yellow")

    x = _checked_vectors(read_vector_file(url, settings.column, note), url)
    k = settings.k or auto_k(len(x))
    if k > len(x):
        raise InputError(f"-k is {k:,}, and {url} has {len(x):,} vectors. Lower it, or use -k auto.")
    plan = ClusteringPlan(settings.method, backend, settings.normalize, k, settings.seed, x.shape, x.itemsize)
    content = [xxhash.xxh3_128_hexdigest(x.data), x.shape, x.dtype.name]
    slot = CLUSTERS.slot(folder, plan.settled(settings), vectors=content)
    state.results[CLUSTERS.name] = slot.path
    x = _normalized(x, plan, device)
    options: dict[str, Any] = {"method": settings.method, "backend": backend, "device": device, "seed": settings.seed}

    with start_pass(folder, VectorsResolved) as this_pass:
        this_pass.save()
        clusters = slot.finished()
        if clusters is None:
            with reporter.task("Clustering", len(x) - 1, plan.unit) as advance:
                clusters = slot.publish(tables=clustering_tables(cluster(x, k, **options, progress=advance)))
            state.computed.append(CLUSTERS.name)

        tree = None
        if "tree" in clusters.tables:
            tree = read_tree(folder, clusters.tables["tree"])
            assignment = cut(tree, min(k, distinct_points(tree)))
        else:
            assignment = read_concepts(folder, clusters.tables["labels"])
        sizes = np.bincount(assignment)
        if len(sizes) < k:
            note(f"There are only {len(sizes):,} distinct points, so there are {len(sizes):,} concepts, not {k:,}.")

        scores = None
        if settings.stability:
            with reporter.task("Resampling", settings.stability, "subsamples") as advance:
                again = keeping_trees(folder, [content, plan.normalize], lambda: x, plan.method, backend, device)
                scores = resampled_overlap(assignment, again, settings.stability, settings.seed, advance)

        _write_files(folder, assignment, scores, tree)
        this_pass.begin(state)
        this_pass.commit()
    return {
        "concepts": folder.shown(CONCEPTS_FILE),
        "tree": None if tree is None else folder.shown(TREE_FILE),
        "vectors": len(x),
        "width": x.shape[1],
        "k": len(sizes),
        "method": settings.method,
        "backend": backend,
        "sizes": {"smallest": int(sizes.min()), "median": float(np.median(sizes)), "largest": int(sizes.max())},
        "median_stability": None if scores is None else float(np.nanmedian(scores)),
        "computed": state.computed,
        "notes": state.notes,
    }


def _checked_vectors(x: np.ndarray, url: str) -> np.ndarray:
    """Check that an array is a matrix of finite numbers. An error names the file that it came from."""
    try:
        tensor = inputs.to_device(inputs.as_matrix(x), inputs.resolve_device("cpu"))
        inputs.largest_magnitude(tensor)
    except InputError as error:
        raise InputError(f"{url}: {error}") from None
    return tensor.numpy()


def _normalized(x: np.ndarray, plan: ClusteringPlan, device: str) -> np.ndarray:
    if plan.normalize == "none":
        return x
    in_float32 = replace(plan, itemsize=4)
    return normalized_on(vectors_device(in_float32, device), x, plan.normalize).cpu().numpy()


def _write_files(folder: Folder, assignment: np.ndarray, scores: np.ndarray | None, tree: np.ndarray | None) -> None:
    """Write each row's concept, with that concept's stability if it was scored, and the tree if there is one."""
    columns = {"row": np.arange(len(assignment)), "concept": assignment}
    if scores is not None:
        columns["stability"] = pa.array(scores[assignment], from_pandas=True)
    folder.put(CONCEPTS_FILE, parquet_bytes(pa.table(columns)))
    if tree is not None:
        folder.put(TREE_FILE, parquet_bytes(tree_table(tree)))
    elif TREE_FILE in folder.sizes():
        # This is an earlier method's tree, which stays under clusters/.
        folder.remove(TREE_FILE)
