"""A trained classifier, which gives a word's vector a concept and a probability."""

from dataclasses import dataclass

import safetensors.torch
import torch
from torch import Tensor

from lc_ray.bcn.classifier.strangeness import Strangeness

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
    strangeness: Strangeness | None = None  # Without this, no vector is strange.

    def __call__(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Return each vector's likeliest concept and its probability. A vector that isn't finite gets NaN."""
        concept, relative = self._relative_probabilities(vectors)
        return concept, 1 / relative.sum(1)

    def with_others(self, vectors: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the same, and then the `count` next likeliest concepts with their probabilities in thousandths."""
        concept, relative = self._relative_probabilities(vectors)
        confidence = 1 / relative.sum(1)
        shares, others = relative.scatter_(1, concept[:, None], 0).topk(count, sorted=False)
        return concept, confidence, others, shares.mul_(1000 * confidence[:, None]).round_().nan_to_num_()

    def strangeness_of(self, vectors: Tensor) -> Tensor:
        """Say how unlike the clustered vectors each one is, from 0 to 99."""
        if self.strangeness is None:
            return torch.zeros(len(vectors), dtype=torch.int64, device=vectors.device)
        return self.strangeness(self._scaled(vectors))

    def _scaled(self, vectors: Tensor) -> Tensor:
        return torch.nn.functional.normalize(vectors.float()) if self.unit else vectors.float()

    def _relative_probabilities(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Return each vector's likeliest concept, and all its probabilities divided by the highest."""
        logits = torch.addmm(self.bias, self._scaled(vectors) - self.mean, self.weight.T)
        top_logit, concept = logits.max(1)
        return concept, logits.sub_(top_logit[:, None]).clamp_(min=LOWEST_LOG_PROBABILITY).exp_()

    def to_bytes(self) -> bytes:
        """Serialise the classifier as the content of a safetensors file."""
        tensors = {"weight": self.weight, "bias": self.bias, "mean": self.mean, "unit": torch.tensor(self.unit)}
        tensors |= self.strangeness.to_tensors() if self.strangeness else {}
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
            strangeness=Strangeness.from_tensors(tensors, device),
        )
