"""The search's three kernels: pack a block of clusters, compare two blocks, and fold the result into the lists.

The comparison never writes its bounds out. Of each tile it keeps a few *keys* for each cluster. A key is a bound's
float32 bits, with the last eight replaced by the XOR of the pair's two places in the tile. Floats that aren't
negative sort as integers, so one integer minimum finds both a bound and its pair, along a row or down a column.
Clearing those eight bits again can only lower the bound.
"""

import math

import triton
import triton.language as tl

from lc_ray.cluster.ward.coarse import PADDING

_INFINITY = tl.constexpr(math.inf)
_PLACE_BITS = tl.constexpr(255)
_NO_KEY = tl.constexpr(0x7F800000)  # the bits of infinity
_PADDING = tl.constexpr(PADDING)
# Programs that run together cover this many tiles of rows, so that both sides come from the L2 cache.
_GROUP = tl.constexpr(16)
# The keys that a program of `fold_keys` holds at once.
_KEYS_AT_ONCE = tl.constexpr(256)


@triton.jit(do_not_specialize=["count", "first", "stride", "total"])
def pack_block(count, first, stride, total, names, copy, block, WIDTH: tl.constexpr, ROWS: tl.constexpr):
    """Copy clusters side by side: place p gets names[(first + p) * stride % total]. Places from `count` are padding."""
    values, steps, bases, inverse_sizes = copy
    block_values, block_steps, block_bases, block_inverse_sizes, block_ids, block_positions = block
    place = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    position = (first + place).to(tl.int64) * stride % total
    name = tl.load(names + position)
    tl.store(block_positions + place, position.to(tl.int32))
    tl.store(block_ids + place, name.to(tl.int32))
    tl.store(block_steps + place, tl.load(steps + name))
    tl.store(block_bases + place, tl.load(bases + name, place < count, _INFINITY))
    tl.store(block_inverse_sizes + place, tl.load(inverse_sizes + name))
    for start in range(0, WIDTH, _PADDING):
        depth = start + tl.arange(0, _PADDING)[None, :]
        tl.store(block_values + place[:, None] * WIDTH + depth, tl.load(values + name[:, None] * WIDTH + depth))


@triton.jit(do_not_specialize=["row_tiles", "column_tiles", "levels"])
def compare_blocks(
    rows,
    columns,
    row_keys,
    column_keys,
    row_tiles,
    column_tiles,
    levels,
    WIDTH: tl.constexpr,
    TALL: tl.constexpr,
    WIDE: tl.constexpr,
    DEPTH: tl.constexpr,
    BOTH: tl.constexpr,
):
    """Write each row's `levels` lowest keys in each tile to `row_keys`, which is (rows, levels, column tiles).

    With BOTH, the two blocks share no cluster, and the columns get their keys from the same products.
    """
    row_values, row_steps, row_bases, row_inverse_sizes, row_ids, _ = rows
    column_values, column_steps, column_bases, column_inverse_sizes, column_ids, _ = columns
    group_start = tl.program_id(0) // (_GROUP * column_tiles) * _GROUP
    group_size = tl.minimum(row_tiles - group_start, _GROUP)
    within_group = tl.program_id(0) - group_start * column_tiles
    row_tile = group_start + within_group % group_size
    column_tile = within_group // group_size
    row = row_tile * TALL + tl.arange(0, TALL)
    column = column_tile * WIDE + tl.arange(0, WIDE)

    left = row_values + row[:, None] * WIDTH + tl.arange(0, DEPTH)[None, :]
    right = column_values + column[None, :] * WIDTH + tl.arange(0, DEPTH)[:, None]
    dot = tl.zeros((TALL, WIDE), tl.float32)
    for start in range(0, WIDTH, DEPTH):
        dot = tl.dot(tl.load(left + start), tl.load(right + start), dot)

    dot = dot * tl.load(column_steps + column)[None, :] * (2 * tl.load(row_steps + row))[:, None]
    square = tl.load(row_bases + row)[:, None] + tl.load(column_bases + column)[None, :] - dot
    # Multiplying twice by the inverse root takes fewer instructions than dividing.
    root = tl.rsqrt(tl.load(row_inverse_sizes + row)[:, None] + tl.load(column_inverse_sizes + column)[None, :])
    bits = (tl.maximum(square, 0.0) * root * root).to(tl.int32, bitcast=True)
    if not BOTH:
        itself = tl.load(row_ids + row)[:, None] == tl.load(column_ids + column)[None, :]
        bits = tl.where(itself, _NO_KEY, bits)
    keys = (bits & ~_PLACE_BITS) | (tl.arange(0, TALL)[:, None] ^ tl.arange(0, WIDE)[None, :])
    _store_lowest(keys, row_keys + row * levels * column_tiles + column_tile, column_tiles, levels, AXIS=1)
    if BOTH:
        _store_lowest(keys, column_keys + column * levels * row_tiles + row_tile, row_tiles, levels, AXIS=0)


@triton.jit
def _store_lowest(keys, destination, stride, levels, AXIS: tl.constexpr):
    """Store the `levels` lowest keys along an axis, `stride` apart."""
    lowest = tl.min(keys, AXIS)
    tl.store(destination, lowest)
    level = 1
    while level < levels:
        # Read without a sign, the difference is huge for every key that has been stored already.
        above = (keys - tl.expand_dims(lowest + 1, AXIS)).to(tl.uint32, bitcast=True)
        lowest += 1 + tl.min(above, AXIS).to(tl.int32, bitcast=True)
        tl.store(destination + level * stride, lowest)
        level += 1


@triton.jit
def _bound_of(key):
    return (key & ~_PLACE_BITS).to(tl.float32, bitcast=True)


@triton.jit(do_not_specialize=["count", "tiles", "levels"])
def fold_keys(
    count,
    keys,
    tiles,
    levels,
    positions,
    other_ids,
    list_ids,
    list_bounds,
    OWN_SIDE: tl.constexpr,
    OTHER_SIDE: tl.constexpr,
    K: tl.constexpr,
    ROWS: tl.constexpr,
):
    """Fold a block's keys into its clusters' lists, each of K candidates and a floor.

    A tile's last key is no candidate. It lowers the floor, and so stands for the rest of the tile.
    """
    own = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    real = own < count
    own_keys = keys + own[:, None] * levels * tiles
    list_start = tl.load(positions + own, real, 0).to(tl.int64) * (K + 1)
    place = tl.arange(0, K)[None, :]
    ids = tl.load(list_ids + list_start[:, None] + place)
    bounds = tl.load(list_bounds + list_start[:, None] + place)
    floor = tl.load(list_bounds + list_start + K)

    offered = (levels - 1) * tiles
    start = 0
    while start < levels * tiles:
        index = start + tl.arange(0, _KEYS_AT_ONCE)[None, :]
        chunk = tl.load(own_keys + index, real[:, None] & (index < levels * tiles), _NO_KEY)
        last_keys = tl.where(index >= offered, chunk, _NO_KEY)
        chunk = tl.where(index < offered, chunk, _NO_KEY)
        key = tl.min(chunk, 1)
        while tl.max((_bound_of(key) < floor).to(tl.int32), 0) > 0:
            at = tl.min(tl.where(chunk == key[:, None], index, levels * tiles), 1)
            bound = _bound_of(key)
            worst = tl.max(bounds, 1)
            worst_place = tl.min(tl.where(bounds == worst[:, None], place, K), 1)
            enters = (bound < floor) & (bound < worst)
            other = at % tiles * OTHER_SIDE + ((key & _PLACE_BITS) ^ (own % OWN_SIDE))
            replaced = enters[:, None] & (place == worst_place[:, None])
            ids = tl.where(replaced, tl.load(other_ids + other, enters, 0)[:, None], ids)
            bounds = tl.where(replaced, bound[:, None], bounds)
            # Whichever of the two is not in the list now is covered by the floor.
            floor = tl.minimum(floor, tl.maximum(bound, worst))
            chunk = tl.where(index == at[:, None], _NO_KEY, chunk)
            key = tl.min(chunk, 1)
        floor = tl.minimum(floor, _bound_of(tl.min(last_keys, 1)))
        start += _KEYS_AT_ONCE

    tl.store(list_ids + list_start[:, None] + place, ids, real[:, None])
    tl.store(list_bounds + list_start[:, None] + place, bounds, real[:, None])
    tl.store(list_bounds + list_start + K, floor, real)
