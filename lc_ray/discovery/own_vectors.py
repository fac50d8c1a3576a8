"""`lc-ray cluster`: clustering vectors that the user brings, in this process or on Ray's workers."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from typing import TypedDict

import numpy as np
import pyarrow as pa
import xxhash

from lc_ray import engine
from lc_ray.cluster.backends import resolve_backend
from lc_ray.cluster.file_ranges import VectorFile
from lc_ray.cluster.files import checked_vectors, read_vector_file
from lc_ray.cluster.methods import cluster
from lc_ray.cluster.normalize_on_device import normalized_on
from lc_ray.cluster.stability import resampled_overlap
from lc_ray.cluster.tree import cut, distinct_points
from lc_ray.devices import clustering_device, local_device
from lc_ray.discovery.clustering import clustering_tables
from lc_ray.discovery.clustering_plan import ClusteringPlan, advice_to_approximate, auto_k, vectors_device
from lc_ray.discovery.resamples import ClusterAgain, keeping_spread_trees, keeping_trees
from lc_ray.discovery.settings import VectorSettings
from lc_ray.discovery.ward_in_cells import CellTree, audit_note
from lc_ray.discovery.ward_on_workers import SpreadTree
from lc_ray.engine.base import Advance, Engine
from lc_ray.errors import InputError
from lc_ray.progress import Reporter
from lc_ray.run.catalogue import CLUSTERS
from lc_ray.run.context import Context, previous_state
from lc_ray.run.records import Result, Slot
from lc_ray.run.resolved import Resolved
from lc_ray.run.tables import read_concepts, read_tree, tree_table
from lc_ray.store.folder import Folder, parquet_bytes
from lc_ray.urls import is_url, locate

CONCEPTS_FILE = "concepts.parquet"
TREE_FILE = "tree.parquet"
Note = Callable[[str], None]


class InThisProcess:
    """Vectors that are read whole.

    Attributes:
        plan: How they will be clustered.
        content: JSON values that identify them.
    """

    def __init__(self, url: str, settings: VectorSettings, note: Note) -> None:
        self._device = clustering_device(local_device(settings.device))
        backend = resolve_backend(settings.method, settings.backend, self._device)
        x = checked_vectors(read_vector_file(url, settings.column, note), url)
        self.plan = _plan(url, settings, backend, x.shape, x.itemsize)
        self.content = [xxhash.xxh3_128_hexdigest(x.data), x.shape, x.dtype.name]
        if settings.normalize != "none":
            holding_device = vectors_device(replace(self.plan, itemsize=4), self._device)
            x = normalized_on(holding_device, x, settings.normalize).cpu().numpy()
        self._x = x

    def cluster(self, slot: Slot, advance: Advance) -> Result:
        """Cluster the vectors, and publish the result."""
        plan = self.plan
        found = cluster(
            self._x,
            plan.k,
            method=plan.method,
            backend=plan.backend,
            device=self._device,
            seed=plan.seed,
            progress=advance,
        )
        return slot.publish(tables=clustering_tables(found))

    def cluster_again(self, folder: Folder) -> ClusterAgain:
        """Make the function that clusters a subsample."""
        plan = self.plan
        identity = [self.content, plan.normalize]
        return keeping_trees(folder, identity, lambda: self._x, plan.method, plan.backend, self._device)


class OnWorkers:
    """Vectors that stay in their file, of which each worker reads a range. It has the members of `InThisProcess`."""

    def __init__(self, url: str, settings: VectorSettings, note: Note, started: Callable[[], Engine]) -> None:
        if settings.method != "ward" and not settings.approximate:
            raise InputError(
                f"Only --method ward is spread over workers here. For {settings.method}, use --engine local."
            )
        backend = resolve_backend(settings.method, settings.backend, "cpu")
        file = VectorFile.survey(url, settings.column, note)
        # A worker has another working directory.
        self._file = file if is_url(url) else replace(file, url=locate(url)[1])
        self._engine = started
        self.plan = _plan(url, settings, backend, file.shape, np.dtype(file.dtype).itemsize)
        self.content = [file.checksum, file.shape, file.dtype]

    def cluster(self, slot: Slot, advance: Advance) -> Result:
        """Build one tree over all the workers, which publish it."""
        kind = CellTree if self.plan.approximate else SpreadTree
        return kind(slot, self._file, self.plan.normalize).build(self._engine(), advance)

    def cluster_again(self, folder: Folder) -> ClusterAgain:
        """Make the function that clusters a subsample."""
        return keeping_spread_trees(folder, self.content, self._file, self.plan, self._engine)


def _open_vectors(
    url: str, settings: VectorSettings, folder: Folder, reporter: Reporter, note: Note, cleanup: ExitStack
) -> InThisProcess | OnWorkers:
    """Check a file of vectors, and choose who holds them. Ray starts only if needed, and ends with `cleanup`."""
    asks_for_workers = bool(settings.address) or (settings.workers or 1) > 1
    if settings.engine == "local" and asks_for_workers:
        raise InputError("--address and --workers are for Ray, and --engine is local. Leave out one or the other.")
    uses_ray = settings.engine == "ray" or asks_for_workers
    if not uses_ray and not settings.approximate:
        return InThisProcess(url, settings, note)
    chosen = settings.model_copy(update={"engine": "ray" if uses_ray else "local"})
    started = cache(lambda: cleanup.enter_context(engine.start_for(chosen, reporter.say, folder.url)))
    return OnWorkers(url, settings, note, started)


def _plan(url: str, settings: VectorSettings, backend: str, shape: tuple[int, int], itemsize: int) -> ClusteringPlan:
    k = settings.k or auto_k(shape[0])
    if k > shape[0]:
        raise InputError(f"-k is {k:,}, and {url} has {shape[0]:,} vectors. Lower it, or use -k auto.")
    return ClusteringPlan(
        settings.method, backend, settings.normalize, k, settings.seed, shape, itemsize, settings.approximate
    )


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
    audit: dict[str, float] | None
    sizes: dict[str, float]
    median_stability: float | None
    computed: list[str]
    notes: list[str]


def cluster_file(url: str, output: str, settings: VectorSettings) -> ClusterSummary:
    """Cluster the vectors in a file into `output`/concepts.parquet, and return a summary.

    The tree is kept, so another K is instant. For that, a folder stays approximate until it is told otherwise.
    """
    folder = Folder(output)
    if settings.method == "ward" and "approximate" not in settings.model_fields_set:
        was_approximate = previous_state(folder, VectorsResolved).settings.get("approximate", False)
        settings = settings.model_copy(update={"approximate": was_approximate})
    reporter = Reporter()
    with Context(folder, VectorsResolved, settings, reporter) as context:
        state = context.state
        vectors = _open_vectors(url, settings, folder, reporter, context.note, context)
        plan = vectors.plan
        k = plan.k
        state.resolved.backend = plan.backend
        slot = CLUSTERS.slot(folder, plan.settled(settings), vectors=vectors.content)
        state.results[CLUSTERS.name] = slot.path
        context.enter_context(context.writing())
        context.claim()
        clusters = slot.finished()
        if clusters is None:
            advice = advice_to_approximate(
                plan, local_device(settings.device) if isinstance(vectors, InThisProcess) else "cpu"
            )
            if advice:
                reporter.say(advice, "yellow")
            with reporter.task("Clustering", plan.shape[0] - 1, plan.unit) as advance:
                clusters = vectors.cluster(slot, advance)
            state.computed.append(CLUSTERS.name)
        audit = audit_note(clusters)
        if audit:
            context.note(audit)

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
        "audit": clusters.info.get("audit"),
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
