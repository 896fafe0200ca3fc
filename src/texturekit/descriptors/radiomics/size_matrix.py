"""Matrices of grey level by size, and their features.

The size is the length of a run, the size or distance of a zone, or the dependence count of a voxel:
IBSI gives all four the same formulas. Small sizes are counted in dense rows, and the rare larger
ones are listed. Column 0 takes the voxels outside the region.
"""

import numpy as np

from texturekit._kernels.histograms import compute_xlogx
from texturekit._runtime.jit import inline, kernel, leaf
from texturekit._runtime.typing import Array, Floats, Integers
from texturekit.descriptors.radiomics.binning import MAX_LEVELS
from texturekit.descriptors.radiomics.segments import LEVEL_COUNT, START, STOP, Segments

FEATURE_COUNT = 17
_MIN_ROW_COUNT = 28  # Above the largest dependence count.
_VOXELS_PER_CELL = 32  # Keeps the scan of the dense rows cheap beside the counting.
_LEVEL_BITS = MAX_LEVELS.bit_length()

type SizeMatrix = tuple[Integers, Integers]
"""Flat counts, indexed by size and then level; and the list of large sizes, after its length."""


def allocate_matrix(segments: Segments, listed: Integers) -> SizeMatrix:
    """Return an empty matrix that suits every segment. `listed` is the buffer of large sizes."""
    cell_count = _MIN_ROW_COUNT * (segments.max_level + 1) + segments.max_length // _VOXELS_PER_CELL
    listed[0] = 0
    return np.zeros(cell_count, np.int64), listed


@inline
def get_matrix_shape(segment: Integers) -> tuple[int, int]:
    """Return the number of dense rows, and their length."""
    stride = segment[LEVEL_COUNT] + 1
    return _MIN_ROW_COUNT + (segment[STOP] - segment[START]) // (_VOXELS_PER_CELL * stride), stride


@leaf
def add_entry(
    matrix: SizeMatrix, shape: tuple[int, int], level: np.int64, size: int | np.int64
) -> None:
    """Count one run or zone."""
    counts, listed = matrix
    if size < shape[0]:
        counts[np.uint64(size * shape[1] + level)] += 1
    else:
        listed[0] += 1
        listed[listed[0]] = size << _LEVEL_BITS | level


@kernel
def flush_matrix(matrix: SizeMatrix, shape: tuple[int, int], voxel_count: int, out: Floats) -> None:
    """Add the features to `out`, in IBSI's order, and clear the matrix. NaN if it is empty."""
    (counts, listed), (row_count, stride) = matrix, shape
    keys, key_index, listed[0] = listed[1 : 1 + listed[0]], 0, 0
    _sort_keys(keys)
    level_counts = counts[:stride]  # No entry has size 0.
    small = large = small_low = small_high = large_low = large_high = 0.0
    total = size_squares = mean_size = size_deviation = cell_squares = cell_xlogx = 0.0
    size = 0
    while size + 1 < row_count or key_index < len(keys):
        if size + 1 < row_count:
            size += 1
            row = counts[size * stride : (size + 1) * stride]
            if _is_zero(row):
                continue
        else:
            size, row = keys[key_index] >> _LEVEL_BITS, counts[stride : 2 * stride]
            while key_index < len(keys) and keys[key_index] >> _LEVEL_BITS == size:
                row[keys[key_index] & (1 << _LEVEL_BITS) - 1] += 1
                key_index += 1
        size_count = low = high = 0.0
        row[0] = 0
        for level in range(np.uint64(1), np.uint64(stride)):
            count, row[level] = row[level], 0
            level_counts[level] += count
            weight, square = float(count), float(np.int64(level * level))
            size_count += weight
            low += weight / square
            high += weight * square
            cell_squares += weight * weight
            cell_xlogx += compute_xlogx(count)
        if size_count:
            square, total, step = float(size) ** 2, total + size_count, size - mean_size
            small, large = small + size_count / square, large + size_count * square
            small_low, small_high = small_low + low / square, small_high + high / square
            large_low, large_high = large_low + low * square, large_high + high * square
            size_squares += size_count**2
            mean_size += step * (size_count / total)
            size_deviation += size_count * step * (size - mean_size)
    low = high = level_squares = level_sum = level_deviation = 0.0
    for level in range(1, stride):
        weight = float(level_counts[level])
        low, high = low + weight / level**2, high + weight * level**2
        level_squares, level_sum = level_squares + weight**2, level_sum + weight * level
    for level in range(1, stride):
        level_deviation += level_counts[level] * (level - level_sum / total) ** 2
        level_counts[level] = 0
    sums = (
        *(small, large, low, high, small_low, small_high, large_low, large_high),
        *(level_squares, level_squares / total, size_squares, size_squares / total),
        *(total**2 / voxel_count, level_deviation, size_deviation),
        *(compute_xlogx(int(total)) - cell_xlogx, cell_squares / total),
    )
    for index in range(FEATURE_COUNT):
        out[index] += sums[index] / total


@leaf
def _is_zero(counts: Integers) -> bool:
    bits = 0
    for i in range(len(counts)):
        bits |= counts[i]
    return bits == 0


@leaf
def _sort_keys(keys: Array) -> None:
    """Shellsort, which compiles in a fraction of the time of Numba's `sort`."""
    gap = len(keys)
    while gap > 1:
        gap = max(1, gap * 5 // 11)
        for stop in range(gap, len(keys)):
            key, i = keys[stop], stop
            while i >= gap and keys[i - gap] > key:
                keys[i] = keys[i - gap]
                i -= gap
            keys[i] = key
