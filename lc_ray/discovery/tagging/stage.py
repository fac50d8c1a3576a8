"""Stage `tags`: one result a tag set, for the chosen occurrences only."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.align.counts import combinations
from lc_ray.discovery.tagging.choosing import labels_of, lacking_data, lexicon_of, tagger_of
from lc_ray.discovery.tagging.from_label_files import tag_from_file
from lc_ray.run.records import Result, Slot
from lc_ray.stages import shards
from lc_ray.stages.context import Context
from lc_ray.stages.model import Model
from lc_ray.tags import tagging
from lc_ray.tags.catalogue import LEXICONS, NGRAM, SETUP_COMMAND, TagSet
from lc_ray.tags.lexicon import Lexicon

VERSION = 1
_SHARD_SENTENCES = 4096


class Tagging:
    """The stage in three steps, since parts of it belong before extraction."""

    def __init__(
        self, context: Context, tagsets: list[TagSet], sentences: Result, occurrences: Result, dtype: str
    ) -> None:
        self._context, self._sentences, self._occurrences, self._dtype = context, sentences, occurrences, dtype
        self._slots = {tagset.name: self._slot(tagset) for tagset in tagsets if tagset.name != NGRAM}
        unfinished = [t for t in tagsets if t.name != NGRAM and not self._slots[t.name].finished()]
        if left_out := lacking_data(context, unfinished):
            context.note(
                f"Tag sets left out for want of NLTK's data: {', '.join(left_out)}. "
                f"Run `{SETUP_COMMAND}`, then this command again."
            )
        self._slots = {name: slot for name, slot in self._slots.items() if name not in left_out}
        self._todo = {tagset.name: tagset for tagset in unfinished if tagset.name not in left_out}
        described = {tagset.name: tagset.description for tagset in tagsets if tagset.name not in left_out}
        context.state.resolved |= {"tagsets": described, "tagsets_left_out": left_out}
        self._lexicons = {tagset.name: lexicon_of(tagset) for tagset in self._with_rule(*LEXICONS)}
        self._taggers = {tagset.name: tagger_of(context, tagset) for tagset in self._with_rule("tagger")}

    def read_label_files(self, corpus: list[Result]) -> None:
        """Before extraction: this is where a file that doesn't match the corpus shows."""
        for tagset in self._with_rule("labels"):
            slot = self._slots[tagset.name]
            tag_from_file(slot, tagset, labels_of(tagset), corpus, self._sentences, self._occurrences)

    def layers_wanted(self, model: Model) -> list[int]:
        """Heads on the run's own model read vectors from its extraction, and so cost no pass of their own."""
        own = (model.spec.revision, self._context.settings.pooling)
        return sorted(
            {n for tagger in self._taggers.values() if tagger.head and tagger.shares == own for n in tagger.layers}
        )

    def finish(self, model: Model, vectors: dict[int, Result]) -> dict[str, Result]:
        context = self._context

        def make(todo: dict[str, Slot]) -> list[Result]:
            self._by_rule({n: s for n, s in todo.items() if self._todo[n].rule in tagging.RULES})
            if self._taggers:
                from lc_ray.discovery.tagging.from_taggers import predict

                stored = {(model.spec.revision, str(context.settings.pooling)): vectors}
                predict(
                    context, self._taggers, self._todo, todo, self._sentences, self._occurrences, self._dtype, stored
                )
            return [_publish(slot, self._occurrences.info["occurrences"]) for slot in todo.values()]

        results = context.results("tags", self._slots, make)
        for name, result in results.items():
            if erased := result.info.get("erased"):
                context.note(f"The tokenizer of the tagger {name} erases {erased:,} occurrence(s), which have no tag.")
            if not result.tables["combinations"].rows:
                context.note(f"No occurrence has a tag from the tag set {name}.")
        return results

    def _by_rule(self, slots: dict[str, Slot]) -> None:
        context = self._context
        if jobs := shards.plan(
            slots, self._sentences, *shards.places(context.folder, self._occurrences), _SHARD_SENTENCES
        ):
            finished = context.engine.map(partial(_tag, self._todo, self._lexicons), jobs)
            with context.reporter.task("Tagging", sum(len(job.sentence_ids) for job in jobs), "sentences") as advance:
                for count in finished:
                    advance(count)

    def _with_rule(self, *rules: str) -> Iterator[TagSet]:
        return (tagset for tagset in self._todo.values() if tagset.rule in rules)

    def _slot(self, tagset: TagSet) -> Slot:
        inputs = {
            "occurrences": self._occurrences.digest,
            "name": tagset.name,
            "rule": tagset.rule,
            "affixes": tagset.affixes,
            "content": tagset.content,
            "coarse": tagset.coarse or None,
            "dtype": self._dtype if tagset.rule == "tagger" else None,
        }
        return Slot.keyed(self._context.folder, "tags", VERSION, **inputs)


def _tag(tagsets: dict[str, TagSet], lexicons: dict[str, Lexicon], job: shards.Job[str]) -> int:
    folder = next(iter(job.slots.values())).folder
    shard = tagging.OccurrenceBatch(job.sentences(folder.get_table), job.sentence, job.position, lexicons)
    for name, slot in job.slots.items():
        slot.add_part(job.start, job.stop, tagging.tag(shard, tagsets[name], job.start))
    return len(job.sentence_ids)


def _publish(slot: Slot, total: int) -> Result:
    parts = shards.whole_parts(slot, total)
    seen = {tags for part in parts for tags in pc.unique(combinations(slot.folder.get_table(part.file))[1]).to_pylist()}
    table = pa.table({"tags": pa.array(sorted(seen), pa.string())})
    erased = sum(part.info.get("erased", 0) for part in parts)
    return slot.publish(parts=parts, tables={"combinations": table}, info={"erased": erased})
