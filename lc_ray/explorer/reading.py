"""The concepts of a sentence that the reader types."""

import threading
from functools import cached_property
from typing import Any

import numpy as np

from lc_ray.corpus.readers import read_list
from lc_ray.corpus.words import with_words
from lc_ray.devices import dtype_on, local_device
from lc_ray.encode.spec import ModelSpec
from lc_ray.errors import InputError
from lc_ray.explorer.settings import ServeSettings
from lc_ray.explorer.views import Json, Views
from lc_ray.run.classifiers import classifiers

MOST_WORDS = 200


class Reader:
    """The model is loaded for the first sentence."""

    def __init__(self, views: Views, settings: ServeSettings) -> None:
        self._views, self._settings, self._one_at_a_time = views, settings, threading.Lock()
        self._classifiers: dict[str, Any] = {}

    def read(self, number: int, text: str) -> Json:
        """By the layer's classifier, or by the nearest centroid where it has none. Typed text is split by Moses."""
        import torch

        from lc_ray.bcn.classifier.model import Classifier
        from lc_ray.bcn.classifier.spec import ClassifierSpec
        from lc_ray.encode.words import Words

        layer, stored = self._views.layer(number), self._views.stored
        words = [
            word
            for block in read_list([text], "")
            for word in with_words(block, False, stored.language)["words"][0].as_py()
        ]
        if not 0 < len(words) <= MOST_WORDS:
            raise InputError(f"Give a sentence of 1 to {MOST_WORDS} words.")
        with self._one_at_a_time:
            readable, rows = Words.every([words]).readable(self._encoder.splitter)
            if not len(rows):
                raise InputError("The model's tokenizer erases all of that.")
            prepared = self._encoder.prepare(readable.sentences, readable.sentence, readable.position)
            encoded = self._encoder.encode(prepared, [number], "float32", lambda _: None)
        if encoded.not_finite is not None:
            raise InputError("The model gives a value that is not finite for this sentence.")
        x, threshold = encoded.vectors[number], None
        if result := classifiers(stored, [number]).get(number):
            spec = ClassifierSpec.parse(result.info["spec"])
            if spec.weights.path not in self._classifiers:
                self._classifiers[spec.weights.path] = Classifier.from_bytes(
                    stored.folder.get_checked(spec.weights), "cpu"
                )
            concepts, confidences = (t.tolist() for t in self._classifiers[spec.weights.path](torch.from_numpy(x)))
            threshold = spec.threshold
        else:
            concepts, confidences = layer.geometry.assign(x).tolist(), [None] * len(rows)
        said = dict(zip(rows.tolist(), zip(concepts, confidences, strict=True), strict=True))
        return {
            "threshold": threshold,
            "words": [[word, *said.get(i, (None, None))] for i, word in enumerate(words)],
            "concepts": self._views.card(layer, np.unique(concepts).tolist()),
        }

    @cached_property
    def _encoder(self) -> Any:
        from lc_ray.encode.encoder import Encoder
        from lc_ray.encode.model import recall

        state, device = self._views.stored.state, local_device(self._settings.device)
        source = recall(
            ModelSpec(**state.resolved["model"]), self._settings.model, None, self._settings.trust_remote_code
        )
        dtype = dtype_on(device, state.settings["dtype"])
        return Encoder(source, dtype, device, state.settings["pooling"])
