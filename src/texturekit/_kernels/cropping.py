"""Cropping of many small images from a prepared one, each as a masked call would prepare it."""

from collections.abc import Iterator

import numpy as np

from texturekit._image.grey import GreyImage
from texturekit._image.masks import fill_masked_box, find_bounding_box
from texturekit._runtime.jit import as_readonly, as_unsigned, inline, kernel
from texturekit._runtime.threads import split_range
from texturekit._runtime.typing import Array, Integers, Mask

_MAX_BATCH_IMAGES = 512
_TARGET_BATCH_PIXELS = 2**20


def group_boxes(boxes: Integers, max_count: int = _MAX_BATCH_IMAGES) -> Iterator[slice]:
    """Group consecutive boxes, each its starts and then its stops, into batches of bounded size."""
    for rows in split_range(len(boxes), min(max_count, _MAX_BATCH_IMAGES)):
        batch_indices = np.cumsum(_compute_areas(boxes[rows])) // _TARGET_BATCH_PIXELS
        starts = rows.start + np.flatnonzero(np.diff(batch_indices, prepend=-1))
        yield from map(slice, starts.tolist(), [*starts[1:].tolist(), rows.stop], strict=False)


def crop_windows(image: GreyImage, boxes: Integers) -> list[GreyImage | None]:
    """Return the valid pixels of each box, or None for a box without any."""
    pixels, value_range, scan = image.pixels, image.value_range, image.scan
    if image.mask is not None:
        labels = np.ones(len(boxes), np.uint8)
        windows = crop_objects(image, image.mask.view(np.uint8), labels, boxes)
    elif scan is None:
        windows = [
            GreyImage(pixels[top:bottom, left:right], None, value_range, 1, (top, left))
            for top, left, bottom, right in boxes.tolist()
        ]
    else:
        dz, dy, dx = image.origin
        windows = [
            GreyImage(
                pixels[z:back, y:bottom, x:right], None, value_range, 1, (z + dz, y + dy, x + dx)
            )
            for z, y, x, back, bottom, right in boxes.tolist()
        ]
    if scan is not None:  # Each window is a volume of its own.
        for window, box in zip(windows, (boxes + image.origin * 2).tolist(), strict=True):
            if window is not None:
                window.scan = scan._replace(frame=tuple(map(slice, box[:3], box[3:], strict=True)))
    return windows


def crop_objects(
    image: GreyImage, labels: Array, box_labels: Array, boxes: Integers
) -> list[GreyImage | None]:
    """Return the pixels labelled `box_labels[i]` in `boxes[i]`, or None where there are none.

    The pixels and `labels` must be contiguous, and no label may lie outside `image.mask`.
    """
    size, axis_count = _compute_areas(boxes).sum(), image.pixels.ndim
    pixels, masks = np.empty(size, image.pixels.dtype), np.empty(size, bool)
    source, labels, box_labels = (
        as_readonly(as_unsigned(array)) for array in (image.pixels, labels, box_labels)
    )
    if axis_count == 2:
        source, labels, boxes = source[None], labels[None], np.insert(boxes, [0, 2], [0, 1], axis=1)
    crops = np.zeros((len(boxes), 9), np.int64)
    _copy_objects(source, labels, box_labels, as_readonly(boxes), as_unsigned(pixels), masks, crops)
    masks, value_range, scan = as_readonly(masks), image.value_range, image.scan
    if scan is not None:
        crops[:, 3:6] += image.origin
    origins, shapes = (
        zip(*crops.T[stop - axis_count : stop].tolist(), strict=True) for stop in (6, 9)
    )
    return [
        GreyImage(
            pixels[start:stop].reshape(shape),
            None if is_full else masks[start:stop].reshape(shape),
            value_range,
            1,
            origin,
            False,
            scan,
        )
        if stop
        else None
        for start, stop, is_full, origin, shape in zip(
            *crops.T[:3].tolist(), origins, shapes, strict=True
        )
    ]


def _compute_areas(boxes: Integers) -> Integers:
    axis_count = boxes.shape[1] // 2
    return (boxes[:, axis_count:] - boxes[:, :axis_count]).prod(axis=1)


@kernel
def _copy_objects(
    source: Array,
    labels: Array,
    box_labels: Array,
    boxes: Integers,
    pixels: Array,
    masks: Mask,
    crops: Integers,
) -> None:
    """Fill a row of `crops` with the start and stop in `pixels`, is_full, origin and shape."""
    start = 0
    for index in range(len(boxes)):
        front, top, left, back, bottom, right = boxes[index]
        label, shape = box_labels[index], (back - front, bottom - top, right - left)
        mask = _build_mask(labels, label, (front, top, left), shape, masks[start:])
        dz, dy, dx, depth, height, width = _find_volume_box(mask)
        if depth <= 0:
            continue
        front, top, left, shape = front + dz, top + dy, left + dx, (depth, height, width)
        if mask.shape != shape:
            mask = _build_mask(labels, label, (front, top, left), shape, masks[start:])
        out, first, is_full = pixels[start : start + mask.size].reshape(shape), 0, True
        while not masks[start + first]:
            first += 1
        fill_value = source[front, top + first // width, left + first % width]
        for z in range(depth):
            is_full &= fill_masked_box(source[front + z], top, left, mask[z], fill_value, out[z])
        stop = start + mask.size
        crops[index] = start, stop, np.int64(is_full), front, top, left, depth, height, width
        start = stop


@inline
def _find_volume_box(mask: Mask) -> tuple[int, int, int, int, int, int]:
    """Return the origin and the shape of the true voxels. The depth is negative if none is."""
    (front, top, left), back, bottom, right = mask.shape, 0, 0, 0
    for z in range(len(mask)):
        y, x, height, width = find_bounding_box(mask[z])
        if height:
            front, top, left = min(front, z), min(top, y), min(left, x)
            back, bottom, right = z + 1, max(bottom, y + height), max(right, x + width)
    return front, top, left, back - front, bottom - top, right - left


@kernel
def _build_mask(
    labels: Array, label: int, origin: tuple[int, ...], shape: tuple[int, ...], buffer: Mask
) -> Mask:
    (front, top, left), (depth, height, width) = origin, shape
    mask = buffer[: depth * height * width].reshape(shape)
    for z in range(depth):
        for y in range(height):
            row = labels[front + z, top + y, left : left + width]
            for x in range(width):
                mask[z, y, x] = row[x] == label
    return mask
