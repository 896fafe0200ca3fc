"""The aggregated features of a batch of regions: images, volumes, or the windows of a map."""

from typing import NamedTuple

import numpy as np

from texturekit._kernels import packing
from texturekit._kernels.packing import ChunkId, PackedImages
from texturekit._kernels.simd import broadcast_like, store
from texturekit._runtime.jit import as_readonly, inline, kernel
from texturekit._runtime.typing import Array, Floats, Integers, Mask
from texturekit.descriptors.glcm import counting
from texturekit.descriptors.glcm.bins import collect_cells, scan_table
from texturekit.descriptors.glcm.cells import allocate_cells, get_discard_start
from texturekit.descriptors.glcm.counting import BLOCK_SIZE, VoxelBox, count_pairs
from texturekit.descriptors.glcm.features import add_features, allocate_buffers, write_averages
from texturekit.descriptors.radiomics.aggregation import Aggregation
from texturekit.descriptors.radiomics.batch import RegionBatch

_MIN_SPARSE_LEVELS, _CELLS_PER_SPARSE_PAIR = 64, 16


class PairPlan(NamedTuple):
    """Which matrices are counted, and how their features are combined."""

    offsets: Integers  # Forward `(dz, dy, dx)`. A volume uses all of them.
    image_offset_count: int  # An image uses this many of the first offsets.
    aggregation: Aggregation
    columns: Integers  # The selected features, as indices into `COLUMNS`.
    is_per_offset: bool = False
    image_empty_weight: float = 0.0  # See `add_features`. It is 0 in a volume.

    def get_offsets(self, is_volume: bool) -> Integers:
        return self.offsets if is_volume else self.offsets[: self.image_offset_count]

    def list_groups(self, is_volume: bool) -> list[Integers]:
        """Return the offsets of each matrix."""
        offsets = self.get_offsets(is_volume)
        return [offsets] if self.aggregation.is_merged else list(offsets[:, None])

    def allocate_totals(self, count: int) -> Floats:
        """Return the sums of `add_features` for `count` regions or windows."""
        group_count = len(self.offsets) if self.is_per_offset else 1
        return np.zeros((count, group_count, len(self.columns) + 1))


def pack_levels(batch: RegionBatch, levels: Array, level_counts: Integers) -> PackedImages:
    """Convert the result of `assign_levels` to the input of `describe_regions`."""
    dtype = np.uint8 if level_counts.max() <= 256 else np.uint16
    pixels: Array = levels.astype(dtype)
    pixels -= 1
    shapes = np.column_stack([batch.shapes, batch.is_volume, level_counts])
    return PackedImages(as_readonly(pixels), batch.masks, shapes)


def describe_regions(packed: PackedImages, plan: PairPlan, n_jobs: int | None = 1) -> Floats:
    """Return one row per region.

    A row of `packed.shapes` is the depth, the height, the width, 1 for a volume, and the levels.
    """
    (pixels, masks, shapes), (scope, is_merged) = packed, plan.aggregation
    if len(shapes) == 1 and scope != "2d" and _count_chunks(packed, n_jobs) > 1:
        return _describe_in_threads(packed, plan, n_jobs)
    levels = shapes.item(0, 4) if len(shapes) == 1 else int(shapes[:, 4].max())
    table = counting.allocate_table(levels, len(pixels) * (len(plan.offsets) if is_merged else 1))
    cells = allocate_cells(levels, max(BLOCK_SIZE, levels * levels // _CELLS_PER_SPARSE_PAIR))
    totals = plan.allocate_totals(len(shapes))
    rows = np.empty((len(shapes), totals.shape[1] * len(plan.columns)))
    options = plan.image_offset_count, plan.image_empty_weight, scope == "2d", is_merged
    counters = cells, cells if levels >= _MIN_SPARSE_LEVELS else None, table
    buffers = allocate_buffers(levels, table, plan.columns)
    arguments = pixels, masks, shapes, plan.offsets, *options, *counters, *buffers, totals, rows
    _describe_boxes(*arguments)
    return rows


def average_rows(totals: Floats) -> Floats:
    """Return one row of features for each region or window of `totals`."""
    rows = np.empty((len(totals), totals.shape[1] * (totals.shape[2] - 1)))
    _average_rows(totals, rows)
    return rows


def _describe_in_threads(packed: PackedImages, plan: PairPlan, n_jobs: int | None) -> Floats:
    is_volume, levels = packed.shapes[0, 3:].tolist()
    totals, weight = plan.allocate_totals(1), 0.0 if is_volume else plan.image_empty_weight
    for index, offsets in enumerate(plan.list_groups(is_volume)):
        table, row = count_table(packed, offsets, n_jobs), totals[0, index * plan.is_per_offset]
        buffers = allocate_buffers(levels, table, plan.columns)
        _describe_table(table, levels, int(table.sum()), *buffers, row, weight)
    return average_rows(totals)


def count_table(packed: PackedImages, offsets: Integers, n_jobs: int | None) -> Integers:
    """Count the pairs of one region at all `offsets` in one table, on threads if it is large."""
    pixels, masks, shapes = packed
    depth, height, width, _, levels = shapes[0].tolist()

    def count_chunk(chunk: ChunkId) -> Array:
        table = counting.allocate_table(levels, len(pixels) * len(offsets))
        cells = allocate_cells(levels, BLOCK_SIZE)
        _count_chunk(pixels, masks, (0, depth, height, width), offsets, levels, chunk, cells, table)
        return table

    return packing.sum_chunks(
        count_chunk, packed, n_jobs if _count_chunks(packed, n_jobs) > 1 else 1
    )


@inline
def is_sparse(levels: int, pair_count: int) -> bool:
    """Whether revisiting the pairs is faster than scanning the table."""
    return (levels >= _MIN_SPARSE_LEVELS) & (pair_count * _CELLS_PER_SPARSE_PAIR <= levels * levels)


def _count_chunks(packed: PackedImages, n_jobs: int | None) -> int:
    """Each thread needs its own table, so threads help only with many more pixels than cells."""
    is_large = len(packed.pixels) > 16 * packed.shapes.item(0, 4) ** 2
    return packing.count_chunks(packed, n_jobs) if is_large else 1


@kernel
def _describe_boxes(
    pixels: Array,
    masks: Mask,
    shapes: Integers,
    offsets: Integers,
    image_offset_count: int,
    image_empty_weight: float,
    is_per_slice: bool,
    is_merged: bool,
    cells: Array,
    sparse_cells: Array | None,
    table: Array,
    bins: Array,
    features: Floats,
    table_features: Floats | None,
    columns: Integers,
    totals: Floats,
    rows: Floats,
) -> None:
    """Fill `rows`, by way of `totals`. `table` is empty before and after.

    `sparse_cells` is `cells`, or None to compile only the scan of the table.
    """
    start, chunk = 0, (0, 1)
    for region in range(len(shapes)):
        depth, height, width = shapes[region, 0], shapes[region, 1], shapes[region, 2]
        is_volume, levels = shapes[region, 3], shapes[region, 4]
        offset_count = len(offsets) if is_volume else image_offset_count
        empty_weight = 0.0 if is_volume else image_empty_weight
        group_size, box_depth = offset_count if is_merged else 1, 1 if is_per_slice else depth
        box_size, stop = box_depth * height * width, start + depth * height * width
        while start < stop:
            for first in range(0, offset_count, group_size):
                box, group = (start, box_depth, height, width), (first, first + group_size)
                count = count_pairs(pixels, masks, box, offsets, group, levels, chunk, cells, table)
                if sparse_cells is not None and is_sparse(levels, box_size * group_size):
                    length = collect_cells(table, levels, cells, count, bins)
                else:
                    length, used_count = scan_table(table, levels, count, bins)
                    for cell in range(used_count):
                        table[cell] = 0
                store(table, get_discard_start(levels), broadcast_like(table, 0))
                row = totals[region, first if totals.shape[1] > 1 else 0]
                add_features(
                    bins, length, levels, features, table_features, columns, row, empty_weight
                )
            start += box_size
    write_averages(totals, rows)


@kernel
def _count_chunk(
    pixels: Array,
    masks: Mask,
    box: VoxelBox,
    offsets: Integers,
    levels: int,
    chunk: ChunkId,
    cells: Array,
    table: Array,
) -> None:
    count_pairs(pixels, masks, box, offsets, (0, len(offsets)), levels, chunk, cells, table)


@kernel
def _describe_table(
    table: Array,
    levels: int,
    count: int,
    bins: Array,
    features: Floats,
    table_features: Floats | None,
    columns: Integers,
    totals: Floats,
    empty_weight: float,
) -> None:
    length, _ = scan_table(table, levels, count, bins)
    add_features(bins, length, levels, features, table_features, columns, totals, empty_weight)


@kernel
def _average_rows(totals: Floats, rows: Floats) -> None:
    write_averages(totals, rows)
