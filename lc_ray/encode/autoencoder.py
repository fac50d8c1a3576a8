"""A sparse autoencoder, which writes a vector as a sum of a few of its many features. Its own library computes them."""

import json
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch
import xxhash

# A batch's activations take at most about so many bytes.
_BATCH_BYTES = 2**27
# SAELens keeps a batch's norms on the autoencoder between encoding and decoding, so two threads must take turns.
_ONE_BATCH_AT_A_TIME = threading.Lock()


class Encoding(NamedTuple):
    """Some vectors' activations, of (rows, features), and each vector's squared distance from its reconstruction.

    An inactive feature is exactly 0. A transcoder predicts other vectors than it reads, so it has no distances.
    """

    activations: torch.Tensor
    squared_errors: torch.Tensor | None


@dataclass(frozen=True)
class Autoencoder:
    """An autoencoder of SAELens or sparsify in float32, and what is known of the vectors that it was trained on.

    Attributes:
        module: The library's module, which has `encode` and `decode` for dense activations.
        width: The length of the vectors that it reads.
        features: The number of its features.
        settings: All that decides the activations besides the weights.
        is_transcoder: Whether it predicts other vectors than those that it reads.
        hook: The name of the place in the model that it reads, if the checkpoint says.
        model: The name of that model, if the checkpoint says.
        weight_changes: What TransformerLens did to that model's weights, such as `center_writing_weights`.
        is_centred: Whether each vector's own mean is taken off before it is encoded.
        has_opening_piece: Whether each text that it was trained on began with the tokenizer's `bos_token`.
        notes: What the user should know about how it was loaded.
    """

    module: Any
    width: int
    features: int
    settings: Mapping[str, Any] = field(default_factory=dict)
    is_transcoder: bool = False
    hook: str | None = None
    model: str | None = None
    weight_changes: tuple[str, ...] = ()
    is_centred: bool = False
    has_opening_piece: bool = False
    notes: tuple[str, ...] = ()

    @property
    def batch_rows(self) -> int:
        """The number of vectors to encode at once."""
        return max(1, _BATCH_BYTES // (4 * self.features))

    def checksum(self) -> str:
        """Hash the weights and the settings, to stand for the autoencoder in a key."""
        facts = [self.settings, self.hook, self.weight_changes, self.has_opening_piece]
        state = xxhash.xxh3_128(json.dumps(facts, sort_keys=True, default=str).encode())
        for _, tensor in sorted(self.module.state_dict().items()):
            state.update(tensor.cpu().contiguous().numpy().data)
        return state.hexdigest()

    def to(self, device: str) -> "Autoencoder":
        """Move the weights to a device."""
        return replace(self, module=self.module.to(device))

    def as_trained(self, vectors: torch.Tensor) -> torch.Tensor:
        """Turn a model's vectors into those of the model that the autoencoder was trained on."""
        vectors = vectors.float()
        return vectors - vectors.mean(1, keepdim=True) if self.is_centred else vectors

    def encode(self, vectors: torch.Tensor) -> Encoding:
        """Compute the features of (rows, width) vectors that are `as_trained`."""
        with _ONE_BATCH_AT_A_TIME, torch.no_grad():
            activations = self.module.encode(vectors)
            if self.is_transcoder:
                return Encoding(activations, None)
            return Encoding(activations, (self.module.decode(activations) - vectors).square().sum(1))

    def rebuild(self, vectors: torch.Tensor) -> torch.Tensor:
        """Reconstruct a model's own (rows, width) vectors. Any mean that `as_trained` takes off is put back."""
        inputs = self.as_trained(vectors)
        with _ONE_BATCH_AT_A_TIME, torch.no_grad():
            return self.module.decode(self.module.encode(inputs)) + (vectors - inputs)
