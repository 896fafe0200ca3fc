"""Conversion of any image to 8-bit grey or RGB, for display."""

import numpy as np
from PIL import Image

from texturekit._image.value_range import RangePolicy
from texturekit._runtime.typing import Array


def select_display_channels(pixels: Array) -> Array:
    """Return the RGB channels, or else the first channel."""
    pixels = np.atleast_3d(pixels)
    return pixels[..., :3] if pixels.shape[2] in (3, 4) else pixels[..., 0]


def make_preview(pixels: Array) -> Image.Image:
    """Return an 8-bit image, in which masked and NaN pixels are black.

    An image that is neither uint8 nor floats in [0, 1] is scaled from its minimum to its maximum.
    """
    pixels = select_display_channels(pixels)
    if pixels.dtype != np.uint8:
        values = np.ma.masked_invalid(pixels.astype(np.float64))
        extremes = (float(values.min()), float(values.max())) if values.count() else (0.0, 0.0)
        low, high = RangePolicy().find_range(pixels.dtype, extremes) or extremes
        pixels = np.rint((values - low) * (255 / (high - low or 1)))
    return Image.fromarray(np.ma.filled(pixels, 0).astype(np.uint8))
