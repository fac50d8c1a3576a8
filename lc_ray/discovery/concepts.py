"""Stages `concepts` and `stability`: the cut at K, and how well each concept survives resampling."""

from functools import partial

import numpy as np
import pyarrow as pa

from lc_ray.cluster.tree import cut, distinct_points, siblings
from lc_ray.devices import clustering_device
from lc_ray.discovery.clustering import first_words, load_layer
from lc_ray.discovery.clustering_plan import SHARDED, Recipe, vectors_device
from lc_ray.discovery.kmeans_on_workers import ShardedLayer
from lc_ray.engine.base import Advance
from lc_ray.run.records import Result, Slot, digest
from lc_ray.run.tables import concepts_table, read_concepts, read_tree
from lc_ray.stages.context import Context

VERSION = 1
# The paper's two signs that K is too small, or too large.
LARGE_OCCURRENCES = 1000
NARROW_TYPES = 5


def cut_layers(context: Context, recipe: Recipe, occurrences: Result, fits: dict[int, Result]) -> dict[int, Result]:
    folder = context.folder

    def one(slot: Slot, fit: Result, words: pa.ChunkedArray) -> Result:
        if "tree" in fit.tables:
            tree = read_tree(folder, fit.tables["tree"])
            k = min(recipe.k, distinct_points(tree))
            labels, sibling = cut(tree, k), siblings(tree, k)
        else:
            labels = read_concepts(folder, fit.tables["labels"])
            sibling = np.full(labels.max() + 1, -1)
        return publish_concepts(slot, occurrences, labels, sibling, words)

    def make(todo: dict[int, Slot]) -> list[Result]:
        words = folder.get_table(occurrences.tables["tokens"], ["word"])["word"]
        return [one(slot, fits[layer], words) for layer, slot in todo.items()]

    inputs = {"occurrences": occurrences.digest, "k": recipe.k}
    slots = {n: Slot.keyed(folder, "concepts", VERSION, clusters=fit.digest, **inputs) for n, fit in fits.items()}
    results = context.results("concepts", slots, make)
    for layer, result in results.items():
        if (k := result.info["k"]) < recipe.k:
            context.note(f"Layer {layer} has only {k:,} distinct vectors, so it has {k:,} concepts, not {recipe.k:,}.")
    return results


def publish_concepts(
    slot: Slot, occurrences: Result, labels: np.ndarray, sibling: np.ndarray, words: pa.ChunkedArray, **more: pa.Table
) -> Result:
    sizes = np.bincount(labels)
    pairs = pa.table({"concept": labels, "word": words}).group_by(["concept", "word"]).aggregate([])
    types = np.bincount(pairs["concept"].to_numpy())
    about = {"concept": np.arange(len(sizes), dtype=np.int32), "size": sizes, "types": types}
    about["sibling"] = pa.array(sibling, pa.int32(), mask=sibling < 0)
    info = {
        "k": len(sizes),
        "large": int((sizes > LARGE_OCCURRENCES).sum()),
        "narrow": int((types < NARROW_TYPES).sum()),
    }
    # This digest is the clustering's id: it names the assignment, however that was reached.
    tables = {"concepts": concepts_table(labels), "about": pa.table(about), **more}
    return slot.publish(tables=tables, info=info, content=digest(occurrences.digest, labels))


def score_stability(
    context: Context,
    recipe: Recipe,
    occurrences: Result,
    vectors: dict[int, Result],
    concepts: dict[int, Result],
) -> None:
    folder, rounds = context.folder, context.settings.stability
    if not rounds:
        return

    def sharded(item: tuple[Slot, Result, Result], advance: Advance) -> Result:
        from lc_ray.cluster.stability import resampled_overlap

        slot, layer_vectors, layer_concepts = item
        layer, _ = ShardedLayer(folder, layer_vectors, recipe).measured(
            context.engine, first_words(folder, occurrences)
        )
        labels = read_concepts(folder, layer_concepts.tables["concepts"])
        again = partial(layer.kmeans, context.engine)
        return _publish(slot, resampled_overlap(labels, again, rounds, recipe.seed, advance))

    def make(todo: dict[int, Slot]) -> list[Result]:
        items, engine = (
            [(slot, vectors[layer], concepts[layer]) for layer, slot in todo.items()],
            context.engine,
        )
        with context.reporter.task("Resampling", len(todo) * rounds, "subsamples") as advance:
            if recipe.backend == SHARDED:
                return [sharded(item, advance) for item in items]
            return list(engine.map_on_devices(partial(_score, recipe, rounds), items, advance))

    inputs = recipe.key | {"rounds": rounds, "seed": recipe.seed}
    slots = {
        n: Slot.keyed(folder, "stability", VERSION, vectors=vectors[n].digest, concepts=result.digest, **inputs)
        for n, result in concepts.items()
    }
    context.results("stability", slots, make)


def _score(recipe: Recipe, rounds: int, item: tuple[Slot, Result, Result], device: str, advance: Advance) -> Result:
    from lc_ray.cluster.stability import stability

    slot, vectors, concepts = item
    x = load_layer(slot.folder, vectors, recipe.normalize, vectors_device(recipe, device))
    labels = read_concepts(slot.folder, concepts.tables["concepts"])
    options = {"method": recipe.method, "backend": recipe.backend, "device": clustering_device(device)}
    return _publish(slot, stability(x, labels, rounds=rounds, **options, seed=recipe.seed, progress=advance))


def _publish(slot: Slot, scores: np.ndarray) -> Result:
    table = {
        "concept": np.arange(len(scores), dtype=np.int32),
        "stability": pa.array(scores, from_pandas=True),
    }
    return slot.publish(tables={"stability": pa.table(table)})
