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
    """Word `position[i]` of `sentences[sentence[i]]` is row i. Both arrays are in corpus order."""

    sentences: pa.ListArray
    sentence: np.ndarray
    position: np.ndarray

    @classmethod
    def every(cls, sentences: Sequence[Sequence[str]] | pa.ListArray) -> "Words":
        listed = sentences if isinstance(sentences, pa.ListArray) else pa.array(sentences, pa.list_(pa.string()))
        lengths = np.diff(listed.offsets.to_numpy()).astype(np.int64)
        return cls(listed, np.repeat(np.arange(len(lengths)), lengths), ranges(np.zeros_like(lengths), lengths))

    @property
    def texts(self) -> pa.Array:
        return self.sentences.values.take(self.sentences.offsets.to_numpy()[self.sentence] + self.position)

    def by_type(self) -> "Words":
        """Return the same words with their text dictionary-encoded, so that later steps needn't hash it again."""
        encoded = pa.ListArray.from_arrays(self.sentences.offsets, self.sentences.values.dictionary_encode())
        return Words(encoded, self.sentence, self.position)

    def replaced(self, text: str) -> pa.ListArray:
        """The sentences with `text` in place of these words."""
        chosen = np.zeros(len(self.sentences.values), bool)
        chosen[self.sentences.offsets.to_numpy()[self.sentence] + self.position] = True
        return pa.ListArray.from_arrays(self.sentences.offsets, pc.if_else(chosen, text, self.sentences.values))

    def take(self, rows: np.ndarray) -> "Words":
        return Words(self.sentences, self.sentence[rows], self.position[rows])

    def readable(self, splitter: Splitter) -> tuple["Words", np.ndarray]:
        """Without the words that the tokenizer erases, and which rows those left were."""
        types = self.texts.dictionary_encode()
        kept = np.flatnonzero(splitter.split(types.dictionary)[1][types.indices.to_numpy()])
        return self.take(kept), kept
