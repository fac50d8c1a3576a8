"""`python -m benchmarks explorer`: how long the explorer's pages take, over HTTP on loopback."""

import http.client
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

import numpy as np

from benchmarks.synthetic_run import LAYERS, TAGSETS, write_synthetic_run
from lc_ray.bench.harness import OK, Caps, Row, measure
from lc_ray.bench.record import Record
from lc_ray.explorer.settings import ServeSettings
from lc_ray.run.reading import open_run
from lc_ray.store.folder import Folder

ROUNDS = 20


def bench_explorer(output: str, sizes: Sequence[int], run: str | None, device: str, caps: Caps) -> dict[str, Any]:
    """Time each kind of page. Its time is the slowest of many requests, each about another concept or word."""
    data = Path(run).name if run else f"synthetic: {LAYERS} layers, {TAGSETS} tag sets"
    record = Record("explorer", output, caps, device, "occurrences", f"{data}; the slowest of {ROUNDS} requests")
    if run:
        sizes = [open_run(run).tokens().num_rows]
    for n in sorted(sizes):
        with tempfile.TemporaryDirectory(prefix="lc-ray-") as root:
            if not run:
                write_synthetic_run(Folder(root), n)
            found = measure(pages, caps, run=run or root)
            times = found.pop("pages", {})
            for name, seconds in times.items():
                record.add(f"lc-ray: {name}", n, found | _slowest_and_median(seconds))
            if found["status"] != OK:
                record.add("lc-ray", n, found)
            if found["status"] == OK:
                record.add("a concept by run.concept", n, measure(without_index, caps, run=run or root))
    return record.finish()


def pages(run: str) -> Row:
    """Start `lc-ray serve` on a run, and time its first pages. Then time every kind of page in a prepared explorer."""
    from lc_ray.explorer.serve import open_explorer

    times = defaultdict(list)
    for name, seconds in _first_pages(run):
        times[name].append(seconds)
    explorer = open_explorer(run, ServeSettings(port=0))
    assert explorer.site is not None
    began = time.perf_counter()
    explorer.site.prepare()
    times["preparing every page"].append(time.perf_counter() - began)
    with explorer.in_thread() as url:
        connection = http.client.HTTPConnection(urlsplit(url).netloc)
        for name, path, query in _requests(explorer.site.views()):
            times[name].append(_timed(connection, path, query)[0])
    return {"pages": times}


def _first_pages(run: str) -> Iterator[tuple[str, float]]:
    """Time the first list from the start of the command, and then some pages while the rest is being prepared."""
    command = [sys.executable, "-m", "lc_ray", "serve", run, "--port", "0", "--json"]
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | {"LC_RAY_TOKEN": ""}) as server:
        try:
            assert server.stdout is not None
            url = next(line for line in server.stdout if '"url"' in line).split('"')[3]
            connection = http.client.HTTPConnection(urlsplit(url).netloc)
            at = {"layer": _timed(connection, "run", {})[1]["layers"][-1]["layer"]}
            cards = _timed(connection, "concepts", at)[1]["concepts"]
            yield "from the command to the first page", time.perf_counter() - began
            for card in cards[:ROUNDS]:
                query = at | {"concept": card["concept"], "relatives": False}
                yield "a concept, while preparing", _timed(connection, "concept", query)[0]
        finally:
            server.kill()


def _timed(connection: http.client.HTTPConnection, path: str, query: dict[str, Any]) -> tuple[float, Any]:
    """Make one request, and return its seconds and its answer."""
    began = time.perf_counter()
    connection.request("GET", f"/api/{path}?{urlencode(query)}")
    answer = json.load(connection.getresponse())
    if "error" in answer:
        raise RuntimeError(answer["error"])
    return time.perf_counter() - began, answer


def _requests(views: Any) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Yield the name, route and query of each request. The layers take turns."""
    random = np.random.default_rng(0)
    layers = views.stored.layers
    words = views.index.words
    for turn in range(ROUNDS):
        layer = views.layer(layers[turn % len(layers)])
        at = {"layer": layer.number}
        concept = int(random.integers(layer.concepts.k))
        word = words.spellings[words.of_occurrence[random.integers(views.index.n)]].as_py()
        yield "the list", "concepts", at | {"sort": "unexplained"}
        yield "a search", "concepts", at | {"q": word[: 1 + turn % 4]}
        yield "a concept", "concept", at | {"concept": concept, "relatives": False}
        yield "its relatives", "relatives", at | {"concept": concept}
        yield "a word", "word", at | {"word": word}
        yield "an annotator's questions", "questions", at | {"annotator": "a"}
        if layer.has_vectors:
            yield "the map", "map", at
        if layer.has_tree:
            tree = layer.nodes.tree
            yield "the top of the tree", "concept", at | {"node": tree.root - turn % tree.n, "relatives": False}
            trial = int(random.integers(min(2 * layer.concepts.k, tree.distinct))) + 1
            yield "another K", "concepts", at | {"k": trial}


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
