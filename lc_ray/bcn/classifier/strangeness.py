"""Telling which words are unlike anything that was clustered.

A classifier shares all its probability among its concepts, so it can be sure of a concept for a word that is far from
them all. A word's *strangeness* is therefore its distance from the nearest concept, relative to that concept's own
radius. Distances are Mahalanobis's, under the covariance within concepts. Strangeness is given as a percentile, 0 to
99, among words that a first fit never saw.

A concept of one word is tight, so a new name can be far from the nearest concept and yet lie well within a wider one.
The highest strangeness is therefore only for a word that is far from every concept.
"""

from dataclasses import dataclass, fields, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from lc_ray.corpus.select import closed_class_spellings

# A word of this strangeness is unknown. So is at most 1 in 100 of the new words of the run's own kind.
UNKNOWN_WORD = 99
# A sentence in another language has many strange words, and its other words then get wrong concepts too. So all its
# words are unknown if it has enough content words to tell, and their mean strangeness is this high.
UNKNOWN_SENTENCE = 80
FEWEST_CONTENT_WORDS = 5
# Beside a classifier's own tensors, the names of these start so.
PREFIX = "strangeness/"
# This keeps the log of a distance finite in a concept of equal vectors.
_FLOOR = 0.01


@dataclass(frozen=True)
class Strangeness:
    """Measures how far vectors of d numbers lie from K concepts."""

    mean: Tensor  # (d,)
    scale: Tensor  # (d,)
    whitening: Tensor  # (d, d). After it, vectors vary by about 1 in every direction within a concept.
    centroids: Tensor  # (K, d), whitened
    radii: Tensor  # (K,). The mean `log_distance` of each concept's own vectors.
    percentiles: Tensor  # (99,). The first scores at which each strangeness from 1 to 99 begins.
    far_from_all: Tensor  # (). The 99th percentile of the second score.

    def __call__(self, vectors: Tensor) -> Tensor:
        """Give each vector's strangeness."""
        from_nearest, from_any = self.scores(vectors)
        strangeness = torch.bucketize(from_nearest, self.percentiles)
        return strangeness.where(from_any > self.far_from_all, strangeness.clamp(max=UNKNOWN_WORD - 1))

    def scores(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Give each vector's `log_distance` less the radius: for its nearest concept, and the least for any concept."""
        whitened = self.whitened(vectors)
        squares = torch.addmm(self.centroids.square().sum(1), whitened, self.centroids.T, alpha=-2)
        nearest = squares.argmin(1)
        squares.add_(whitened.square().sum(1, keepdim=True) + _FLOOR * whitened.shape[1])
        least = squares.mul_((-self.radii).exp()).argmin(1)
        # The products are quick, and subtracting is precise.
        return self._score(whitened, nearest), self._score(whitened, least)

    def _score(self, whitened: Tensor, concepts: Tensor) -> Tensor:
        return log_distance(whitened - self.centroids[concepts]) - self.radii[concepts]

    def whitened(self, vectors: Tensor) -> Tensor:
        """Bring vectors into the space of `centroids`."""
        return ((vectors - self.mean) / self.scale) @ self.whitening

    def to_tensors(self) -> dict[str, Tensor]:
        """List the tensors to store. The two large ones are float16."""
        small = replace(self, whitening=self.whitening.half(), centroids=self.centroids.half())
        return {PREFIX + name: tensor for name, tensor in vars(small).items()}

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor], device: str) -> "Strangeness | None":
        """Load what `to_tensors` gave onto a device, if that is among the tensors."""
        if not any(name.startswith(PREFIX) for name in tensors):
            return None
        return cls(*(tensors[PREFIX + field.name].float().to(device) for field in fields(cls)))


def log_distance(differences: Tensor) -> Tensor:
    """Give the log of each row's mean square."""
    return (differences.square().mean(1) + _FLOOR).log()


def are_function_words(texts: pa.Array) -> np.ndarray:
    """Mark the English function words, and the words that have no letter or digit."""
    is_listed = pc.is_in(texts, pa.array(sorted(closed_class_spellings()), texts.type))
    return pc.or_(is_listed, pc.match_substring_regex(texts, r"^[^\pL\pN]*$")).to_numpy(zero_copy_only=False)


def in_strange_sentences(strangeness: np.ndarray, sentence: np.ndarray, is_content: np.ndarray) -> np.ndarray:
    """Mark the words whose sentence is unknown as a whole. Each argument has an entry for each word."""
    counts = np.bincount(sentence, is_content)
    totals = np.bincount(sentence, strangeness * is_content)
    return ((counts >= FEWEST_CONTENT_WORDS) & (totals >= UNKNOWN_SENTENCE * counts))[sentence]
