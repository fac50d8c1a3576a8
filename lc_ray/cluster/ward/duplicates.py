"""Finding equal rows. They tie with each other, so they are merged before any search."""

from collections.abc import Callable

import torch
from torch import Tensor

from lc_ray.cluster.ward.blocks import blocks


def first_equal_row(x: Tensor) -> Tensor:
    """Return, for each row, the lowest row with the same values (0.0 equals -0.0)."""

    def are_equal(a: Tensor, b: Tensor) -> Tensor:
        same = torch.empty_like(a, dtype=torch.bool)
        for part in blocks(len(a), x.shape[1], x.device):
            same[part] = (x[a[part]] == x[b[part]]).all(1)
        return same

    return first_equal(row_hashes(x), are_equal)


def first_equal(hashes: Tensor, are_equal: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """Do `first_equal_row`, given the rows' hashes and a function that compares row a[i] with row b[i]."""
    first = torch.arange(len(hashes), device=hashes.device)
    hashes, pending = torch.sort(hashes, stable=True)
    # A row that differs from the first row of its hash goes round again, so collisions only cost time.
    while len(pending):
        leads = torch.ones_like(pending, dtype=torch.bool)
        leads[1:] = hashes[1:] != hashes[:-1]
        leader = pending[leads][leads.cumsum(0) - 1][~leads]
        hashes = hashes[~leads]
        pending = pending[~leads]
        same = are_equal(pending, leader)
        first[pending[same]] = leader[same]
        hashes = hashes[~same]
        pending = pending[~same]
    return first


def row_hashes(x: Tensor) -> Tensor:
    """Hash each row to an int64, so that equal rows get equal hashes."""
    word = torch.int16 if x.dtype == torch.float16 else torch.int32
    width = x.shape[1] * x.element_size() // word.itemsize
    generator = torch.Generator().manual_seed(0)
    weights = torch.randint(2**62, (width,), generator=generator, device="cpu").to(x.device) * 2 + 1
    hashes = torch.empty(len(x), dtype=torch.int64, device=x.device)
    for part in blocks(len(x), width, x.device):
        bits = (x[part] + 0.0).flatten().view(word).view(-1, width)  # adding zero clears the sign of -0.0
        hashes[part] = bits.long().mul_(weights).sum(1)
    return hashes
