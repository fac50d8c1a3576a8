"""Stage `structure`: each layer's clusters and principal components."""

from functools import partial

import pyarrow as pa

from lc_ray.cluster.backends import resolve_backend
from lc_ray.devices import clustering_device
from lc_ray.engine.base import Advance
from lc_ray.point_of_view.context import StudyContext
from lc_ray.run.catalogue import STRUCTURE
from lc_ray.run.facts import StructureFacts
from lc_ray.run.records import Result, Slot
from lc_ray.run.tables import read_vectors

# This back end stays out of the key, so that the studies from before the key had one are still found.
_USUAL_BACKEND = "torch"


def find_structure(context: StudyContext, vectors: dict[int, Result]) -> dict[int, Result]:
    """Find each layer's structure. A finished study is kept, whichever back end this machine would choose."""
    seed = context.settings.seed
    most_k = context.settings.max_k

    def slots_for(backend: str) -> dict[int, Slot]:
        inputs = {"backend": None if backend == _USUAL_BACKEND else backend}
        return {layer: context.slot(STRUCTURE, vectors=result.digest, **inputs) for layer, result in vectors.items()}

    def make(todo: dict[int, Slot]) -> list[Result]:
        items = [(slot, vectors[layer]) for layer, slot in todo.items()]
        with context.reporter.task("Clustering", len(todo) * (most_k - 1), "values of k") as advance:
            return list(context.engine.map_on_devices(partial(_of_layer, most_k, seed, backend), items, advance))

    earlier = context.previous.resolved.backend or _USUAL_BACKEND
    finished = [slot.finished() for slot in slots_for(earlier).values()]
    backend = earlier
    if not all(finished):
        backend = next(context.engine.map_on_devices(_backend_on_worker, [None], lambda _: None))
    if backend != earlier and any(finished):
        context.note(f"The components came from {earlier} and now come from {backend}, so every layer is done again.")
    context.state.resolved.backend = backend
    results = context.results("structure", slots_for(backend), make)
    sampled = STRUCTURE.facts(next(iter(results.values()))).sampled
    if sampled:
        context.note(
            f"The silhouettes, and so the best k, come from a sample of {sampled:,} instances. The clusters use all."
        )
    return results


def _backend_on_worker(_: None, device: str, advance: Advance) -> str:
    """Choose the back end for the components. What a worker has installed may differ from the driver's."""
    return resolve_backend("pca", "auto", clustering_device(device))


def _of_layer(most_k: int, seed: int, backend: str, item: tuple[Slot, Result], device: str, advance: Advance) -> Result:
    from lc_ray.point_of_view.features import CLUSTERS, COMPONENTS, SAMPLE, features

    slot, vectors = item
    x = read_vectors(slot.folder, vectors.parts)
    found = features(x, most_k, seed, clustering_device(device), advance, backend)
    # Too few different vectors give fewer clusters, or a component with no variance.
    targets = [name for name, k in CLUSTERS.items() if found.columns[name].max() == k - 1]
    targets += [name for name, share in zip(COMPONENTS, found.variance, strict=True) if share > 1e-9]
    info = StructureFacts(
        silhouettes={str(k): value for k, value in found.silhouettes.items()},
        sampled=SAMPLE if len(x) > SAMPLE else None,
        targets=targets,
        best_k=found.best_k,
        variance=found.variance,
        examples=found.examples,
    )
    return slot.publish(tables={"features": pa.table(found.columns)}, info=info)
