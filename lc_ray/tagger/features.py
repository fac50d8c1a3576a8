"""Word vectors for a head to read, from a frozen encoder or from one that learns."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from lc_ray.encode.batches import Layout
from lc_ray.encode.encoder import Encoder, max_length
from lc_ray.encode.model import ModelSource
from lc_ray.encode.pieces import Splitter
from lc_ray.encode.words import Words
from lc_ray.errors import InputError

_SENTENCES_AT_ONCE = 4096
_TRAINING_BATCH = 4096  # pieces


def encode(
    encoder: Encoder, words: Words, layers: Sequence[int], advance: Callable[[int], None], dtype: str = "float16"
) -> dict[int, np.ndarray]:
    """Each layer's (rows, width) for readable words. float16 is how a run stores them, and how heads learn them."""
    if not len(words.sentence):
        return {layer: np.empty((0, encoder.width), dtype) for layer in layers}
    encoded = encoder.encode(encoder.prepare(words.sentences, words.sentence, words.position), layers, dtype, advance)
    if encoded.not_finite is not None:
        sentence = " ".join(words.sentences[int(words.sentence[encoded.not_finite])].as_py())
        raise InputError(f"The tagger's model gives a value beyond {dtype} for {sentence!r:.200}. Use another model.")
    return encoded.vectors


def joined(vectors: dict[int, np.ndarray], layers: Sequence[int]) -> torch.Tensor:
    return torch.from_numpy(np.hstack([vectors[layer] for layer in layers]))


def upload(values: torch.Tensor | np.ndarray, device: str) -> torch.Tensor:
    """Put values on the device. A CUDA GPU reads them from pinned memory, so the host needn't wait for it."""
    tensor = torch.as_tensor(values)
    if device.startswith("cuda") and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


class Frozen:
    """Encodes the sentences once and keeps the vectors in RAM."""

    def __init__(
        self, encoder: Encoder, sentences: Sequence[Sequence[str]], layers: list[int], advance: Callable[[int], None]
    ) -> None:
        words, self.kept = Words.every(sentences).readable(encoder.splitter)
        self.edges = np.searchsorted(words.sentence, np.arange(len(sentences) + 1))
        self.all = torch.empty(len(self.kept), len(layers) * encoder.width, dtype=torch.float16)
        for first in range(0, len(sentences), _SENTENCES_AT_ONCE):
            rows = slice(self.edges[first], self.edges[min(first + _SENTENCES_AT_ONCE, len(sentences))])
            part = Words(
                words.sentences.slice(first, _SENTENCES_AT_ONCE), words.sentence[rows] - first, words.position[rows]
            )
            self.all[rows] = joined(encode(encoder, part, layers, advance), layers)

    def __call__(self, ids: np.ndarray, rows: np.ndarray) -> torch.Tensor:
        return self.all[rows]


class Learning(torch.nn.Module):
    """The encoder itself, with gradients."""

    def __init__(self, source: ModelSource, layers: list[int], device: str) -> None:
        super().__init__()
        self.tokenizer, self.layers, self.device = source.tokenizer(), layers, device
        self.model: Any = source.model(torch.float32, device).requires_grad_(True)  # PEFT leaves it frozen
        _turn_off_hub_kernels(self.model)
        self.splitter, self.max_length = Splitter(self.tokenizer), max_length(self.model, self.tokenizer)

    def forward(self, words: Words) -> torch.Tensor:
        layout = Layout(self.splitter, words.sentences, words.sentence, words.position, self.max_length, "mean")
        batches, pooled = list(layout.batches(_TRAINING_BATCH, 0.5)), []
        for batch in batches:
            inputs = {name: upload(array, self.device) for name, array in batch.inputs.items()}
            states = self.model(**inputs, output_hidden_states=True).hidden_states
            pieces = torch.cat([states[layer] for layer in self.layers], 2).flatten(0, 1)
            indices = (upload(array, self.device) for array in (batch.pooled, batch.starts))
            pooled.append(torch.nn.functional.embedding_bag(next(indices), pieces, next(indices), mode="mean"))
        order = np.argsort(np.concatenate([batch.rows for batch in batches]))
        return torch.cat(pooled)[upload(order, self.device)]


def _turn_off_hub_kernels(model: Any) -> None:
    """Keep to torch's layers. Otherwise `train()` on a GPU makes Transformers download kernels and run them."""
    if getattr(model, "use_kernels", False):
        model.use_kernels = False


class Fresh:
    """Encodes the sentences asked for, each time."""

    def __init__(self, encoder: Learning, sentences: Sequence[Sequence[str]]) -> None:
        self._encoder = encoder
        self._words, self.kept = Words.every(sentences).readable(encoder.splitter)
        self.edges = np.searchsorted(self._words.sentence, np.arange(len(sentences) + 1))

    def __call__(self, ids: np.ndarray, rows: np.ndarray) -> torch.Tensor:
        """The vectors of `rows`, which are all those of the ascending sentences `ids`."""
        words = self._words
        chosen = Words(words.sentences.take(ids), np.searchsorted(ids, words.sentence[rows]), words.position[rows])
        return self._encoder(chosen)
