"""Exact nearest neighbours at the speed of float32.

Up to a constant per query, each metric ranks references by `offset - gain`, where the offset
belongs to the reference alone and the gain is a cheap sum over the features:

    chi-square        sum(r) - 4 * sum(1 / (1/q + 1/r))
    L1                sum(r) - 2 * sum(min(q, r))          once no value is negative
    Euclidean       sum(r*r) - 2 * sum(q * r)
    log-likelihood           - sum(q * log(r))

These scores are computed in float32, with a bound on their rounding error. Every reference that
the bound cannot rule out then goes to `compute_distance`, which determines the result.
"""

from typing import Any

import numpy as np

from texturekit._kernels.bits import popcount
from texturekit._kernels.loops import disable_unrolling
from texturekit._kernels.simd import allocate_aligned
from texturekit._runtime.jit import as_readonly, leaf, leaf_kernel, leaf_sum_kernel
from texturekit._runtime.threads import get_thread_count, run_in_threads, split_range
from texturekit._runtime.typing import Array, Floats, Integers
from texturekit.descriptors.distances import (
    ABSOLUTE,
    CHI2,
    DIVERGENCE,
    SQUARES,
    Metric,
    allocate_terms,
    compute_distance,
)

# References are padded to a multiple of this, so that vector loops have no remainder.
_LANE_COUNT = 64
# A tile of references and bins stays in the cache for a block of queries.
_TILE_REFERENCES, _TILE_BINS = 512, 24
_BLOCK_VALUES = 2**17  # The approximate number of scores or features per block of queries.
_MAX_RECIPROCAL = 2.0**30  # Replaces 1/0. A product of four still fits in float32.
_INFINITY_BITS = 0x7F800000
_EPSILON = float(np.finfo(np.float32).eps)


class Search:
    """An index of reference rows. Saved models contain its name and attributes."""

    def __init__(self, metric: str, references: Array) -> None:
        self.metric = Metric(metric, references)
        formula, rows = self.metric.formula, self.metric.references
        if formula == DIVERGENCE:
            rows = rows[:, references.shape[1] :]
        # An origin among the references keeps the sums small, and with them their errors.
        self.origin = rows.min(axis=0) if formula == ABSOLUTE else rows.mean(axis=0)
        if formula == CHI2:
            self.origin[:] = 0
        rows = rows - self.origin
        if formula == SQUARES:
            rows *= self.metric.weights
        self.unit = max(rows.max(), -rows.min(), 1e-300)
        rows /= self.unit

        self.offsets = np.full(-(-len(rows) // _LANE_COUNT) * _LANE_COUNT, np.inf, np.float32)
        if formula == SQUARES:
            self.offsets[: len(rows)] = np.einsum("ij,ij->i", rows, rows) / 2
        else:
            factor = {CHI2: 1 / 4, ABSOLUTE: 1 / 2, DIVERGENCE: 0}[formula]
            self.offsets[: len(rows)] = factor * rows.sum(axis=1)
        if formula == CHI2:
            np.reciprocal(np.maximum(rows, 1 / _MAX_RECIPROCAL, out=rows), out=rows)
        self.columns = _allocate_table(rows.shape[1], len(self.offsets), 1)
        for strip in split_range(len(rows), _LANE_COUNT):  # Strips stay in the cache.
            self.columns[:, strip] = rows[strip].T

    def find_nearest(self, queries: Array, k: int, n_jobs: int | None) -> tuple[Floats, Integers]:
        """Return the distances and indices of each query's `k` nearest, in index order on a tie."""
        distances = np.full((len(queries), k), np.inf)
        indices = np.full((len(queries), k), len(self.offsets))
        metric = self.metric
        references, weights = as_readonly(metric.references), as_readonly(metric.weights)
        fitted = references, weights, as_readonly(self.offsets)

        def search_block(block: slice) -> None:
            rows = metric.prepare_rows(queries[block])
            scores = np.empty(len(self.offsets), np.float32)
            candidates = np.empty(len(scores), np.int64)
            buffers = scores, scores.view(np.int32), candidates, allocate_terms(rows)
            outputs = distances[block], indices[block]
            gains = self._compute_gains(rows)
            _select_nearest(metric.formula, rows, *fitted, *gains, buffers, *outputs)

        rows_per_thread = -(-len(queries) // get_thread_count(n_jobs))
        block_size = min(rows_per_thread, max(64, _BLOCK_VALUES // max(self.columns.shape)))
        list(run_in_threads(search_block, split_range(len(queries), block_size), n_jobs))
        return distances, indices

    def _compute_gains(self, rows: Floats) -> tuple[Array, Floats, int]:
        """Return each pair's gain, a bound on each query's terms, and the roundings per sum."""
        formula, feature_count = self.metric.formula, len(self.columns)
        if formula in (CHI2, ABSOLUTE):
            gains = _allocate_table(len(rows), len(self.offsets), 0)
            magnitudes = np.zeros(len(rows))
            origin, columns = as_readonly(self.origin), as_readonly(self.columns)
            buffers = np.zeros(_TILE_BINS + 4, np.uint64), np.zeros(_TILE_BINS + 4, np.float32)
            fitted = origin, 1 / self.unit, columns
            _add_overlaps(formula == CHI2, rows, *fitted, buffers, gains, magnitudes)
            # The error from `_MAX_RECIPROCAL` in empty bins is within that of a magnitude of 1.
            return gains, magnitudes + 1, feature_count // 4 + feature_count // _TILE_BINS + 16
        # A query too large for float32 has a magnitude that rules out no reference.
        with np.errstate(all="ignore"):
            if formula == DIVERGENCE:
                rows, magnitudes = rows[:, :feature_count], np.full(len(rows), 1 + 1e-6 / self.unit)
            else:
                rows = rows - self.origin
                rows *= self.metric.weights / self.unit
                # |q||r| is at most 2.5 |q|^2 + 2 |score|, by the triangle inequality.
                magnitudes = 2.5 * np.einsum("ij,ij->i", rows, rows) + 1e-20
            return rows.astype(np.float32) @ self.columns, magnitudes, feature_count + 16


def _allocate_table(row_count: int, column_count: int, fill: float) -> Array:
    table = allocate_aligned(row_count * column_count, np.float32).reshape(row_count, column_count)
    table.fill(fill)
    return table


@leaf_sum_kernel
def _add_overlaps(
    is_harmonic: bool,
    queries: Floats,
    origin: Floats,
    scale: float,
    columns: Array,
    buffers: tuple[Array, Array],
    gains: Array,
    magnitudes: Floats,
) -> None:
    """Add up `1 / (1/q + 1/r)` or `min(q, r)`. Both are 0 in a query's empty bins."""
    bins, values = buffers
    for left in range(0, columns.shape[1], _TILE_REFERENCES):
        right = left + _TILE_REFERENCES
        for top in range(0, len(columns), _TILE_BINS):
            tile, lows = columns[top : top + _TILE_BINS], origin[top : top + _TILE_BINS]
            for i in range(len(queries)):
                query = queries[i, top : top + _TILE_BINS]
                count, magnitude = _list_nonempty_bins(query, lows, scale, bins, values)
                if left == 0:
                    magnitudes[i] += magnitude
                if is_harmonic:
                    for j in range(count):
                        values[j] = min(np.float32(1) / values[j], np.float32(_MAX_RECIPROCAL))
                gain = gains[i, left:right]
                for j in range(0, count, 4):
                    bin_rows = (
                        tile[bins[j], left:right],
                        tile[bins[j + 1], left:right],
                        tile[bins[j + 2], left:right],
                        tile[bins[j + 3], left:right],
                    )
                    _add_four_bins(is_harmonic, values[j : j + 4], bin_rows, gain)


@leaf
def _list_nonempty_bins(
    query: Floats, lows: Floats, scale: float, bins: Array, values: Array
) -> tuple[int, float]:
    """List the bins above `lows`, zero-padded to a multiple of 4, and sum all magnitudes."""
    count, magnitude = np.uint64(0), 0.0
    for index in range(len(query)):
        disable_unrolling()
        value = (query[index] - lows[index]) * scale
        magnitude += abs(value)
        bins[count], values[count] = index, value
        count += np.uint64(value > 0)
    for extra in range(4):
        bins[count + np.uint64(extra)], values[count + np.uint64(extra)] = 0, 0
    return (np.int64(count) + 3) & ~3, magnitude  # type: ignore[return-value]


@leaf
def _add_four_bins(is_harmonic: bool, values: Array, rows: tuple[Array, ...], gain: Array) -> None:
    q0, q1, q2, q3 = values[0], values[1], values[2], values[3]
    r0, r1, r2, r3 = rows
    if is_harmonic:
        for j in range(len(gain)):
            # 1/a + 1/b + 1/c + 1/d, with one division.
            a, b, c, d = q0 + r0[j], q1 + r1[j], q2 + r2[j], q3 + r3[j]
            gain[j] += ((a + b) * (c * d) + (c + d) * (a * b)) / ((a * b) * (c * d))
    else:
        for j in range(len(gain)):
            gain[j] += (min(q0, r0[j]) + min(q1, r1[j])) + (min(q2, r2[j]) + min(q3, r3[j]))


@leaf_kernel
def _select_nearest(
    formula: int,
    queries: Floats,
    references: Floats,
    weights: Floats,
    offsets: Array,
    gains: Array,
    magnitudes: Floats,
    rounding_count: int,
    buffers: tuple[Array, Array, Integers, Floats],
    distances: Floats,
    indices: Integers,
) -> None:
    scores, score_bits, candidates, terms = buffers
    tolerance = 1.5 * _EPSILON * rounding_count
    for i in range(len(queries)):
        for j in range(len(scores)):
            scores[j] = offsets[j] - gains[i, j]
        bound = _find_kth_smallest(score_bits, distances.shape[1])
        is_bounded = magnitudes[i] < 1e30 and tolerance < 0.3
        limit = bound + tolerance * (magnitudes[i] + 2 * abs(bound)) if is_bounded else np.inf
        for slot in range(_list_candidates(scores, np.float32(limit), candidates)):
            j = candidates[slot]
            if j < len(references):
                exact = compute_distance(formula, queries[i], references[j], weights, terms)
                _insert_sorted(exact, j, distances[i], indices[i])


@leaf
def _list_candidates(scores: Array, limit: Any, indices: Integers) -> int:
    """List the indices of scores that are not above `limit`, and return their number."""
    count = 0
    for start in range(0, len(scores), _LANE_COUNT):
        # One bit per score: vectors of comparisons, and a branch only for each that is listed.
        group, bits = scores[start : start + _LANE_COUNT], 0
        for j in range(len(group)):
            bits |= 0 if group[j] > limit else 1 << j
        while bits:
            indices[count] = start + popcount(~bits & (bits - 1))
            bits &= bits - 1
            count += 1
    return count


@leaf
def _find_kth_smallest(float_bits: Array, k: int) -> Any:
    """Return the k-th smallest distinct float32, or infinity. Only integer minima vectorise."""
    minimum = np.int32(-(2**31))
    for _ in range(k):
        previous, minimum = minimum, np.int32(_INFINITY_BITS)
        for i in range(len(float_bits)):
            key = _to_sort_key(float_bits[i])
            minimum = min(minimum, key if key > previous else np.int32(_INFINITY_BITS))
    return np.int32(_to_sort_key(minimum)).view(np.float32)


@leaf
def _to_sort_key(bits: Any) -> Any:
    """Map a float32's bits to an integer with the same order. The map is its own inverse."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@leaf
def _insert_sorted(value: float, index: int, values: Floats, indices: Integers) -> None:
    """Insert `(value, index)` into the sorted arrays, and drop their last pair."""
    slot = len(values)
    while slot > 0 and (
        value < values[slot - 1] or (value == values[slot - 1] and index < indices[slot - 1])
    ):
        if slot < len(values):
            values[slot], indices[slot] = values[slot - 1], indices[slot - 1]
        slot -= 1
    if slot < len(values):
        values[slot], indices[slot] = value, index
