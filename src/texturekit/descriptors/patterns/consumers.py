"""Consumers of a block's result planes: they count, store or sum the valid pixels.

Their kernels are separate from those of the rules, so that each compiles once for all of these.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from texturekit._kernels.bin_counting import MAX_COMPARED_SIZE, count_by_comparison, increment_bins
from texturekit._kernels.loops import disable_unrolling
from texturekit._kernels.simd import LANES, broadcast_like, load, select_lanes, store
from texturekit._kernels.vectors import REGISTER_BYTES
from texturekit._runtime.jit import leaf, leaf_kernel
from texturekit._runtime.typing import Array, Floats, Integers, Mask
from texturekit.descriptors.patterns.blocks import PLANES_PER_BLOCK
from texturekit.descriptors.patterns.mappings import Mapper

type Consumer = Callable[..., None]

# Within these limits, comparing each pixel with every bin is faster than incrementing its bin.
_MAX_COMPARED_BINS, _MIN_COMPARED_PIXELS = 36, 512


class ResultBlock(NamedTuple):
    """A rectangle of one image's interior, and the location of its results."""

    image: int
    top: int
    left: int
    height: int
    width: int
    stride: int
    start: int
    """The flat index of the first result."""
    plane_size: int
    plane_count: int
    valid_start: int
    """The index of the first flag in `valid`, or -1 if all pixels are valid."""


@leaf
def accumulate_histograms(
    results: Array, valid: Array, block: ResultBlock, output: tuple[Array, Array]
) -> None:
    """Add to counts of the shape `(images, copies, bins + 1)`. The last bin is for invalid pixels.

    Each row of the layout is a histogram: its first bin, then the stride of each plane.
    """
    (layout, counts), first, size = output, block.start, block.plane_size
    second, third = first + size * (block.plane_count > 1), first + size * (block.plane_count - 1)
    is_direct = block.plane_count == 1 and block.valid_start < 0
    bins = first if is_direct else first + (PLANES_PER_BLOCK - 1) * size
    for row in range(len(layout)):
        first_bin, a, b, c = layout[row, 0], layout[row, 1], layout[row, 2], layout[row, 3]
        for i in range(0, 0 if is_direct else block.height * block.stride, LANES):
            disable_unrolling()
            lanes = load(results, first + i) * a + load(results, second + i) * b
            lanes = lanes + load(results, third + i) * c + first_bin
            if block.valid_start >= 0:
                lanes = select_lanes(load(valid, block.valid_start + i), lanes, counts.shape[2] - 1)
            store(results, bins + i, lanes)
        stop = np.int64(layout[row + 1, 0]) if row + 1 < len(layout) else counts.shape[2] - 1
        _count_block(results, bins, block, (np.int64(first_bin), stop), counts)


@leaf
def _count_block(
    bins: Array, first: int, block: ResultBlock, bin_range: tuple[Any, Any], counts: Array
) -> None:
    size, invalid_bin = block.height * block.stride, counts.shape[2] - 1
    has_few_bins = bin_range[1] - bin_range[0] <= _MAX_COMPARED_BINS and invalid_bin < 256
    has_little_padding = 4 * block.width >= 3 * block.stride
    is_compared = has_few_bins and has_little_padding
    is_compared &= _MIN_COMPARED_PIXELS <= size <= MAX_COMPARED_SIZE
    for y in range(block.height):
        start = first + y * block.stride
        if not is_compared:
            increment_bins(bins, start, start + block.width, counts, block.image)
        for x in range(block.width, block.stride if is_compared else 0):
            disable_unrolling()
            bins[np.uint64(start + x)] = invalid_bin
    if is_compared:
        while size % REGISTER_BYTES:  # A plane's rows are a multiple of 4, so this fits.
            disable_unrolling()
            store(bins, first + size, broadcast_like(bins, invalid_bin))
            size += LANES
        count_by_comparison(bins, first, size, bin_range, counts, block.image)


@leaf
def store_codes(
    results: Array, valid: Array, block: ResultBlock, output: tuple[Array, Mask, int]
) -> None:
    """Fill one image's `(planes, rows, columns)` codes, and its mask of valid codes."""
    codes, code_mask, first_row = output
    for row in range(block.height):
        start, y = row * block.stride, first_row + block.top + row
        for plane in range(block.plane_count):
            first = block.start + plane * block.plane_size + start
            for x in range(block.width):
                codes[plane, y, np.uint64(block.left + x)] = results[np.uint64(first + x)]
        for x in range(block.width):
            is_valid = block.valid_start < 0 or valid[np.uint64(block.valid_start + start + x)] != 0
            code_mask[y, np.uint64(block.left + x)] = is_valid


@leaf
def sum_values(results: Floats, valid: Array, block: ResultBlock, sums: Floats) -> None:
    """Add each image's valid values, and their count, to its row of `sums`."""
    # A sum per column vectorises, and has the same order on every processor.
    total = count = 0.0
    for left in range(0, block.width, LANES):
        totals = counts = broadcast_like(results, 0.0)
        for y in range(block.height):
            disable_unrolling()
            index = y * block.stride + left
            values, ones = load(results, block.start + index), broadcast_like(results, 1.0)
            if block.valid_start >= 0:
                flags = load(valid, block.valid_start + index)
                values, ones = select_lanes(flags, values, 0.0), select_lanes(flags, ones, 0.0)
            totals, counts = totals + values, counts + ones
        store(results, block.start + left, totals)
        store(results, block.start + block.plane_size + left, counts)
    for x in range(block.start, block.start + block.width):
        disable_unrolling()
        total += results[np.uint64(x)]
        count += results[np.uint64(x + block.plane_size)]
    sums[block.image, 0] += total
    sums[block.image, 1] += count


@functools.cache
def build_consumer_kernel(consume: Consumer, map_code: Mapper | None) -> Callable[..., None]:
    """Return the kernel that passes `consume` each block's results, mapped by `map_code`.

    `valid` and `valid_starts` come from `erode_masks`. Without masks, `valid_starts` is empty.
    """

    def consume_blocks(
        blocks: Array,
        results: Array,
        plane_count: int,
        valid: Array,
        valid_starts: Integers,
        plane_size: int,
        stride: int,
        points: int,
        table: Array,
        output: Any,
    ) -> None:
        for index in range(len(blocks)):
            box, valid_start = blocks[index], valid_starts[index] if len(valid_starts) else -1
            block = ResultBlock(
                box.image,
                box.top,
                box.left,
                box.height,
                box.width,
                stride,
                box.start,
                plane_size,
                plane_count,
                valid_start,
            )
            if map_code is not None:
                for plane in range(1 + (plane_count > 1)):  # A third plane is the centre bit.
                    disable_unrolling()
                    start = block.start + plane * plane_size
                    for offset in range(block.height * stride):
                        pixel = np.uint64(start + offset)
                        results[pixel] = map_code(results[pixel], points, table)
            consume(results, valid, block, output)

    callees = [callee for callee in (consume, map_code) if callee]
    consume_blocks.__qualname__ = "_".join(callee.__name__ for callee in callees)
    return leaf_kernel(consume_blocks, *callees)
