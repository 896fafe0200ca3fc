"""SSIM in one pass: the Gaussian filters and the formula, on rows that stay in the CPU cache.

With s = a + b and d = a - b, four filtered planes (s, d, s², d²) replace the usual five. All
arithmetic is float64, since a variance is the difference of two large terms in bright areas.
"""

import numpy as np

from texturekit._kernels import simd
from texturekit._kernels.simd import LANES, Lanes, allocate_aligned, load, pad_to_lanes, store
from texturekit._runtime.jit import kernel, leaf
from texturekit._runtime.typing import Floats, Mask
from texturekit.quality.pixel_sums import Levels, clear_masked, get_level

WINDOW_SIZE = 11
_RADIUS, _MARGIN = WINDOW_SIZE // 2, WINDOW_SIZE - 1
_GAUSSIAN = np.exp(-0.5 * (np.arange(-_RADIUS, _RADIUS + 1) / 1.5) ** 2)
_WEIGHTS = _GAUSSIAN / _GAUSSIAN.sum()
# Twice the constants of Wang et al., because s² + d² = 2 (a² + b²) and s² - d² = 4 ab.
_LUMINANCE_CONSTANT, _CONTRAST_CONSTANT = 2 * (0.01 * 255) ** 2, 2 * (0.03 * 255) ** 2
# The image is processed in vertical strips of this many windows.
_STRIP_WIDTH = 128
_STRIDE = _STRIP_WIDTH + pad_to_lanes(_MARGIN)


@kernel
def sum_ssim(first: Levels, second: Levels, valid: Mask) -> float:
    """Sum the SSIM of the windows that `valid` selects, or of all if it is empty."""
    height, width = first[0].shape
    # A ring buffer of rows of s and d, and one row of each vertically filtered plane.
    buffer = allocate_aligned((2 * WINDOW_SIZE + 4) * _STRIDE, np.float64)
    buffer[:] = 0.0
    filtered, rows = buffer[: 4 * _STRIDE], buffer[4 * _STRIDE :]
    scores, total = np.zeros(_STRIDE), 0.0
    for left in range(0, width - _MARGIN, _STRIP_WIDTH):
        count = min(_STRIP_WIDTH, width - _MARGIN - left)
        for y in range(height):
            newest = y % WINDOW_SIZE * 2 * _STRIDE
            for x in range(count + _MARGIN):
                index, target = y * width + left + x, np.uint64(newest + x)
                a, b = get_level(first, index), get_level(second, index)
                rows[target], rows[target + np.uint64(_STRIDE)] = a + b, a - b
            if y >= _MARGIN:
                _filter_columns(rows, y - _MARGIN, count + _MARGIN, filtered)
                _score_row(filtered, count, scores)
                clear_masked(valid, (y - _MARGIN) * (width - _MARGIN) + left, count, scores)
                total += _sum_scores(scores, count)
    return total


@leaf
def _filter_columns(rows: Floats, top: int, count: int, filtered: Floats) -> None:
    """Filter s, d, s² and d² vertically, over the window that starts at the image row `top`."""
    for start in (0, _STRIDE):
        for x in range(start, start + count, LANES):
            center = load(rows, (top + _RADIUS) % WINDOW_SIZE * 2 * _STRIDE + x)
            mean = center * _WEIGHTS[_RADIUS]
            square = mean * center
            for tap in range(_RADIUS):
                upper = load(rows, (top + tap) % WINDOW_SIZE * 2 * _STRIDE + x)
                lower = load(rows, (top + _MARGIN - tap) % WINDOW_SIZE * 2 * _STRIDE + x)
                mean = mean + (upper + lower) * _WEIGHTS[tap]
                square = square + (upper * upper + lower * lower) * _WEIGHTS[tap]
            store(filtered, x, mean)
            store(filtered, x + 2 * _STRIDE, square)


@leaf
def _filter_row(filtered: Floats, x: int) -> Lanes:
    total = load(filtered, x + _RADIUS) * _WEIGHTS[_RADIUS]
    for tap in range(_RADIUS):
        pair = load(filtered, x + tap) + load(filtered, x + _MARGIN - tap)
        total = total + pair * _WEIGHTS[tap]
    return total


@leaf
def _score_row(filtered: Floats, count: int, scores: Floats) -> None:
    for x in range(0, count, LANES):
        s, d = _filter_row(filtered, x), _filter_row(filtered, x + _STRIDE)
        s_variance = _filter_row(filtered, x + 2 * _STRIDE) - s * s
        d_variance = _filter_row(filtered, x + 3 * _STRIDE) - d * d
        luminance, contrast = s * s + _LUMINANCE_CONSTANT, s_variance + _CONTRAST_CONSTANT
        numerator = (luminance - d * d) * (contrast - d_variance)
        store(scores, x, numerator / ((luminance + d * d) * (contrast + d_variance)))


@leaf
def _sum_scores(scores: Floats, count: int) -> float:
    total = simd.broadcast_like(scores, 0.0)
    store(scores, count, total)
    for x in range(0, count, LANES):
        total = total + load(scores, x)
    return simd.reduce_sum(total)
