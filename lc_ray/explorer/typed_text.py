"""The concepts of a sentence that the reader types."""

import threading
from typing import TYPE_CHECKING

from lc_ray.errors import InputError
from lc_ray.explorer.settings import ServeSettings
from lc_ray.explorer.views import Json, Views

if TYPE_CHECKING:
    from lc_ray.bcn.classifier.typed_text import TypedText

MOST_WORDS = 200


class SentenceReader:
    """Runs the run's model on typed sentences. It loads the model for the first of them."""

    def __init__(self, settings: ServeSettings) -> None:
        self._settings = settings
        self._one_at_a_time = threading.Lock()
        # This holds a model, so it has at most one entry: by the run's edition.
        self._loaded: dict[str, TypedText] = {}

    def read(self, views: Views, number: int, text: str) -> Json:
        """Give a concept of layer `number` to each of a sentence's words, or other units."""
        layer = views.layer(number)
        word_count = sum(len(block["words"][0]) for block in views.stored.reading.split_typed([text]))
        if not 0 < word_count <= MOST_WORDS:
            raise InputError(f"Give a sentence of 1 to {MOST_WORDS} words.")
        with self._one_at_a_time:
            typed_text = self._load(views, layer.number)
            rows = typed_text([text]).to_pylist()
            threshold = typed_text.assigner.threshold
        concepts = sorted({row["concept"] for row in rows} - {None})
        if not concepts and all(row["confidence"] is None for row in rows):
            if views.stored.reading.drops_first_word and word_count == 1:
                raise InputError("This run leaves out a sentence's first word. Give two words or more.")
            raise InputError("The model's tokenizer erases all of that.")
        return {
            "threshold": threshold,
            "words": [[row["word"], row["concept"], row["confidence"]] for row in rows],
            "concepts": views.cards(layer, concepts),
        }

    def _load(self, views: Views, layer: int) -> "TypedText":
        """Get the layer's classifier ready, or the nearest centroid if it has none."""
        from lc_ray.bcn.classifier.assigner import Assigner, best_way
        from lc_ray.bcn.classifier.typed_text import TypedText
        from lc_ray.encode.model import recall

        stored = views.stored
        assigner = Assigner.of_run(stored, layer, best_way(stored, layer))
        if views.edition not in self._loaded:
            source = recall(stored.model, self._settings.model, None, self._settings.trust_remote_code)
            dtype = stored.settings.dtype
            self._loaded = {views.edition: TypedText(assigner, source, dtype, self._settings.device, all_layers=True)}
        self._loaded[views.edition].use(assigner)
        return self._loaded[views.edition]
