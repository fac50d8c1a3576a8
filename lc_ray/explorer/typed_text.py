"""The concepts of a sentence that the reader types."""

import threading
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lc_ray.corpus.readers import read_list
from lc_ray.corpus.words import with_words
from lc_ray.devices import dtype_on, local_device
from lc_ray.errors import InputError
from lc_ray.explorer.layers import Layer
from lc_ray.explorer.settings import ServeSettings
from lc_ray.explorer.views import Json, Views
from lc_ray.run.classifiers import classifiers

MOST_WORDS = 200


class _Assignment(NamedTuple):
    concepts: list[int]
    confidences: list[float | None]  # None without a classifier, as is the threshold
    threshold: float | None


class SentenceReader:
    """Runs the run's model on typed sentences. It loads the model for the first of them."""

    def __init__(self, views: Views, settings: ServeSettings) -> None:
        self._views = views
        self._settings = settings
        self._one_at_a_time = threading.Lock()
        self._classifiers: dict[str, Any] = {}

    def read(self, number: int, text: str) -> Json:
        """Split a sentence with Moses, and give each of its words a concept of layer `number`."""
        layer = self._views.layer(number)
        words = []
        for block in read_list([text], ""):
            words += with_words(block, False, self._views.stored.language)["words"][0].as_py()
        if not 0 < len(words) <= MOST_WORDS:
            raise InputError(f"Give a sentence of 1 to {MOST_WORDS} words.")
        positions, vectors = self._encode(words, number)
        assigned = self._assign(layer, vectors)
        by_position = dict(zip(positions, zip(assigned.concepts, assigned.confidences, strict=True), strict=True))
        return {
            "threshold": assigned.threshold,
            "words": [[word, *by_position.get(position, (None, None))] for position, word in enumerate(words)],
            "concepts": self._views.cards(layer, np.unique(assigned.concepts).tolist()),
        }

    def _encode(self, words: list[str], number: int) -> tuple[list[int], np.ndarray]:
        """Return the positions of the words that the tokenizer keeps, and their vectors in layer `number`."""
        from lc_ray.encode.words import Words

        with self._one_at_a_time:
            readable, positions = Words.every([words]).readable(self._encoder.splitter)
            if not len(positions):
                raise InputError("The model's tokenizer erases all of that.")
            prepared = self._encoder.prepare(readable.sentences, readable.sentence, readable.position)
            encoded = self._encoder.encode(prepared, [number], "float32", lambda _: None)
        if encoded.not_finite is not None:
            raise InputError("The model gives a value that is not finite for this sentence.")
        return positions.tolist(), encoded.vectors[number]

    def _assign(self, layer: Layer, vectors: np.ndarray) -> _Assignment:
        """Give vectors their concepts by the layer's classifier, or by the nearest centroid if it has none."""
        import torch

        from lc_ray.bcn.classifier.model import Classifier
        from lc_ray.bcn.classifier.spec import ClassifierSpec

        stored = self._views.stored
        result = classifiers(stored, [layer.number]).get(layer.number)
        if result is None:
            return _Assignment(layer.geometry.assign(vectors).tolist(), [None] * len(vectors), None)
        spec = ClassifierSpec.parse(result.info["spec"])
        if spec.weights.path not in self._classifiers:
            self._classifiers[spec.weights.path] = Classifier.from_bytes(stored.folder.get_checked(spec.weights), "cpu")
        concepts, confidences = self._classifiers[spec.weights.path](torch.from_numpy(vectors))
        return _Assignment(concepts.tolist(), confidences.tolist(), spec.threshold)

    @cached_property
    def _encoder(self) -> Any:
        from lc_ray.encode.encoder import Encoder
        from lc_ray.encode.model import recall

        state = self._views.stored.state
        device = local_device(self._settings.device)
        source = recall(self._views.stored.model, self._settings.model, None, self._settings.trust_remote_code)
        dtype = dtype_on(device, state.settings["dtype"])
        return Encoder(source, dtype, device, state.settings["pooling"])
