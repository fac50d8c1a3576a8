"""Labelling a shard on a device: encode, classify, and keep the confident occurrences."""

import numpy as np
import pyarrow as pa

from lc_ray.bcn.building.ledger import Bcn, PinnedLayer
from lc_ray.bcn.building.shard_records import LabelledShard
from lc_ray.bcn.building.shard_text import ShardJob, ShardText, store_text
from lc_ray.bcn.classifier.assigner import Assigner
from lc_ray.bcn.classifier.labeller import Assigned, Labeller
from lc_ray.bcn.classifier.scores import reaches
from lc_ray.corpus.words import rows_of
from lc_ray.encode.model import ModelSource
from lc_ray.encode.words import Words
from lc_ray.engine.base import Advance
from lc_ray.stages.shards import count_sentences
from lc_ray.store.folder import parquet_bytes

# The summary groups words into these bands of frequency. Each has a name and a least count.
# The count is that in the run's sentences, so a word's band doesn't change as files are added.
BANDS = {"0": 0, "1": 1, "2-10": 2, "11-100": 11, "101-1,000": 101, "over 1,000": 1001}


class ShardLabeller(Labeller):
    """A worker that labels a BCN's shards on one device, at all its layers at once, and stores the results itself."""

    def __init__(self, bcn: Bcn, source: ModelSource, device: str) -> None:
        self._layers = bcn.pins.layers
        assigners = [Assigner.of_classifier(bcn.folder, layer.spec) for layer in self._layers]
        super().__init__(assigners[-1], source, bcn.pins.dtype, device)
        self.use(*assigners)
        self._folder = bcn.folder
        word_counts = bcn.table("words")
        self._run_types = word_counts["word"].combine_chunks()
        bands = np.searchsorted(list(BANDS.values()), word_counts["count"].to_numpy(), "right") - 1
        # A word that the run never saw is looked up as row -1, so band 0 goes at the end.
        self._band_of_run_type = np.append(bands, 0)
        self._listed = bcn.table("listed")["word"].combine_chunks()
        self._listed_are_kept = bcn.pins.listed_are_kept
        self._labels = bcn.concepts()["labels"] if bcn.pins.pack else None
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

        tables = [self._instances(text, layer, found) for layer, found in zip(self._layers, by_layer, strict=True)]
        instances = pa.concat_tables(tables)
        if len(tables) > 1:
            instances = instances.sort_by([("sentence_id", "ascending"), ("position", "ascending")])

        band_of_type = self._band_of_run_type[rows_of(types, self._run_types)]
        bands = band_of_type[type_of_word[wanted_rows[last.rows]]]
        counts = {
            **last.counts,
            "words": len(all_words.sentences.values),
            "left_out": shard_length - text.sentences.num_rows,
            "without_offsets": instances["start"].null_count if text.documents_file else 0,
            **{f"layer {layer.spec.layer}": len(table) for layer, table in zip(self._layers, tables, strict=True)},
            **_count_by_band("classified", bands),
            **_count_by_band("kept", bands[reaches(last.confidence, self._layers[-1].spec.threshold)]),
        }
        content = parquet_bytes(instances, rising=["sentence_id", "start", "end"])
        file = self._folder.put_as(f"instances/{job.start:012d}.parquet", content, len(instances))
        LabelledShard(job.start, job.stop, text.sentences_file, file, counts, text.documents_file).save(self._folder)

    def _instances(self, text: ShardText, layer: PinnedLayer, assigned: Assigned) -> pa.Table:
        """Make the rows of the occurrences that one layer's classifier is confident of."""
        is_confident = reaches(assigned.confidence, layer.spec.threshold)
        kept = assigned.words.take(is_confident)
        columns = {
            "sentence_id": text.sentences["sentence_id"].to_numpy()[kept.sentence],
            "position": kept.position.astype(np.int32),
            "word": kept.texts.cast(pa.string()),
            "concept": assigned.concept[is_confident],
            "confidence": assigned.confidence[is_confident],
        }
        if kept.length is not None:
            columns["length"] = kept.length.astype(np.int32)
        if self._labels is not None:
            columns["labels"] = self._labels.take(columns["concept"])
        if len(self._layers) > 1:
            columns["layer"] = np.full(len(kept.sentence), layer.spec.layer, np.int32)
        return pa.table(columns | _places_in_documents(text, kept))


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
