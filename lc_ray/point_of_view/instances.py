"""Stage `instances`: each occurrence of a target, in its own copy of its sentence."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from lc_ray.corpus import tweets
from lc_ray.corpus.sample import first_copies
from lc_ray.corpus.select import first_of_each
from lc_ray.errors import InputError
from lc_ray.point_of_view.context import StudyContext
from lc_ray.point_of_view.findings import few_test_instances
from lc_ray.point_of_view.masks import Mask
from lc_ray.point_of_view.settings import PovSettings
from lc_ray.point_of_view.study import SPLITS, count_tested
from lc_ray.point_of_view.targets import BlockTargets, InstanceRules, find_targets, write_instances
from lc_ray.run.catalogue import INSTANCES, SENTENCES
from lc_ray.run.facts import InstanceFacts
from lc_ray.run.records import Part, Result, Slot, digest
from lc_ray.run.tables import read_table
from lc_ray.stages.model import Model

FEWEST = 30
_WORTH_PROCESSES = 20_000  # sentences or instances for NLTK's tagger

_NOTES = {
    "widened": "{:,} match(es) began or ended inside a word, and were widened to whole words.",
    "overlapping": "{:,} match(es) overlap one of an earlier --mask, and were left out.",
    "later": "{:,} match(es) are not the first in their tweet, and were left out.",
    "short": f"{{:,}} target(s) stand in a sentence of under {tweets.FEWEST_WORDS} words, and were left out.",
    "erased": "The tokenizer erases {:,} target(s), which were left out.",
    "repeated": "{:,} target(s) stand in a copy of an earlier sentence, and were left out.",
    "balanced": "--balance left out {:,} instance(s).",
}


def make_instances(
    context: StudyContext, sentences: Result, rules: InstanceRules, settings: PovSettings, model: Model
) -> Result:
    """Find the targets, and store an instance for each.

    To the stage that extracts vectors, the result's parts look like a run's sentences, and its table `tokens` like
    the occurrences.
    """
    # The model matters only where it reads the targets, since its tokenizer may erase some.
    revision = model.spec.revision if settings.unmasked else None
    slot = context.slot(INSTANCES, sentences=sentences.path, model=revision, **asdict(rules))

    def make() -> Result:
        found, counts = _find_all(context, slot, rules, sentences)
        chosen = _choose(found, rules.masks, settings, model, counts)
        parts = _write_all(context, slot, rules, sentences, chosen)
        written = read_table(slot.folder, parts, ["position", "split"])
        split_sizes = Counter(written["split"].to_pylist())
        if min(split_sizes[name] for name in SPLITS) < 2:
            raise InputError(
                f"The {len(written):,} instances come from too few sentences to split in three. Give more text."
            )
        by_mask = np.bincount(chosen["mask"].to_numpy(), minlength=len(rules.masks)).tolist()
        info = InstanceFacts(
            instances=len(chosen),
            occurrences=len(chosen),
            by_mask={mask.name: count for mask, count in zip(rules.masks, by_mask, strict=True)},
            counts=dict(counts),
        )
        # The vectors depend on the words alone, so tags and splits stay out of the digest.
        places = [chosen[name].to_numpy() for name in ("sentence_id", "position", "stop", "first", "last")]
        content = digest(sentences.digest, *places)
        tokens = pa.table({"sentence_id": np.arange(len(written)), "position": written["position"]})
        return slot.publish(parts=parts, tables={"tokens": tokens}, info=info, content=content)

    result = context.result("instances", slot, make)
    for name, text in _NOTES.items():
        count = INSTANCES.facts(result).counts.get(name)
        if count:
            context.note(text.format(count))
    warning = few_test_instances(count_tested(slot.folder, result))
    if warning:
        context.note(warning)
    return result


def _mapper(context: StudyContext, to_tag: int) -> Callable[..., Iterator[Any]]:
    """Choose threads or processes for work in which NLTK tags `to_tag` sentences. Its tagger holds Python's lock."""
    in_memory = "memory" in context.folder.fs.protocol  # no other process can see such a folder
    return context.engine.feed if to_tag >= _WORTH_PROCESSES and not in_memory else context.engine.map


def _find_all(
    context: StudyContext, slot: Slot, rules: InstanceRules, sentences: Result
) -> tuple[pa.Table, Counter[str]]:
    """Return every target of the corpus, and counts of the matches that were changed or left out."""
    total = SENTENCES.facts(sentences).sentences
    needs_tags = any(mask.kind == "pos" for mask in rules.masks)
    spread = _mapper(context, total if needs_tags else 0)
    tables = []
    counts: Counter[str] = Counter()
    with context.reporter.task("Finding targets", total, "sentences") as advance:
        found = spread(partial(find_targets, slot, rules), sentences.parts)
        for block, (table, block_counts) in zip(sentences.parts, found, strict=True):
            tables.append(table)
            counts += block_counts
            advance(block.file.rows)
    return pa.concat_tables(tables), counts


def _write_all(
    context: StudyContext, slot: Slot, rules: InstanceRules, sentences: Result, chosen: pa.Table
) -> list[Part]:
    """Store the chosen targets' instances, a part for each block of sentences that has any."""
    sentence_ids = chosen["sentence_id"].to_numpy()
    jobs = []
    for block in sentences.parts:
        start, stop = np.searchsorted(sentence_ids, [block.start, block.stop])
        if start < stop:
            jobs.append(BlockTargets(block, int(start), chosen.take(np.arange(start, stop))))
    spread = _mapper(context, len(chosen) if rules.tags == "nltk" else 0)
    parts = []
    with context.reporter.task("Masking", len(chosen), "instances") as advance:
        for part in spread(partial(write_instances, slot, rules), jobs):
            parts.append(part)
            advance(part.file.rows)
    return parts


def _choose(found: pa.Table, masks: list[Mask], settings: PovSettings, model: Model, counts: Counter[str]) -> pa.Table:
    """Drop repeated and erased targets, balance the masks if asked, and refuse too few. `counts` gets what is dropped.

    Copies would make clusters look tight, a few test sentences look like many, and every chance level too low.
    """
    copy, position, first, mask_number = (found[name].to_numpy() for name in ("copy", "position", "first", "mask"))
    is_first = first_copies(copy, position - first, mask_number)
    counts["repeated"] = int((~is_first).sum())
    found = found.filter(is_first)
    if settings.unmasked and len(found):
        from lc_ray.encode.pieces import Splitter

        _, piece_counts = Splitter(model.source.tokenizer()).split(found["word"].to_pylist())
        readable = piece_counts > 0
        found = found.filter(pa.array(readable))
        counts["erased"] = int((~readable).sum())
    by_mask = np.bincount(found["mask"].to_numpy(), minlength=len(masks))
    if not by_mask.all():
        mask = masks[by_mask.argmin()]
        hints = {"synset": " Senses come with SemCor and Raganato XML.", "pos": " Give a tag such as NN or NNP."}
        elsewhere = " outside the other targets" if counts["overlapping"] + counts["later"] else ""
        raise InputError(
            f"--mask {mask.name} never occurs in the corpus{elsewhere}. Check it.{hints.get(mask.kind, '')}"
        )
    if settings.balance:
        counts["balanced"] = len(found) - int(by_mask.min()) * len(masks)
        found = first_of_each(found, int(by_mask.min()), "mask").sort_by(
            [("sentence_id", "ascending"), ("position", "ascending")]
        )
    if len(found) < FEWEST:
        copies = f" without {counts['repeated']:,} copies" if counts["repeated"] else ""
        raise InputError(
            f"There are {len(found)} instance(s){copies}, and a study needs {FEWEST}. Give more text or more targets."
        )
    return found
