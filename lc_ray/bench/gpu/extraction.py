"""Checking and timing extraction on a GPU: from split text to every word's last-layer vector on the host."""

from contextlib import closing
from functools import partial

import numpy as np

from lc_ray.bench.gpu import models
from lc_ray.bench.gpu.inputs import Inputs
from lc_ray.bench.gpu.models import Row
from lc_ray.encode.encoder import Encoder, InTurn
from lc_ray.encode.reading import Reading
from lc_ray.encode.words import Words

# The largest error allowed, as a share of the vector's length.
_ALLOWED = {"float32": 2e-4, "float16": 0.02}
_CHECKED_SHARDS = 6


def check(inputs: Inputs) -> list[Row]:
    """Compare the GPU's vectors with the CPU's. Several shards are in flight, so a race between streams shows."""
    expected = models.reference(inputs)
    size = len(expected.sentences) // _CHECKED_SHARDS
    lengths = np.linalg.norm(expected.vectors, axis=1)
    rows = []
    for dtype, allowed in _ALLOWED.items():
        with closing(_worker(inputs, dtype)) as worker:
            shards = models.in_shards(inputs, expected.sentences, size, partial(_vectors, worker, dtype))
        gaps = expected.vectors[expected.rows]
        gaps -= np.concatenate(shards)
        errors = np.sqrt(np.einsum("ij,ij->i", gaps, gaps)) / lengths[expected.rows]
        name = f"{dtype} vectors against one sentence at a time on the CPU in float32"
        rows.append(models.compared(name, errors, allowed))
    return rows


def measure(inputs: Inputs) -> list[Row]:
    """Time extraction in float16. Loading the model is not timed, and no file is written."""
    with closing(_worker(inputs, "float16")) as worker:

        def extract(words: Words) -> None:
            _vectors(worker, "float16", words)  # dropping them frees their page-locked memory for the next shard

        return models.measure_beside_peers(inputs, "lc-ray, from split text to vectors on the host", worker, extract)


def _worker(inputs: Inputs, dtype: str) -> InTurn:
    return InTurn(Encoder(models.model_source(inputs), dtype, inputs.device, Reading()))


def _vectors(worker: InTurn, dtype: str, words: Words) -> np.ndarray:
    """Encode a shard's words, but for those that the tokenizer erases."""
    layer = worker.encoder.layers.depth
    readable, _ = words.readable(worker.encoder.reader.splitter)
    encoded = worker.encode(readable, [layer], dtype, models.ignore_progress)
    if encoded.not_finite is not None:
        raise AssertionError(f"The GPU's {dtype} vector of row {encoded.not_finite} is not finite.")
    return encoded.vectors[layer]
