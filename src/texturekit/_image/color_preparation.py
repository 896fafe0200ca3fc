"""From a `LoadedImage` to the `GreyImage` of one plane of a colour space."""

import dataclasses
import functools
import math
from enum import IntEnum

import numpy as np

from texturekit._image import color_spaces
from texturekit._image.color_spaces import DIFFERENCES, PLAIN_CHANNELS, ColorPlane
from texturekit._image.grey import GreyImage, find_extremes
from texturekit._image.loader import LoadedImage
from texturekit._image.masks import crop_to_mask
from texturekit._image.preparation import prepare_plane
from texturekit._image.quantization import UINT8_RANGE
from texturekit._image.validity import find_valid_samples
from texturekit._image.value_range import RangePolicy
from texturekit._runtime.diagnostics import Diagnostics
from texturekit._runtime.typing import Array, Mask

# A larger float may be a no-data marker, whose offset would take the precision of the others.
_MAX_OFFSET_MAGNITUDE = 256
# Images with one offset have one value range, and so can share a batch.
_OFFSET_STEP = 16


class Encoding(IntEnum):
    """How a colour difference and its value range may be changed, to suit the kernels."""

    UNITS = 0
    """Not at all: it is float64."""
    DOUBLED = 1
    """Integers stay integers."""
    SHIFTED = 2
    """Doubled, and with an offset that depends on the image."""


def prepare_color_plane(
    image: LoadedImage,
    plane: ColorPlane,
    range_policy: RangePolicy | None,
    diagnostics: Diagnostics,
    crop: bool,
    encoding: Encoding,
) -> GreyImage | None:
    """As `prepare_plane`. The range of `range_policy` is that of red, green and blue."""
    color_spaces.check_colors(image.pixels.shape, image.name, image.metadata)
    axis_count = 3 if image.scan else 2
    if plane in PLAIN_CHANNELS:
        channel = PLAIN_CHANNELS[plane] if image.pixels.shape[axis_count:] > (1,) else None
        return prepare_plane(image, channel, range_policy, diagnostics, crop)
    colors, mask = _select_rgb(axis_count, image.pixels), None
    if (samples := find_valid_samples(_drop_alpha(image, axis_count))) is not None:
        mask = samples if samples.ndim == axis_count else _merge_channel_masks(samples)
        if not mask.any():
            return None
    value_range, magnitude = UINT8_RANGE, 0.0
    if colors.dtype != np.uint8 or (range_policy and range_policy.explicit_range):
        # An image of the two extremes has the value range, errors and warnings of the colours.
        extremes = find_extremes(colors if mask is None else colors[mask])
        proxy = LoadedImage(np.array([extremes]).astype(colors.dtype), None, image.name)
        if bounds := prepare_plane(proxy, None, range_policy, diagnostics):
            value_range, magnitude = bounds.value_range, max(map(abs, bounds.extremes()))
            colors = colors if bounds.extremes() == extremes else np.clip(colors, *value_range)

    convert = functools.partial(color_spaces.convert_colors, plane, value_range)
    is_doubled = plane in DIFFERENCES and encoding >= Encoding.DOUBLED
    with np.errstate(all="ignore"):  # Masked pixels may have any value.
        pixels = _subtract_colors(plane, colors) if is_doubled else convert(colors)
    scan = image.scan and image.scan._replace(convert=functools.partial(_convert_voxels, convert))
    if grey := crop_to_mask(LoadedImage(pixels, mask, image.name, None, scan), crop=crop):
        low, high = color_spaces.get_plane_range(plane, value_range)
        offset = (
            _shift_pixels(grey, magnitude) if is_doubled and encoding is Encoding.SHIFTED else 0
        )
        if range_policy is not None:
            grey.value_range = (1 + is_doubled) * low + offset, (1 + is_doubled) * high + offset
    return grey


def _select_rgb(axis_count: int, pixels: Array) -> Array:
    """Return a view with three colours on the last axis. Those of a grey image are equal."""
    shape = pixels.shape[:axis_count]
    if pixels.shape[axis_count:] > (1,):
        return pixels[..., :3]
    return np.broadcast_to(pixels.reshape(*shape, 1), (*shape, 3))


def _drop_alpha(image: LoadedImage, axis_count: int) -> LoadedImage:
    if image.pixels.shape[axis_count:] != (4,):
        return image
    mask = (
        image.mask if image.mask is None or image.mask.ndim == axis_count else image.mask[..., :3]
    )
    return dataclasses.replace(image, pixels=image.pixels[..., :3], mask=mask)


def _merge_channel_masks(mask: Mask) -> Mask:
    return functools.reduce(np.logical_and, np.moveaxis(mask, -1, 0))  # Faster than `all`.


def _convert_voxels(convert: functools.partial[Array], voxels: Array) -> Array:
    with np.errstate(all="ignore"):
        return convert(_select_rgb(3, voxels))


def _subtract_colors(plane: ColorPlane, colors: Array) -> Array:
    dtypes: dict[int, type[np.number]] = (
        {2: np.float32, 4: np.float32} if colors.dtype.kind == "f" else {1: np.int16, 2: np.int32}
    )
    return color_spaces.subtract_colors(plane, colors, dtypes.get(colors.itemsize, np.float64))


def _shift_pixels(image: GreyImage, magnitude: float) -> float:
    """Add an offset to a doubled difference of colours up to `magnitude`, and return it."""
    if image.pixels.dtype.kind == "f":
        if not 0 < magnitude <= _MAX_OFFSET_MAGNITUDE:
            return 0
        # Ties are relative to the pixels, but a difference has the rounding errors of the colours.
        offset = 3 * 2.0 ** math.ceil(math.log2(magnitude))
        image.pixels = image.pixels + offset
        return offset
    low, high = image.extremes()
    offset = -(int(low) // _OFFSET_STEP * _OFFSET_STEP)
    if high + offset > 255:
        return 0
    image.pixels = (image.pixels + offset).astype(np.uint8)  # The kernels are fastest on bytes.
    return offset
