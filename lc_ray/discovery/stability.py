"""Stage `stability`: how well each concept comes back when subsamples of its layer are clustered again."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from lc_ray.devices import clustering_device
from lc_ray.discovery.clustering import first_words, layers_to_spread, load_layer, stored_rows
from lc_ray.discovery.clustering_plan import ClusteringPlan, vectors_device
from lc_ray.discovery.context import RunContext
from lc_ray.discovery.kmeans_on_workers import ShardedLayer
from lc_ray.discovery.resamples import keeping_spread_trees, keeping_trees
from lc_ray.engine.base import Advance
from lc_ray.run.catalogue import STABILITY
from lc_ray.run.records import Result, Slot
from lc_ray.run.tables import read_concepts


@dataclass(frozen=True)
class _LayerToScore:
    slot: Slot
    vectors: Result
    concepts: Result
    rounds: int  # how many subsamples to cluster
    plan: ClusteringPlan


def score_stability(
    context: RunContext,
    plan: ClusteringPlan,
    occurrences: Result,
    vectors: dict[int, Result],
    concepts: dict[int, Result],
) -> None:
    """Score the concepts of every layer, if --stability asks for any subsamples."""
    rounds = context.settings.stability
    if not rounds:
        return

    def make(unfinished: dict[int, Slot]) -> list[Result]:
        engine = context.engine
        layers = [
            _LayerToScore(slot, vectors[layer], concepts[layer], rounds, plans[layer])
            for layer, slot in unfinished.items()
        ]
        with context.reporter.task("Resampling", len(layers) * rounds, "subsamples") as advance:
            together = layers_to_spread(context, plan, len(layers))
            results = [_score_on_all_workers(context, occurrences, layer, advance) for layer in layers[:together]]
            return results + list(engine.map_on_devices(_score_on_one_worker, layers[together:], advance))

    plans = {layer: plan.for_layer(context, layer) for layer in concepts}
    slots = {
        layer: STABILITY.slot(
            context.folder,
            plans[layer].settled(context.settings),
            vectors=vectors[layer].digest,
            concepts=result.digest,
        )
        for layer, result in concepts.items()
    }
    context.results(STABILITY.name, slots, make)


def _score_on_one_worker(layer: _LayerToScore, device: str, advance: Advance) -> Result:
    from lc_ray.cluster.stability import resampled_overlap

    folder = layer.slot.folder
    plan = layer.plan

    def load() -> Any:
        return load_layer(folder, layer.vectors, plan.normalize, vectors_device(plan, device))

    vectors = [layer.vectors.digest, plan.normalize]
    cluster_again = keeping_trees(folder, vectors, load, plan.method, plan.backend, clustering_device(device))
    assignment = read_concepts(folder, layer.concepts.tables["concepts"])
    return _publish(layer.slot, resampled_overlap(assignment, cluster_again, layer.rounds, plan.seed, advance))


def _score_on_all_workers(context: RunContext, occurrences: Result, layer: _LayerToScore, advance: Advance) -> Result:
    from lc_ray.cluster.stability import resampled_overlap

    folder = layer.slot.folder
    plan = layer.plan
    engine = context.engine
    if plan.method == "ward":
        rows = stored_rows(context, plan, layer.vectors)
        cluster_again = keeping_spread_trees(folder, layer.vectors.digest, rows, plan, lambda: engine)
    else:
        sharded, _ = ShardedLayer(folder, layer.vectors, plan).measured(engine, first_words(folder, occurrences))
        cluster_again = partial(sharded.kmeans, engine)
    assignment = read_concepts(folder, layer.concepts.tables["concepts"])
    return _publish(layer.slot, resampled_overlap(assignment, cluster_again, layer.rounds, plan.seed, advance))


def _publish(slot: Slot, scores: np.ndarray) -> Result:
    columns = {
        "concept": np.arange(len(scores), dtype=np.int32),
        # A concept that has no score is NaN here, and null in the table.
        "stability": pa.array(scores, from_pandas=True),
    }
    return slot.publish(tables={"stability": pa.table(columns)})
