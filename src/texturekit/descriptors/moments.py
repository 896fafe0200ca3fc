"""Six features of the grey-level histogram (Gonzalez and Woods)."""

import math
from collections.abc import Sequence
from typing import Any, override

import numpy as np

from texturekit._extraction.window_pooler import WindowPooler, Windows
from texturekit._image.grey import GreyImage
from texturekit._kernels import simd, sliding
from texturekit._kernels.histograms import compute_histograms, compute_total_bits, compute_xlogx
from texturekit._kernels.packing import PackedImages, describe_packed_windows, pack_images
from texturekit._kernels.simd import LANES, load, pad_to_lanes, reduce_sum
from texturekit._kernels.sliding import SlidingGrid, SlidingHistogram, sum_windows
from texturekit._runtime.jit import inline, kernel
from texturekit._runtime.typing import Array, Floats, Integers
from texturekit._runtime.validation import check_integer
from texturekit.descriptors.base import Descriptor

FEATURES = ("mean", "std", "smoothness", "third_moment", "uniformity", "entropy")
# With more levels, updating the sums of each window is faster than reading its histogram.
_MAX_POOLED_LEVELS, _MAX_POOLED_COUNTS = 1024, 2**22


class Moments(Descriptor):
    """The six histogram features of Gonzalez and Woods' `statxture`.

    They are the mean, the standard deviation (divisor N), the smoothness, the third central moment
    over `(levels - 1)**2`, the uniformity and the entropy in bits.

    Parameters
    ----------
    levels
        The number of equal bins over the value range, from 2 to 65536. The features are in units
        of these bins, numbered from 0.
    channels, channel_axis, color_space, value_range, n_jobs
        See `Descriptor`.

    Notes
    -----
    - Border: there is none. Every pixel inside the mask counts.
    - Ties: a value on the edge between two grey levels belongs to the upper one.
    - Flat image: the mean is its grey level, the uniformity is 1, and the rest are 0.

    Examples
    --------
    >>> Moments()(np.array([[0, 255]], np.uint8))
    array([127.5, 127.5,   0.2,   0. ,   0.5,   1. ])
    """

    levels: int = 256

    needs_range = True

    @override
    def check_parameters(self) -> None:
        check_integer("levels", self.levels, 2, 65536)

    @override
    def feature_names(self) -> Sequence[str]:
        return FEATURES

    @override
    def describe_many(self, images: Sequence[GreyImage]) -> Floats:
        return self._describe_packed(pack_images(images, int(self.levels)), images[0].n_jobs)

    @override
    def describe_windows(
        self, image: GreyImage, window: tuple[int, int], step: tuple[int, int], out: Array
    ) -> None:
        levels, grid = int(self.levels), SlidingGrid(*window, *step)
        cubes_fit_int64 = grid.area * levels**3 < 2**63
        packed_cost = 50 + 0.4 * grid.area + 1.5 * levels  # Nanoseconds per window.
        if cubes_fit_int64 and grid.estimate_nanoseconds(1, 3) < packed_cost:
            _slide_windows(image, levels, grid, out)
        else:
            describe_packed_windows(self._describe_packed, image, levels, window, step, out)

    @override
    def create_window_pooler(self) -> WindowPooler | None:
        return _HistogramPooler(int(self.levels)) if self.levels <= _MAX_POOLED_LEVELS else None

    def _describe_packed(self, packed: PackedImages, n_jobs: int | None = 1) -> Floats:
        rows = np.empty((len(packed.shapes), len(FEATURES)))
        _describe_histograms(compute_histograms(packed, int(self.levels), n_jobs), rows)
        return rows


class _HistogramPooler(WindowPooler):
    needs_fill = False

    def __init__(self, levels: int) -> None:
        self._levels, self.tile_values = levels, _MAX_POOLED_COUNTS * len(FEATURES) // levels

    @override
    def pool_tile(self, image: GreyImage, windows: Windows, statistics: Any, out: Array) -> None:
        counts = np.empty((*out.shape[:2], pad_to_lanes(self._levels)), np.float32)
        windows.count_codes(image.quantised(self._levels), image.mask, counts, total=0)
        rows = np.zeros((*out.shape[:2], len(FEATURES)))
        ramp = np.arange(counts.shape[2], dtype=np.float32)
        _describe_counts(
            counts.reshape(-1, len(ramp)), ramp, self._levels, rows.reshape(-1, len(FEATURES))
        )
        out[:] = rows


@inline
def _compute_features(
    levels: int,
    total: int,
    pivot: int,
    powers: tuple[float, float, float],
    squares: float,
    bits: float,
) -> tuple[float, ...]:
    """Compute the `FEATURES` from sums that can be updated as pixels enter and leave a window.

    `powers` are the sums of the first three powers of `level - pivot` over the `total` pixels.
    Any pivot is valid, and one near the mean avoids cancellation. `squares` is the sum of
    `count**2` over the bins, and `bits` is their `compute_total_bits`.
    """
    shift, second, third = powers[0] / total, powers[1] / total, powers[2] / total
    variance = max(second - shift * shift, 0.0)
    scale = float(levels - 1) ** 2
    return (
        pivot + shift,
        math.sqrt(variance),
        variance / (scale + variance),
        (third - 3 * shift * variance - shift**3) / scale,
        squares / float(total) ** 2,
        bits / total,
    )


@kernel
def _describe_histograms(counts: Integers, rows: Floats) -> None:
    levels = counts.shape[1]
    for index in range(len(counts)):
        total = first_moment = 0
        for level in range(levels):
            total += counts[index, level]
            first_moment += counts[index, level] * level
        if not total:
            rows[index] = np.nan
            continue
        pivot = round(first_moment / total)
        first = second = third = squares = xlogx = 0.0
        for level in range(levels):
            count, distance = float(counts[index, level]), float(level - pivot)
            first += count * distance
            second += count * distance**2
            third += count * distance**3
            squares += count**2
            xlogx += compute_xlogx(counts[index, level])
        powers, bits = (first, second, third), compute_total_bits(total, xlogx)
        features = _compute_features(levels, total, pivot, powers, squares, bits)
        for feature in range(len(features)):
            rows[index, feature] = features[feature]


@kernel
def _describe_counts(counts: Array, ramp: Array, levels: int, rows: Floats) -> None:
    """As `_describe_histograms`, with the accuracy of float32. `ramp` has each bin's level."""
    for index in range(len(counts)):
        totals = moments = simd.broadcast_like(ramp, 0.0)
        for i in range(0, len(ramp), LANES):
            count = load(counts, index * len(ramp) + i)
            totals, moments = totals + count, moments + count * load(ramp, i)
        total = reduce_sum(totals)
        if not total > 0:  # The counts of an empty window are NaN.
            continue
        pivot = int(reduce_sum(moments) / total + 0.5)
        first = second = third = simd.broadcast_like(rows, 0.0)
        squares = logs = simd.broadcast_like(ramp, 0.0)
        for i in range(0, len(ramp), LANES):
            count = load(counts, index * len(ramp) + i)
            squares, logs = squares + count * count, logs + count * simd.log(count / total)
            distance = simd.to_float64(load(ramp, i) - pivot)
            term = simd.to_float64(count) * distance
            first, second = first + term, second + term * distance
            third = third + term * distance * distance
        powers = reduce_sum(first), reduce_sum(second), reduce_sum(third)
        bits = abs(reduce_sum(logs)) / math.log(2)
        features = _compute_features(levels, int(total), pivot, powers, reduce_sum(squares), bits)
        for feature in range(len(features)):
            rows[index, feature] = features[feature]


def _slide_windows(image: GreyImage, levels: int, grid: SlidingGrid, out: Array) -> None:
    histogram, block_grid = SlidingHistogram(grid.area), grid.get_block_grid()
    ones, *powers = (sliding.build_key_table(np.arange(levels) ** power) for power in range(4))
    for keys, block_out in sliding.iter_blocks(image, levels, grid, out):
        shape = block_grid.count_windows(keys)
        valid_counts = grid.area if image.mask is None else sum_windows(keys, ones, block_grid)
        totals = np.full(shape, valid_counts)
        sums = [sum_windows(keys, table, block_grid) for table in powers]
        sums += [*histogram.compute_sums(keys, levels, block_grid, valid_counts, with_squares=True)]
        planes = np.empty((len(FEATURES), *shape))
        flat = tuple(plane.reshape(-1) for plane in (totals, *sums))
        _describe_sums(levels, histogram.unit, flat, planes.reshape(len(FEATURES), -1))
        if image.mask is not None:
            planes[:, totals == 0] = np.nan
        sliding.write_features(planes, 1, block_out)


@kernel
def _describe_sums(levels: int, unit: float, sums: tuple[Integers, ...], planes: Floats) -> None:
    totals, firsts, seconds, thirds, bits, squares = sums
    for i in range(len(totals)):
        total = max(totals[i], 1)
        # Shifting the powers to the pivot in integer arithmetic is exact.
        pivot = int(firsts[i] / total + 0.5)
        first = firsts[i] - pivot * total
        mixed = seconds[i] - pivot * firsts[i]
        second = mixed - pivot * first
        third = thirds[i] - pivot * seconds[i] - pivot * mixed - pivot * second
        powers, total_bits = (float(first), float(second), float(third)), bits[i] * unit
        features = _compute_features(levels, total, pivot, powers, float(squares[i]), total_bits)
        for feature in range(len(features)):
            planes[feature, i] = features[feature]
