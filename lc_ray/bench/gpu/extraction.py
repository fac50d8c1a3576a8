"""Checking and timing extraction on a GPU: from split text to every word's last-layer vector on the host."""

from contextlib import closing
from functools import partial

import numpy as np

from lc_ray.bench.gpu import models
from lc_ray.bench.gpu.inputs import Inputs
from lc_ray.bench.gpu.models import Row
from lc_ray.encode.encoder import Encoder, InTurn
from lc_ray.encode.model import ModelSource
from lc_ray.encode.reading import Reading
from lc_ray.encode.words import Words

# The largest error allowed, as a share of the vector's length.
ALLOWED = {"float32": 2e-4, "float16": 0.02}
_CHECKED_SHARDS = 6


def check(inputs: Inputs) -> list[Row]:
    """Compare the GPU's vectors with the CPU's, in both precisions."""
    source = models.model_source(inputs)
    return [check_vectors(inputs, source, Reading(), dtype, allowed) for dtype, allowed in ALLOWED.items()]


def measure(inputs: Inputs) -> list[Row]:
    """Time extraction in float16."""
    return time_vectors(inputs, models.model_source(inputs), Reading(), "float16")


def check_vectors(inputs: Inputs, source: ModelSource, reading: Reading, dtype: str, allowed: float) -> Row:
    """Compare a model's vectors with the CPU's. Several shards are in flight, so a race between streams shows."""
    expected = models.reference(inputs, source)
    size = len(expected.sentences) // _CHECKED_SHARDS
    stored_as = "float32" if dtype == "float32" else "float16"
    with closing(InTurn(Encoder(source, dtype, inputs.device, reading))) as worker:
        shards = models.in_shards(inputs, expected.sentences, size, partial(_vectors, worker, stored_as))
    name = f"{dtype} vectors against one sentence at a time on the CPU in float32"
    return models.compared(name, expected.errors(np.concatenate(shards)), allowed)


def time_vectors(inputs: Inputs, source: ModelSource, reading: Reading, dtype: str) -> list[Row]:
    """Time extraction with the model in `dtype`. Loading the model is not timed, and no file is written."""
    with closing(InTurn(Encoder(source, dtype, inputs.device, reading))) as worker:

        def extract(words: Words) -> None:
            _vectors(worker, "float16", words)  # dropping them frees their page-locked memory for the next shard

        what = f"lc-ray in {dtype}, from split text to vectors on the host"
        return models.measure_beside_peers(inputs, what, source, dtype, worker, extract)


def _vectors(worker: InTurn, dtype: str, words: Words) -> np.ndarray:
    """Encode a shard's words, but for those that the tokenizer erases."""
    layer = worker.encoder.layers.depth
    readable, _ = words.readable(worker.encoder.reader.splitter)
    encoded = worker.encode(readable, [layer], dtype, models.ignore_progress)
    if encoded.not_finite is not None:
        raise AssertionError(f"The GPU's {dtype} vector of row {encoded.not_finite} is not finite.")
    return encoded.vectors[layer]
