"""Encoding words and classifying their vectors in one go, so that the vectors never leave the device."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from lc_ray.bcn.classifier.assigner import Assigner
from lc_ray.encode.encoder import Encoder, InTurn, Launched, Prepared
from lc_ray.encode.model import ModelSource
from lc_ray.encode.words import Words
from lc_ray.errors import InputError


@dataclass(frozen=True)
class Assigned:
    """Words with their concepts. Those that the reading gives no vector are left out."""

    words: Words
    rows: np.ndarray  # Each word's place among the words that were given.
    concept: np.ndarray
    confidence: np.ndarray
    counts: dict[str, int]  # How many words were erased, and what the encoder counted.


class Labeller(InTurn):
    """A model and an assigner on one device. With `all_layers`, it can later be given another layer's assigner."""

    def __init__(
        self, assigner: Assigner, source: ModelSource, dtype: str, device: str, all_layers: bool = False
    ) -> None:
        super().__init__(Encoder(source, dtype, device, assigner.reading, None if all_layers else assigner.layer))
        self.use(assigner)

    def use(self, assigner: Assigner) -> None:
        """Give the concepts of this assigner from now on. It must have the reading that the first one had."""
        self.assigner = assigner
        self._classifier = assigner.on(self.encoder.device)

    def assign(self, given: Words, advance: Callable[[int], None]) -> Assigned:
        """Give each word its likeliest concept, and report the encoded sentences to `advance`.

        Raises:
            InputError: The model gives a vector that is not finite.
        """
        words, rows, counts = self.encoder.reader.studied(given)
        if not len(rows):
            return Assigned(words, rows, np.empty(0, np.int32), np.empty(0, np.float32), counts)
        prepared = self.encoder.prepare(words)
        results, encoder_counts = self.in_turn(self._launch, prepared, advance)
        concept, confidence = results
        not_finite = np.flatnonzero(np.isnan(confidence))
        if len(not_finite):
            sentence_number = int(words.sentence[not_finite[0]])
            sentence = " ".join(words.sentences[sentence_number].as_py())
            raise InputError(
                f"The model gives a value that is not finite for {sentence!r:.200}. float16 ends at 65,504: "
                "build into a new folder with --dtype float32 or bfloat16."
            )
        return Assigned(words, rows, concept, confidence, counts | encoder_counts)

    def _launch(self, prepared: Prepared, advance: Callable[[int], None]) -> Launched:
        """Give the device a shard's work. The results are each row's concept and confidence."""
        concepts = torch.empty(prepared.layout.rows, dtype=torch.int32, device=self.encoder.device)
        confidences = torch.empty_like(concepts, dtype=torch.float32)

        def classify(_layer: int, rows: torch.Tensor, vectors: torch.Tensor) -> None:
            concept, confidence = self._classifier(vectors)
            concepts.index_copy_(0, rows, concept.int())
            confidences.index_copy_(0, rows, confidence)

        counts = self.encoder.stream(prepared, [self.assigner.layer], classify, advance)
        return Launched(self.encoder.transfers.queue(concepts, confidences), counts)
