"""Reducing a table of pair counts to the histograms that all features are computed from.

`bins` is flat, with rows of `pad_to_lanes(levels)` counts: the histograms of the levels, of their
differences, and of their even and odd sums, then the diagonal of the matrix. A list of the other
cells follows, in any order. It may leave out counts of 0 and 1, and ends on a whole vector.
"""

import numpy as np

from texturekit._kernels.integer_simd import add_counts, has_greater, sum_counts
from texturekit._kernels.loops import disable_unrolling
from texturekit._kernels.simd import LANES, broadcast_like, load, pad_to_lanes, store
from texturekit._runtime.jit import leaf
from texturekit._runtime.typing import Array
from texturekit.descriptors.glcm.cells import get_discard_start, get_stride

DIFFERENCES, EVEN_SUMS, ODD_SUMS, DIAGONAL, CELL_LIST = range(1, 6)  # Row 0 is the levels.


@leaf
def scan_table(table: Array, levels: int, count: int, bins: Array) -> tuple[int, int]:
    """Fill `bins` from a table of `count` pairs, discarded ones included.

    Return the length of `bins`, and the number of leading cells that hold the other pairs.
    """
    stride, size, zeros = get_stride(levels), pad_to_lanes(levels), broadcast_like(table, 0)
    count -= sum_counts(load(table, get_discard_start(levels)))
    for level in range(0, size, LANES):
        disable_unrolling()
        store(bins, DIFFERENCES * size + level, zeros)
    row_count, length, max_omitted = 0, DIAGONAL * size, -1
    while count > 0:
        cell, row_sums = row_count * stride, zeros
        row_stop = cell + levels - row_count
        while cell < row_stop:
            disable_unrolling()
            counts = load(table, cell)
            store(bins, length, counts)
            length += LANES * has_greater(counts, max_omitted)
            row_sums, cell = add_counts(row_sums, counts), cell + LANES
        bins[np.uint64(DIFFERENCES * size + row_count)] = total = sum_counts(row_sums)
        count, row_count, max_omitted = count - total, row_count + 1, 1

    # Each bin sums one line of the table. A line that leaves a row on the left meets only zeros.
    for level in range(0, size, LANES):
        level_counts = even_sums = odd_sums = zeros
        difference = 0
        while difference < row_count:
            disable_unrolling()
            cell = difference * stride + level
            high_cell, sum_cell = cell - difference, cell - (difference >> 1)
            lows = add_counts(load(table, cell), load(table, cell + stride))
            highs = add_counts(load(table, high_cell), load(table, high_cell + stride - 1))
            level_counts = add_counts(level_counts, add_counts(lows, highs))
            even_sums = add_counts(even_sums, load(table, sum_cell))
            odd_sums = add_counts(odd_sums, load(table, sum_cell + stride))
            difference += 2
        store(bins, level, level_counts)
        store(bins, EVEN_SUMS * size + level, even_sums)
        store(bins, ODD_SUMS * size + level, odd_sums)
    return length, row_count * stride


@leaf
def collect_cells(table: Array, levels: int, cells: Array, count: int, bins: Array) -> int:
    """Fill `bins` from the first `count` of `cells`, clear those, and return its length."""
    stride, size, zeros = get_stride(levels), pad_to_lanes(levels), broadcast_like(table, 0)
    length, inverse_stride = CELL_LIST * size, 1 / stride
    for start in range(0, length, LANES):
        disable_unrolling()
        store(bins, start, zeros)
    for index in range(count):
        cell = cells[np.uint64(index)]
        difference = int((cell + 0.5) * inverse_stride)
        if difference < levels:
            low, pair_count, table[cell] = cell - difference * stride, table[cell], 0
            sum_row = EVEN_SUMS + (difference & 1)
            bins[np.uint64(low)] += pair_count
            bins[np.uint64(low + difference)] += pair_count
            bins[np.uint64(DIFFERENCES * size + difference)] += pair_count
            bins[np.uint64(sum_row * size + low + (difference >> 1))] += pair_count
            bins[np.uint64(DIAGONAL * size + low)] += pair_count * (difference == 0)
            bins[np.uint64(length)] = pair_count
            length += (pair_count > 1) & (difference > 0)
    store(bins, length, zeros)
    return pad_to_lanes(length)
