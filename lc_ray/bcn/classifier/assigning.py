"""`Run.assign`."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.bcn.classifier.labeller import Labeller
from lc_ray.bcn.classifier.scores import reaches
from lc_ray.bcn.classifier.spec import ClassifierSpec
from lc_ray.corpus.readers import read_list
from lc_ray.corpus.words import with_words
from lc_ray.devices import known_device, local_device
from lc_ray.encode.model import recall
from lc_ray.encode.words import Words
from lc_ray.errors import InputError
from lc_ray.store.folder import Folder

_SCHEMA = pa.schema(
    {
        "sentence_id": pa.int64(),
        "position": pa.int32(),
        "word": pa.string(),
        "concept": pa.int32(),
        "confidence": pa.float32(),
        "confident": pa.bool_(),
    }
)


class Assigner:
    """Keeps the model loaded between calls."""

    def __init__(
        self, folder: Folder, spec: ClassifierSpec, model: Any, tokenizer: Any, device: str, trust_remote_code: bool
    ) -> None:
        try:
            device = local_device(known_device(device))
        except ValueError as error:
            raise InputError(f"device is {device!r}: {error}") from None
        source = recall(spec.model, model, tokenizer, trust_remote_code)
        self._spec = spec
        self._labeller = Labeller(spec, folder.get_checked(spec.weights), source, spec.dtype_on(device), device)

    def __call__(self, sentences: Sequence[str | Sequence[str]]) -> pa.Table:
        return pa.concat_tables([_SCHEMA.empty_table(), *map(self._block, read_list(sentences, "<list>"))])

    def _block(self, block: pa.Table) -> pa.Table:
        words = Words.every(with_words(block, self._spec.pretokenized, self._spec.language)["words"].combine_chunks())
        found = self._labeller.assign(words, lambda _: None)
        row = pa.array(range(len(words.sentence)), pa.int64())
        at = pc.index_in(row, pa.array(found.rows, pa.int64()))  # null for an erased word
        sure = pa.array(reaches(found.confidence, self._spec.threshold)).take(at).fill_null(False)
        place = [block["line"].to_numpy()[words.sentence] - 1, words.position, words.texts]
        return pa.table(
            [*place, pa.array(found.concept).take(at), pa.array(found.confidence).take(at), sure], schema=_SCHEMA
        )
