"""Counting the pairs of a box of voxels in a table. An image is a box of one slice."""

import numpy as np

from texturekit._kernels.integer_simd import add_counts
from texturekit._kernels.loops import disable_unrolling
from texturekit._kernels.packing import ChunkId, get_chunk_bounds
from texturekit._kernels.simd import LANES, broadcast_like, load, store
from texturekit._runtime.jit import leaf
from texturekit._runtime.typing import Array, Integers, Mask
from texturekit.descriptors.glcm.cells import (
    find_cells,
    get_discard_start,
    get_stride,
    get_table_size,
)

type VoxelBox = tuple[int, int, int, int]  # The flat start, the depth, the height and the width.

BLOCK_SIZE = 2048  # The number of pairs whose cells are listed before they are incremented.
# An increment stalls on the previous store to its address, so consecutive pairs use different
# copies of the table, as long as the copies fit the cache and are cheap enough to sum.
_MAX_COPIES = 8
_MAX_COPIED_CELLS = 40_000
_MAX_INT32_PAIRS = 2**30 - 1  # The histogram of levels has two entries per pair.


def allocate_table(levels: int, max_pairs: int) -> Array:
    """Return an empty flat table, followed by its copies. Untouched pages use no memory."""
    size = get_table_size(levels)
    if max_pairs > size:
        size = max(size, min(_MAX_COPIES * size, _MAX_COPIED_CELLS, max_pairs // 2))
    return np.zeros(size, np.int32 if max_pairs <= _MAX_INT32_PAIRS else np.int64)


@leaf
def count_pairs(
    pixels: Array,
    masks: Mask,
    box: VoxelBox,
    offsets: Integers,
    group: tuple[int, int],
    levels: int,
    chunk: ChunkId,
    cells: Array,
    table: Array,
) -> int:
    """Add one chunk of the pairs at the forward `offsets[group[0] : group[1]]` to `table`.

    Return the number of pairs, discarded ones included. `cells` lists them all if they fit.
    """
    origin, depth, height, width = box
    size, discard_start = depth * height * width, get_discard_start(levels)
    table_size = discard_start + get_stride(levels)
    max_cells = min(size * (group[1] - group[0]) >> 1, min(len(table), _MAX_COPIED_CELLS))
    copy_count, start, total = 1, 0, 0
    while copy_count < _MAX_COPIES and 2 * copy_count * table_size <= max_cells:
        copy_count *= 2
    for index in range(np.uint64(group[0]), np.uint64(group[1])):
        dz, dy, dx = offsets[index, 0], offsets[index, 1], offsets[index, 2]
        distance = (dz * height + dy) * width + dx
        is_inside = (dz < depth) & (abs(dy) < height) & (abs(dx) < width)
        first, stop = get_chunk_bounds((size - distance) * is_inside, chunk)
        while first < stop:
            count = min(BLOCK_SIZE, stop - first)
            start = start if start + count <= len(cells) else 0
            find_cells(
                pixels, masks, origin + first, distance, levels, copy_count, cells, start, count
            )
            _discard_wrapped(first, width, dx, discard_start, cells, start, count)
            _discard_wrapped(first, height * width, dy * width, discard_start, cells, start, count)
            first, total, block_stop = first + count, total + count, start + count
            while start + 8 <= block_stop:
                disable_unrolling()
                for i in range(8):
                    table[cells[np.uint64(start + i)]] += 1
                start += 8
            while start < block_stop:
                disable_unrolling()
                table[cells[np.uint64(start)]] += 1
                start += 1
    for copy in range(1, copy_count):
        for cell in range(0, table_size, LANES):
            disable_unrolling()
            source = copy * table_size + cell
            store(table, cell, add_counts(load(table, cell), load(table, source)))
            store(table, source, broadcast_like(table, 0))
    return total


@leaf
def _discard_wrapped(
    first: int, period: int, shift: int, discard_start: int, cells: Array, start: int, count: int
) -> None:
    """Discard the pairs that `shift` takes out of their row or slice, which has `period` voxels."""
    if shift:
        run = (period - shift if shift > 0 else 0) - first % period
        while run < count:
            i, run_stop = max(run, 0), min(run + abs(shift), count)
            while i < run_stop:
                disable_unrolling()
                cells[np.uint64(start + i)] = discard_start + (i + (i >> 3) & LANES - 1)
                i += 1
            run += period
