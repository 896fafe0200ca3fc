"""From the sums and extremes of segments to those of windows, by van Herk's method.

A window is a suffix of one run of segments plus a prefix of the next. Nothing is subtracted, so no
value outside a window affects its rounding, and the same method gives its extremes.
"""

import numpy as np

from texturekit._kernels.accumulators import MAX, MIN, SUM
from texturekit._kernels.loops import disable_unrolling
from texturekit._kernels.simd import LANES, load, store
from texturekit._runtime.jit import kernel, leaf
from texturekit._runtime.typing import Array, Floats, Integers


@kernel
def pool_segments(
    table: Array,
    rows: Integers,
    columns: Integers,
    layout: tuple[int, int],
    lines: Array,
    out: Floats,
) -> None:
    """Combine the segments of each window, first along the rows. This overwrites `table`."""
    row_prefix, line, cells, plane_count = lines[0], lines[1], lines[2], out.shape[2]
    max_size, size = layout
    column_prefix, cell = cells[:size], cells[size : 2 * size]
    row_state = 0, 0
    for i in range(len(out)):
        row_state = _slide_window(
            table, rows[0, i], rows[1, i], row_state, layout, row_prefix, line
        )
        state = 0, 0
        for j in range(out.shape[1]):
            start, stop = columns[0, j], columns[1, j]
            state = _slide_window(line, start, stop, state, layout, column_prefix, cell)
            scale = table.dtype.type(1) / cell[max_size + 3 * plane_count]
            for plane in range(plane_count):
                disable_unrolling()
                out[i, j, plane, MIN] = -cell[plane]
                out[i, j, plane, MAX] = cell[np.uint64(plane_count + plane)]
                for field in range(3):
                    total = cell[np.uint64(max_size + field * plane_count + plane)]
                    out[i, j, plane, SUM + field] = total * scale


@leaf
def _slide_window(
    segments: Floats,
    start: int,
    stop: int,
    state: tuple[int, int],
    layout: tuple[int, int],
    prefix: Floats,
    out: Floats,
) -> tuple[int, int]:
    """Store the combination of segments `start:stop` in `out`, and return the next `state`.

    The state is `(split, end)`: each segment before `split` holds its suffix up to there, and
    `prefix` combines those from `split` to `end`.
    """
    (split, end), length = state, len(out)
    if start >= split:
        split = end = stop
        for i in range(stop - 2, start - 1, -1):
            suffix = i * length
            _combine_entries(
                segments, suffix, segments, suffix + length, segments, suffix, length, layout
            )
    for i in range(end, stop):
        if i == split:
            for k in range(0, length, LANES):
                disable_unrolling()
                store(prefix, k, load(segments, i * length + k))
        else:
            _combine_entries(prefix, 0, segments, i * length, prefix, 0, length, layout)
    if stop > split:
        _combine_entries(prefix, 0, segments, start * length, out, 0, length, layout)
    else:
        for k in range(0, length, LANES):
            disable_unrolling()
            store(out, k, load(segments, start * length + k))
    return split, stop


@leaf
def _combine_entries(
    first: Floats,
    i: int,
    second: Floats,
    j: int,
    out: Floats,
    k: int,
    length: int,
    layout: tuple[int, int],
) -> None:
    max_size, size = layout
    for start in range(0, length, size):
        for x in range(start, start + max_size, LANES):
            disable_unrolling()
            store(out, k + x, max(load(first, i + x), load(second, j + x)))
        for x in range(start + max_size, start + size, LANES):
            disable_unrolling()
            store(out, k + x, load(first, i + x) + load(second, j + x))
