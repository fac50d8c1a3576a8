"""A trained classifier, which gives a word's vector a concept and a probability."""

from dataclasses import dataclass

import safetensors.torch
import torch
from torch import Tensor

# The lowest log-probability that is computed with. Lower ones change no sum, and end as denormals, which are slow.
LOWEST_LOG_PROBABILITY = -40.0


@dataclass(frozen=True)
class Classifier:
    """A linear classifier from vectors of d numbers to K concepts.

    The probabilities are softmax((x - mean) @ weight.T + bias). The scaling of the vectors and the temperature are
    already part of `weight` and `bias`.
    """

    weight: Tensor  # (K, d)
    bias: Tensor  # (K,). It is -inf for a concept that had nothing to learn from.
    mean: Tensor  # (d,)
    unit: bool  # Whether a vector is first scaled to length 1.

    def __call__(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Return each vector's likeliest concept and its probability. A vector that isn't finite gets NaN."""
        vectors = vectors.float()
        if self.unit:
            vectors = torch.nn.functional.normalize(vectors)
        logits = torch.addmm(self.bias, vectors - self.mean, self.weight.T)
        top_logit, concept = logits.max(1)
        # These are the probabilities divided by the highest one, so the highest is 1 over their sum.
        relative = logits.sub_(top_logit[:, None]).clamp_(min=LOWEST_LOG_PROBABILITY).exp_()
        return concept, 1 / relative.sum(1)

    def to_bytes(self) -> bytes:
        """Serialise the classifier as the content of a safetensors file."""
        tensors = {"weight": self.weight, "bias": self.bias, "mean": self.mean, "unit": torch.tensor(self.unit)}
        return safetensors.torch.save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()})

    @classmethod
    def from_bytes(cls, data: bytes, device: str) -> "Classifier":
        """Load a classifier that `to_bytes` serialised, and put it on `device`."""
        tensors = safetensors.torch.load(data)
        return cls(
            weight=tensors["weight"].to(device),
            bias=tensors["bias"].to(device),
            mean=tensors["mean"].to(device),
            unit=bool(tensors["unit"]),
        )
