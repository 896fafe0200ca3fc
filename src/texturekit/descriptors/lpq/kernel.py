"""Phase codes from separable filters, in float64.

The filters read only differences between the pixels of a window. So on integers an added constant
changes no intermediate value, and a code depends on nothing outside its window.
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from texturekit._image.grey import GreyImage
from texturekit._image.quantization import ARITHMETIC_TOLERANCE
from texturekit._kernels.simd import HALF_LANES, Lanes, load_half, select_lanes, store
from texturekit._runtime.jit import as_readonly, kernel, leaf
from texturekit._runtime.threads import run_in_threads, split_range
from texturekit._runtime.typing import Array, Box, Floats, Mask

_TILE_SHAPE = 128, 256
_MIN_THREADED_PIXELS = 2**18
_MAX_EXACT_VALUE = 2**46  # Up to here, float64 holds the sum of two rows of the largest window.
# The offsets of a row's horizontal responses, which are stored together.
_BOX, _COSINE, _SINE, _VARIATION, _ROW_SIZE = range(0, 5 * HALF_LANES, HALF_LANES)

type Taps = tuple[tuple[float, float], ...]


class PhaseFilters(NamedTuple):
    """The filters of one window size."""

    taps: Taps
    """The cosine and the sine at each offset from 1. Loops over a tuple are unrolled."""
    rotations: Floats
    """The weights that decorrelate two even, then two odd responses. Empty for no decorrelation."""

    @property
    def radius(self) -> int:
        return len(self.taps)


@functools.lru_cache(64)
def build_filters(window: int, correlation: float | None) -> PhaseFilters:
    """Return the filters for pixels whose correlation is `correlation ** distance`.

    The square's symmetry splits the covariance of the 8 coefficients into 2 x 2 blocks and single
    entries. Solving those fixes the basis, which has equal eigenvalues, on every platform.
    """
    angles = math.tau / window * np.arange(-(window // 2), window // 2 + 1)
    box, cosine, sine = np.ones(window), np.cos(angles), np.sin(angles)
    taps, weights = np.column_stack([cosine, sine])[window // 2 + 1 :], []
    if correlation is not None:
        offsets = np.indices((window, window)).reshape(2, -1)
        pixel_covariance = correlation ** np.hypot(*(offsets[:, None] - offsets[..., None]))
        even = np.outer(box, cosine) + np.outer(cosine, box), np.outer(cosine, cosine)
        odd = np.outer(box, sine), np.outer(cosine, sine)
        # `norms` make each pair an orthonormal combination of the coefficients.
        for pair, norms in (even, np.sqrt([0.5, 2])), (odd, np.sqrt([1, 2])):
            filters = np.reshape(pair, (2, -1)) * norms[:, None]
            (first, mixed), (_, second) = filters @ pixel_covariance @ filters.T
            angle = math.atan2(2 * mixed, first - second) / 2
            cos, sin = math.cos(angle), math.sin(angle)
            weights += [*(np.array([[cos, sin], [-sin, cos]]) * norms).flat]
    return PhaseFilters(
        tuple(map(tuple, taps.tolist())), as_readonly(np.array(weights), np.float64)
    )


def compute_codes(image: GreyImage, filters: PhaseFilters) -> tuple[Array, Mask]:
    """Return the uint8 codes without the margin, and where their windows have only valid pixels."""
    pixels, mask, margins = image.pixels, image.mask, 2 * filters.radius
    if pixels.itemsize == 8 and image.is_whole:
        low, high = image.extremes()
        if high - low < _MAX_EXACT_VALUE <= max(-low, high):
            pixels = pixels - pixels.min()
    shape = pixels.shape[0] - margins, pixels.shape[1] - margins
    codes, valid = np.empty(shape, np.uint8), np.empty(shape, bool)
    # Each of the window's pixels may have been rounded when it was stored.
    rounding = 0.0 if image.is_whole else image.rounding / 2

    def process_tile(tile: Box) -> None:
        rows, columns = tile
        box = np.s_[rows.start : rows.stop + margins, columns.start : columns.stop + margins]
        source = pixels[box]
        buffer = np.zeros(source.size + HALF_LANES)  # The last vector may read beyond the tile.
        values = buffer[:-HALF_LANES].reshape(source.shape)
        values[:] = source if mask is None else np.where(mask[box], source, np.nan)
        _fill_codes(values, *filters, rounding, rows.start, columns.start, codes, valid)

    tiles = list(itertools.product(*map(split_range, shape, _TILE_SHAPE, strict=True)))
    list(
        run_in_threads(
            process_tile, tiles, image.n_jobs if codes.size >= _MIN_THREADED_PIXELS else 1
        )
    )
    return codes, valid


@kernel
def _fill_codes(
    values: Floats,
    taps: Taps,
    rotations: Floats,
    rounding: float,
    top: int,
    left: int,
    codes: Array,
    valid: Mask,
) -> None:
    """Filter strips that are one vector wide, which stay in the L1 cache. NaN is a masked pixel."""
    (row_count, stride), radius = values.shape, len(taps)
    height, width = row_count - 2 * radius, stride - 2 * radius
    strip, results = (
        np.empty(row_count * _ROW_SIZE),
        np.empty((height, width + HALF_LANES), np.float32),
    )
    for x in range(0, width, HALF_LANES):
        for y in range(row_count):
            _filter_row(values, y * stride + x + radius, taps, strip, y * _ROW_SIZE)
        for y in range(height):
            code = _compute_code(strip, (y + radius) * _ROW_SIZE, taps, rotations, rounding)
            store(results, y * (width + HALF_LANES) + x, code)
    for y in range(height):
        source, code_row, valid_row = results[y], codes[top + y, left:], valid[top + y, left:]
        for x in range(width):
            valid_row[x] = source[x] >= 0
            code_row[x] = np.int32(source[x] if source[x] >= 0 else np.float32(0))


@leaf
def _filter_row(values: Floats, index: int, taps: Taps, strip: Floats, start: int) -> None:
    center = load_half(values, index)
    box = cosine = sine = variation = center - center
    for tap in range(len(taps)):
        after, before = load_half(values, index + tap + 1), load_half(values, index - tap - 1)
        even, odd = (after - center) + (before - center), after - before
        box, variation = box + (after + before), variation + (abs(even) + abs(odd))
        cosine, sine = cosine + even * taps[tap][0], sine + odd * taps[tap][1]
    store(strip, start + _BOX, box + center)
    store(strip, start + _COSINE, cosine)
    store(strip, start + _SINE, sine)
    store(strip, start + _VARIATION, variation)


@leaf
def _filter_column(strip: Floats, index: int, taps: Taps) -> tuple[Lanes, Lanes, Lanes]:
    """Return the box, cosine and sine responses."""
    box = center = load_half(strip, index)
    cosine = sine = center - center
    twice = center + center
    for tap in range(len(taps)):
        offset = (tap + 1) * _ROW_SIZE
        after, before = load_half(strip, index + offset), load_half(strip, index - offset)
        total = after + before
        box = box + total
        cosine, sine = (
            cosine + (total - twice) * taps[tap][0],
            sine + (after - before) * taps[tap][1],
        )
    return box, cosine, sine


@leaf
def _compute_code(
    strip: Floats, index: int, taps: Taps, rotations: Floats, rounding: float
) -> Lanes:
    """Return the codes as floats: NaN where a window has a masked pixel.

    A response is named by its horizontal, then its vertical filter: box, cosine or sine.
    """
    variation = _filter_column(strip, index + _VARIATION, taps)[0]
    total, bc, bs = _filter_column(strip, index + _BOX, taps)
    variation = variation + (abs(bc) + abs(bs))
    # A response within the rounding error of the window's values is zero, which sets its bit.
    limit = variation * -(ARITHMETIC_TOLERANCE + 2 * rounding) - abs(total) * rounding
    cb, cc, cs = _filter_column(strip, index + _COSINE, taps)
    sb, sc, ss = _filter_column(strip, index + _SINE, taps)
    code = variation * 0.0
    if not len(rotations):
        code = _set_bits(code, 1.0, limit, cb, bc, cc - ss, cc + ss)
        return _set_bits(code, 16.0, limit, sb, bs, sc + cs, sc - cs)
    a, b, c, d = rotations[0], rotations[1], rotations[2], rotations[3]
    axial = cb + bc
    code = _set_bits(code, 1.0, limit, axial * a + cc * b, axial * c + cc * d, cb - bc, 0.0 - ss)
    a, b, c, d = rotations[4], rotations[5], rotations[6], rotations[7]
    return _set_bits(
        code, 16.0, limit, sb * a + sc * b, sb * c + sc * d, bs * a + cs * b, bs * c + cs * d
    )


@leaf
def _set_bits(
    code: Lanes, bit: float, limit: Lanes, first: Lanes, second: Lanes, third: Lanes, fourth: Lanes
) -> Lanes:
    code = select_lanes(first >= limit, code + bit, code)
    code = select_lanes(second >= limit, code + 2 * bit, code)
    code = select_lanes(third >= limit, code + 4 * bit, code)
    return select_lanes(fourth >= limit, code + 8 * bit, code)
