"""Masking the pixels that would dominate a descriptor's image-wide means and tolerances.

The rules are stricter than those of a fitted value range, because they apply to every window: one
that holds a single pixel of a bright object must keep it. 8-bit values are never outliers.
"""

import dataclasses

import numpy as np

from texturekit._image.fill import fill_outside
from texturekit._image.grey import GreyImage, find_extremes
from texturekit._image.quantization import widen_float16
from texturekit._image.range_statistics import MIN_FLOAT_MARKER, has_block
from texturekit._runtime.typing import Array, ValueRange

_FLOAT32_MAX = float(np.finfo(np.float32).max)
_NO_DATA_VALUES = frozenset({-9999, -99999, -_FLOAT32_MAX, _FLOAT32_MAX})
# These also occur in clean data, as black and white, so they must be few and further away.
_SATURATED_VALUES = frozenset({-32768, -32767, 32767, 65535})
_MARKERS = _NO_DATA_VALUES | _SATURATED_VALUES
_SATURATED_GAP_FACTOR, _MAX_SATURATED_FRACTION = 8, 1 / 256
# No 16-bit data has a larger magnitude, or a larger ratio of a gap to the range of other values.
_MAX_16_BIT = 2**16
_SAMPLE_STEP = 32


def can_have_outliers(extremes: ValueRange) -> bool:
    """Whether an image with this minimum and maximum can have outliers."""
    low, high = extremes
    magnitude = max(-low, high)
    has_far_values = magnitude > _MAX_16_BIT and max(low, -high) < magnitude / 256
    return has_far_values or not _MARKERS.isdisjoint(extremes)


def mask_outliers(image: GreyImage) -> GreyImage:
    """Return `image` with its no-data markers and far outliers masked, or itself without any."""
    if image.pixels.itemsize == 1:
        return image
    low, high = bounds = find_inlier_range(image)
    if bounds == image.extremes():
        return image
    is_valid = (image.pixels >= np.float64(low)) & (image.pixels <= np.float64(high))
    pixels = fill_outside(GreyImage(image.pixels, is_valid))
    mask = is_valid if image.mask is None else is_valid & image.mask
    return dataclasses.replace(image, pixels=pixels, mask=mask)


def _has_wide_sample(image: GreyImage) -> bool:
    """Whether a few values span over half of a 16-bit range, which leaves no wider gap."""
    low, high = image.extremes()
    sample = image.pixels[::_SAMPLE_STEP, ::_SAMPLE_STEP].astype(np.float64)
    sample = sample[(sample[..., None] != list(_MARKERS)).all(axis=2)]
    return max(-low, high) <= _MAX_16_BIT and len(sample) > 0 and np.ptp(sample) > (high - low) / 2


def find_inlier_range(image: GreyImage) -> ValueRange:
    """Return the extremes without outliers, extended to the markers that lie near them."""
    if not can_have_outliers(image.extremes()) or _has_wide_sample(image):
        return image.extremes()
    values, extremes = widen_float16(image.inside()), image.extremes()
    markers, others = [], values
    for marker in _MARKERS:
        if extremes[0] <= marker <= extremes[1] and (count := np.count_nonzero(others == marker)):
            markers.append((marker, count))
            others = others[others != marker]
    if not len(others):
        return extremes
    low, high = _find_range_without_far_values(others)
    bounds, width = [low, high], high - low
    for marker, count in markers:
        gap = max(low - marker, marker - high)
        is_few = count <= _MAX_SATURATED_FRACTION * len(values)
        if marker in _NO_DATA_VALUES:
            is_outlier = gap > max(width, abs(marker) / 2)
        else:  # A block of them is a saturated object, and no hot pixel.
            is_outlier = bool(is_few and gap > _SATURATED_GAP_FACTOR * width > 0)
            is_outlier = is_outlier and not has_block(image.pixels == marker, image.mask)
        if not is_outlier:
            bounds.append(marker)
    return min(bounds), max(bounds)


def _find_range_without_far_values(values: Array) -> ValueRange:
    """Remove the largest magnitudes step by step, and return the range below the last wide gap."""
    bounds = low, high = find_extremes(values)
    min_count = len(values) / 2
    while (magnitude := max(-low, high)) > _MAX_16_BIT:
        is_small = (values < magnitude / 256) & (values > -magnitude / 256)
        # Only a value that no measurement reaches may cover most of an image.
        if np.count_nonzero(is_small) <= (0 if magnitude >= MIN_FLOAT_MARKER else min_count):
            break
        nearest = np.abs(values[~is_small], dtype=np.float64).min()
        low, high = find_extremes(values := values[is_small])
        if nearest - max(-low, high) > _MAX_16_BIT * (high - low) > 0:
            bounds = low, high
    return bounds
