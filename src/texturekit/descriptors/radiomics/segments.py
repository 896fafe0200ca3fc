"""Discretised regions in the layout that every matrix kernel takes.

Each region is padded with zeros: a column, a row, and a margin at both ends. A neighbour is then at
a constant flat offset, and needs no bounds check. A segment is the range of voxels that one matrix
covers, so kernels know nothing of slices, images or aggregation scopes.
"""

from typing import NamedTuple

import numpy as np

from texturekit._runtime.jit import as_readonly, kernel, leaf
from texturekit._runtime.typing import Array, Floats, Integers, Mask
from texturekit.descriptors.radiomics.aggregation import (
    DIRECTIONS,
    PLANE_DIRECTION_COUNT,
    Aggregation,
)
from texturekit.descriptors.radiomics.batch import RegionBatch
from texturekit.descriptors.radiomics.words import WORD_BITS

# The columns of `Segments.table`.
START, STOP, ROW_STRIDE, SLICE_STRIDE, DIRECTION_COUNT, LEVEL_COUNT = range(6)


class Segments(NamedTuple):
    """The segments of a batch of regions."""

    voxels: Array  # uint16 levels from 1, and 0 outside the region.
    table: Integers  # One row per segment.
    first_rows: Integers  # The first row of each region.
    is_empty: Mask  # Whether a region has no voxel.
    morphology: Array  # Like `voxels`: non-zero in the mask as it was before resegmentation.
    max_length: int  # The number of voxels of the longest segment, with its padding.
    max_level: int

    def average_rows(self, rows: Floats) -> Floats:
        """Average the rows of each region's segments. Rows that start with NaN are skipped."""
        if len(rows) == len(self.first_rows):
            return rows
        is_valid = ~np.isnan(rows[:, :1])
        sums = np.add.reduceat(np.where(is_valid, rows, 0), self.first_rows)
        counts = np.add.reduceat(is_valid, self.first_rows, dtype=np.float64)
        return sums / np.where(counts, counts, np.nan)


def pad_levels(
    batch: RegionBatch,
    levels: Array,
    level_counts: Integers,
    aggregation: Aggregation,
    morphology: Mask | None = None,
) -> Segments:
    """Lay out the result of `assign_levels`. `morphology` is the masks before resegmentation."""
    (depths, heights, widths), count = batch.shapes.T, len(level_counts)
    is_3d = batch.is_volume & (aggregation.scope == "3d")
    slice_strides = (heights + 1) * (widths + 1)
    margins, sizes = is_3d * slice_strides + widths + 2, depths * slice_strides
    ends = (sizes + 2 * margins).cumsum()
    starts = ends - margins - sizes

    table = np.empty((count, 6), np.int64)
    table[:, START], table[:, STOP] = starts, starts + sizes
    table[:, ROW_STRIDE], table[:, SLICE_STRIDE] = widths + 1, slice_strides
    table[:, DIRECTION_COUNT] = np.where(is_3d, len(DIRECTIONS), PLANE_DIRECTION_COUNT)
    table[:, LEVEL_COUNT] = level_counts
    first_rows = np.arange(count)
    if aggregation.scope == "2d":
        table, first_rows = table.repeat(depths, axis=0), depths.cumsum() - depths
        slice_indices = np.arange(len(table)) - first_rows.repeat(depths)
        table[:, START] += slice_indices * table[:, SLICE_STRIDE]
        table[:, STOP] = table[:, START] + table[:, SLICE_STRIDE]

    def pad_values(values: Array) -> Array:
        padded = np.zeros(ends[-1] + WORD_BITS, np.uint16)
        _copy_regions(as_readonly(values, np.uint16), batch.shapes, starts, padded)
        return as_readonly(padded)

    voxels, is_empty = pad_values(levels), ~np.logical_or.reduceat(batch.masks, batch.bounds[:-1])
    padded_morphology = voxels if morphology is None else pad_values(morphology)
    maxima = int((table[:, STOP] - table[:, START]).max()), int(level_counts.max())
    return Segments(voxels, as_readonly(table), first_rows, is_empty, padded_morphology, *maxima)


@leaf
def get_offset(segment: Integers, direction: int) -> int:
    """Return the flat offset of `DIRECTIONS[direction]` in a row of `Segments.table`."""
    dz, dy, dx = DIRECTIONS[direction, 0], DIRECTIONS[direction, 1], DIRECTIONS[direction, 2]
    return dz * segment[SLICE_STRIDE] + dy * segment[ROW_STRIDE] + dx


@kernel
def _copy_regions(values: Array, shapes: Integers, starts: Integers, out: Array) -> None:
    source = np.uint64(0)
    for index in range(len(shapes)):
        height, width = shapes[index, 1], np.uint64(shapes[index, 2])
        for z in range(shapes[index, 0]):
            for y in range(height):
                target = np.uint64(starts[index] + (z * (height + 1) + y) * (shapes[index, 2] + 1))
                for x in range(width):
                    out[target + x] = values[source + x]
                source += width
