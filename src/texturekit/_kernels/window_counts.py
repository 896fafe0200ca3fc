"""Histograms of codes in windows, at a cost that is linear in the pixels and in the output.

The columns are split into segments wherever a window starts or stops. Each code is counted once,
in its segment's histogram. A window is a difference of prefix sums along both axes.
"""

from collections.abc import Sequence

import numpy as np

from texturekit._kernels.simd import LANES, load, pad_to_lanes, store, store_first, to_float64
from texturekit._runtime.jit import as_readonly, kernel, leaf
from texturekit._runtime.typing import Array, Integers, Mask

_NO_MASK = as_readonly(np.empty((0, 0), bool))


def count_codes_in_windows(
    codes: Array,
    strides: Sequence[int],
    valid: Mask | None,
    rows: Integers,
    columns: Integers,
    total: float,
    out: Array,
) -> Array:
    """Fill `out` with each window's histogram, and return its number of valid codes.

    Parameters
    ----------
    codes, strides
        `(planes, H, W)`. A pixel's bin is the sum of its codes times their planes' strides.
    rows, columns
        `(2, n)`: the starts and the stops of the windows, both non-decreasing.
    total
        The sum of each histogram, or 0 for counts. A window without a valid code gets NaN.
    out
        float32 `(rows, columns, bins)`, whose last axis is contiguous.
    """
    edges, segments = split_into_segments(columns)
    # Per column: the offset of its segment's histogram, which has an extra bin for invalid codes.
    size, bin_count = pad_to_lanes(out.shape[2] + 1), out.shape[2]
    offsets = (size * np.arange(len(edges) - 1, dtype=np.uint32)).repeat(edges[1:] - edges[:-1])
    max_open_rows = (rows[0].searchsorted(rows[1], "right") - np.arange(rows.shape[1])).max()
    counts = np.empty(out.shape[:2], np.int32)
    _count_codes(
        as_readonly(codes),
        np.array(strides, np.uint32),
        _NO_MASK if valid is None else as_readonly(valid),
        offsets,
        rows,
        columns,
        segments,
        np.zeros((2, len(edges) * size), np.int32),
        np.empty((max_open_rows, out.shape[1] * size), np.int32),
        np.empty(len(offsets), np.uint32),
        float(total),
        out[0, 0, :bin_count],
        (out.strides[0] // out.itemsize, out.strides[1] // out.itemsize),
        counts,
    )
    return counts


def list_regular_windows(
    window: tuple[int, int], step: tuple[int, int], out: Array
) -> tuple[Integers, Integers]:
    """Return the `rows` and `columns` of the cells of `out`, if the first window starts at 0."""
    top, left = (np.arange(0, out.shape[i] * step[i], step[i]) for i in range(2))
    return np.array([top, top + window[0]]), np.array([left, left + window[1]])


def split_into_segments(windows: Array) -> tuple[Array, Integers]:
    """Return the distinct starts and stops of `windows`, and the index of each among them."""
    edges = np.sort(windows, axis=None)
    edges = np.concatenate([edges[:1], edges[1:][edges[1:] != edges[:-1]]])
    return edges, edges.searchsorted(windows)


@kernel
def _count_codes(
    codes: Array,
    strides: Array,
    valid: Mask,
    offsets: Array,
    rows: Integers,
    columns: Integers,
    segments: Integers,
    buffers: Array,
    ring_buffer: Array,
    indices: Array,
    total: float,
    out: Array,
    out_strides: tuple[int, int],
    valid_counts: Array,
) -> None:
    """`out` is the first cell. `ring_buffer` holds the sums above the windows that have started."""
    histograms, prefix_sums, bin_count = buffers[0], buffers[1], len(out)
    size, (row_count, column_count) = pad_to_lanes(bin_count + 1), valid_counts.shape
    started = finished = y = 0
    while finished < row_count:
        edge = rows[1, finished]
        edge = min(edge, rows[0, started]) if started < row_count else edge
        for row in range(y if started > finished else edge, edge):
            _find_bins(codes, strides, valid, row, columns[0, 0], offsets, bin_count, indices)
            _increment_bins(indices, histograms)
        y = edge
        for i in range(0, len(histograms) - size, LANES):
            store(prefix_sums, i + size, load(prefix_sums, i) + load(histograms, i))
        while started < row_count and rows[0, started] == edge:
            above = ring_buffer[started % len(ring_buffer)]
            for column in range(column_count):
                first, last = segments[0, column] * size, segments[1, column] * size
                for i in range(0, size, LANES):
                    sums = load(prefix_sums, last + i) - load(prefix_sums, first + i)
                    store(above, column * size + i, sums)
            started += 1
        while finished < started and rows[1, finished] == edge:
            above = ring_buffer[finished % len(ring_buffer)]
            for column in range(column_count):
                first, last = segments[0, column] * size, segments[1, column] * size
                count = (edge - rows[0, finished]) * (columns[1, column] - columns[0, column])
                invalid = prefix_sums[last + bin_count] - prefix_sums[first + bin_count]
                count -= np.int32(invalid - above[column * size + bin_count])
                valid_counts[finished, column] = count
                scale = (total / count if total else 1.0) if count else np.nan
                index = finished * out_strides[0] + column * out_strides[1]
                for i in range(0, bin_count, LANES):
                    sums = load(prefix_sums, last + i) - load(prefix_sums, first + i)
                    values = to_float64(sums - load(above, column * size + i)) * scale
                    if i + LANES <= bin_count:
                        store(out, index + i, values)
                    else:
                        store_first(out, index + i, values, bin_count - i)
            finished += 1


@leaf
def _find_bins(
    codes: Array,
    strides: Array,
    valid: Mask,
    y: int,
    left: int,
    offsets: Array,
    invalid_bin: int,
    indices: Array,
) -> None:
    row, first_stride = np.uint64(y), strides[0]
    for x in range(len(offsets)):
        indices[x] = offsets[x] + first_stride * codes[0, row, np.uint64(left + x)]
    for plane in range(1, len(strides)):
        stride = strides[plane]
        for x in range(len(offsets) if stride else 0):
            indices[x] += stride * codes[plane, row, np.uint64(left + x)]
    for x in range(len(offsets) if len(valid) else 0):
        is_valid = valid[row, np.uint64(left + x)]
        indices[x] = indices[x] if is_valid else np.uint32(offsets[x] + invalid_bin)


@leaf
def _increment_bins(indices: Array, histograms: Array) -> None:
    # Interleaving the four quarters of the row avoids store-to-load stalls.
    quarter = len(indices) // 4
    for x in range(quarter):
        for part in range(4):
            histograms[indices[np.uint64(part * quarter + x)]] += 1
    for x in range(4 * quarter, len(indices)):
        histograms[indices[x]] += 1
