"""The word vectors that a tagger's head reads, from a frozen encoder or from one that is being fine-tuned."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from lc_ray.encode.encoder import Encoder
from lc_ray.encode.layers import pooled
from lc_ray.encode.model import ModelSource
from lc_ray.encode.reader import Reader
from lc_ray.encode.reading import Reading
from lc_ray.encode.words import Words
from lc_ray.errors import InputError

_SENTENCES_AT_ONCE = 4096
_PIECES_IN_BATCH = 4096


def encode(
    encoder: Encoder, words: Words, layers: Sequence[int], advance: Callable[[int], None], dtype: str = "float16"
) -> dict[int, np.ndarray]:
    """Compute each layer's vectors, of shape (words, width), for words that the tokenizer doesn't erase.

    The default is float16 because a run stores its vectors in that type, and so heads are trained on it. As in a
    run, vectors with a value beyond float16 come in float32.

    Raises:
        InputError: The model gives a value that is not finite.
    """
    if not len(words.sentence):
        return {layer: np.empty((0, encoder.width), dtype) for layer in layers}
    prepared = encoder.prepare(words)
    encoded = encoder.encode(prepared, layers, dtype, advance)
    if encoded.not_finite is not None and dtype == "float16":
        encoded = encoder.encode(prepared, layers, "float32", lambda _: None)
    if encoded.not_finite is not None:
        sentence_number = int(words.sentence[encoded.not_finite])
        sentence = " ".join(words.sentences[sentence_number].as_py())
        raise InputError(f"The tagger's model gives a value that is not finite for {sentence!r:.200}. Try the CPU.")
    return encoded.vectors


def join_layers(vectors: dict[int, np.ndarray], layers: Sequence[int]) -> torch.Tensor:
    """Put the vectors of `layers` side by side, as a head reads them."""
    return torch.from_numpy(np.hstack([vectors[layer] for layer in layers]))


def upload(values: torch.Tensor | np.ndarray, device: str) -> torch.Tensor:
    """Put values on the device. A CUDA GPU reads them from pinned memory, so the host needn't wait for it."""
    tensor = torch.as_tensor(values)
    if device.startswith("cuda") and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


class FrozenFeatures:
    """The vectors of a frozen encoder, which are computed once and kept in RAM.

    Attributes:
        vectors: A row for each word that the tokenizer doesn't erase.
        kept: Each row's place among all the words of the sentences.
        edges: The rows of sentence i run from `edges[i]` up to `edges[i + 1]`.
    """

    def __init__(
        self, encoder: Encoder, sentences: Sequence[Sequence[str]], layers: list[int], advance: Callable[[int], None]
    ) -> None:
        words, self.kept = Words.every(sentences).readable(encoder.reader.splitter)
        self.edges = np.searchsorted(words.sentence, np.arange(len(sentences) + 1))
        self.vectors = torch.empty(len(self.kept), len(layers) * encoder.width, dtype=torch.float16)
        for first in range(0, len(sentences), _SENTENCES_AT_ONCE):
            stop = min(first + _SENTENCES_AT_ONCE, len(sentences))
            rows = slice(self.edges[first], self.edges[stop])
            block_sentences = words.sentences.slice(first, _SENTENCES_AT_ONCE)
            block = Words(block_sentences, words.sentence[rows] - first, words.position[rows])
            vectors = join_layers(encode(encoder, block, layers, advance), layers)
            self.vectors = self.vectors.to(torch.promote_types(self.vectors.dtype, vectors.dtype))
            self.vectors[rows] = vectors

    def __call__(self, sentence_ids: np.ndarray, rows: np.ndarray) -> torch.Tensor:
        """Look up the vectors of `rows`. Only `FineTunedFeatures` needs the sentences' ids."""
        return self.vectors[rows]


class TrainableEncoder(torch.nn.Module):
    """A Hugging Face encoder that gives word vectors with gradients, for fine-tuning."""

    def __init__(self, source: ModelSource, layers: list[int], device: str) -> None:
        super().__init__()
        self.tokenizer = source.tokenizer()
        self.layers = layers
        self.device = device
        # PEFT leaves a model frozen, so the gradients are turned on here.
        self.model: Any = source.model(torch.float32, device).requires_grad_(True)
        _turn_off_hub_kernels(self.model)
        self.reader = Reader(Reading(), self.tokenizer, self.model)

    def forward(self, words: Words) -> torch.Tensor:
        """Return a row for each word: the mean of its pieces' vectors, with the layers side by side."""
        batches = list(self.reader.layout(words).batches(_PIECES_IN_BATCH, 0.5))
        word_vectors = []
        for batch in batches:
            inputs = {name: upload(array, self.device) for name, array in batch.inputs.items()}
            states = self.model(**inputs, output_hidden_states=True).hidden_states
            joined = torch.cat([states[layer] for layer in self.layers], 2)
            word_vectors.append(pooled(joined, upload(batch.pooled, self.device), upload(batch.starts, self.device)))
        # The batches hold the words in another order, which this undoes.
        order = np.argsort(np.concatenate([batch.rows for batch in batches]))
        return torch.cat(word_vectors)[upload(order, self.device)]


def _turn_off_hub_kernels(model: Any) -> None:
    """Keep to torch's layers. Otherwise `train()` on a GPU makes Transformers download kernels and run them."""
    if getattr(model, "use_kernels", False):
        model.use_kernels = False


class FineTunedFeatures:
    """The vectors of an encoder that is learning, which are computed anew each time.

    `kept` and `edges` are as in `FrozenFeatures`.
    """

    def __init__(self, encoder: TrainableEncoder, sentences: Sequence[Sequence[str]]) -> None:
        self._encoder = encoder
        self._words, self.kept = Words.every(sentences).readable(encoder.reader.splitter)
        self.edges = np.searchsorted(self._words.sentence, np.arange(len(sentences) + 1))

    def __call__(self, sentence_ids: np.ndarray, rows: np.ndarray) -> torch.Tensor:
        """Compute the vectors of `rows`, which must be all the rows of the ascending `sentence_ids`."""
        sentences = self._words.sentences.take(sentence_ids)
        sentence_of_word = np.searchsorted(sentence_ids, self._words.sentence[rows])
        return self._encoder(Words(sentences, sentence_of_word, self._words.position[rows]))
