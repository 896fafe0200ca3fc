"""The one rule for which pixels are valid: those that are neither masked nor NaN."""

import numpy as np

from texturekit._image.loader import LoadedImage
from texturekit._runtime.typing import Mask


def find_valid_samples(image: LoadedImage, *, exclude_infinite: bool = False) -> Mask | None:
    """Return where samples are valid, as `(H, W)` or the shape of the pixels. None means all."""
    pixels, mask = image.pixels, image.mask
    if pixels.dtype.kind != "f" or not (exclude_infinite or np.isnan(pixels.min())):
        return mask
    is_valid = np.isfinite(pixels) if exclude_infinite else ~np.isnan(pixels)
    # Transposed, a mask of (H, W) broadcasts over the channels.
    return is_valid if mask is None else (is_valid.T & mask.T).T


def find_valid_pixels(image: LoadedImage, *, exclude_infinite: bool = False) -> Mask | None:
    """Return where all channels are valid, as `(H, W)`. None means everywhere."""
    mask = find_valid_samples(image, exclude_infinite=exclude_infinite)
    mask = mask if mask is None or mask.ndim == 2 else np.logical_and.reduce(mask, axis=2)
    return None if mask is None or mask.all() else mask
