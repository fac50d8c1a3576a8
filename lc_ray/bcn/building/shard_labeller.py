"""The device's part of labelling a shard: encode, classify, and keep the confident occurrences."""

import numpy as np
import pyarrow as pa

from lc_ray.bcn.building.ledger import Bcn, LabelledShard
from lc_ray.bcn.building.shard_splitter import Split
from lc_ray.bcn.classifier.labeller import Labeller
from lc_ray.bcn.classifier.scores import reaches
from lc_ray.corpus.words import rows_of
from lc_ray.encode.model import ModelSource
from lc_ray.encode.words import Words
from lc_ray.engine.base import Advance
from lc_ray.stages.shards import count_sentences
from lc_ray.store.folder import parquet_bytes

# A word's band is by its count in the run's sentences, so it doesn't change as files are added.
BANDS = {"0": 0, "1": 1, "2-10": 2, "11-100": 11, "101-1,000": 101, "over 1,000": 1001}


class ShardLabeller(Labeller):
    def __init__(self, bcn: Bcn, source: ModelSource, device: str) -> None:
        spec, counts = bcn.spec, bcn.table("words")
        super().__init__(spec, bcn.folder.get_checked(spec.weights), source, bcn.pins.dtype, device)
        self._folder, self._threshold = bcn.folder, spec.threshold
        self._counted = counts["word"].combine_chunks()
        bands = np.searchsorted(list(BANDS.values()), counts["count"].to_numpy(), "right") - 1
        self._bands = np.append(bands, 0)  # row -1 is for a word that the run never saw
        self._listed = bcn.table("listed")["word"].combine_chunks()
        self._keep_listed = bcn.pins.listed_are_kept

    def __call__(self, job: Split, advance: Advance) -> None:
        sentences = self._folder.get_table(job.sentences, ["sentence_id", "words"])
        every = Words.every(sentences["words"].combine_chunks()).by_type()
        texts = every.texts
        types = texts.dictionary
        of_word = texts.indices.to_numpy()
        wanted = (rows_of(types, self._listed) >= 0) == self._keep_listed
        rows = np.flatnonzero(wanted[of_word])
        found = self.assign(every.take(rows), advance)
        advance(job.stop - job.start - count_sentences(found.words.sentence))  # those that needed no encoding

        sure = reaches(found.confidence, self._threshold)
        kept = found.words.take(sure)
        instances = pa.table(
            {
                "sentence_id": sentences["sentence_id"].to_numpy()[kept.sentence],
                "position": kept.position.astype(np.int32),
                "word": kept.texts.dictionary_decode(),
                "concept": found.concept[sure],
                "confidence": found.confidence[sure],
            }
        )
        band = self._bands[rows_of(types, self._counted)][of_word[rows[found.rows]]]
        counts = found.counts | {"words": len(of_word), "left_out": job.stop - job.start - sentences.num_rows}
        for what, own in (("classified", band), ("kept", band[sure])):
            counts |= {
                f"{what} {b}": int(n) for b, n in zip(BANDS, np.bincount(own, minlength=len(BANDS)), strict=True)
            }
        file = self._folder.put_as(f"instances/{job.start:012d}.parquet", parquet_bytes(instances), len(instances))
        LabelledShard(job.start, job.stop, job.sentences, file, counts).save(self._folder)
