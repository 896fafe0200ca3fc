"""From images to the stack of equal squares that a network trains on."""

import functools
from collections.abc import Sequence

import numpy as np
from PIL import Image

from texturekit._extraction.batch import process_items
from texturekit._extraction.context import ExtractionContext
from texturekit._image.fill import fill_outside
from texturekit._image.grey import GreyImage
from texturekit._image.loader import Item, load_image
from texturekit._image.preparation import prepare_plane
from texturekit._image.value_range import RangePolicy
from texturekit._runtime.typing import Array

INPUT_CHANNELS: dict[bool, tuple[int | None, ...]] = {False: (None,), True: (0, 1, 2)}
"""The channels that a network receives, by its `colour`. None is the grey image."""


def read_squares(items: Sequence[Item], size: int, is_rgb: bool, policy: RangePolicy) -> Array:
    """Return `(n, 1 or 3, size, size)` from 0 to 255, in float16, which is exact for 8 bits.

    Each image is cropped to its mask and filled outside it. Its central square is then resized.
    """
    squares = np.empty((len(items), len(INPUT_CHANNELS[is_rgb]), size, size), np.float16)
    read_square = functools.partial(_read_square, size, is_rgb)
    context = ExtractionContext(range_policy=policy)
    for index, planes in process_items(read_square, items, context):
        squares[index] = planes
    context.diagnostics.emit_warnings()
    return squares


def _read_square(
    size: int, is_rgb: bool, item: Item, index: int, context: ExtractionContext
) -> Array:
    image, planes = load_image(item, index), []
    is_grey_file = image.metadata is not None and image.pixels.shape[2:] in ((), (1,))
    if is_rgb and not is_grey_file and image.pixels.shape[2:] not in ((3,), (4,)):
        raise ValueError(f"colour=True, but {image.name} is not an RGB image")
    for channel in INPUT_CHANNELS[is_rgb]:
        plane = prepare_plane(image, channel, context.range_policy, context.diagnostics)
        if plane is None:
            raise ValueError(f"{image.name} has no valid pixels: all are masked or NaN")
        planes.append(_resize_central_square(plane, size))
    return np.array(planes, np.float16)


def _resize_central_square(plane: GreyImage, size: int) -> Array:
    filled = fill_outside(plane)
    crop_size = min(filled.shape)
    top, left = ((length - crop_size) // 2 for length in filled.shape)
    square = filled[top : top + crop_size, left : left + crop_size]
    pixels = GreyImage(square, value_range=plane.value_range).scaled().astype(np.float32)
    if crop_size == size:
        return pixels
    return np.asarray(Image.fromarray(pixels).resize((size, size), Image.Resampling.BILINEAR))
