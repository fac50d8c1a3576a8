"""Stage `tags`: one result for each tag set, for the chosen occurrences only."""

from collections import Counter
from dataclasses import astuple
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.align.counts import combinations
from lc_ray.corpus.letter_case import has_dotless_i
from lc_ray.corpus.pairs import Partner, pair_note
from lc_ray.corpus.units import WORD
from lc_ray.corpus.words import ENGLISH
from lc_ray.discovery.context import RunContext
from lc_ray.discovery.tagging.choosing import for_english, lacking_data
from lc_ray.discovery.tagging.classifiers import classifier_of, other_classifier
from lc_ray.discovery.tagging.from_label_files import tag_from_file
from lc_ray.discovery.tagging.shard_tags import occurrences_of, tag_in_pool
from lc_ray.discovery.tagging.sources import features_of, label_file_of, lexicon_of, tagger_of
from lc_ray.encode.reading import Reading
from lc_ray.encode.spec import OF_SENTENCE
from lc_ray.errors import InputError
from lc_ray.run.catalogue import COLUMN_TAGS, FEATURE_TAGS, OCCURRENCES, PREDICTIONS, SENTENCES, TAGS
from lc_ray.run.records import Result, Slot
from lc_ray.stages import shards
from lc_ray.stages.model import Model
from lc_ray.stages.precision import dtype_on_workers
from lc_ray.stages.sentences import languages_of
from lc_ray.store.folder import Folder, StoredFile
from lc_ray.tags import sentence_label, tagging
from lc_ray.tags.batch import OccurrenceBatch
from lc_ray.tags.catalogue import AUTOENCODER, LEXICONS, PREDICTION, SOURCE
from lc_ray.tags.lexicon import Lexicon
from lc_ray.tags.tag_set import NGRAM, SETUP_COMMAND, TagSet

_SHARD_SENTENCES = 4096
# These kinds of tag set have versions of their own.
_STAGES = {
    PREDICTION: PREDICTIONS,
    AUTOENCODER: FEATURE_TAGS,
    sentence_label.COLUMN: COLUMN_TAGS,
    sentence_label.CASED_COLUMN: COLUMN_TAGS,
}
_BY_MODEL = ("tagger", PREDICTION)


class Tagging:
    """The stage, in steps, since some of them belong before extraction.

    Making the object opens the sources of the unfinished tag sets. `read_label_files` and `layers_wanted` come before
    extraction, and `finish` after it. `dtype` is the precision that the run's own model runs in. A
    classifier of texts reads each sentence together with the text in one of the `partners`.
    """

    def __init__(
        self,
        context: RunContext,
        tagsets: list[TagSet],
        sentences: Result,
        occurrences: Result,
        dtype: str,
        partners: list[Partner],
    ) -> None:
        self._context = context
        self._sentences = sentences
        self._occurrences = occurrences
        self._dtype = dtype
        self._partners = partners
        if partners:
            context.note(pair_note(partners))
        self._unit = context.settings.unit

        # N-grams belong to concepts, so this stage stores nothing for them.
        stored_tagsets = [tagset for tagset in tagsets if tagset.name != NGRAM]
        self._dtypes = {tagset.name: self._dtype_of(tagset) for tagset in stored_tagsets if tagset.rule in _BY_MODEL}
        slots = {tagset.name: self._slot(tagset, self._dtypes.get(tagset.name)) for tagset in stored_tagsets}
        unfinished = [tagset for tagset in stored_tagsets if not slots[tagset.name].finished()]
        left_out = lacking_data(context, unfinished)
        if left_out:
            context.note(
                f"Tag sets left out for want of NLTK's data: {', '.join(left_out)}. "
                f"Run `{SETUP_COMMAND}`, then this command again."
            )
        self._for_english = [name for name in for_english(context, tagsets) if name not in left_out]
        _note_other_languages(context, sentences, self._for_english)
        resolved = context.state.resolved
        resolved.tagsets = {tagset.name: tagset.description for tagset in tagsets if tagset.name not in left_out}
        resolved.tagsets_left_out = left_out
        resolved.sentence_tagsets = [tagset.name for tagset in tagsets if tagset.of_sentences]

        self._slots = {name: slot for name, slot in slots.items() if name not in left_out}
        self._unfinished = {tagset.name: tagset for tagset in unfinished if tagset.name not in left_out}
        self._lexicons = {tagset.name: lexicon_of(tagset) for tagset in self._unfinished_with(*LEXICONS)}
        self._taggers = {tagset.name: tagger_of(context, tagset) for tagset in self._unfinished_with("tagger")}
        self._features = {tagset.name: features_of(context, tagset) for tagset in self._unfinished_with(AUTOENCODER)}

    def read_label_files(self, corpus: list[Result]) -> None:
        """Store the tags that come from label files. Raises InputError for a file that doesn't match the corpus."""
        for tagset in self._unfinished_with("labels"):
            slot = self._slots[tagset.name]
            tag_from_file(slot, tagset, label_file_of(tagset), corpus, self._sentences, self._occurrences, self._unit)

    def layers_wanted(self, model: Model) -> list[int]:
        """List the layers of the run's own model that taggers and autoencoders read, to extract with the others."""
        layers = {tags.layer for tags in self._features.values()}
        for tagger in self._taggers.values():
            if tagger.head and tagger.shares == self._encoding(model) and self._unit == WORD:
                layers.update(tagger.layers)
        return sorted(layers)

    def finish(self, model: Model, vectors: dict[int, Result]) -> dict[str, Result]:
        """Tag by rules and by taggers, and return each tag set's result. `vectors` are the run's, by layer."""
        context = self._context

        def make(unfinished: dict[str, Slot]) -> list[Result]:
            by_rule = self._unfinished_with(*tagging.RULES, *sentence_label.RULES)
            respelled = {tagset.name: self._respellings(tagset) for tagset in by_rule}
            self._tag_by_rule({tagset.name: unfinished[tagset.name] for tagset in by_rule}, respelled)
            for tagset in self._unfinished_with(PREDICTION):
                self._tag_by_prediction(tagset, model)
            for tagset in self._unfinished_with(AUTOENCODER):
                self._tag_by_features(tagset, model, vectors)
            if self._taggers:
                self._tag_by_tagger(unfinished, model, vectors)
            total = OCCURRENCES.facts(self._occurrences).occurrences
            return [_publish(context, slot, total, respelled.get(name, {})) for name, slot in unfinished.items()]

        results = context.results(TAGS.name, self._slots, make)
        for name, result in results.items():
            erased = result.counts["erased"]
            if erased:
                context.note(f"The tokenizer of the tagger {name} erases {erased:,} occurrence(s), which have no tag.")
            cut_short = result.counts["cut_short"]
            if cut_short:
                context.note(f"The classifier of {name} read only the beginnings of {cut_short:,} long sentence(s).")
            if not result.tables["combinations"].rows:
                context.note(f"No occurrence has a tag from the tag set {name}.")
            _note_respellings(context, name, result)
        return results

    def _respellings(self, tagset: TagSet) -> dict[str, str]:
        """Find the labels of a sentences' column that are another's spelling in a different letter case."""
        if tagset.rule != sentence_label.COLUMN:
            return {}
        files = [part.file for part in self._sentences.parts]
        counts: Counter[str] = Counter()
        for of_block in self._context.engine.map(partial(_count_labels, self._context.folder, tagset), files):
            counts.update(of_block)
        return sentence_label.respellings(counts)

    def _tag_by_rule(self, slots: dict[str, Slot], respelled: dict[str, dict[str, str]]) -> None:
        context = self._context
        jobs = shards.Jobs(context.folder, slots, self._sentences, self._occurrences, _SHARD_SENTENCES)
        if not jobs:
            return
        language = context.settings.language
        tag_shard = partial(
            _tag_shard, self._unfinished, self._lexicons, respelled, self._for_english, self._unit, language
        )
        sentence_counts = context.engine.map(tag_shard, jobs)
        with context.reporter.task("Tagging", jobs.sentence_count, "sentences") as advance:
            for count in sentence_counts:
                advance(count)

    def _tag_by_prediction(self, tagset: TagSet, model: Model) -> None:
        from lc_ray.discovery.tagging.from_predictions import PredictionTagger

        context = self._context
        source = classifier_of(context, tagset, model)
        reading = context.state.resolved.reading
        if source.spec.revision != model.spec.revision:
            # The run's chat template and its site are those of its own model.
            reading = Reading(unit=reading.unit)
        make_worker = partial(
            PredictionTagger, context.folder, source, tagset, reading, self._partners, self._dtypes[tagset.name]
        )
        tag_in_pool(context, {tagset.name: self._slots[tagset.name]}, self._sentences, self._occurrences, make_worker)

    def _tag_by_features(self, tagset: TagSet, model: Model, vectors: dict[int, Result]) -> None:
        from lc_ray.discovery.tagging.from_autoencoder import FeatureTagger
        from lc_ray.stages.autoencoder_inputs import AutoencoderInputs

        context = self._context
        tags = self._features[tagset.name]
        if tags.layer not in vectors:
            raise InputError(f"--tagset {tagset.name} reads layer {tags.layer}, and the run has no vectors for that.")
        reading = context.state.resolved.reading
        inputs = AutoencoderInputs.of(
            tags.autoencoder, tags.layer, model.spec, reading, self._dtype, lambda: model.source
        )
        for note in inputs.notes:
            context.note(f"Tag set {tagset.name}: {note}")
        make_worker = partial(FeatureTagger, context.folder, tagset, inputs, tags.features, vectors[tags.layer])
        slots = {tagset.name: self._slots[tagset.name]}
        tag_in_pool(context, slots, self._sentences, self._occurrences, make_worker, 4 * tags.autoencoder.width)

    def _tag_by_tagger(self, slots: dict[str, Slot], model: Model, vectors: dict[int, Result]) -> None:
        from lc_ray.discovery.tagging.from_taggers import predict

        # A tagger reads the vectors of words, so those of phrases and sentences don't serve.
        stored = {self._encoding(model): vectors} if self._unit == WORD else {}
        predict(
            self._context,
            self._taggers,
            self._unfinished,
            slots,
            self._sentences,
            self._occurrences,
            self._dtypes,
            stored,
        )

    def _encoding(self, model: Model) -> tuple[str, str]:
        """Say what decides the run's vectors, in the form of `TaggerSpec.shares`."""
        reading = self._context.state.resolved.reading
        # A tagger reads the residual stream word by word, so no tagger shares vectors that were read in another way.
        is_plain = reading.vector_key == Reading(pooling=reading.pooling).vector_key
        return model.spec.revision if is_plain else "", reading.pooling

    def _unfinished_with(self, *rules: str) -> list[TagSet]:
        return [tagset for tagset in self._unfinished.values() if tagset.rule in rules]

    def _how_vectors_are_made(self) -> list[object]:
        """List all that decides the run's vectors. Their digest can't serve, since they come after the tags' keys."""
        settings = self._context.settings
        resolved = self._context.state.resolved
        assert resolved.model
        reading = resolved.reading
        site = reading.vector_key["site"]
        pooling = reading.pooling.removeprefix(OF_SENTENCE)
        return [resolved.model.revision, reading.as_written, site, pooling, self._dtype, settings.store_dtype]

    def _dtype_of(self, tagset: TagSet) -> str:
        """Settle the precision of a tag set's model. `auto` is decided for each model, and then kept."""
        context = self._context
        if context.settings.dtype != "auto" or not tagset.source:
            return self._dtype
        resolved = context.state.resolved
        assert resolved.model
        assert tagset.content
        dtype = context.previous.resolved.tagger_dtypes.get(tagset.content)
        if dtype is None and self._slot(tagset, self._dtype).finished():
            dtype = self._dtype
        if dtype is None:
            is_tagger = tagset.rule == "tagger"
            model = tagger_of(context, tagset).encoder if is_tagger else other_classifier(context, tagset).spec
            is_own = model.revision == resolved.model.revision
            dtype = self._dtype if is_own else dtype_on_workers("auto", model, context.engine)
        resolved.tagger_dtypes[tagset.content] = dtype
        return dtype

    def _slot(self, tagset: TagSet, dtype: str | None) -> Slot:
        is_chat = self._context.state.resolved.reading.chat_template is not None
        model = self._context.state.resolved.model
        is_own_prediction = tagset.rule == PREDICTION and not tagset.source
        reads_pairs = tagset.rule == PREDICTION and tagset.of_sentences and self._partners
        languages = languages_of(self._sentences, self._context.state.resolved.reading)
        ignores_case = tagset.rule in LEXICONS or tagset.affixes
        return self._context.slot(
            _STAGES.get(tagset.rule, TAGS),
            occurrences=self._occurrences.digest,
            name=tagset.name,
            rule=tagset.rule,
            affixes=tagset.affixes,
            content=tagset.content,
            dotless_i=True if ignores_case and has_dotless_i(languages) else None,
            coarse=True if tagset.coarse else None,
            dtype=dtype,
            quantised=True if is_own_prediction and model and model.is_quantised else None,
            pairs=[astuple(partner) for partner in self._partners] if reads_pairs else None,
            as_conversations=True if tagset.rule == PREDICTION and is_chat else None,
            vectors=self._how_vectors_are_made() if tagset.rule == AUTOENCODER else None,
            # The sentences' digest leaves out which files they came from, and their path doesn't.
            files=self._sentences.path if tagset.rule == SOURCE else None,
        )


def _count_labels(folder: Folder, tagset: TagSet, block: StoredFile) -> Counter[str]:
    """Count the sentences of a block that have each label, as it is spelled."""
    by_sentence = sentence_label.tag_sentences(folder.get_table(block), tagset, {})
    return Counter(tag for tags in by_sentence for tag in tags)


def _note_respellings(context: RunContext, name: str, result: Result) -> None:
    """Tell the user of labels that were made one tag because they differ only in their letter case."""
    if result.info.get("respelled"):
        written, tag = result.info["respelled_example"]
        context.note(
            f"In the tag set {name}, {result.info['respelled']:,} label(s) differ from another only in letter case, "
            f"and count as that one: {written!r:.80} is {tag!r:.80}. --tagset {name}=cased:COLUMN keeps them apart."
        )


def _note_other_languages(context: RunContext, sentences: Result, names: list[str]) -> None:
    """Tell the user how many sentences these tag sets for English pass over."""
    others = sum(count for code, count in SENTENCES.facts(sentences).languages.items() if code != ENGLISH)
    if others and names:
        context.note(f"{others:,} sentence(s) aren't in English, and get no tags from {', '.join(names)}.")


def _tag_shard(
    tagsets: dict[str, TagSet],
    lexicons: dict[str, Lexicon],
    respelled: dict[str, dict[str, str]],
    english: list[str],
    unit: str,
    language: str,
    job: shards.ShardJob[str],
) -> int:
    """Tag one shard by rules and store the tags. Returns how many sentences the shard has.

    The tag sets that `english` names pass over the sentences of other languages.
    """
    folder = next(iter(job.slots.values())).folder
    sentences = job.sentences(folder.get_table)
    shard = occurrences_of(job, sentences, unit)
    batch = OccurrenceBatch(sentences, shard.sentence, shard.position, lexicons, language)
    for name, slot in job.slots.items():
        tagset = tagsets[name]
        if tagset.of_sentences:
            table = shard.from_sentences(sentence_label.tag_sentences(sentences, tagset, respelled[name]))
        elif name in english:
            table = shard.from_words(batch.only_in_english(tagging.RULES[tagset.rule], tagset), tagset)
        else:
            table = shard.from_words(tagging.RULES[tagset.rule](batch, tagset), tagset)
        slot.add_part(job.start, job.stop, table)
    return len(job.sentence_ids)


def _publish(context: RunContext, slot: Slot, total: int, respelled: dict[str, str]) -> Result:
    """Finish a tag set's result, with a table of every combination of tags that some occurrence has."""
    parts = shards.whole_parts(slot, total)
    seen: set[str] = set()
    for found in context.engine.map(partial(_combinations_in, slot.folder), [part.file for part in parts]):
        seen.update(found)
    table = pa.table({"tags": pa.array(sorted(seen), pa.string())})
    info: dict[str, object] = {name: sum(part.counts[name] for part in parts) for name in ("erased", "cut_short")}
    if respelled:
        info |= {"respelled": len(respelled), "respelled_example": list(min(respelled.items()))}
    return slot.publish(parts=parts, tables={"combinations": table}, info=info)


def _combinations_in(folder: Folder, file: StoredFile) -> list[str]:
    _, joined_tags = combinations(folder.get_table(file))
    return pc.unique(joined_tags).to_pylist()
