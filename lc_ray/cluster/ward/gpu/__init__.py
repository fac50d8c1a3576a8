# ruff: noqa: ANN001
"""The search and the distances as Triton kernels. Triton reads annotations, so arguments have none."""

import functools
import warnings

import torch
import triton
import triton.language as tl
from torch import Tensor

from lc_ray.cluster.ward.clusters import LANES, Clusters, squared_distances
from lc_ray.cluster.ward.coarse import PADDING, CoarseCopy, blocked_search, empty_lists

TILE = 128
SEARCH_OPTIONS = {"num_warps": 8, "num_stages": 3}
# A fused multiply-add rounds once where torch rounds twice, and the tree would depend on the device.
DISTANCE_OPTIONS = {"num_warps": 4, "enable_fp_fusion": False}
PAIRS_PER_PROGRAM = 8


def search(copy: CoarseCopy, rows: Tensor, columns: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """A `Search`. With few tiles, near neighbours would too often share one and leave a low floor."""
    return (tiled_search if len(columns) > 8 * k * TILE else blocked_search)(copy, rows, columns, k)


def tiled_search(copy: CoarseCopy, rows: Tensor, columns: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """A `Search` that keeps only the two lowest bounds of each tile of columns. Needs over k tiles."""
    device, tiles = rows.device, triton.cdiv(len(columns), TILE)
    # Sorted input would put a cluster's neighbours in one tile, which can offer only one of them.
    generator = torch.Generator(device).manual_seed(0)
    columns = columns[torch.randperm(len(columns), generator=generator, device=device)].int()
    ids, bounds = empty_lists(rows, k, torch.float32)
    height = TILE * max(1, min(64, 2**20 // tiles))  # at most 1 GiB of keys
    for start in range(0, len(rows), height):
        part = slice(start, start + height)
        own = rows[part].int()
        lowest = torch.empty(len(own), tiles, dtype=torch.int32, device=device)
        second = torch.empty_like(lowest)
        lowest_two[(triton.cdiv(len(own), TILE) * tiles,)](
            *(copy.values, copy.step, copy.base, copy.inverse_size, own, columns, lowest, second),
            *(len(own), len(columns), tiles),
            WIDTH=copy.values.shape[1],
            SIDE=TILE,
            DEPTH=PADDING,
            **SEARCH_OPTIONS,
        )
        keys, tile = lowest.topk(k + 1, largest=False)
        ids[part] = columns[tile * TILE + (keys & (TILE - 1))]
        keys[:, k] = torch.minimum(keys[:, k], second.amin(1))
        bounds[part] = (keys & -TILE).view(torch.float32)
    return ids, bounds


def distances(clusters: Clusters, a: Tensor, b: Tensor) -> Tensor:
    """`squared_distances`, without temporaries."""
    result = torch.empty(len(a), dtype=torch.float64, device=a.device)
    if len(a):
        squared_gaps[(triton.cdiv(len(a), PAIRS_PER_PROGRAM),)](
            *(clusters.x, clusters.offsets, clusters.slot, a.contiguous(), b.contiguous(), result, len(a)),
            WIDTH=clusters.x.shape[1],
            PAIRS=PAIRS_PER_PROGRAM,
            TOTALS=LANES,
            **DISTANCE_OPTIONS,
        )
    return result


@functools.cache
def is_supported(device: torch.device, d: int, dtype: torch.dtype) -> bool:
    """Whether the kernels compile here and agree with plain torch on a sample; warns if not.

    Triton needs a C compiler and a recent GPU, and says so only at the first launch.
    """
    try:
        _check(device, d, dtype)
    except Exception as error:
        warnings.warn(f"Ward runs in plain torch, which is slower. Triton failed: {error}", stacklevel=2)
        return False
    return True


def _check(device: torch.device, d: int, dtype: torch.dtype) -> None:
    generator = torch.Generator(device).manual_seed(0)
    x = torch.rand(3 * TILE, d, generator=generator, device=device, dtype=dtype)
    clusters = Clusters(x, torch.ones(len(x), device=device), distances)
    clusters.merge(clusters.alive[:8], clusters.alive[8:16])
    copy = CoarseCopy(clusters, torch.float16, 1.0)
    rows = clusters.alive[:16]
    ids, bounds = tiled_search(copy, rows, clusters.alive, 1)
    expected = blocked_search(copy, rows, clusters.alive, 1)[1][:, 0].clamp(min=0)
    if not torch.allclose(bounds[:, 0], expected, rtol=1e-3, atol=1e-3 * float(copy.base.max())):
        raise RuntimeError("the search kernel gave wrong bounds")
    nearest = ids[:, 0].long()
    if not torch.equal(distances(clusters, rows, nearest), squared_distances(clusters, rows, nearest)):
        raise RuntimeError("the distance kernel rounds differently from torch")


# The counts change with every launch; specialising on them would compile the kernel again and again.
@triton.jit(do_not_specialize=["row_count", "column_count", "tiles"])
def lowest_two(  # type: ignore[no-untyped-def]
    values,
    step,
    base,
    inverse_size,
    rows,
    columns,
    lowest,
    second,
    row_count,
    column_count,
    tiles,
    WIDTH: tl.constexpr,
    SIDE: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """The two lowest keys of each row in one tile of columns.

    A key is a bound's float32 bits with the last few replaced by its place in the tile. Non-negative
    floats sort as integers, so one minimum finds both, and clearing the bits only lowers the bound.
    """
    # Neighbouring programs share their columns, which then come from the L2 cache.
    row_tiles = tl.cdiv(row_count, SIDE)
    tile = tl.program_id(0) // row_tiles
    place, depth = tl.arange(0, SIDE), tl.arange(0, DEPTH)
    i = tl.program_id(0) % row_tiles * SIDE + place
    j = tile * SIDE + place
    row = tl.load(rows + tl.minimum(i, row_count - 1))
    column = tl.load(columns + tl.minimum(j, column_count - 1))

    left = values + row.to(tl.int64)[:, None] * WIDTH + depth[None, :]
    right = values + column.to(tl.int64)[None, :] * WIDTH + depth[:, None]
    dot = tl.zeros((SIDE, SIDE), tl.float32)
    for _ in range(WIDTH // DEPTH):
        dot = tl.dot(tl.load(left), tl.load(right), dot)
        left += DEPTH
        right += DEPTH

    dot = dot * tl.load(step + column)[None, :] * (2 * tl.load(step + row))[:, None]
    square = tl.load(base + row)[:, None] + tl.load(base + column)[None, :] - dot
    weight = tl.load(inverse_size + row)[:, None] + tl.load(inverse_size + column)[None, :]
    bits = tl.fdiv(tl.maximum(square, 0.0), weight).to(tl.int32, bitcast=True)
    infinity = 0x7F800000
    real = (j < column_count)[None, :] & (row[:, None] != column[None, :])
    keys = tl.where(real, (bits & -SIDE) | place[None, :], infinity)
    best = tl.min(keys, 1)
    at = i.to(tl.int64) * tiles + tile
    tl.store(lowest + at, best, i < row_count)
    tl.store(second + at, tl.min(tl.where(keys == best[:, None], infinity, keys), 1), i < row_count)


@triton.jit(do_not_specialize=["count"])
def squared_gaps(  # type: ignore[no-untyped-def]
    x, offsets, slot, left, right, out, count, WIDTH: tl.constexpr, PAIRS: tl.constexpr, TOTALS: tl.constexpr
) -> None:
    pair = tl.program_id(0) * PAIRS + tl.arange(0, PAIRS)
    a, b = tl.load(left + pair, pair < count, 0), tl.load(right + pair, pair < count, 0)
    x_a, x_b = x + a[:, None] * WIDTH, x + b[:, None] * WIDTH
    offset_a = offsets + tl.load(slot + a)[:, None] * WIDTH
    offset_b = offsets + tl.load(slot + b)[:, None] * WIDTH
    totals = tl.zeros((PAIRS, TOTALS), tl.float64)
    for start in range(0, WIDTH, TOTALS):
        t = start + tl.arange(0, TOTALS)[None, :]
        inside = t < WIDTH
        gap = tl.load(x_b + t, inside, 0.0).to(tl.float64) - tl.load(x_a + t, inside, 0.0).to(tl.float64)
        gap += tl.load(offset_b + t, inside, 0.0) - tl.load(offset_a + t, inside, 0.0)
        totals += gap * gap
    # Triton chooses the order of a sum, but a sum of two has only one.
    tl.static_assert(TOTALS == 32)
    for level in tl.static_range(1, 5):
        totals = tl.sum(tl.reshape(totals, (PAIRS, 2, TOTALS >> level)), 1)
    tl.store(out + pair, tl.sum(totals, 1), pair < count)
