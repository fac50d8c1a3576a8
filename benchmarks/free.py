"""A device whose work costs nothing, so that what remains to be measured is the host's.

It is torch's `meta` device, whose tensors have shapes and no values. The product's own code lays out and packs
every batch, as it would for a GPU. What comes back from the device is noise of the right shape.
"""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest import mock

import numpy as np
import torch
import transformers

from lc_ray.bcn.classifier.candidates import MOST_OTHERS
from lc_ray.encode.encoder import GPU_BATCH, Encoder
from lc_ray.encode.layers import Inputs, Receiver
from lc_ray.encode.model import ModelSource, find, loading
from lc_ray.encode.reading import Reading
from lc_ray.encode.transfers import Queued, Transfers

WIDTH = 768
_META = torch.device("meta")
_NOISE_VALUES = 2**20


def save_stand_in(model: str, folder: str) -> None:
    """Save the tokenizer of `model` beside a BERT that is as wide as BERT-base, and has one thin layer."""
    tokenizer = ModelSource(find(model)).tokenizer()
    sizes = {"vocab_size": len(tokenizer), "hidden_size": WIDTH, "num_hidden_layers": 1, "intermediate_size": 8}
    with loading(model):
        transformers.AutoModel.from_config(transformers.BertConfig.from_dict(sizes)).save_pretrained(folder)
        tokenizer.save_pretrained(folder)


class _FreeLayers:
    """Stands in for `Layers`, and runs no model."""

    depth = 1
    stops_early = True

    def run(self, inputs: Inputs, layers: Sequence[int], receive: Receiver) -> None:
        """Give `receive` nothing, so that nothing is pooled or classified."""


class _FreeTransfers(Transfers):
    """Downloads are views of noise that is made once, since a GPU fills the host's memory without the CPU."""

    def __init__(self, most_words: int, concepts: int) -> None:
        super().__init__(_META)
        random = np.random.default_rng(0)
        vectors = random.standard_normal(_NOISE_VALUES).astype(np.float16)
        self._noise: dict[torch.dtype, np.ndarray] = {
            torch.float16: np.resize(vectors, most_words * WIDTH),
            torch.bool: np.ones(most_words, bool),  # whether a vector is finite
            torch.int32: random.integers(concepts, size=most_words * MOST_OTHERS, dtype=np.int32),
            # As with a real classifier, about half of a word's other concepts have a thousandth or more.
            torch.int16: (random.geometric(0.5, most_words * MOST_OTHERS) - 1).astype(np.int16),
            torch.uint8: random.integers(50, size=most_words, dtype=np.uint8),  # strangeness
            torch.float32: random.random(most_words, np.float32),  # confidences
        }

    def download(self, queued: Queued) -> list[np.ndarray]:
        """Return noise of the right shapes, as if the results had come back from a GPU."""
        return [self._noise[tensor.dtype][: math.prod(tensor.shape)].reshape(tensor.shape) for tensor in queued.tensors]


@dataclass
class Loading:
    """The time that making encoders has taken. A job pays it once, however long its corpus."""

    seconds: float = 0.0
    cpu_seconds: float = 0.0


@contextmanager
def free_device(most_words: int, concepts: int) -> Iterator[Loading]:
    """Put extraction and labelling on the free device, for shards of at most `most_words` words."""
    transfers = _FreeTransfers(most_words, concepts)
    spent = Loading()

    def free_encoder(source: ModelSource, dtype: str, device: str, reading: Reading, highest: int | None) -> Encoder:
        began = time.perf_counter()
        began_on_cpu = time.process_time()
        encoder: Any = Encoder(source, "float32", "cpu", reading, highest)
        encoder.device = _META
        encoder.budget, encoder.padding = GPU_BATCH
        encoder.layers = _FreeLayers()
        encoder.transfers = transfers
        encoder.map_batches = map
        spent.seconds += time.perf_counter() - began
        spent.cpu_seconds += time.process_time() - began_on_cpu
        return encoder

    with (
        mock.patch("lc_ray.stages.vector_worker.Encoder", free_encoder),
        mock.patch("lc_ray.bcn.classifier.labeller.Encoder", free_encoder),
    ):
        yield spent
