"""A 16-bit copy of the centroids, whose products give true lower bounds on the costs of merges.

For clusters i and j, with `dot` the product of their rows of `values`,

    (base[i] + base[j] - 2 * step[i] * step[j] * dot) / (inverse_size[i] + inverse_size[j]) * unit

is at most their cost, even when all but the last product is rounded in float32. The whole margin is
in `base` and `unit`, so a search kernel needs to know nothing of it. `docs/ward.md` has the proof.
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from lc_ray.cluster.ward.axes import Axes, principal_axes
from lc_ray.cluster.ward.blocks import block_size, blocks
from lc_ray.cluster.ward.clusters import Clusters
from lc_ray.cluster.ward.selection import GROUP_SIZE, Found, empty_lists, exclude_self, keep_lowest

# Rows are padded with zeros to a multiple of this, so that no kernel needs a ragged last step.
PADDING = 64
# The norm that each row is scaled to. Values fit int16 and float16, and any partial product fits int32.
NORM = 32000
# The share of each cost that is given up, in return for a margin that is quadratic in the rounding error.
SHARE = 2.0**-10
# Keeps products of steps clear of float32's underflow. Rows this near the centre just round more coarsely.
LEAST_STEP = 2.0**-55


def scale_for(largest: float, d: int) -> float:
    """Return a power of two that brings every centroid, now and later, within 1 of the centre."""
    return 2.0 ** -math.frexp(2 * largest * math.sqrt(d))[1]


class CoarseCopy:
    """The copy, in plain torch. Row i describes cluster i; rows of absorbed clusters are left behind and never read.

    Attributes:
        values: (n, width) whole numbers. Times `step`, a row is a centroid, centred and multiplied by `scale`.
        step, base, inverse_size: (n,) float32, the terms of the bound. The last is one over the cluster's mass.
        unit: The cost that a bound of 1 stands for.
        axes: The principal axes that the values lie along, if any. A search may then stop its products early.
        head: How many values of each row a search multiplies first. It is never below `least_head`.
        tails: (width / PADDING + 1, n) the norm of what is left of each row after each multiple of `PADDING`.
    """

    dtype = torch.float16

    def __init__(self, clusters: Clusters, largest: float, turned: bool = False, axes: Axes | None = None) -> None:
        """Copy the living clusters, whose vectors' values `largest` bounds. Give `axes`, or `turned` to find some."""
        n, d = clusters.x.shape
        device = clusters.x.device
        width = d + -d % PADDING
        self.clusters = clusters
        self.values = torch.zeros(n, width, dtype=self.dtype, device=device)
        self.step = torch.zeros(n, dtype=torch.float32, device=device)
        self.base = torch.zeros_like(self.step)
        self.inverse_size = torch.zeros_like(self.step)
        self.largest = largest
        self.scale = scale_for(largest, d)
        self.unit = (1 - SHARE) / self.scale**2
        # Integer sums are exact. A float32 sum may truncate, as tensor cores do, and so gets two units in
        # the last place for each term. The constant covers the arithmetic after the product.
        terms = width if self.dtype.is_floating_point else 0
        self.product_error = math.expm1((terms + 16) * 2.0**-22)

        self.axes = principal_axes(clusters, self.scale) if turned else axes
        self.head = width
        self.least_head = width
        # Without axes every tail is empty, so one row of zeros stands for them all.
        self.tails = torch.zeros_like(self.step).expand(width // PADDING + 1, n)
        if self.axes:
            self.least_head = self.axes.leading + -self.axes.leading % PADDING
            self.tails = self.tails.contiguous()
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
            squares = norm.square() + self.clusters.variance[rows] * self.scale**2
            base = squares * (1 - self.product_error) - error.square() * (2.5 / SHARE)
            self.values[:, :d].index_copy_(0, rows, values)
            if self.axes:
                parts = self.values[rows].view(len(rows), -1, PADDING).double().square_().sum(2)
                self.tails[:-1, rows] = parts.flip(1).cumsum(1).flip(1).sqrt().float().T
            self.step[rows] = step
            self.base[rows] = (base - 2.0**-100).float()
            self.inverse_size[rows] = self.clusters.mass[rows].reciprocal().float()

    def read_rows(self, ids: Tensor) -> list[Tensor]:
        """Return all that the copy holds of some clusters, for `write_rows` on another worker."""
        return [array.index_select(0, ids) for array in self._arrays()]

    def write_rows(self, ids: Tensor, columns: Sequence[Tensor]) -> None:
        """Take in rows from a copy that has the same centre, scale and axes."""
        for array, column in zip(self._arrays(), columns, strict=True):
            array.index_copy_(0, ids, column)

    def _arrays(self) -> list[Tensor]:
        arrays = [self.values, self.step, self.base, self.inverse_size]
        return [*arrays, self.tails.T] if self.axes else arrays

    def lower_bounds(self, rows: Tensor, ids: Tensor) -> Tensor:
        """Return float64 lower bounds on the cost between rows[i] and each of ids[i], in the shape of `ids`."""
        width = self.values.shape[1]
        products = torch.empty(ids.shape, dtype=torch.float32, device=ids.device)
        for part in blocks(len(rows), ids.shape[1] * width // 2, ids.device):
            ours = self.values.index_select(0, rows[part]).float()
            theirs = self.values.index_select(0, ids[part].flatten()).float().view(len(ours), -1, width)
            # Not a matrix product, which torch can be told to compute in bfloat16.
            products[part] = theirs.mul_(ours[:, None]).sum(2)
        return self.to_bounds(products, rows[:, None], ids).double().clamp_(min=0).mul_(self.unit)

    def to_bounds(self, products: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
        """Turn float32 products into bounds before `unit`, in place. `rows` and `columns` broadcast to their shape."""
        products.mul_(self.step.take(columns))
        torch.addcmul(self.base.take(columns), products, self.step.take(rows), value=-2, out=products)
        products.add_(self.base.take(rows))
        return products.div_(self.inverse_size.take(rows) + self.inverse_size.take(columns))


# (copy, rows, columns, k) -> (ids, bounds), both (len(rows), k + 1), with bounds before `unit`.
# The first k places are different candidates in any order, and an unused place has the row itself and an infinite
# bound. Every other column but the row itself costs at least the last bound. `rows` is a subset of `columns`,
# and both ascend.
Search = Callable[[CoarseCopy, Tensor, Tensor, int], tuple[Tensor, Tensor]]
# (copy, rows, columns, the rows' lists, the columns' lists or None). This goes on with a search, in place: it offers
# the columns to the rows' lists, and the rows to the columns'. No row is a column, and the ids that the lists hold
# already are moved but never read.
Meeting = Callable[[CoarseCopy, Tensor, Tensor, Found, Found | None], None]


def blocked_search(copy: CoarseCopy, rows: Tensor, columns: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Do a `Search` by library matrix products, on any device."""
    ids, bounds = empty_lists(rows, k, torch.float32)
    # If every column is a row too, a block above the diagonal also serves as its mirror image below.
    symmetric = len(rows) == len(columns)
    side = _block_side(copy)
    for left in range(0, len(columns), side):
        across = slice(left, left + side)
        others = columns[across]
        their_values = copy.values.index_select(0, others).float()
        for top in range(0, left + 1 if symmetric else len(rows), side):
            down = slice(top, top + side)
            own = rows[down]
            on_diagonal = symmetric and top == left
            our_values = their_values if on_diagonal else copy.values.index_select(0, own).float()
            block = copy.to_bounds(_product(our_values, their_values), own[:, None], others)
            if symmetric and not on_diagonal:
                keep_lowest(ids[across], bounds[across], own, block.T)
            else:
                exclude_self(block, own, others)
            keep_lowest(ids[down], bounds[down], others, block)
    return ids, bounds


def blocked_meeting(copy: CoarseCopy, rows: Tensor, columns: Tensor, of_rows: Found, of_columns: Found | None) -> None:
    """Hold a `Meeting` by library matrix products, on any device."""
    side = _block_side(copy)
    for left in range(0, len(columns), side):
        across = slice(left, left + side)
        their_values = copy.values.index_select(0, columns[across]).float()
        for top in range(0, len(rows), side):
            down = slice(top, top + side)
            products = _product(copy.values.index_select(0, rows[down]).float(), their_values)
            block = copy.to_bounds(products, rows[down, None], columns[across])
            keep_lowest(of_rows[0][down], of_rows[1][down], columns[across], block)
            if of_columns:
                keep_lowest(of_columns[0][across], of_columns[1][across], rows[down], block.T)


def _block_side(copy: CoarseCopy) -> int:
    """Return how many rows, and how many columns, are multiplied at once."""
    device = copy.values.device
    elements = (16 if device.type == "cpu" else 8) * block_size(device)
    return max(1, min(math.isqrt(elements) // GROUP_SIZE * GROUP_SIZE, elements // copy.values.shape[1]))


def _product(left: Tensor, right: Tensor) -> Tensor:
    """Return left @ right.T for float16 values held in float32, whatever torch's precision settings are."""
    if left.device.type == "cpu":
        # torch can be told to multiply float32 in bfloat16; NumPy can't.
        return torch.from_numpy(left.numpy() @ right.numpy().T)
    # The worst that CUDA can be told is TF32, which holds every float16 exactly and sums in float32.
    with torch.autocast("cuda", enabled=False):
        return left @ right.T
