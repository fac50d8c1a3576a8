"""Stage `clusters`: each layer's tree, or its flat clusters where the method has no tree."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from lc_ray.cluster.normalize import MOST_VARIANCE, normalized
from lc_ray.devices import clustering_device
from lc_ray.discovery.clustering_plan import SHARDED, ClusteringPlan, trees_to_spread, vectors_device
from lc_ray.discovery.concentration import concentration_note
from lc_ray.discovery.context import RunContext
from lc_ray.discovery.kmeans_on_workers import ShardedLayer
from lc_ray.discovery.ward_in_cells import CellTree, audit_note
from lc_ray.discovery.ward_on_workers import SpreadTree, StoredRows
from lc_ray.engine.base import Advance
from lc_ray.run.catalogue import CLUSTERS
from lc_ray.run.records import Result, Slot
from lc_ray.run.tables import concepts_table, read_vectors, tree_table
from lc_ray.stages.shards import places
from lc_ray.store.folder import Folder

if TYPE_CHECKING:
    from lc_ray.cluster.methods import Clustering


@dataclass(frozen=True)
class _LayerToCluster:
    slot: Slot
    vectors: Result
    plan: ClusteringPlan


def cluster_layers(
    context: RunContext, plan: ClusteringPlan, occurrences: Result, vectors: dict[int, Result]
) -> dict[int, Result]:
    """Cluster each layer of `vectors`, and return the results by layer."""

    def make(unfinished: dict[int, Slot]) -> list[Result]:
        engine = context.engine
        layers = [_LayerToCluster(slot, vectors[layer], plans[layer]) for layer, slot in unfinished.items()]
        steps = len(layers) * (plan.shape[0] - 1)
        with context.reporter.task("Clustering", steps, plan.unit) as advance:
            together = layers_to_spread(context, plan, len(layers))
            on_one_worker = partial(_cluster_on_one_worker, occurrences)
            results = [_cluster_on_all_workers(context, occurrences, layer, advance) for layer in layers[:together]]
            return results + list(engine.map_on_devices(on_one_worker, layers[together:], advance))

    plans = {layer: plan.for_layer(context, layer) for layer in vectors}
    slots = {
        layer: CLUSTERS.slot(context.folder, plans[layer].settled(context.settings), vectors=result.digest)
        for layer, result in vectors.items()
    }
    results = context.results(CLUSTERS.name, slots, make)
    _warn_of_concentration(context, results)
    for layer, result in results.items():
        if plan.approximate:
            context.note(f"Layer {layer}: {audit_note(result)}")
    return results


def layers_to_spread(context: RunContext, plan: ClusteringPlan, layers: int) -> int:
    """Decide how many of some layers all the workers cluster together, and tell the user."""
    if plan.method != "ward":
        return layers if plan.backend == SHARDED else 0
    together = trees_to_spread(context.engine, plan, layers)
    if together and not plan.approximate:
        context.reporter.say(f"The workers build the tree of {together} of {layers} layer(s) together.")
    return together


def stored_rows(context: RunContext, plan: ClusteringPlan, vectors: Result) -> StoredRows:
    """Describe a layer's vectors for workers that each read a range of them."""
    dtype = "float32" if vectors.counts["widened"] else context.settings.store_dtype
    return StoredRows(context.folder, vectors, plan.shape, dtype)


def first_words(folder: Folder, occurrences: Result) -> np.ndarray:
    """Mark each occurrence that is the first word of its sentence."""
    return places(folder, occurrences).position == 0


def load_layer(folder: Folder, vectors: Result, how: str, device: str = "cpu") -> np.ndarray:
    """Read a layer's vectors into the host's memory, normalised as `how` says. `device` does the normalising."""
    x = read_vectors(folder, vectors.parts)
    if device == "cpu" or how == "none":
        return normalized(x, how)
    from lc_ray.cluster.normalize_on_device import normalized_on

    return normalized_on(device, x, how).cpu().numpy()


def clustering_tables(clustering: "Clustering") -> dict[str, pa.Table]:
    """Give the table to store for a clustering: its tree, or each row's cluster where it has no tree."""
    if clustering.tree is None:
        return {"labels": concepts_table(clustering.labels)}
    return {"tree": tree_table(clustering.tree)}


def _cluster_on_one_worker(occurrences: Result, layer: _LayerToCluster, device: str, advance: Advance) -> Result:
    from lc_ray.cluster.methods import cluster
    from lc_ray.cluster.normalize_on_device import moments_on, normalized_on

    folder = layer.slot.folder
    plan = layer.plan
    holding_device = vectors_device(plan, device)
    x = normalized_on(holding_device, read_vectors(folder, layer.vectors.parts), plan.normalize)
    clustering = cluster(
        x,
        plan.k,
        method=plan.method,
        backend=plan.backend,
        device=clustering_device(device),
        seed=plan.seed,
        progress=advance,
    )
    moments = moments_on(holding_device, x, first_words(folder, occurrences))
    return layer.slot.publish(tables=clustering_tables(clustering), info=moments.concentration())


def _cluster_on_all_workers(
    context: RunContext, occurrences: Result, layer: _LayerToCluster, advance: Advance
) -> Result:
    folder = layer.slot.folder
    plan = layer.plan
    is_first_word = first_words(folder, occurrences)
    engine = context.engine
    if plan.method == "ward":
        rows = stored_rows(context, plan, layer.vectors)
        kind = CellTree if plan.approximate else SpreadTree
        return kind(layer.slot, rows, plan.normalize, first_words=is_first_word).build(engine, advance)
    count = len(is_first_word)
    sharded, moments = ShardedLayer(folder, layer.vectors, plan).measured(engine, is_first_word)
    assignment = sharded.kmeans(engine, np.arange(count), plan.k, plan.seed)
    advance(count - 1)
    return layer.slot.publish(tables={"labels": concepts_table(assignment)}, info=moments.concentration())


def _warn_of_concentration(context: RunContext, results: dict[int, Result]) -> None:
    """Warn of layers whose variance lies mostly in a few dimensions, or in the sentences' first words."""
    in_dimensions = {}
    in_first_words = {}
    for layer, result in results.items():
        shares = CLUSTERS.facts(result)
        if shares.in_dimensions > MOST_VARIANCE:
            in_dimensions[layer] = shares.in_dimensions
        # Where most occurrences are first words, it is no surprise that they hold most of the variance.
        if shares.in_first_words > max(MOST_VARIANCE, 2 * shares.first_words):
            in_first_words[layer] = shares.in_first_words
    dimensions = CLUSTERS.facts(next(iter(results.values()))).dimensions
    is_decoder = bool(context.state.resolved.model and context.state.resolved.model.is_decoder)
    normalize = context.settings.normalize
    note = concentration_note(in_dimensions, dimensions, in_first_words, normalize, is_decoder)
    if note:
        context.note(note)
