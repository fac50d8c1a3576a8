"""Stage `structure`: each layer's clusters and principal components."""

from functools import partial

import pyarrow as pa

from lc_ray.engine.base import Advance
from lc_ray.pipeline.context import Context
from lc_ray.pipeline.recipes import clustering_device
from lc_ray.store.records import Result, Slot
from lc_ray.store.tables import read_vectors

VERSION = 1


def find_structure(context: Context, vectors: dict[int, Result], most_k: int) -> dict[int, Result]:
    seed = context.settings.seed

    def make(todo: dict[int, Slot]) -> list[Result]:
        items = [(slot, vectors[layer]) for layer, slot in todo.items()]
        with context.reporter.task("Clustering", len(todo) * (most_k - 1), "values of k") as advance:
            return list(context.engine.map_on_devices(partial(_of_layer, most_k, seed), items, advance))

    slots = {
        n: Slot.keyed(context.folder, "structure", VERSION, vectors=v.digest, most_k=most_k, seed=seed)
        for n, v in vectors.items()
    }
    results = context.results("structure", slots, make)
    if sampled := next(iter(results.values())).info["sampled"]:
        context.note(
            f"The silhouettes, and so the best k, come from a sample of {sampled:,} instances. The clusters use all."
        )
    return results


def _of_layer(most_k: int, seed: int, item: tuple[Slot, Result], device: str, advance: Advance) -> Result:
    from lc_ray.probe.features import CLUSTERS, COMPONENTS, SAMPLE, features

    slot, vectors = item
    x = read_vectors(slot.folder, vectors.parts)
    found = features(x, most_k, seed, clustering_device(device), advance)
    info = {
        "silhouettes": {str(k): value for k, value in found.silhouettes.items()},
        "sampled": SAMPLE if len(x) > SAMPLE else None,
        # Too few different vectors give fewer clusters, or a component with no variance.
        "targets": [name for name, k in CLUSTERS.items() if found.columns[name].max() == k - 1]
        + [name for name, share in zip(COMPONENTS, found.variance, strict=True) if share > 1e-9],
        **{name: getattr(found, name) for name in ("best_k", "variance", "examples")},
    }
    return slot.publish(tables={"features": pa.table(found.columns)}, info=info)
