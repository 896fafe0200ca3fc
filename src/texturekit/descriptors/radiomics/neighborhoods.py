"""The matrices that compare each voxel with its 8 or 26 neighbours: NGLDM and NGTDM."""

import numpy as np

from texturekit._runtime.jit import kernel, leaf, sum_kernel
from texturekit._runtime.typing import Array, Floats, Integers
from texturekit.descriptors.radiomics.aggregation import PLANE_DIRECTION_COUNT
from texturekit.descriptors.radiomics.segments import (
    DIRECTION_COUNT,
    LEVEL_COUNT,
    ROW_STRIDE,
    SLICE_STRIDE,
    START,
    STOP,
    Segments,
    get_offset,
)
from texturekit.descriptors.radiomics.size_matrix import (
    FEATURE_COUNT,
    SizeMatrix,
    allocate_matrix,
    flush_matrix,
    get_matrix_shape,
)

_BLOCK_SIZE = 2048
_LANE_COUNT = 4  # Consecutive voxels add to different copies of a sum, and so do not stall.
_MAX_COARSENESS = 1e6
_FLAT_TONE_FEATURES = _MAX_COARSENESS, 0, 0, 0, 0


def describe_dependences(segments: Segments) -> Floats:
    """Return the features of `flush_matrix` for each region."""
    table, buffer = segments.table, np.empty(_BLOCK_SIZE, np.uint16)
    rows = np.zeros((len(table), FEATURE_COUNT))
    matrix = allocate_matrix(segments, np.empty(1, np.int64))  # No dependence count is large.
    _describe_dependences(segments.voxels, table, matrix, buffer, rows)
    return segments.average_rows(rows)


def describe_tone_differences(segments: Segments) -> Floats:
    """Return the coarseness, contrast, busyness, complexity and strength of each region."""
    table, stride = segments.table, segments.max_level + 1
    rows = np.full((len(table), len(_FLAT_TONE_FEATURES)), np.nan)
    buffers = np.empty((2, _BLOCK_SIZE + 2), np.uint16), np.empty(_BLOCK_SIZE)
    sums, counts = np.zeros(_LANE_COUNT * stride), np.zeros(_LANE_COUNT * stride, np.int64)
    _describe_tones(segments.voxels, table, *buffers, sums, counts, np.empty((3, stride)), rows)
    rows = segments.average_rows(rows)
    rows[np.isnan(rows[:, 0]) & ~segments.is_empty] = _FLAT_TONE_FEATURES
    return rows


@kernel
def _describe_dependences(
    voxels: Array, table: Integers, matrix: SizeMatrix, buffer: Array, rows: Floats
) -> None:
    counts = matrix[0]
    for index in range(len(table)):
        segment, voxel_count = table[index], 0
        shape = get_matrix_shape(segment)
        for first in range(segment[START], segment[STOP], _BLOCK_SIZE):
            dependences, centers = buffer[: segment[STOP] - first], voxels[first:]
            for i in range(len(dependences)):
                dependences[i] = 1
                voxel_count += centers[i] != 0
            for direction in range(segment[DIRECTION_COUNT]):
                offset = get_offset(segment, direction)
                _add_matches(centers, voxels[first - offset :], centers[offset:], dependences)
            for i in range(len(dependences)):
                counts[np.uint64(dependences[i]) * np.uint64(shape[1]) + centers[i]] += 1
        flush_matrix(matrix, shape, voxel_count, rows[index])


@leaf
def _add_matches(centers: Array, before: Array, after: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] += np.uint16(before[i] == centers[i]) + np.uint16(after[i] == centers[i])


@sum_kernel
def _describe_tones(
    voxels: Array,
    table: Integers,
    columns: Array,
    differences: Floats,
    sums: Floats,
    counts: Integers,
    matrix: Floats,
    rows: Floats,
) -> None:
    for index in range(len(table)):
        segment = table[index]
        for first in range(segment[START], segment[STOP], _BLOCK_SIZE):
            size = min(_BLOCK_SIZE, segment[STOP] - first)
            column_sums, column_counts = columns[0, : size + 2], columns[1, : size + 2]
            _sum_columns(voxels, first - 1, segment, column_sums, column_counts)
            _compute_differences(voxels[first:], column_sums, column_counts, differences[:size])
            for i in range(size):
                lane = np.uint64(column_sums[i] * _LANE_COUNT + (i & _LANE_COUNT - 1))
                sums[lane] += differences[i]
                counts[lane] += 1
        used_count = 0
        for level in range(segment[LEVEL_COUNT] + 1):
            level_sum, count = 0.0, 0
            for cell in range(level * _LANE_COUNT, (level + 1) * _LANE_COUNT):
                level_sum, count = level_sum + sums[cell], count + counts[cell]
                sums[cell], counts[cell] = 0.0, 0
            matrix[0, used_count], matrix[1, used_count] = level, count
            matrix[2, used_count] = level_sum
            used_count += level > 0 and count > 0
        if used_count:
            _compute_tone_features(matrix[0, :used_count], matrix[1], matrix[2], rows[index])


@leaf
def _sum_columns(voxels: Array, first: int, segment: Integers, sums: Array, counts: Array) -> None:
    """Sum and count the levels of the 3 or 9 rows around each voxel. The sums fit 16 bits."""
    for i in range(len(sums)):
        sums[i] = counts[i] = 0
    radius = int(segment[DIRECTION_COUNT] > PLANE_DIRECTION_COUNT)
    for dz in range(-radius, radius + 1):
        start = first + dz * segment[SLICE_STRIDE]
        above, middle = voxels[start - segment[ROW_STRIDE] :], voxels[start:]
        below = voxels[start + segment[ROW_STRIDE] :]
        for i in range(len(sums)):
            sums[i] += above[i] + middle[i] + below[i]
            counts[i] += np.uint16(above[i] > 0) + np.uint16(middle[i] > 0) + (below[i] > 0)


@leaf
def _compute_differences(centers: Array, sums: Array, counts: Array, out: Floats) -> None:
    """Compute each level's distance from its neighbours' mean.

    `sums` is replaced by the levels, with 0 for a voxel that has no neighbour.
    """
    i32 = np.int32
    for i in range(len(out)):
        count = i32(counts[i] + counts[i + 1] + counts[i + 2])
        total = i32(sums[i] + sums[i + 1] + sums[i + 2])
        difference = i32(i32(count * i32(centers[i])) - total)
        out[i] = abs(np.float64(difference)) / np.float64(i32(max(i32(count - 1), i32(1))))
    for i in range(len(out)):
        has_neighbor = np.uint16(counts[i] + counts[i + 1] + counts[i + 2]) > 1
        sums[i] = centers[i] if has_neighbor else np.uint16(0)


@leaf
def _compute_tone_features(levels: Floats, counts: Floats, sums: Floats, out: Floats) -> None:
    """Apply IBSI's formulas to the levels that occur, with counts in place of probabilities."""
    total = difference_sum = weighted_sum = 0.0
    contrast = busyness = complexity = strength = 0.0
    for i in range(len(levels)):
        level, count, weighted = levels[i], counts[i], counts[i] * sums[i]
        total, difference_sum = total + count, difference_sum + sums[i]
        weighted_sum += weighted
        for j in range(i):
            distance, pair_count = level - levels[j], count + counts[j]
            contrast += 2 * count * counts[j] * distance**2
            busyness += 2 * abs(level * count - levels[j] * counts[j])
            complexity += 2 * distance * (weighted + counts[j] * sums[j]) / pair_count
            strength += 2 * pair_count * distance**2
    out[0] = min(total / weighted_sum, _MAX_COARSENESS)
    out[1] = contrast * difference_sum / (total**3 * max(len(levels) * (len(levels) - 1), 1))
    out[2] = weighted_sum / busyness if busyness else 0.0
    out[3] = complexity / total
    out[4] = strength / (total * difference_sum) if difference_sum else 0.0
