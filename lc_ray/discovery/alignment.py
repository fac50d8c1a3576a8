"""Stage `alignment`: one result for each layer and tag set, computed as a Dask graph.

Each tag set is read once, a shard to a task, into one small number for each occurrence. Then a task aligns one layer,
or one of its shuffles, with all the tag sets. No task holds more than a few bytes for an occurrence and a tag set.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow.compute as pc

from lc_ray.align import conceptx
from lc_ray.align.alignment import Alignment, Found, align_tags, in_groups
from lc_ray.align.counts import (
    SHUFFLES,
    ShuffleStart,
    Tagged,
    combination_numbers,
    in_fewest_bytes,
    shuffle_starts,
    shuffled,
)
from lc_ray.align.ngrams import align_ngrams, with_bigrams
from lc_ray.align.sentence_shuffles import with_sentences_shuffled
from lc_ray.discovery.context import RunContext
from lc_ray.run.records import Part, Result, Slot
from lc_ray.run.stage import Stage
from lc_ray.store.folder import Folder, StoredFile
from lc_ray.tags.catalogue import BUILT_IN, LEXICONS, NGRAM

ALIGNMENT = Stage("alignment", version=1)
CONCEPTX = "conceptx"
# A table of the occurrences is read in batches of at least this many rows.
_LEAST_BATCH = 2**18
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
    """The word type of each occurrence, as its index in `spellings`."""

    def __init__(self, folder: Folder, occurrences: Result) -> None:
        self.spellings = folder.get_table(occurrences.tables["vocabulary"])["word"].combine_chunks()
        # Each look-up hashes the whole vocabulary first, so a batch is no shorter than that.
        batches = folder.get_batches(occurrences.tables["tokens"], ["word"], max(_LEAST_BATCH, len(self.spellings)))
        numbers = (pc.index_in(batch["word"], self.spellings).to_numpy() for batch in batches)
        self.of_occurrence = np.concatenate([in_fewest_bytes(batch, len(self.spellings)) for batch in numbers])


@dataclass(frozen=True)
class _Rule:
    """The settings that decide what aligns."""

    threshold: float
    min_types: int
    union: int
    without_unions: list[str]
    sentence_tagsets: list[str]  # those whose chance level comes from shuffling sentences
    lexicons: list[str]  # those that leave their untagged occurrences out of a concept's size


def align(context: RunContext, occurrences: Result, concepts: dict[int, Result], tags: dict[str, Result]) -> None:
    """Align each layer's concepts with each of the pass's tag sets. `tags` has all of those but the n-grams."""

    def slot_of(pair: _Pair) -> Slot:
        clustering = concepts[pair.layer].digest
        if pair.tagset == NGRAM:
            # N-grams come from the concepts' own words, and form no unions.
            return context.slot(ALIGNMENT, concepts=clustering, tags=NGRAM, union=None)
        if pair.tagset in context.state.resolved.without_unions:
            return context.slot(ALIGNMENT, concepts=clustering, tags=tags[pair.tagset].digest, union=None)
        return context.slot(ALIGNMENT, concepts=clustering, tags=tags[pair.tagset].digest)

    def make(unfinished: dict[_Pair, Slot]) -> list[Result]:
        engine = context.engine
        with context.reporter.task("Aligning", len(unfinished), "pairs of layer and tag set") as advance:
            return engine.compute(_graphs(context, occurrences, concepts, tags, unfinished), advance)

    tagsets = context.state.resolved.tagsets or {}
    pairs = [_Pair(layer, tagset) for layer in concepts for tagset in tagsets]
    context.results(ALIGNMENT.name, {pair: slot_of(pair) for pair in pairs}, make)


def _graphs(
    context: RunContext,
    occurrences: Result,
    concepts: dict[int, Result],
    tags: dict[str, Result],
    slots: dict[_Pair, Slot],
) -> list[_Delayed]:
    """Build the tasks that publish the alignment of each pair in `slots`."""
    folder = context.folder
    settings = context.settings
    rule = _rule_of(context)
    firsts = _task(partial(_read_sentence_starts, folder, occurrences)) if rule.sentence_tagsets else None
    words = _task(partial(_WordTypes, folder, occurrences))
    starts = _task(partial(shuffle_starts, occurrences.tables["tokens"].rows, settings.seed))
    tagged = {}
    for name in {pair.tagset for pair in slots}:
        if name == NGRAM:
            tagged[name] = _task(_tag_with_bigrams, words)
        elif settings.rules == CONCEPTX and _tag_rule(context, name) == "casing":
            tagged[name] = _task(_tag_with_conceptx_casing, words)
        else:
            tagged[name] = _tag_graph(folder, tags[name])
    rounds = {}
    for layer in {pair.layer for pair in slots}:
        names = [pair.tagset for pair in slots if pair.layer == layer]
        assignment = _task(partial(_read_concepts, folder, concepts[layer]))
        inputs = [assignment, starts, firsts, words, *(tagged[name] for name in names)]
        rounds[layer] = [_task(partial(_align_round, rule, names, number), *inputs) for number in range(1 + SHUFFLES)]
    tag_counts = {name: _task(_count_tags, graph) for name, graph in tagged.items()}
    return [
        _task(partial(_publish, slot, pair.tagset), tag_counts[pair.tagset], *rounds[pair.layer])
        for pair, slot in slots.items()
    ]


def _rule_of(context: RunContext) -> _Rule:
    settings = context.settings
    resolved = context.state.resolved
    threshold = settings.threshold
    lexicons = []
    if settings.rules == CONCEPTX:
        threshold = conceptx.just_above(threshold)
        lexicons = [name for name in resolved.tagsets or {} if _tag_rule(context, name) in ("wordnet", *LEXICONS)]
    return _Rule(
        threshold, settings.min_types, settings.union, resolved.without_unions, resolved.sentence_tagsets, lexicons
    )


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


def _read_concepts(folder: Folder, result: Result) -> np.ndarray:
    batches = folder.get_batches(result.tables["concepts"], ["concept"], _LEAST_BATCH)
    numbers = (batch["concept"].to_numpy() for batch in batches)
    return np.concatenate([in_fewest_bytes(batch, int(batch.max())) for batch in numbers])


def _read_sentence_starts(folder: Folder, occurrences: Result) -> np.ndarray:
    """Mark each occurrence that is the first of its sentence."""
    marks = []
    last_id = -1
    for batch in folder.get_batches(occurrences.tables["tokens"], ["sentence_id"], _LEAST_BATCH):
        sentence_id = batch["sentence_id"].to_numpy()
        marks.append(np.diff(sentence_id, prepend=last_id) != 0)
        last_id = sentence_id[-1]
    return np.concatenate(marks)


def _read_tag_names(folder: Folder, file: StoredFile) -> list[str]:
    return folder.get_table(file)["tags"].to_pylist()


def _read_shard(folder: Folder, part: Part, names: list[str]) -> np.ndarray:
    return combination_numbers(folder.get_table(part.file), part.start, part.stop, names)


def _join_shards(names: list[str], *shards: np.ndarray) -> Tagged:
    return Tagged.of(np.concatenate(shards), names)


def _tag_with_bigrams(words: _WordTypes) -> Tagged:
    return with_bigrams(words.of_occurrence, words.spellings)


def _tag_with_conceptx_casing(words: _WordTypes) -> Tagged:
    return conceptx.with_casing(words.of_occurrence, words.spellings)


def _count_tags(tagged: Tagged) -> int:
    return len(tagged.names)


def _align_round(
    rule: _Rule,
    names: list[str],
    number: int,
    assignment: np.ndarray,
    starts: list[ShuffleStart],
    begins_sentence: np.ndarray,
    words: _WordTypes,
    *tagsets: Tagged,
) -> dict[str, Found]:
    """Align one round with the tag sets of these names. Round 0 is the true clustering."""
    by_name = dict(zip(names, tagsets, strict=True))
    if not number:
        return _align_all(rule, assignment, words, by_name)
    start = starts[number - 1]
    of_sentences = {}
    for name in set(names) & set(rule.sentence_tagsets):
        of_sentences[name] = with_sentences_shuffled(by_name.pop(name), begins_sentence, start)
    found = _align_all(rule, assignment, words, of_sentences)
    return found | _align_all(rule, shuffled(assignment, start), words, by_name)


def _align_all(rule: _Rule, assignment: np.ndarray, words: _WordTypes, tagsets: dict[str, Tagged]) -> dict[str, Found]:
    """Align some concepts with each of these tag sets."""
    if not tagsets:
        return {}
    found: dict[str, list[Found]] = {name: [] for name in tagsets}
    for group in in_groups(assignment, words.of_occurrence, rule.threshold, rule.min_types):
        for name, tagged in tagsets.items():
            if name == NGRAM:
                found[name].append(align_ngrams(group, tagged, words.spellings))
            else:
                union = 1 if name in rule.without_unions else rule.union
                counted = conceptx.among_tagged(group, tagged) if name in rule.lexicons else group
                found[name].append(align_tags(counted, tagged, union))
    return {name: Found.joined(groups) for name, groups in found.items()}


def _publish(slot: Slot, tagset: str, tag_count: int, *rounds: dict[str, Found]) -> Result:
    true, *shuffles = (found[tagset] for found in rounds)
    alignment = Alignment.of(true, shuffles, None if tagset == NGRAM else tag_count)
    tables = {"pairs": alignment.pairs, "shuffled": alignment.shuffled}
    if alignment.unions is not None:
        tables["unions"] = alignment.unions
    return slot.publish(tables=tables, info=alignment.figures)
