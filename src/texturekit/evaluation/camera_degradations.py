"""Rotation, rescaling and JPEG compression: what another camera setup does to an image."""

import functools
import io
import math
from dataclasses import dataclass
from typing import override

import numpy as np
from PIL import Image

from texturekit._image.fill import fill_outside
from texturekit._image.grey import GreyImage
from texturekit._runtime.memory import check_memory_available
from texturekit._runtime.typing import Array, Floats, Mask, ValueRange
from texturekit._runtime.validation import check_integer, check_number
from texturekit.datasets.lazy_images import resize_pixels
from texturekit.evaluation.degradations import Degradation

# Bilinear interpolation blurs so much that its effect would be taken for that of the angle.
_SPLINE_ORDER = 5
_MAX_JPEG_SIZE = 65_500
_MAX_FACTOR = 16
# The resampled planes, their stack, and the float64 copy that is rounded.
_RESCALING_BYTES_PER_VALUE = 32


@dataclass(frozen=True, kw_only=True)
class Rotation(Degradation):
    """Anticlockwise rotation by an angle in degrees, cropped so that no corner is filled.

    A multiple of 90 degrees is exact and keeps every pixel. Another angle is interpolated by a
    quintic spline, and gives the largest central square that lies within the image. A masked image
    keeps its whole object, and the corners are masked.

    Examples
    --------
    >>> Rotation(angle=45)(np.zeros((128, 128), np.uint8)).shape
    (90, 90)
    """

    angle: float = 30
    name = "rotation"
    needs_range = False
    changes_shape = True

    def __post_init__(self) -> None:
        check_number("angle", self.angle, -360, 360)

    @override
    def apply(
        self, values: Floats, inside: Mask, value_range: ValueRange, random: np.random.Generator
    ) -> Floats:
        values[~inside] = np.nan
        if self.angle % 90 == 0:
            return np.rot90(values, int(self.angle // 90))
        from scipy.ndimage import affine_transform

        cos, sin = math.cos(math.radians(self.angle)), math.sin(math.radians(self.angle))
        extent = abs(cos) + abs(sin)  # The width of a rotated unit square.
        if not inside.all():
            values = _center_object(values, inside, extent**2)
        size = int((min(values.shape[:2]) - 1) / extent) + 1
        matrix = np.array([[cos, sin], [-sin, cos]])
        offset = (np.subtract(values.shape[:2], 1) - matrix @ (size - 1, size - 1)) / 2
        resample = functools.partial(
            affine_transform, matrix=matrix, offset=offset, output_shape=(size, size), mode="mirror"
        )
        planes = []
        for plane in np.moveaxis(np.atleast_3d(values), 2, 0):
            is_valid = ~np.isnan(plane)
            planes.append(resample(_fill_plane(plane, is_valid), order=_SPLINE_ORDER))
            if not is_valid.all():
                planes[-1][np.isnan(resample(plane, order=1))] = np.nan
        return np.dstack(planes).reshape(size, size, *values.shape[2:])


@dataclass(frozen=True, kw_only=True)
class Rescaling(Degradation):
    """Height and width multiplied by a factor, with an antialiased bicubic filter.

    Nothing is padded or cropped. A pixel that depends on a masked one is masked.

    Examples
    --------
    >>> Rescaling(factor=0.5)(np.zeros((128, 64), np.uint8)).shape
    (64, 32)
    """

    factor: float = 0.5
    name = "rescale"
    needs_range = False
    changes_shape = True

    def __post_init__(self) -> None:
        check_number("factor", self.factor, 1 / _MAX_FACTOR, _MAX_FACTOR)

    @override
    def apply(
        self, values: Floats, inside: Mask, value_range: ValueRange, random: np.random.Generator
    ) -> Floats:
        values[~inside] = np.nan
        height, width = (max(1, round(length * self.factor)) for length in values.shape[:2])
        if (height, width) == values.shape[:2]:
            return values
        byte_count = int(_RESCALING_BYTES_PER_VALUE * values.size * self.factor**2)
        task = f"rescaling an image to {height:,} x {width:,} pixels"
        check_memory_available(byte_count, task, "use a smaller factor")
        return resize_pixels(values, height, width)


@dataclass(frozen=True, kw_only=True)
class JPEGCompression(Degradation):
    """JPEG compression at a quality from 1 to 100.

    The value range is mapped to 8 bits and back. Of three or four channels, the first three are
    RGB, with 4:2:0 chroma. Any other channel is compressed as a grey image. Masked pixels are
    first filled from valid ones, so that they cause no ringing.
    """

    quality: int = 50
    name = "jpeg"

    def __post_init__(self) -> None:
        check_integer("quality", self.quality, 1, 100)

    @override
    def apply(
        self, values: Floats, inside: Mask, value_range: ValueRange, random: np.random.Generator
    ) -> Floats:
        if max(values.shape[:2]) > _MAX_JPEG_SIZE:
            raise ValueError(
                f"JPEG allows {_MAX_JPEG_SIZE:,} pixels on each axis, got shape {values.shape}"
            )
        low, high = value_range
        step = (high - low) / 255 or 1.0
        values[~inside] = low
        levels = np.atleast_3d(np.rint((values - low) / step).clip(0, 255).astype(np.uint8))
        channel_count = levels.shape[2]
        for channel, mask in enumerate(np.moveaxis(np.atleast_3d(inside), 2, 0)):
            levels[..., channel] = _fill_plane(levels[..., channel], mask)
        components: list[int | slice] = [*range(channel_count)]
        if channel_count in (3, 4):
            # Quantization would shift a constant fourth channel, which is opaque alpha.
            components = (
                [slice(3), 3] if channel_count == 4 and np.ptp(levels[..., 3]) else [slice(3)]
            )
        for component in components:
            levels[..., component] = self._compress_levels(levels[..., component])
        return low + step * levels.reshape(values.shape)

    def _compress_levels(self, levels: Array) -> Array:
        file = io.BytesIO()
        Image.fromarray(levels).save(file, "JPEG", quality=int(self.quality))
        with Image.open(file) as image:
            return np.asarray(image)


def _fill_plane(plane: Array, mask: Mask) -> Array:
    return fill_outside(GreyImage(plane, mask)) if mask.any() and not mask.all() else plane


def _center_object(values: Floats, inside: Mask, scale: float) -> Floats:
    """Return the valid pixels' bounding box in a square of NaN that is `scale` times as large."""
    valid_mask = np.atleast_3d(inside).any(axis=2)
    rows, columns = (np.flatnonzero(valid_mask.any(axis=axis)) for axis in (1, 0))
    box = values[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    size = math.ceil(scale * max(box.shape[:2])) + 4
    margins = [((size - length) // 2, (size - length + 1) // 2) for length in box.shape[:2]]
    return np.pad(box, margins + [(0, 0)] * (box.ndim - 2), constant_values=np.nan)
