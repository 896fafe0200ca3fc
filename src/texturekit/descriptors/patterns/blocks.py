"""Cache-sized blocks of images, and the kernel that applies a rule to them."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from texturekit._kernels.loops import disable_unrolling
from texturekit._kernels.simd import LANES, pad_to_lanes
from texturekit._runtime.jit import as_readonly, leaf, leaf_kernel
from texturekit._runtime.typing import Array, Floats
from texturekit.descriptors.patterns.circles import FlatCircle
from texturekit.descriptors.patterns.error_bounds import (
    CheckedPixels,
    SampleChecks,
    allocate_min_excess,
    is_undecided,
    mark_resolved_cells,
    read_checked_tile,
)
from texturekit.descriptors.patterns.rules import Rule, RuleParameters
from texturekit.descriptors.patterns.tiles import (
    TILE_HEIGHT,
    copy_lanes,
    get_tile_width,
    read_tile,
    write_tile,
)

_BLOCK_HEIGHT, _BLOCK_WIDTH = 32, 128
PLANES_PER_BLOCK = 4  # Up to three for the rule, and the last for the consumer.
# Up to this margin, the pixel buffer's stride is a compile-time constant, which saves registers.
MAX_FIXED_STRIDE_MARGIN = 16
_FIXED_STRIDE = _BLOCK_WIDTH + 2 * MAX_FIXED_STRIDE_MARGIN
# Once more than this many tiles plus one in 8 are undecided, float64 is faster for the whole block.
_FREE_UNDECIDED_TILES = 2

# A rectangle of one image's interior. `start` is the flat index of its first result.
_BLOCK_DTYPE = np.dtype(
    [(name, np.int64) for name in ("image", "top", "left", "height", "width", "start")]
)


class BlockGrid(NamedTuple):
    """The blocks of a band of rows, in chunks whose results share one buffer."""

    chunks: list[Array]
    height: int
    """The number of rows in a result plane."""
    stride: int
    """The number of columns in a result plane."""
    pixel_shape: tuple[int, int, int]


@functools.lru_cache(64)
def split_into_blocks(
    shape_bytes: bytes, band_height: int, margin: int, chunk_pixels: int
) -> BlockGrid:
    """Split the first `band_height` rows of images whose int64 shapes are in `shape_bytes`."""
    border = 2 * margin
    heights, widths = np.frombuffer(shape_bytes, np.int64).reshape(-1, 2).T - border
    heights = np.minimum(heights, band_height - border)
    full_height, full_width = int(heights.max()), int(widths.max())
    # Large circles get large blocks, so that borders stay a small fraction of each copy.
    height = _divide_evenly(full_height, max(_BLOCK_HEIGHT, 4 * border), TILE_HEIGHT)
    width = _divide_evenly(full_width, max(_BLOCK_WIDTH, 4 * border), LANES)
    tops, lefts = np.arange(0, full_height, height), np.arange(0, full_width, width)
    images, rows, columns = np.nonzero(
        (tops < heights[:, None])[:, :, None] & (lefts < widths[:, None])[:, None]
    )
    chunk_size, count = max(chunk_pixels // (height * width), 1), len(images)
    tops, lefts = tops[rows], lefts[columns]
    sizes = np.minimum(heights[images] - tops, height), np.minimum(widths[images] - lefts, width)
    starts = np.arange(count) % chunk_size * (PLANES_PER_BLOCK * height * width)
    blocks = as_readonly(np.array([images, tops, lefts, *sizes, starts]).T).view(_BLOCK_DTYPE)[:, 0]
    chunks = [blocks[start : start + chunk_size] for start in range(0, count, chunk_size)]
    return BlockGrid(chunks, height, width, _get_pixel_shape(height, width, margin))


def _divide_evenly(length: int, max_size: int, multiple: int) -> int:
    """Return the size of the fewest near-equal segments, rounded up to a `multiple`."""
    return math.ceil(length / math.ceil(length / max_size) / multiple) * multiple


def _get_pixel_shape(height: int, width: int, margin: int) -> tuple[int, int, int]:
    """Return the shape of a block's pixel buffer: three layers and a scratch layer.

    Only a fixed stride is used with more than one layer.
    """
    is_fixed = margin <= MAX_FIXED_STRIDE_MARGIN
    stride = _FIXED_STRIDE if is_fixed else width + pad_to_lanes(2 * margin)
    return 4 if is_fixed else 1, height + 2 * margin + TILE_HEIGHT, stride


def allocate_undecided(block_count: int, grid: BlockGrid) -> Array:
    """Return a buffer for the undecided rectangles of `block_count` blocks."""
    tile_count = grid.height // TILE_HEIGHT * grid.stride // LANES
    return np.empty(block_count * (_FREE_UNDECIDED_TILES + 2 + tile_count // 8), _BLOCK_DTYPE)


@functools.cache
def build_rule_kernel(
    rule: Rule, has_fixed_stride: bool, is_checked: bool, is_fixed_point: bool = False
) -> Callable[..., tuple[int, int]]:
    """Return the kernel that writes the results of `rule` for each block.

    It returns the number of result planes, and that of the rectangles that it lists in
    `undecided`. `checks` and `undecided` are None unless `is_checked`. `pixels` is a buffer of
    `BlockGrid.pixel_shape`, in the dtype to compute in.
    """

    def apply_rule(
        layers: tuple[Array, ...],
        blocks: Array,
        circles: tuple[FlatCircle, ...],
        margin: int,
        rounding: float,
        thresholds: Floats,
        pixels: Array,
        results: Array,
        plane_size: int,
        result_stride: int,
        checks: SampleChecks,
        undecided: Array,
    ) -> tuple[int, int]:
        stride = _FIXED_STRIDE if has_fixed_stride else pixels.shape[2]
        error = 0 if is_fixed_point else rounding  # A constant, so that tolerances compile away.
        plane_count = count = 0
        for block_index in range(len(blocks)):
            block, first_count = blocks[block_index], count
            params = _load_block(layers, block, margin, error, thresholds, pixels, stride)
            if is_checked:
                mark_resolved_cells(pixels, block, margin, params, checks.max_range)
            y = x = tile_count = 0
            while y < block.height:
                index = (margin + y) * stride + margin + x
                start = block.start + y * result_stride + x
                if is_checked:
                    source = CheckedPixels(pixels, checks.cells, allocate_min_excess())
                    tiles = rule(read_checked_tile, source, index, circles, params)
                else:
                    tiles = rule(read_tile, pixels, index, circles, params)
                plane_count |= len(tiles)  # For an assignment, LLVM would duplicate the loop body.
                for plane in range(len(tiles)):
                    write_tile(results, start + plane * plane_size, result_stride, tiles[plane])
                if is_checked:
                    tile_count += 1
                    if is_undecided(source.min_excess):
                        is_last = count - first_count >= _FREE_UNDECIDED_TILES + tile_count // 8
                        _list_undecided(block, y, x, start, is_last, undecided[count])
                        count += 1
                        if is_last:
                            break
                x += get_tile_width(pixels)
                if x >= block.width:
                    y, x = y + TILE_HEIGHT, 0
        return plane_count, count

    apply_rule.__qualname__ = (
        rule.__name__
        + "_fixed" * has_fixed_stride
        + "_checked" * is_checked
        + "_int" * is_fixed_point
    )
    return leaf_kernel(apply_rule, rule)


@leaf
def _load_block(
    layers: tuple[Array, ...],
    block: Any,
    margin: int,
    rounding: float,
    thresholds: Floats,
    pixels: Array,
    stride: int,
) -> RuleParameters:
    """Copy a block and its margin into `pixels`, and return the parameters of its rule.

    Tiles overrun an image's edges. There they read other pixels or zeros, which are finite.
    """
    _, image_height, image_width = layers[0].shape
    first = (block.image * image_height + block.top) * image_width + block.left
    size, is_signed = pixels.shape[1] * stride, False
    for layer in range(len(layers)):
        disable_unrolling()
        for y in range(block.height + -block.height % TILE_HEIGHT + 2 * margin):
            source, target = first + y * image_width, layer * size + y * stride
            for x in range(0, block.width + -block.width % LANES + 2 * margin, LANES):
                disable_unrolling()
                is_signed |= copy_lanes(layers[layer], source + x, pixels, target + x)
    threshold, mean = thresholds[block.image, 0], thresholds[block.image, 1]
    mean, max_value = _specialize_for_dtype(layers[0][0, 0, 0], mean)
    return RuleParameters(stride, size, rounding, is_signed, threshold, mean, max_value)


@leaf
def _specialize_for_dtype(pixel: Any, mean: float) -> tuple[float, float | None]:
    if isinstance(pixel, np.uint8):
        return np.ceil(mean), 255.0  # The ceiling is equivalent for integers, and exact in 32 bits.
    return mean, None


@leaf
def _list_undecided(block: Any, y: int, x: int, start: int, is_last: bool, entry: Any) -> None:
    """Write the tile at `(y, x)` to `entry`, or if `is_last` all rows of `block` from `y` on."""
    left = 0 if is_last else x
    entry.image, entry.top, entry.left = block.image, block.top + y, block.left + left
    entry.height = block.height - y if is_last else TILE_HEIGHT
    entry.width = block.width if is_last else LANES
    entry.start = start - x + left
