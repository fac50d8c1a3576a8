"""The one way in which new vectors get a layer's concepts: by its classifier, or by the nearest centroid.

`Labeller` hands it the vectors of an encoder. `explain` and `ablate` hand it those of a model with its head.
`make gpu-check` uses an assigner on machines without pydantic, so what reads a run is imported only when it is needed.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from lc_ray.bcn.classifier.model import Classifier
from lc_ray.bcn.classifier.strangeness import UNKNOWN_WORD, are_function_words, in_strange_sentences
from lc_ray.corpus.phrases import PhraseList
from lc_ray.encode.reading import Reading
from lc_ray.encode.words import Words
from lc_ray.errors import MissingPartError

if TYPE_CHECKING:
    from lc_ray.bcn.classifier.spec import ClassifierSpec
    from lc_ray.run.geometry import Geometry
    from lc_ray.run.stored import Stored
    from lc_ray.store.folder import Folder

# These are the values of --assign.
CLASSIFIER = "classifier"
NEAREST = "nearest"
# With this value of --words, a word that is unlike anything clustered gets no concept.
KNOWN = "known"


@dataclass(frozen=True)
class Assigner:
    """All that any worker needs to find a layer's concepts in new text.

    Attributes:
        layer: The layer of the concepts.
        reading: How the text is read.
        phrases: The phrases to look for, in a run of phrases.
        weights: A serialised `Classifier`.
        threshold: The least confidence that is trusted. It is None where the nearest centroid decides, since that
            gives no confidence.
        digest: Stands for all this in a key.
        left_out: The words that get no concept, whatever their vectors are.
    """

    layer: int
    reading: Reading
    phrases: PhraseList | None
    weights: bytes
    threshold: float | None
    digest: list[str]
    left_out: tuple[str, ...] = ()

    @classmethod
    def of_classifier(cls, folder: "Folder", spec: "ClassifierSpec") -> "Assigner":
        """Read a trained classifier from the folder of a run or a BCN."""
        from lc_ray.run.tables import read_phrase_list

        phrases = read_phrase_list(folder, spec.phrases)
        weights = folder.get_checked(spec.weights)
        return cls(spec.layer, spec.reading, phrases, weights, spec.threshold, [spec.weights.checksum])

    @classmethod
    def of_run(cls, stored: "Stored", layer: int | None, how: str, words: str = KNOWN) -> "Assigner":
        """Read what --assign and --words ask for. A `layer` of None is the last that can serve.

        Raises:
            MissingPartError: The layer has no classifier, and `how` asks for it.
        """
        from lc_ray.bcn.classifier.familiarity import familiarity

        of_all = cls._of_all_words(stored, layer, how)
        if words != KNOWN:
            return of_all
        known = familiarity(stored, of_all.layer)
        digest = [*of_all.digest, known.place]
        return replace(of_all, weights=known.added_to(of_all.weights), digest=digest, left_out=tuple(known.left_out))

    @classmethod
    def _of_all_words(cls, stored: "Stored", layer: int | None, how: str) -> "Assigner":
        from lc_ray.bcn.classifier.spec import ClassifierSpec
        from lc_ray.run import catalogue
        from lc_ray.run.classifiers import classifier_of
        from lc_ray.run.geometry import geometry
        from lc_ray.run.tables import read_phrase_list

        checked_layer = stored.chosen_layer(layer)
        if how == NEAREST:
            phrases = read_phrase_list(stored.folder, stored["occurrences"].tables.get("phrases"))
            digest = [stored[f"{stage}/{checked_layer}"].digest for stage in ("concepts", "vectors")]
            digest.append(stored.normalize(checked_layer))
            weights = nearest_centroid(geometry(stored, checked_layer)).to_bytes()
            return cls(checked_layer, stored.reading, phrases, weights, None, digest)
        try:
            spec = ClassifierSpec.parse(catalogue.CLASSIFIER.facts(classifier_of(stored, layer)).spec)
        except MissingPartError as error:
            raise MissingPartError(f"{error}\nOr give --assign nearest, to go by the nearest centroid.") from None
        return cls.of_classifier(stored.folder, replace(spec, reading=stored.reading))

    def on(self, device: torch.device) -> Classifier:
        """Load the function from vectors to their concepts and confidences onto a device."""
        return Classifier.from_bytes(self.weights, str(device))

    def known(self, words: Words, strangeness: np.ndarray) -> np.ndarray:
        """Mark the words that are like the clustered ones. Their `strangeness` is from `Classifier.strangeness_of`."""
        if not self.left_out and not strangeness.any():
            return np.ones(len(strangeness), bool)
        texts = words.texts.dictionary_encode()
        types = texts.dictionary.cast(pa.string())
        type_of_word = texts.indices.to_numpy()
        is_left_out = pc.is_in(types, pa.array(self.left_out, pa.string())).to_numpy(zero_copy_only=False)
        is_content = ~(are_function_words(types) | is_left_out)[type_of_word]
        is_strange = (strangeness >= UNKNOWN_WORD) | in_strange_sentences(strangeness, words.sentence, is_content)
        return ~(is_strange | is_left_out[type_of_word])


def best_way(stored: "Stored", layer: int) -> str:
    """Choose the classifier if the layer has one, and otherwise the nearest centroid."""
    from lc_ray.run.classifiers import classifiers

    return CLASSIFIER if classifiers(stored, [layer]) else NEAREST


def nearest_centroid(space: "Geometry") -> Classifier:
    """Make the linear classifier whose likeliest concept is the one with the nearest centroid."""
    all_centroids = torch.tensor(space.centroids)
    scale = torch.tensor(space.scale)
    # Measuring from the centroids' mean keeps the products small, and so precise.
    origin = all_centroids.mean(0)
    centroids = all_centroids - origin
    return Classifier(centroids / scale, -centroids.square().sum(1) / 2, origin * scale, space.unit)
