"""Extremes and sums of filter responses, accumulated tile by tile.

An accumulator is the last axis of a float64 array, with the fields below.
"""

import math
from collections.abc import Callable

import numpy as np

from texturekit._kernels import simd
from texturekit._kernels.planes import Planes
from texturekit._kernels.simd import LANES, load, reduce_sum
from texturekit._kernels.tiling import Shape, TileStack, split_into_tiles
from texturekit._runtime.jit import kernel, leaf
from texturekit._runtime.typing import Array, Floats, Integers, Mask

MIN, MAX, SUM, SUM_OF_SQUARES, SUM_OF_X_LOG_X = range(5)
_INITIAL_VALUES = np.array([[np.inf, -np.inf, 0, 0, 0]])


def accumulate_planes(
    accumulate: Callable[[TileStack, Floats], None], planes: Planes, max_tile: Shape, map_count: int
) -> Floats:
    """Return accumulators by plane and map, with their sums divided by the valid pixel count.

    `accumulate(stack, accumulators)` adds each tile to `accumulators[tile.index]`.
    """
    tiling = split_into_tiles(planes.shapes, max_tile)
    tile_count, count = len(tiling.plane_indices), len(tiling.plane_indices) + len(planes.shapes)
    table = _INITIAL_VALUES.repeat(count * map_count, axis=0).reshape(count, map_count, -1)
    per_tile, per_plane = table[:tile_count], table[tile_count:]
    tiling.process_stacks(lambda stack: accumulate(stack, per_tile), planes.n_jobs)
    _merge_tiles(per_tile, tiling.plane_indices, planes.mask, planes.layout, per_plane)
    return per_plane


@kernel
def _merge_tiles(
    per_tile: Floats, plane_indices: Integers, mask: Mask, layout: Integers, per_plane: Floats
) -> None:
    valid_count = 0
    for tile in range(len(per_tile)):
        plane = plane_indices[tile]
        if tile == 0 or plane != plane_indices[tile - 1]:
            valid_count = size = layout[plane, 1] * layout[plane, 2]
            plane_mask = mask[layout[plane, 0] :]
            for i in range(size if len(mask) else 0):
                valid_count -= not plane_mask[i]
        for index in range(per_tile.shape[1]):
            source, target = per_tile[tile, index], per_plane[plane, index]
            target[MIN], target[MAX] = min(target[MIN], source[MIN]), max(target[MAX], source[MAX])
            for field in range(SUM, len(target)):
                target[field] += source[field] / valid_count


@leaf
def has_valid_pixel(mask: Array, left: int, right: int) -> bool:
    """Whether `mask[:, left:right]` has a non-zero element."""
    for y in range(len(mask)):
        for x in range(left, right):
            if mask[y, x]:
                return True
    return False


@leaf
def accumulate_vectors(
    out: Floats, values: Array, count: int, mask: Array, start: int, step: int, with_log: bool
) -> None:
    """Add `count` vectors of `values` to `out`. Vector i has its `mask` at `start + i * step`.

    With `with_log`, the values must not be negative.
    """
    low, high = simd.broadcast_like(values, np.inf), simd.broadcast_like(values, -np.inf)
    sums = squares = logs = simd.broadcast_like(values, 0.0)
    for i in range(count):
        # Masked lanes become NaN, for which every comparison is false.
        value = simd.select_lanes(load(mask, start + i * step), load(values, i * LANES), np.nan)
        low, high = min(value, low), max(value, high)
        value = max(value, 0.0) if with_log else simd.select_lanes(value >= low, value, 0.0)
        sums = sums + value
        squares = squares + value * value
        if with_log:
            logs = logs + value * simd.log(value)
    out[MIN], out[MAX] = min(out[MIN], simd.reduce_min(low)), max(out[MAX], simd.reduce_max(high))
    out[SUM] += reduce_sum(sums)
    out[SUM_OF_SQUARES] += reduce_sum(squares)
    out[SUM_OF_X_LOG_X] += reduce_sum(logs)


def compute_mean_and_std(accumulators: Floats, noise: Floats) -> Floats:
    """Return both on the last axis. A value that `noise` alone could cause is zero.

    `noise` is repeated if it has fewer values than there are accumulators.
    """
    result = np.empty((*accumulators.shape[:-1], 2))
    _fill_mean_and_std(accumulators.reshape(-1, 5), noise.ravel(), result.reshape(-1, 2))
    return result


@kernel
def _fill_mean_and_std(accumulators: Floats, noise: Floats, out: Floats) -> None:
    for start in range(0, len(accumulators), len(noise)):
        for j in range(len(noise)):
            i = np.uint64(start + j)
            low, high, mean = accumulators[i, MIN], accumulators[i, MAX], accumulators[i, SUM]
            variance = accumulators[i, SUM_OF_SQUARES] - mean * mean
            out[i, 0] = mean if -low > noise[j] or high > noise[j] else 0.0
            out[i, 1] = math.sqrt(variance) if high - low > 2 * noise[j] and variance > 0 else 0.0
