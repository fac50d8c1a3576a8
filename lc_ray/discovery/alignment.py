"""Stage `alignment`: one result for each layer and tag set, computed as a Dask graph.

A task counts one shard of tags against one layer's concepts, and the counts are added up as a tree. Layers go
one after another, so memory is a few small integers an occurrence, whatever the number of layers.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow.compute as pc

from lc_ray.align.alignment import Alignment, Concepts, align_tags
from lc_ray.align.counts import Counts, count_tags
from lc_ray.align.ngrams import align_ngrams, bigram_index
from lc_ray.run.records import Result, Slot
from lc_ray.stages.context import Context
from lc_ray.store.folder import Folder, StoredFile
from lc_ray.tags.catalogue import NGRAM

VERSION = 1
_FAN_IN = 8
_Words = tuple[np.ndarray, list[str]]  # each occurrence's word type, and the types


def align(context: Context, occurrences: Result, concepts: dict[int, Result], tags: dict[str, Result]) -> None:
    folder, settings = context.folder, context.settings
    rule = {"threshold": settings.threshold, "min_types": settings.min_types, "seed": settings.seed}
    pairs = {f"{layer}/{name}": (layer, name) for layer in concepts for name in context.state.resolved["tagsets"]}

    def slot_of(layer: int, name: str) -> Slot:
        against, union = (NGRAM, None) if name == NGRAM else (tags[name].digest, settings.union)
        return Slot.keyed(
            folder, "alignment", VERSION, concepts=concepts[layer].digest, tags=against, union=union, **rule
        )

    def graphs(layer: int, slots: dict[str, Slot]) -> list[Any]:
        words = _task(partial(_words, folder, occurrences))
        members = _task(partial(_concepts, folder, concepts[layer], rule), words)
        found = {
            name: _task(_align_ngrams, members, words)
            if name == NGRAM
            else _tag_graph(folder, members, tags[name], settings.union)
            for name in slots
        }
        return [_task(partial(_publish, slot), found[name]) for name, slot in slots.items()]

    def make(todo: dict[str, Slot]) -> list[Result]:
        engine, results = context.engine, []
        with context.reporter.task("Aligning", len(todo), "pairs of layer and tag set") as advance:
            for layer in concepts:
                if slots := {pairs[pair][1]: slot for pair, slot in todo.items() if pairs[pair][0] == layer}:
                    results += engine.compute(graphs(layer, slots), advance)
        return results

    context.results("alignment", {pair: slot_of(*both) for pair, both in pairs.items()}, make)


def _task(function: Callable[..., Any], *inputs: Any) -> Any:
    """Constants travel inside `function`, a partial, where Dask doesn't search them for tasks."""
    import dask

    return dask.delayed(function, pure=False)(*inputs)


def _tag_graph(folder: Folder, concepts: Any, tags: Result, union: int) -> Any:
    names = _task(partial(_names, folder, tags.tables["combinations"]))
    counts = [_task(partial(_count, folder, part.file), concepts, names) for part in tags.parts]
    while len(counts) > 1:
        counts = [_task(Counts.total, *counts[i : i + _FAN_IN]) for i in range(0, len(counts), _FAN_IN)]
    return _task(partial(align_tags, union=union), concepts, counts[0], names)


def _words(folder: Folder, occurrences: Result) -> _Words:
    vocabulary = folder.get_table(occurrences.tables["vocabulary"])["word"].combine_chunks()
    words = folder.get_table(occurrences.tables["tokens"], ["word"])["word"]
    return pc.index_in(words, vocabulary).to_numpy(), vocabulary.to_pylist()


def _concepts(folder: Folder, result: Result, rule: dict[str, Any], words: _Words) -> Concepts:
    return Concepts.of(folder.get_table(result.tables["concepts"], ["concept"])["concept"].to_numpy(), words[0], **rule)


def _names(folder: Folder, file: StoredFile) -> list[str]:
    return folder.get_table(file)["tags"].to_pylist()


def _count(folder: Folder, file: StoredFile, concepts: Concepts, names: list[str]) -> Counts:
    return count_tags(concepts.rounds, len(concepts.sizes), folder.get_table(file), names)


def _align_ngrams(concepts: Concepts, words: _Words) -> Alignment:
    return align_ngrams(concepts, *words, bigram_index(words[1]))


def _publish(slot: Slot, alignment: Alignment) -> Result:
    unions = {} if alignment.unions is None else {"unions": alignment.unions}
    return slot.publish(tables={"pairs": alignment.pairs, **unions}, info=alignment.figures)
