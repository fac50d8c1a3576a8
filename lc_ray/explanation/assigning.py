"""Giving the words of new text the run's concepts, from the hidden states of a pass that is made anyway."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from lc_ray.bcn.classifier.model import Classifier
from lc_ray.bcn.classifier.spec import ClassifierSpec
from lc_ray.corpus.phrases import PhraseList
from lc_ray.corpus.units import SENTENCE
from lc_ray.encode.batches import Batch, ranges
from lc_ray.encode.whole import WholeModel
from lc_ray.encode.words import Words
from lc_ray.errors import MissingPartError
from lc_ray.run.classifiers import classifier_of
from lc_ray.run.geometry import Geometry, geometry
from lc_ray.run.stored import Stored
from lc_ray.run.tables import read_phrase_list


@dataclass(frozen=True)
class Assignment:
    """All that a worker needs to find a layer's concepts in new text.

    Attributes:
        layer: The layer of the concepts.
        unit: The run's --unit.
        pooling: Which pieces give an occurrence's vector.
        phrases: The phrases to look for, in a run of phrases.
        weights: The classifier's file, or None where the nearest of `centroids` decides.
        digest: Stands for all this in a key.
    """

    layer: int
    unit: str
    pooling: str
    phrases: PhraseList | None
    weights: bytes | None
    centroids: Geometry | None
    digest: list[str]

    @classmethod
    def of(cls, stored: Stored, layer: int | None, how: str) -> "Assignment":
        """Read what --assign needs. A `layer` of None is the last that can serve.

        Raises:
            MissingPartError: The layer has no classifier, and `how` asks for it.
        """
        checked_layer = stored.chosen_layer(layer)
        phrases = read_phrase_list(stored.folder, stored["occurrences"].tables.get("phrases"))
        if how == "nearest":
            digest = [stored[f"{stage}/{checked_layer}"].digest for stage in ("concepts", "vectors")]
            digest.append(stored.state.settings["normalize"])
            centroids = geometry(stored, checked_layer)
            return cls(checked_layer, stored.unit, stored.pooling, phrases, None, centroids, digest)
        try:
            spec = ClassifierSpec.parse(classifier_of(stored, layer).info["spec"])
        except MissingPartError as error:
            raise MissingPartError(f"{error}\nOr give --assign nearest, to go by the nearest centroid.") from None
        weights = stored.folder.get_checked(spec.weights)
        return cls(spec.layer, stored.unit, stored.pooling, phrases, weights, None, [spec.weights.checksum])


@dataclass(frozen=True)
class Pieces:
    """Where the occurrences of a batch lie: occurrence i has the pieces start[i]..stop[i]-1 of window[i]."""

    window: np.ndarray
    start: np.ndarray
    stop: np.ndarray

    @classmethod
    def of(cls, batch: Batch) -> "Pieces":
        """Read the pieces that a batch pools."""
        window, start = np.divmod(batch.pooled[batch.starts], batch.inputs["input_ids"].shape[1])
        return cls(window, start, start + np.diff(batch.starts, append=len(batch.pooled)))

    def masks(self, length: int) -> np.ndarray:
        """Mark each occurrence's pieces in its window, as (occurrences, length)."""
        places = np.arange(length)
        return (self.start[:, None] <= places) & (places < self.stop[:, None])


class Assigner:
    """Finds the occurrences of sentences, and their concepts, beside a whole model.

    Attributes:
        covering: The pooling under which a layout lists all of an occurrence's pieces.
    """

    def __init__(self, assignment: Assignment, model: WholeModel) -> None:
        self._assignment = assignment
        self._model = model
        self._classifier = Classifier.from_bytes(assignment.weights, str(model.device)) if assignment.weights else None
        self.covering = assignment.pooling if assignment.unit == SENTENCE else "mean"

    def occurrences(self, sentences: pa.ListArray) -> Words:
        """Choose every word, phrase or sentence that has a vector."""
        every = Words.every_unit(sentences, self._assignment.unit, self._assignment.phrases)
        return every.readable(self._model.splitter)[0]

    def concepts(self, state: torch.Tensor, pieces: Pieces) -> tuple[np.ndarray, np.ndarray | None]:
        """Give each occurrence of a batch its concept, and the classifier's confidence if there is a classifier."""
        pooling = self._assignment.pooling
        start = pieces.stop - 1 if pooling == "last" else pieces.start
        stop = pieces.start + 1 if pooling == "first" else pieces.stop
        length = state.shape[1]
        arrays = self._model.upload(
            {
                "pooled": ranges(pieces.window * length + start, stop - start),
                "starts": np.cumsum(stop - start) - (stop - start),
            }
        )
        flat = state.flatten(0, 1).float()
        vectors = torch.nn.functional.embedding_bag(arrays["pooled"], flat, arrays["starts"], mode="mean")
        if self._classifier:
            concept, confidence = self._classifier(vectors)
            return concept.cpu().numpy(), self._model.check_finite(confidence.cpu().numpy())
        assert self._assignment.centroids
        return self._assignment.centroids.assign(self._model.check_finite(vectors.cpu().numpy())), None


def within_one_window(model: WholeModel, sentences: pa.ListArray) -> tuple[pa.ListArray, int]:
    """Cut each sentence down to the words that the model can read at once, and count the sentences that lose some."""
    room = model.max_length - len(model.splitter.before) - len(model.splitter.after)
    words = sentences.flatten()
    _, piece_counts = model.splitter.split(words)
    pieces_before = np.r_[0, np.cumsum(np.minimum(piece_counts, room))]
    offsets = sentences.offsets.to_numpy() - sentences.offsets[0].as_py()
    sentence = pc.list_parent_indices(sentences).to_numpy()
    fits = pieces_before[1:] - pieces_before[offsets[sentence]] <= room
    kept_before = np.r_[0, np.cumsum(fits)].astype(np.int32)
    shortened = pa.ListArray.from_arrays(kept_before[offsets], words.filter(fits))
    return shortened, len(np.unique(sentence[~fits]))
