"""The words of some sentences that are to be encoded."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.encode.batches import ranges
from lc_ray.encode.pieces import Splitter


@dataclass(frozen=True)
class Words:
    """Some chosen words in their sentences.

    Row i is word `position[i]` of `sentences[sentence[i]]`. Both arrays are in corpus order.
    """

    sentences: pa.ListArray
    sentence: np.ndarray
    position: np.ndarray

    @classmethod
    def every(cls, sentences: Sequence[Sequence[str]] | pa.ListArray) -> "Words":
        """Choose every word of these sentences."""
        listed = sentences if isinstance(sentences, pa.ListArray) else pa.array(sentences, pa.list_(pa.string()))
        lengths = np.diff(listed.offsets.to_numpy()).astype(np.int64)
        sentence = np.repeat(np.arange(len(lengths)), lengths)
        position = ranges(np.zeros_like(lengths), lengths)
        return cls(listed, sentence, position)

    @property
    def texts(self) -> pa.Array:
        """The spelling of each chosen word."""
        return self.sentences.values.take(self.sentences.offsets.to_numpy()[self.sentence] + self.position)

    def by_type(self) -> "Words":
        """Return the same words with their text dictionary-encoded, so that later steps needn't hash it again."""
        encoded = pa.ListArray.from_arrays(self.sentences.offsets, self.sentences.values.dictionary_encode())
        return Words(encoded, self.sentence, self.position)

    def replaced(self, text: str) -> pa.ListArray:
        """Return the sentences with `text` in place of each chosen word."""
        chosen = np.zeros(len(self.sentences.values), bool)
        chosen[self.sentences.offsets.to_numpy()[self.sentence] + self.position] = True
        return pa.ListArray.from_arrays(self.sentences.offsets, pc.if_else(chosen, text, self.sentences.values))

    def take(self, rows: np.ndarray) -> "Words":
        """Keep only these rows chosen. The sentences stay whole."""
        return Words(self.sentences, self.sentence[rows], self.position[rows])

    def readable(self, splitter: Splitter) -> tuple["Words", np.ndarray]:
        """Drop the words that the tokenizer erases, and return the others with their former row numbers."""
        types = self.texts.dictionary_encode()
        _, pieces_of_type = splitter.split(types.dictionary)
        kept = np.flatnonzero(pieces_of_type[types.indices.to_numpy()])
        return self.take(kept), kept
