"""Dictionaries: lists of features, each of which gives every vector a score. Most can also rebuild a vector.

A dictionary can be sent to a worker, which then puts it `on` its device.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lc_ray.bcn.classifier.assigner import nearest_centroid
from lc_ray.bcn.classifier.model import Classifier
from lc_ray.bcn.classifier.products import linear
from lc_ray.encode.autoencoder import Autoencoder
from lc_ray.run.geometry import Geometry
from lc_ray.scoring.occurrences import Space

# A vector keeps its scores for so many prototypes, and has 0 for the others.
ACTIVE = 16
# A batch's scores take at most about so many values.
_BATCH_VALUES = 2**23


class Loaded(NamedTuple):
    """A dictionary on a device. Both functions take float32 vectors, as (rows, width).

    Attributes:
        scores: Gives (rows, features).
        rebuilt: Gives what the dictionary keeps of each vector, as (rows, width). Not every dictionary has it.
    """

    scores: Callable[[Tensor], Tensor]
    rebuilt: Callable[[Tensor], Tensor] | None


@dataclass(frozen=True)
class Prototypes:
    """A vector for each feature, such as each concept's mean.

    A vector's score is its cosine with a prototype once both are standardised. Only its `ACTIVE` highest scores are
    kept, and none below 0. It is rebuilt as the prototype that is nearest in the space that was clustered.

    Attributes:
        vectors: The prototypes, in the model's own units, as (features, width).
        space: What standardises the vectors.
        geometry: The prototypes in the space that was clustered. Without it, no vector can be rebuilt.
    """

    vectors: np.ndarray
    space: Space
    geometry: Geometry | None = None

    @property
    def features(self) -> int:
        """The number of features."""
        return len(self.vectors)

    def on(self, device: str) -> Loaded:
        """Put the dictionary on a device."""
        prototypes = torch.tensor(self.vectors, device=device)
        mean = torch.tensor(self.space.mean, device=device)
        deviation = torch.tensor(self.space.deviation, device=device)

        def direction_of(vectors: Tensor) -> Tensor:
            return torch.nn.functional.normalize((vectors - mean) / deviation)

        directions = direction_of(prototypes)

        def scores(vectors: Tensor) -> Tensor:
            cosines = linear(direction_of(vectors), directions).clamp_(0, 1)
            highest, features = cosines.topk(min(ACTIVE, self.features), sorted=False)
            return torch.zeros_like(cosines).scatter_(1, features, highest)

        if self.geometry is None:
            return Loaded(scores, None)
        classify = Classifier.from_bytes(nearest_centroid(self.geometry).to_bytes(), device)
        return Loaded(scores, lambda vectors: prototypes[classify(vectors)[0]])


@dataclass(frozen=True)
class AutoencoderFeatures:
    """A sparse autoencoder's features. `opening` is the piece that it needs before each text, if the run has none."""

    autoencoder: Autoencoder
    opening: int | None

    @property
    def features(self) -> int:
        """The number of features."""
        return self.autoencoder.features

    def on(self, device: str) -> Loaded:
        """Put the dictionary on a device."""
        autoencoder = self.autoencoder.to(device)

        def scores(vectors: Tensor) -> Tensor:
            return autoencoder.encode(autoencoder.as_trained(vectors)).activations

        return Loaded(scores, None if autoencoder.is_transcoder else autoencoder.rebuild)


@dataclass(frozen=True)
class Directions:
    """A direction for each feature, as (features, width). A vector's score is its product with the direction."""

    vectors: np.ndarray

    @property
    def features(self) -> int:
        """The number of features."""
        return len(self.vectors)

    def on(self, device: str) -> Loaded:
        """Put the dictionary on a device."""
        directions = torch.tensor(self.vectors, dtype=torch.float32, device=device)
        return Loaded(lambda vectors: vectors @ directions.T, None)


@dataclass(frozen=True)
class Dimensions:
    """The model's own dimensions, of which there are `features`. A vector's scores are the vector itself."""

    features: int

    def on(self, device: str) -> Loaded:
        """Give the dictionary's functions, which need nothing on the device."""
        return Loaded(lambda vectors: vectors, None)


Dictionary = Prototypes | AutoencoderFeatures | Directions | Dimensions


def opening_of(dictionary: Dictionary) -> int | None:
    """Give the piece that must be put before each text for a dictionary, or None if the run's reading serves."""
    return dictionary.opening if isinstance(dictionary, AutoencoderFeatures) else None


def batch_rows(dictionary: Dictionary) -> int:
    """Give the number of vectors to score at once."""
    return max(1, _BATCH_VALUES // dictionary.features)
