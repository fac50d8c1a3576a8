"""`lc-ray bench explorer`: how long the explorer's pages take, over HTTP on loopback."""

import http.client
import json
import math
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

import numpy as np
import pyarrow as pa

from lc_ray.bench.harness import OK, Caps, Row, measure
from lc_ray.bench.record import Record
from lc_ray.cluster.tree import cut, linkage_from_merges, siblings
from lc_ray.discovery.clustering_plan import auto_k
from lc_ray.discovery.settings import RunSettings
from lc_ray.encode.spec import ModelSpec
from lc_ray.explorer.settings import ServeSettings
from lc_ray.progress import Reporter
from lc_ray.run.manifest import Manifest, State
from lc_ray.run.reading import open_run
from lc_ray.run.records import Slot
from lc_ray.run.resolved import RunResolved
from lc_ray.run.tables import concepts_table, tree_table
from lc_ray.store.folder import Folder

LAYERS = 13
TAGSETS = 10
ROUNDS = 20
_WIDTH = 16
_SENTENCE = 25
_BLOCK = 10_000


def bench_explorer(output: str, sizes: Sequence[int], run: str | None, device: str, caps: Caps) -> dict[str, Any]:
    """Time each kind of page. Its time is the slowest of many requests, each about another concept or word."""
    data = Path(run).name if run else f"synthetic: {LAYERS} layers, {TAGSETS} tag sets"
    record = Record("explorer", output, caps, device, "occurrences", f"{data}; the slowest of {ROUNDS} requests")
    if run:
        sizes = [open_run(run).tokens().num_rows]
    for n in sorted(sizes):
        with tempfile.TemporaryDirectory(prefix="lc-ray-") as root:
            if not run:
                _synthetic_run(Folder(root), n)
            found = measure(pages, caps, run=run or root)
            times = found.pop("pages", {})
            record.add("lc-ray: starting", n, found)
            for name, seconds in times.items():
                record.add(f"lc-ray: {name}", n, found | _slowest_and_median(seconds))
            if found["status"] == OK:
                record.add("a concept by run.concept", n, measure(without_index, caps, run=run or root))
    return record.finish()


def pages(run: str) -> Row:
    """Start an explorer on a run, and time its start and every request."""
    from lc_ray.explorer.serve import open_explorer

    began = time.perf_counter()
    explorer = open_explorer(run, ServeSettings(port=0), Reporter(True))
    started = time.perf_counter() - began
    times = defaultdict(list)
    explorer.draw_maps()
    with explorer.in_thread() as url:
        connection = http.client.HTTPConnection(urlsplit(url).netloc)
        for name, path, query in _requests(explorer.views):
            began = time.perf_counter()
            connection.request("GET", f"/api/{path}?{urlencode(query)}")
            answer = json.load(connection.getresponse())
            times[name].append(time.perf_counter() - began)
            if "error" in answer:
                raise RuntimeError(answer["error"])
    return {"seconds": started, "pages": times}


def _requests(views: Any) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Yield the name, route and query of each request. The layers take turns."""
    random = np.random.default_rng(0)
    layers = views.stored.layers
    for turn in range(ROUNDS):
        layer = views.layer(layers[turn % len(layers)])
        at = {"layer": layer.number}
        concept = int(random.integers(layer.concepts.k))
        word = views.index.words[views.index.word_id[random.integers(views.index.n)]]
        yield "the list", "concepts", at | {"sort": "unexplained"}
        yield "a search", "concepts", at | {"q": word[: 1 + turn % 4]}
        yield "a concept", "concept", at | {"concept": concept}
        yield "a word", "word", at | {"word": word}
        yield "the map", "map", at
        yield "an annotator's questions", "questions", at | {"annotator": "a"}
        if layer.tree:
            yield "the top of the tree", "concept", at | {"node": layer.tree.root - turn % layer.tree.n}
            yield "another K", "concepts", at | {"k": int(random.integers(min(2 * layer.concepts.k, layer.most_k))) + 1}


def without_index(run: str) -> Row:
    """Time `Run.concept`, which reads a concept from the files."""
    opened = open_run(run)
    times = []
    for concept in range(min(3, opened.summary(opened.layers[-1]).num_rows)):
        began = time.perf_counter()
        opened.concept(opened.layers[-1], concept)
        times.append(time.perf_counter() - began)
    return _slowest_and_median(times)


def _slowest_and_median(times: list[float]) -> Row:
    return {"seconds": max(times), "median_seconds": float(np.median(times))}


def _synthetic_run(folder: Folder, n: int) -> None:
    """Write a run of n occurrences. A word's topic decides most of its tags, and fewer of its concepts in each
    layer.
    """
    random = np.random.default_rng(0)
    k = auto_k(n)
    results = {}

    def slot(name: str) -> Slot:
        results[name] = name
        return Slot(folder, name)

    word = _write_text(slot, random, n)
    topic = word % k
    tagsets = dict.fromkeys(map(str, range(TAGSETS)), "")
    for name in tagsets:
        tags = np.where(random.random(n) < 0.09, random.integers(50, size=n), topic % 50).astype(str)
        part = slot(f"tags/{name}").add_part(0, n, pa.table({"token_id": np.arange(n), "tag": tags}))
        slot(f"tags/{name}").publish(parts=[part])
    for layer in range(LAYERS):
        group = np.where(random.random(n) < 0.01 * layer, random.integers(k, size=n), topic)
        _write_layer(slot, random, layer, group, k)
    model = ModelSpec("none", "memory", revision="", depth=0, width=_WIDTH, parameters=0)
    state = State(RunSettings().model_dump(), RunResolved(model, "float32", tagsets=tagsets), results)
    Manifest(RunResolved, state).save(folder)


def _write_text(slot: Callable[[str], Slot], random: np.random.Generator, n: int) -> np.ndarray:
    """Write random sentences with two occurrences each, and return each occurrence's word number."""
    vocabulary = pa.array([f"{number * 7919:x}" for number in range(n // 4 + 1)])
    word = random.integers(len(vocabulary), size=n)
    sentence_count = math.ceil(n / 2)
    parts = []
    for start in range(0, sentence_count, _BLOCK):
        ids = np.arange(start, min(start + _BLOCK, sentence_count))
        words = vocabulary.take(random.integers(len(vocabulary), size=len(ids) * _SENTENCE))
        lists = pa.ListArray.from_arrays(np.arange(len(ids) + 1, dtype=np.int32) * _SENTENCE, words)
        parts.append(
            slot("sentences").add_part(start, start + len(ids), pa.table({"sentence_id": ids, "words": lists}))
        )
    slot("sentences").publish(parts=parts)
    ids = np.arange(n)
    tokens = pa.table({"token_id": ids, "sentence_id": ids // 2, "position": ids % 2, "word": vocabulary.take(word)})
    counted = pa.table({"word": vocabulary, "count": np.bincount(word, minlength=len(vocabulary))})
    slot("occurrences").publish(tables={"tokens": tokens, "vocabulary": counted})
    return word


def _write_layer(
    slot: Callable[[str], Slot], random: np.random.Generator, layer: int, group: np.ndarray, k: int
) -> None:
    """Write a tree that joins each group before any two groups, with vectors, concepts and alignment to match."""
    n = len(group)
    order = np.argsort(group)
    heights = random.random(n - 1) + (np.diff(group[order]) > 0)
    tree = linkage_from_merges(np.c_[order[:-1], order[1:]], heights)
    labels = cut(tree, k)
    sibling = siblings(tree, k)
    x = random.normal(size=(k, _WIDTH))[labels].astype(np.float16)
    vectors = slot(f"vectors/{layer}")
    vectors.publish(parts=[vectors.add_part(0, n, x)])
    slot(f"clusters/{layer}").publish(tables={"tree": tree_table(tree)})
    sizes = np.bincount(labels)
    about = {"concept": np.arange(k), "size": sizes, "types": sizes, "sibling": pa.array(sibling, mask=sibling < 0)}
    tables = {"concepts": concepts_table(labels), "about": pa.table(about)}
    slot(f"concepts/{layer}").publish(tables=tables, info={"k": k, "large": 0, "narrow": 0})
    for tagset in range(TAGSETS):
        aligned = np.flatnonzero(random.random(k) < 0.2)
        pairs = pa.table({"concept": aligned, "tag": (aligned % 50).astype(str), "share": np.ones(len(aligned))})
        slot(f"alignment/{layer}/{tagset}").publish(tables={"pairs": pairs})
