"""Stage `alignment`: one result for each layer and tag set, computed as a Dask graph.

A task counts one shard of tags against one layer's concepts, and the counts are added up as a tree. Layers go one
after another, so memory is a few small integers for each occurrence, whatever the number of layers.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow.compute as pc

from lc_ray.align.alignment import Alignment, Concepts, align_tags
from lc_ray.align.counts import Counts, count_tags
from lc_ray.align.ngrams import align_ngrams, bigram_index
from lc_ray.discovery.context import RunContext
from lc_ray.run.records import Result, Slot
from lc_ray.run.stage import Stage
from lc_ray.store.folder import Folder, StoredFile
from lc_ray.tags.catalogue import NGRAM

ALIGNMENT = Stage("alignment", version=1)
# One task adds up the counts of this many others.
_FAN_IN = 8
# A value that Dask has yet to compute.
_Delayed = Any


@dataclass(frozen=True)
class _Pair:
    """What one result is about. The manifest names it as "12/pos"."""

    layer: int
    tagset: str

    def __str__(self) -> str:
        return f"{self.layer}/{self.tagset}"


class _WordTypes:
    """The word type of each occurrence."""

    def __init__(self, folder: Folder, occurrences: Result) -> None:
        vocabulary = folder.get_table(occurrences.tables["vocabulary"])["word"].combine_chunks()
        words = folder.get_table(occurrences.tables["tokens"], ["word"])["word"]
        self.spellings: list[str] = vocabulary.to_pylist()
        # This has each occurrence's index in `spellings`.
        self.of_occurrence: np.ndarray = pc.index_in(words, vocabulary).to_numpy()


def align(context: RunContext, occurrences: Result, concepts: dict[int, Result], tags: dict[str, Result]) -> None:
    """Align each layer's concepts with each of the pass's tag sets. `tags` has all of those but the n-grams."""

    def slot_of(pair: _Pair) -> Slot:
        clustering = concepts[pair.layer].digest
        if pair.tagset == NGRAM:
            # N-grams come from the concepts' own words, and form no unions.
            return context.slot(ALIGNMENT, concepts=clustering, tags=NGRAM, union=None)
        return context.slot(ALIGNMENT, concepts=clustering, tags=tags[pair.tagset].digest)

    def make(unfinished: dict[_Pair, Slot]) -> list[Result]:
        engine = context.engine
        results = []
        with context.reporter.task("Aligning", len(unfinished), "pairs of layer and tag set") as advance:
            for layer, layer_concepts in concepts.items():
                slots = {pair.tagset: slot for pair, slot in unfinished.items() if pair.layer == layer}
                if slots:
                    graphs = _layer_graphs(context, occurrences, layer_concepts, tags, slots)
                    results += engine.compute(graphs, advance)
        return results

    tagsets = context.state.resolved.tagsets or {}
    pairs = [_Pair(layer, tagset) for layer in concepts for tagset in tagsets]
    context.results(ALIGNMENT.name, {pair: slot_of(pair) for pair in pairs}, make)


def _layer_graphs(
    context: RunContext, occurrences: Result, concepts: Result, tags: dict[str, Result], slots: dict[str, Slot]
) -> list[_Delayed]:
    """Build the tasks that publish one layer's alignment with each tag set in `slots`."""
    folder = context.folder
    rule = context.settings.model_dump(include={"threshold", "min_types", "seed"})
    words = _task(partial(_WordTypes, folder, occurrences))
    members = _task(partial(_read_concepts, folder, concepts, rule), words)
    graphs = []
    for name, slot in slots.items():
        if name == NGRAM:
            alignment = _task(_align_ngrams, members, words)
        else:
            alignment = _tag_graph(folder, members, tags[name], context.settings.union)
        graphs.append(_task(partial(_publish, slot), alignment))
    return graphs


def _task(function: Callable[..., Any], *inputs: _Delayed) -> _Delayed:
    """Make a Dask task. Constants travel inside `function`, a partial, where Dask doesn't search them for tasks."""
    import dask

    return dask.delayed(function, pure=False)(*inputs)


def _tag_graph(folder: Folder, concepts: _Delayed, tags: Result, union: int) -> _Delayed:
    """Build the tasks that count a tag set's shards, add up the counts, and align the concepts by them."""
    names = _task(partial(_read_tag_names, folder, tags.tables["combinations"]))
    counts = [_task(partial(_count_shard, folder, part.file), concepts, names) for part in tags.parts]
    while len(counts) > 1:
        counts = [_task(Counts.total, *counts[first : first + _FAN_IN]) for first in range(0, len(counts), _FAN_IN)]
    return _task(partial(align_tags, union=union), concepts, counts[0], names)


def _read_concepts(folder: Folder, result: Result, rule: dict[str, Any], words: _WordTypes) -> Concepts:
    assignment = folder.get_table(result.tables["concepts"], ["concept"])["concept"].to_numpy()
    return Concepts.of(assignment, words.of_occurrence, **rule)


def _read_tag_names(folder: Folder, file: StoredFile) -> list[str]:
    return folder.get_table(file)["tags"].to_pylist()


def _count_shard(folder: Folder, file: StoredFile, concepts: Concepts, names: list[str]) -> Counts:
    return count_tags(concepts.rounds, len(concepts.sizes), folder.get_table(file), names)


def _align_ngrams(concepts: Concepts, words: _WordTypes) -> Alignment:
    return align_ngrams(concepts, words.of_occurrence, words.spellings, bigram_index(words.spellings))


def _publish(slot: Slot, alignment: Alignment) -> Result:
    tables = {"pairs": alignment.pairs, "shuffled": alignment.shuffled}
    if alignment.unions is not None:
        tables["unions"] = alignment.unions
    return slot.publish(tables=tables, info=alignment.figures)
