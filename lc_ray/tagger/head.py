"""The part of a tagger that turns a word's vectors into a tag."""

import torch
from torch import nn

HIDDEN = 512  # The width of the hidden layer, in a head on a frozen encoder.


class Head(nn.Module):
    """A small network that standardises its input, and has one hidden layer, or none if `hidden` is 0."""

    mean: torch.Tensor
    scale: torch.Tensor

    def __init__(self, width: int, hidden: int, tags: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        layers: list[nn.Module] = [nn.Dropout(0.1)]
        if hidden:
            layers += [nn.Linear(width, hidden), nn.GELU(), nn.Dropout(0.2), nn.Linear(hidden, tags)]
        else:
            layers.append(nn.Linear(width, tags))
        self.net = nn.Sequential(*layers)

    def forward(self, vectors: torch.Tensor) -> torch.Tensor:
        """Return a logit for each vector and tag."""
        return self.net((vectors.float() - self.mean) / self.scale)


def best_tags(head: nn.Module, vectors: torch.Tensor) -> torch.Tensor:
    """Return the number of each vector's likeliest tag, on the CPU. The vectors may be on any device."""
    device = next(head.parameters()).device
    tag_numbers = []
    with torch.inference_mode():
        for block in vectors.split(8192):
            logits = head(block.to(device).float())
            tag_numbers.append(logits.argmax(1).cpu())
        return torch.cat(tag_numbers)
