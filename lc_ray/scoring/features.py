"""`Run.features`: each word of new text gets a graded score for each concept."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import torch

from lc_ray.bcn.classifier.typed_text import placement_for_typed_text
from lc_ray.corpus.units import WORD
from lc_ray.encode.encoder import Encoder
from lc_ray.encode.model import ModelSource
from lc_ray.run.stored import Stored
from lc_ray.run.tables import read_phrase_list
from lc_ray.scoring.dictionaries import Prototypes, batch_rows
from lc_ray.scoring.occurrences import Occurrences
from lc_ray.scoring.summaries import finite_vectors


class TypedFeatures:
    """Scores sentences that a person types, and keeps the model loaded between calls."""

    def __init__(self, stored: Stored, layer: int, source: ModelSource, device: str) -> None:
        self._occurrences = Occurrences.of(stored, layer)
        dtype, self._device = placement_for_typed_text(source, stored.settings.dtype, device)
        self._encoder = Encoder(source, dtype, self._device, stored.reading, layer)
        self._layer = layer
        self._reading = stored.reading
        self._phrases = read_phrase_list(stored.folder, stored["occurrences"].tables.get("phrases"))
        self._concepts: Prototypes | None = None

    def __call__(self, sentences: Sequence[str | Sequence[str]], assignment: np.ndarray) -> pa.Table:
        """Return a row for each word, phrase or sentence, with its scores for the concepts of an `assignment`."""
        k = int(assignment.max()) + 1
        if self._concepts is None or self._concepts.features != k:
            means = self._occurrences.means(np.arange(len(assignment)), assignment)
            self._concepts = Prototypes(means, self._occurrences.space)
        columns = {"sentence_id": pa.int64(), "position": pa.int32(), "word": pa.string()}
        columns["scores"] = pa.list_(pa.float32(), k)
        schema = pa.schema(columns if self._reading.unit == WORD else columns | {"length": pa.int32()})
        tables = [self._score_block(block, self._concepts, schema) for block in self._reading.split_typed(sentences)]
        return pa.concat_tables([schema.empty_table(), *tables])

    def _score_block(self, block: pa.Table, concepts: Prototypes, schema: pa.Schema) -> pa.Table:
        units = self._reading.units(block, self._phrases)
        studied = self._encoder.reader.studied(units)
        scores = np.zeros((len(units.position), concepts.features), np.float32)
        if len(studied.rows):
            prepared = self._encoder.prepare(studied.words)
            encoded = self._encoder.encode(prepared, [self._layer], "float32", lambda _: None)
            vectors = finite_vectors(encoded, studied.words)
            score = concepts.on(self._device).scores
            for start in range(0, len(vectors), batch_rows(concepts)):
                batch = slice(start, start + batch_rows(concepts))
                scores[studied.rows[batch]] = score(torch.tensor(vectors[batch], device=self._device)).cpu().numpy()
        columns = {
            "sentence_id": block["line"].to_numpy()[units.sentence] - 1,
            "position": units.position,
            "word": units.texts,
            "scores": pa.FixedSizeListArray.from_arrays(scores.ravel(), concepts.features),
            "length": units.spans.length,
        }
        return pa.table(columns, schema=schema)
