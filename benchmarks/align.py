"""`python -m benchmarks align`: the alignment stage alone, on a synthetic run of 13 layers."""

import tempfile
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from lc_ray.align.chance import shuffle_count
from lc_ray.align.counts import cross
from lc_ray.bench.harness import Caps, Row, measure
from lc_ray.bench.record import Record
from lc_ray.discovery.clustering_plan import auto_k
from lc_ray.run.manifest import Manifest
from lc_ray.run.records import Result, Slot
from lc_ray.run.resolved import RunResolved
from lc_ray.run.shuffling import Shuffling
from lc_ray.run.tables import concepts_table, read_concepts, read_table
from lc_ray.store.folder import Folder

LAYERS = 13
TAGSETS = {"few": 45, "many": 400}  # as many tags as parts of speech have, and supertags
_SHARD = 2**16
_WORDS_A_SENTENCE = 8


def bench_align(output: str, sizes: Sequence[int], device: str, caps: Caps) -> dict[str, Any]:
    """Time alignment at each size. The peer only counts, while lc-ray also counts shuffles and searches for unions."""
    record = Record(
        "align", output, caps, device, "occurrences", f"synthetic: {LAYERS} layers, {len(TAGSETS)} tag sets"
    )
    for n in sorted(sizes):
        with tempfile.TemporaryDirectory(prefix="lc-ray-") as root:
            _synthetic_run(Folder(root), n)
            record.add("lc-ray, in Dask", n, measure(in_dask, caps, root=root))
            record.add("one pandas group-by", n, measure(in_pandas, caps, root=root))
    return record.finish()


def in_dask(root: str) -> Row:
    """Time the product's alignment stage on the synthetic run at `root`."""
    from lc_ray.discovery.alignment import align
    from lc_ray.progress import Reporter
    from lc_ray.run.context import Context
    from lc_ray.run.settings import RunSettings

    folder = Folder(root)
    settings = RunSettings(engine="local", device="cpu")
    with Context(folder, RunResolved, settings, Reporter(True)) as context:
        context.state.resolved.tagsets = dict.fromkeys(TAGSETS, "")
        began = time.perf_counter()
        concepts = {layer: _result(folder, f"concepts/{layer}") for layer in range(LAYERS)}
        occurrences = _result(folder, "occurrences")
        count = shuffle_count(occurrences.tables["tokens"].rows)
        shuffling = Shuffling(folder, _result(folder, "sentences"), occurrences, False, count, settings.seed)
        align(context, shuffling, concepts, {name: _result(folder, name) for name in TAGSETS})
    seconds = time.perf_counter() - began
    return {
        "seconds": seconds,
        "aligned": sum(_result(folder, p).info["aligned"] for p in context.state.results.values()),
    }


def in_pandas(root: str) -> Row:
    """Time the same count as one pandas group-by for each tag set, over all layers at once."""
    import pandas as pd

    folder = Folder(root)
    began = time.perf_counter()

    def layer_frame(layer: int) -> pd.DataFrame:
        concepts = read_concepts(folder, _result(folder, f"concepts/{layer}").tables["concepts"])
        return pd.DataFrame({"concept": concepts, "layer": layer}).rename_axis("token_id")

    members = pd.concat(map(layer_frame, range(LAYERS)))
    sizes = members.groupby(["layer", "concept"]).size()
    aligned = 0
    for name in TAGSETS:
        tags = read_table(folder, _result(folder, name).parts).to_pandas().astype({"tag": "category"})
        counts = members.join(tags.set_index("token_id")).groupby(["layer", "concept", "tag"]).size()
        aligned += int((counts / sizes >= 0.9).sum())
    return {"seconds": time.perf_counter() - began, "aligned": aligned}


def _result(folder: Folder, path: str) -> Result:
    result = Slot(folder, path).record()
    assert result is not None
    return result


def _synthetic_run(folder: Folder, n: int) -> None:
    """Write a synthetic run. Occurrences belong to topics, which decide most tags, and fewer concepts in each layer."""
    random = np.random.default_rng(0)
    k = auto_k(n)
    topic = random.integers(k, size=n)
    vocabulary = pa.array([f"w{i}" for i in range(n // 10 + 1)])
    words = random.integers(len(vocabulary), size=n)
    sentence_id, position = np.divmod(np.arange(n), _WORDS_A_SENTENCE)
    tokens = pa.table({"sentence_id": sentence_id, "position": position, "word": vocabulary.take(words)})
    lines = np.arange(sentence_id[-1] + 1)
    sentences = pa.table({"source": pa.repeat("synthetic", len(lines)), "line": lines, "text": lines.astype(str)})
    Manifest(RunResolved).save(folder)
    slot = Slot(folder, "sentences")
    slot.publish(parts=[slot.add_part(0, len(lines), sentences)])
    Slot(folder, "occurrences").publish(tables={"tokens": tokens, "vocabulary": pa.table({"word": vocabulary})})
    for layer in range(LAYERS):
        concepts = np.where(random.random(n) < 0.01 * layer, random.integers(k, size=n), topic)
        concepts[:k] = np.arange(k)
        about = pa.table({"types": np.diff(cross(concepts, words, (k, len(vocabulary))).indptr)})
        Slot(folder, f"concepts/{layer}").publish(tables={"concepts": concepts_table(concepts), "about": about})
    for name, count in TAGSETS.items():
        slot = Slot(folder, name)
        names = pa.array([f"t{i}" for i in range(count)])
        numbers = np.where(random.random(n) < 0.04, random.integers(count, size=n), topic % count)
        table = pa.table({"token_id": np.arange(n), "tag": names.take(numbers)})
        parts = [slot.add_part(at, min(n, at + _SHARD), table.slice(at, _SHARD)) for at in range(0, n, _SHARD)]
        slot.publish(parts=parts, tables={"combinations": pa.table({"tags": names})})
