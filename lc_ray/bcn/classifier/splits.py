"""Deciding which occurrences a classifier learns from, and which it is judged on."""

import numpy as np
import pyarrow as pa

from lc_ray.corpus.letter_case import loosely_lowered
from lc_ray.corpus.sample import percentiles

# The numbers of the three splits, as they are stored.
TRAIN = 0
CALIBRATION = 1
HELD_OUT = 2

_HELD_OUT_PERCENT = 10
_CALIBRATION_PERCENT = 5
_UNSEEN_PERCENT = 10


def sentence_splits(texts: pa.ChunkedArray, seed: int) -> np.ndarray:
    """Assign each sentence to a split, by a hash of its text.

    Copies of a sentence have the same hash, so a sentence that the corpus repeats can't be both learned and tested.
    """
    splits = np.array([HELD_OUT, CALIBRATION, TRAIN], np.int8)
    edges = np.cumsum([_HELD_OUT_PERCENT, _CALIBRATION_PERCENT])
    return splits[np.searchsorted(edges, percentiles(texts, seed), "right")]


def unseen_words(words: pa.ChunkedArray, seed: int) -> np.ndarray:
    """Mark the occurrences of the word types that the first fit never sees. `The` and `the` go together."""
    encoded = words.combine_chunks().dictionary_encode()
    lowercase_types = [loosely_lowered(word) for word in encoded.dictionary.to_pylist()]
    type_is_unseen = percentiles(pa.chunked_array([lowercase_types], pa.string()), seed) < _UNSEEN_PERCENT
    return type_is_unseen[encoded.indices.to_numpy()]
