"""Text that the reader types: its limit, examples of it to try, and the concepts of a typed sentence."""

import threading
from typing import TYPE_CHECKING, Annotated

import numpy as np

from lc_ray.corpus.written import Excerpt
from lc_ray.errors import InputError
from lc_ray.explorer.settings import ServeSettings
from lc_ray.explorer.views import Json, Views, at_most
from lc_ray.run.excerpts import Quote

if TYPE_CHECKING:
    from lc_ray.bcn.classifier.typed_text import TypedText

MOST_WORDS = 200
_EXAMPLES = 3
# The examples are chosen among this many occurrences, evenly spread, as those whose sentences are nearest a length.
_CANDIDATES = 24
_EXAMPLE_WORDS = 12


TypedIn = Annotated[str, at_most(10_000)]


def example_texts(views: Views) -> list[Excerpt]:
    """Choose a few of the run's short sentences, each as the text before one of its words, that word, and the rest."""
    token_ids = np.unique(np.linspace(0, views.index.n - 1, _CANDIDATES).astype(int))

    def awkwardness(quote: Quote) -> tuple[bool, int]:
        is_plain = quote.written.marked.isalpha() and quote.position > 2
        return not is_plain, abs(len(quote.words) - _EXAMPLE_WORDS)

    quotes = sorted(views.index.excerpts.quote(token_ids), key=awkwardness)
    return list({"".join(quote.written): quote.written for quote in quotes}.values())[:_EXAMPLES]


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
            raise InputError(f"That has {word_count:,} words. Give a sentence of 1 to {MOST_WORDS}.")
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
