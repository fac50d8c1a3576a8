"""The part of a tagger that turns a word's vectors into a tag."""

import torch
from torch import nn

HIDDEN = 512


class Head(nn.Module):
    """Standardises its input, then applies one hidden layer, or none if `hidden` is 0."""

    mean: torch.Tensor
    scale: torch.Tensor

    def __init__(self, width: int, hidden: int, tags: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        inner = [nn.Linear(width, hidden), nn.GELU(), nn.Dropout(0.2)] if hidden else []
        self.net = nn.Sequential(nn.Dropout(0.1), *inner, nn.Linear(hidden or width, tags))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.net((x.float() - self.mean) / self.scale)


def best_tags(head: nn.Module, x: torch.Tensor) -> torch.Tensor:
    """The likeliest tag's number for each row, on the CPU. `x` may be on any device."""
    device = next(head.parameters()).device
    with torch.inference_mode():
        return torch.cat([head(rows.to(device).float()).argmax(1).cpu() for rows in x.split(8192)])
