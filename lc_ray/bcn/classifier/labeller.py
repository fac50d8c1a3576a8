"""Encoding words and classifying their vectors in one go, so that the vectors never leave the device."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch

from lc_ray.bcn.classifier.assigner import Assigner
from lc_ray.bcn.classifier.candidates import MOST_OTHERS, other_columns
from lc_ray.encode.encoder import Encoder, InTurn, Launched, Prepared
from lc_ray.encode.model import ModelSource
from lc_ray.encode.words import Words
from lc_ray.errors import InputError


@dataclass(frozen=True)
class Assigned:
    """Words with their likeliest concepts. Those that the reading gives no vector are left out."""

    words: Words
    rows: np.ndarray  # Each word's place among the words that were given.
    concept: np.ndarray
    confidence: np.ndarray
    others: dict[str, pa.Array]  # The columns that list each word's next likeliest concepts.
    known: np.ndarray  # Marks the words that are like the clustered ones. The others are to get no concept.
    counts: dict[str, int]  # How many words were erased, and what the encoder counted.


class Labeller(InTurn):
    """A model and an assigner on one device. With `all_layers`, it can later be given another layer's assigner."""

    def __init__(
        self, assigner: Assigner, source: ModelSource, dtype: str, device: str, all_layers: bool = False
    ) -> None:
        super().__init__(Encoder(source, dtype, device, assigner.reading, None if all_layers else assigner.layer))
        self.use(assigner)

    def use(self, *assigners: Assigner) -> None:
        """Give the concepts of these assigners from now on, which are in the order of their layers.

        They must have the reading that the first one had. `assigner` is the last.
        """
        self.assigner = assigners[-1]
        self._assigners = assigners
        self._classifiers = {assigner.layer: assigner.on(self.encoder.device) for assigner in assigners}

    def assign(self, given: Words, advance: Callable[[int], None]) -> Assigned:
        """Do `assign_at_each_layer` for the last layer."""
        return self.assign_at_each_layer(given, advance)[-1]

    def assign_at_each_layer(self, given: Words, advance: Callable[[int], None]) -> list[Assigned]:
        """Give each word its likeliest concept in one pass of the model, and report the sentences to `advance`.

        Raises:
            InputError: The model gives a vector that is not finite.
        """
        words, rows, counts = self.encoder.reader.studied(given)
        if not len(rows):
            no_others = other_columns(np.empty((0, 0), np.int32), np.empty((0, 0), np.int16))
            no_concepts = np.empty(0, np.int32)
            nothing = Assigned(words, rows, no_concepts, np.empty(0, np.float32), no_others, np.empty(0, bool), counts)
            return [nothing] * len(self._classifiers)
        prepared = self.encoder.prepare(words)
        results, encoder_counts = self.in_turn(self._launch, prepared, advance)
        concepts, confidences, others, per_mille, strangeness = results
        not_finite = np.flatnonzero(np.isnan(confidences).any(0))
        if len(not_finite):
            sentence_number = int(words.sentence[not_finite[0]])
            sentence = " ".join(words.sentences[sentence_number].as_py())
            raise InputError(
                f"The model gives a value that is not finite for {sentence!r:.200}. float16 ends at 65,504: "
                "build into a new folder with --dtype float32 or bfloat16."
            )
        counts |= encoder_counts
        by_layer = []
        for place, assigner in enumerate(self._assigners):
            lists = other_columns(others[place], per_mille[place])
            known = assigner.known(words, strangeness[place])
            by_layer.append(Assigned(words, rows, concepts[place], confidences[place], lists, known, counts))
        return by_layer

    def _launch(self, prepared: Prepared, advance: Callable[[int], None]) -> Launched:
        """Give the device a shard's work. The results are those of `with_others` and `strangeness_of`, by layer."""
        layers = list(self._classifiers)
        device = self.encoder.device
        shape = (len(layers), prepared.layout.rows)
        count = min(MOST_OTHERS, max(len(classifier.bias) for classifier in self._classifiers.values()) - 1)
        concepts = torch.empty(shape, dtype=torch.int32, device=device)
        confidences = torch.empty(shape, dtype=torch.float32, device=device)
        others = torch.empty((*shape, count), dtype=torch.int32, device=device)
        per_mille = torch.zeros((*shape, count), dtype=torch.int16, device=device)
        strangeness = torch.empty(shape, dtype=torch.uint8, device=device)

        def classify(layer: int, rows: torch.Tensor, vectors: torch.Tensor) -> None:
            classifier = self._classifiers[layer]
            place = layers.index(layer)
            own_count = min(count, len(classifier.bias) - 1)
            lists = [whole[place, :, :own_count] for whole in (others, per_mille)]
            targets = [concepts[place], confidences[place], *lists, strangeness[place]]
            results = [*classifier.with_others(vectors, own_count), classifier.strangeness_of(vectors)]
            for target, values in zip(targets, results, strict=True):
                target.index_copy_(0, rows, values.to(target.dtype))

        counts = self.encoder.stream(prepared, layers, classify, advance)
        return Launched(self.encoder.transfers.queue(concepts, confidences, others, per_mille, strangeness), counts)
