"""A 16-bit copy of the centroids, whose products give true lower bounds on Ward's costs.

For clusters i and j, with `dot` the product of their rows of `values`,

    (base[i] + base[j] - 2 * step[i] * step[j] * dot) / (inverse_size[i] + inverse_size[j]) * unit

is at most their cost, even when all but the last product is rounded in float32. The whole margin is
in `base` and `unit`, so a search kernel needs to know nothing of it. `docs/ward.md` has the proof.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from lc_ray.cluster.ward.axes import principal_axes
from lc_ray.cluster.ward.blocks import block_size, blocks
from lc_ray.cluster.ward.clusters import Clusters

# Rows are padded with zeros to a multiple of this, so that no kernel needs a ragged last step.
PADDING = 64
# The norm that each row is scaled to. Values fit int16 and float16, and any partial product fits int32.
NORM = 32000
# The share of each cost that is given up, in return for a margin that is quadratic in the rounding error.
SHARE = 2.0**-10
# Keeps products of steps clear of float32's underflow. Rows this near the centre just round more coarsely.
LEAST_STEP = 2.0**-55


class CoarseCopy:
    """Row i describes cluster i; rows of absorbed clusters are left behind and never read."""

    dtype = torch.float16

    def __init__(self, clusters: Clusters, largest: float, turned: bool = False) -> None:
        """`turned` asks for principal axes. A search may then multiply only the first `head` values of two
        rows, and bound the rest by `tails[head // PADDING]`, the norms of what it left out.
        """
        (n, d), device = clusters.x.shape, clusters.x.device
        self.clusters = clusters
        self.values = torch.zeros(n, d + -d % PADDING, dtype=self.dtype, device=device)
        self.step, self.base, self.inverse_size = (torch.zeros(n, dtype=torch.float32, device=device) for _ in range(3))
        # A power of two that brings every centroid, now and later, within 1 of the centre.
        self.scale = 2.0 ** -math.frexp(2 * largest * math.sqrt(d))[1]
        self.unit = (1 - SHARE) / self.scale**2
        # Integer sums are exact. A float32 sum may truncate, as tensor cores do, and so gets two units in
        # the last place for each term. The constant covers the arithmetic after the product.
        terms = self.values.shape[1] if self.dtype.is_floating_point else 0
        self.product_error = math.expm1((terms + 16) * 2.0**-22)
        self.axes = principal_axes(clusters, self.scale) if turned else None
        self.head = self.least_head = width = self.values.shape[1]
        self.tails = torch.zeros(1, n, device=device, dtype=torch.float32).expand(width // PADDING + 1, n)
        if self.axes:
            self.least_head, self.tails = self.axes.leading + -self.axes.leading % PADDING, self.tails.contiguous()
        self.update(clusters.alive)

    def update(self, ids: Tensor) -> None:
        """Round the current centroids of `ids`, and measure what that lost."""
        d = self.clusters.x.shape[1]
        for part in blocks(len(ids), d, ids.device):
            rows = ids[part]
            points, error = self.clusters.centred(rows)
            if self.axes:
                points, error = self.axes.turn(points, error)
            step = (points.norm(dim=1) * (self.scale / NORM)).clamp_(min=LEAST_STEP).float()
            exact_step = step.double()
            points.mul_((self.scale / exact_step)[:, None])
            # Whole numbers even in float16, so that no hardware meets a subnormal.
            values = points.round().to(self.values.dtype)
            rounded = values.double()
            error = points.sub_(rounded).norm(dim=1).add_(2.0**-30) * exact_step + error * self.scale
            norm = rounded.norm(dim=1) * exact_step
            base = norm.square() * (1 - self.product_error) - error.square() * (2.5 / SHARE)
            self.values[:, :d].index_copy_(0, rows, values)
            if self.axes:
                parts = self.values[rows].view(len(rows), -1, PADDING).double().square_().sum(2)
                self.tails[:-1, rows] = parts.flip(1).cumsum(1).flip(1).sqrt().float().T
            self.step[rows] = step
            self.base[rows] = (base - 2.0**-100).float()
            self.inverse_size[rows] = self.clusters.size[rows].reciprocal().float()


# (copy, rows, columns, k) -> (ids, bounds), both (len(rows), k + 1), with bounds before `unit`.
# The first k places are different candidates in any order, and an unused place has the row itself and an infinite
# bound. Every other column but the row itself costs at least the last bound. `rows` is a subset of `columns`.
Search = Callable[[CoarseCopy, Tensor, Tensor, int], tuple[Tensor, Tensor]]


def blocked_search(copy: CoarseCopy, rows: Tensor, columns: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """A `Search` by library matrix products, for any device."""
    ids, bounds = empty_lists(rows, k, torch.float32)
    size = 8 * block_size(rows.device)
    width = max(1, min(len(columns), size // max(copy.values.shape[1], 512)))
    height = max(1, size // max(width, copy.values.shape[1]))
    for others in columns.split(width):
        right = copy.values[others].float()
        for start in range(0, len(rows), height):
            part = slice(start, start + height)
            own = rows[part]
            block = _product(copy.values[own].float(), right)
            block.mul_(copy.step[others]).mul_(-2 * copy.step[own, None])
            block.add_(copy.base[others]).add_(copy.base[own, None])
            block.div_(copy.inverse_size[own, None] + copy.inverse_size[others])
            keep_lowest(ids[part], bounds[part], others, block.masked_fill_(own[:, None] == others, math.inf))
    return ids, bounds


def empty_lists(rows: Tensor, k: int, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """The (ids, bounds) of a search that has seen nothing yet."""
    ids = rows.int()[:, None].repeat(1, k + 1)
    return ids, torch.full_like(ids, math.inf, dtype=dtype)


def keep_lowest(ids: Tensor, bounds: Tensor, columns: Tensor, block: Tensor) -> None:
    """Fold a block of bounds, (rows, columns), into the running lists in place."""
    lowest, place = block.topk(min(ids.shape[1], len(columns)), largest=False, sorted=False)
    lowest, order = torch.cat([bounds, lowest], 1).topk(ids.shape[1], largest=False)
    ids.copy_(torch.cat([ids, columns[place].int()], 1).gather(1, order))
    bounds.copy_(lowest)


def _product(left: Tensor, right: Tensor) -> Tensor:
    """left @ right.T for float16 values held in float32, whatever torch's precision settings are."""
    if left.device.type == "cpu":
        # torch can be told to multiply float32 in bfloat16; NumPy can't.
        return torch.from_numpy(left.numpy() @ right.numpy().T)
    # The worst that CUDA can be told is TF32, which holds every float16 exactly and sums in float32.
    with torch.autocast("cuda", enabled=False):
        return left @ right.T
