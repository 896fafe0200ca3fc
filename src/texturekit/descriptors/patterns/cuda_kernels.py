"""The pixel rules on a GPU: each thread applies them to single pixels.

A thread block processes one square region of one image. A kernel is compiled for one circle, which
is then in constant memory. A launch cannot pass None, so `masks` of length 1 means no masks.
"""

import functools
import math
from typing import Any

import numpy as np
from numba import cuda

from texturekit._image.channels import compute_pixel_luma
from texturekit._runtime.jit import leaf
from texturekit._runtime.typing import Array
from texturekit.descriptors.patterns.circles import Circle, make_circle
from texturekit.descriptors.patterns.mappings import Mapper
from texturekit.descriptors.patterns.rules import Rule, RuleParameters, sum_differences

REGION_SIZE = 128
BLOCK_WIDTH, BLOCK_HEIGHT = BLOCK_SHAPE = 32, 8
BLOCK_SIZE = BLOCK_WIDTH * BLOCK_HEIGHT
# Histograms up to this length are counted in the block's shared memory first.
_MAX_SHARED_BINS = 4096
# A block's statistics are its sum, count and absolute sum, then its minimum and maximum.
MINIMUM, MAXIMUM, STATISTIC_COUNT = 3, 4, 5


def count_blocks(shape: tuple[int, ...], margin: int) -> int:
    """Return the number of thread blocks for an `(images, H, W)` stack."""
    return shape[0] * math.prod(-(-(length - 2 * margin) // REGION_SIZE) for length in shape[1:3])


@functools.cache
def build_histogram_kernel(
    rule: Rule,
    map_code: Mapper,
    points: int,
    radius: float,
    layout_rows: tuple[tuple[int, ...], ...],
    length: int,
    is_signed: bool,
) -> Any:
    """Return the kernel that adds each image's codes to its row of `counts`."""
    offsets, weights, footprint, margin, _ = make_circle(points, radius)
    layout, is_shared = np.array(layout_rows, np.uint32), length <= _MAX_SHARED_BINS
    shared_length = length if is_shared else 1

    def count_codes(
        pixels: Array,
        masks: Array,
        shape: tuple[int, int],
        baselines: Array,
        table: Array,
        rounding: float,
        thresholds: Array,
        counts: Array,
    ) -> None:
        circles = (Circle(offsets, weights, footprint, margin, radius),)
        image, rows, columns = _locate_thread(shape, margin)
        thread = _get_thread_index()
        block_counts = cuda.shared.array(shared_length, np.uint32)
        for slot in range(thread, shared_length, BLOCK_SIZE):
            block_counts[slot] = 0
        cuda.syncthreads()
        threshold, mean = thresholds[image, 0], thresholds[image, 1]
        params = RuleParameters(shape[1], 0, rounding, is_signed, threshold, mean, None)
        source, width = (pixels, baselines[image]), shape[1]
        for row in range(rows[0], rows[1], BLOCK_HEIGHT):
            for index in range(row * width + columns[0], row * width + columns[1], BLOCK_WIDTH):
                if _is_valid(masks, index, width, footprint):
                    codes = rule(_read_pixel, source, index, circles, params)
                    for histogram in range(len(layout)):
                        slot = layout[histogram, 0]
                        for plane in range(len(codes)):
                            code = np.uint32(codes[plane])
                            label = map_code(code, points, table) if plane < 2 else code
                            slot = np.uint32(slot + layout[histogram, 1 + plane] * label)  # type: ignore[assignment]
                        if is_shared:
                            cuda.atomic.add(block_counts, slot, 1)
                        else:
                            cuda.atomic.add(counts, (image, slot), 1)
        cuda.syncthreads()
        for slot in range(thread, length if is_shared else 0, BLOCK_SIZE):
            if block_counts[slot]:
                cuda.atomic.add(counts, (image, slot), block_counts[slot])

    return cuda.jit(count_codes)


@functools.cache
def build_contrast_kernel(points: int, radius: float) -> Any:
    """Return the kernel that writes each region's sum of absolute differences and pixel count."""
    offsets, weights, footprint, margin, _ = make_circle(points, radius)

    def sum_contrasts(
        pixels: Array, masks: Array, shape: tuple[int, int], baselines: Array, results: Array
    ) -> None:
        circles = (Circle(offsets, weights, footprint, margin, radius),)
        image, rows, columns = _locate_thread(shape, margin)
        params = RuleParameters(shape[1], 0, 0.0, False, 0.0, 0.0, None)
        source, width = (pixels, baselines[image]), shape[1]
        total = count = 0.0
        for row in range(rows[0], rows[1], BLOCK_HEIGHT):
            for index in range(row * width + columns[0], row * width + columns[1], BLOCK_WIDTH):
                if _is_valid(masks, index, width, footprint):
                    total += sum_differences(_read_pixel, source, index, circles, params)[0]  # type: ignore[arg-type]
                    count += 1
        _reduce_block((total, count, 0.0, 0.0, 0.0), results)

    return cuda.jit(sum_contrasts)


@cuda.jit
def compute_statistics(pixels: Array, masks: Array, shape: tuple[int, int], results: Array) -> None:
    """Write the statistics of each region's valid pixels."""
    image, rows, columns = _locate_thread(shape, 0)
    minimum = maximum = np.float64(pixels[image * shape[0] * shape[1]])
    total = count = magnitude = 0.0
    for row in range(rows[0], rows[1], BLOCK_HEIGHT):
        for index in range(row * shape[1] + columns[0], row * shape[1] + columns[1], BLOCK_WIDTH):
            if len(masks) == 1 or masks[index]:
                value = np.float64(pixels[index])
                total, count, magnitude = total + value, count + 1, magnitude + abs(value)
                minimum, maximum = min(minimum, value), max(maximum, value)
    _reduce_block((total, count, magnitude, minimum, maximum), results)


@cuda.jit
def gather_grey(images: Array, channel: int, grey: Array) -> None:
    """Copy strided images to `grey`: their only plane, one channel, or luma for channel -1."""
    height, width = images.shape[1:3]
    image, rows, columns = _locate_thread((height, width), 0)
    for row in range(rows[0], rows[1], BLOCK_HEIGHT):
        for column in range(columns[0], columns[1], BLOCK_WIDTH):
            pixel = images[image, row - image * height, column]
            if images.ndim == 3:
                grey[row * width + column] = pixel
            elif channel >= 0:
                grey[row * width + column] = pixel[channel]
            else:
                grey[row * width + column] = compute_pixel_luma(pixel[0], pixel[1], pixel[2])


@cuda.jit(device=True)
def _get_thread_index() -> int:
    return cuda.threadIdx.y * BLOCK_WIDTH + cuda.threadIdx.x


@cuda.jit(device=True)
def _locate_thread(shape: tuple[int, int], margin: int) -> tuple[int, Any, Any]:
    """Return the thread's image, and its (start, stop) rows in the whole stack and columns."""
    height, width = shape
    grid_rows = (height - 2 * margin - 1) // REGION_SIZE + 1
    grid_columns = (width - 2 * margin - 1) // REGION_SIZE + 1
    image, region = divmod(cuda.blockIdx.x, grid_rows * grid_columns)
    top = margin + region // grid_columns * REGION_SIZE
    left = margin + region % grid_columns * REGION_SIZE
    bottom, right = min(top + REGION_SIZE, height - margin), min(left + REGION_SIZE, width - margin)
    rows = image * height + top + cuda.threadIdx.y, image * height + bottom
    return image, rows, (left + cuda.threadIdx.x, right)


@cuda.jit(device=True)
def _reduce_block(values: tuple[float, ...], results: Array) -> None:
    """Combine the threads' statistics in a fixed order, and write the block's row."""
    shared, thread = (
        cuda.shared.array((BLOCK_SIZE, STATISTIC_COUNT), np.float64),
        _get_thread_index(),
    )
    for slot in range(STATISTIC_COUNT):
        shared[thread, slot] = values[slot]
    cuda.syncthreads()
    if thread < STATISTIC_COUNT:
        result = shared[0, thread]
        for other in range(1, BLOCK_SIZE):
            value = shared[other, thread]
            extreme = min(result, value) if thread == MINIMUM else max(result, value)
            result = result + value if thread < MINIMUM else extreme
        results[cuda.blockIdx.x, thread] = result


@leaf
def _read_pixel(source: tuple[Array, float], index: int, stride: int) -> Any:
    return np.float64(source[0][np.uint64(index)]) - source[1]


@leaf
def _is_valid(masks: Array, index: int, stride: int, footprint: Array) -> bool:
    if len(masks) > 1:
        for tap in range(len(footprint)):
            if not masks[index + footprint[tap, 0] * stride + footprint[tap, 1]]:
                return False
    return True
