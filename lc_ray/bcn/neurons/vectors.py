"""The vectors of a few thousand words, brought back to the caller and not stored."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from lc_ray.encode.encoder import Encoded, Encoder, InTurn
from lc_ray.encode.model import ModelSource
from lc_ray.encode.spec import NOTES
from lc_ray.encode.words import Words
from lc_ray.engine.base import Advance, Engine
from lc_ray.errors import InputError
from lc_ray.progress import Reporter
from lc_ray.stages.shards import shard_size


class _Worker(InTurn):
    def __init__(self, source: ModelSource, dtype: str, pooling: str, layers: Sequence[int], device: str) -> None:
        super().__init__(Encoder(source, dtype, device, pooling))
        self._layers = layers

    def __call__(self, job: tuple[int, Words], advance: Advance) -> tuple[int, Encoded]:
        first, words = job
        return first, self.encode(words, self._layers, "float32", advance)


def side_by_side(
    engine: Engine, source: ModelSource, dtype: str, pooling: str, words: Words, layers: list[int], reporter: Reporter
) -> tuple[np.ndarray, list[str]]:
    """(words, layers · width) in float32, and notes. Every sentence must hold one of the words."""
    total, width = len(words.sentences), source.spec.width
    x = np.empty((len(words.sentence), len(layers) * width), np.float32)
    size, jobs = shard_size(engine.device, engine.workers, total, x.nbytes), []
    for start in range(0, total, size):
        first, stop = np.searchsorted(words.sentence, [start, start + size])
        own = words.sentences.take(np.arange(start, min(start + size, total)))
        jobs.append((int(first), Words(own, words.sentence[first:stop] - start, words.position[first:stop])))
    counts = dict.fromkeys(NOTES, 0)
    with reporter.task("Encoding", total, "sentences") as advance:
        for first, encoded in engine.pool(partial(_Worker, source, dtype, pooling, layers), jobs, advance):
            if encoded.not_finite is not None:
                raise InputError(f"{source.spec.name} gives values that are not finite in {dtype}. Use --device cpu.")
            vectors = np.hstack([encoded.vectors[layer] for layer in layers])
            x[first : first + len(vectors)] = vectors
            counts = {name: count + encoded.counts.get(name, 0) for name, count in counts.items()}
    return x, [NOTES[name].format(count) for name, count in counts.items() if count]
