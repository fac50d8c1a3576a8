"""The worker that reads texts with the model, and sums up each text's scores so that no word's vector leaves it."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch

from lc_ray.corpus.phrases import PhraseList
from lc_ray.devices import BUSY
from lc_ray.encode.encoder import Encoded, Encoder, InTurn
from lc_ray.encode.model import ModelSource
from lc_ray.encode.reading import Reading
from lc_ray.encode.words import Words
from lc_ray.engine.base import Advance
from lc_ray.errors import InputError
from lc_ray.scoring.dictionaries import Dictionary, Loaded, batch_rows

# Beside what was asked for, a shard's results have each text's number of words under this name.
WORD_COUNTS = "words"


class Summary(Enum):
    """What is kept of a text's words."""

    HIGHEST = "each feature's highest score"
    MEAN = "each feature's mean score"
    ERROR = "the sum of the squared distances from the rebuilt vectors"
    SQUARES = "the sum of the squared scores"


class Wanted(NamedTuple):
    """One summary of one dictionary."""

    dictionary: Dictionary
    summary: Summary


@dataclass(frozen=True)
class Place:
    """Where the vectors come from: a model, its precision, a way of reading, any phrases to look for, and a layer."""

    source: ModelSource
    dtype: str
    reading: Reading
    phrases: PhraseList | None
    layer: int


class Shard(NamedTuple):
    """Some texts, which are the rows from `start` on of all those that are read."""

    start: int
    texts: pa.Table


class ShardResults(NamedTuple):
    """A worker's results for a shard: arrays with a row for each text, and the counts that `spec.NOTES` explains."""

    start: int
    arrays: dict[Hashable, np.ndarray]
    counts: Counter[str]


def finite_vectors(encoded: Encoded, words: Words) -> np.ndarray:
    """Return the vectors of the one layer that was encoded. Raises InputError if one is not finite."""
    if encoded.not_finite is not None:
        sentence = " ".join(words.sentences[int(words.sentence[encoded.not_finite])].as_py())
        raise InputError(f"The model gives a value that is not finite for {sentence!r:.200}. Use --dtype float32.")
    (vectors,) = encoded.vectors.values()
    return vectors


class Summariser(InTurn):
    """A worker that returns the `wanted` summaries of each shard, by their names.

    `opening` is a piece to put before each text.
    """

    def __init__(self, place: Place, wanted: Mapping[Hashable, Wanted], opening: int | None, device: str) -> None:
        super().__init__(Encoder(place.source, place.dtype, device, place.reading, place.layer))
        if opening is not None:
            self.encoder.reader.splitter.before = [opening]
        self._place = place
        self._wanted = wanted
        self._loaded = {name: one.dictionary.on(device) for name, one in wanted.items()}

    def __call__(self, job: Shard, advance: Advance) -> ShardResults:
        place = self._place
        words, _, counts = self.encoder.reader.studied(place.reading.units(job.texts, place.phrases))
        vectors = np.empty((0, self.encoder.width), np.float32)
        if len(words.sentence):
            encoded = self.encode(words, [place.layer], "float32", lambda _: None)
            vectors = finite_vectors(encoded, words)
            counts |= encoded.counts
        word_counts = np.bincount(words.sentence, minlength=len(job.texts))
        arrays: dict[Hashable, np.ndarray] = {WORD_COUNTS: word_counts}
        with BUSY.working():
            on_device = torch.tensor(vectors, device=self.encoder.device)
            text_of_word = torch.tensor(words.sentence, dtype=torch.int64, device=self.encoder.device)
            for name, wanted in self._wanted.items():
                if self.encoder.cancelled.is_set():
                    raise InterruptedError
                arrays[name] = _summed_up(wanted, self._loaded[name], on_device, text_of_word, word_counts)
        advance(len(job.texts))
        return ShardResults(job.start, arrays, Counter(counts))


def _summed_up(
    wanted: Wanted, loaded: Loaded, vectors: torch.Tensor, text_of_word: torch.Tensor, word_counts: np.ndarray
) -> np.ndarray:
    """Compute one summary, as (texts, features) or as (texts, 1). A text without any word gets zeros."""
    dictionary, summary = wanted
    columns = dictionary.features if summary in (Summary.HIGHEST, Summary.MEAN) else 1
    start = -torch.inf if summary is Summary.HIGHEST else 0.0
    totals = torch.full((len(word_counts), columns), start, device=vectors.device)
    for first in range(0, len(vectors), batch_rows(dictionary)):
        rows = slice(first, first + batch_rows(dictionary))
        values = _values(summary, loaded, vectors[rows])
        if summary is Summary.HIGHEST:
            totals.scatter_reduce_(0, text_of_word[rows, None].expand_as(values), values, "amax")
        else:
            totals.index_add_(0, text_of_word[rows], values)
    result = totals.cpu().numpy()
    result[word_counts == 0] = 0
    if summary is Summary.MEAN:
        result /= np.maximum(word_counts, 1)[:, None]
    return result


def _values(summary: Summary, loaded: Loaded, vectors: torch.Tensor) -> torch.Tensor:
    """Compute what a summary needs of each word."""
    if summary is Summary.ERROR:
        assert loaded.rebuilt is not None
        return (loaded.rebuilt(vectors) - vectors).square().sum(1, keepdim=True)
    scores = loaded.scores(vectors)
    return scores.square().sum(1, keepdim=True) if summary is Summary.SQUARES else scores
