"""Serving a worker's tagged sentences to the training loop, a batch at a time."""

from dataclasses import dataclass

import numpy as np
import torch

from lc_ray.corpus.labelled import Labelled
from lc_ray.encode.batches import ranges
from lc_ray.tagger.features import FineTunedFeatures, FrozenFeatures, upload

# A tag that only the dev set has gets this number, which no prediction equals.
_UNKNOWN_TAG = -1


@dataclass(frozen=True)
class TaggedVectors:
    """The words of a batch, on the device: their vectors, and the numbers of their true tags."""

    vectors: torch.Tensor
    tags: torch.Tensor


class Examples:
    """One worker's sentences of the training set or of the dev set. `tags` lists the tags that the tagger knows."""

    def __init__(self, features: FrozenFeatures | FineTunedFeatures, sentences: Labelled, tags: list[str]) -> None:
        self._features = features
        self.sentence_count = len(sentences)
        self.word_count = sum(len(sentence_tags) for sentence_tags in sentences.tags)
        self.erased_count = self.word_count - len(features.kept)
        number_of_tag = {tag: number for number, tag in enumerate(tags)}
        numbers = []
        for sentence_tags in sentences.tags:
            numbers += [number_of_tag.get(tag, _UNKNOWN_TAG) for tag in sentence_tags]
        self._tag_numbers = torch.tensor(numbers)[features.kept].long()

    def batch(self, sentence_ids: np.ndarray, device: str) -> TaggedVectors | None:
        """Fetch the words of some sentences, whose ids must ascend. Return None if no word of theirs has a vector."""
        starts = self._features.edges[sentence_ids]
        stops = self._features.edges[sentence_ids + 1]
        rows = ranges(starts, stops - starts)
        if not len(rows):
            return None
        vectors = self._features(sentence_ids, rows)
        return TaggedVectors(upload(vectors, device), upload(self._tag_numbers[rows], device))
