"""Encoding a few thousand words at several layers. The vectors go back to the caller, and are not stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from lc_ray.encode.encoder import Encoded, Encoder, InTurn
from lc_ray.encode.model import ModelSource
from lc_ray.encode.reading import Reading
from lc_ray.encode.spec import NOTES
from lc_ray.encode.words import Words
from lc_ray.engine.base import Advance, Engine
from lc_ray.errors import InputError
from lc_ray.progress import Reporter
from lc_ray.stages.shards import shard_size


@dataclass(frozen=True)
class _SampleShard:
    """Some consecutive words of the sample, for one worker to encode."""

    first_row: int  # The place of its first word in the whole sample.
    words: Words


class _SampleEncoder(InTurn):
    """A worker that holds the model on one device."""

    def __init__(self, source: ModelSource, dtype: str, reading: Reading, layers: Sequence[int], device: str) -> None:
        super().__init__(Encoder(source, dtype, device, reading))
        self._layers = layers

    def __call__(self, job: _SampleShard, advance: Advance) -> tuple[int, Encoded]:
        """Encode a shard, and return its first row with the vectors, so that the caller can put them in place."""
        return job.first_row, self.encode(job.words, self._layers, "float32", advance)


def encode_neurons(
    engine: Engine,
    source: ModelSource,
    dtype: str,
    reading: Reading,
    words: Words,
    layers: list[int],
    reporter: Reporter,
) -> tuple[np.ndarray, list[str]]:
    """Compute the value of every neuron of `layers` for each word. Every sentence must hold one of the words.

    Returns:
        A float32 array of shape (words, layers · width), with the layers side by side, and notes for the user.

    Raises:
        InputError: The model gives a value that is not finite.
    """
    sentence_count = len(words.sentences)
    neurons = np.empty((len(words.sentence), len(layers) * reading.width(source.spec)), np.float32)
    shards = _cut_into_shards(words, shard_size(engine.device, engine.workers, sentence_count, neurons.nbytes))
    make_worker = partial(_SampleEncoder, source, dtype, reading, layers)
    counts = dict.fromkeys(NOTES, 0)
    with reporter.task("Encoding", sentence_count, "sentences") as advance:
        for first_row, encoded in engine.pool(make_worker, shards, advance):
            if encoded.not_finite is not None:
                raise InputError(f"{source.spec.name} gives values that are not finite in {dtype}. Use --device cpu.")
            vectors = np.hstack([encoded.vectors[layer] for layer in layers])
            neurons[first_row : first_row + len(vectors)] = vectors
            for name in counts:
                counts[name] += encoded.counts.get(name, 0)
    notes = [NOTES[name].format(count) for name, count in counts.items() if count]
    return neurons, notes


def _cut_into_shards(words: Words, size: int) -> list[_SampleShard]:
    """Cut the words into shards of `size` sentences."""
    sentence_count = len(words.sentences)
    shards = []
    for start in range(0, sentence_count, size):
        first_row, stop_row = np.searchsorted(words.sentence, [start, start + size])
        rows = slice(first_row, stop_row)
        sentences = words.sentences.take(np.arange(start, min(start + size, sentence_count)))
        length = None if words.length is None else words.length[rows]
        written = None if words.written is None else words.written.take(np.arange(start, start + len(sentences)))
        shard_words = Words(sentences, words.sentence[rows] - start, words.position[rows], length, written)
        shards.append(_SampleShard(int(first_row), shard_words))
    return shards
