"""Stage `alignment`: one result for each layer and tag set, computed as a Dask graph.

Each tag set is read once, a shard to a task, into one small number for each occurrence. Then one task for each layer
finds what truly aligns, and other tasks each count a few shuffles in all the layers.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np

from lc_ray.align import conceptx
from lc_ray.align.alignment import Alignment, Concepts, Found, align_tags, outcomes
from lc_ray.align.counts import Tagged, combination_numbers, in_fewest_bytes
from lc_ray.align.ngrams import align_ngrams, with_bigrams
from lc_ray.align.shuffles import Shuffler, units_to_move
from lc_ray.discovery.context import RunContext
from lc_ray.run.catalogue import ALIGNMENT
from lc_ray.run.records import Part, Result, Slot
from lc_ray.run.shuffling import Shuffling, WordTypes
from lc_ray.store.folder import Folder, StoredFile
from lc_ray.tags.catalogue import BUILT_IN, LEXICONS
from lc_ray.tags.tag_set import NGRAM

CONCEPTX = "conceptx"
_ROWS_A_BATCH = 2**18
# A task counts as many shuffles at once as have about so many occurrences together.
_OCCURRENCES_A_TASK = 2**19
# A value that Dask has yet to compute.
_Delayed = Any


@dataclass(frozen=True)
class _Pair:
    """What one result is about. The manifest names it as "12/pos"."""

    layer: int
    tagset: str

    def __str__(self) -> str:
        return f"{self.layer}/{self.tagset}"


@dataclass(frozen=True)
class _Layer:
    """Each occurrence's concept, and whether each concept has enough word types to count."""

    assignment: np.ndarray
    varied: np.ndarray


@dataclass(frozen=True)
class _TagSet:
    """A tag set's tags, and the kinds of unit that it is shuffled by."""

    tagged: Tagged
    units: list[str]


@dataclass(frozen=True)
class _Rule:
    """The settings that decide what aligns."""

    threshold: float
    union: int
    without_unions: list[str]
    lexicons: list[str]  # the tag sets that leave their untagged occurrences out of a concept's size

    def concepts(self, layer: _Layer) -> Concepts:
        """Gather a layer's concepts."""
        return Concepts.of(layer.assignment, layer.varied, self.threshold)

    def counted(self, concepts: Concepts, tagset: str, tagged: Tagged) -> Concepts:
        """Give concepts the sizes that they have for this tag set."""
        return conceptx.among_tagged(concepts, tagged) if tagset in self.lexicons else concepts

    def largest_union(self, tagset: str) -> int:
        """Say how many of a tag set's tags may explain a concept together."""
        return 1 if tagset in self.without_unions else self.union


# For each pair, and each kind of unit that its tags are shuffled by, the `outcomes` as (shuffles, concepts).
_Outcomes = dict[_Pair, dict[str, np.ndarray]]


def align(context: RunContext, shuffling: Shuffling, concepts: dict[int, Result], tags: dict[str, Result]) -> None:
    """Align each layer's concepts with each of the pass's tag sets. `tags` has all of those but the n-grams."""

    def slot_of(pair: _Pair) -> Slot:
        inputs = shuffling.key_inputs | {"concepts": concepts[pair.layer].digest}
        if pair.tagset == NGRAM:
            # N-grams come from the concepts' own words, and form no unions.
            return context.slot(ALIGNMENT, **inputs, tags=NGRAM, union=None)
        if pair.tagset in context.state.resolved.without_unions:
            return context.slot(ALIGNMENT, **inputs, tags=tags[pair.tagset].digest, union=None)
        return context.slot(ALIGNMENT, **inputs, tags=tags[pair.tagset].digest)

    def make(unfinished: dict[_Pair, Slot]) -> list[Result]:
        engine = context.engine
        publishing, counting = _graphs(context, shuffling, concepts, tags, unfinished)
        with context.reporter.task("Aligning", len(publishing) + len(counting), "steps") as advance:
            return engine.compute([*publishing, *counting], advance)[: len(publishing)]

    tagsets = context.state.resolved.tagsets or {}
    pairs = [_Pair(layer, tagset) for layer in concepts for tagset in tagsets]
    context.results(ALIGNMENT.name, {pair: slot_of(pair) for pair in pairs}, make)


def _graphs(
    context: RunContext,
    shuffling: Shuffling,
    concepts: dict[int, Result],
    tags: dict[str, Result],
    slots: dict[_Pair, Slot],
) -> tuple[list[_Delayed], list[_Delayed]]:
    """Build the tasks that publish the alignment of each pair in `slots`, and those that count its shuffles."""
    folder = context.folder
    settings = context.settings
    rule = _rule_of(context)
    words = _task(shuffling.read_words)
    shufflers = _task(shuffling.read_shufflers, words)
    tagsets = {}
    for name in {pair.tagset for pair in slots}:
        if name == NGRAM:
            tagged = _task(_tag_with_bigrams, words)
        elif settings.rules == CONCEPTX and _tag_rule(context, name) == "casing":
            tagged = _task(_tag_with_conceptx_casing, words)
        else:
            tagged = _tag_graph(folder, tags[name])
        tagsets[name] = _task(_with_units, tagged, shufflers)
    layers = {}
    true = {}
    for layer in {pair.layer for pair in slots}:
        layers[layer] = _task(partial(_read_layer, folder, concepts[layer], settings.min_types))
        names = [pair.tagset for pair in slots if pair.layer == layer]
        true[layer] = _task(partial(_align_layer, rule, names), layers[layer], words, *map(tagsets.get, names))

    count_shuffles = partial(_count_shuffles, rule, list(slots), list(layers), list(tagsets))
    step = max(1, _OCCURRENCES_A_TASK // shuffling.occurrences.tables["tokens"].rows)
    batches = [range(shuffling.count)[first : first + step] for first in range(0, shuffling.count, step)]
    inputs = [shufflers, *layers.values(), *tagsets.values()]
    counting = [_task(partial(count_shuffles, numbers), *inputs) for numbers in batches]
    publishing = [
        _task(partial(_publish, slot, pair), tagsets[pair.tagset], true[pair.layer], *counting)
        for pair, slot in slots.items()
    ]
    return publishing, counting


def _rule_of(context: RunContext) -> _Rule:
    settings = context.settings
    resolved = context.state.resolved
    threshold = settings.threshold
    lexicons = []
    if settings.rules == CONCEPTX:
        threshold = conceptx.just_above(threshold)
        lexicons = [name for name in resolved.tagsets or {} if _tag_rule(context, name) in ("wordnet", *LEXICONS)]
    return _Rule(threshold, settings.union, [NGRAM, *resolved.without_unions], lexicons)


def _tag_rule(context: RunContext, tagset: str) -> str | None:
    """Name the rule that made a tag set, if it is a built-in one or comes from a file or a tagger."""
    resolved = context.state.resolved
    known = resolved.sources.get(tagset) or BUILT_IN.get(tagset)
    # A column of the corpus may have taken a built-in tag set's name.
    is_the_same = known is not None and known.description == (resolved.tagsets or {}).get(tagset)
    return known.rule if known and is_the_same else None


def _task(function: Callable[..., Any], *inputs: _Delayed) -> _Delayed:
    """Make a Dask task. Constants travel inside `function`, a partial, where Dask doesn't search them for tasks."""
    import dask

    return dask.delayed(function, pure=False)(*inputs)


def _tag_graph(folder: Folder, tags: Result) -> _Delayed:
    """Build the tasks that read a tag set's shards, and join them as a `Tagged`."""
    names = _task(partial(_read_tag_names, folder, tags.tables["combinations"]))
    shards = [_task(partial(_read_shard, folder, part), names) for part in tags.parts]
    return _task(_join_shards, names, *shards)


def _read_layer(folder: Folder, concepts: Result, min_types: int) -> _Layer:
    types = folder.get_table(concepts.tables["about"], ["types"])["types"].to_numpy()
    batches = folder.get_batches(concepts.tables["concepts"], ["concept"], _ROWS_A_BATCH)
    assignment = np.concatenate([in_fewest_bytes(batch["concept"].to_numpy(), len(types)) for batch in batches])
    return _Layer(assignment, types >= min_types)


def _read_tag_names(folder: Folder, file: StoredFile) -> list[str]:
    return folder.get_table(file)["tags"].to_pylist()


def _read_shard(folder: Folder, part: Part, names: list[str]) -> np.ndarray:
    return combination_numbers(folder.get_table(part.file), part.start, part.stop, names)


def _join_shards(names: list[str], *shards: np.ndarray) -> Tagged:
    return Tagged.of(np.concatenate(shards), names)


def _tag_with_bigrams(words: WordTypes) -> Tagged:
    return with_bigrams(words.of_occurrence, words.spellings)


def _tag_with_conceptx_casing(words: WordTypes) -> Tagged:
    return conceptx.with_casing(words.of_occurrence, words.spellings)


def _with_units(tagged: Tagged, shufflers: dict[str, Shuffler]) -> _TagSet:
    return _TagSet(tagged, list(units_to_move(shufflers, tagged)))


def _align_layer(rule: _Rule, names: list[str], layer: _Layer, words: WordTypes, *tagsets: _TagSet) -> dict[str, Found]:
    """Find what truly aligns in one layer, for the tag sets of these names."""
    concepts = rule.concepts(layer)
    found = {}
    for name, tagset in zip(names, tagsets, strict=True):
        if name == NGRAM:
            found[name] = align_ngrams(concepts, tagset.tagged, words.spellings)
        else:
            counted = rule.counted(concepts, name, tagset.tagged)
            found[name] = align_tags(counted, tagset.tagged, rule.largest_union(name))
    return found


def _count_shuffles(
    rule: _Rule,
    pairs: list[_Pair],
    layer_numbers: list[int],
    names: list[str],
    numbers: range,
    shufflers: dict[str, Shuffler],
    *inputs: Any,
) -> _Outcomes:
    """Count the shuffles with these `numbers`. `inputs` are the layers of `layer_numbers`, and then the tag sets."""
    layers: dict[int, _Layer] = dict(zip(layer_numbers, inputs[: len(layer_numbers)], strict=True))
    tagsets: dict[str, _TagSet] = dict(zip(names, inputs[len(layer_numbers) :], strict=True))
    found: _Outcomes = {pair: {} for pair in pairs}
    for unit, shuffler in shufflers.items():
        moving = [pair for pair in pairs if unit in tagsets[pair.tagset].units]
        if not moving:
            continue
        donors = np.stack([shuffler.donors(number) for number in numbers])
        for layer, of_layer in groupby(moving, attrgetter("layer")):
            concepts = rule.concepts(layers[layer]).in_shuffles(donors)
            for pair in of_layer:
                tagged = tagsets[pair.tagset].tagged
                counted = rule.counted(concepts, pair.tagset, tagged)
                found[pair][unit] = outcomes(counted, tagged, rule.largest_union(pair.tagset)).reshape(len(donors), -1)
    return found


def _publish(slot: Slot, pair: _Pair, tagset: _TagSet, true: dict[str, Found], *batches: _Outcomes) -> Result:
    shuffles = {unit: np.concatenate([batch[pair][unit] for batch in batches]) for unit in tagset.units}
    present = None if pair.tagset == NGRAM else len(tagset.tagged.names)
    alignment = Alignment.of(true[pair.tagset], shuffles, present)
    tables = {"pairs": alignment.pairs, "shuffled": alignment.shuffled}
    if alignment.unions is not None:
        tables["unions"] = alignment.unions
    return slot.publish(tables=tables, info=alignment.figures)
