"""`lc-ray bench cluster`: sizes by methods by back ends."""

import importlib.util
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from lc_ray.bench.alternatives import ALTERNATIVES
from lc_ray.bench.clusterers import CONTENDERS, OTHER, OURS, PORTABLE, QUADRATIC, timed
from lc_ray.bench.harness import OK, OUT_OF_MEMORY, OUT_OF_TIME, Caps, Row, measure
from lc_ray.bench.record import Record
from lc_ray.bench.synthetic import synthetic_vectors
from lc_ray.cluster.files import read_vector_file
from lc_ray.discovery.clustering_plan import auto_k
from lc_ray.errors import InputError
from lc_ray.progress import Reporter
from lc_ray.run.stored import open_stored
from lc_ray.run.tables import read_vectors
from lc_ray.store.folder import Folder

_BLOCK = 8192
# What a row calls a back end, where that is not its own name.
_SHOWN_AS = {"torch": "lc-ray", "portable": "lc-ray portable"}


def bench_cluster(
    output: str,
    sizes: Sequence[int],
    methods: Sequence[str],
    backends: Sequence[str] | None,
    vectors: str | None,
    layer: int | None,
    k: int | None,
    device: str,
    caps: Caps,
) -> dict[str, Any]:
    """Time each contender at each size. Exact Ward always runs, because the others are compared with it."""
    chosen = [c for c in CONTENDERS if c == OURS or (c[0] in methods and (backends is None or c[1] in backends))]
    if k and k > min(sizes):
        raise InputError(f"-k is {k:,}, and the smallest size is {min(sizes):,}. Lower -k or raise --sizes.")
    x, data = vectors_to_time(vectors, layer, max(sizes))
    record = Record("cluster", output, caps, device, "vectors", data)
    stopped = set()
    with tempfile.TemporaryDirectory(prefix="lc-ray-") as scratch:
        paths = {"vectors": str(Path(scratch, "x.npy")), "labels": str(Path(scratch, "labels.npy"))}
        for n in sorted(sizes):
            np.save(paths["vectors"], x[:n])
            exact = None
            clusters = k or auto_k(n)
            for contender in chosen:
                method, backend = contender
                reason = reason_to_skip(contender, n, caps, contender in stopped)
                if reason:
                    row: Row = {"status": reason}
                else:
                    row = measure(timed, caps, method=method, backend=backend, k=clusters, device=device, **paths)
                if row["status"] == OK:
                    labels = np.load(paths["labels"])
                    exact = labels if contender == OURS else exact
                    row["error"] = within_cluster_error(x[:n], labels)
                    row["agreement"] = None if exact is None else adjusted_rand_score(exact, labels)
                elif row["status"] in (OUT_OF_TIME, OUT_OF_MEMORY):
                    stopped.add(contender)
                name = f"{method}, {_SHOWN_AS.get(backend, backend)}"
                record.add(name, n, {"method": method, "backend": backend, "k": clusters, **row})
    return record.finish()


def within_cluster_error(x: np.ndarray, labels: np.ndarray) -> float:
    """Return the mean squared distance from a vector to its cluster's mean."""
    members = sparse.csc_array((np.ones(len(x)), (labels, np.arange(len(x)))))
    blocks = [slice(start, start + _BLOCK) for start in range(0, len(x), _BLOCK)]
    sums = sum(members[:, rows] @ x[rows].astype(np.float64) for rows in blocks)
    means = sums / np.maximum(np.bincount(labels), 1)[:, None]
    return float(sum(((x[rows] - means[labels[rows]]) ** 2).sum() for rows in blocks) / len(x))


def reason_to_skip(contender: tuple[str, str], n: int, caps: Caps, stopped: bool) -> str | None:
    """Say why a contender can't run on n vectors, or return None if it can."""
    method, backend = contender
    library = (
        ALTERNATIVES[backend][1] if method == OTHER else "torch" if contender == PORTABLE else backend.split("-")[0]
    )
    if importlib.util.find_spec(library) is None:
        return "not installed"
    needed = QUADRATIC.get(contender, 0) * n * n
    if needed > caps.memory:
        return f"not run: its distance matrix takes {needed / 2**30:,.1f} GiB"
    return "not run: over a cap at a smaller size" if stopped else None


def vectors_to_time(source: str | None, layer: int | None, n: int) -> tuple[np.ndarray, str]:
    """Return n vectors from a run or a file, or else synthetic ones, and words that describe them."""
    return _real(source, layer, n) if source else _synthetic(n)


def _real(source: str, layer: int | None, n: int) -> tuple[np.ndarray, str]:
    """Draw n rows in a seeded random order, so that each smaller size is a fair sample too. Also describe them."""
    folder = Folder(source)
    if folder.fs.isdir(folder.root):
        stored = open_stored(source)
        layer = max(stored.layers, default=0) if layer is None else layer
        result = stored.find(f"vectors/{layer}")
        if not result:
            raise InputError(f"{source} has no vectors for layer {layer}. Its layers: {stored.layers}.")
        x = read_vectors(folder, result.parts)
        name = f"{stored.settings.model}, layer {layer}"
    else:
        x = read_vector_file(source, None, Reporter().say)
        name = Path(source).name
    if x.ndim != 2 or len(x) < n:
        raise InputError(f"--sizes needs {n:,} vectors, and {source} has shape {x.shape}. Lower --sizes.")
    return x[np.random.default_rng(0).permutation(len(x))[:n]], f"real vectors ({name}), {x.shape[1]} wide"


def _synthetic(n: int) -> tuple[np.ndarray, str]:
    x = synthetic_vectors(n)
    return x, f"synthetic vectors, {x.shape[1]} wide"
