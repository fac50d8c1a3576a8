"""Cutting work into blocks, so that temporaries don't grow with the input."""

from collections.abc import Iterator

import torch


def block_size(device: torch.device) -> int:
    """Return the elements in one temporary: few enough for a CPU's cache, or enough to hide a GPU's launch time."""
    return 2**18 if device.type == "cpu" else 2**25


def guest_count(width: int, device: torch.device) -> int:
    """Return how many vectors one worker sends to another at once, where a tree is spread over several."""
    return max(1, block_size(device) * (4 if device.type == "cpu" else 1) // width)


def blocks(count: int, width: int, device: torch.device) -> Iterator[slice]:
    """Yield slices that cover `count` rows, for temporaries with `width` elements a row."""
    step = max(1, block_size(device) // width)
    return (slice(start, start + step) for start in range(0, count, step))
