"""A BCN of any size, written straight in the stored format without running a model.

It has the concepts and the labels of the pack bert-news, and shards of the size that a build on a CPU makes. Its
sentences are random draws from one pool of words, each of which has random probabilities for some related concepts.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.bcn.building.ledger import Bcn, BcnPins, CorpusFile, Stretch
from lc_ray.bcn.building.pinning import pin_pack
from lc_ray.bcn.building.shard_records import LabelledShard
from lc_ray.bcn.classifier.candidates import OTHERS, other_columns, probabilities_of
from lc_ray.bcn.instances import confident_words, with_columns
from lc_ray.bcn.packs.pack import open_pack
from lc_ray.bcn.settings import BuildSettings
from lc_ray.engine.local import LocalEngine
from lc_ray.labels.hierarchy import Hierarchy
from lc_ray.run.manifest import Manifest, State
from lc_ray.store.folder import Folder, parquet_bytes

_SENTENCES_A_SHARD = 1024
_WORDS_A_SENTENCE = 25
_SENTENCES_A_DOCUMENT = 8
_POOL = 100_000
_WORDS_A_CONCEPT = 40
_NEIGHBOURS = 40
_YEARS = 4


def write_bcn(root: str, instances: int) -> Bcn:
    """Write a BCN of about so many instances. Its documents have a column `year`, by which they don't differ."""
    folder = Folder(root)
    settings = BuildSettings(dtype="float32")
    pins = pin_pack(folder, open_pack("bert-news"), settings, LocalEngine(1, "cpu"))
    bcn = Bcn(folder, State(settings.to_record(), pins))
    pool = _Pool(bcn)
    count = max(round(instances / (_SENTENCES_A_SHARD * _WORDS_A_SENTENCE * pool.is_instance.mean())), 1)
    pins.keeps_documents = True
    pins.keeps_candidates = True
    pins.files = [
        CorpusFile("synthetic", (), "corpus/none", count * _SENTENCES_A_SHARD, True, columns={"year": "short"})
    ]
    pins.stretches = [Stretch(0, 0, 0, (_SENTENCES_A_SHARD,) * count)]
    Manifest(BcnPins, bcn.state).save(folder)
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(partial(_write_shard, folder, pool), range(count)))
    for volume in bcn.volumes:
        volume.index()
    return bcn


class _Pool:
    """Words with their candidates, and those of them that are instances."""

    def __init__(self, bcn: Bcn) -> None:
        random = np.random.default_rng(0)
        labels = bcn.concepts()["labels"].to_pylist()
        k = len(labels)
        # In this order, neighbours tend to have the same label.
        by_label = np.array(sorted(range(k), key=lambda concept: labels[concept]), np.int32)
        frequencies = random.permutation(1 / np.arange(10, k + 10))
        places = random.choice(k, _POOL, p=frequencies / frequencies.sum())
        confidence = np.maximum(random.beta(1.2, 0.35, _POOL), 0.1).astype(np.float32)
        steps = np.arange(_NEIGHBOURS)
        others = by_label[(places[:, None] + (steps // 2 + 1) * (-1) ** steps) % k]
        weights = random.exponential(size=others.shape) * 0.85**steps
        per_mille = np.rint(1000 * (1 - confidence[:, None]) * weights / weights.sum(1, keepdims=True))
        spellings = by_label[places] * _WORDS_A_CONCEPT + random.zipf(1.5, _POOL) % _WORDS_A_CONCEPT
        columns = {
            "word": np.char.add("w", spellings.astype(str)),
            "concept": by_label[places],
            "confidence": confidence,
        }
        self.candidates = pa.table(columns | other_columns(others, per_mille.astype(np.int16)))
        hierarchy = Hierarchy(labels)
        given = hierarchy.give(probabilities_of(self.candidates, k), by_label[places], bcn.spec.threshold)
        numbered = self.candidates.drop_columns(OTHERS).append_column("row", [np.arange(_POOL)])
        kept, given = confident_words(numbered, given, bcn.spec.threshold)
        self.instances = with_columns(kept.drop_columns("row"), given.columns(hierarchy.names))
        self.is_instance = np.isin(np.arange(_POOL), kept["row"])
        self.row_as_instance = np.cumsum(self.is_instance) - 1


def _write_shard(folder: Folder, pool: _Pool, number: int) -> None:
    random = np.random.default_rng([1, number])
    start = number * _SENTENCES_A_SHARD
    ids = start + np.arange(_SENTENCES_A_SHARD)
    document_ids = ids - ids % _SENTENCES_A_DOCUMENT
    lengths = random.integers(5, 2 * _WORDS_A_SENTENCE - 4, len(ids))
    edges = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    drawn = random.integers(_POOL, size=edges[-1])
    words = pa.ListArray.from_arrays(edges, pool.candidates["word"].take(drawn).combine_chunks())
    texts = pc.binary_join(words, " ")
    about = {"source": pa.repeat("synthetic", len(ids)), "line": document_ids // _SENTENCES_A_DOCUMENT + 1}
    sentences = pa.table({"sentence_id": ids, **about, "text": texts, "words": words, "document_id": document_ids})

    firsts = np.arange(0, len(ids) + 1, _SENTENCES_A_DOCUMENT, dtype=np.int32)
    documents = sentences.select(["document_id", "source", "line"]).take(firsts[:-1])
    years = (2020 + random.integers(_YEARS, size=len(documents))).astype(str)
    whole = pc.binary_join(pa.ListArray.from_arrays(firsts, texts), " ")
    documents = with_columns(documents, {"year": pa.array(years), "text": whole})

    sentence = np.repeat(np.arange(len(ids)), lengths)
    sizes = pc.utf8_length(words.values).to_numpy()
    starts = np.cumsum(sizes + 1) - sizes - 1
    starts = (starts - starts[edges[document_ids[sentence] - start]]).astype(np.int32)
    positions = (np.arange(len(drawn)) - edges[sentence]).astype(np.int32)
    in_document = {"document_id": document_ids[sentence], "start": starts, "end": starts + sizes}
    places = pa.table({"sentence_id": ids[sentence], "position": positions, **in_document})
    is_instance = pool.is_instance[drawn]
    kept = pool.instances.take(pool.row_as_instance[drawn[is_instance]])
    tables = {
        "sentences": sentences,
        "documents": documents,
        "candidates": _side_by_side(places, pool.candidates.take(drawn)),
        "instances": _side_by_side(places.filter(is_instance), kept),
    }
    files = {}
    for name, table in tables.items():
        content = parquet_bytes(table, rising=["sentence_id", "document_id", "start", "end"])
        files[name] = folder.put_as(f"{name}/{start:012d}.parquet", content, len(table))
    LabelledShard(start, start + len(ids), counts={"words": len(drawn)}, **files).save(folder)


def _side_by_side(first: pa.Table, second: pa.Table) -> pa.Table:
    return with_columns(first, dict(zip(second.column_names, second.columns, strict=True)))
