"""The pixels of each block whose whole neighbourhood lies in a mask."""

import numpy as np

from texturekit._kernels.loops import disable_unrolling
from texturekit._kernels.vectors import REGISTER_BYTES
from texturekit._runtime.jit import as_readonly, leaf_kernel
from texturekit._runtime.typing import Array, Integers
from texturekit.descriptors.patterns.blocks import BlockGrid
from texturekit.descriptors.patterns.circles import Circle
from texturekit.descriptors.patterns.tiles import TILE_HEIGHT, get_tile_width, read_tile, write_tile


def erode_masks(
    masks: Array, circle: Circle, grid: BlockGrid, blocks: Array
) -> tuple[Array, Array, Integers]:
    """Return the blocks that are not wholly masked, flags of valid pixels, and each block's start.

    The flags have the stride of `grid`. A block whose pixels are all valid has the start -1.
    """
    border, size = 2 * circle.margin, grid.height * grid.stride
    # Tiles overrun the rows of both buffers.
    scratch = np.empty((grid.height + border, grid.stride + border + REGISTER_BYTES), np.uint8)
    valid = np.empty(len(blocks) * size + REGISTER_BYTES, np.uint8)
    selected, starts = blocks.copy(), np.empty(len(blocks), np.int64)
    geometry = circle.footprint, circle.margin, size, grid.stride
    count = _erode_blocks(masks, *geometry, scratch, selected, valid, starts)
    return as_readonly(selected[:count]), valid, starts


@leaf_kernel
def _erode_blocks(
    masks: Array,
    footprint: Integers,
    margin: int,
    size: int,
    stride: int,
    scratch: Array,
    blocks: Array,
    valid: Array,
    starts: Integers,
) -> int:
    """Move the blocks that are not wholly masked to the front, and return their number."""
    count, scratch_stride, tile_width = 0, scratch.shape[1], get_tile_width(scratch)
    for index in range(len(blocks)):
        block, any_set, all_set = blocks[index], np.uint8(0), np.uint8(1)
        # Read once: a store to bytes could alias the record, which would prevent vectorisation.
        image, top, left, height, width = (
            block.image,
            block.top,
            block.left,
            block.height,
            block.width,
        )
        for y in range(height + 2 * margin):
            for x in range(width + 2 * margin):
                value = masks[image, np.uint64(top + y), np.uint64(left + x)]
                scratch[y, x] = value
                any_set, all_set = np.uint8(any_set | value), np.uint8(all_set & value)
        if not any_set:
            continue
        for y in range(0, 0 if all_set else height, TILE_HEIGHT):
            # From right to left, so that what overruns into the next row is overwritten.
            for x in range((width - 1) // tile_width * tile_width, -1, -tile_width):
                center = (y + margin) * scratch_stride + x + margin
                flags = read_tile(scratch, center, scratch_stride)
                for tap in range(len(footprint)):
                    disable_unrolling()
                    offset = footprint[tap, 0] * scratch_stride + footprint[tap, 1]
                    flags = flags & read_tile(scratch, center + offset, scratch_stride)
                write_tile(valid, count * size + y * stride + x, stride, flags)
        blocks[count], starts[count] = block, -1 if all_set else count * size
        count += 1
    return count
