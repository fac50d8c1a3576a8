"""Finding the targets in a block of sentences, and making an instance of each. This is the workers' part."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lc_ray.corpus import tweets
from lc_ray.corpus.letter_case import all_loosely_lowered
from lc_ray.corpus.readers import WORDS
from lc_ray.corpus.sample import copy_hashes, occurrence_hashes, percentiles, text_hashes
from lc_ray.point_of_view.masks import Mask, Sentence, Span
from lc_ray.point_of_view.study import SPLITS
from lc_ray.run.records import Part, Slot

# The tagger reads this in the target's place. It would otherwise give the target away through its neighbours' tags.
_STAND_IN = "mask"
# The percentiles at which the training split and the eval split end.
_SPLIT_EDGES = [70, 85]
# A target is words position..stop-1 of its sentence, and its instance keeps words first..last-1.
_TARGETS = pa.schema(
    dict.fromkeys(("sentence_id", "position", "stop", "first", "last", "mask"), pa.int64())
    | {"hash": pa.uint64(), "word": pa.string()}
)
_INSTANCES = pa.schema(
    {
        "source": pa.string(),
        "line": pa.int64(),
        "mask": pa.string(),
        "words": WORDS,
        "position": pa.int32(),
        "offset": pa.float32(),
        "tags": WORDS,
    }
)


@dataclass(frozen=True)
class InstanceRules:
    """How instances are made. The fields' names are part of the stage's key."""

    masks: list[Mask]
    tweets: bool  # whether only a line's first target counts, with only the sentence around it
    tags: str | None  # a column, `nltk`, or nothing
    seed: int
    with_text: bool | None = None  # whether an instance keeps its text, for a model that is given it whole


class BlockTargets(NamedTuple):
    """The chosen targets of one block of sentences."""

    block: Part
    first_instance: int
    targets: pa.Table


def find_targets(slot: Slot, rules: InstanceRules, block: Part) -> tuple[pa.Table, Counter[str]]:
    """Return a row for each target in a block, and counts of the matches that were changed or left out.

    The column `copy` is the same for targets whose instances have the same words.
    """
    rows = []
    texts = []
    counts: Counter[str] = Counter()
    for sentence in _sentences(slot.folder.get_table(block.file), rules.seed):
        words = sentence.words
        matches = _matches(sentence, rules.masks, counts)
        kept = matches[:1] if rules.tweets else matches
        counts["later"] += len(matches) - len(kept)
        for span, mask_number in kept:
            first, last = tweets.sentence_around(words, span.start, span.stop) if rules.tweets else (0, len(words))
            if rules.tweets and not tweets.long_enough(words[first:last]):
                counts["short"] += 1
                continue
            counts["widened"] += bool(span.widened)
            rows.append(
                {
                    "sentence_id": sentence.row["sentence_id"],
                    "position": span.start,
                    "stop": span.stop,
                    "first": first,
                    "last": last,
                    "mask": mask_number,
                    "hash": occurrence_hashes(np.array([sentence.hash], np.uint64), np.array([span.start]))[0],
                    "word": " ".join(words[span.start : span.stop]),
                }
            )
            texts.append(" ".join(words[first:last]))
    table = pa.Table.from_pylist(rows, _TARGETS)
    return table.append_column("copy", [copy_hashes(pa.chunked_array([texts], pa.string()))]), counts


def write_instances(slot: Slot, rules: InstanceRules, job: BlockTargets) -> Part:
    """Store an instance for each of a block's chosen targets."""
    rows_with_targets = np.unique(job.targets["sentence_id"].to_numpy()) - job.block.start
    sentences = _sentences(slot.folder.get_table(job.block.file).take(rows_with_targets), rules.seed)
    by_sentence = groupby(job.targets.to_pylist(), lambda target: target["sentence_id"])
    rows = []
    letters = []
    for sentence, (_, targets) in zip(sentences, by_sentence, strict=True):
        for target in targets:
            rows.append(_instance(sentence, target, rules))
            letters.append("".join(sentence.words[target["first"] : target["last"]]))
    # The split goes by the sentence's letters, so that its instances and its copies all share one.
    ranks = percentiles(all_loosely_lowered(pa.chunked_array([letters], pa.string())), rules.seed)
    split = pa.array(SPLITS).take(np.searchsorted(_SPLIT_EDGES, ranks, "right"))
    schema = _INSTANCES.append(pa.field("text", pa.string())) if rules.with_text else _INSTANCES
    instances = pa.Table.from_pylist(rows, schema).append_column("split", split)
    return slot.add_part(job.first_instance, job.first_instance + len(instances), instances)


def _sentences(table: pa.Table, seed: int) -> Iterator[Sentence]:
    return map(Sentence, table.to_pylist(), text_hashes(table["text"], seed).tolist())


def _matches(sentence: Sentence, masks: list[Mask], counts: Counter[str]) -> list[tuple[Span, int]]:
    """List a sentence's matches from left to right, each with its mask's number. In an overlap the earlier mask
    wins.
    """
    matches: list[tuple[Span, int]] = []
    for number, mask in enumerate(masks):
        taken = {position for span, _ in matches for position in range(span.start, span.stop)}
        for span in mask.find(sentence):
            overlaps = not taken.isdisjoint(range(span.start, span.stop))
            counts["overlapping"] += overlaps
            if not overlaps:
                matches.append((span, number))
    return sorted(matches)


def _instance(sentence: Sentence, target: dict[str, Any], rules: InstanceRules) -> dict[str, Any]:
    """Make a copy of the sentence in which the target counts as one word."""
    from lc_ray.tags.nltk_tags import part_of_speech

    before = slice(target["first"], target["position"])
    after = slice(target["stop"], target["last"])
    position = target["position"] - target["first"]
    words = sentence.words
    tags: list[str | None] | None = None
    if rules.tags == "nltk":
        tags = list(part_of_speech([*words[before], _STAND_IN, *words[after]]))
        tags[position] = None
    elif rules.tags:
        column = sentence.row[rules.tags]
        tags = [*column[before], None, *column[after]]
    text_begins = sentence.places[target["first"], 0]
    text_ends = sentence.places[target["last"] - 1, 1]
    target_begins = sentence.places[target["position"], 0]
    return {
        "source": sentence.row["source"],
        "line": sentence.row["line"],
        "mask": rules.masks[target["mask"]].name,
        "words": [*words[before], target["word"], *words[after]],
        "position": position,
        "offset": float((target_begins - text_begins) / max(text_ends - text_begins, 1)),
        "tags": tags,
        "text": sentence.text[text_begins:text_ends],
    }
