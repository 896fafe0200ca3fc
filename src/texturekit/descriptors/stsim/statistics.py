"""The statistics of a steerable pyramid's bands."""

import math

import numpy as np

from texturekit._image.fill import fill_outside
from texturekit._image.grey import GreyImage
from texturekit._image.quantization import widen_float16
from texturekit._kernels.simd import LANES, pad_to_lanes
from texturekit._runtime.jit import as_readonly, kernel, sum_kernel
from texturekit._runtime.typing import Array, Floats, Mask
from texturekit.descriptors.stsim import band_sums
from texturekit.descriptors.stsim.band_sums import BAND_PAIRS, FIRST_BANDS, SECOND_BANDS
from texturekit.descriptors.stsim.pyramid import BANDS, plan_axis

_BAND_STATISTICS = "mean", "variance", "horizontal", "vertical"
FEATURE_NAMES = (
    *(f"{band}_{name}" for name in _BAND_STATISTICS for band in BANDS),
    *(f"{first}_with_{second}" for first, second in BAND_PAIRS),
)
FEATURE_COUNT = len(FEATURE_NAMES)
STATISTIC_COUNT = FEATURE_COUNT + 2 * len(BANDS)
# The variance that float32 rounding can leave in a band, as a fraction of the image's variance.
_RELATIVE_NOISE = 1e-11


def compute_pyramid_statistics(image: GreyImage) -> Floats:
    """Return the features of `STSIM`, followed by the imaginary parts of the autocorrelations."""
    pixels, mask = widen_float16(fill_outside(image)), image.mask
    y_axis, x_axis = map(plan_axis, pixels.shape)
    # Every band takes a whole pass along y, and only part of one along x.
    is_transposed = x_axis.plans[0].cost < 0.9 * y_axis.plans[0].cost
    if is_transposed:
        pixels, mask, y_axis, x_axis = pixels.T, mask if mask is None else mask.T, x_axis, y_axis
    counts = _count_pixels_and_pairs(mask, *pixels.shape)
    if not all(counts):
        return np.full(STATISTIC_COUNT, np.nan)
    (low, high), buffer = image.value_range, band_sums.allocate_buffer(*pixels.shape)
    valid = as_readonly(np.ones((1, x_axis.length), bool) if mask is None else mask)
    scale = 255 / (high - low)
    mean, std = _standardize_pixels(as_readonly(pixels), valid, counts[0], low, scale, buffer)
    masks = _build_strip_masks(valid)
    sums, products = band_sums.sum_bands(buffer, y_axis, x_axis, is_transposed, masks, counts[0])
    statistics, noise = np.zeros(STATISTIC_COUNT), image.rounding * mean / std
    _fill_statistics(
        sums, products, counts, is_transposed, _RELATIVE_NOISE + noise**2, std, statistics
    )
    statistics[len(BANDS) - 1] = abs(mean)
    return statistics


@kernel
def _fill_statistics(
    sums: Floats,
    products: Floats,
    counts: tuple[int, ...],
    is_transposed: bool,
    noise: float,
    std: float,
    out: Floats,
) -> None:
    """Fill `out`, which stays zero for bands of pure rounding noise."""
    band_count, pixel_count = len(sums), counts[0]
    for band in range(band_count):
        variance = sums[band, band_sums.ENERGY] / pixel_count
        if variance > noise:
            out[band] = sums[band, band_sums.MAGNITUDE] / pixel_count * std
            out[band_count + band] = variance * std * std
            for lag in range(2):
                index, divisor = (
                    (lag ^ is_transposed) * band_count + band,
                    counts[1 + lag] * variance,
                )
                out[2 * band_count + index] = sums[band, band_sums.LAG_REAL + lag] / divisor
                out[FEATURE_COUNT + index] = sums[band, band_sums.LAG_IMAGINARY + lag] / divisor
    for pair in range(len(FIRST_BANDS)):
        i, j = FIRST_BANDS[pair], SECOND_BANDS[pair]
        if min(products[i, i], products[j, j]) > noise * pixel_count:
            out[4 * band_count + pair] = products[i, j] / math.sqrt(products[i, i] * products[j, j])


def _count_pixels_and_pairs(mask: Mask | None, height: int, width: int) -> tuple[int, ...]:
    """Count the valid pixels, and their horizontally and vertically adjacent pairs."""
    if mask is None:
        return height * width, height * (width - 1), (height - 1) * width
    masks = mask, mask[:, 1:] & mask[:, :-1], mask[1:] & mask[:-1]
    return tuple(int(np.count_nonzero(each)) for each in masks)


@kernel
def _build_strip_masks(mask: Mask) -> Array:
    """Return the `masks` of `sum_bands`."""
    height, width = mask.shape
    strip_count = pad_to_lanes(width) // LANES
    masks = np.zeros((strip_count + 1, height, LANES), np.uint8)
    for strip in range(strip_count + 1):
        for y in range(height):
            for lane in range(LANES):
                x = strip + lane * strip_count
                masks[strip, y, lane] = x < width and mask[y, x]
    return masks


@kernel
def _standardize_pixels(
    pixels: Array, mask: Mask, pixel_count: int, black: float, scale: float, out: Array
) -> tuple[float, float]:
    """Return the mean and std in grey levels. `mask` may be one row for all.

    `out` receives padded rows of `(levels - mean) / std`, so low contrast keeps float32 precision.
    They are divided by the number of pixels, which normalises the transforms.
    """
    height, width = pixels.shape
    origin, total, squares = np.float64(pixels[0, 0]), 0.0, 0.0
    levels, stride = np.empty(width), pad_to_lanes(width)
    # The passes find the mean, then the std, then write the result.
    mean, std = 0.0, 1.0
    for step in range(3):
        for y in range(height):
            for x in range(width):
                levels[x] = (pixels[y, x] - origin) * scale - mean
            if step < 2:
                row_total, row_squares = _sum_levels(levels, mask, y % len(mask))
                total, squares = total + row_total, squares + step * row_squares
            else:
                factor = 1 / (std * pixels.size)
                for x in range(width):
                    out[np.uint64(y * stride + x)] = levels[x] * factor
                for x in range(width, stride):
                    out[y * stride + x] = 0.0
        mean = total / pixel_count if step == 0 else mean
        std = math.sqrt(squares / pixels.size) if squares else 1.0
    return (origin - black) * scale + mean, std


@sum_kernel
def _sum_levels(levels: Floats, mask: Mask, y: int) -> tuple[float, float]:
    """Return the sum of the valid values, and the sum of all squares."""
    total = squares = 0.0
    for x in range(len(levels)):
        total, squares = total + levels[x] * mask[y, x], squares + levels[x] * levels[x]
    return total, squares
