"""The grey-level run-length matrix.

Runs of two or more voxels are found a word of voxels at a time, and then extended together, one
step per pass, without a branch that depends on the data. Runs of one voxel are what remains.
"""

import numpy as np

from texturekit._kernels.bits import popcount
from texturekit._kernels.integer_simd import add_counts
from texturekit._kernels.simd import LANES, broadcast_like, load, store
from texturekit._runtime.jit import kernel, leaf
from texturekit._runtime.typing import Array, Floats, Integers
from texturekit.descriptors.radiomics.segments import (
    DIRECTION_COUNT,
    START,
    STOP,
    Segments,
    get_offset,
)
from texturekit.descriptors.radiomics.size_matrix import (
    FEATURE_COUNT,
    SizeMatrix,
    add_entry,
    allocate_matrix,
    flush_matrix,
    get_matrix_shape,
)
from texturekit.descriptors.radiomics.words import (
    WORD_BITS,
    find_differences,
    find_nonzero,
)

_BLOCK_SIZE = 4096
_IS_BIT_CLEAR = ~np.arange(256 + LANES)[:, None] >> np.arange(8) & 1
# For each byte, the indices of its set bits come first.
_BIT_INDICES = np.argsort(_IS_BIT_CLEAR, stable=True).astype(np.int32).reshape(-1)


def describe_runs(segments: Segments, is_merged: bool) -> Floats:
    """Return the features of `flush_matrix` for each region."""
    rows = np.zeros((len(segments.table), FEATURE_COUNT))
    matrix = allocate_matrix(segments, np.empty(segments.max_length, np.int64))
    histogram = np.empty(4 * (segments.max_level + 1), np.int64)
    heads = np.empty(_BLOCK_SIZE + WORD_BITS, np.int32)
    _describe_segments(segments.voxels, segments.table, is_merged, matrix, histogram, heads, rows)
    return segments.average_rows(rows)


@kernel
def _describe_segments(
    voxels: Array,
    table: Integers,
    is_merged: bool,
    matrix: SizeMatrix,
    histogram: Integers,
    heads: Array,
    rows: Floats,
) -> None:
    counts = matrix[0]
    for index in range(len(table)):
        segment, row = table[index], rows[index]
        start, stop, direction_count = segment[START], segment[STOP], segment[DIRECTION_COUNT]
        shape = get_matrix_shape(segment)
        stride = shape[1]
        voxel_count = _count_levels(voxels[start:stop], histogram[: 4 * stride])
        group_size, row_count = direction_count if is_merged else 1, 0
        for direction in range(direction_count):
            offset = get_offset(segment, direction)
            for first in range(start, stop, _BLOCK_SIZE):
                count = _find_heads(voxels, first, min(first + _BLOCK_SIZE, stop), offset, heads)
                used_count = _extend_runs(voxels[first:], offset, heads, count, matrix, shape)
                row_count = max(row_count, used_count)
            if not is_merged or direction == direction_count - 1:
                singles = counts[stride : 2 * stride]
                _add_multiple(histogram, group_size, singles)
                for length in range(2, row_count):
                    _add_multiple(counts[length * stride :], -length, singles)
                flush_matrix(matrix, shape, group_size * voxel_count, row)
        for feature in range(FEATURE_COUNT):
            row[feature] /= direction_count // group_size


@leaf
def _add_multiple(counts: Integers, factor: int, out: Integers) -> None:
    for i in range(len(out)):
        out[i] += factor * counts[i]


@leaf
def _count_levels(voxels: Array, histogram: Integers) -> int:
    """Count into the first quarter of `histogram`, and return the number of non-zero voxels."""
    stride = len(histogram) // 4
    for cell in range(len(histogram)):
        histogram[cell] = 0
    for i in range(len(voxels)):  # Four copies, so that equal neighbours do not stall.
        histogram[np.uint64(voxels[i] + (i & 3) * stride)] += 1
    for cell in range(len(histogram) - 1, stride - 1, -1):
        histogram[cell - stride] += histogram[cell]
    return len(voxels) - histogram[0]


@leaf
def _find_heads(voxels: Array, first: int, stop: int, offset: int, heads: Array) -> int:
    """List the first voxels of the runs of two or more, relative to `first`. Return the count."""
    count = 0
    for i in range(first, stop, WORD_BITS):
        word = find_nonzero(voxels, i, stop) & find_differences(voxels, i, voxels, i - offset)
        word &= ~find_differences(voxels, i, voxels, i + offset)
        for shift in range(0, WORD_BITS, 8):  # Surplus entries are overwritten.
            byte = word >> np.uint64(shift) & np.uint64(255)
            for lane in range(0, 8, LANES):
                bits = load(_BIT_INDICES, 8 * np.int64(byte) + lane)
                store(
                    heads, count + lane, add_counts(bits, broadcast_like(heads, i - first + shift))
                )
            count += int(np.int64(popcount(byte)))
    return count


@leaf
def _extend_runs(
    voxels: Array, offset: int, heads: Array, count: int, matrix: SizeMatrix, shape: tuple[int, int]
) -> int:
    """Count the runs at `heads`, and return the number of dense rows that they reach."""
    counts, (row_count, stride), length = matrix[0], shape, 2
    while count and length < row_count:
        row, following = counts[length * stride :], voxels[length * offset :]
        remaining_count = np.uint64(0)
        for i in range(count):
            head = heads[remaining_count] = np.uint32(heads[i])
            level = voxels[head]
            is_longer = following[head] == level
            row[level] += 1 - is_longer
            remaining_count += np.uint64(is_longer)
        count, length = int(np.int64(remaining_count)), length + 1
    for i in range(count):
        level, size = voxels[heads[i]], row_count
        while voxels[heads[i] + size * offset] == level:
            size += 1
        add_entry(matrix, shape, np.int64(level), size)
        counts[stride + level] -= size
    return length
