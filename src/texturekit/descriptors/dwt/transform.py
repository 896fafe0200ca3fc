"""The transform of `pywt.dwt2` in symmetric mode, accumulated tile by tile.

PyWavelets traverses whole columns, so its time per pixel grows with the image size.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from texturekit._kernels import simd
from texturekit._kernels.accumulators import accumulate_planes, accumulate_vectors
from texturekit._kernels.planes import Planes, compute_layout, mirror_index
from texturekit._kernels.simd import LANES, allocate_aligned, load, store
from texturekit._kernels.tiling import Shape, TileStack
from texturekit._runtime.jit import as_readonly, kernel, leaf
from texturekit._runtime.typing import Array, Floats, Integers, Mask
from texturekit.descriptors.dwt.wavelets import WaveletBank

_MAX_TILE = (64, 128)
# Some of PyWavelets' filters are tabulated to about 11 digits.
_FILTER_ROUNDING = 1e-10
_BLOCK_ROWS = 8  # This many rows stay in the L1 cache until they are accumulated.


class WaveletLevel(NamedTuple):
    """One level of each plane. The values and the accumulator of LL exclude `offset`."""

    bands: Floats
    """The planes' concatenated coefficients: one row per subband, or one row for LL alone."""
    accumulators: Floats
    offset: Floats


def decompose_planes(
    planes: Planes, bank: WaveletBank, *, keep_details: bool = False, magnitudes: bool = False
) -> Iterator[WaveletLevel]:
    """Yield each level. With `magnitudes`, the detail subbands hold absolute values."""
    zeros = np.zeros(len(planes.shapes))
    ones = zeros + 1
    for _ in range(len(bank.gains)):
        mask, shapes = downsample_masks(planes.mask, planes.shapes, bank)
        bands = np.empty((4 if keep_details else 1, sum(map(math.prod, shapes))))
        offset = planes.offset * bank.sums[0]
        scaling = zeros, ones, offset, planes.amplitude, planes.noise
        low = Planes(as_readonly(bands[0]), mask, shapes, planes.n_jobs, *scaling)
        yield WaveletLevel(bands, _compute_level(planes, low, bank, magnitudes, bands), offset)
        planes = low


def compute_subband_noise(planes: Planes, bank: WaveletBank) -> Floats:
    """Return the rounding error bound of a coefficient, per plane, level and subband."""
    noise = planes.noise + _FILTER_ROUNDING * (abs(planes.offset) + planes.amplitude)
    return noise[:, None, None] * bank.gains


def downsample_masks(
    mask: Mask, shapes: tuple[Shape, ...], bank: WaveletBank
) -> tuple[Mask, tuple[Shape, ...]]:
    """Return the masks and shapes of the next level.

    A coefficient is valid if any of the four pixels at the centre of its filter is.
    """
    extra = bank.taps.shape[1] - 1
    half_shapes = tuple([((height + extra) // 2, (width + extra) // 2) for height, width in shapes])
    if not len(mask):
        return mask, half_shapes
    out = np.empty(sum(map(math.prod, half_shapes)), bool)
    _downsample_masks(mask, compute_layout(shapes), extra // 2, out, compute_layout(half_shapes))
    return as_readonly(out), half_shapes


@kernel
def _downsample_masks(
    mask: Mask, layout: Integers, padding: int, out: Mask, out_layout: Integers
) -> None:
    for plane in range(len(layout)):
        start, height, width = layout[plane, 0], layout[plane, 1], layout[plane, 2]
        column_count = out_layout[plane, 2]
        line = np.empty(2 * column_count, np.bool_)
        for y in range(out_layout[plane, 1]):
            upper = mask[start + mirror_index(2 * y - padding, height) * width :]
            lower = mask[start + mirror_index(2 * y + 1 - padding, height) * width :]
            interior, target = line[padding:], out[out_layout[plane, 0] + y * column_count :]
            for x in range(width):
                interior[x] = upper[x] | lower[x]
            for x in range(padding):
                line[x] = interior[mirror_index(x - padding, width)]
            for x in range(width, len(interior)):
                interior[x] = interior[mirror_index(x, width)]
            for x in range(column_count):
                target[x] = line[np.uint64(2 * x)] | line[np.uint64(2 * x + 1)]


def _compute_level(
    planes: Planes, low: Planes, bank: WaveletBank, magnitudes: bool, bands: Floats
) -> Floats:
    """Fill `bands` and return their accumulators. They have the shapes and masks of `low`."""
    tap_count = bank.taps.shape[1]
    settings = low.layout, planes.offset, bank.taps, bank.sums, magnitudes

    def decompose_stack(stack: TileStack, accumulators: Floats) -> None:
        shape = 2 * stack.height + tap_count - 2, 2 * stack.width + tap_count
        pixels = planes.read_tiles(stack, tap_count - 2, shape, np.float64, zoom=2)
        _decompose_tiles(pixels, low.read_masks(stack), stack.tiles, *settings, bands, accumulators)

    return accumulate_planes(decompose_stack, low, _MAX_TILE, 4)


@kernel
def _decompose_tiles(
    pixels: Floats,
    masks: Array,
    tiles: Array,
    layout: Integers,
    offsets: Floats,
    taps: Floats,
    sums: Floats,
    magnitudes: bool,
    bands: Floats,
    accumulators: Floats,
) -> None:
    width, stride = masks.shape[2], pixels.shape[2]
    band_size = _BLOCK_ROWS * width
    results = allocate_aligned(4 * band_size, np.float64)
    column_pass = allocate_aligned(2 * _BLOCK_ROWS * stride, np.float64)
    for position in range(len(tiles)):
        tile, grey, mask = tiles[position], pixels[position], masks[position]
        offset = offsets[tile.plane]
        biases = 0.0, offset * sums[1], offset * sums[2], offset * sums[3]
        start, column_count = layout[tile.plane, 0], layout[tile.plane, 2]
        for top in range(0, tile.height, _BLOCK_ROWS):
            row_count = min(_BLOCK_ROWS, tile.height - top)
            for y in range(row_count):
                _filter_columns(grey, 2 * (top + y), taps, column_pass[2 * y * stride :])
            for y in range(row_count):
                for is_high_pass in range(2):
                    source = column_pass[(2 * y + is_high_pass) * stride :]
                    for x in range(0, width, LANES):
                        low, high = _filter_row(source, 2 * x, taps)
                        high = high + biases[2 + is_high_pass]
                        if is_high_pass:
                            low = abs(low + biases[1]) if magnitudes else low + biases[1]
                        i = is_high_pass * band_size + y * width + x
                        store(results, i, low)
                        store(results, i + 2 * band_size, abs(high) if magnitudes else high)
            for band in range(4):
                accumulator, values = accumulators[tile.index, band], results[band * band_size :]
                count = row_count * width // LANES
                accumulate_vectors(accumulator, values, count, mask, top * width, LANES, False)
                for y in range(row_count if band < len(bands) else 0):
                    origin = start + (tile.top + top + y) * column_count + tile.left
                    target, row = bands[band, origin:], values[y * width :]
                    for x in range(tile.width):
                        target[x] = row[x]


@leaf
def _filter_columns(grey: Floats, row: int, taps: Floats, out: Floats) -> None:
    stride = grey.shape[1]
    for x in range(0, stride, LANES):
        low = high = simd.broadcast_like(grey, 0.0)
        for tap in range(taps.shape[1]):
            value = load(grey, (row + tap) * stride + x)
            low, high = low + value * taps[0, tap], high + value * taps[1, tap]
        store(out, x, low)
        store(out, stride + x, high)


@leaf
def _filter_row(row: Floats, start: int, taps: Floats) -> tuple[simd.Lanes, simd.Lanes]:
    low = high = simd.broadcast_like(row, 0.0)
    for tap in range(taps.shape[1]):
        value = simd.load_alternate(row, start + tap)
        low, high = low + value * taps[0, tap], high + value * taps[1, tap]
    return low, high
