"""A run of any size with random words, tags and trees, for timing the pages that show it."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.align.alignment import Alignment, Found
from lc_ray.align.shuffles import WORDS
from lc_ray.cluster.tree import cut, linkage_from_merges, siblings
from lc_ray.discovery.clustering_plan import auto_k
from lc_ray.encode.spec import ModelSpec
from lc_ray.run.catalogue import ALIGNMENT
from lc_ray.run.manifest import Manifest, State
from lc_ray.run.records import Slot
from lc_ray.run.resolved import RunResolved
from lc_ray.run.settings import RunSettings
from lc_ray.run.tables import concepts_table, tree_table
from lc_ray.store.folder import Folder

LAYERS = 13
TAGSETS = 10
_WIDTH = 16
_SENTENCE = 25
_BLOCK = 10_000


def write_synthetic_run(folder: Folder, n: int) -> None:
    """Write a run of n occurrences. A word's topic decides most of its tags, and less of its concept in each layer."""
    random = np.random.default_rng(0)
    k = auto_k(n)
    results = {}

    def slot(name: str) -> Slot:
        results[name] = name
        return Slot(folder, name)

    word = _write_text(slot, random, n)
    topic = word % k
    tagsets = dict.fromkeys(map(str, range(TAGSETS)), "")
    names = pa.array(map(str, range(50)))
    for name in tagsets:
        tags = names.take(np.where(random.random(n) < 0.09, random.integers(50, size=n), topic % 50))
        part = slot(f"tags/{name}").add_part(0, n, pa.table({"token_id": np.arange(n), "tag": tags}))
        slot(f"tags/{name}").publish(parts=[part], tables={"combinations": pa.table({"tags": names})})
    tree = _tree_of(random, topic)
    for layer in range(LAYERS):
        _write_layer(slot, random, layer, _with_leaves_moved(random, tree, 0.01 * layer), k, word)
    model = ModelSpec("none", "memory", revision="", depth=0, width=_WIDTH, parameters=0)
    state = State(RunSettings().model_dump(), RunResolved(model, "float32", tagsets=tagsets), results)
    Manifest(RunResolved, state).save(folder)


def _write_text(slot: Callable[[str], Slot], random: np.random.Generator, n: int) -> np.ndarray:
    """Write random sentences with two occurrences each, and return each occurrence's word number."""
    vocabulary = pa.array(sorted(f"{number * 7919:x}" for number in range(n // 4 + 1)))
    word = random.integers(len(vocabulary), size=n)
    sentence_count = math.ceil(n / 2)
    parts = []
    for start in range(0, sentence_count, _BLOCK):
        ids = np.arange(start, min(start + _BLOCK, sentence_count))
        words = vocabulary.take(random.integers(len(vocabulary), size=len(ids) * _SENTENCE))
        lists = pa.ListArray.from_arrays(np.arange(len(ids) + 1, dtype=np.int32) * _SENTENCE, words)
        block = pa.table({"sentence_id": ids, "text": pc.binary_join(lists, " "), "words": lists})
        parts.append(slot("sentences").add_part(start, start + len(ids), block))
    slot("sentences").publish(parts=parts, info={"sentences": sentence_count, "words": sentence_count * _SENTENCE})
    ids = np.arange(n)
    tokens = pa.table({"token_id": ids, "sentence_id": ids // 2, "position": ids % 2, "word": vocabulary.take(word)})
    counted = pa.table({"word": vocabulary, "count": np.bincount(word, minlength=len(vocabulary))})
    slot("occurrences").publish(
        tables={"tokens": tokens, "vocabulary": counted}, info={"occurrences": n, "word_types": len(vocabulary)}
    )
    return word


def _tree_of(random: np.random.Generator, group: np.ndarray) -> np.ndarray:
    """Make a tree that joins each group before any two groups."""
    order = np.argsort(group)
    heights = random.random(len(group) - 1) + (np.diff(group[order]) > 0)
    return linkage_from_merges(np.c_[order[:-1], order[1:]], heights)


def _with_leaves_moved(random: np.random.Generator, tree: np.ndarray, share: float) -> np.ndarray:
    """Shuffle a share of a tree's leaves among themselves, which is far quicker than making another tree."""
    n = len(tree) + 1
    moved = np.flatnonzero(random.random(n) < share)
    nodes = np.arange(2 * n - 1)
    nodes[moved] = random.permutation(moved)
    return np.c_[nodes[tree[:, :2].astype(np.int64)], tree[:, 2:]]


def _write_layer(
    slot: Callable[[str], Slot], random: np.random.Generator, layer: int, tree: np.ndarray, k: int, word: np.ndarray
) -> None:
    """Write a layer's tree, with vectors, concepts and alignment to match."""
    n = len(word)
    labels = cut(tree, k)
    sibling = siblings(tree, k)
    x = random.normal(size=(k, _WIDTH))[labels].astype(np.float16)
    vectors = slot(f"vectors/{layer}")
    vectors.publish(parts=[vectors.add_part(0, n, x)])
    slot(f"clusters/{layer}").publish(tables={"tree": tree_table(tree)})
    sizes = np.bincount(labels)
    pairs_seen = np.sort(word.astype(np.int64) * k + labels)
    types = np.bincount(pairs_seen[np.diff(pairs_seen, prepend=-1) > 0] % k)
    about = {"concept": np.arange(k), "size": sizes, "types": types, "sibling": pa.array(sibling, mask=sibling < 0)}
    tables = {"concepts": concepts_table(labels), "about": pa.table(about)}
    slot(f"concepts/{layer}").publish(tables=tables, info={"k": k, "large": 0, "narrow": 0})
    for tagset in range(TAGSETS):
        aligned = np.flatnonzero(random.random(k) < 0.2)
        pairs = pa.table({"concept": aligned, "tag": (aligned % 50).astype(str), "share": np.ones(len(aligned))})
        by_chance = {WORDS: np.zeros((1, k), np.uint8)}
        alignment = Alignment.of(Found(pairs), by_chance, None)
        tables = {"pairs": alignment.pairs, "shuffled": alignment.shuffled}
        replace(slot(f"alignment/{layer}/{tagset}"), version=ALIGNMENT.version).publish(
            tables=tables, info=alignment.figures
        )
