"""The rounding tolerance of pixels, and the one quantisation formula."""

import functools
from typing import Any

import numpy as np

from texturekit._runtime.jit import as_readonly, kernel
from texturekit._runtime.typing import Array, ValueRange

UINT8_RANGE: ValueRange = (0.0, 255.0)
# Far above the error of a float64 interpolation, and far below the smallest nonzero difference
# between an 8-bit pixel and a sample, which is 4e-9 grey levels.
ARITHMETIC_TOLERANCE = 2.0**-45
# The classes of `classify_floats`. Zero and very large floats are whole with or without rounding.
AMBIGUOUS, WHOLE, FRACTIONAL = 0, 1, 2
_BAND_PIXELS = 2**16


@functools.cache
def get_rounding_tolerance(dtype: np.dtype[Any]) -> float:
    """Return the relative difference below which values computed from `dtype` are equal."""
    stored = 2 * float(np.finfo(dtype).eps) if dtype.kind == "f" else 0.0
    return max(stored, ARITHMETIC_TOLERANCE)


def has_only_whole_numbers(pixels: Array) -> bool:
    """Whether a float plane has a `WHOLE` value and no `FRACTIONAL` one."""
    if pixels.size and not float(pixels.item(pixels.size // 2)).is_integer():
        return False
    pixels = pixels.T if pixels.flags.f_contiguous else pixels
    height = max(_BAND_PIXELS * len(pixels) // max(pixels.size, 1), 1)
    max_class = AMBIGUOUS
    for top in range(0, len(pixels), height):
        max_class = max(max_class, classify_floats(pixels[top : top + height]).max())
        if max_class == FRACTIONAL:
            break
    return bool(max_class == WHOLE)


def classify_floats(pixels: Array) -> Array:
    """Return `AMBIGUOUS`, `WHOLE` or `FRACTIONAL` for each float."""
    values, classes = as_readonly(widen_float16(pixels)), np.empty(pixels.shape, np.uint8)
    _fill_classes(values.reshape(-1), _get_max_whole(values.dtype), classes.reshape(-1))
    return classes


@functools.cache
def _get_max_whole(dtype: np.dtype[Any]) -> Any:
    """Return the magnitude up to which `dtype` holds every integer, as a scalar of `dtype`."""
    return dtype.type(2 ** (np.finfo(dtype).nmant + 1))


@kernel
def _fill_classes(values: Array, max_whole: float, classes: Array) -> None:
    for i in range(len(values)):
        value = values[i]
        whole_class = WHOLE if (value != 0) & (abs(value) <= max_whole) else AMBIGUOUS
        classes[i] = whole_class if value == np.floor(value) else FRACTIONAL


def widen_float16(pixels: Array) -> Array:
    """Convert float16 to float32, and no other dtype. A lookup table is faster than a cast."""
    return _get_float16_table().take(pixels.view(np.uint16)) if pixels.dtype.char == "e" else pixels


@functools.cache
def _get_float16_table() -> Array:
    with np.errstate(invalid="ignore"):
        return np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)


def quantize_pixels(pixels: Array, value_range: ValueRange, levels: int) -> Array:
    """Split the range into `levels` equal bins: `floor(levels * (x - low) / (high - low))`.

    `high` falls in the last bin. The result is uint8, or uint16 for more than 256 levels.
    """
    if pixels.dtype == np.uint8 and value_range == UINT8_RANGE and 256 % levels == 0 and levels > 1:
        return pixels if levels == 256 else pixels // np.uint8(256 // levels)  # The same bins.
    low, high = value_range
    scale = levels / (high - low)
    source, is_float16 = as_readonly(widen_float16(pixels)), pixels.dtype == np.float16
    tolerance = 0.0 if is_float16 else get_rounding_tolerance(pixels.dtype)
    # Fractional bounds may themselves be rounded, so that a whole number falls just under an edge.
    has_exact_bounds = pixels.dtype.kind == "f" and (is_float16 or low % 1 == high % 1 == 0)
    # An integer is 1 / (high - low) levels or more under an edge, more than most tolerances.
    needs_check = is_float16 or tolerance * levels * max(abs(low), abs(high)) >= 1
    max_whole = float(_get_max_whole(source.dtype)) if has_exact_bounds and needs_check else 0.0
    result = np.empty(pixels.shape, np.uint8 if levels <= 256 else np.uint16)
    fill_levels(
        source.reshape(-1), low, scale, tolerance, max_whole, levels - 1.0, result.reshape(-1)
    )
    return result


@kernel
def fill_levels(
    values: Array,
    low: float,
    scale: float,
    tolerance: float,
    max_whole: float,
    max_level: float,
    result: Array,
) -> None:
    """Fill `result` with `floor((values - low) * scale)`, clipped to 0 and `max_level`."""
    exact_slope, rounded_slope = ARITHMETIC_TOLERANCE * scale / 4, tolerance * scale / 4
    for i in range(len(values)):
        value = np.float64(values[i])
        # A value that rounding left just under a bin's edge belongs on it. Integers are exact.
        error = exact_slope * abs(value - low)
        if isinstance(values[i], (np.float32, np.float64)):
            is_whole = max_whole > 0 and (value == np.floor(value)) & (abs(value) <= max_whole)
            error = error if is_whole else rounded_slope * (abs(value) + abs(low))
        level = (value - low) * scale + error
        result[i] = np.int32(min(max(level, 0.0), max_level))
