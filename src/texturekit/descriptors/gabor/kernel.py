"""The Gabor magnitudes of tiles at one frequency, accumulated strip by strip."""

import numpy as np

from texturekit._kernels import simd
from texturekit._kernels.accumulators import accumulate_vectors, has_valid_pixel
from texturekit._kernels.simd import LANES, Lanes, allocate_aligned, load, store
from texturekit._runtime.jit import kernel, leaf
from texturekit._runtime.typing import Array, Floats, Integers

# The sums and operands of four rows need more than the 16 registers of CPUs without AVX-512.
UNROLLED_ROWS = 4 if LANES > 8 else 3


@kernel
def measure_tiles(
    pixels: Array,
    masks: Array,
    tiles: Array,
    margin: int,
    horizontal: Array,
    vertical: Array,
    dc_gains: Floats,
    map_indices: Integers,
    accumulators: Floats,
    maps: Array,
    first_map: int,
) -> None:
    """Accumulate the magnitudes at each angle of a `GaborPasses`, from index `first_map` on.

    `pixels` has each tile with `margin` pixels around it and `UNROLLED_ROWS` more rows below.
    If `maps` is not empty, it receives the magnitudes and nothing is accumulated: `(tile, map,
    strip, row, column in the strip)`. Strips without a valid pixel are skipped.
    """
    (_, max_height, width), stride, radius = masks.shape, pixels.shape[2], horizontal.shape[2] - 1
    size = (max_height + 2 * radius + 2 * UNROLLED_ROWS) * LANES
    scratch = allocate_aligned(7 * size, np.float32)
    for i in range(len(scratch)):
        scratch[i] = 0
    even, odd, blurred = scratch[:size], scratch[size : 2 * size], scratch[2 * size : 3 * size]
    even_even, even_odd = scratch[3 * size : 4 * size], scratch[4 * size : 5 * size]
    odd_even, odd_odd = scratch[5 * size : 6 * size], scratch[6 * size :]
    magnitudes = allocate_aligned(max_height * LANES, np.float64)
    for strip in range(len(tiles) * width // LANES):
        tile, x = strip * LANES // width, strip * LANES % width
        if not has_valid_pixel(masks[tile], x, x + LANES):
            continue
        grey, height = pixels[tile], tiles[tile].height
        start, row_count = (margin - radius) * stride + margin + x, height + 2 * radius
        for group in range(len(map_indices)):
            has_wave = horizontal[group, 1, 1] != 0
            if group == 0 or has_wave:
                _filter_strip(grey, start, stride, 1, row_count, horizontal[group], even, odd)
            real, taps = even_even if group else blurred, vertical[group]
            _filter_strip(even, radius * LANES, LANES, LANES, height, taps, real, even_odd)
            if has_wave:
                _filter_strip(odd, radius * LANES, LANES, LANES, height, taps, odd_even, odd_odd)
            for is_mirrored in range(2):
                if map_indices[group, is_mirrored] < 0:
                    continue
                # The y axis points down, so an angle under 90° has waves of opposite signs.
                sign, dc_gain = 1.0 - 2 * is_mirrored, dc_gains[group]
                for i in range(0, height * LANES, LANES):
                    cosine, sine = load(real, i) - load(blurred, i) * dc_gain, load(even_odd, i)
                    if has_wave:
                        cosine = cosine + load(odd_odd, i) * sign
                        sine = sine - load(odd_even, i) * sign
                    store(magnitudes, i, simd.sqrt(cosine * cosine + sine * sine))
                index = first_map + map_indices[group, is_mirrored]
                if len(maps):
                    target = maps[tile, index, x // LANES]
                    for i in range(0, height * LANES, LANES):
                        store(target, i, load(magnitudes, i))
                    continue
                accumulator = accumulators[tiles[tile].index, index]
                accumulate_vectors(accumulator, magnitudes, height, masks[tile], x, width, False)


@kernel
def _filter_strip(
    source: Array,
    start: int,
    row_step: int,
    tap_step: int,
    row_count: int,
    taps: Array,
    even: Array,
    odd: Array,
) -> None:
    """Apply an even and an odd filter to a strip. Unrolling rows hides the addition latency."""
    for y in range(0, row_count, UNROLLED_ROWS):
        zero = simd.broadcast_like(even, 0.0)
        first = second = third = fourth = zero, zero
        i = start + y * row_step
        for distance in range(taps.shape[1]):
            offset, weights = distance * tap_step, (taps[0, distance], taps[1, distance])
            first = _add_tap_pair(first, source, i, offset, weights)
            second = _add_tap_pair(second, source, i + row_step, offset, weights)
            third = _add_tap_pair(third, source, i + 2 * row_step, offset, weights)
            fourth = _add_tap_pair(fourth, source, i + 3 * row_step, offset, weights)
        for row, sums in enumerate((first, second, third, fourth)[:UNROLLED_ROWS]):
            store(even, (y + row) * LANES, sums[0])
            store(odd, (y + row) * LANES, sums[1])


@leaf
def _add_tap_pair(
    sums: tuple[Lanes, Lanes], source: Array, center: int, offset: int, weights: tuple[float, float]
) -> tuple[Lanes, Lanes]:
    after, before = load(source, center + offset), load(source, center - offset)
    return sums[0] + (after + before) * weights[0], sums[1] + (after - before) * weights[1]
