"""First-order features: the statistics of the intensities, and of their histogram."""

import math

import numpy as np

from texturekit._image.quantization import ARITHMETIC_TOLERANCE
from texturekit._kernels.histograms import compute_xlogx
from texturekit._runtime.jit import kernel, leaf, sum_kernel
from texturekit._runtime.typing import Array, Floats, Integers
from texturekit.descriptors.radiomics.batch import RegionBatch
from texturekit.descriptors.radiomics.binning import is_tie

_SHARED_TAGS = (
    *("mean", "var", "skew", "kurt", "median", "min", "p10", "p90", "max", "iqr", "range"),
    *("mad", "rmad", "medad", "cov", "qcod"),
)
_HISTOGRAM_TAGS = "entropy", "uniformity", "max_grad", "max_grad_g", "min_grad", "min_grad_g"
_MODE_INDEX = _SHARED_TAGS.index("iqr")
_STATISTIC_COUNT = len(_SHARED_TAGS) + 2
TAGS = (
    *(f"stat_{tag}" for tag in (*_SHARED_TAGS, "energy", "rms")),
    *(f"ih_{tag}" for tag in (*_SHARED_TAGS[:_MODE_INDEX], "mode", *_SHARED_TAGS[_MODE_INDEX:])),
    *(f"ih_{tag}" for tag in _HISTOGRAM_TAGS),
)


def describe_intensities(batch: RegionBatch, levels: Array, level_counts: Integers) -> Floats:
    """Return the features of `TAGS` for each region, from the result of `assign_levels`."""
    rows = np.full((len(level_counts), len(TAGS)), np.nan)
    values, histogram = batch.sort_values(), np.empty(level_counts.max() + 1, np.int64)
    _describe_regions(values, levels, batch.bounds, batch.tolerances, level_counts, histogram, rows)
    return rows


@kernel
def _describe_regions(
    sorted_values: Floats,
    levels: Array,
    bounds: Integers,
    tolerances: Floats,
    level_counts: Integers,
    buffer: Integers,
    rows: Floats,
) -> None:
    for index in range(len(rows)):
        start, stop, histogram = bounds[index], bounds[index + 1], buffer[: level_counts[index] + 1]
        for level in range(len(histogram)):
            histogram[level] = 0
        for i in range(np.uint64(start), np.uint64(stop)):
            histogram[levels[i]] += 1
        values, row = sorted_values[start : stop - histogram[0]], rows[index, _STATISTIC_COUNT:]
        if not len(values):
            continue
        _compute_statistics(values, tolerances[index], rows[index])
        position = 0
        for level in range(1, len(histogram)):
            for i in range(np.uint64(position), np.uint64(position + histogram[level])):
                values[i] = level
            position += histogram[level]
        _compute_statistics(values, tolerances[index], row)
        for feature in range(len(_SHARED_TAGS), _MODE_INDEX, -1):
            row[feature] = row[feature - 1]
        row[_MODE_INDEX] = _find_mode(histogram[1:], row[0])
        _describe_histogram(histogram[1:], len(values), row[len(_SHARED_TAGS) + 1 :])


@sum_kernel
def _compute_statistics(values: Floats, tolerance: float, out: Floats) -> None:
    """Write the `stat` features of sorted values."""
    count, minimum, maximum = len(values), values[0], values[-1]
    p10, p25 = _interpolate_percentile(values, 10), _interpolate_percentile(values, 25)
    p75, p90 = _interpolate_percentile(values, 75), _interpolate_percentile(values, 90)
    median = _interpolate_percentile(values, 50)
    # Sums of deviations from the median are exact for a flat region, whatever its value.
    shift = median_deviation = energy = robust_shift = robust_count = 0.0
    for i in range(count):
        value = values[i]
        shift, median_deviation = shift + (value - median), median_deviation + abs(value - median)
        energy += value**2
        is_central = (p10 <= value) & (value <= p90)
        robust_shift += value - median if is_central else 0.0
        robust_count += 1.0 if is_central else 0.0
    mean, robust_mean = median + shift / count, median + robust_shift / max(robust_count, 1)
    second = third = fourth = deviation = robust_deviation = 0.0
    for i in range(count):
        value = values[i]
        second, deviation = second + (value - mean) ** 2, deviation + abs(value - mean)
        third, fourth = third + (value - mean) ** 3, fourth + (value - mean) ** 4
        robust_deviation += abs(value - robust_mean) if (p10 <= value) & (value <= p90) else 0.0
    variance = second / count
    has_spread = variance**2 > 0 and not is_tie(minimum, maximum, tolerance)
    min_divisor = ARITHMETIC_TOLERANCE * (maximum - minimum)
    skewness = third / count / variance**1.5 if has_spread else 0.0
    kurtosis = fourth / count / variance**2 - 3 if has_spread else 0.0
    variation = math.sqrt(variance) / mean if abs(mean) > min_divisor else 0.0
    dispersion = (p75 - p25) / (p75 + p25) if abs(p75 + p25) > min_divisor else 0.0
    features = (
        *(mean, variance, skewness, kurtosis, median, minimum, p10, p90, maximum, p75 - p25),
        *(maximum - minimum, deviation / count, robust_deviation / max(robust_count, 1)),
        *(median_deviation / count, variation, dispersion, energy, math.sqrt(energy / count)),
    )
    for feature in range(_STATISTIC_COUNT):
        out[feature] = features[feature]


@leaf
def _interpolate_percentile(values: Floats, percent: int) -> float:
    """NumPy's default percentile, with an exact position."""
    index, remainder = divmod(percent * (len(values) - 1), 100)
    return values[index] + remainder / 100 * (values[index + (remainder > 0)] - values[index])


@leaf
def _find_mode(counts: Integers, mean: float) -> int:
    """Of several modes, take the one nearest to the mean, and then the lower."""
    mode = 0
    for i in range(1, len(counts)):
        is_nearer = abs(i + 1 - mean) < abs(mode + 1 - mean) - 1e-10
        if counts[i] > counts[mode] or (counts[i] == counts[mode] and is_nearer):
            mode = i
    return mode + 1


@leaf
def _describe_histogram(counts: Integers, total: int, out: Floats) -> None:
    """Write the features of `_HISTOGRAM_TAGS`. Of equal gradients, the lowest level's counts."""
    xlogx = squares = 0.0
    out[2], out[4] = -np.inf, np.inf
    for i in range(len(counts)):
        xlogx, squares = xlogx + compute_xlogx(counts[i]), squares + counts[i] ** 2
        before, after = max(i - 1, 0), min(i + 1, len(counts) - 1)
        gradient = (counts[after] - counts[before]) / max(after - before, 1)
        if gradient > out[2]:
            out[2], out[3] = gradient, i + 1
        if gradient < out[4]:
            out[4], out[5] = gradient, i + 1
    out[0], out[1] = (compute_xlogx(total) - xlogx) / total, squares / total**2
