"""From energy maps to features: the normalisations and the two entropies."""

import functools
import math
from collections.abc import Iterable, Iterator

import numpy as np

from texturekit._kernels import simd
from texturekit._kernels.accumulators import MAX, MIN, SUM, SUM_OF_SQUARES, SUM_OF_X_LOG_X
from texturekit._kernels.loops import disable_unrolling
from texturekit._kernels.planes import Planes
from texturekit._kernels.simd import LANES, load, pad_to_lanes, store
from texturekit._runtime.jit import kernel, leaf
from texturekit._runtime.typing import Array, Floats
from texturekit.descriptors.laws.energy import EnergyFilter
from texturekit.descriptors.laws.masks import get_mask_set

_STATISTICS = ("absm", "ms", "entropy")
NORMALIZATIONS = ("relative", "log", "raw", "minmax")
_RELATIVE, _LOG, _RAW, _MINMAX = range(4)
ENTROPIES = ("shares", "pointwise")
# If range / mean of a map is smaller, its "shares" entropy is below float32 resolution.
_MIN_RELATIVE_RANGE = 1e-3

type Batches = Iterable[tuple[Planes, EnergyFilter]]
_NO_RANGES = np.empty((0, 0))


@functools.cache
def get_feature_names(n_filters: int, merge: bool, *prefixes: str) -> tuple[str, ...]:
    """Return the names for one plane per prefix. Cached, since `length` needs them on each call."""
    maps = [prefix + name for prefix in prefixes for name in get_mask_set(n_filters, merge).names]
    return tuple(f"{name}_{statistic}" for name in maps for statistic in _STATISTICS)


def compute_features(
    batches: Batches, shape: tuple[int, int], normalize: str, entropy: str
) -> Floats:
    """Return one row per image, with the three statistics of each map of each of its planes.

    The planes of a batch are one or more consecutive groups of `shape[0]`, in image order.
    """
    features = np.empty(shape)
    convert_tables(
        _iter_tables(batches, shape[0], normalize == "minmax"), normalize, entropy, features
    )
    return features


def convert_tables(
    tables: Iterable[tuple[Array, Floats, Floats]], normalize: str, entropy: str, features: Array
) -> None:
    """Fill rows of `features` from each plane's accumulators, noise bounds and ranges.

    Each is indexed by row and map. The last two may have one row for all. Without ranges,
    `"minmax"` uses the accumulators' own.
    """
    start = 0
    options = NORMALIZATIONS.index(normalize), entropy == "pointwise"
    for table, noise, ranges in tables:
        _fill_statistics(table, noise, ranges, *options, features, start)
        start += table.shape[1] * len(_STATISTICS)


def _iter_tables(
    batches: Batches, image_count: int, is_minmax: bool
) -> Iterator[tuple[Floats, Floats, Floats]]:
    for planes, energy_filter in batches:
        origins = np.zeros((len(planes.shapes), len(energy_filter.masks.names)))
        if is_minmax:
            # An offset beyond what fixes the sign of L5L5 cancels out, and only costs precision.
            planes = planes._replace(offset=planes.offset.clip(-planes.amplitude, planes.amplitude))
            origins[:] = energy_filter.accumulate_maps(planes)[..., MIN]
        table = energy_filter.accumulate_maps(planes, origins)
        noise = energy_filter.compute_noise(planes)
        for start in range(0, len(table), image_count):
            rows = slice(start, start + image_count)
            yield table[rows], noise[rows], _NO_RANGES


@kernel
def _fill_statistics(
    table: Floats,
    noises: Floats,
    ranges: Floats,
    normalize: int,
    is_pointwise: bool,
    features: Floats,
    start: int,
) -> None:
    """Fill `features` from column `start`. With the last plane, apply `_RELATIVE`."""
    real, logs = table.dtype.type, np.ones(pad_to_lanes(3 * table.shape[1]), table.dtype)
    for row in range(len(table)):
        _fill_logarithms(table, row, logs)
        for index in range(table.shape[1]):
            noise, high = noises[row if len(noises) > 1 else 0, index], table[row, index, MAX]
            mean, x_log_x = table[row, index, SUM], table[row, index, SUM_OF_X_LOG_X]
            first, second, scale = mean, table[row, index, SUM_OF_SQUARES], real(1)
            width, entropy = high - table[row, index, MIN], real(0)
            # Measured from its minimum, a map of pure noise spans twice the error bound.
            if high <= (2 * noise if normalize == _MINMAX else noise):
                first = second = real(0)
            else:
                if normalize == _MINMAX:
                    scale = real(ranges[0, index]) if len(ranges) else high
                    first, second = first / scale, second / (scale * scale)
                elif normalize != _RAW:
                    first = _compute_log1p(logs[np.uint64(3 * index)], first, real(1))
                    second = _compute_log1p(logs[np.uint64(3 * index + 1)], second, real(1))
                if is_pointwise:
                    entropy = (mean * math.log(scale) - x_log_x) / scale
                elif width > 2 * noise and width > _MIN_RELATIVE_RANGE * mean:
                    entropy = logs[np.uint64(3 * index + 2)] - x_log_x / mean
                    entropy = entropy if entropy < 0 else real(0)
            column = start + 3 * index
            features[row, np.uint64(column)] = first
            features[row, np.uint64(column + 1)] = second
            features[row, np.uint64(column + 2)] = entropy
        if normalize == _RELATIVE and start + 3 * table.shape[1] == features.shape[1]:
            total, map_count = 0.0, features.shape[1] // 3
            for index in range(map_count):
                total += features[row, np.uint64(3 * index)]
            for index in range(map_count):
                features[row, np.uint64(3 * index)] -= total / map_count


@leaf
def _fill_logarithms(table: Array, row: int, logs: Array) -> None:
    """Store ln(1 + mean), ln(1 + mean square) and ln(mean) for each map of one row."""
    for index in range(table.shape[1]):
        disable_unrolling()
        logs[np.uint64(3 * index)] = table[row, index, SUM] + table.dtype.type(1)
        logs[np.uint64(3 * index + 1)] = table[row, index, SUM_OF_SQUARES] + table.dtype.type(1)
        logs[np.uint64(3 * index + 2)] = table[row, index, SUM]
    if table.itemsize == 4:  # The many cells of a map need only the accuracy of float32.
        for i in range(0, len(logs), LANES):
            store(logs, i, simd.log(load(logs, i)))
    else:
        for i in range(3 * table.shape[1]):
            logs[i] = math.log(logs[i])


@leaf
def _compute_log1p(log: float, value: float, one: float) -> float:
    """Correct `log`, which is ln(1 + value), for the rounding of the sum."""
    rounded = one + value
    return log + (value - (rounded - one)) / rounded
