"""`lc-ray cluster`: clustering vectors that the user brings."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from lc_ray.cluster.backends import resolve_backend
from lc_ray.cluster.files import read_vector_file
from lc_ray.cluster.methods import cluster
from lc_ray.cluster.normalize_on_device import normalized_on
from lc_ray.cluster.stability import stability
from lc_ray.cluster.tree import cut, distinct_points
from lc_ray.cluster.ward import inputs
from lc_ray.devices import clustering_device, local_device
from lc_ray.discovery.clustering import VERSION, fit_tables
from lc_ray.discovery.clustering_plan import Recipe, auto_k, vectors_device
from lc_ray.errors import InputError
from lc_ray.progress import Reporter
from lc_ray.run.lock import exclusive
from lc_ray.run.manifest import State, manifest_to_continue
from lc_ray.run.records import Slot
from lc_ray.run.tables import read_concepts, read_tree, tree_table
from lc_ray.settings import VectorSettings
from lc_ray.store.folder import Folder, parquet_bytes

CONCEPTS, TREE = "concepts.parquet", "tree.parquet"


def cluster_file(url: str, output: str, settings: VectorSettings) -> dict[str, Any]:
    """Write `output`/concepts.parquet, and return a summary. The tree is kept, so another K is instant."""
    folder, reporter, state = Folder(output), Reporter(), State(settings.model_dump())
    manifest = manifest_to_continue(folder, "vectors")
    device = clustering_device(local_device(settings.device))
    backend = resolve_backend(settings.method, settings.backend, device)

    def note(text: str) -> None:
        state.notes.append(text)
        reporter.say(f"Note: {text}", "yellow")

    x = _checked(read_vector_file(url, settings.column, note), url)
    n, k = len(x), settings.k or auto_k(len(x))
    if k > n:
        raise InputError(f"-k is {k:,}, and {url} has {n:,} vectors. Lower it, or use -k auto.")
    recipe = Recipe(settings.method, backend, settings.normalize, k, settings.seed, x.shape, x.itemsize)
    content = [xxhash.xxh3_128_hexdigest(x.data), x.shape, x.dtype.name]
    slot = Slot.keyed(folder, "clusters", VERSION, vectors=content, **recipe.key)
    if settings.normalize != "none":
        x = normalized_on(vectors_device(replace(recipe, itemsize=4), device), x, settings.normalize).cpu().numpy()
    options: dict[str, Any] = {"method": settings.method, "backend": backend, "device": device, "seed": settings.seed}

    with exclusive(folder):
        manifest.save(folder)
        if not (fit := slot.finished()):
            with reporter.task("Clustering", n - 1, recipe.unit) as advance:
                fit = slot.publish(tables=fit_tables(cluster(x, k, **options, progress=advance)))
            state.computed.append("clusters")
        tree = read_tree(folder, fit.tables["tree"]) if "tree" in fit.tables else None
        labels = (
            read_concepts(folder, fit.tables["labels"]) if tree is None else cut(tree, min(k, distinct_points(tree)))
        )
        sizes, table = np.bincount(labels), {"row": np.arange(n), "concept": labels}
        if len(sizes) < k:
            note(f"There are only {len(sizes):,} distinct points, so there are {len(sizes):,} concepts, not {k:,}.")
        if settings.stability:
            with reporter.task("Resampling", settings.stability, "subsamples") as advance:
                scores = stability(x, labels, rounds=settings.stability, **options, progress=advance)
            table["stability"] = pa.array(scores[labels], from_pandas=True)
        folder.put(CONCEPTS, parquet_bytes(pa.table(table)))
        if tree is not None:
            folder.put(TREE, parquet_bytes(tree_table(tree)))
        elif TREE in folder.sizes():  # an earlier method's, which stays under clusters/
            folder.remove(TREE)
        state.resolved, state.results = {"backend": backend}, {"clusters": slot.path}
        manifest.current = state
        manifest.save(folder)
    return {
        "concepts": folder.shown(CONCEPTS),
        "tree": None if tree is None else folder.shown(TREE),
        **{"vectors": n, "width": x.shape[1], "k": len(sizes), "method": settings.method, "backend": backend},
        "sizes": {"smallest": int(sizes.min()), "median": float(np.median(sizes)), "largest": int(sizes.max())},
        "median_stability": float(np.nanmedian(scores)) if settings.stability else None,
        "computed": state.computed,
        "notes": state.notes,
    }


def _checked(x: np.ndarray, url: str) -> np.ndarray:
    try:
        tensor = inputs.to_device(inputs.as_matrix(x), inputs.resolve_device("cpu"))
        inputs.largest_magnitude(tensor)
    except InputError as error:
        raise InputError(f"{url}: {error}") from None
    return tensor.numpy()
