"""Computes the energy maps of tiles and accumulates them, without storing whole maps.

The five horizontal passes are shared by all masks. Each mask then runs along vertical strips one
vector wide, with its vertical taps and a running sum in registers. The sums are transposed, so that
the horizontal window is a running sum too, and the cost hardly depends on its size. The mean filter
is linear, so its vertical window is shared as well, and each mask needs only one pass.
"""

import functools
from collections.abc import Callable

import numpy as np

from texturekit._kernels import simd
from texturekit._kernels.accumulators import accumulate_vectors, has_valid_pixel
from texturekit._kernels.simd import LANES, allocate_aligned, load, pad_to_lanes, store
from texturekit._runtime.jit import kernel, leaf
from texturekit._runtime.typing import Array, Floats, Integers
from texturekit.descriptors.laws.masks import VECTORS

ENERGIES = ("mean", "absolute", "std")
_MEAN, _ABSOLUTE, _STD = range(3)
_VECTOR_SUMS = VECTORS.sum(axis=1)
_PARITIES = (VECTORS[:, 0] != VECTORS[:, -1]).astype(int)  # 0 is symmetric, 1 antisymmetric.
# The rows of `strips`. The terms start with `window` zero vectors, so sums need no special start.
_TERMS, _SUMS, _SUMS_OF_SQUARES = range(3)


@functools.cache
def build_energy_kernel(energy: int) -> Callable[..., None]:
    """Return the kernel for one of `ENERGIES`, so that the other two are not compiled."""
    is_mean, is_std, has_column_sums = energy == _MEAN, energy == _STD, energy != _MEAN

    def measure_tiles(
        pixels: Array,
        masks: Array,
        tiles: Array,
        layout: Integers,
        offsets: Floats,
        pairs: Integers,
        is_merged: bool,
        is_signed: bool,
        window: int,
        origins: Floats,
        accumulators: Floats,
        maps: Array,
    ) -> None:
        """Accumulate each energy map E of each tile of a stack.

        Parameters
        ----------
        pixels
            Each tile minus its plane's offset, with a margin of `window // 2 + 2`.
        masks
            The transposed mask of each tile.
        is_signed
            Whether E keeps its sign. Merged maps do not.
        origins
            Per plane and map, a lower bound of E that is subtracted from it. If empty, E itself is
            accumulated, without logarithms.
        maps
            If not empty, it receives the maps and nothing is accumulated: `(tile, map, band of
            rows, column, row in the band)`.
        """
        (_, max_width, height), stride = masks.shape, pixels.shape[2]
        row_count, column_count = height + window - 1, pad_to_lanes(max_width + window - 1)
        vector_count = pairs[-1, 0] + 1
        pass_size, sums_size = (row_count + 4) * stride, height * column_count
        # malloc reuses one large block for the next stack; several would page-fault again.
        passes = allocate_aligned(vector_count * pass_size + 4 * sums_size, pixels.dtype)
        sums = passes[vector_count * pass_size :]
        strip_size = (max(row_count, column_count) + window) * LANES
        strips = allocate_aligned(3 * strip_size, pixels.dtype).reshape(3, strip_size)
        for i in range(window * LANES):
            strips[_TERMS, i] = 0
        y_signs = np.empty((2, row_count), pixels.dtype)
        x_signs = np.empty((2, column_count), pixels.dtype)
        line_buffer = allocate_aligned(max_width * LANES, np.float32)

        for position in range(len(tiles)):
            tile, grey, mask = tiles[position], pixels[position], masks[position]
            if not len(maps) and not has_valid_pixel(mask, 0, height):
                continue
            line = line_buffer[: tile.width * LANES]
            _fill_mirror_signs(tile.top - window // 2, layout[tile.plane, 1], y_signs)
            _fill_mirror_signs(tile.left - window // 2, layout[tile.plane, 2], x_signs)
            for vector in range(vector_count):
                row_pass = passes[vector * pass_size :]
                if is_mean:
                    for x in range(0, stride, LANES):
                        _convolve_strip(
                            _MEAN, grey, x, stride, vector, 0.0, y_signs, window, strips
                        )
                        _transpose_strip(
                            strips[_SUMS], window, height, row_pass[x * LANES :], stride
                        )
                else:
                    _filter_rows(grey, vector, x_signs, row_pass, row_count + 4)

            for index in range(len(pairs)):
                pair = pairs[index]
                # A merged map has two variants: the masks AB and BA.
                variants = 2 if is_merged and pair[0] != pair[1] else 1
                bias = offsets[tile.plane] * _VECTOR_SUMS[pair[0]] * _VECTOR_SUMS[pair[1]]
                if has_column_sums:
                    for variant in range(variants):
                        source, vertical = passes[pair[1 - variant] * pass_size :], pair[variant]
                        out = sums[2 * variant * sums_size :]
                        _sum_columns(
                            energy,
                            source,
                            vertical,
                            0.0 if is_std else bias,
                            y_signs,
                            window,
                            strips,
                            out,
                            column_count,
                        )
                for y in range(0, height, LANES):
                    for variant in range(variants):
                        if is_mean:
                            start = pair[variant] * pass_size + y * stride
                            vector, bias_sum = pair[1 - variant], bias * window
                            _convolve_strip(
                                _MEAN,
                                passes,
                                start,
                                LANES,
                                vector,
                                bias_sum,
                                x_signs,
                                window,
                                strips,
                            )
                            _store_means(strips[_SUMS], window, line, is_signed, variant)
                        else:
                            band = sums[2 * variant * sums_size + y * column_count :]
                            _sum_rows(band, sums_size, is_std, window, line, variant)
                    origin = origins[tile.plane, index] if len(origins) else 0.0
                    if len(maps):
                        _subtract_origin(line, origin, maps[position, index, y // LANES])
                        continue
                    if origin:
                        _subtract_origin(line, origin, line)
                    accumulator = accumulators[tile.index, index]
                    accumulate_vectors(
                        accumulator, line, tile.width, mask, y, height, len(origins) > 0
                    )

    measure_tiles.__qualname__ = f"measure_{ENERGIES[energy]}_energy"
    return kernel(measure_tiles)


@leaf
def _subtract_origin(line: Array, origin: float, target: Array) -> None:
    for i in range(0, len(line), LANES):
        store(target, i, load(line, i) - origin)


@leaf
def _fill_mirror_signs(start: int, length: int, signs: Array) -> None:
    """Fill one row per parity: an antisymmetric response changes sign in the mirrored border."""
    for i in range(signs.shape[1]):
        signs[0, i], signs[1, i] = 1, 1 if 0 <= start + i < length else -1


@leaf
def _broadcast_taps(vector: int, like: Array) -> tuple[simd.Lanes, ...]:
    """Return the weights of a Laws vector, reversed for convolution."""
    weights = VECTORS[vector]
    return (
        simd.broadcast_like(like, weights[4]),
        simd.broadcast_like(like, weights[3]),
        simd.broadcast_like(like, weights[2]),
        simd.broadcast_like(like, weights[1]),
        simd.broadcast_like(like, weights[0]),
    )


@leaf
def _filter_rows(grey: Array, vector: int, signs: Array, target: Array, row_count: int) -> None:
    """Convolve along the rows, and store the result strip by strip."""
    t0, t1, t2, t3, t4 = _broadcast_taps(vector, grey)
    for x in range(0, signs.shape[1], LANES):
        sign = load(signs[_PARITIES[vector]], x)
        for y in range(row_count):
            i = y * grey.shape[1] + x
            value = load(grey, i) * t0 + load(grey, i + 1) * t1 + load(grey, i + 2) * t2
            value = value + load(grey, i + 3) * t3 + load(grey, i + 4) * t4
            store(target, x * row_count + y * LANES, value * sign)


@leaf
def _convolve_strip(
    energy: int,
    source: Array,
    start: int,
    step: int,
    vector: int,
    bias: float,
    signs: Array,
    window: int,
    strips: Array,
) -> None:
    """Convolve along a strip, and store the sums over the last `window` steps in `strips`."""
    t0, t1, t2, t3, t4 = _broadcast_taps(vector, source)
    r0, r1 = load(source, start), load(source, start + step)
    r2, r3 = load(source, start + 2 * step), load(source, start + 3 * step)
    terms, sums, sums_of_squares = strips[_TERMS], strips[_SUMS], strips[_SUMS_OF_SQUARES]
    running = running_squares = simd.broadcast_like(source, 0.0)
    vector_signs = signs[_PARITIES[vector]]
    for i in range(len(vector_signs)):
        if energy == _STD and LANES < 16:  # Four float64 rows would use half the registers.
            r0, r1 = load(source, start + i * step), load(source, start + (i + 1) * step)
            r2, r3 = load(source, start + (i + 2) * step), load(source, start + (i + 3) * step)
        r4 = load(source, start + (i + 4) * step)
        term = r0 * t0 + bias + r1 * t1 + r2 * t2 + r3 * t3 + r4 * t4
        r0, r1, r2, r3 = r1, r2, r3, r4
        term = abs(term) if energy == _ABSOLUTE else term * vector_signs[i]
        store(terms, (i + window) * LANES, term)
        outgoing = load(terms, i * LANES)
        running = running + (term - outgoing)
        store(sums, i * LANES, running)
        if energy == _STD:
            running_squares = running_squares + (term - outgoing) * (term + outgoing)
            store(sums_of_squares, i * LANES, running_squares)


@leaf
def _transpose_strip(sums: Array, window: int, height: int, out: Array, column_count: int) -> None:
    """Transpose a strip's complete window sums into bands of `column_count` vectors."""
    for y in range(0, height, LANES):
        simd.transpose_block(sums, (y + window - 1) * LANES, out, y * column_count)


@leaf
def _sum_columns(
    energy: int,
    source: Array,
    vector: int,
    bias: float,
    signs: Array,
    window: int,
    strips: Array,
    target: Array,
    column_count: int,
) -> None:
    """Apply the vertical vector and window. For `std`, sums of squares follow the sums."""
    height = signs.shape[1] - window + 1
    for x in range(0, column_count, LANES):
        start = x * (signs.shape[1] + 4)
        _convolve_strip(energy, source, start, LANES, vector, bias, signs, window, strips)
        for moment in range(2 if energy == _STD else 1):
            bands = target[moment * height * column_count + x * LANES :]
            _transpose_strip(strips[_SUMS + moment], window, height, bands, column_count)


@leaf
def _sum_rows(
    band: Array, squares_start: int, is_std: bool, window: int, line: Array, variant: int
) -> None:
    """Apply the horizontal window to one band. For `std`, it also has sums of squares."""
    inverse_area, lead = 1 / window**2, (window - 1) * LANES
    running = running_squares = outgoing = outgoing_squares = simd.broadcast_like(band, 0.0)
    for i in range(0, lead, LANES):
        running = running + load(band, i)
        if is_std:
            running_squares = running_squares + load(band, squares_start + i)
    for i in range(0, len(line), LANES):
        running = running + (load(band, i + lead) - outgoing)
        outgoing = load(band, i)
        mean = running * inverse_area
        if is_std:
            incoming_squares = load(band, squares_start + i + lead)
            running_squares = running_squares + (incoming_squares - outgoing_squares)
            outgoing_squares = load(band, squares_start + i)
            variance = simd.to_float32(running_squares * inverse_area - mean * mean)
            _store_energy(line, i, simd.sqrt(max(variance, 0.0)), variant)
        else:
            _store_energy(line, i, simd.to_float32(abs(mean)), variant)  # Sums can round below 0.


@leaf
def _store_means(sums: Array, window: int, line: Array, is_signed: bool, variant: int) -> None:
    for i in range(0, len(line), LANES):
        mean = simd.to_float32(load(sums, i + (window - 1) * LANES) * (1 / window**2))
        _store_energy(line, i, mean if is_signed else abs(mean), variant)


@leaf
def _store_energy(line: Array, i: int, energy: simd.Lanes, variant: int) -> None:
    """Store variant 0, or average variant 1 with it."""
    store(line, i, (load(line, i) + energy) * 0.5 if variant else energy)
