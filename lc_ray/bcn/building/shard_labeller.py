"""Labelling a shard on a device: encode, classify, and store the instances and the candidates."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from lc_ray.bcn.building.ledger import Bcn, PinnedLayer
from lc_ray.bcn.building.shard_records import LabelledShard
from lc_ray.bcn.building.shard_text import ShardJob, ShardText, store_text
from lc_ray.bcn.classifier.assigner import KNOWN, Assigner
from lc_ray.bcn.classifier.candidates import OTHERS, probabilities_of
from lc_ray.bcn.classifier.labeller import Assigned, Labeller
from lc_ray.bcn.classifier.scores import reaches
from lc_ray.bcn.instances import confident_words, with_columns
from lc_ray.corpus.words import rows_of
from lc_ray.encode.model import ModelSource
from lc_ray.encode.words import Words
from lc_ray.engine.base import Advance
from lc_ray.labels.hierarchy import Hierarchy
from lc_ray.stages.shards import count_sentences
from lc_ray.store.folder import StoredFile, parquet_bytes

# The summary groups words into these bands of frequency. Each has a name and a least count.
# The count is that in the run's sentences, so a word's band doesn't change as files are added.
BANDS = {"0": 0, "1": 1, "2-10": 2, "11-100": 11, "101-1,000": 101, "over 1,000": 1001}


class ShardLabeller(Labeller):
    """A worker that labels a BCN's shards on one device, at all its layers at once, and stores the results itself."""

    def __init__(self, bcn: Bcn, source: ModelSource, device: str) -> None:
        self._layers = bcn.pins.layers
        self._listed = bcn.table("listed")["word"].combine_chunks()
        assigners = [Assigner.of_classifier(bcn.folder, layer.spec) for layer in self._layers]
        if bcn.pins.words == KNOWN:
            # The assigner leaves these words out, so that they are counted with the other unknown ones.
            assigners = [replace(assigner, left_out=tuple(self._listed.to_pylist())) for assigner in assigners]
            self._listed = self._listed.slice(0, 0)
        super().__init__(assigners[-1], source, bcn.pins.dtype, device)
        self.use(*assigners)
        self._folder = bcn.folder
        word_counts = bcn.table("words")
        self._run_types = word_counts["word"].combine_chunks()
        bands = np.searchsorted(list(BANDS.values()), word_counts["count"].to_numpy(), "right") - 1
        # A word that the run never saw is looked up as row -1, so band 0 goes at the end.
        self._band_of_run_type = np.append(bands, 0)
        self._listed_are_kept = bcn.pins.listed_are_kept
        self._keeps_candidates = bcn.pins.keeps_candidates
        self._concepts = bcn.concepts()
        # A run's labels may change, so they are given only when the BCN is read.
        self._hierarchy = Hierarchy(self._concepts["labels"].to_pylist()) if bcn.pins.pack else None
        self._training_hashes = None if bcn.pins.include_training else bcn.table("training")["hash"].to_numpy()

    def __call__(self, job: ShardJob, advance: Advance) -> None:
        """Label one shard, store its text and its instances, and then record it as finished."""
        shard_length = job.stop - job.start
        reading = self.assigner.reading
        text = store_text(self._folder, job, reading, self._training_hashes)
        read = text.sentences if reading.as_written else text.sentences.select(["words"])
        all_words = reading.units(read, self.assigner.phrases).by_type()
        texts = all_words.texts.dictionary_encode()
        types = texts.dictionary
        type_of_word = texts.indices.to_numpy()
        type_is_listed = rows_of(types, self._listed) >= 0
        type_is_wanted = type_is_listed == self._listed_are_kept
        wanted_rows = np.flatnonzero(type_is_wanted[type_of_word])
        by_layer = self.assign_at_each_layer(all_words.take(wanted_rows), advance)
        last = by_layer[-1]
        # The encoder has reported its sentences. This reports those that needed no encoding.
        advance(shard_length - count_sentences(last.words.sentence))

        candidates = [self._candidates(text, *pair) for pair in zip(self._layers, by_layer, strict=True)]
        tables = [self._instances(*pair) for pair in zip(self._layers, candidates, strict=True)]

        band_of_type = self._band_of_run_type[rows_of(types, self._run_types)]
        bands = band_of_type[type_of_word[wanted_rows[last.rows]]]
        counts = {
            **last.counts,
            "words": len(all_words.sentences.values),
            "unfamiliar": int((~last.known).sum()),
            "left_out": shard_length - text.sentences.num_rows,
            "without_offsets": sum(table["start"].null_count for table in tables) if text.documents_file else 0,
            **{f"layer {layer.spec.layer}": len(table) for layer, table in zip(self._layers, tables, strict=True)},
            **_count_by_band("classified", bands),
            **_count_by_band("kept", bands[last.known & reaches(last.confidence, self._layers[-1].spec.threshold)]),
        }
        instances = self._put("instances", job, tables)
        stored = self._put("candidates", job, candidates) if self._keeps_candidates else None
        record = LabelledShard(job.start, job.stop, text.sentences_file, instances, counts, text.documents_file, stored)
        record.save(self._folder)

    def _candidates(self, text: ShardText, layer: PinnedLayer, assigned: Assigned) -> pa.Table:
        """Make a row for each known word, with its likely concepts at one layer."""
        words = assigned.words
        columns = {
            "sentence_id": text.sentences["sentence_id"].to_numpy()[words.sentence],
            "position": words.position.astype(np.int32),
            "word": words.texts.cast(pa.string()),
            "concept": assigned.concept,
            "confidence": assigned.confidence,
        }
        if words.length is not None:
            columns["length"] = words.length.astype(np.int32)
        if len(self._layers) > 1:
            columns["layer"] = np.full(len(words.sentence), layer.spec.layer, np.int32)
        columns |= _places_in_documents(text, words)
        return pa.table(columns | assigned.others if self._keeps_candidates else columns).filter(assigned.known)

    def _instances(self, layer: PinnedLayer, candidates: pa.Table) -> pa.Table:
        """Keep the candidates whose concept is confident, and from a pack also those with a confident label."""
        threshold = layer.spec.threshold
        words = candidates.select([name for name in candidates.column_names if name not in OTHERS])
        if self._hierarchy is None:
            return words.filter(reaches(words["confidence"].to_numpy(), threshold))
        if not self._keeps_candidates:
            # All the shards of a BCN have the same columns, so one that an earlier release began goes on as it began.
            words = words.filter(reaches(words["confidence"].to_numpy(), threshold))
            return with_columns(words, {"labels": self._concepts["labels"].take(words["concept"])})
        given = self._hierarchy.give(probabilities_of(candidates, layer.spec.k), words["concept"].to_numpy(), threshold)
        instances, labels = confident_words(words, given, threshold)
        return with_columns(instances, labels.columns(self._hierarchy.names))

    def _put(self, directory: str, job: ShardJob, by_layer: list[pa.Table]) -> StoredFile:
        """Store the rows of all the layers as one file, in the order of the text."""
        table = pa.concat_tables(by_layer)
        if len(by_layer) > 1:
            table = table.sort_by([("sentence_id", "ascending"), ("position", "ascending")])
        content = parquet_bytes(table, rising=["sentence_id", "document_id", "start", "end"])
        return self._folder.put_as(f"{directory}/{job.start:012d}.parquet", content, len(table))


def _places_in_documents(text: ShardText, kept: Words) -> dict[str, pa.Array]:
    """Give each occurrence its `document_id`, and its `start` and `end` there, if the BCN keeps documents."""
    if text.offsets is None:
        return {}
    first_words = kept.sentences.offsets.to_numpy()[kept.sentence] + kept.position
    start = text.offsets[first_words, 0].astype(np.int32)
    end = text.offsets[first_words + kept.spans.length - 1, 1].astype(np.int32)
    return {
        "document_id": pa.array(text.sentences["document_id"].to_numpy()[kept.sentence]),
        "start": pa.array(start, mask=start < 0),
        "end": pa.array(end, mask=start < 0),
    }


def _count_by_band(prefix: str, bands: np.ndarray) -> dict[str, int]:
    """Count the words in each band, under names such as "kept 2-10". `bands` has each word's band number."""
    counts = np.bincount(bands, minlength=len(BANDS))
    return {f"{prefix} {name}": int(count) for name, count in zip(BANDS, counts, strict=True)}
