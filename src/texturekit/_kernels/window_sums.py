"""The accumulators of filter responses in windows, at a cost that does not depend on their size.

Both axes are split into segments wherever a window starts or stops, and each value is added once,
to its rectangle of segments. `pool_segments` then combines the rectangles of each window.
"""

import math
from typing import Any

import numpy as np

from texturekit._kernels import simd
from texturekit._kernels.loops import disable_unrolling
from texturekit._kernels.segment_pooling import pool_segments
from texturekit._kernels.simd import LANES, load, pad_to_lanes, store
from texturekit._kernels.window_counts import split_into_segments
from texturekit._runtime.jit import as_readonly, kernel, leaf
from texturekit._runtime.typing import Array, Floats


class WindowSums:
    """Accumulates planes, which may be added tile by tile, over a grid of windows.

    Parameters
    ----------
    rows, columns
        `(2, n)`: the starts and the stops of the windows, both non-decreasing. A value that a
        window covers partly is weighted by the covered fraction.
    plane_count
        The number of planes.
    dtype
        That of the values and the sums. A variance needs float64.
    with_log
        Whether to sum x ln x. Negative values then count as 0.
    """

    def __init__(
        self, rows: Floats, columns: Floats, plane_count: int, dtype: Any, with_log: bool
    ) -> None:
        self._row_edges, self._rows = split_into_segments(rows)
        self._column_edges, self._columns = split_into_segments(columns)
        self._plane_count, self._with_log = plane_count, with_log
        # A rectangle's entry: the planes' negated minima and maxima; their sums and the weight.
        max_size = pad_to_lanes(2 * plane_count)
        self._layout = max_size, max_size + pad_to_lanes(3 * plane_count + 1)
        initial_row = np.zeros((1, len(self._column_edges), self._layout[1]), dtype)
        initial_row[..., :max_size] = -np.inf
        self._table = initial_row.repeat(len(self._row_edges), axis=0)

    def add_planes(
        self, planes: Array, weights: Array | None = None, top: float = 0, left: float = 0
    ) -> None:
        """Add `(planes, H, W)` values, whose first is at row `top` and column `left`."""
        (count, height, width), dtype = planes.shape, self._table.dtype
        if count != self._plane_count:
            raise ValueError(f"planes has {count} planes, but plane_count is {self._plane_count}")
        if weights is not None and weights.shape != (height, width):
            raise ValueError(f"weights has shape {weights.shape}, but planes have {height, width}")
        planes, split = as_readonly(planes, dtype), width - width % LANES
        if split:
            strips = planes[..., :split].reshape(count, height, -1, LANES).swapaxes(1, 2)
            self.add_strips(strips, weights, (top, left), (height, split))
        if split < width:  # Only the last strip is copied, to pad it.
            strips = np.zeros((count, 1, height, LANES), dtype)
            strips[:, 0, :, : width - split] = planes[..., split:]
            weights = None if weights is None else weights[:, split:]
            self.add_strips(strips, weights, (top, left + split), (height, width - split))

    def add_strips(
        self,
        strips: Array,
        weights: Array | None,
        origin: tuple[float, float],
        shape: tuple[int, int],
        transposed: bool = False,
    ) -> None:
        """Add the values of a rectangle of `shape` at `origin`.

        `strips` are `(planes, strips, height, LANES)` in the dtype of the sums, and `weights` are
        at least `(height, width)`. With `transposed`, height and width are swapped in both.
        """
        (height, width), table = shape, self._table
        y_edges, x_edges = self._row_edges - origin[0], self._column_edges - origin[1]
        table_strides = table[0].size, table.shape[2]
        if transposed:
            height, width, y_edges, x_edges = width, height, x_edges, y_edges
            table_strides = table_strides[::-1]
        plane_stride, strip_stride, row_stride, _ = (n // strips.itemsize for n in strips.strides)
        padded_weights = np.zeros(
            (0 if weights is None else height, pad_to_lanes(width)), table.dtype
        )
        if weights is not None:
            padded_weights[:, :width] = weights[:height, :width]
        _add_segments(
            as_readonly(strips[0, 0, 0]),
            (plane_stride, strip_stride, row_stride),
            (self._plane_count, height, width),
            padded_weights,
            y_edges,
            x_edges,
            self._with_log,
            self._layout,
            np.zeros((3, max(self._layout[1], height) * LANES), table.dtype),
            table.reshape(-1),
            table_strides,
        )

    def compute_accumulators(self) -> Array:
        """Return `(rows, columns, planes, fields)`, as `accumulate_planes` does. Call it once.

        A window without weight has NaN sums.
        """
        shape = self._rows.shape[1], self._columns.shape[1], self._plane_count, 5
        table, accumulators = self._table, np.empty(shape, self._table.dtype)
        lines = np.empty((3, table[0].size), table.dtype)
        pool_segments(table, self._rows, self._columns, self._layout, lines, accumulators)
        return accumulators


@kernel
def _add_segments(
    values: Array,
    strides: tuple[int, int, int],
    shape: tuple[int, int, int],
    weights: Array,
    y_edges: Floats,
    x_edges: Floats,
    with_log: bool,
    layout: tuple[int, int],
    buffers: Array,
    table: Array,
    table_strides: tuple[int, int],
) -> None:
    """Reduce a segment of a strip with its columns in the lanes, then with the planes in them."""
    (plane_count, height, width), (max_size, size) = shape, layout
    row_weights, entries, columns = buffers[0], buffers[1], buffers[2]
    first_row, last_row = _find_segment(y_edges, 0), _find_segment(y_edges, height - 1e-9)
    strip_count, segment_count = (width + LANES - 1) // LANES, last_row + 1 - first_row
    first_columns = np.empty(strip_count, np.int64)
    for strip in range(strip_count):
        first_columns[strip] = _find_segment(x_edges, strip * LANES)
    for task in range(strip_count * segment_count):
        # In the order of the values in memory.
        if strides[1] > strides[2]:
            strip, row = task // segment_count, first_row + task % segment_count
        else:
            strip, row = task % strip_count, first_row + task // strip_count
        top, bottom, x = max(y_edges[row], 0.0), min(y_edges[row + 1], height), strip * LANES
        if top >= bottom:
            continue
        first_y, stop_y = int(top), math.ceil(bottom)
        total = simd.broadcast_like(values, 0.0)
        for y in range(first_y, stop_y):
            disable_unrolling()
            weight = simd.broadcast_like(values, min(bottom, y + 1) - max(top, y))
            if len(weights):
                weight = weight * load(weights, y * weights.shape[1] + x)
            store(row_weights, (y - first_y) * LANES, weight)
            total = total + weight
        store(entries, (max_size + 3 * plane_count) * LANES, total)
        for plane in range(plane_count):
            disable_unrolling()
            start = plane * strides[0] + strip * strides[1] + first_y * strides[2]
            run, fields = (start, strides[2], stop_y - first_y), (plane, plane_count, max_size)
            _reduce_run(values, run, row_weights, len(weights) > 0, with_log, entries, fields)
        for i in range(0, size * LANES, LANES * LANES):
            simd.transpose_block(entries, i, columns, i)
        stop = min(x + LANES, width)
        for column in range(first_columns[strip], len(x_edges) - 1):
            left, right = max(x_edges[column], x), min(x_edges[column + 1], stop)
            if left >= right:
                break
            index = row * table_strides[0] + column * table_strides[1]
            _add_columns(columns, left - x, right - x, layout, table, index)


@leaf
def _find_segment(edges: Floats, position: float) -> int:
    """Return the segment that contains `position`, or else the nearest one."""
    index = 0
    while index < len(edges) - 2 and edges[index + 1] <= position:
        index += 1
    return index


@leaf
def _reduce_run(
    values: Array,
    run: tuple[int, int, int],
    weights: Array,
    is_masked: bool,
    with_log: bool,
    entries: Array,
    fields: tuple[int, int, int],
) -> None:
    (start, step, count), (plane, plane_count, max_size) = run, fields
    low, high = simd.broadcast_like(values, np.inf), simd.broadcast_like(values, -np.inf)
    sums = squares = logs = simd.broadcast_like(values, 0.0)
    for i in range(count):
        disable_unrolling()
        value, weight = load(values, start + i * step), load(weights, i * LANES)
        value = candidate = max(value, 0.0) if with_log else value
        if is_masked:  # Masked values may be anything. NaN loses every comparison.
            candidate = simd.select_lanes(weight >= 1e-30, value, np.nan)
            value = simd.select_lanes(weight >= 1e-30, value, 0.0)
        low, high, term = min(candidate, low), max(candidate, high), value * weight
        sums, squares = sums + term, squares + term * value
        if with_log:
            logs = logs + term * simd.log(value)
    store(entries, plane * LANES, 0.0 - low)
    store(entries, (plane_count + plane) * LANES, high)
    store(entries, (max_size + plane) * LANES, sums)
    store(entries, (max_size + plane_count + plane) * LANES, squares)
    store(entries, (max_size + 2 * plane_count + plane) * LANES, logs)


@leaf
def _add_columns(
    columns: Array, left: float, right: float, layout: tuple[int, int], table: Array, index: int
) -> None:
    """Add the columns from `left` to `right` of transposed blocks to the entry at `index`."""
    (max_size, size), first, last = layout, int(left), math.ceil(right) - 1
    first_weight = simd.broadcast_like(table, min(right, first + 1) - left)
    last_weight = simd.broadcast_like(table, right - last if last > first else 0.0)
    for i in range(0, max_size, LANES):
        maximum = load(table, index + i)
        for x in range(first, last + 1):
            disable_unrolling()
            maximum = max(load(columns, (i + x) * LANES), maximum)
        store(table, index + i, maximum)
    for i in range(max_size, size, LANES):
        total = load(table, index + i) + load(columns, (i + first) * LANES) * first_weight
        for x in range(first + 1, last):
            disable_unrolling()
            total = total + load(columns, (i + x) * LANES)
        store(table, index + i, total + load(columns, (i + last) * LANES) * last_weight)
