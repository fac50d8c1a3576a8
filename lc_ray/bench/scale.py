"""`lc-ray bench scale`: one Ward tree against the number of vectors and of workers, beside its peers."""

import io
import tempfile
import time
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from sklearn.metrics import adjusted_rand_score

from lc_ray import engine
from lc_ray.bench import cluster
from lc_ray.bench.alternatives import ALTERNATIVES
from lc_ray.bench.clusterers import OTHER, timed
from lc_ray.bench.harness import OK, OUT_OF_MEMORY, OUT_OF_TIME, Caps, Row, measure, own_peaks
from lc_ray.bench.record import Record
from lc_ray.bench.scale_page import scale_files
from lc_ray.cluster.file_ranges import VectorFile
from lc_ray.cluster.tree import cut, distinct_points
from lc_ray.devices import local_device
from lc_ray.discovery import ward_on_workers
from lc_ray.discovery.clustering_plan import auto_k
from lc_ray.engine.base import Advance, Team
from lc_ray.engine.connect import connected
from lc_ray.errors import InputError
from lc_ray.run.records import Slot
from lc_ray.run.tables import read_tree, tree_table
from lc_ray.store.folder import Folder

# Clustering this many vectors first compiles the kernels, which is then not timed.
_WARM_UP_ROWS = 1500
_SHOWN_AS = {
    "approximate": "lc-ray --approximate",
    "sample": "lc-ray on a sample",
    "fastcluster-product": "fastcluster after a matrix product",
    "mini-batch": "mini-batch k-means",
    "faiss": "faiss k-means",
}


@dataclass(frozen=True)
class _Trial:
    """One tree to time. Each worker leaves its figures in the tree's folder."""

    tree: ward_on_workers.SpreadTree
    threads: int


def bench_scale(
    output: str,
    sizes: Sequence[int],
    workers: Sequence[int],
    threads: int,
    peers: Sequence[str],
    vectors: str | None,
    layer: int | None,
    k: int | None,
    address: str | None,
    device: str,
    caps: Caps,
) -> dict[str, Any]:
    """Time Ward at each size on each number of workers, and each peer in a process of its own. Write scale.html."""
    if k and k > min(sizes):
        raise InputError(f"-k is {k:,}, and the smallest size is {min(sizes):,}. Lower -k or raise --sizes.")
    x, data = cluster.vectors_to_time(vectors, layer, max(sizes))
    record = Record("scale", output, caps, "cpu" if address else local_device(device), "vectors", data)
    record.summary |= {"threads_a_worker": threads, "on_a_cluster": bool(address)}
    # The name is new, so all that is ever in this folder is the benchmark's own.
    scratch = Folder(Folder(output).shown(f"scale-scratch-{uuid.uuid4().hex}"))
    stopped: set[object] = set()
    with ExitStack() as cleanup:
        cleanup.enter_context(connected(address))
        cleanup.callback(scratch.remove, "", recursive=True)
        for n in sorted(sizes):
            file = _store_vectors(scratch, x[:n])
            first_tree = None
            clusters = k or auto_k(n)
            for count in sorted(set(workers)):
                name = f"lc-ray, {count} worker{'s' if count > 1 else ''}"
                if count in stopped:
                    record.add(name, n, {"workers": count, "status": "not run: over a cap at a smaller size"})
                    continue
                row, tree = _time_ours(scratch, file, count, threads, device)
                first_tree = tree if first_tree is None else first_tree
                if tree is not None:
                    row["same_tree"] = bool(np.array_equal(tree, first_tree))
                    row |= _quality(x[:n], cut(tree, min(clusters, distinct_points(tree))))
                    if row["seconds"] > caps.seconds:
                        stopped.add(count)
                record.add(name, n, row)
            for peer in peers:
                record.add(_SHOWN_AS.get(peer, peer), n, _time_peer(peer, x[:n], clusters, first_tree, caps, stopped))
    return record.finish(scale_files(record.summary))


def _store_vectors(folder: Folder, x: np.ndarray) -> VectorFile:
    """Put vectors in a folder where the workers of a cluster can read them."""
    content = io.BytesIO()
    np.save(content, x)
    path = "vectors.npy"
    folder.put(path, content.getbuffer())
    return VectorFile.survey(folder.full(path) if folder.on_disk else folder.shown(path), None, lambda _: None)


def _time_ours(folder: Folder, file: VectorFile, count: int, threads: int, device: str) -> tuple[Row, Any]:
    """Build the tree on `count` workers. Return the slowest one's time and the largest one's memory, and the tree."""
    slot = Slot(folder, "tree")
    folder.remove(slot.path, recursive=True)
    trial = _Trial(ward_on_workers.SpreadTree(slot, file, "none"), threads)
    began = time.monotonic()
    try:
        with engine.start("ray", None, count, device, folders=[folder.url]) as started:
            started.train(partial(_on_worker, trial, started.memories), lambda _: None, everyone=True)
            shares_cores = started.devices < count
    except InputError as error:
        return {"workers": count, "status": f"not run: {error}"}, None
    figures = folder.get_jsons([f"{slot.path}/{rank}.json" for rank in range(count)])
    result = slot.finished()
    if result is None or None in figures:
        return {"workers": count, "status": "not run: the cluster gave fewer workers"}, None
    row = {name: max(worker[name] for worker in figures) for name in figures[0]}
    row |= {"workers": count, "shares_cores": shares_cores, "whole_seconds": time.monotonic() - began, "status": OK}
    return row, read_tree(folder, result.tables["tree"])


def _on_worker(trial: _Trial, memories: int, team: Team, advance: Advance) -> None:
    """Do one worker's part, from reading the vectors to storing the tree. Alone, it runs the code for one device."""
    import torch

    from lc_ray.cluster.ward import ward

    tree = trial.tree
    torch.set_num_threads(trial.threads)
    ward(next(tree.rows.read(0, min(_WARM_UP_ROWS, tree.shape[0]))), device=team.device)
    if team.size > 1:
        torch.distributed.barrier()
    at_rest = psutil.Process().memory_info().rss
    began = time.perf_counter()
    if team.size > 1:
        ward_on_workers.build_share(tree, memories, ward_on_workers.CHECKPOINT_SECONDS, team, advance)
    else:
        x = np.concatenate(list(tree.rows.read(0, tree.shape[0])))
        tree.slot.publish(tables={"tree": tree_table(ward(x, device=team.device))})
    figures = {"seconds": time.perf_counter() - began, "peak_bytes": psutil.Process().memory_info().rss} | own_peaks()
    figures["working_bytes"] = figures.get("peak_gpu_bytes", figures["peak_bytes"] - at_rest)
    tree.slot.folder.put_json(f"{tree.slot.path}/{team.rank}.json", figures)


def _time_peer(peer: str, x: np.ndarray, k: int, tree: np.ndarray | None, caps: Caps, stopped: set[object]) -> Row:
    """Time a peer on this machine, and compare its clusters with our tree's. One that passes a cap joins `stopped`."""
    method = OTHER if peer in ALTERNATIVES else "ward"
    reason = cluster.reason_to_skip((method, peer), len(x), caps, peer in stopped)
    if reason:
        return {"status": reason}
    with tempfile.TemporaryDirectory(prefix="lc-ray-") as scratch:
        paths = {"vectors": str(Path(scratch, "x.npy")), "labels": str(Path(scratch, "labels.npy"))}
        np.save(paths["vectors"], x)
        row = measure(timed, caps, method=method, backend=peer, k=k, device="cpu", **paths)
        if row["status"] == OK:
            row |= _quality(x, np.load(paths["labels"]))
        if row["status"] == OK and tree is not None:
            ours = cut(tree, min(k, distinct_points(tree)))
            row["agreement"] = adjusted_rand_score(ours, np.load(paths["labels"]))
    if row["status"] in (OUT_OF_TIME, OUT_OF_MEMORY):
        stopped.add(peer)
    return row


def _quality(x: np.ndarray, labels: np.ndarray) -> Row:
    return {"clusters": len(np.unique(labels)), "error": cluster.within_cluster_error(x, labels)}
