"""What the stored values of a mask or a label image mean."""

from typing import Any

import numpy as np

from texturekit._io.decoded import DecodedImage, FileMetadata
from texturekit._runtime.typing import Array, Mask


def convert_to_mask(decoded: DecodedImage, name: str) -> Mask:
    """Return where a mask is not zero, as `(H, W)`. `name` is the mask's, for errors."""
    pixels, metadata = decoded
    if metadata and metadata.is_cutout:
        return ~np.atleast_3d(np.ma.getmaskarray(pixels))[..., 0]
    values = np.ma.filled(pixels, 0)
    values = values[..., :3] if values.ndim == 3 else values
    threshold = values.max() / 2 if metadata and metadata.is_lossy else 0
    is_compared = threshold or values.dtype.kind == "f"  # NaN is outside.
    mask: Any = np.abs(values) > threshold if is_compared else values.astype(bool, copy=False)
    if mask.ndim == 2:
        return mask
    mask = mask.any(axis=2)
    is_ambiguous = metadata and mask.all() and _has_color(values)
    if is_ambiguous and np.ptp(values, axis=(0, 1)).max() > threshold / 4:
        raise ValueError(
            f"{name} has several colours and none is black, so it does not say which pixels to "
            'leave out: save it in black and white, as with cmap="gray" in Matplotlib'
        )
    return mask


def convert_to_labels(decoded: DecodedImage, name: str) -> Array:
    """Return the integers of a label image, with 0 for the background."""
    pixels, metadata = decoded
    if metadata and metadata.is_lossy:
        raise ValueError(f"{name} has lossy compression, which changes labels: save it as PNG")
    values = np.asarray(np.ma.filled(pixels, 0))
    if values.ndim == 3:
        if values.shape[2] not in (1, 3, 4) or _has_color(values):
            raise ValueError(f"{name} is in colour, but must hold one whole number for each pixel")
        values = values[..., 0]
    if metadata and metadata.is_cutout and not values.any():  # Black strokes on a clear layer.
        return convert_to_mask(decoded, name).astype(np.uint8)
    if values.dtype.kind == "f":
        values = np.where(np.isnan(values), 0, values)
        if np.any(values != np.floor(values)) or float(np.abs(values).max()) >= 2.0**63:
            raise ValueError(f"{name} must hold whole numbers")
        return values.astype(np.int64)
    dtype = np.dtype(np.uint8) if values.dtype.kind == "b" else values.dtype.newbyteorder("=")
    return values.astype(dtype, copy=False)


def check_alignment(
    decoded: DecodedImage, name: str, shape: tuple[int, ...], metadata: FileMetadata | None
) -> None:
    """Reject a mask or label image, in memory or not, that is not on the grid of its image."""
    if decoded.grid:
        raise ValueError(f"{name} is a volume, but the image is 2-D: wrap a 3-D array in tk.Volume")
    if decoded.pixels.ndim not in (2, 3) or decoded.pixels.shape[:2] != shape[:2]:
        raise ValueError(f"{name} has shape {decoded.pixels.shape}, but the image has {shape[:2]}")
    own, expected = (each and each.footprint for each in (decoded.metadata, metadata))
    if own and expected and not expected.is_aligned_with(own):
        raise ValueError(
            f"{name} covers {own.format_extent()}, but the image covers "
            f"{expected.format_extent()}: resample it to the grid of the image"
        )


def _has_color(values: Array) -> bool:
    return bool((values[..., 1:3] != values[..., :1]).any())
