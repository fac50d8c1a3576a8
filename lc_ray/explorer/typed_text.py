"""The concepts of a sentence that the reader types."""

import threading
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lc_ray.corpus.readers import read_list
from lc_ray.corpus.text import composed
from lc_ray.corpus.units import SENTENCE
from lc_ray.corpus.words import with_words
from lc_ray.devices import dtype_on, local_device
from lc_ray.errors import InputError
from lc_ray.explorer.layers import Layer
from lc_ray.explorer.settings import ServeSettings
from lc_ray.explorer.views import Json, Views
from lc_ray.run.classifiers import classifiers
from lc_ray.run.records import digest
from lc_ray.run.stored import Stored
from lc_ray.run.tables import read_phrase_list

MOST_WORDS = 200


class _Assignment(NamedTuple):
    concepts: list[int]
    confidences: list[float | None]  # None without a classifier, as is the threshold
    threshold: float | None


class SentenceReader:
    """Runs the run's model on typed sentences. It loads the model for the first of them."""

    def __init__(self, settings: ServeSettings) -> None:
        self._settings = settings
        self._one_at_a_time = threading.Lock()
        self._classifiers: dict[str, Any] = {}
        # This has at most one model, with a hash of what it was loaded for. A rerun may have changed that.
        self._encoders: dict[str, Any] = {}

    def read(self, views: Views, number: int, text: str) -> Json:
        """Split a sentence with Moses, and give a concept of layer `number` to each of its words, or other units."""
        layer = views.layer(number)
        stored = views.stored
        words = []
        for block in read_list([text], ""):
            words += with_words(block, False, stored.language, stored.word_splitter)["words"][0].as_py()
        if not 0 < len(words) <= MOST_WORDS:
            raise InputError(f"Give a sentence of 1 to {MOST_WORDS} words.")
        units, positions, vectors = self._encode(stored, " ".join(composed(text).split()), words, number)
        assigned = self._assign(stored, layer, vectors)
        by_position = dict(zip(positions, zip(assigned.concepts, assigned.confidences, strict=True), strict=True))
        return {
            "threshold": assigned.threshold,
            "words": [[word, *by_position.get(position, (None, None))] for position, word in enumerate(units)],
            "concepts": views.cards(layer, np.unique(assigned.concepts).tolist()),
        }

    def _encode(
        self, stored: Stored, text: str, words: list[str], number: int
    ) -> tuple[list[str], list[int], np.ndarray]:
        """Return a sentence's units, the rows of those that the tokenizer keeps, and their vectors in a layer."""
        from lc_ray.encode.words import Words

        phrases = read_phrase_list(stored.folder, stored["occurrences"].tables.get("phrases"))
        units = Words.every_unit(pa.array([words]), stored.unit, phrases).written_as(pa.table({"text": [text]}))
        with self._one_at_a_time:
            encoder = self._encoder(stored)
            readable, positions = units.readable(encoder.splitter)
            if stored.state.settings.get("drop_first_word") and stored.unit != SENTENCE and len(words) > 1:
                later = np.flatnonzero(readable.position > 0)
                readable = readable.take(later)
                positions = positions[later]
            if not len(positions):
                raise InputError("The model's tokenizer erases all of that.")
            prepared = encoder.prepare_words(readable)
            encoded = encoder.encode(prepared, [number], "float32", lambda _: None)
        if encoded.not_finite is not None:
            raise InputError("The model gives a value that is not finite for this sentence.")
        return units.texts.to_pylist(), positions.tolist(), encoded.vectors[number]

    def _assign(self, stored: Stored, layer: Layer, vectors: np.ndarray) -> _Assignment:
        """Give vectors their concepts by the layer's classifier, or by the nearest centroid if it has none."""
        import torch

        from lc_ray.bcn.classifier.model import Classifier
        from lc_ray.bcn.classifier.spec import ClassifierSpec

        result = classifiers(stored, [layer.number]).get(layer.number)
        if result is None:
            return _Assignment(layer.geometry.assign(vectors).tolist(), [None] * len(vectors), None)
        spec = ClassifierSpec.parse(result.info["spec"])
        if spec.weights.path not in self._classifiers:
            self._classifiers[spec.weights.path] = Classifier.from_bytes(stored.folder.get_checked(spec.weights), "cpu")
        concepts, confidences = self._classifiers[spec.weights.path](torch.from_numpy(vectors))
        return _Assignment(concepts.tolist(), confidences.tolist(), spec.threshold)

    def _encoder(self, stored: Stored) -> Any:
        from lc_ray.encode.encoder import Encoder
        from lc_ray.encode.model import recall

        key = digest([stored.state.results.get(f"vectors/{layer}") for layer in stored.layers])
        if key not in self._encoders:
            settings = stored.state.settings
            device = local_device(self._settings.device)
            source = recall(stored.model, self._settings.model, None, self._settings.trust_remote_code)
            self._encoders = {key: Encoder(source, dtype_on(device, settings["dtype"]), device, stored.pooling)}
        return self._encoders[key]
