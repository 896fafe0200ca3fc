"""The prepared grey image that a descriptor receives."""

from dataclasses import dataclass, field

import numpy as np

from texturekit._image.quantization import (
    ARITHMETIC_TOLERANCE,
    UINT8_RANGE,
    get_rounding_tolerance,
    has_only_whole_numbers,
    quantize_pixels,
    widen_float16,
)
from texturekit._image.volume import Scan
from texturekit._runtime.typing import Array, Floats, Mask, ValueRange

# Below this size, the set-up of a NumPy reduction takes longer than `argmin` in total.
_MIN_REDUCTION_PIXELS = 2**13


@dataclass(slots=True)
class GreyImage:
    """One validated grey plane or volume, cropped to its mask's bounding box."""

    pixels: Array
    """Finite `(H, W)` or `(D, H, W)` values of any real dtype and layout. Masked pixels repeat a
    valid value. They may be the caller's array: never write to them."""
    mask: Mask | None = None
    """True for valid pixels, or None if all are valid."""
    value_range: ValueRange = UINT8_RANGE
    """Black and white, which no pixel exceeds. Set only for descriptors with `needs_range`."""
    n_jobs: int | None = 1
    """The number of threads for this one image."""
    origin: tuple[int, ...] = (0, 0)
    """The index of the first pixel in the uncropped image."""
    is_filled: bool = False
    """Whether the masked pixels already have the values that filters should read."""
    scan: Scan | None = field(default=None, repr=False)
    """The whole volume. None for an image."""
    _extremes: tuple[Array, ValueRange] | None = field(default=None, repr=False)
    _is_whole: tuple[Array, bool] | None = field(default=None, repr=False)

    @property
    def spacing(self) -> tuple[float, ...]:
        """The distance between voxels along each axis. It is 1 in an image."""
        grid = self.scan and self.scan.source.grid
        return grid.spacing if grid else (1.0,) * self.pixels.ndim

    @property
    def is_whole(self) -> bool:
        """Whether the pixels are integers, or floats that hold integers and so are exact."""
        if self.pixels.dtype.kind != "f":
            return True
        if self._is_whole is None or self._is_whole[0] is not self.pixels:
            self._is_whole = self.pixels, has_only_whole_numbers(self.pixels)
        return self._is_whole[1]

    @property
    def rounding(self) -> float:
        """The relative difference below which two values count as equal."""
        return ARITHMETIC_TOLERANCE if self.is_whole else get_rounding_tolerance(self.pixels.dtype)

    def inside(self, plane: Array | None = None) -> Array:
        """Return the values under the mask as a flat array: of the pixels, or of `plane`."""
        plane = self.pixels if plane is None else plane
        return plane.reshape(-1) if self.mask is None else plane[self.mask]

    def scaled(self) -> Floats:
        """Return the pixels as floats, with the value range scaled to 0 to 255."""
        low, high = self.value_range
        return np.subtract(self.pixels, low, dtype=np.float64) * (255 / (high - low))

    def quantised(self, levels: int = 256) -> Array:
        """Return integers from 0 to `levels - 1`, in equal bins over the value range."""
        return quantize_pixels(self.pixels, self.value_range, levels)

    def extremes(self) -> ValueRange:
        """Return the minimum and the maximum."""
        if self._extremes is None or self._extremes[0] is not self.pixels:
            self._extremes = self.pixels, find_extremes(self.pixels)
        return self._extremes[1]


def find_extremes(values: Array) -> ValueRange:
    """Return the minimum and the maximum. Both are NaN if any value is."""
    values = widen_float16(values)
    if values.size < _MIN_REDUCTION_PIXELS:
        return float(values.item(values.argmin())), float(values.item(values.argmax()))
    return float(values.min()), float(values.max())
