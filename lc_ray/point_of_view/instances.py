"""Stage `instances`: each occurrence of a target, in its own copy of its sentence."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.corpus import tweets
from lc_ray.corpus.readers import WORDS
from lc_ray.corpus.sample import occurrence_hashes, percentiles, text_hashes
from lc_ray.corpus.select import first_of_each
from lc_ray.errors import InputError
from lc_ray.point_of_view.context import StudyContext
from lc_ray.point_of_view.masks import Mask, Sentence
from lc_ray.point_of_view.settings import PovSettings
from lc_ray.point_of_view.study import SPLITS
from lc_ray.run.records import Part, Result, Slot, digest
from lc_ray.run.stage import Stage
from lc_ray.run.tables import read_table
from lc_ray.stages.model import Model

INSTANCES = Stage("instances", version=1)
FEWEST = 30
_WORTH_PROCESSES = 20_000  # sentences or instances for NLTK's tagger
_STAND_IN = "mask"  # for the tagger, which would otherwise pass the target on through its neighbours' tags
_FOUND = pa.schema(
    dict.fromkeys(("sentence_id", "position", "stop", "first", "last", "mask"), pa.int64())
    | {"hash": pa.uint64(), "word": pa.string()}
)
_NOTES = {
    "widened": "{:,} match(es) began or ended inside a word, and were widened to whole words.",
    "overlapping": "{:,} match(es) overlap one of an earlier --mask, and were left out.",
    "later": "{:,} match(es) are not the first in their tweet, and were left out.",
    "short": f"{{:,}} target(s) stand in a sentence of under {tweets.FEWEST_WORDS} words, and were left out.",
    "erased": "The tokenizer erases {:,} target(s), which were left out.",
    "balanced": "--balance left out {:,} instance(s).",
}


@dataclass(frozen=True)
class InstanceRules:
    masks: list[Mask]
    tweets: bool
    tags: str | None  # a column, `nltk`, or nothing
    seed: int


def make_instances(
    context: StudyContext, sentences: Result, recipe: InstanceRules, settings: PovSettings, model: Model
) -> Result:
    """Its parts stand in for a run's sentences, and its table `tokens` for the occurrences."""
    inputs = {
        "model": model.spec.revision if settings.unmasked else None,
        **asdict(recipe),
    }
    slot = context.slot(INSTANCES, sentences=sentences.path, **inputs)

    def make() -> Result:
        engine, total = context.engine, sentences.info["sentences"]
        own_process = "memory" not in context.folder.fs.protocol
        tagging = any(mask.kind == "pos" for mask in recipe.masks) and total >= _WORTH_PROCESSES and own_process
        found, counts = [], Counter[str]()
        with context.reporter.task("Finding targets", total, "sentences") as advance:
            blocks = (engine.feed if tagging else engine.map)(partial(_find, slot, recipe), sentences.parts)
            for part, (table, own) in zip(sentences.parts, blocks, strict=True):
                found.append(table)
                counts += own
                advance(part.file.rows)
        chosen = _choose(pa.concat_tables(found), recipe.masks, settings, model, counts)
        edges = np.searchsorted(chosen["sentence_id"].to_numpy(), [*(part.start for part in sentences.parts), total])
        jobs = [
            (part, int(a), chosen.take(np.arange(a, b)))
            for part, a, b in zip(sentences.parts, edges, edges[1:], strict=False)
            if a < b
        ]
        tagging = recipe.tags == "nltk" and len(chosen) >= _WORTH_PROCESSES and own_process
        parts = []
        with context.reporter.task("Masking", len(chosen), "instances") as advance:
            for part in (engine.feed if tagging else engine.map)(partial(_build, slot, recipe), jobs):
                parts.append(part)
                advance(part.file.rows)
        held = read_table(slot.folder, parts, ["position", "split"])
        if min(Counter(held["split"].to_pylist())[name] for name in SPLITS) < 2:
            raise InputError(
                f"The {len(held):,} instances come from too few sentences to split in three. Give more text."
            )
        by_mask = np.bincount(chosen["mask"].to_numpy(), minlength=len(recipe.masks)).tolist()
        info = {
            "instances": len(chosen),
            "occurrences": len(chosen),
            "by_mask": {mask.name: count for mask, count in zip(recipe.masks, by_mask, strict=True)},
            "counts": dict(counts),
        }
        # The vectors depend on the words alone, so tags and splits stay out of the digest.
        places = (chosen[name].to_numpy() for name in ("sentence_id", "position", "stop", "first", "last"))
        tokens = pa.table({"sentence_id": np.arange(len(held)), "position": held["position"]})
        return slot.publish(
            parts=parts, tables={"tokens": tokens}, info=info, content=digest(sentences.digest, *places)
        )

    result = context.result("instances", slot, make)
    for name, text in _NOTES.items():
        if count := result.info["counts"].get(name):
            context.note(text.format(count))
    return result


def _sentences(table: pa.Table, seed: int) -> Iterator[Sentence]:
    return map(Sentence, table.to_pylist(), text_hashes(table["text"], seed).tolist())


def _find(slot: Slot, recipe: InstanceRules, part: Part) -> tuple[pa.Table, Counter[str]]:
    rows, counts = [], Counter[str]()
    for sentence in _sentences(slot.folder.get_table(part.file), recipe.seed):
        spans: list[tuple[int, int, bool, int]] = []
        for number, mask in enumerate(recipe.masks):
            taken = {i for start, stop, *_ in spans for i in range(start, stop)}
            for start, stop, widened in mask.find(sentence):
                overlaps = not taken.isdisjoint(range(start, stop))
                counts["overlapping"] += overlaps
                spans += [] if overlaps else [(start, stop, widened, number)]
        kept, words = sorted(spans)[: 1 if recipe.tweets else None], sentence.words
        counts["later"] += len(spans) - len(kept)
        for start, stop, widened, number in kept:
            first, last = tweets.sentence_around(words, start, stop) if recipe.tweets else (0, len(words))
            if recipe.tweets and not tweets.long_enough(words[first:last]):
                counts["short"] += 1
                continue
            counts["widened"] += bool(widened)
            drawn = occurrence_hashes(np.array([sentence.hash], np.uint64), np.array([start]))[0]
            place = (sentence.row["sentence_id"], start, stop, first, last, number, drawn, " ".join(words[start:stop]))
            rows.append(dict(zip(_FOUND.names, place, strict=True)))
    return pa.Table.from_pylist(rows, _FOUND), counts


def _choose(found: pa.Table, masks: list[Mask], settings: PovSettings, model: Model, counts: Counter[str]) -> pa.Table:
    if settings.unmasked and len(found):
        from lc_ray.encode.pieces import Splitter

        readable = Splitter(model.source.tokenizer()).split(found["word"].to_pylist())[1] > 0
        found, counts["erased"] = found.filter(pa.array(readable)), int((~readable).sum())
    each = np.bincount(found["mask"].to_numpy(), minlength=len(masks))
    if not each.all():
        mask = masks[each.argmin()]
        hints = {"synset": " Senses come with SemCor and Raganato XML.", "pos": " Give a tag such as NN or NNP."}
        elsewhere = " outside the other targets" if counts["overlapping"] + counts["later"] else ""
        raise InputError(
            f"--mask {mask.name} never occurs in the corpus{elsewhere}. Check it.{hints.get(mask.kind, '')}"
        )
    if settings.balance:
        counts["balanced"] = len(found) - int(each.min()) * len(masks)
        found = first_of_each(found, int(each.min()), "mask").sort_by(
            [("sentence_id", "ascending"), ("position", "ascending")]
        )
    if len(found) < FEWEST:
        raise InputError(
            f"There are {len(found)} instance(s), and a study needs {FEWEST}. Give more text or more targets."
        )
    return found


def _build(slot: Slot, recipe: InstanceRules, job: tuple[Part, int, pa.Table]) -> Part:
    from lc_ray.tags.nltk_tags import part_of_speech

    (part, start, chosen), rows = job, []
    table = slot.folder.get_table(part.file).take(np.unique(chosen["sentence_id"].to_numpy()) - part.start)
    grouped = groupby(chosen.to_pylist(), lambda found: found["sentence_id"])
    for sentence, (_, own) in zip(_sentences(table, recipe.seed), grouped, strict=True):
        for found in own:
            before, after = slice(found["first"], found["position"]), slice(found["stop"], found["last"])
            at, words, places = found["position"] - found["first"], sentence.words, sentence.places
            tags: list | None = None
            if recipe.tags == "nltk":
                said = part_of_speech([*words[before], _STAND_IN, *words[after]])
                tags = [*said[:at], None, *said[at + 1 :]]
            elif recipe.tags:
                tags = [*sentence.row[recipe.tags][before], None, *sentence.row[recipe.tags][after]]
            begin, end = places[found["first"], 0], places[found["last"] - 1, 1]
            rows.append(
                {name: sentence.row[name] for name in ("source", "line")}
                | {
                    "mask": recipe.masks[found["mask"]].name,
                    "words": [*words[before], found["word"], *words[after]],
                    "position": at,
                    "offset": float((places[found["position"], 0] - begin) / max(end - begin, 1)),
                    "tags": tags,
                    "split": "".join(words[found["first"] : found["last"]]),
                }
            )
    kinds = (pa.string(), pa.int64(), pa.string(), WORDS, pa.int32(), pa.float32(), WORDS, pa.string())
    built = pa.Table.from_pylist(rows, pa.schema(zip(rows[0], kinds, strict=True)))
    # By the sentence's letters, so that its instances and its copies share a split.
    split = np.searchsorted([70, 85], percentiles(pc.utf8_lower(built["split"]), recipe.seed), "right")
    return slot.add_part(start, start + len(built), built.set_column(7, "split", pa.array(SPLITS).take(split)))
