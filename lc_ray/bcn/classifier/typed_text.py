"""Giving concepts to sentences that a person types: in `Run.assign`, in `Pack.assign` and in the explorer."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.bcn.classifier.assigner import Assigner
from lc_ray.bcn.classifier.labeller import Labeller
from lc_ray.bcn.classifier.scores import reaches
from lc_ray.corpus.units import WORD
from lc_ray.devices import known_device, local_device
from lc_ray.encode.model import ModelSource
from lc_ray.encode.precision import choose_dtype, setting_for_new_text
from lc_ray.errors import InputError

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


class TypedText(Labeller):
    """Labels sentences, and keeps the model loaded between calls. `dtype` and `device` may be "auto"."""

    def __init__(
        self, assigner: Assigner, source: ModelSource, dtype: str, device: str, all_layers: bool = False
    ) -> None:
        try:
            device = local_device(known_device(device))
        except ValueError as error:
            raise InputError(f"device is {device!r}: {error}") from None
        dtype = choose_dtype(setting_for_new_text(dtype, device), source.spec, device)
        super().__init__(assigner, source, dtype, device, all_layers)
        self._schema = _SCHEMA if assigner.reading.unit == WORD else _SCHEMA.append(pa.field("length", pa.int32()))

    def __call__(self, sentences: Sequence[str | Sequence[str]]) -> pa.Table:
        """Return a row for each word, phrase or sentence, with its concept and the classifier's confidence.

        A sentence is a string or a list of words. A word that gets no vector has nulls for both.
        """
        tables = [self._assign_block(block) for block in self.assigner.reading.split_typed(sentences)]
        return pa.concat_tables([self._schema.empty_table(), *tables])

    def _assign_block(self, block: pa.Table) -> pa.Table:
        words = self.assigner.reading.units(block, self.assigner.phrases)
        assigned = self.assign(words, lambda _: None)
        word_numbers = pa.array(range(len(words.sentence)), pa.int64())
        # This is each word's place among the results. It is null for an erased word, and so is what it takes.
        place = pc.index_in(word_numbers, pa.array(assigned.rows, pa.int64()))
        threshold = self.assigner.threshold
        is_unknown = np.full(len(assigned.rows), threshold is None)
        is_confident = reaches(assigned.confidence, threshold or 0) & ~is_unknown
        columns = {
            "sentence_id": block["line"].to_numpy()[words.sentence] - 1,
            "position": words.position,
            "word": words.texts,
            "concept": pa.array(assigned.concept).take(place),
            "confidence": pa.array(assigned.confidence, mask=is_unknown).take(place),
            "confident": pa.array(is_confident).take(place).fill_null(False),
            "length": words.spans.length,
        }
        return pa.table(columns, schema=self._schema)
