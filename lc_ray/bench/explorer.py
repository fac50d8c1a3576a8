"""`lc-ray bench explorer`: how long the explorer's pages take, over HTTP on loopback."""

import http.client
import json
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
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

LAYERS, TAGSETS, ROUNDS = 13, 10, 20
_WIDTH, _SENTENCE, _BLOCK = 16, 25, 10_000


def bench_explorer(output: str, sizes: Sequence[int], run: str | None, device: str, caps: Caps) -> dict[str, Any]:
    """A page's time is the slowest of its requests, each about another concept or word, at layers in turn."""
    data = Path(run).name if run else f"synthetic: {LAYERS} layers, {TAGSETS} tag sets"
    record = Record("explorer", output, caps, device, "occurrences", f"{data}; the slowest of {ROUNDS} requests")
    for n in [open_run(run).tokens().num_rows] if run else sorted(sizes):
        with tempfile.TemporaryDirectory(prefix="lc-ray-") as root:
            if not run:
                _synthetic_run(Folder(root), n)
            found = measure(pages, caps, run=run or root)
            times = found.pop("pages", {})
            record.add("lc-ray: starting", n, found)
            for name, own in times.items():
                record.add(f"lc-ray: {name}", n, found | {"seconds": max(own), "median_seconds": float(np.median(own))})
            if found["status"] == OK:
                record.add("a concept by run.concept", n, measure(without_index, caps, run=run or root))
    return record.finish()


def pages(run: str) -> Row:
    from lc_ray.explorer.serve import open_explorer

    began = time.perf_counter()
    explorer = open_explorer(run, ServeSettings(port=0), Reporter(True))
    started, times = time.perf_counter() - began, defaultdict(list)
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
    random, layers = np.random.default_rng(0), views.stored.layers
    for turn in range(ROUNDS):
        layer = views.layer(layers[turn % len(layers)])
        at, concept = {"layer": layer.number}, int(random.integers(layer.concepts.k))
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
    opened, times = open_run(run), []
    for concept in range(min(3, opened.summary(opened.layers[-1]).num_rows)):
        began = time.perf_counter()
        opened.concept(opened.layers[-1], concept)
        times.append(time.perf_counter() - began)
    return {"seconds": max(times), "median_seconds": float(np.median(times))}


def _synthetic_run(folder: Folder, n: int) -> None:
    """Words belong to topics, which mostly decide their tags, and to a varying degree their concepts."""
    random, k, results = np.random.default_rng(0), auto_k(n), {}

    def slot(name: str) -> Slot:
        results[name] = name
        return Slot(folder, name)

    vocabulary = pa.array([f"{number * 7919:x}" for number in range(n // 4 + 1)])
    word, count = random.integers(len(vocabulary), size=n), -(-n // 2)
    topic, parts = word % k, []
    for start in range(0, count, _BLOCK):
        ids = np.arange(start, min(start + _BLOCK, count))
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
    for name in map(str, range(TAGSETS)):
        tags = np.where(random.random(n) < 0.09, random.integers(50, size=n), topic % 50).astype(str)
        own = slot(f"tags/{name}")
        own.publish(parts=[own.add_part(0, n, pa.table({"token_id": ids, "tag": tags}))])
    for layer in range(LAYERS):
        group = np.where(random.random(n) < 0.01 * layer, random.integers(k, size=n), topic)
        order = np.argsort(group)
        tree = linkage_from_merges(np.c_[order[:-1], order[1:]], random.random(n - 1) + (np.diff(group[order]) > 0))
        labels, sibling = cut(tree, k), siblings(tree, k)
        x = random.normal(size=(k, _WIDTH))[labels].astype(np.float16)
        own = slot(f"vectors/{layer}")
        own.publish(parts=[own.add_part(0, n, x)])
        slot(f"clusters/{layer}").publish(tables={"tree": tree_table(tree)})
        sizes = np.bincount(labels)
        about = {"concept": np.arange(k), "size": sizes, "types": sizes, "sibling": pa.array(sibling, mask=sibling < 0)}
        tables = {"concepts": concepts_table(labels), "about": pa.table(about)}
        slot(f"concepts/{layer}").publish(tables=tables, info={"k": k, "large": 0, "narrow": 0})
        for name in map(str, range(TAGSETS)):
            aligned = np.flatnonzero(random.random(k) < 0.2)
            pairs = pa.table({"concept": aligned, "tag": (aligned % 50).astype(str), "share": np.ones(len(aligned))})
            slot(f"alignment/{layer}/{name}").publish(tables={"pairs": pairs})
    model = ModelSpec("none", "memory", revision="", depth=0, width=_WIDTH, parameters=0)
    tagsets = dict.fromkeys(map(str, range(TAGSETS)), "")
    state = State(RunSettings().model_dump(), RunResolved(model, "float32", tagsets=tagsets), results)
    Manifest(RunResolved, state).save(folder)
