"""Stage `clusters`: each layer's tree, or its flat clusters where the method has no tree."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from lc_ray.cluster.normalize import Moments, normalized
from lc_ray.devices import clustering_device
from lc_ray.discovery.clustering_plan import SHARDED, Recipe, vectors_device
from lc_ray.discovery.kmeans_on_workers import ShardedLayer
from lc_ray.engine.base import Advance
from lc_ray.run.records import Result, Slot
from lc_ray.run.tables import concepts_table, read_vectors, tree_table
from lc_ray.stages.context import Context
from lc_ray.stages.shards import places
from lc_ray.store.folder import Folder

if TYPE_CHECKING:
    from lc_ray.cluster.methods import Clustering

VERSION = 1
_MOST = 0.5


def cluster_layers(
    context: Context, recipe: Recipe, occurrences: Result, vectors: dict[int, Result]
) -> dict[int, Result]:
    folder = context.folder

    def make(todo: dict[int, Slot]) -> list[Result]:
        items, engine = [(slot, vectors[layer]) for layer, slot in todo.items()], context.engine
        steps = len(todo) * (recipe.shape[0] - 1)
        with context.reporter.task("Clustering", steps, recipe.unit) as advance:
            if recipe.backend == SHARDED:
                return [_fit_sharded(context, recipe, occurrences, item, advance) for item in items]
            return list(engine.map_on_devices(partial(_fit, recipe, occurrences), items, advance))

    slots = {
        layer: Slot.keyed(folder, "clusters", VERSION, vectors=result.digest, **recipe.key)
        for layer, result in vectors.items()
    }
    results = context.results("clusters", slots, make)
    _warn_of_concentration(context, {layer: result.info for layer, result in results.items()})
    return results


def first_words(folder: Folder, occurrences: Result) -> np.ndarray:
    return places(folder, occurrences)[1] == 0


def load_layer(folder: Folder, vectors: Result, how: str, device: str = "cpu") -> np.ndarray:
    """Read a layer's vectors as they are clustered, into the host's memory. `device` rescales them."""
    x = read_vectors(folder, vectors.parts)
    if device == "cpu" or how == "none":
        return normalized(x, how)
    from lc_ray.cluster.normalize_on_device import normalized_on

    return normalized_on(device, x, how).cpu().numpy()


def _fit(recipe: Recipe, occurrences: Result, item: tuple[Slot, Result], device: str, advance: Advance) -> Result:
    from lc_ray.cluster.methods import cluster
    from lc_ray.cluster.normalize_on_device import moments_on, normalized_on

    slot, vectors = item
    holder = vectors_device(recipe, device)
    x = normalized_on(holder, read_vectors(slot.folder, vectors.parts), recipe.normalize)
    options = {"method": recipe.method, "backend": recipe.backend, "device": clustering_device(device)}
    found = cluster(x, recipe.k, **options, seed=recipe.seed, progress=advance)
    return _publish(slot, fit_tables(found), moments_on(holder, x, first_words(slot.folder, occurrences)))


def fit_tables(found: "Clustering") -> dict[str, pa.Table]:
    return {"labels": concepts_table(found.labels)} if found.tree is None else {"tree": tree_table(found.tree)}


def _fit_sharded(
    context: Context, recipe: Recipe, occurrences: Result, item: tuple[Slot, Result], advance: Advance
) -> Result:
    slot, vectors = item
    first = first_words(slot.folder, occurrences)
    layer, moments = ShardedLayer(slot.folder, vectors, recipe).measured(context.engine, first)
    labels = layer.kmeans(context.engine, np.arange(len(first)), recipe.k, recipe.seed)
    advance(len(first) - 1)
    return _publish(slot, {"labels": concepts_table(labels)}, moments)


def _publish(slot: Slot, tables: dict[str, pa.Table], moments: Moments) -> Result:
    return slot.publish(tables=tables, info=moments.concentration())


def _warn_of_concentration(context: Context, by_layer: dict[int, dict[str, float]]) -> None:
    now = context.settings.normalize
    few = next(iter(by_layer.values()))["dimensions"]
    narrow = {n: c["in_dimensions"] for n, c in by_layer.items() if c["in_dimensions"] > _MOST}
    # Where most occurrences are first words, it is no surprise that they hold most of the variance.
    early = {
        n: c["in_first_words"] for n, c in by_layer.items() if c["in_first_words"] > max(_MOST, 2 * c["first_words"])
    }
    for shares, holder, remedy in (
        (narrow, f"{few} dimension(s)", "standardize"),
        (early, "sentences' first words", "l2"),
    ):
        if shares:
            where = ", ".join(f"{layer} ({share:.0%})" for layer, share in shares.items())
            context.note(
                f"Most of the variance lies in {holder} at layer {where}, which will shape the concepts. "
                + (f"Try --normalize {remedy}." if now != remedy else f"--normalize {now} has not evened it out.")
            )
