"""The search on tensor cores: which blocks of clusters meet, and in what shapes."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
import triton
from torch import Tensor

from lc_ray.cluster.ward.coarse import CoarseCopy
from lc_ray.cluster.ward.gpu.launching import for_each
from lc_ray.cluster.ward.gpu.tiles import compare_blocks, fold_keys, pack_block
from lc_ray.cluster.ward.selection import Found, empty_lists

# Blocks are padded to a multiple of this, which every side of a tile divides.
_LONGEST_SIDE = 256
_SHORTEST_SIDE = 128
# The most float16 values in a block, and the most int32 keys that two blocks give.
_MOST_VALUES = 2**28
_MOST_KEYS = 2**28
# All against all, a block that meets itself has no use for symmetry. With this many blocks, that wastes 1/16.
_BLOCKS_FOR_SYMMETRY = 16
_LEAST_BLOCK = 8192
_PACKED_AT_ONCE = 32
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


@dataclass(frozen=True)
class Tile:
    """The share of one program of `compare_blocks`, and how Triton compiles it."""

    tall: int
    wide: int
    depth: int
    warps: int
    stages: int


# These two were tuned on an H100.
_HOPPER_TILE = Tile(tall=128, wide=256, depth=64, warps=8, stages=4)
_HOPPER_TILE_FOR_BOTH = Tile(tall=256, wide=128, depth=64, warps=8, stages=4)
# This one fits every card from the A100 on, and has not been tuned.
_SAFE_TILE = Tile(tall=128, wide=128, depth=64, warps=8, stages=3)


class _Arrays(NamedTuple):
    """Some rows of the coarse copy, side by side and padded."""

    values: Tensor
    step: Tensor
    base: Tensor
    inverse_size: Tensor
    ids: Tensor  # the clusters' names
    positions: Tensor  # where they stand among the search's rows or columns


class _Block(NamedTuple):
    size: int  # without the padding
    arrays: _Arrays


def tiled_search(copy: CoarseCopy, rows: Tensor, columns: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Do a `Search` in which k is a power of two. Nothing here waits for the device."""
    lists = empty_lists(rows, k, torch.float32)
    if len(rows) < len(columns):
        tiled_meeting(copy, rows, columns, lists, None)
        return lists

    levels = _levels(len(columns), k)
    rows = rows.contiguous()
    most_clusters, most_pairs = _block_limits(copy, levels)
    side = max(_LEAST_BLOCK, len(rows) // _BLOCKS_FOR_SYMMETRY)
    spans = _spans(len(rows), min(side, most_clusters, math.isqrt(most_pairs // 2)))
    for number, span in enumerate(spans):
        block = _pack(copy, rows, span)
        _compare(block, block, lists, None, levels)
        for later in spans[number + 1 :]:
            _compare(block, _pack(copy, rows, later), lists, lists, levels)
    return lists


def tiled_meeting(copy: CoarseCopy, rows: Tensor, columns: Tensor, of_rows: Found, of_columns: Found | None) -> None:
    """Hold a `Meeting`. Without the columns' lists, a row may be a column too."""
    levels = _levels(len(columns), of_rows[0].shape[1] - 1)
    rows = rows.contiguous()
    columns = columns.contiguous()
    most_clusters, most_pairs = _block_limits(copy, levels)
    if of_columns:
        most_pairs //= 2
    column_spans = _spans(len(columns), most_clusters)
    for span in _spans(len(rows), min(most_clusters, most_pairs // len(column_spans[0]))):
        block = _pack(copy, rows, span)
        for column_span in column_spans:
            _compare(block, _pack(copy, columns, column_span), of_rows, of_columns, levels)


def _block_limits(copy: CoarseCopy, levels: int) -> tuple[int, int]:
    """Return the most clusters in a block, and the most pairs between two blocks."""
    return _MOST_VALUES // copy.values.shape[1], _MOST_KEYS // levels * _SHORTEST_SIDE


def _levels(columns: int, k: int) -> int:
    """Choose how many keys a cluster keeps of each tile.

    A tile's last key lowers the floor, so it should seldom be among the k nearest. The fewer tiles there are,
    the more of the k nearest share one.
    """
    if columns >= 1024 * k:
        return 3
    if columns >= 128 * k:
        return min(8, k + 1)
    return k + 1


def _spans(count: int, most: int) -> list[range]:
    """Cut range(count) into spans of about equal length, none much longer than `most`."""
    length = _padded(triton.cdiv(count, triton.cdiv(count, most)))
    return [range(start, min(start + length, count)) for start in range(0, count, length)]


def _padded(count: int) -> int:
    return triton.cdiv(count, _LONGEST_SIDE) * _LONGEST_SIDE


def _stride(count: int) -> int:
    """Choose a step that visits each of `count` positions once, and puts adjacent ones far apart.

    In sorted input a cluster's neighbours stand beside it. In one tile, only a few of them could be candidates.
    """
    gap = round(count * _GOLDEN_RATIO)
    while math.gcd(gap, count) > 1:
        gap += 1
    return pow(gap, -1, count)


def _pack(copy: CoarseCopy, names: Tensor, span: range) -> _Block:
    """Copy one span of the shuffled `names` into a block."""
    places = _padded(len(span))
    width = copy.values.shape[1]
    floats = copy.step.new_empty(3, places)
    integers = copy.step.new_empty(2, places, dtype=torch.int32)
    arrays = _Arrays(copy.values.new_empty(places, width), *floats, *integers)
    source = copy.values, copy.step, copy.base, copy.inverse_size
    pack_block[(places // _PACKED_AT_ONCE,)](
        *(len(span), span.start, _stride(len(names)), len(names)),
        *(names, source, tuple(arrays)),
        WIDTH=width,
        ROWS=_PACKED_AT_ONCE,
    )
    return _Block(len(span), arrays)


def _tile(device: torch.device, both: bool) -> Tile:
    # The device is the CPU only in Triton's interpreter.
    if device.type == "cpu" or torch.cuda.get_device_capability(device)[0] != 9:
        return _SAFE_TILE
    return _HOPPER_TILE_FOR_BOTH if both else _HOPPER_TILE


def _compare(rows: _Block, columns: _Block, of_rows: Found, of_columns: Found | None, levels: int) -> None:
    """Offer the columns to the rows' lists and, if the columns have lists too, the rows to those."""
    both = of_columns is not None
    tile = _tile(rows.arrays.values.device, both)
    row_tiles = triton.cdiv(rows.size, tile.tall)
    column_tiles = triton.cdiv(columns.size, tile.wide)
    row_keys = rows.arrays.ids.new_empty(row_tiles * tile.tall, levels, column_tiles)
    column_keys = row_keys.new_empty(column_tiles * tile.wide, levels, row_tiles) if both else row_keys
    compare_blocks[(row_tiles * column_tiles,)](
        *(tuple(rows.arrays), tuple(columns.arrays), row_keys, column_keys),
        *(row_tiles, column_tiles, levels),
        WIDTH=rows.arrays.values.shape[1],
        TALL=tile.tall,
        WIDE=tile.wide,
        DEPTH=tile.depth,
        BOTH=both,
        num_warps=tile.warps,
        num_stages=tile.stages,
    )
    _fold(rows, columns, row_keys, of_rows, tile.tall, tile.wide)
    if of_columns:
        _fold(columns, rows, column_keys, of_columns, tile.wide, tile.tall)


def _fold(block: _Block, other: _Block, keys: Tensor, lists: Found, side: int, other_side: int) -> None:
    """Fold one block's keys, which are about the clusters of `other`, into that block's lists."""
    _, levels, tiles = keys.shape
    for_each(
        fold_keys,
        block.size,
        *(keys, tiles, levels, block.arrays.positions, other.arrays.ids, *lists),
        OWN_SIDE=side,
        OTHER_SIDE=other_side,
        K=lists[0].shape[1] - 1,
    )
