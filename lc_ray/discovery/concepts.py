"""Stage `concepts`: each layer's clusters at K, with their sizes and siblings."""

import numpy as np
import pyarrow as pa

from lc_ray.cluster.tree import cut, distinct_points, siblings
from lc_ray.discovery.clustering_plan import ClusteringPlan
from lc_ray.discovery.context import RunContext
from lc_ray.run.catalogue import CONCEPTS
from lc_ray.run.facts import ConceptFacts
from lc_ray.run.records import Result, Slot, digest
from lc_ray.run.tables import concepts_table, read_concepts, read_tree

NO_SIBLING = -1
# The paper takes concepts of more occurrences as a sign that K is too small, and those of fewer types as too large.
LARGE_OCCURRENCES = 1000
NARROW_TYPES = 5


def cut_layers(
    context: RunContext, plan: ClusteringPlan, occurrences: Result, clusters: dict[int, Result]
) -> dict[int, Result]:
    """Cut each layer's tree into K concepts, or take its flat clusters as they are. Returns the results by layer."""
    folder = context.folder

    def cut_layer(slot: Slot, clustering: Result, words: pa.ChunkedArray) -> Result:
        if "tree" in clustering.tables:
            tree = read_tree(folder, clustering.tables["tree"])
            k = min(plan.k, distinct_points(tree))
            assignment = cut(tree, k)
            sibling = siblings(tree, k)
        else:
            assignment = read_concepts(folder, clustering.tables["labels"])
            sibling = np.full(assignment.max() + 1, NO_SIBLING)
        return publish_concepts(slot, occurrences, assignment, sibling, words)

    def make(unfinished: dict[int, Slot]) -> list[Result]:
        words = folder.get_table(occurrences.tables["tokens"], ["word"])["word"]
        return [cut_layer(slot, clusters[layer], words) for layer, slot in unfinished.items()]

    settings = plan.settled(context.settings)
    slots = {
        layer: CONCEPTS.slot(folder, settings, clusters=clustering.digest, occurrences=occurrences.digest)
        for layer, clustering in clusters.items()
    }
    results = context.results(CONCEPTS.name, slots, make)
    for layer, result in results.items():
        k = CONCEPTS.facts(result).k
        if k < plan.k:
            context.note(f"Layer {layer} has only {k:,} distinct vectors, so it has {k:,} concepts, not {plan.k:,}.")
    return results


def clustering_id(occurrences: Result, assignment: np.ndarray) -> str:
    """Make a clustering's id, which depends on each occurrence's concept and not on how that was reached."""
    return digest(occurrences.digest, assignment)


def publish_concepts(
    slot: Slot,
    occurrences: Result,
    assignment: np.ndarray,
    sibling: np.ndarray,
    words: pa.ChunkedArray,
    **more_tables: pa.Table,
) -> Result:
    """Store a layer's concepts, given each occurrence's concept and word, and each concept's sibling."""
    sizes = np.bincount(assignment)
    distinct_pairs = pa.table({"concept": assignment, "word": words}).group_by(["concept", "word"]).aggregate([])
    types = np.bincount(distinct_pairs["concept"].to_numpy())
    about = {
        "concept": np.arange(len(sizes), dtype=np.int32),
        "size": sizes,
        "types": types,
        "sibling": pa.array(sibling, pa.int32(), mask=sibling < 0),
    }
    info = ConceptFacts(
        k=len(sizes), large=int((sizes > LARGE_OCCURRENCES).sum()), narrow=int((types < NARROW_TYPES).sum())
    )
    tables = {"concepts": concepts_table(assignment), "about": pa.table(about), **more_tables}
    return slot.publish(tables=tables, info=info, content=clustering_id(occurrences, assignment))
