"""Which occurrences a classifier learns from, and which it is judged on."""

import numpy as np
import pyarrow as pa

from lc_ray.corpus.sample import percentiles

TRAIN, CALIBRATION, HELD_OUT = 0, 1, 2
_PERCENT = {HELD_OUT: 10, CALIBRATION: 5}
_UNSEEN_PERCENT = 10


def sentence_splits(texts: pa.ChunkedArray, seed: int) -> np.ndarray:
    """By sentence, so that a sentence that the corpus repeats can't be both learned and tested."""
    edges = np.cumsum(list(_PERCENT.values()))
    return np.array([*_PERCENT, TRAIN], np.int8)[np.searchsorted(edges, percentiles(texts, seed), "right")]


def unseen_words(words: pa.ChunkedArray, seed: int) -> np.ndarray:
    """The occurrences of the word types that a first fit never sees. `The` and `the` go together."""
    types = words.combine_chunks().dictionary_encode()
    lower = pa.chunked_array([[word.lower() for word in types.dictionary.to_pylist()]], pa.string())
    return (percentiles(lower, seed) < _UNSEEN_PERCENT)[types.indices.to_numpy()]
