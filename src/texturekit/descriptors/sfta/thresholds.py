"""Recursive Otsu thresholds, and the grey-level intervals that they define."""

import math

import numpy as np

from texturekit._runtime.jit import inline, kernel, leaf
from texturekit._runtime.typing import Array, Floats, Integers

_TIE_TOLERANCE = 1e-12  # Relative. The rounding error of a score is up to 1e-13.
_INTEGER_TOLERANCE = 1e-9  # Cuts are sums of fractions, so an integer one may be inexact.


@kernel
def find_intervals(
    histograms: Integers, is_closed: bool, thresholds: Floats, intervals: Array
) -> None:
    """Fill in each image's thresholds, and the lowest and highest level of each layer.

    The layers above each threshold come first, then the bands from each to the next. A band
    includes its upper threshold if `is_closed`. An empty layer ends before it starts.
    """
    count = thresholds.shape[1]
    for index in range(len(histograms)):
        row = thresholds[index]
        _bisect_histogram(histograms[index], row)
        for j in range(count):
            upper = row[j + 1] if j + 1 < count else 255.0
            first = _compute_floor(row[j]) + 1
            intervals[index, j, 0] = intervals[index, count + j, 0] = first
            intervals[index, j, 1] = 255
            last = _compute_floor(upper) if is_closed else _compute_ceil(upper) - 1
            intervals[index, count + j, 1] = last


@inline
def _bisect_histogram(histogram: Integers, thresholds: Floats) -> None:
    """Bisect as Costa's `otsurec` does, with bins numbered from 1. Slots not reached are 0."""
    count = len(thresholds)
    scores = np.empty(len(histogram))
    # The bin range and the slot range of each part that is still to be bisected.
    stack = np.empty((count + 1, 4))
    _push_range(stack, 0, 1.0, 256.0, 0, count)
    depth = 1
    for slot in range(count):
        thresholds[slot] = 0.0
    while depth:
        depth -= 1
        low, high = stack[depth, 0], stack[depth, 1]
        start, stop = int(stack[depth, 2]), int(stack[depth, 3])
        if start < stop and low < high - _INTEGER_TOLERANCE:
            counts = histogram[_compute_ceil(low) - 1 : _compute_ceil(high)]
            cut = low + _find_otsu_cut(counts, scores)
            slot = (start + stop) // 2
            thresholds[slot] = 255 * cut / 256
            _push_range(stack, depth, low, cut, start, slot)
            _push_range(stack, depth + 1, cut + 1, high, slot + 1, stop)
            depth += 2


@leaf
def _push_range(stack: Floats, depth: int, low: float, high: float, start: int, stop: int) -> None:
    stack[depth, 0], stack[depth, 1], stack[depth, 2], stack[depth, 3] = low, high, start, stop


@leaf
def _find_otsu_cut(counts: Integers, scores: Floats) -> float:
    """Return the mean of the best cut indices, from 1, or 0 if only one bin is non-empty."""
    total = total_moment = 0
    for i in range(len(counts)):
        total += counts[i]
        total_moment += counts[i] * i
    below = moment = 0
    max_score = 0.0
    for i in range(len(counts)):
        below += counts[i]
        moment += counts[i] * i
        above = total - below
        separation = float(total_moment - moment) * below - float(moment) * above
        scores[i] = separation * separation / max(float(below) * above, 1.0)
        max_score = max(max_score, scores[i])
    tie_count = index_sum = 0
    for i in range(len(counts)):
        is_tied = scores[i] > max_score * (1 - _TIE_TOLERANCE)
        tie_count += is_tied
        index_sum += is_tied * (i + 1)
    return index_sum / max(tie_count, 1)


@inline
def _compute_floor(value: float) -> int:
    return math.floor(value + _INTEGER_TOLERANCE)


@inline
def _compute_ceil(value: float) -> int:
    return math.ceil(value - _INTEGER_TOLERANCE)
