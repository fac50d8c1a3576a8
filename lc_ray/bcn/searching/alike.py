"""Searching for words like those of an example.

Two words are as alike as the cosine of their concepts' probabilities. Each word of the example takes the likest word
of a sentence, and the sentence's score is their weighted mean. A document has the score of its best sentence.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from lc_ray.bcn.asking.matches import Matches, highest_by_key, sum_by_key
from lc_ray.bcn.asking.texts import Texts
from lc_ray.bcn.building.shard_records import LabelledShard
from lc_ray.bcn.instances import InstanceReader

# Words that are less alike than this don't match at all.
_LEAST_LIKENESS = 0.25
# A finer score would tell apart only how the probabilities were rounded.
_DECIMALS = 2
# The weights come from this many of the BCN's first sentences.
_WEIGHED_ON = 5000


@dataclass(frozen=True)
class Alike:
    """The `Question` whose one target is an example. In its matches, a target is a word of the example.

    Attributes:
        reader: Reads the words' probabilities.
        example: The probabilities of the example's words, as (concepts, words). Each column has length 1.
        weights: A weight for each of those words. They add up to 1.
    """

    reader: InstanceReader
    example: np.ndarray
    weights: np.ndarray

    targets = 1

    @classmethod
    def of(cls, reader: InstanceReader, probabilities: csr_array, shards: Iterable[LabelledShard]) -> "Alike":
        """Ask for words with these probabilities. A word weighs more the fewer sentences have one like it."""
        example = (probabilities.toarray() / _lengths(probabilities)[:, None]).T
        count = example.shape[1]
        even = cls(reader, np.ascontiguousarray(example), np.full(count, 1 / count))
        if count == 1:
            return even
        rarity = even._rarity(shards)
        return replace(even, weights=rarity / rarity.sum())

    def _rarity(self, shards: Iterable[LabelledShard]) -> np.ndarray:
        """Give each word of the example its inverse document frequency, where a sentence counts by its likeness."""
        seen = 0
        alike = np.zeros(len(self.weights))
        for shard in shards:
            ids = self.reader.folder.get_table(shard.sentences, ["sentence_id"])["sentence_id"].to_numpy()
            ids = ids[: _WEIGHED_ON - seen]
            matches = self.matches(shard)
            keys, likeness = self._likest(matches.take(np.isin(matches.sentence_ids, ids)))
            alike += np.bincount(keys % len(alike), likeness, len(alike))
            seen += len(ids)
            if seen == _WEIGHED_ON:
                break
        return np.log((seen + 1) / (alike + 0.5))

    def matches(self, shard: LabelledShard) -> Matches:
        """Pair a shard's words with the example's words that they are like."""
        words, probabilities = self.reader.probabilities(shard)
        likeness = probabilities @ self.example
        likeness /= _lengths(probabilities)[:, None]
        rows, targets = np.nonzero(likeness >= _LEAST_LIKENESS)
        return Matches(words, rows, targets, np.minimum(likeness[rows, targets], 1))

    def _likest(self, matches: Matches) -> tuple[np.ndarray, np.ndarray]:
        """List keys that stand for a sentence and a word of the example, each with its highest likeness."""
        return highest_by_key(matches.sentence_ids * len(self.weights) + matches.target, matches.confidence)

    def _of_sentences(self, matches: Matches) -> tuple[np.ndarray, np.ndarray]:
        """List the sentences that have a match, and their scores."""
        keys, likeness = self._likest(matches)
        sentence_ids, targets = np.divmod(keys, len(self.weights))
        sentence_ids, scores = sum_by_key(sentence_ids, likeness * self.weights[targets])
        return sentence_ids, scores.round(_DECIMALS)

    def scores(self, matches: Matches, texts: Texts) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give the one target, a text's place and its score for each text that has a match."""
        sentence_ids, of_sentences = self._of_sentences(matches)
        places, scores = highest_by_key(texts.holding(sentence_ids), of_sentences)
        places = places[scores > 0]
        return np.zeros_like(places), places, scores[scores > 0]

    def marks(self, matches: Matches) -> Matches:
        """Select the likest word for each word of the example, in a text's best sentence."""
        sentence_ids, scores = self._of_sentences(matches)
        own = matches.take(matches.sentence_ids == sentence_ids[scores.argmax()])
        own = own.take(np.argsort(-own.confidence, kind="stable"))
        likest = own.take(np.sort(np.unique(own.target, return_index=True)[1]))
        return likest.take(np.unique(likest.row, return_index=True)[1])


def _lengths(probabilities: csr_array) -> np.ndarray:
    """Give the Euclidean length of each row, or 1 for a row of zeros."""
    squares = csr_array((probabilities.data**2, probabilities.indices, probabilities.indptr), probabilities.shape)
    lengths = np.sqrt(squares @ np.ones(squares.shape[1]))
    return np.where(lengths > 0, lengths, 1)
