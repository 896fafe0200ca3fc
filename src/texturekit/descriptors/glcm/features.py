"""The features of one matrix, from its `bins`."""

import numpy as np

from texturekit._kernels.histograms import XLOGX_TABLE, compute_total_bits, compute_xlogx
from texturekit._kernels.integer_simd import has_greater, load_counts
from texturekit._kernels.loops import disable_unrolling
from texturekit._kernels.simd import (
    LANES,
    broadcast_like,
    load,
    pad_to_lanes,
    reduce_max,
    reduce_sum,
    select_lanes,
)
from texturekit._runtime.jit import leaf
from texturekit._runtime.typing import Array, Floats, Integers
from texturekit.descriptors.glcm.bins import CELL_LIST, DIAGONAL, DIFFERENCES, EVEN_SUMS
from texturekit.descriptors.glcm.formulas import (
    COLUMNS,
    SUM_FEATURE_COUNT,
    PairSums,
    compute_haralick,
    compute_homogeneity,
)

_LANE_INDICES = np.arange(LANES, dtype=np.float64)
_MAX_TABULATED_COUNT = len(XLOGX_TABLE) - 1


def allocate_buffers(
    levels: int, table: Array, columns: Integers
) -> tuple[Array, Floats, Floats | None, Integers]:
    """Return the arguments `bins`, `features`, `table_features` and `columns` of `add_features`."""
    size, features = levels + LANES, np.empty(len(COLUMNS))
    bins = np.empty((CELL_LIST + size // 2 + LANES) * size, table.dtype)
    return bins, features, None if max(columns.tolist()) < SUM_FEATURE_COUNT else features, columns


@leaf
def add_features(
    bins: Array,
    length: int,
    levels: int,
    features: Floats,
    table_features: Floats | None,
    columns: Integers,
    totals: Floats,
    empty_weight: float,
) -> None:
    """Add the selected `columns` to `totals`, and 1 to its last element.

    A matrix without pairs adds only `empty_weight`: 0 to be skipped, or NaN to void the average.
    `features` is a buffer, and `table_features` is the same one, or None to compile only the
    features of `compute_haralick`.
    """
    size, zeros = pad_to_lanes(levels), broadcast_like(features, 0.0)
    level_counts = level_sums = zeros
    for start in range(0, size, LANES):
        disable_unrolling()
        counts = load_counts(bins, start)
        level_counts = level_counts + counts
        level_sums = level_sums + counts * (load(_LANE_INDICES, 0) + start)
    level_count = reduce_sum(level_counts)
    pair_count, mean = int(level_count) >> 1, reduce_sum(level_sums) / level_count
    totals[len(columns)] += 1.0 if pair_count else empty_weight
    if not pair_count:
        return

    start = 0
    for index, stop in enumerate((size, EVEN_SUMS * size, DIAGONAL * size, length)):
        disable_unrolling()
        xlogx, total = _sum_xlogx(bins, start, stop), pair_count if index else 2 * pair_count
        features[index], start = compute_total_bits(total, xlogx), stop

    # Off the diagonal, two cells of the symmetric matrix share a count. Squares are summed as
    # c * (c - 1), to which the counts that are not listed add nothing.
    squares = maxima = zeros
    for start in range(DIAGONAL * size, length, LANES):
        disable_unrolling()
        counts = load_counts(bins, start)
        weighted = counts * (1.0 if start < CELL_LIST * size else 0.5)
        squares, maxima = squares + weighted * (counts - 1.0), max(maxima, weighted)

    level_squares = difference_sums = difference_squares = homogeneity_sums = zeros
    for start in range(0, size, LANES):
        disable_unrolling()
        k, counts = load(_LANE_INDICES, 0) + start, load_counts(bins, DIFFERENCES * size + start)
        level_squares = level_squares + load_counts(bins, start) * (k - mean) * (k - mean)
        difference_sums = difference_sums + counts * k
        difference_squares = difference_squares + counts * k * k
        homogeneity_sums = homogeneity_sums + counts * compute_homogeneity(k)
    equal_count = bins[np.uint64(DIFFERENCES * size)]
    haralick = compute_haralick(
        PairSums(
            pivot=mean,
            pair_count=pair_count,
            unequal_count=pair_count - equal_count,
            level_sum=0.0,
            level_squares=reduce_sum(level_squares),
            difference_sum=reduce_sum(difference_sums),
            difference_squares=reduce_sum(difference_squares),
            homogeneity_sum=reduce_sum(homogeneity_sums),
            cell_squares=reduce_sum(squares) + (pair_count + equal_count) / 2,
            cell_bits=features[3],
            level_bits=features[0],
            sum_bits=features[2],
            difference_bits=features[1],
        )
    )
    for index in range(SUM_FEATURE_COUNT):
        features[index] = haralick[index]
    if table_features is not None:
        joint_maximum = max(reduce_max(maxima), 0.5) / pair_count
        _write_table_features(bins, levels, pair_count, mean, joint_maximum, table_features)
    for index in range(len(columns)):
        disable_unrolling()
        totals[index] += features[np.uint64(columns[index])]


@leaf
def write_averages(totals: Floats, rows: Floats) -> None:
    """Divide each `totals[row, offset]` by its count. A count of NaN voids its whole row."""
    column_count = totals.shape[2] - 1
    for row in range(len(rows)):
        zero_or_nan = 0.0
        for offset in range(totals.shape[1]):
            disable_unrolling()
            zero_or_nan += 0.0 * totals[row, offset, -1]
        for offset in range(totals.shape[1]):
            for column in range(column_count):
                disable_unrolling()
                average = totals[row, offset, column] / totals[row, offset, -1]
                rows[row, offset * column_count + column] = average + zero_or_nan


@leaf
def _write_table_features(
    bins: Array, levels: int, pair_count: int, mean: float, joint_maximum: float, features: Floats
) -> None:
    """Write the `COLUMNS` that follow those of `compute_haralick`."""
    size, zeros = pad_to_lanes(levels), broadcast_like(features, 0.0)
    inverses = scaled_inverses = homogeneities = inverse_squares = cubes = fourth_powers = zeros
    for start in range(0, size, LANES):
        disable_unrolling()
        k = load(_LANE_INDICES, 0) + start
        counts, fractions = load_counts(bins, DIFFERENCES * size + start), k * (1 / levels)
        inverses = inverses + counts / (1.0 + k)
        scaled_inverses = scaled_inverses + counts / (1.0 + fractions)
        homogeneities = homogeneities + counts * compute_homogeneity(fractions)
        inverse_squares = inverse_squares + select_lanes(k >= 1.0, counts / (k * k), 0.0)
        for parity in range(2):
            deviations = 2.0 * (k - mean) + parity
            counts = load_counts(bins, (EVEN_SUMS + parity) * size + start)
            terms = counts * deviations * deviations * deviations
            cubes, fourth_powers = cubes + terms, fourth_powers + terms * deviations
    features[SUM_FEATURE_COUNT] = joint_maximum
    sums = inverses, scaled_inverses, homogeneities, inverse_squares, cubes, fourth_powers
    for index in range(len(sums)):
        features[SUM_FEATURE_COUNT + 1 + index] = reduce_sum(sums[index]) / pair_count


@leaf
def _sum_xlogx(counts: Array, start: int, stop: int) -> float:
    """Sum `compute_xlogx` over whole vectors of counts."""
    total = 0.0
    for first in range(start, stop, LANES):
        has_large_count, vector_total = has_greater(load(counts, first), _MAX_TABULATED_COUNT), -0.0
        disable_unrolling()
        if has_large_count:
            for index in range(first, min(first + LANES, stop)):  # A constant length would unroll.
                disable_unrolling()
                vector_total += compute_xlogx(counts[np.uint64(index)])
        else:
            for lane in range(LANES):
                vector_total += XLOGX_TABLE[np.uint32(counts[np.uint64(first + lane)])]
        total += vector_total
    return total
