"""What a single call would derive from a whole plane, collected tile by tile."""

import dataclasses
from typing import NamedTuple

import numpy as np

from texturekit._extraction.window_pooler import WindowPooler
from texturekit._image.fill import fill_outside
from texturekit._image.grey import GreyImage
from texturekit._image.masks import find_bounding_box
from texturekit._image.outliers import find_inlier_range
from texturekit._image.quantization import AMBIGUOUS, FRACTIONAL, WHOLE
from texturekit._image.volume_masks import subtract_origin
from texturekit._runtime.jit import as_readonly
from texturekit._runtime.typing import Box, ValueRange


class Frame(NamedTuple):
    """The bounding box of a plane's valid pixels, and the properties of their values."""

    box: Box
    extremes: ValueRange | None = None
    """Without outliers. None if the plane was not scanned."""
    float_class: int = AMBIGUOUS
    has_outliers: bool = False


def scan_frame(plane: GreyImage, masks_outliers: bool) -> Frame:
    """Return the frame of one tile, whose `origin` is its position in the image."""
    top, left, (height, width) = 0, 0, plane.pixels.shape
    if plane.mask is not None:
        top, left, height, width = find_bounding_box(as_readonly(plane.mask))
    top, left, extremes = top + plane.origin[0], left + plane.origin[1], plane.extremes()
    inliers = find_inlier_range(plane) if masks_outliers else extremes
    # A tile of zeros does not tell whether the image has whole numbers.
    float_class = WHOLE if plane.is_whole else FRACTIONAL if any(extremes) else AMBIGUOUS
    box = slice(top, top + height), slice(left, left + width)
    return Frame(box, inliers, float_class, inliers != extremes)


def merge_frames(
    frames: list[Frame], masks_outliers: bool, min_shape: tuple[int, ...], image_box: Box
) -> Frame:
    """Return the frame of the image, enlarged to `min_shape`."""
    box = []
    for axis, (min_size, image) in enumerate(zip(min_shape, image_box, strict=True)):
        start = min(min(frame.box[axis].start for frame in frames), image.stop - min_size)
        stop = max(frame.box[axis].stop for frame in frames)
        box.append(slice(start, max(stop, start + min_size)))
    values = GreyImage(np.array([frame.extremes for frame in frames]))
    # A tile may have nothing but a no-data marker.
    inliers = find_inlier_range(values) if masks_outliers and len(frames) > 1 else values.extremes()
    has_outliers = inliers != values.extremes() or any(frame.has_outliers for frame in frames)
    float_class = max(frame.float_class for frame in frames)
    return Frame((box[0], box[1]), inliers, float_class, has_outliers)


def expand_box(box: Box, radius: int, limits: Box, alignment: int = 1) -> Box:
    """Return `box` and `radius` pixels around it within `limits`, and aligned with their start."""
    rows, columns = (
        slice(
            limit.start + max(each.start - radius - limit.start, 0) // alignment * alignment,
            min(each.stop + radius, limit.stop),
        )
        for each, limit in zip(box, limits, strict=True)
    )
    return rows, columns


def crop_tile(
    plane: GreyImage, frame: Frame, pooler: WindowPooler, core: Box, halo: int
) -> GreyImage | None:
    """Return `core` with its halo in `frame`, for `pooler`; None if `core` has no valid pixel.

    The result does not depend on how far `plane` extends beyond `get_read_radius`.
    """
    core = expand_box(core, 0, frame.box)
    if any(each.start >= each.stop for each in core):
        return None
    box = expand_box(core, halo, frame.box, pooler.alignment)
    has_mask = plane.mask is not None or frame.has_outliers
    outer = expand_box(box, 2 * halo * (has_mask and pooler.needs_fill), frame.box)
    index, origin = subtract_origin(outer, plane.origin), (outer[0].start, outer[1].start)
    pixels, mask = plane.pixels[index], None if plane.mask is None else plane.mask[index]
    if frame.has_outliers and frame.extremes:
        low, high = map(np.float64, frame.extremes)
        mask = (pixels >= low) & (pixels <= high) & (True if mask is None else mask)
    if mask is not None and not mask[subtract_origin(core, origin)].any():
        return None
    index = subtract_origin(box, origin)
    if mask is None or mask[index].all():
        mask = None
    else:
        if pooler.needs_fill or frame.has_outliers:
            pixels = fill_outside(GreyImage(pixels, mask))
        mask = as_readonly(mask[index])
    origin = box[0].start, box[1].start
    tile = dataclasses.replace(plane, pixels=pixels[index], mask=mask, origin=origin)
    tile.is_filled = pooler.needs_fill
    if frame.extremes:  # Scales and tolerances are those of the whole image.
        tile._extremes = tile.pixels, frame.extremes
        tile._is_whole = tile.pixels, frame.float_class == WHOLE
    return tile


def get_read_radius(pooler: WindowPooler, halo: int) -> int:
    """Return the distance from a core at which `crop_tile` reads pixels.

    The valid pixel that fills one within `halo` of a valid pixel is within `2 * halo` of it.
    """
    return halo * (3 if pooler.needs_fill else 1) + pooler.alignment - 1
