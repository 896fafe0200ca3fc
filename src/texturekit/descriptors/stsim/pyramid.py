"""The steps of an undecimated complex steerable pyramid, which is computed in the frequency domain.

A 2-D transform is two passes over strips of `LANES` rows or columns. Between them the plane is
stored as tiles: for each strip of the second pass, square blocks that only need transposing.
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from texturekit._kernels import simd
from texturekit._kernels.fourier import Workspace
from texturekit._kernels.fourier_plans import FourierPlan, plan_transforms
from texturekit._kernels.simd import LANES, Lanes, load, pad_to_lanes, store
from texturekit._runtime.jit import leaf
from texturekit._runtime.typing import Array

_SCALE_COUNT, ORIENTATION_COUNT = 3, 4
ORIENTED_BANDS = [f"s{s + 1}_o{k}" for s in range(_SCALE_COUNT) for k in range(ORIENTATION_COUNT)]
BANDS = ("high", *ORIENTED_BANDS, "low")
# Scale s peaks at 2**-s of the Nyquist frequency, and has zero gain from twice that frequency.
_HIGH_PASS, _LOW_PASS = 0, _SCALE_COUNT + 1
_BAND_SCALES = np.array([_HIGH_PASS, *np.repeat(range(1, _LOW_PASS), ORIENTATION_COUNT), _LOW_PASS])
_ANGULAR_PEAK = 2 * math.sqrt(0.8)
# The series of cos(πu / 2) / (1 - u²) in u², highest term first. The product is exact at 0 and 1.
_COSINE_SERIES = tuple(
    itertools.accumulate((-(math.pi**2) / 4) ** k / math.factorial(2 * k) for k in range(6))
)[::-1]
_TILE_SIZE = 2 * LANES * LANES  # The real parts, then the imaginary parts.


class Axis(NamedTuple):
    """The transforms along one axis of an image."""

    length: int
    strip_count: int
    plans: tuple[FourierPlan, ...]
    """For scales 1 to 3, each with half the bandwidth of the one before."""


class Band(NamedTuple):
    """A filter, and the centred frequency indices beyond which its gain is zero."""

    scale: int
    plan_index: int
    direction: tuple[float, float]
    strips: tuple[int, int]
    """The start and stop along y, in strips."""
    columns: tuple[int, int]
    is_first_of_scale: bool


def plan_axis(length: int) -> Axis:
    """Return a cached axis. Objects have many short lengths, and long ones have large plans."""
    return (_plan_short_axis if length <= 256 else _plan_long_axis)(length)


def _build_axis(length: int) -> Axis:
    plans = plan_transforms(length, [length >> scale for scale in range(1, _SCALE_COUNT + 1)])
    return Axis(length, pad_to_lanes(length) // LANES, plans)


_plan_short_axis, _plan_long_axis = (
    functools.cache(_build_axis),
    functools.lru_cache(8)(_build_axis),
)


@leaf
def get_band(index: int, height: int, width: int, is_transposed: bool) -> Band:
    scale, orientation = _BAND_SCALES[index], (index - 1) % ORIENTATION_COUNT
    angle = math.pi * orientation / ORIENTATION_COUNT
    cosine, sine = math.cos(angle), math.sin(angle)
    direction = (sine, cosine) if is_transposed else (cosine, sine)
    top, bottom = _find_support(height, scale, direction[1], direction[0])
    columns = _find_support(width, scale, direction[0], direction[1])
    strips, plan_index = (top // LANES, pad_to_lanes(bottom) // LANES), min(scale, _SCALE_COUNT) - 1
    return Band(
        scale, max(plan_index, 0), direction, strips, columns, orientation == 0 or index == 0
    )


@leaf
def load_columns(plane: Array, height: int, stride: int, strip: int, work: Workspace) -> None:
    """Make a strip of columns the input of a transform."""
    for y in range(height):
        store(work[0], y * LANES, load(plane, y * stride + strip * LANES))
        store(work[1], y * LANES, simd.broadcast_like(plane, 0.0))


@leaf
def store_spectrum(work: Workspace, offset: int, width: int, strip: int, spectrum: Array) -> None:
    """Store the conjugate of an inverse transform, which for a real image is the forward one."""
    for x in range(width):
        target = 2 * (strip * width + x) * LANES
        store(spectrum, target, load(work[0], offset + x * LANES))
        store(spectrum, target + LANES, 0.0 - load(work[1], offset + x * LANES))


@leaf
def clear_input(work: Workspace, length: int) -> None:
    for i in range(length * LANES):
        work[0][i] = work[1][i] = 0.0


@leaf
def fill_radial_gains(scale: int, height: int, width: int, work: Workspace, gains: Array) -> None:
    """Fill in the factor that the orientations of `scale` share, by strip and by `abs(fx)`."""
    top, bottom = _find_support(height, scale, 0.0, 0.0)
    for strip in range(top // LANES, pad_to_lanes(bottom) // LANES):
        fy, step = _get_frequencies(strip, height, scale, work[2]), (2 << scale) / width
        for x in range(min(width >> scale, width // 2) + 1):
            gain = _compute_radial_gain(fy * fy + (x * step) ** 2, scale)
            store(gains, (strip * (width // 2 + 1) + x) * LANES, gain)


@leaf
def load_filtered(
    spectrum: Array, gains: Array, band: Band, height: int, width: int, strip: int, work: Workspace
) -> None:
    """Make a strip of the band's spectrum the input of a transform, which is zero elsewhere.

    The 90° phase shift of the oriented filters changes no statistic, and is omitted.
    """
    along_y = _get_frequencies(strip, height, band.scale, work[2]) * band.direction[1]
    step = np.float32((2 << band.scale) / width * band.direction[0])
    for x in range(band.columns[0], band.columns[1]):
        gain = load(gains, (strip * (width // 2 + 1) + abs(x - width // 2)) * LANES)
        if _HIGH_PASS < band.scale < _LOW_PASS:
            projection = max(along_y + np.float32(x - width // 2) * step, 0.0)
            gain = gain * projection * (projection * projection)
        source = 2 * (strip * width + x) * LANES
        store(work[0], x * LANES, load(spectrum, source) * gain)
        store(work[1], x * LANES, load(spectrum, source + LANES) * gain)


@leaf
def _get_frequencies(strip: int, length: int, scale: int, buffer: Array) -> Lanes:
    """Return the frequencies of a strip, relative to the peak of `scale`."""
    for lane in range(LANES):
        buffer[lane] = (strip * LANES + lane - length // 2) * (2 << scale) / length
    return load(buffer, 0)


@leaf
def _find_support(length: int, scale: int, parallel: float, normal: float) -> tuple[int, int]:
    """Return the range of centred frequency indices beyond which a band's gain is zero."""
    radius = length / (1 << scale)
    # An oriented band covers the half disc towards the direction `(parallel, normal)`.
    is_oriented = _HIGH_PASS < scale < _LOW_PASS
    below = radius * abs(normal) if is_oriented and parallel > 0 else radius
    above = radius * abs(normal) if is_oriented and parallel < 0 else radius
    return max(length // 2 - int(below), 0), min(length // 2 + int(above) + 1, length)


@leaf
def store_tiles(
    work: Workspace,
    source: tuple[int, int],
    steps: tuple[int, int],
    shape: tuple[int, int],
    column: int,
    tiles: Array,
) -> None:
    """Fill one column of the tiles. Vector i of tile j is element `j * steps[0] + i * steps[1]`.

    `source` is the offset and the number of the elements. Those beyond it are zero.
    """
    for row in range(shape[0]):
        for i in range(LANES):
            index, target = row * steps[0] + i * steps[1], (row * shape[1] + column) * _TILE_SIZE
            real = imaginary = simd.broadcast_like(tiles, 0.0)
            if index < source[1]:
                real = load(work[0], source[0] + index * LANES)
                imaginary = load(work[1], source[0] + index * LANES)
            store(tiles, target + i * LANES, real)
            store(tiles, target + i * LANES + _TILE_SIZE // 2, imaginary)


@leaf
def load_tiles(tiles: Array, origin: int, columns: tuple[int, int], work: Workspace) -> None:
    """Transpose a range of the row of tiles that starts at `origin` to the input of a transform."""
    for column in range(columns[0], columns[1]):
        source, target = (origin + column) * _TILE_SIZE, column * LANES * LANES
        simd.transpose_block(tiles, source, work[0], target)
        simd.transpose_block(tiles, source + _TILE_SIZE // 2, work[1], target)


@leaf
def _compute_radial_gain(square: Lanes, scale: int) -> Lanes:
    """Return a cosine of ±1 octave around frequency 1, from the squared frequency.

    The residuals have unit gain beyond their peak. The other scales are divided by the cube of
    the frequency, which the cube of its projection turns into an angular cos³ window.
    """
    square = max(square, 1.0 if scale == _LOW_PASS else 1 / 8)
    octaves = simd.log(min(square, 1.0 if scale == _HIGH_PASS else 8.0)) * (1 / math.log(4))
    distance = min(octaves * octaves, 1.0)
    series = distance * _COSINE_SERIES[0] + _COSINE_SERIES[1]
    for term in _COSINE_SERIES[2:]:
        series = series * distance + term
    gain = series * (1 - distance)
    if _HIGH_PASS < scale < _LOW_PASS:
        gain = gain * _ANGULAR_PEAK / (square * simd.sqrt(square))
    return gain
