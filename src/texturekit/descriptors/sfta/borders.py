"""The borders of all layers, and the boxes that cover them.

Eight layers are stored as the bits of one byte per pixel, so erosion is an AND of neighbours and
doubling the box size is an OR. The image is processed in strips that stay in the cache.
"""

import numpy as np

from texturekit._kernels.bits import popcount
from texturekit._kernels.packing import ChunkId, get_chunk_bounds
from texturekit._runtime.jit import inline, kernel, leaf, leaf_kernel
from texturekit._runtime.typing import Array, Integers, Mask

GROUP_SIZE = 8  # Layers per byte.
# A layer's accumulator holds the sum of grey levels over its border, then the number of boxes of
# size 1, 2, 4 and so on. Boxes of size 1 are the border's pixels.
GREY_SUM, BOXES = 0, 1
_STRIP_SCALES = 5  # Odd, so that `_count_boxes` leaves a strip's last boxes in its second buffer.
_STRIP_HEIGHT = 2**_STRIP_SCALES
_LOW_BITS = np.uint64(0x0101010101010101)
_EVEN_BYTES = np.uint64(0x00FF00FF00FF00FF)
_MAX_WORDS = 128  # A 16-bit field that adds two bytes per word overflows after this many words.


@inline
def count_doublings(height: int, width: int) -> int:
    """Return how often a box of one pixel must double to cover the image."""
    count = 0
    while 1 << count < max(height, width):
        count += 1
    return count


@inline
def _count_strips(length: int) -> int:
    return (length + _STRIP_HEIGHT - 1) // _STRIP_HEIGHT


def plan_buffers(shapes: Integers, layer_count: int) -> tuple[tuple[int, ...], tuple[int, int]]:
    """Return the shapes of the accumulators and of `coarse`, for boxes of size `_STRIP_HEIGHT`.

    Layer `group * GROUP_SIZE + bit` of an image has `accumulators[image, group, :, bit]`.
    """
    (scales, coarse_size), group_count = _measure_images(shapes), -(-layer_count // GROUP_SIZE)
    return (len(shapes), group_count, BOXES + scales + 1, GROUP_SIZE), (group_count, coarse_size)


@leaf_kernel
def _measure_images(shapes: Integers) -> tuple[int, int]:
    scales = coarse_size = 0
    for index in range(len(shapes)):
        height, width = shapes[index, 0], shapes[index, 1]
        scales = max(scales, count_doublings(height, width), _STRIP_SCALES)
        coarse_size += _count_strips(height) * _count_strips(width)
    return scales, coarse_size


@kernel
def accumulate_strips(
    pixels: Array,
    masks: Mask,
    shapes: Integers,
    intervals: Array,
    chunk: ChunkId,
    accumulators: Integers,
    coarse: Array,
) -> None:
    """Accumulate one chunk of each image's strips, and mark their largest boxes in `coarse`."""
    max_size = 0
    for index in range(len(shapes)):
        max_size = max(max_size, (min(shapes[index, 0], _STRIP_HEIGHT) + 2) * shapes[index, 1])
    buffers = _allocate_buffers(3, max_size)
    layers, border, grey = buffers[0], buffers[1], buffers[2]
    origin = coarse_origin = 0
    for index in range(len(shapes)):
        height, width = shapes[index, 0], shapes[index, 1]
        first_strip, stop_strip = get_chunk_bounds(_count_strips(height), chunk)
        for strip in range(first_strip, stop_strip):
            top, bottom = strip * _STRIP_HEIGHT, min((strip + 1) * _STRIP_HEIGHT, height)
            start, size = origin + top * width, (bottom - top) * width
            above, below = width * (top > 0), width * (bottom < height)
            _copy_bytes(pixels[start : start + size], grey)
            for group in range(len(coarse)):
                # Pixels outside the image or the mask belong to every layer, so make no border.
                layers[:width] = layers[width + size : 2 * width + size] = 255
                rows = layers[width - above : width + size + below]
                _mark_layers(pixels[start - above :], intervals[index, group * GROUP_SIZE :], rows)
                if len(masks):
                    _fill_masked(masks[start - above :], rows)
                _find_border(layers, width, border[:size])
                if len(masks):
                    _clear_masked(masks[start:], border[:size])
                sums = accumulators[index, group]
                _sum_grey(_as_words(border, size), _as_words(grey, size), sums[GREY_SUM])
                _count_boxes(border, layers, bottom - top, width, sums[BOXES:][:_STRIP_SCALES])
                coarse_row = coarse[group, coarse_origin + strip * _count_strips(width) :]
                _copy_bytes(layers[: _count_strips(width)], coarse_row)
        origin += height * width
        coarse_origin += _count_strips(height) * _count_strips(width)


@kernel
def count_large_boxes(shapes: Integers, coarse: Array, accumulators: Integers) -> None:
    """Count the boxes of size `_STRIP_HEIGHT` and above, after all strips are accumulated."""
    buffers = _allocate_buffers(2, coarse.shape[1])
    origin = 0
    for index in range(len(shapes)):
        height, width = _count_strips(shapes[index, 0]), _count_strips(shapes[index, 1])
        for group in range(len(coarse)):
            _copy_bytes(coarse[group, origin : origin + height * width], buffers[0])
            counts = accumulators[index, group][BOXES + _STRIP_SCALES :]
            _count_boxes(buffers[0], buffers[1], height, width, counts)
        origin += height * width


@inline
def _allocate_buffers(count: int, size: int) -> Array:
    """Return rows of at least `size` bytes that can be read as whole words."""
    return np.empty((count, (size + 63) // 64 * 64), np.uint8)


@leaf
def _copy_bytes(source: Array, target: Array) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@kernel
def _mark_layers(pixels: Array, intervals: Array, layers: Array) -> None:
    """Set bit k where the pixel lies in interval k."""
    lows, widths, flags = _pack_intervals(intervals)
    for i in range(len(layers)):
        bits = np.uint8(0)
        for k in range(GROUP_SIZE):
            is_member = np.uint8(pixels[i] - _get_byte(lows, k)) <= _get_byte(widths, k)
            bits = np.uint8(bits | (_get_byte(flags, k) if is_member else np.uint8(0)))
        layers[i] = bits


@leaf
def _pack_intervals(intervals: Array) -> tuple[int, int, int]:
    """Pack each interval's low level, width and bit into three words that stay in registers."""
    lows = widths = flags = 0
    for k in range(min(GROUP_SIZE, len(intervals))):
        if intervals[k, 0] <= intervals[k, 1]:
            lows |= intervals[k, 0] << 8 * k
            widths |= (intervals[k, 1] - intervals[k, 0]) << 8 * k
            flags |= 1 << k << 8 * k
    return lows, widths, flags


@inline
def _get_byte(word: int, index: int) -> np.uint8:
    return np.uint8(word >> 8 * index & 255)


@leaf
def _fill_masked(mask: Mask, layers: Array) -> None:
    for i in range(len(layers)):
        layers[i] |= 0 if mask[i] else 255


@leaf
def _clear_masked(mask: Mask, layers: Array) -> None:
    for i in range(len(layers)):
        layers[i] &= 255 if mask[i] else 0


@leaf
def _find_border(layers: Array, width: int, border: Array) -> None:
    """Keep the bits that some neighbour lacks. `layers` has an extra row above and below."""
    size = len(border)
    centers, shifted = layers[width:], layers[1:]
    inner, inner_centers = border[1:], centers[1:]
    for i in range(size - 2):
        eroded = _erode_column(layers, i, width) & _erode_column(shifted, i, width)
        inner[i] = inner_centers[i] & ~(eroded & _erode_column(layers, i + 2, width))
    # That loop wraps around the row ends, so the first and last columns are recomputed.
    inward = min(width - 1, 1)
    for left in range(0, size, width):
        right = left + width - 1
        eroded = _erode_column(layers, left, width) & _erode_column(layers, left + inward, width)
        border[left] = centers[left] & ~eroded
        eroded = _erode_column(layers, right, width) & _erode_column(layers, right - inward, width)
        border[right] = centers[right] & ~eroded


@leaf
def _erode_column(bits: Array, top: int, width: int) -> np.uint8:
    return bits[np.uint64(top)] & bits[np.uint64(top + width)] & bits[np.uint64(top + 2 * width)]


@inline
def _as_words(values: Array, size: int) -> Array:
    """View the first `size` bytes as 64-bit words, and zero the padding of the last."""
    padded_size = (size + 7) // 8 * 8
    values[size:padded_size] = 0
    return values[:padded_size].view(np.uint64)


@kernel
def _sum_grey(border: Array, grey: Array, sums: Integers) -> None:
    """Add up the grey levels under each bit, with eight pixels per word."""
    for start in range(0, len(border), _MAX_WORDS):
        bits, values = border[start : start + _MAX_WORDS], grey[start:]
        for k in range(GROUP_SIZE):
            fields = np.uint64(0)
            for i in range(len(bits)):
                flags = bits[i] >> np.uint64(k) & _LOW_BITS
                selected = values[i] & flags * np.uint64(255)
                fields += (selected & _EVEN_BYTES) + (selected >> np.uint64(8) & _EVEN_BYTES)
            for field in range(4):
                sums[k] += np.int64(fields >> np.uint64(16 * field) & np.uint64(0xFFFF))


@kernel
def _count_boxes(boxes: Array, buffer: Array, height: int, width: int, counts: Integers) -> None:
    """Count each bit, double the box size, and repeat for each row of `counts`.

    The two arrays are swapped each time, so an odd number of rows leaves the boxes in `buffer`.
    """
    for scale in range(len(counts)):
        words = _as_words(boxes, height * width)
        for k in range(GROUP_SIZE):
            total, bit = np.uint64(0), _LOW_BITS << np.uint64(k)
            for i in range(len(words)):
                total += np.uint64(popcount(words[i] & bit))
            counts[scale, k] += np.int64(total)
        _merge_boxes(boxes, height, width, buffer)
        boxes, buffer, height, width = buffer, boxes, (height + 1) // 2, (width + 1) // 2


@leaf
def _merge_boxes(boxes: Array, height: int, width: int, merged: Array) -> None:
    half_width = (width + 1) // 2
    for y in range((height + 1) // 2):
        upper, lower, start = 2 * y * width, min(2 * y + 1, height - 1) * width, y * half_width
        for x in range(width // 2):
            a, b, one = np.uint64(upper + 2 * x), np.uint64(lower + 2 * x), np.uint64(1)
            merged[np.uint64(start + x)] = boxes[a] | boxes[a + one] | boxes[b] | boxes[b + one]
        if width & 1:
            merged[start + half_width - 1] = boxes[upper + width - 1] | boxes[lower + width - 1]
