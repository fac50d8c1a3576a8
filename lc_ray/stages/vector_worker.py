"""The worker that holds the model: it reads a shard's sentences, encodes them and stores the vectors."""

from functools import lru_cache, partial

import numpy as np

from lc_ray.corpus.written import WRITTEN
from lc_ray.encode.encoder import Encoded, Encoder, InTurn
from lc_ray.encode.model import ModelSource
from lc_ray.encode.reading import Reading
from lc_ray.encode.words import Words
from lc_ray.engine.base import Advance
from lc_ray.errors import BeyondFloat16Error, InputError
from lc_ray.stages.shards import ShardJob
from lc_ray.store.folder import Folder


class Extractor(InTurn):
    """A worker that stores the vectors of each shard that it is called with.

    The model runs in `dtype`, and the vectors are stored in `store_dtype`. With `masked`, the model sees its mask
    token in place of each occurrence. `highest` is the highest layer that any shard asks for.
    """

    def __init__(
        self,
        folder: Folder,
        source: ModelSource,
        dtype: str,
        store_dtype: str,
        reading: Reading,
        device: str,
        masked: bool = False,
        highest: int | None = None,
    ) -> None:
        super().__init__(Encoder(source, dtype, device, reading, highest))
        self._dtype = dtype
        self._store_dtype = store_dtype
        self._masked = masked
        columns = ["source", "line", "words", *(WRITTEN if reading.as_written else [])]
        # Consecutive shards usually come from the same block of sentences.
        self._read = lru_cache(2)(partial(folder.get_table, columns=columns))

    def __call__(self, job: ShardJob[int], advance: Advance) -> None:
        encoded = self.vectors_of(job, list(job.slots), advance)
        for layer, slot in job.slots.items():
            slot.add_part(job.start, job.stop, encoded.vectors[layer], **encoded.counts)

    def vectors_of(self, job: ShardJob, layers: list[int], advance: Advance) -> Encoded:
        """Compute a shard's vectors in these layers. Raises InputError if one is not finite."""
        sentences = job.sentences(self._read)
        words = Words(sentences["words"].combine_chunks(), job.sentence, job.position, job.length)
        words = words.written_as(sentences)
        if self._masked:
            words = words.masked()
        encoded = self.encode(words, layers, self._store_dtype, advance)
        if encoded.not_finite is not None:
            has_nan = any(np.isnan(vectors).any() for vectors in encoded.vectors.values())
            if self._store_dtype == "float16" and not has_nan:
                raise BeyondFloat16Error("A vector has a value beyond float16, which ends at 65,504.")
            sentence = sentences.slice(job.sentence[encoded.not_finite], 1).to_pylist()[0]
            raise InputError(self._explain_not_finite(sentence, job.position[encoded.not_finite]))
        return encoded

    def _explain_not_finite(self, sentence: dict, position: int) -> str:
        remedy = "The model's weights may be damaged."
        if self._dtype == "float16":
            remedy = "float16 ends at 65,504: use --dtype bfloat16 or float32."
        words = sentence["words"] or [""]
        return (
            f"The vector of {words[position]!r:.60} is not finite, in the sentence at {sentence['source']}, "
            f"line {sentence['line']}: {' '.join(words)!r:.200}. {remedy}"
        )
