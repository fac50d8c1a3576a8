"""The device's part of labelling a shard: encode, classify, and keep the confident occurrences."""

import numpy as np
import pyarrow as pa

from lc_ray.bcn.building.ledger import Bcn
from lc_ray.bcn.building.shard_records import LabelledShard
from lc_ray.bcn.building.shard_splitter import SplitShard
from lc_ray.bcn.classifier.assigner import Assigner
from lc_ray.bcn.classifier.labeller import Labeller
from lc_ray.bcn.classifier.scores import reaches
from lc_ray.corpus.words import rows_of
from lc_ray.corpus.written import WRITTEN
from lc_ray.encode.model import ModelSource
from lc_ray.engine.base import Advance
from lc_ray.stages.shards import count_sentences
from lc_ray.store.folder import parquet_bytes

# The summary groups words into these bands of frequency. Each has a name and a least count.
# The count is that in the run's sentences, so a word's band doesn't change as files are added.
BANDS = {"0": 0, "1": 1, "2-10": 2, "11-100": 11, "101-1,000": 101, "over 1,000": 1001}


class ShardLabeller(Labeller):
    """A worker that labels a BCN's shards on one device, and stores the results itself."""

    def __init__(self, bcn: Bcn, source: ModelSource, device: str) -> None:
        spec = bcn.spec
        word_counts = bcn.table("words")
        super().__init__(Assigner.of_classifier(bcn.folder, spec), source, bcn.pins.dtype, device)
        self._folder = bcn.folder
        self._threshold = spec.threshold
        self._run_types = word_counts["word"].combine_chunks()
        bands = np.searchsorted(list(BANDS.values()), word_counts["count"].to_numpy(), "right") - 1
        # A word that the run never saw is looked up as row -1, so band 0 goes at the end.
        self._band_of_run_type = np.append(bands, 0)
        self._listed = bcn.table("listed")["word"].combine_chunks()
        self._listed_are_kept = bcn.pins.listed_are_kept
        self._labels = bcn.table("concepts")["labels"] if bcn.pins.pack else None
        self._columns = ["sentence_id", "words", *(WRITTEN if spec.reading.as_written else [])]

    def __call__(self, job: SplitShard, advance: Advance) -> None:
        """Label one shard, store its instances, and then record it as finished."""
        shard_length = job.stop - job.start
        sentences = self._folder.get_table(job.sentences, self._columns)
        all_words = self.assigner.reading.units(sentences, self.assigner.phrases).by_type()
        texts = all_words.texts.dictionary_encode()
        types = texts.dictionary
        type_of_word = texts.indices.to_numpy()
        type_is_listed = rows_of(types, self._listed) >= 0
        type_is_wanted = type_is_listed == self._listed_are_kept
        wanted_rows = np.flatnonzero(type_is_wanted[type_of_word])
        assigned = self.assign(all_words.take(wanted_rows), advance)
        # The encoder has reported its sentences. This reports those that needed no encoding.
        advance(shard_length - count_sentences(assigned.words.sentence))

        is_confident = reaches(assigned.confidence, self._threshold)
        kept = assigned.words.take(is_confident)
        instances = pa.table(
            {
                "sentence_id": sentences["sentence_id"].to_numpy()[kept.sentence],
                "position": kept.position.astype(np.int32),
                "word": kept.texts.cast(pa.string()),
                "concept": assigned.concept[is_confident],
                "confidence": assigned.confidence[is_confident],
            }
        )
        if kept.length is not None:
            instances = instances.append_column("length", [kept.length.astype(np.int32)])
        if self._labels is not None:
            instances = instances.append_column("labels", self._labels.take(instances["concept"]))

        band_of_type = self._band_of_run_type[rows_of(types, self._run_types)]
        classified_rows = wanted_rows[assigned.rows]
        bands = band_of_type[type_of_word[classified_rows]]
        counts = {
            **assigned.counts,
            "words": len(all_words.sentences.values),
            "left_out": shard_length - sentences.num_rows,
            **_count_by_band("classified", bands),
            **_count_by_band("kept", bands[is_confident]),
        }
        file = self._folder.put_as(f"instances/{job.start:012d}.parquet", parquet_bytes(instances), len(instances))
        LabelledShard(job.start, job.stop, job.sentences, file, counts).save(self._folder)


def _count_by_band(prefix: str, bands: np.ndarray) -> dict[str, int]:
    """Count the words in each band, under names such as "kept 2-10". `bands` has each word's band number."""
    counts = np.bincount(bands, minlength=len(BANDS))
    return {f"{prefix} {name}": int(count) for name, count in zip(BANDS, counts, strict=True)}
