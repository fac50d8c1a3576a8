"""The worker that holds the model: it reads a shard's sentences, encodes them and stores the vectors."""

from functools import lru_cache, partial

from lc_ray.encode.encoder import Encoder, InTurn
from lc_ray.encode.model import ModelSource
from lc_ray.encode.pieces import MASK
from lc_ray.encode.words import Words
from lc_ray.engine.base import Advance
from lc_ray.errors import InputError
from lc_ray.stages.shards import Job
from lc_ray.store.folder import Folder


class Extractor(InTurn):
    def __init__(
        self,
        folder: Folder,
        source: ModelSource,
        dtype: str,
        store_dtype: str,
        pooling: str,
        device: str,
        masked: bool = False,
    ) -> None:
        super().__init__(Encoder(source, dtype, device, pooling))
        self._dtype, self._store_dtype, self._masked = dtype, store_dtype, masked
        self._read = lru_cache(2)(partial(folder.get_table, columns=["source", "line", "words"]))

    def __call__(self, job: Job[int], advance: Advance) -> None:
        sentences = job.sentences(self._read)
        words = Words(sentences["words"].combine_chunks(), job.sentence, job.position)
        if self._masked:  # each sentence then holds one occurrence
            words = Words(words.replaced(MASK), job.sentence, job.position)
        encoded = self.encode(words, list(job.slots), self._store_dtype, advance)
        if encoded.not_finite is not None:
            row = sentences.slice(job.sentence[encoded.not_finite], 1).to_pylist()[0]
            raise InputError(self._not_finite(row, job.position[encoded.not_finite]))
        for layer, slot in job.slots.items():
            slot.add_part(job.start, job.stop, encoded.vectors[layer], **encoded.counts)

    def _not_finite(self, row: dict, position: int) -> str:
        remedy = (
            "The model's weights may be damaged."
            if self._dtype == self._store_dtype == "float32"
            else "float16 ends at 65,504: use --dtype float32 (or bfloat16) with --store-dtype float32."
        )
        return (
            f"The vector of {row['words'][position]!r:.60} is not finite, in the sentence at {row['source']}, "
            f"line {row['line']}: {' '.join(row['words'])!r:.200}. {remedy}"
        )
