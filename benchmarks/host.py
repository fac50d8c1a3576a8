"""`python -m benchmarks host`: how fast the host can feed a GPU, measured with a forward pass that costs nothing.

Counted are the CPU seconds, user and system, of every thread and child process, from a gzipped file of split text to
the stored result: reading, splitting, counting, selecting, tokenising, laying out and packing the batches, checksums,
and writing into the system's file cache. One row starts instead from raw documents, as JSON Lines in zstd, and so also
counts parsing them and finding their sentences and words.

Not counted are imports, loading the model, and what a GPU computes and copies: the model, pooling and the classifier.
Nor are the torch calls that launch those. They have a thread to themselves, so one core is added for them.
"""

import gzip
import json
import math
import os
import re
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib import resources
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa

from benchmarks.free import WIDTH, free_device, save_stand_in
from benchmarks.splitting import DOCUMENT_LINES
from lc_ray.bcn.building.stages import build_bcn
from lc_ray.bcn.classifier.stages import train_classifier
from lc_ray.bench.harness import OK, Caps, Row, measure
from lc_ray.bench.record import Record
from lc_ray.corpus.prose import sentences_in
from lc_ray.corpus.text import read_lines
from lc_ray.corpus.words import ENGLISH, UNICODE, splitter_for
from lc_ray.discovery import occurrences
from lc_ray.discovery.discover import discover
from lc_ray.encode.model import ModelSource, find
from lc_ray.errors import InputError
from lc_ray.progress import Reporter
from lc_ray.run.context import Context
from lc_ray.run.resolved import RunResolved
from lc_ray.run.settings import run_settings
from lc_ray.stages import ingest, sentences, vectors
from lc_ray.stages.model import resolve_model
from lc_ray.stages.shards import SHARD_SENTENCES
from lc_ray.stages.sources import find_sources
from lc_ray.store.folder import Folder

H100_RATE = 62_700  # sentences a second: BERT-base's bare forward pass in float16, at 32 pieces a sentence
_SHARD = SHARD_SENTENCES["gpu"]
_CONCEPTS = 32  # With these, a word has as many candidates as it can.
_WARM_UP_SENTENCES = 40
_PEER_SENTENCES = 20_000
_PEER_BATCH = 1024
_ON_THE_HOST: dict[str, Any] = {"engine": "local", "device": "cpu", "pretokenized": True, "shard_size": _SHARD}
_RAW = {"pretokenized": False, "split_sentences": True}
# This matches the spaces that splitting put beside punctuation.
_ADDED_SPACE = re.compile(r" (?=[.,;:?!%)]|'\w)|(?<=[($]) ")
_SPACED_QUOTATION = re.compile(r'" ([^"]*) "')


def bench_host(output: str, corpus: str, sizes: Sequence[int], model: str, caps: Caps) -> dict[str, Any]:
    """Measure `run` and `bcn build` on the corpus's lines, repeated as needed, with the tokenizer of `model`."""
    lines = list(islice((line for _, line in read_lines(corpus) if line.strip()), max(sizes)))
    if not lines:
        raise InputError(f"The corpus {corpus} is empty. Give text with a sentence a line, and spaces between words.")
    repeated = f", its {len(lines):,} sentences repeated" if len(lines) < max(sizes) else ""
    data = f"{Path(corpus).name}{repeated}; the tokenizer of {model}, and one free layer {WIDTH} wide"
    record = Record("host", output, caps, "cpu", "sentences", data)
    with tempfile.TemporaryDirectory(prefix="lc-ray-") as scratch:
        save_stand_in(model, f"{scratch}/model")
        _write(f"{scratch}/warm-up.txt.gz", lines, min(_WARM_UP_SENTENCES, *sizes))
        _write_documents(f"{scratch}/warm-up.jsonl.zst", lines, min(_WARM_UP_SENTENCES, *sizes))
        _train_classifier(scratch)
        for n in sorted(sizes):
            shared = {"scratch": scratch, "most_words": _write(f"{scratch}/corpus.txt.gz", lines, n)}
            few = min(n, _PEER_SENTENCES)
            _add(record, "lc-ray run", n, measure(running, caps, **shared, keep_all=False))
            _add(record, "lc-ray run --keep-all", n, measure(running, caps, **shared, keep_all=True))
            _add(record, "lc-ray bcn build", n, measure(building, caps, **shared))
            found, most_words = _write_documents(f"{scratch}/corpus.jsonl.zst", lines, n)
            raw = measure(building, caps, scratch=scratch, most_words=most_words, is_raw=True)
            _add(record, "lc-ray bcn build, from raw documents", found, raw)
            _add(record, "Transformers' tokenizer alone", few, measure(tokenising, caps, scratch=scratch, n=few))
    return record.finish()


def _write(path: str, lines: list[str], n: int) -> int:
    """Write `n` of the lines as a gzipped file, and return the most words that a shard of them can have."""
    chosen = list(islice(cycle(lines), n))
    with gzip.open(path, "wt", compresslevel=1, encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in chosen)
    lengths = sorted(len(line.split()) for line in chosen)
    return sum(lengths[-_SHARD:])


def _write_documents(path: str, lines: list[str], n: int) -> tuple[int, int]:
    """Join `n` of the lines into documents of running text, and write them as a data set on the web is published.

    Returns the number of sentences that lc-ray finds in them, and the most words that a shard of those can have.
    """
    chosen = [_ADDED_SPACE.sub("", _SPACED_QUOTATION.sub(r'"\1"', line)) for line in islice(cycle(lines), n)]
    split = splitter_for(ENGLISH, UNICODE)
    lengths = []
    with pa.CompressedOutputStream(path, "zstd") as file:
        for start in range(0, n, DOCUMENT_LINES):
            text = " ".join(chosen[start : start + DOCUMENT_LINES])
            document = {"id": f"document-{start}", "url": f"https://example.org/news/{start}", "text": text}
            file.write(f"{json.dumps(document)}\n".encode())
            lengths += [len(split(sentence)) for _, sentence in sentences_in(text, ENGLISH)]
    return len(lengths), sum(sorted(lengths)[-_SHARD:])


def _train_classifier(scratch: str) -> None:
    """Make the small run that `bcn build` starts from. What its classifier has learned doesn't matter."""
    text = str(resources.files("lc_ray") / "data" / "sample.txt")
    settings = {"layers": [1], "k": _CONCEPTS, "sample": 60, "keep_all": True, "tagset": ["casing"], **_ON_THE_HOST}
    run = discover(text, f"{scratch}/run", model=f"{scratch}/model", progress=False, **settings)
    train_classifier(run, engine="local", device="cpu", progress=False)


def _add(record: Record, contender: str, n: int, row: Row) -> None:
    if row["status"] == OK:
        row["rate_a_core"] = n / row["cpu_seconds"]
        row["cores_for_h100"] = math.ceil(H100_RATE / row["rate_a_core"]) + 1  # and one that launches the model
    record.add(contender, n, row)


def running(scratch: str, most_words: int, keep_all: bool) -> Row:
    """Measure a run's stages, from reading the corpus to the stored vectors."""
    return _on_free_device(scratch, most_words, partial(_run_to_vectors, f"{scratch}/model", keep_all))


def _run_to_vectors(model: str, keep_all: bool, text: str, output: str) -> Row:
    given = {"model": model, "keep_all": keep_all, **_ON_THE_HOST}
    settings = run_settings(given, {})
    folder = Folder(output)
    with Context(folder, RunResolved, settings, Reporter(True), given) as context:
        sources = find_sources(context, text)
        stand_in = resolve_model(context, None)
        with context.writing():
            split = sentences.split_sentences(context, ingest.ingest(context, sources))
            chosen = occurrences.choose_occurrences(context, split, occurrences.Listed(), stand_in)
            stored = vectors.extract(context, split, chosen, stand_in, [1], [], lambda: 0)[1]
    encoded, _ = context.reporter.counted  # only the sentences that hold a chosen word
    return {"encoded": encoded, "vectors": sum(file.rows for file in stored.files), "stages": context.state.timings}


def building(scratch: str, most_words: int, is_raw: bool = False) -> Row:
    """Measure `bcn build`. Every word is kept as an instance, which is the most that there can be to write."""

    def build(text: str, output: str) -> Row:
        settings = _ON_THE_HOST | _RAW if is_raw else _ON_THE_HOST
        summary = build_bcn(f"{scratch}/run", text, output, threshold=0, progress=False, **settings)
        return {"instances": summary["instances"]}

    return _on_free_device(scratch, most_words, build, "jsonl.zst" if is_raw else "txt.gz")


def _on_free_device(scratch: str, most_words: int, job: Callable[[str, str], Row], suffix: str = "txt.gz") -> Row:
    """Time `job(corpus file, output folder)`, after a call on a few sentences has imported all that it needs."""
    with tempfile.TemporaryDirectory(dir=scratch) as root, free_device(most_words, _CONCEPTS) as loading:
        job(f"{scratch}/warm-up.{suffix}", f"{root}/warm-up")
        loading.seconds = 0.0
        loading.cpu_seconds = 0.0
        row = _timed(partial(job, f"{scratch}/corpus.{suffix}", f"{root}/output"))
    row["seconds"] -= loading.seconds
    row["cpu_seconds"] -= loading.cpu_seconds
    return row


def tokenising(scratch: str, n: int) -> Row:
    """Measure the usual way to feed a model: padded batches from its tokenizer, and each piece's word for pooling.

    This peer does less than lc-ray. It selects nothing and writes nothing.
    """
    tokenizer = ModelSource(find(f"{scratch}/model")).tokenizer()

    def tokenise() -> Row:
        with gzip.open(f"{scratch}/corpus.txt.gz", "rt", encoding="utf-8") as file:
            split = [line.split() for line in islice(file, n)]
        split.sort(key=len)
        for start in range(0, n, _PEER_BATCH):
            batch = split[start : start + _PEER_BATCH]
            inputs = tokenizer(batch, is_split_into_words=True, padding=True, truncation=True, return_tensors="np")
            np.array([inputs.word_ids(row) for row in range(len(batch))], np.float32)  # None becomes NaN
        return {}

    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return _timed(tokenise)


def _timed(job: Callable[[], Row]) -> Row:
    """Return the job's row with its times. Those of child processes count too, with their imports."""
    began = time.perf_counter()
    began_on_cpu = time.process_time()
    before = os.times()
    living_before = _seconds_of_living_children()
    row = job()
    after = os.times()
    own = time.process_time() - began_on_cpu  # finer than os.times
    children = after.children_user + after.children_system - before.children_user - before.children_system
    children += _seconds_of_living_children() - living_before
    system = after.system + after.children_system - before.system - before.children_system
    return row | {"seconds": time.perf_counter() - began, "cpu_seconds": own + children, "system_seconds": system}


def _seconds_of_living_children() -> float:
    """Add up the CPU seconds of the child processes that are still running, which `os.times` leaves out."""
    times = [child.cpu_times() for child in psutil.Process().children(recursive=True)]
    return sum(spent.user + spent.system for spent in times)
