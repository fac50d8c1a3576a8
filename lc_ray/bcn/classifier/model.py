"""A trained classifier: from a word's vector to its concept."""

from dataclasses import dataclass

import safetensors.torch
import torch
from torch import Tensor


@dataclass(frozen=True)
class Classifier:
    """The probabilities are softmax((x - mean) @ weight.T + bias). Scaling and temperature are folded in."""

    weight: Tensor  # (K, d)
    bias: Tensor  # (K,); -inf for a concept that had nothing to learn from
    mean: Tensor  # (d,)
    unit: bool  # whether x is first scaled to length 1

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's likeliest concept and its probability, which is NaN if the row isn't finite."""
        x = torch.nn.functional.normalize(x.float()) if self.unit else x.float()
        logits = torch.addmm(self.bias, x - self.mean, self.weight.T)
        top, concept = logits.max(1)
        return concept, 1 / logits.sub_(top[:, None]).clamp_(min=FAINTEST).exp_().sum(1)

    def to_bytes(self) -> bytes:
        tensors = {"weight": self.weight, "bias": self.bias, "mean": self.mean, "unit": torch.tensor(self.unit)}
        return safetensors.torch.save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()})

    @classmethod
    def from_bytes(cls, data: bytes, device: str) -> "Classifier":
        tensors = safetensors.torch.load(data)
        weight, bias, mean = (tensors[name].to(device) for name in ("weight", "bias", "mean"))
        return cls(weight, bias, mean, bool(tensors["unit"]))


# The least log-probability that is computed with. Smaller ones change no sum, and end as denormals, which are slow.
FAINTEST = -40.0
