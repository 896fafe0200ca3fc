"""The planes of the colour spaces, and their formulas. Colours are `(..., 3)` RGB."""

from enum import StrEnum, auto

import numpy as np

from texturekit._image.quantization import widen_float16
from texturekit._io.decoded import FileMetadata
from texturekit._runtime.jit import as_readonly, kernel
from texturekit._runtime.typing import Array, Floats, ValueRange


class ColorPlane(StrEnum):
    """One plane of a colour space. Its value is the prefix of its feature names."""

    LUMA = auto()
    RED_GREEN = auto()
    YELLOW_BLUE = auto()
    RED = auto()
    GREEN = auto()
    BLUE = auto()
    LAB_L = auto()
    LAB_A = auto()
    LAB_B = auto()
    RGB = auto()
    """All three colours: see `pack_colors`."""


type Channel = int | ColorPlane | None
"""An index into the last axis, a plane of a colour space, or None for grey."""

COLOR_SPACES = {
    "opponent": (ColorPlane.LUMA, ColorPlane.RED_GREEN, ColorPlane.YELLOW_BLUE),
    "rgb": (ColorPlane.RED, ColorPlane.GREEN, ColorPlane.BLUE),
    "lab": (ColorPlane.LAB_L, ColorPlane.LAB_A, ColorPlane.LAB_B),
}
DIFFERENCES = COLOR_SPACES["opponent"][1:]
PLAIN_CHANNELS = {ColorPlane.LUMA: None, ColorPlane.RED: 0, ColorPlane.GREEN: 1, ColorPlane.BLUE: 2}
"""The planes that `channels` can select too."""

# Linear sRGB to XYZ, relative to the white point D65.
_TO_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_TO_XYZ /= _TO_XYZ.sum(axis=1, keepdims=True)
_PACKED_BITS = 21
_PACKED_WHITE = 2**_PACKED_BITS // 255 * 255  # A multiple of 255, so 8-bit values stay exact.
_PACKED_SHIFTS = np.arange(3, dtype=np.uint64) * _PACKED_BITS
_FIXED_RANGES = {
    ColorPlane.LAB_L: (0.0, 100.0),
    ColorPlane.LAB_A: (-128.0, 128.0),
    ColorPlane.LAB_B: (-128.0, 128.0),
    ColorPlane.RGB: (0.0, 2.0 ** (3 * _PACKED_BITS)),
}


def check_colors(shape: tuple[int, ...], name: str, metadata: FileMetadata | None) -> None:
    """Reject an image that is neither grey nor RGB."""
    channel_count = shape[-1] if len(shape) == (4 if metadata and metadata.grid else 3) else 1
    if channel_count not in ((1,) if metadata and metadata.has_bands else (1, 3, 4)):
        raise ValueError(
            f"color_space needs a grey or RGB image, but {name} has {channel_count} channels that "
            f"are not colours (shape {shape}): choose from them with channels= instead"
        )


def get_plane_range(plane: ColorPlane, value_range: ValueRange) -> ValueRange:
    """Return a range that holds the plane of any colours within `value_range`."""
    width = value_range[1] - value_range[0]
    if plane in DIFFERENCES:
        return (-width / 2, width / 2) if plane is ColorPlane.RED_GREEN else (-width, width)
    return _FIXED_RANGES.get(plane, value_range)


def convert_colors(plane: ColorPlane, value_range: ValueRange, colors: Array) -> Array:
    """Return a plane that is not in `PLAIN_CHANNELS`, in its own units."""
    if plane in DIFFERENCES:
        return subtract_colors(plane, colors, np.float64) / 2
    if plane is ColorPlane.RGB:
        return pack_colors(_scale_colors(colors, value_range))
    if colors.dtype == np.uint8:
        return _compute_lab(
            plane, _decode_gamma(_scale_colors(np.arange(256), value_range))[colors]
        )
    return _compute_lab(plane, _decode_gamma(_scale_colors(colors, value_range)))


def subtract_colors(plane: ColorPlane, colors: Array, dtype: type[np.number]) -> Array:
    """Return twice a plane of `DIFFERENCES`, which is exact for integers that `dtype` holds."""
    samples, result = as_readonly(widen_float16(colors)), np.empty(colors.shape[:-1], dtype)
    _fill_differences(samples.reshape(-1), plane is ColorPlane.RED_GREEN, result.reshape(-1))
    return result


@kernel
def _fill_differences(samples: Array, is_red_green: bool, result: Array) -> None:
    convert = result.dtype.type
    for i in range(len(result)):
        red, green = convert(samples[np.uint64(3 * i)]), convert(samples[np.uint64(3 * i + 1)])
        blue = convert(samples[np.uint64(3 * i + 2)])
        result[i] = convert(red - green) if is_red_green else convert((red - blue) + (green - blue))


def pack_colors(colors: Floats) -> Array:
    """Return colours from 0 to 1 as one uint64 plane, to be cropped and filled like any other."""
    levels = np.rint(colors * _PACKED_WHITE).astype(np.uint64)
    return np.bitwise_or.reduce(levels << _PACKED_SHIFTS, axis=-1)


def unpack_colors(pixels: Array) -> Array:
    """The inverse of `pack_colors`, but with the colours on the first axis, as float32."""
    levels = pixels >> _PACKED_SHIFTS[:, None, None] & 2**_PACKED_BITS - 1
    return levels.astype(np.float32) / _PACKED_WHITE


def _scale_colors(colors: Array, value_range: ValueRange) -> Floats:
    low, high = value_range
    return np.clip(np.subtract(colors, low, dtype=np.float64) / (high - low), 0, 1)


def _decode_gamma(values: Floats) -> Floats:
    return np.where(values > 0.04045, ((values + 0.055) / 1.055) ** 2.4, values / 12.92)


def _compute_lab(plane: ColorPlane, linear: Floats) -> Floats:
    red, green, blue = np.moveaxis(linear, -1, 0)

    def compress_axis(axis: int) -> Floats:
        # Relative to green, a neutral colour has X = Y = Z, so its a* and b* are exactly 0.
        values = green + _TO_XYZ[axis, 0] * (red - green) + _TO_XYZ[axis, 2] * (blue - green)
        return np.where(values > (6 / 29) ** 3, np.cbrt(values), values * (841 / 108) + 4 / 29)

    if plane is ColorPlane.LAB_L:
        return np.clip(116 * compress_axis(1) - 16, 0, 100)
    if plane is ColorPlane.LAB_A:
        return 500 * (compress_axis(0) - compress_axis(1))
    return 200 * (compress_axis(1) - compress_axis(2))
