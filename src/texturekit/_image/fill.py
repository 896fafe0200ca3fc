"""Filling masked pixels, so that filters near the mask's edge read only valid values."""

import dataclasses
import functools

import numpy as np

from texturekit._image.grey import GreyImage
from texturekit._runtime.jit import as_readonly, as_unsigned, kernel, leaf
from texturekit._runtime.typing import Array, Mask

_INFINITE_DISTANCE = 2**30


def fill_outside(image: GreyImage) -> Array:
    """Return the pixels in their dtype, with each masked one replaced by the nearest valid one.

    Distance is the Manhattan distance. In a tie the pixel's own row wins,
    then the rows above it, then those below, the nearest row first; within a row the left wins.
    Without a mask this returns `image.pixels` itself, so never write to the result.
    """
    if image.mask is None or image.is_filled:
        return image.pixels
    filled = np.array(image.pixels, order="C")
    _propagate_values(as_unsigned(filled), as_readonly(image.mask))
    return filled


def pad_object(image: GreyImage, padding: tuple[int, ...]) -> GreyImage:
    """Fill an object's box and mirror it outwards, as filters do. The padding is masked."""
    (height, width), (top, left) = image.pixels.shape, padding
    pixels = fill_outside(image)[_mirror_indices(height, top)][:, _mirror_indices(width, left)]
    mask = np.zeros(pixels.shape, bool)
    mask[top : top + height, left : left + width] = True if image.mask is None else image.mask
    origin = image.origin[0] - top, image.origin[1] - left
    return dataclasses.replace(image, pixels=pixels, mask=mask, origin=origin, is_filled=True)


@functools.lru_cache(1024)  # `np.pad` takes longer than describing a small object.
def _mirror_indices(length: int, padding: int) -> Array:
    return np.pad(np.arange(length), padding, "symmetric")


@kernel
def _propagate_values(values: Array, mask: Mask) -> None:
    distances = np.zeros(mask.shape, np.int32)
    for y in range(len(values)):
        _propagate_along_row(values[y], mask[y], distances[y])
        if y:
            _copy_nearer_values(values[y], distances[y], values[y - 1], distances[y - 1])
    for y in range(len(values) - 1, 0, -1):
        _copy_nearer_values(values[y - 1], distances[y - 1], values[y], distances[y])


@leaf
def _propagate_along_row(values: Array, mask: Mask, distances: Array) -> None:
    width = len(values)
    stop = 0
    while stop < width:
        start = _find_run_end(mask, stop, True)
        stop = _find_run_end(mask, start, False)
        if stop - start == width:
            distances[:] = _INFINITE_DISTANCE
            return
        middle = start if start == 0 else stop if stop == width else (start + stop + 1) // 2
        if middle > start:
            _fill_run(values[start:middle], distances[start:middle], values[start - 1], 1, 1)
        if middle < stop:
            _fill_run(values[middle:stop], distances[middle:stop], values[stop], stop - middle, -1)


@leaf
def _find_run_end(mask: Mask, start: int, value: bool) -> int:
    rest = mask[start:]
    for i in range(len(rest)):
        if rest[i] != value:
            return start + i
    return len(mask)


@leaf
def _fill_run(values: Array, distances: Array, value: int, first: int, step: int) -> None:
    for i in range(len(values)):
        values[i] = value
        distances[i] = first + step * i


@leaf
def _copy_nearer_values(
    values: Array, distances: Array, others: Array, other_distances: Array
) -> None:
    for x in range(len(values)):
        own, other, distance = values[x], others[x], np.int32(other_distances[x] + 1)
        values[x] = other if distance < distances[x] else own
        distances[x] = min(distance, distances[x])
