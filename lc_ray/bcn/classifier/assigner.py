"""The one way in which new vectors get a layer's concepts: by its classifier, or by the nearest centroid.

`Labeller` hands it the vectors of an encoder. `explain` and `ablate` hand it those of a model with its head.
`make gpu-check` uses an assigner on machines without pydantic, so what reads a run is imported only when it is needed.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import torch

from lc_ray.bcn.classifier.model import Classifier
from lc_ray.corpus.phrases import PhraseList
from lc_ray.encode.reading import Reading
from lc_ray.errors import MissingPartError

if TYPE_CHECKING:
    from lc_ray.bcn.classifier.spec import ClassifierSpec
    from lc_ray.run.geometry import Geometry
    from lc_ray.run.stored import Stored
    from lc_ray.store.folder import Folder

# These are the values of --assign.
CLASSIFIER = "classifier"
NEAREST = "nearest"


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
    """

    layer: int
    reading: Reading
    phrases: PhraseList | None
    weights: bytes
    threshold: float | None
    digest: list[str]

    @classmethod
    def of_classifier(cls, folder: "Folder", spec: "ClassifierSpec") -> "Assigner":
        """Read a trained classifier from the folder of a run or a BCN."""
        from lc_ray.run.tables import read_phrase_list

        phrases = read_phrase_list(folder, spec.phrases)
        weights = folder.get_checked(spec.weights)
        return cls(spec.layer, spec.reading, phrases, weights, spec.threshold, [spec.weights.checksum])

    @classmethod
    def of_run(cls, stored: "Stored", layer: int | None, how: str) -> "Assigner":
        """Read what --assign asks for. A `layer` of None is the last that can serve.

        Raises:
            MissingPartError: The layer has no classifier, and `how` asks for it.
        """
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
            weights = _nearest_centroid(geometry(stored, checked_layer)).to_bytes()
            return cls(checked_layer, stored.reading, phrases, weights, None, digest)
        try:
            spec = ClassifierSpec.parse(catalogue.CLASSIFIER.facts(classifier_of(stored, layer)).spec)
        except MissingPartError as error:
            raise MissingPartError(f"{error}\nOr give --assign nearest, to go by the nearest centroid.") from None
        return cls.of_classifier(stored.folder, replace(spec, reading=stored.reading))

    def on(self, device: torch.device) -> Classifier:
        """Load the function from vectors to their concepts and confidences onto a device."""
        return Classifier.from_bytes(self.weights, str(device))


def best_way(stored: "Stored", layer: int) -> str:
    """Choose the classifier if the layer has one, and otherwise the nearest centroid."""
    from lc_ray.run.classifiers import classifiers

    return CLASSIFIER if classifiers(stored, [layer]) else NEAREST


def _nearest_centroid(space: "Geometry") -> Classifier:
    """Make the linear classifier whose likeliest concept is the one with the nearest centroid."""
    all_centroids = torch.tensor(space.centroids)
    scale = torch.tensor(space.scale)
    # Measuring from the centroids' mean keeps the products small, and so precise.
    origin = all_centroids.mean(0)
    centroids = all_centroids - origin
    return Classifier(centroids / scale, -centroids.square().sum(1) / 2, origin * scale, space.unit)
