"""Spans of consecutive words, which is what an occurrence is in a run of phrases or of sentences."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def place_columns(occurrences: pa.Table) -> list[str]:
    """Name the columns that say where occurrences are. Only phrases and sentences have a `length`."""
    return [name for name in ("sentence_id", "position", "length") if name in occurrences.column_names]


def packed_places(occurrences: pa.Table) -> np.ndarray:
    """Give each occurrence one number for its place. No sentence has 2**20 words, and no phrase 2**6."""
    places = (occurrences["sentence_id"].to_numpy() << 20 | occurrences["position"].to_numpy()) << 6
    if "length" not in occurrences.column_names:
        return places
    return places | np.clip(occurrences["length"].to_numpy() - 1, 0, 2**6 - 1)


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
