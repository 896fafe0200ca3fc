"""Kernels that sum over the pixels of one image or a pair, with no full-size temporary."""

import math
from typing import Any

import numpy as np

from texturekit._image.grey import GreyImage
from texturekit._image.quantization import widen_float16
from texturekit._kernels.byte_simd import REGISTER_BYTES, add_squared_differences, load_bytes
from texturekit._kernels.simd import broadcast_like, reduce_sum, to_float64
from texturekit._runtime.jit import as_readonly, kernel, leaf, sum_kernel
from texturekit._runtime.typing import Array, Floats, Mask

type Levels = tuple[Array, float, float]
"""`(pixels, origin, scale)`, which stands for the values `(pixels - origin) * scale`."""
type Moments = tuple[float, float, float, float, float]
"""The sums of a, b, a², b² and ab."""

_NO_MASK = as_readonly(np.empty((0, 0), bool))
_INT32_EXAMPLE = np.zeros(1, np.int32)
_UINT8_CHUNK_SIZE = 2**15  # This many products of uint8 values sum to less than 2**31.
_FLOAT_CHUNK_SIZE = 2**10  # Two such buffers stay in the L1 cache.


def as_levels(image: GreyImage) -> Levels:
    """Return the image with its value range scaled to 0 to 255."""
    low, high = image.value_range
    return as_readonly(widen_float16(image.pixels)), float(low), 255 / (high - low)


def as_kernel_mask(mask: Mask | None) -> Mask:
    """Return `mask`, or an empty array if every pixel is valid."""
    return _NO_MASK if mask is None else as_readonly(mask)


@leaf
def get_level(levels: Levels, index: int) -> float:
    """Return the value at a flat index. In a `kernel`, equal images round identically."""
    pixels, origin, scale = levels
    return (np.float64(pixels.flat[np.uint64(index)]) - origin) * scale


@leaf
def read_levels(levels: Levels, start: int, count: int, out: Floats) -> None:
    for i in range(count):
        out[i] = get_level(levels, start + i)


@leaf
def clear_masked(mask: Mask, start: int, count: int, values: Floats) -> None:
    """Zero the `values` whose pixels, from the flat index `start`, are masked."""
    for i in range(count if mask.size else 0):
        values[i] *= mask.flat[np.uint64(start + i)]


@kernel
def sum_uint8_squared_errors(first: Array, second: Array) -> int:
    # The two halves are read together, since two streams fetch more from memory than one.
    total, half = 0, first.size // (2 * REGISTER_BYTES) * REGISTER_BYTES
    for start in range(0, half, _UINT8_CHUNK_SIZE // 2):
        partial = broadcast_like(_INT32_EXAMPLE, 0)
        for i in range(start, min(start + _UINT8_CHUNK_SIZE // 2, half), REGISTER_BYTES):
            for j in (i, i + half):
                a, b = load_bytes(first, j), load_bytes(second, j)
                partial = add_squared_differences(partial, a, b)
        total += int(reduce_sum(to_float64(partial)))
    for i in range(2 * half, first.size):
        error = np.int64(first.flat[i]) - np.int64(second.flat[i])
        total += int(error * error)
    return total


@kernel
def sum_uint8_moments(first: Array, second: Array) -> Moments:
    """Return exact integers."""
    sums: Any = 0, 0, 0, 0, 0
    for start in range(0, first.size, _UINT8_CHUNK_SIZE):
        # With 32-bit sums, LLVM multiplies and adds 16-bit lanes at once.
        a = b = aa = bb = ab = np.int32(0)
        for i in range(np.uint64(start), np.uint64(min(start + _UINT8_CHUNK_SIZE, first.size))):
            x, y = np.int32(first.flat[i]), np.int32(second.flat[i])
            a, b = np.int32(a + x), np.int32(b + y)
            aa, bb, ab = np.int32(aa + x * x), np.int32(bb + y * y), np.int32(ab + x * y)
        sums = sums[0] + a, sums[1] + b, sums[2] + aa, sums[3] + bb, sums[4] + ab
    return sums


@kernel
def sum_squared_errors(first: Levels, second: Levels, mask: Mask) -> float:
    """Sum over the valid pixels."""
    errors, total = np.empty(_FLOAT_CHUNK_SIZE), 0.0
    for start in range(0, first[0].size, _FLOAT_CHUNK_SIZE):
        count = min(_FLOAT_CHUNK_SIZE, first[0].size - start)
        for i in range(count):
            errors[i] = get_level(first, start + i) - get_level(second, start + i)
        clear_masked(mask, start, count, errors)
        total += _sum_squares(errors, count)
    return total


@sum_kernel
def _sum_squares(values: Floats, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += values[i] * values[i]
    return total


@kernel
def sum_moments(first: Levels, second: Levels, mask: Mask) -> Moments:
    """Sum over the valid pixels."""
    a, b = np.empty(_FLOAT_CHUNK_SIZE), np.empty(_FLOAT_CHUNK_SIZE)
    sums = np.zeros(5)
    for start in range(0, first[0].size, _FLOAT_CHUNK_SIZE):
        count = min(_FLOAT_CHUNK_SIZE, first[0].size - start)
        read_levels(first, start, count, a)
        read_levels(second, start, count, b)
        clear_masked(mask, start, count, a)
        clear_masked(mask, start, count, b)
        _add_moments(a, b, count, sums)
    return sums[0], sums[1], sums[2], sums[3], sums[4]


@sum_kernel
def _add_moments(first: Floats, second: Floats, count: int, sums: Floats) -> None:
    a = b = aa = bb = ab = 0.0
    for i in range(count):
        x, y = first[i], second[i]
        a, b, aa, bb, ab = a + x, b + y, aa + x * x, bb + y * y, ab + x * y
    for index, total in enumerate((a, b, aa, bb, ab)):
        sums[index] += total


@kernel
def sum_gradients(levels: Levels, valid: Mask) -> float:
    """Sum `sqrt((dx² + dy²) / 2)` where `valid`, which lacks the last row and column."""
    height, width = levels[0].shape
    upper, lower, squares = np.empty(width), np.empty(width), np.empty(width - 1)
    read_levels(levels, 0, width, upper)
    total = 0.0
    for y in range(height - 1):
        read_levels(levels, (y + 1) * width, width, lower)
        for x in range(width - 1):
            dx, dy = upper[np.uint64(x + 1)] - upper[x], lower[x] - upper[x]
            squares[x] = (dx * dx + dy * dy) / 2
        clear_masked(valid, y * (width - 1), width - 1, squares)
        total += _sum_roots(squares)
        upper, lower = lower, upper
    return total


@sum_kernel
def _sum_roots(squares: Floats) -> float:
    total = 0.0
    for i in range(len(squares)):
        total += math.sqrt(squares[i])
    return total
