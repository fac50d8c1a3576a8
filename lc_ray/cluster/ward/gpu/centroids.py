"""The float64 arithmetic on centroids: measuring, merging, and rounding to the 16-bit copy."""

import functools

import torch
import triton
import triton.language as tl
from torch import Tensor

from lc_ray.cluster.ward import clusters, coarse
from lc_ray.cluster.ward.gpu.launching import for_each

_LANES = tl.constexpr(clusters.LANES)
_NORM = tl.constexpr(coarse.NORM)
_SHARE = tl.constexpr(coarse.SHARE)
_LEAST_STEP = tl.constexpr(coarse.LEAST_STEP)
# The values of a vector that a program holds at once.
_CHUNK = tl.constexpr(128)


class GpuClusters(clusters.Clusters):
    """Clusters whose float64 arithmetic runs in Triton kernels."""

    def squared_distances(self, a: Tensor, b: Tensor) -> Tensor:
        """Measure the pairs in one launch, without temporaries."""
        result = torch.empty(len(a), dtype=torch.float64, device=a.device)
        state = self.x, self.offsets, self.slot
        for_each(measure_pairs, len(a), *state, a.contiguous(), b.contiguous(), result, WIDTH=self.x.shape[1])
        return result

    def join(self, kept: Tensor, absorbed: Tensor, target: Tensor) -> None:
        """Write the pairs' joint centroids in one launch."""
        state = self.x, self.offsets, self.slot, self.size
        pairs = kept.contiguous(), absorbed.contiguous()
        for_each(join_centroids, len(kept), *state, *pairs, target, WIDTH=self.x.shape[1])


class GpuCopy(coarse.CoarseCopy):
    """A coarse copy that a Triton kernel keeps up to date."""

    def update(self, ids: Tensor) -> None:
        """Round the current centroids of `ids` in one launch."""
        source = self.clusters
        for_each(
            round_centroids,
            len(ids),
            *(source.x, source.offsets, source.slot, source.mass, source.variance, source.centre),
            *(self.values, self.step, self.base, self.inverse_size),
            *(ids.contiguous(), self._factors),
            WIDTH=source.x.shape[1],
            PADDED=self.values.shape[1],
        )

    @functools.cached_property
    def _factors(self) -> Tensor:
        """Two numbers as a tensor, because Triton would round them to float32 as arguments."""
        return torch.tensor([self.scale, self.product_error], dtype=torch.float64, device=self.values.device)


@triton.jit
def squared_distance(x, offsets, slot, a, b, WIDTH: tl.constexpr, ROWS: tl.constexpr):
    """Return `Clusters.squared_distances` for int64 names, by the same operations in the same order."""
    x_a = x + a[:, None] * WIDTH
    x_b = x + b[:, None] * WIDTH
    offset_a = offsets + tl.load(slot + a)[:, None] * WIDTH
    offset_b = offsets + tl.load(slot + b)[:, None] * WIDTH
    totals = tl.zeros((ROWS, _LANES), tl.float64)
    for start in tl.range(0, WIDTH, _LANES, loop_unroll_factor=4):
        place = start + tl.arange(0, _LANES)[None, :]
        inside = place < WIDTH
        gap = tl.load(x_b + place, inside, 0.0).to(tl.float64) - tl.load(x_a + place, inside, 0.0).to(tl.float64)
        gap += tl.load(offset_b + place, inside, 0.0) - tl.load(offset_a + place, inside, 0.0)
        totals += gap * gap
    # Triton would choose the order of a sum. Here each total adds the one half the lanes away, then a quarter, and
    # so on, after which all of them hold the sum by halves.
    lane = tl.broadcast_to(tl.arange(0, _LANES)[None, :], (ROWS, _LANES))
    tl.static_assert(_LANES == 2**5)
    for level in tl.static_range(1, 6):
        totals += tl.gather(totals, lane ^ (_LANES >> level), 1)
    return tl.max(totals, 1)


# Counts change with every launch. Specialising on them would compile a kernel again and again.
@triton.jit(do_not_specialize=["count"])
def measure_pairs(count, x, offsets, slot, left, right, result, WIDTH: tl.constexpr, ROWS: tl.constexpr):
    """Write the squared distance between the centroids of left[i] and right[i] to result[i]."""
    pair = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    real = pair < count
    a = tl.load(left + pair, real, 0)
    b = tl.load(right + pair, real, 0)
    tl.store(result + pair, squared_distance(x, offsets, slot, a, b, WIDTH, ROWS), real)


@triton.jit(do_not_specialize=["count"])
def join_centroids(count, x, offsets, slot, size, kept, absorbed, targets, WIDTH: tl.constexpr, ROWS: tl.constexpr):
    """Do `Clusters.join`, by the same operations in the same order."""
    pair = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    real = pair < count
    a = tl.load(kept + pair, real, 0)
    b = tl.load(absorbed + pair, real, 0)
    target = tl.load(targets + pair, real, 0)
    size_b = tl.load(size + b)
    total = tl.load(size + a) + size_b
    share = size_b / total
    slot_a = tl.load(slot + a)
    slot_b = tl.load(slot + b)
    for start in range(0, WIDTH, _CHUNK):
        place = start + tl.arange(0, _CHUNK)[None, :]
        inside = real[:, None] & (place < WIDTH)
        x_a = tl.load(x + a[:, None] * WIDTH + place, inside, 0.0).to(tl.float64)
        x_b = tl.load(x + b[:, None] * WIDTH + place, inside, 0.0).to(tl.float64)
        offset_a = tl.load(offsets + slot_a[:, None] * WIDTH + place, inside, 0.0)
        offset_b = tl.load(offsets + slot_b[:, None] * WIDTH + place, inside, 0.0)
        gap = (x_b - x_a) + (offset_b - offset_a)
        tl.store(offsets + target[:, None] * WIDTH + place, gap * share[:, None] + offset_a, inside)
    tl.store(slot + a, target, real)
    tl.store(size + a, total, real)
    tl.store(size + b, 0.0, real)


@triton.jit
def _centred(x, offsets, centre, row, slot, place, WIDTH: tl.constexpr):
    """Return some values of the centroids relative to the centre, and of their offsets."""
    inside = place < WIDTH
    offset = tl.load(offsets + slot[:, None] * WIDTH + place, inside, 0.0)
    vector = tl.load(x + row[:, None] * WIDTH + place, inside, 0.0).to(tl.float64)
    return (vector - tl.load(centre + place, inside, 0.0)) + offset, offset


@triton.jit(do_not_specialize=["count"])
def round_centroids(
    count,
    x,
    offsets,
    slots,
    mass,
    variance,
    centre,
    values,
    steps,
    bases,
    inverse_sizes,
    ids,
    factors,
    WIDTH: tl.constexpr,
    PADDED: tl.constexpr,
    ROWS: tl.constexpr,
):
    """Do `CoarseCopy.update`. The bits may differ, since the error of whatever is stored is measured."""
    index = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    real = index < count
    row = tl.load(ids + index, real, 0)
    slot = tl.load(slots + row)
    scale = tl.load(factors)
    product_error = tl.load(factors + 1)

    point_squares = tl.zeros((ROWS, _CHUNK), tl.float64)
    offset_squares = tl.zeros((ROWS, _CHUNK), tl.float64)
    for start in range(0, WIDTH, _CHUNK):
        point, offset = _centred(x, offsets, centre, row, slot, start + tl.arange(0, _CHUNK)[None, :], WIDTH)
        point_squares += point * point
        offset_squares += offset * offset
    norm = tl.sqrt(tl.sum(point_squares, 1))
    centring_error = (norm + tl.sqrt(tl.sum(offset_squares, 1))) * 2.0**-51
    step = tl.maximum(norm * scale / _NORM, _LEAST_STEP).to(tl.float32)
    exact_step = step.to(tl.float64)
    stretch = scale / exact_step

    rounded_squares = tl.zeros((ROWS, _CHUNK), tl.float64)
    lost_squares = tl.zeros((ROWS, _CHUNK), tl.float64)
    for start in range(0, WIDTH, _CHUNK):
        place = start + tl.arange(0, _CHUNK)[None, :]
        point, _ = _centred(x, offsets, centre, row, slot, place, WIDTH)
        point *= stretch[:, None]
        value = tl.floor(point.to(tl.float32) + 0.5).to(tl.float16)
        tl.store(values + row[:, None] * PADDED + place, value, real[:, None] & (place < PADDED))
        rounded = value.to(tl.float64)
        rounded_squares += rounded * rounded
        lost_squares += (point - rounded) * (point - rounded)

    error = (tl.sqrt(tl.sum(lost_squares, 1)) + 2.0**-30) * exact_step + centring_error * scale
    squared_norm = tl.sum(rounded_squares, 1) * exact_step * exact_step + tl.load(variance + row) * (scale * scale)
    base = squared_norm * (1 - product_error) - error * error * (2.5 / _SHARE) - 2.0**-100
    tl.store(steps + row, step, real)
    tl.store(bases + row, base.to(tl.float32), real)
    tl.store(inverse_sizes + row, (1 / tl.load(mass + row)).to(tl.float32), real)
