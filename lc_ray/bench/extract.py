"""`lc-ray bench extract`: every word's last-layer vector, from split text."""

import tempfile
import time
from collections.abc import Sequence
from itertools import chain, cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lc_ray.bench.harness import OK, Caps, Row, measure
from lc_ray.bench.plain import Plain
from lc_ray.bench.record import Record
from lc_ray.corpus.formats import read_file
from lc_ray.corpus.readers import BLOCK_SENTENCES
from lc_ray.corpus.words import with_words
from lc_ray.encode.model import ModelSource, find
from lc_ray.encode.pieces import Splitter
from lc_ray.encode.precision import choose_dtype
from lc_ray.encode.reading import Reading
from lc_ray.engine.local import LocalEngine
from lc_ray.errors import InputError
from lc_ray.run.records import Slot
from lc_ray.run.tables import read_vectors
from lc_ray.stages import shards
from lc_ray.stages.vector_worker import Extractor
from lc_ray.store.folder import Folder

_CHECKED_SENTENCES = 50
_MOST_ONE_AT_A_TIME = 2000


def bench_extract(
    output: str, corpus: str, pretokenized: bool, sizes: Sequence[int], model: str, dtype: str, device: str, caps: Caps
) -> dict[str, Any]:
    """Time extraction and its two peers at each size. Loading the model is not timed."""
    spec = find(model)
    dtype = choose_dtype(dtype, spec, device)
    sentences, described = _read_sentences(corpus, pretokenized, max(sizes), ModelSource(spec).tokenizer())
    data = f"{described}; {model} in {dtype}, layer {spec.depth}"
    record = Record("extract", output, caps, device, "sentences", data)
    with tempfile.TemporaryDirectory(prefix="lc-ray-") as scratch:
        shared = {"scratch": scratch, "model": model, "layer": spec.depth, "dtype": dtype, "device": device}
        for n in sorted(sizes):
            pq.write_table(pa.table({"words": list(islice(cycle(sentences), n))}), Path(scratch, "words.parquet"))
            peer_size = min(n, _MOST_ONE_AT_A_TIME)
            plain = record.add("one sentence at a time", peer_size, measure(one_at_a_time, caps, **shared))
            record.add("bare batched forward pass", n, measure(bare_forward, caps, **shared))
            ours = record.add("lc-ray, to Arrow shards", n, measure(to_shards, caps, **shared))
            if plain["status"] == ours["status"] == OK:
                ours["difference"] = _largest_difference(scratch)
    for row in record.rows:
        row["rate"] = row["size"] / row["seconds"] if row["status"] == OK else None
    return record.finish()


def _read_sentences(corpus: str, pretokenized: bool, count: int, tokenizer: Any) -> tuple[list[list[str]], str]:
    """Return up to `count` sentences as lists of words, and a description of them for the record."""
    blocks = (with_words(block, pretokenized)["words"].to_pylist() for block in read_file(corpus, "utf-8"))
    read = list(islice(filter(None, chain.from_iterable(blocks)), count))
    pieces = tokenizer(read, is_split_into_words=True, verbose=False)["input_ids"] if read else []
    # The peers can't read a sentence that is longer than the model, so nobody is given one.
    sentences = [words for words, ids in zip(read, pieces, strict=True) if len(ids) <= tokenizer.model_max_length]
    if not sentences:
        raise InputError(
            f"The corpus {corpus} has no sentence that the model can read whole. Give text with a sentence a line."
        )
    described = Path(corpus).name
    if len(read) < count:
        described += f", its {len(read):,} sentences repeated"
    if len(sentences) < len(read):
        described += f", less {len(read) - len(sentences)} too long for the model"
    return sentences, described


def _largest_difference(scratch: str) -> float:
    """Compare our first vectors with those of one sentence at a time, relative to each vector's length."""
    expected = np.load(Path(scratch, "plain.npy"))
    expected = expected[expected.any(1)]  # without the words that the tokenizer erases
    found = np.load(Path(scratch, "ours.npy"))
    rows = min(len(expected), len(found))
    gaps = np.linalg.norm(found[:rows] - expected[:rows], axis=1)
    return float((gaps / np.linalg.norm(expected[:rows], axis=1)).max())


def one_at_a_time(scratch: str, model: str, layer: int, dtype: str, device: str) -> Row:
    """Time the model on one sentence at a time, and save the first vectors for comparison."""
    sentences = _words(scratch)[:_MOST_ONE_AT_A_TIME].to_pylist()
    plain = Plain.load(model, dtype, device)
    for words in sentences[:5]:
        plain.one_sentence(words, layer)
    began = time.perf_counter()
    vectors = [plain.one_sentence(words, layer) for words in sentences]
    seconds = time.perf_counter() - began
    np.save(Path(scratch, "plain.npy"), np.concatenate(vectors[:_CHECKED_SENTENCES]))
    return {"seconds": seconds}


def bare_forward(scratch: str, model: str, layer: int, dtype: str, device: str) -> Row:
    """Time the model alone: the pieces are on the device already, and nothing is pooled, copied or written."""
    plain = Plain.load(model, dtype, device)
    batches = plain.batches(_words(scratch).to_pylist(), 2048 if device == "cpu" else 32_768)
    plain.forward(batches[:2])
    began = time.perf_counter()
    plain.forward(batches)
    return {"seconds": time.perf_counter() - began}


def to_shards(scratch: str, model: str, layer: int, dtype: str, device: str) -> Row:
    """Time the `vectors` stage as a run does it, from Parquet blocks of words to checksummed Arrow files."""
    with tempfile.TemporaryDirectory(dir=scratch) as root:
        folder = Folder(root)
        words = _words(scratch)
        source = ModelSource(find(model))
        table = pa.table({"source": pa.repeat("benchmark", len(words)), "line": np.arange(len(words)), "words": words})
        slot = Slot(folder, "sentences")
        blocks = ((start, table.slice(start, BLOCK_SENTENCES)) for start in range(0, len(words), BLOCK_SENTENCES))
        sentences = slot.publish(parts=[slot.add_part(start, start + len(block), block) for start, block in blocks])
        types = words.flatten().dictionary_encode()
        _, piece_counts = Splitter(source.tokenizer()).split(types.dictionary)
        readable = np.flatnonzero(piece_counts[types.indices])
        sentence_id = words.value_parent_indices().to_numpy()[readable]
        position = readable - words.offsets.to_numpy()[sentence_id]

        extractor = Extractor(folder, source, dtype, "float16", Reading(), device)
        slot = Slot(folder, "vectors")
        warm_up = shards.plan({layer: Slot(folder, "warm-up")}, sentences, sentence_id[:100], position[:100], 100)
        extractor(warm_up[0], lambda _: None)
        began = time.perf_counter()
        size = shards.shard_size(device, 1, len(words), len(readable) * source.spec.width * 2)
        jobs = shards.plan({layer: slot}, sentences, sentence_id, position, size)
        for _ in LocalEngine(None, device).pool(lambda _: extractor, jobs, lambda _: None):
            pass
        seconds = time.perf_counter() - began
        np.save(Path(scratch, "ours.npy"), read_vectors(folder, slot.parts()[:1], np.float32)[:5000])
    return {"seconds": seconds}


def _words(scratch: str) -> pa.ListArray:
    return pq.read_table(Path(scratch, "words.parquet"))["words"].combine_chunks()
