"""Cropping a plane to its valid pixels, and restoring the frame of a result."""

from typing import Any

import numpy as np

from texturekit._image.grey import GreyImage
from texturekit._image.loader import LoadedImage
from texturekit._image.validity import find_valid_samples
from texturekit._image.volume_masks import find_nonzero_box
from texturekit._runtime.jit import as_readonly, as_unsigned, kernel, leaf
from texturekit._runtime.typing import Array, Mask

MAX_MAGNITUDE = 1e290
"""Up to this magnitude, a sum over every sample of every pixel cannot overflow."""


def crop_to_mask(plane: LoadedImage, *, crop: bool = True) -> GreyImage | None:
    """Crop a grey image or volume to its valid pixels. Return None if it has none.

    Without `crop` the image keeps its frame, for objects or windows to be cropped from it.
    """
    image = GreyImage(plane.pixels)
    if plane.scan is not None:
        image.scan, image.origin = plane.scan, plane.scan.offset
    if plane.mask is not None and not _apply_mask(image, plane.mask, crop):
        return None
    # The extremes reveal NaN, and the value range reuses them.
    if image.pixels.dtype.kind == "f" and not _is_bounded(image):
        mask = find_valid_samples(LoadedImage(image.pixels, image.mask, plane.name))
        if mask is not None and not _apply_mask(image, mask, crop):
            return None
        if not _is_bounded(image):
            raise ValueError(
                f"{plane.name} holds values that are infinite or beyond ±{MAX_MAGNITUDE:g}; "
                "mask them or set them to NaN"
            )
    return image


def restore_frame(
    planes: Array, grey: GreyImage, image: LoadedImage, valid: Mask | None = None, margin: int = 0
) -> np.ma.MaskedArray[Any, Any]:
    """Copy planes computed from the cropped `grey` to their position in the uncropped `image`.

    `planes` lack `margin` pixels at each edge of `grey`. The result has the shape
    `(planes, H, W)`, and is masked beyond them and where `valid` is False. With no margin,
    `valid` defaults to the mask of `grey`.
    """
    valid = grey.mask if valid is None and not margin else valid
    top, left = grey.origin[0] + margin, grey.origin[1] + margin
    box = np.s_[:, top : top + planes.shape[1], left : left + planes.shape[2]]
    shape = len(planes), *image.pixels.shape[:2]
    values, invalid = np.zeros(shape, planes.dtype), np.ones(shape, bool)
    np.copyto(values[box], planes, where=True if valid is None else valid)
    invalid[box] = False if valid is None else ~valid
    return np.ma.MaskedArray(values, invalid)


@kernel
def find_bounding_box(mask: Mask) -> tuple[int, int, int, int]:
    """Return the top, left, height and width of the true pixels. The height is 0 if none is."""
    height, width = mask.shape
    top, bottom, left, right = height, 0, width, 0
    for y in range(height):
        row, has_valid = mask[y], False
        for x in range(width):
            has_valid |= row[x]
        if has_valid:
            top, bottom = min(top, y), y + 1
            for x in range(left):
                if row[x]:
                    left = x
                    break
            for x in range(width, right, -1):
                if row[x - 1]:
                    right = x
                    break
    return top, left, max(bottom - top, 0), right - left


@kernel
def copy_masked_box(source: Array, top: int, left: int, mask: Mask, out: Array) -> bool:
    """Copy a box, with its first valid value for masked pixels. Return whether all are valid."""
    first, width = 0, mask.shape[1]
    while not mask.flat[first]:
        first += 1
    fill_value = source[top + first // width, left + first % width]
    return fill_masked_box(source, top, left, mask, fill_value, out)


@leaf
def fill_masked_box(
    source: Array, top: int, left: int, mask: Mask, fill_value: int, out: Array
) -> bool:
    """Copy a box, with `fill_value` for masked pixels. Return whether all are valid."""
    (height, width), is_full = mask.shape, True
    for y in range(height):
        row = source[top + y, left : left + width]
        for x in range(width):
            value = row[x]
            out[y, x] = value if mask[y, x] else fill_value
            is_full &= mask[y, x]
    return is_full


def _apply_mask(image: GreyImage, mask: Mask, crop: bool) -> bool:
    """Crop `image` to `mask` and overwrite the masked pixels. Return whether any is valid."""
    if mask.ndim == 3:
        return _apply_volume_mask(image, mask, crop)
    mask = as_readonly(mask)
    top, left, height, width = find_bounding_box(mask)
    if not height:
        return False
    if crop and mask.shape != (height, width):
        box = np.s_[top : top + height, left : left + width]
        image.pixels, mask = image.pixels[box], as_readonly(mask[box])
        image.origin = (image.origin[0] + top, image.origin[1] + left)
    source = as_readonly(as_unsigned(image.pixels))
    image.pixels = np.empty(mask.shape, image.pixels.dtype)
    image.mask = None if copy_masked_box(source, 0, 0, mask, as_unsigned(image.pixels)) else mask
    return True


def _apply_volume_mask(image: GreyImage, mask: Mask, crop: bool) -> bool:
    if mask.all():
        return True
    if (box := find_nonzero_box(mask)) is None:
        return False
    if crop:
        image.pixels, mask = image.pixels[box], mask[box]
        image.origin = tuple(at + axis.start for at, axis in zip(image.origin, box, strict=True))
    mask, width = as_readonly(mask), mask.shape[2]
    rows = GreyImage(image.pixels.reshape(-1, width))
    _apply_mask(rows, mask.reshape(-1, width), crop=False)
    image.pixels, image.mask = rows.pixels.reshape(mask.shape), None if rows.mask is None else mask
    return True


def _is_bounded(image: GreyImage) -> bool:
    low, high = image.extremes()
    return -MAX_MAGNITUDE <= low <= high <= MAX_MAGNITUDE
