"""Giving concepts to sentences that a person types: in `Run.assign`, in `Pack.assign` and in the explorer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.bcn.classifier.assigner import Assigner
from lc_ray.bcn.classifier.candidates import probabilities_of
from lc_ray.bcn.classifier.labeller import Labeller
from lc_ray.bcn.classifier.scores import reaches
from lc_ray.corpus.units import WORD
from lc_ray.devices import known_device, local_device
from lc_ray.encode.model import ModelSource
from lc_ray.encode.precision import choose_dtype, setting_for_new_text
from lc_ray.errors import InputError
from lc_ray.labels.consolidated import AUTOMATIC, name_concepts
from lc_ray.labels.hierarchy import Hierarchy
from lc_ray.labels.store import LabelStore
from lc_ray.run.catalogue import CONCEPTS
from lc_ray.run.stored import Stored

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
_LABELS = pa.schema({"labels": pa.list_(pa.string()), "label_confidences": pa.list_(pa.float32())})


def placement_for_typed_text(source: ModelSource, dtype: str, device: str) -> tuple[str, str]:
    """Settle the precision and the device in which a run's model reads typed text. Both may be given as "auto"."""
    try:
        device = local_device(known_device(device))
    except ValueError as error:
        raise InputError(f"device is {device!r}: {error}") from None
    return choose_dtype(setting_for_new_text(dtype, device), source.spec, device), device


class TypedText(Labeller):
    """Labels sentences, and keeps the model loaded between calls. `dtype` and `device` may be "auto"."""

    def __init__(
        self, assigner: Assigner, source: ModelSource, dtype: str, device: str, all_layers: bool = False
    ) -> None:
        dtype, device = placement_for_typed_text(source, dtype, device)
        super().__init__(assigner, source, dtype, device, all_layers)
        self._schema = _SCHEMA if assigner.reading.unit == WORD else _SCHEMA.append(pa.field("length", pa.int32()))

    def __call__(self, sentences: Sequence[str | Sequence[str]], hierarchy: Hierarchy | None = None) -> pa.Table:
        """Return a row for each word, phrase or sentence, with its concept and the classifier's confidence.

        A sentence is a string or a list of words. A word that gets no vector has nulls for both. One that is unlike
        anything clustered has no concept, and a confidence of 0. With the `hierarchy` of the concepts' labels, there
        are also the columns `labels` and `label_confidences`.
        """
        schema = pa.unify_schemas([self._schema, _LABELS]) if hierarchy else self._schema
        blocks = self.assigner.reading.split_typed(sentences)
        tables = [pa.table(self._assign_block(block, hierarchy), schema=schema) for block in blocks]
        return pa.concat_tables([schema.empty_table(), *tables])

    def _assign_block(self, block: pa.Table, hierarchy: Hierarchy | None) -> dict[str, Any]:
        words = self.assigner.reading.units(block, self.assigner.phrases)
        assigned = self.assign(words, lambda _: None)
        word_numbers = pa.array(range(len(words.sentence)), pa.int64())
        # This is each word's place among the results. It is null for an erased word, and so is what it takes.
        place = pc.index_in(word_numbers, pa.array(assigned.rows, pa.int64()))
        threshold = self.assigner.threshold
        known = assigned.known
        has_confidence = np.full(len(known), threshold is not None)
        is_confident = reaches(assigned.confidence, threshold or 0) & has_confidence & known
        columns = {
            "sentence_id": block["line"].to_numpy()[words.sentence] - 1,
            "position": words.position,
            "word": words.texts,
            "concept": pa.array(assigned.concept, mask=~known).take(place),
            "confidence": pa.array(assigned.confidence * known, mask=known & ~has_confidence).take(place),
            "confident": pa.array(is_confident).take(place).fill_null(False),
            "length": words.spans.length,
        }
        if hierarchy:
            likely = pa.table({"concept": assigned.concept, "confidence": assigned.confidence, **assigned.others})
            probabilities = probabilities_of(likely, hierarchy.members.shape[0])
            given = hierarchy.give(probabilities, assigned.concept, np.where(known, threshold or 0, np.inf))
            columns |= {name: lists.take(place).fill_null([]) for name, lists in given.columns(hierarchy.names).items()}
        return columns


def hierarchy_of_run(stored: Stored, layer: int) -> Hierarchy | None:
    """Gather the consolidated labels of a layer's concepts, or return None if it has none."""
    concepts = stored[f"concepts/{layer}"]
    names = [""] * CONCEPTS.facts(concepts).k
    namings = name_concepts(LabelStore(stored.folder).answers(), layer, concepts.digest, names, suggestions=False)
    labels = [() if naming.source == AUTOMATIC else naming.labels for naming in namings]
    return Hierarchy(labels) if any(labels) else None
