"""Spans of consecutive words, which is what an occurrence is in a run of phrases or of sentences."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# These are the values of --unit.
WORD = "word"
PHRASE = "phrase"
SENTENCE = "sentence"


class Spans(NamedTuple):
    """Spans in corpus order. Span i is `length[i]` words of sentence `sentence[i]`, from word `position[i]` on."""

    sentence: np.ndarray
    position: np.ndarray
    length: np.ndarray

    @classmethod
    def whole(cls, sentences: pa.ListArray) -> "Spans":
        """Make one span of each sentence."""
        lengths = np.diff(sentences.offsets.to_numpy())
        return cls(np.arange(len(lengths)), np.zeros_like(lengths), lengths)

    def word_indices(self, sentences: pa.ListArray) -> pa.LargeListArray:
        """List each span's words, as indices into `sentences.values`."""
        first_words = sentences.offsets.to_numpy()[self.sentence] + self.position
        edges = np.r_[0, np.cumsum(self.length, dtype=np.int64)]
        indices = np.arange(edges[-1]) + np.repeat(first_words - edges[:-1], self.length)
        return pa.LargeListArray.from_arrays(edges, indices)

    def texts(self, sentences: pa.ListArray) -> pa.StringArray:
        """Spell each span as its words joined by spaces."""
        indices = self.word_indices(sentences)
        words = sentences.values.take(indices.values).cast(pa.string())
        return pc.binary_join(pa.LargeListArray.from_arrays(indices.offsets, words), " ")

    def words(self, sentences: pa.ListArray) -> "CoveredWords":
        """Find the words that any span covers."""
        indices = self.word_indices(sentences)
        covered, rows = np.unique(indices.values.to_numpy(), return_inverse=True)
        offsets = sentences.offsets.to_numpy()
        sentence = np.searchsorted(offsets, covered, "right") - 1
        rows_by_span = pa.LargeListArray.from_arrays(indices.offsets, rows).to_pylist()
        return CoveredWords(sentence, covered - offsets[sentence], rows_by_span)


class CoveredWords(NamedTuple):
    """The words of some spans, each once and in corpus order."""

    sentence: np.ndarray
    position: np.ndarray
    rows_by_span: list[list[int]]  # each span's words, as indices into the two arrays
