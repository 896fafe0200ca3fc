"""Maps of images and volumes from tables that are updated as the windows slide along one axis."""

import math

import numpy as np

from texturekit._image.grey import GreyImage
from texturekit._kernels.loops import disable_unrolling
from texturekit._kernels.packing import pack_images
from texturekit._runtime.jit import kernel, leaf
from texturekit._runtime.typing import Array, Floats, Integers, Mask
from texturekit.descriptors.glcm import counting
from texturekit.descriptors.glcm.bins import scan_table
from texturekit.descriptors.glcm.cells import allocate_cells, find_cells, get_table_size
from texturekit.descriptors.glcm.features import add_features, allocate_buffers
from texturekit.descriptors.glcm.regions import PairPlan, average_rows

type Shape = tuple[int, ...]

# An increment stalls on the previous store to its address, so this many windows slide together.
_TRACK_COUNT = 4


def slide_tables(
    image: GreyImage, levels: int, window: Shape, step: Shape, plan: PairPlan, out: Array
) -> None:
    """Fill `out` as `Descriptor.describe_windows` does. The aggregation must not be per slice."""
    shape, grid_shape, is_volume = image.pixels.shape, out.shape[:-1], image.pixels.ndim == 3
    pixels, masks, _ = pack_images([image], levels)
    strides = np.array([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])
    # A track counts its first window in full, and then the fractions that enter and leave.
    counts, fractions = np.array(grid_shape), np.divide(step, window).clip(max=1)
    axis = int(np.argmin((1 + 2 * (counts - 1) * fractions) / counts))
    # One row per track: the cells of the map that one window slides through.
    rows = np.moveaxis(np.arange(math.prod(grid_shape)).reshape(grid_shape), axis, -1)
    rows = np.ascontiguousarray(rows.reshape(-1, grid_shape[axis]))
    origins = np.stack(np.unravel_index(rows, grid_shape), -1) @ (strides * step)

    groups, totals = plan.list_groups(is_volume), plan.allocate_totals(rows.size)
    cells = allocate_cells(levels, len(groups[0]) * len(pixels))
    dtype = counting.allocate_table(levels, len(groups[0]) * math.prod(window)).dtype
    track_tables = np.zeros((_TRACK_COUNT, get_table_size(levels)), dtype)
    buffers = allocate_buffers(levels, track_tables, plan.columns)
    weight = 0.0 if is_volume else plan.image_empty_weight
    for index, group in enumerate(groups):
        updates = []
        for plane, offset in enumerate(group[:, -len(shape) :]):
            start, distance = plane * len(pixels), int(offset @ strides)
            # The flat position of the first voxel of each pair, from the window's origin.
            first, stop = (-offset).clip(0) * strides, (window - offset.clip(0)) * strides
            ranges = map(np.arange, first, stop, strides, strict=True)
            pairs = np.moveaxis(start + np.asarray(sum(np.ix_(*ranges))), axis, 0)
            if pairs.size:
                plane_cells = cells[start : start + len(pixels) - distance]
                _list_cells(pixels, masks, distance, levels, plane_cells)
            leaving = pairs[: step[axis]] - step[axis] * strides[axis]
            # Transposed, the positions alternate between rows, whose cache misses then overlap.
            updates.append((pairs, pairs[-step[axis] :].T, leaving))
        initial, entering, leaving = (
            np.concatenate(each, None) for each in zip(*updates, strict=True)
        )
        tracks = cells, origins, rows, initial, entering, leaving, levels, track_tables
        _slide_tracks(*tracks, *buffers, totals, index * plan.is_per_offset, weight)
    out[:] = average_rows(totals).reshape(out.shape)


@kernel
def _list_cells(pixels: Array, masks: Mask, distance: int, levels: int, cells: Array) -> None:
    find_cells(pixels, masks, 0, distance, levels, 1, cells, 0, len(cells))


@kernel
def _slide_tracks(
    cells: Array,
    origins: Integers,
    rows: Integers,
    initial: Integers,
    entering: Integers,
    leaving: Integers,
    levels: int,
    track_tables: Array,
    bins: Array,
    features: Floats,
    table_features: Floats | None,
    columns: Integers,
    totals: Floats,
    target: int,
    empty_weight: float,
) -> None:
    """Add the features of each window to `totals[row, target]`."""
    last = len(rows) - 1
    for first in range(0, len(rows), _TRACK_COUNT):
        for i in range(rows.shape[1]):
            starts = (
                origins[first, i],
                origins[min(first + 1, last), i],
                origins[min(first + 2, last), i],
                origins[min(first + 3, last), i],
            )
            if i:
                _update_tables(cells, starts, leaving, -1, track_tables)
            _update_tables(cells, starts, entering if i else initial, 1, track_tables)
            for track in range(min(_TRACK_COUNT, len(rows) - first)):
                length, _ = scan_table(track_tables[track], levels, len(initial), bins)
                row = totals[rows[first + track, i], target]
                add_features(
                    bins, length, levels, features, table_features, columns, row, empty_weight
                )
        for track in range(_TRACK_COUNT):
            for cell in range(track_tables.shape[1]):
                track_tables[track, cell] = 0


@leaf
def _update_tables(
    cells: Array, starts: tuple[int, ...], positions: Integers, change: int, track_tables: Array
) -> None:
    for position in positions:
        disable_unrolling()
        for track in range(_TRACK_COUNT):
            track_tables[track, cells[np.uint64(starts[track] + position)]] += change
