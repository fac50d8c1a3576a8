"""The work behind `Run.assign`: giving concepts to the words of sentences that are held in memory."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.bcn.classifier.labeller import Labeller
from lc_ray.bcn.classifier.scores import reaches
from lc_ray.bcn.classifier.spec import ClassifierSpec
from lc_ray.corpus.readers import read_list
from lc_ray.corpus.units import WORD
from lc_ray.corpus.words import with_words
from lc_ray.devices import known_device, local_device
from lc_ray.encode.model import recall
from lc_ray.encode.words import Words
from lc_ray.errors import InputError
from lc_ray.run.tables import read_phrase_list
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
    """Labels sentences with a run's classifier, and keeps the model loaded between calls."""

    def __init__(
        self, folder: Folder, spec: ClassifierSpec, model: Any, tokenizer: Any, device: str, trust_remote_code: bool
    ) -> None:
        try:
            device = local_device(known_device(device))
        except ValueError as error:
            raise InputError(f"device is {device!r}: {error}") from None
        source = recall(spec.model, model, tokenizer, trust_remote_code)
        self._spec = spec
        self._phrases = read_phrase_list(folder, spec.phrases)
        self._schema = _SCHEMA if spec.unit == WORD else _SCHEMA.append(pa.field("length", pa.int32()))
        weights = folder.get_checked(spec.weights)
        self._labeller = Labeller(spec, weights, source, spec.dtype_on(device), device)

    def __call__(self, sentences: Sequence[str | Sequence[str]]) -> pa.Table:
        """Return a row for each word, phrase or sentence, with its concept and the classifier's confidence.

        A sentence is a string or a list of words. A word that the tokenizer erases has nulls for both.
        """
        tables = [self._assign_block(block) for block in read_list(sentences, "<list>")]
        return pa.concat_tables([self._schema.empty_table(), *tables])

    def _assign_block(self, block: pa.Table) -> pa.Table:
        """Split a block of sentences into words, and label every word."""
        sentences = with_words(block, self._spec.pretokenized, self._spec.language, self._spec.word_splitter)
        words = Words.every_unit(sentences["words"].combine_chunks(), self._spec.unit, self._phrases)
        assigned = self._labeller.assign(words.written_as(sentences), lambda _: None)
        word_numbers = pa.array(range(len(words.sentence)), pa.int64())
        # This is each word's place among the results. It is null for an erased word, and so is what it takes.
        place = pc.index_in(word_numbers, pa.array(assigned.rows, pa.int64()))
        is_confident = reaches(assigned.confidence, self._spec.threshold)
        columns = {
            "sentence_id": block["line"].to_numpy()[words.sentence] - 1,
            "position": words.position,
            "word": words.texts,
            "concept": pa.array(assigned.concept).take(place),
            "confidence": pa.array(assigned.confidence).take(place),
            "confident": pa.array(is_confident).take(place).fill_null(False),
            "length": words.spans.length,
        }
        return pa.table(columns, schema=self._schema)
