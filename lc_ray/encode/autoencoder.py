"""A sparse autoencoder, which writes a vector as a sum of a few of its many features."""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import torch

# A batch's activations take at most about so many bytes.
_BATCH_BYTES = 2**27
_LAYER_NORM_MARGIN = 1e-5


class Encoding(NamedTuple):
    """Some vectors' activations, of (rows, features), and each vector's squared distance from its reconstruction."""

    activations: torch.Tensor
    squared_errors: torch.Tensor


@dataclass(frozen=True)
class Autoencoder:
    """The weights of a sparse autoencoder in float32, in one form for all the kinds that are read.

    Attributes:
        encoder: (width, features).
        encoder_bias: (features,).
        decoder: (features, width).
        decoder_bias: (width,).
        subtracts_bias: Whether the decoder's bias is taken off a vector before it is encoded.
        rescaling: How a vector is rescaled first: "none", "constant_norm_rescale" or "layer_norm".
        is_centred: Whether the model that it was trained on had each vector's own mean taken off.
        top_k: How many features may be active, if that is limited.
        by_groups: Whether those are the strongest of each of `top_k` groups, and not the strongest of all.
        threshold: For each feature, what its input must exceed for it to be active. Without one, that is 0.
        magnitude: For a gated autoencoder, the factor and the bias that turn a feature's gate into its size.
        hook: The name of the place in the model that it reads, if the checkpoint says.
        model: The name of that model, if the checkpoint says.
        checksum: Stands for all this in a key.
    """

    encoder: torch.Tensor
    encoder_bias: torch.Tensor
    decoder: torch.Tensor
    decoder_bias: torch.Tensor
    subtracts_bias: bool = True
    rescaling: str = "none"
    is_centred: bool = False
    top_k: int | None = None
    by_groups: bool = False
    threshold: torch.Tensor | None = None
    magnitude: torch.Tensor | None = None
    hook: str | None = None
    model: str | None = None
    checksum: str = ""

    @property
    def width(self) -> int:
        """The length of the vectors that it reads."""
        return self.encoder.shape[0]

    @property
    def features(self) -> int:
        """The number of its features."""
        return self.encoder.shape[1]

    @property
    def batch_rows(self) -> int:
        """The number of vectors to encode at once."""
        return max(1, _BATCH_BYTES // (4 * self.features))

    def to(self, device: str) -> "Autoencoder":
        """Copy the weights to a device."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        moved = {name: value.to(device) for name, value in values.items() if isinstance(value, torch.Tensor)}
        return replace(self, **moved)  # type: ignore[arg-type]

    def as_trained(self, vectors: torch.Tensor) -> torch.Tensor:
        """Turn a model's vectors into those of the model that the autoencoder was trained on."""
        vectors = vectors.float()
        return vectors - vectors.mean(1, keepdim=True) if self.is_centred else vectors

    def encode(self, vectors: torch.Tensor) -> Encoding:
        """Compute the features of (rows, width) vectors that are `as_trained`. An inactive feature is exactly 0."""
        scaled, factor = self._rescaled(vectors)
        products = (scaled - self.decoder_bias if self.subtracts_bias else scaled) @ self.encoder
        inputs = products + self.encoder_bias
        if self.magnitude is not None:
            size_factor, size_bias = self.magnitude
            activations = (inputs > 0) * (products * size_factor + size_bias).relu()
        elif self.threshold is not None:
            activations = (inputs > self.threshold) * inputs.relu()
        else:
            activations = self._strongest(inputs.relu())
        errors = (activations @ self.decoder + self.decoder_bias - scaled) / factor
        return Encoding(activations, errors.square().sum(1))

    def _rescaled(self, vectors: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | float]:
        """Rescale vectors, and return the factor by which each has grown."""
        if self.rescaling == "constant_norm_rescale":
            lengths = vectors.norm(dim=1, keepdim=True)
            factor = torch.where(lengths > 0, self.width**0.5 / lengths, 1.0)
            return vectors * factor, factor
        if self.rescaling == "layer_norm":
            factor = 1 / (vectors.std(1, keepdim=True) + _LAYER_NORM_MARGIN)
            return (vectors - vectors.mean(1, keepdim=True)) * factor, factor
        return vectors, 1.0

    def _strongest(self, activations: torch.Tensor) -> torch.Tensor:
        """Set all but the `top_k` strongest features of each row to 0."""
        if self.top_k is None:
            return activations
        candidates = activations.unflatten(1, (self.top_k, -1)) if self.by_groups else activations
        values, places = candidates.topk(1 if self.by_groups else self.top_k, dim=-1, sorted=False)
        return torch.zeros_like(candidates).scatter_(-1, places, values).flatten(1)
