"""The sums over each band of the pyramid, accumulated strip by strip as the band is computed."""

import itertools

import numpy as np

from texturekit._kernels import simd
from texturekit._kernels.fourier import Workspace, allocate_workspace, run_transform
from texturekit._kernels.simd import (
    LANES,
    allocate_aligned,
    load,
    pad_to_lanes,
    select_lanes,
    store,
)
from texturekit._runtime.jit import kernel, leaf
from texturekit._runtime.typing import Array, Floats
from texturekit.descriptors.stsim import pyramid
from texturekit.descriptors.stsim.pyramid import BANDS, ORIENTATION_COUNT, ORIENTED_BANDS, Axis

# Orientations within a scale, then neighbouring scales of one orientation.
BAND_PAIRS = [
    *((a, b) for a, b in itertools.combinations(ORIENTED_BANDS, 2) if a[:2] == b[:2]),
    *zip(ORIENTED_BANDS, ORIENTED_BANDS[ORIENTATION_COUNT:], strict=False),
]
FIRST_BANDS, SECOND_BANDS = np.array([[BANDS.index(p[i]) for p in BAND_PAIRS] for i in (0, 1)])
# The earlier bands that each band is paired with, padded to four with its own index.
_PAIRED_BANDS = np.array(
    [[*FIRST_BANDS[band == SECOND_BANDS], *[band] * 4][:4] for band in range(len(BANDS))]
)
# The columns of `sums`. A lag has two: along x, then along y.
MAGNITUDE, ENERGY, LAG_REAL, LAG_IMAGINARY, _REAL, _IMAGINARY = 0, 1, 2, 4, 6, 7
_SUM_COUNT, _BAND_COUNT = 8, len(BANDS)
_RING_SIZE = ORIENTATION_COUNT + 1  # Paired bands are at most `ORIENTATION_COUNT` apart.
# The ring buffer of magnitudes, two complex planes (spectrum and tiles), and the radial gains.
_HALF_PLANE_COUNT = 2 * _RING_SIZE + 8 + 1
_CHUNK_SIZE = 64  # The number of terms of a float32 sum, before it is added in float64.


def allocate_buffer(height: int, width: int) -> Array:
    """Return the memory for `sum_bands`. One allocation, unlike several, is reused by malloc."""
    half_plane_size = pad_to_lanes(height) * (pad_to_lanes(width) + LANES) // 2
    return allocate_aligned(_HALF_PLANE_COUNT * half_plane_size, np.float32)


@kernel
def sum_bands(
    buffer: Array, y_axis: Axis, x_axis: Axis, is_transposed: bool, masks: Array, pixel_count: int
) -> tuple[Floats, Floats]:
    """Return each band's sums, and the sums of products of two bands' centred magnitudes.

    `buffer` starts with the image, in rows padded to whole vectors. `masks` has the shape
    `(strips, height or 1, LANES)`. Strip i holds the columns `i + lane * x_axis.strip_count`, so
    that the next strip holds their right neighbours, and there is one more strip for the last's.
    """
    (height, y_strips, _), (width, x_strips, _) = y_axis, x_axis
    size = 2 * len(buffer) // _HALF_PLANE_COUNT
    spectrum, tiles = buffer[_RING_SIZE * size :], buffer[(_RING_SIZE + 2) * size :]
    gains, workspace_size = buffer[(_RING_SIZE + 4) * size :], 0
    for plan in y_axis.plans + x_axis.plans:
        workspace_size = max(workspace_size, plan.workspace_size)
    work, previous = allocate_workspace(workspace_size), allocate_workspace(height * LANES)

    y_plan, x_plan = y_axis.plans[0], x_axis.plans[0]
    for strip in range(x_strips):
        pyramid.load_columns(buffer, height, x_strips * LANES, strip, work)
        run_transform(y_plan, work)
        source = y_plan.output_offset, height
        pyramid.store_tiles(work, source, (LANES, 1), (y_strips, x_strips), strip, tiles)
    for strip in range(y_strips):
        pyramid.load_tiles(tiles, strip * x_strips, (0, x_strips), work)
        run_transform(x_plan, work)
        pyramid.store_spectrum(work, x_plan.output_offset, width, strip, spectrum)

    sums, products = np.zeros((_BAND_COUNT, _SUM_COUNT)), np.zeros((_BAND_COUNT, _BAND_COUNT))
    for index in range(_BAND_COUNT):
        band = pyramid.get_band(index, height, width, is_transposed)
        y_plan, x_plan = y_axis.plans[band.plan_index], x_axis.plans[band.plan_index]
        if band.is_first_of_scale:
            pyramid.fill_radial_gains(band.scale, height, width, work, gains)
        pyramid.clear_input(work, width)
        for strip in range(band.strips[0], band.strips[1]):
            pyramid.load_filtered(spectrum, gains, band, height, width, strip, work)
            run_transform(x_plan, work)
            source = x_plan.output_offset, width
            pyramid.store_tiles(work, source, (1, x_strips), (len(masks), y_strips), strip, tiles)
        pyramid.clear_input(work, height)
        magnitudes, totals = buffer[index % _RING_SIZE * size :], sums[index]
        # A band's mean is zero over the whole image. Under a mask, a first pass measures it.
        for _ in range(1 if masks.shape[1] == 1 else 2):
            mean = totals[_REAL] / pixel_count, totals[_IMAGINARY] / pixel_count
            for column in range(_SUM_COUNT):
                totals[column] = 0.0
            for strip in range(len(masks)):
                pyramid.load_tiles(tiles, strip * y_strips, band.strips, work)
                run_transform(y_plan, work)
                offset = y_plan.output_offset
                _add_strip(work, offset, height, mean, masks, strip, previous, magnitudes, totals)
        if 0 < index < _BAND_COUNT - 1:
            mean_magnitude = totals[MAGNITUDE] / pixel_count
            _add_products(buffer, size, index, height, masks, mean_magnitude, products)
    return sums, products


@leaf
def _add_strip(
    work: Workspace,
    offset: int,
    height: int,
    mean: tuple[float, float],
    masks: Array,
    strip: int,
    previous: Workspace,
    magnitudes: Array,
    totals: Floats,
) -> None:
    """Add a strip to `totals`, and store its magnitudes and, in `previous`, its centred values.

    The first strip has no left neighbour. The last repeats columns, and adds only its lag along x.
    """
    upper_real = upper_imaginary = zero = simd.broadcast_like(magnitudes, 0.0)
    for start in range(0, height, _CHUNK_SIZE):
        magnitude_sum = energy = x_real = y_real = x_imaginary = y_imaginary = zero
        real_sum = imaginary_sum = zero
        for y in range(start, min(start + _CHUNK_SIZE, height)):
            index, position = y * LANES, (strip * height + y) * LANES
            real, imaginary = load(work[0], offset + index), load(work[1], offset + index)
            square = real * real + imaginary * imaginary
            magnitude = simd.sqrt(square)
            if masks.shape[1] > 1:  # Without a mask, the padding is zero already.
                mask = load(masks, position)
                magnitude = select_lanes(mask, magnitude, 0.0)
                real = select_lanes(mask, real - mean[0], 0.0)
                imaginary = select_lanes(mask, imaginary - mean[1], 0.0)
                real_sum, imaginary_sum = real_sum + real, imaginary_sum + imaginary
                square = real * real + imaginary * imaginary
            store(magnitudes, position, magnitude)
            left_real, left_imaginary = load(previous[0], index), load(previous[1], index)
            store(previous[0], index, real)
            store(previous[1], index, imaginary)
            magnitude_sum, energy = magnitude_sum + magnitude, energy + square
            # The parentheses keep the products out of each sum's dependency chain.
            x_real = x_real + (left_real * real + left_imaginary * imaginary)
            x_imaginary = x_imaginary + (left_imaginary * real - left_real * imaginary)
            y_real = y_real + (upper_real * real + upper_imaginary * imaginary)
            y_imaginary = y_imaginary + (upper_imaginary * real - upper_real * imaginary)
            upper_real, upper_imaginary = real, imaginary
        if strip > 0:
            totals[LAG_REAL] += simd.reduce_sum(x_real)
            totals[LAG_IMAGINARY] += simd.reduce_sum(x_imaginary)
        if strip < len(masks) - 1:
            totals[MAGNITUDE] += simd.reduce_sum(magnitude_sum)
            totals[ENERGY] += simd.reduce_sum(energy)
            totals[LAG_REAL + 1] += simd.reduce_sum(y_real)
            totals[LAG_IMAGINARY + 1] += simd.reduce_sum(y_imaginary)
            totals[_REAL] += simd.reduce_sum(real_sum)
            totals[_IMAGINARY] += simd.reduce_sum(imaginary_sum)


@leaf
def _add_products(
    ring: Array, size: int, band: int, height: int, masks: Array, mean: float, products: Floats
) -> None:
    """Centre the magnitudes of `band`, and multiply them by their own and by earlier bands'."""
    zero, mask_step = simd.broadcast_like(ring, 0.0), LANES * (masks.shape[1] > 1)
    others, own = _PAIRED_BANDS[band], band % _RING_SIZE * size
    a, b = others[0] % _RING_SIZE * size, others[1] % _RING_SIZE * size
    c, d = others[2] % _RING_SIZE * size, others[3] % _RING_SIZE * size
    for strip in range(len(masks) - 1):
        for start in range(0, height, _CHUNK_SIZE):
            own_sum = a_sum = b_sum = c_sum = d_sum = zero
            for y in range(start, min(start + _CHUNK_SIZE, height)):
                i = (strip * height + y) * LANES
                mask = load(masks, strip * masks.shape[1] * LANES + y * mask_step)
                value = select_lanes(mask, load(ring, own + i) - mean, 0.0)
                store(ring, own + i, value)
                own_sum = own_sum + value * value
                a_sum, b_sum = a_sum + value * load(ring, a + i), b_sum + value * load(ring, b + i)
                c_sum, d_sum = c_sum + value * load(ring, c + i), d_sum + value * load(ring, d + i)
            products[band, band] += simd.reduce_sum(own_sum)
            for index, total in enumerate((a_sum, b_sum, c_sum, d_sum)):
                if others[index] != band:
                    products[others[index], band] += simd.reduce_sum(total)
