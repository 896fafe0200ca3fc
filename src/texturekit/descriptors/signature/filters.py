"""Smoothing and derivatives of float64 planes, which are mirrored at their edges.

Arrays are flat, and planes in them are given by their start: views would double the compile time.
"""

import numpy as np

from texturekit._kernels.loops import disable_unrolling
from texturekit._kernels.planes import mirror_index
from texturekit._kernels.simd import LANES, load, store
from texturekit._runtime.jit import leaf
from texturekit._runtime.typing import Floats

type PlaneShape = tuple[int, int, int]  # The height, the width and the row stride.


@leaf
def smooth_plane(
    source: Floats, start: int, shape: PlaneShape, step: int, line: Floats, out: Floats, target: int
) -> None:
    """Filter both axes with (1, 4, 6, 4, 1) / 16, whose taps are `step` pixels apart."""
    (height, width, stride), radius = shape, 2 * step
    for y in range(height):
        a = start + mirror_index(y - radius, height) * stride
        b = start + mirror_index(y - step, height) * stride
        d = start + mirror_index(y + step, height) * stride
        e = start + mirror_index(y + radius, height) * stride
        _apply_taps(source, (a, b, start + y * stride, d, e), width, line, radius)
        _mirror_ends(line, radius, radius + width, radius)
        _apply_taps(line, (0, step, radius, 3 * step, 4 * step), width, out, target + y * stride)


@leaf
def load_lines(
    plane: Floats, start: int, shape: PlaneShape, y: int, step: int, lines: Floats
) -> None:
    """Store row `y`, and the sum and the difference of the rows `step` below and above it."""
    (height, width, stride), size = shape, len(lines) // 3
    above = start + mirror_index(y - step, height) * stride
    below = start + mirror_index(y + step, height) * stride
    for x in range(0, width, LANES):
        disable_unrolling()
        north, south = load(plane, above + x), load(plane, below + x)
        store(lines, step + x, load(plane, start + y * stride + x))
        store(lines, size + step + x, south + north)
        store(lines, 2 * size + step + x, south - north)
    for first in range(step, 3 * size, size):
        disable_unrolling()
        _mirror_ends(lines, first, first + width, step)


@leaf
def compute_derivatives(lines: Floats, x: int, step: int) -> tuple[float, float, float]:
    """Return the squared gradient norm, squared twist and Laplacian: all rotation-invariant.

    The twist is the difference of the Hessian's eigenvalues. The weights of the diagonal neighbours
    make the discretisation error isotropic.
    """
    west, center, east = np.uint64(x), np.uint64(x + step), np.uint64(x + 2 * step)
    sums, differences = np.uint64(len(lines) // 3), np.uint64(len(lines) // 3 * 2)
    east_sum, west_sum, center_sum = lines[sums + east], lines[sums + west], lines[sums + center]
    east_difference, west_difference = lines[differences + east], lines[differences + west]
    dx = (4 * (lines[east] - lines[west]) + (east_sum - west_sum)) * (1 / 12)
    dy = (4 * lines[differences + center] + (east_difference + west_difference)) * (1 / 12)
    horizontal_sum = lines[east] + lines[west]
    dxx_minus_dyy = horizontal_sum - center_sum
    twice_dxy = (east_difference - west_difference) * 0.5
    edges, corners = horizontal_sum + center_sum, east_sum + west_sum
    laplacian = (4 * edges + corners - 20 * lines[center]) * (1 / 6)
    return dx * dx + dy * dy, dxx_minus_dyy * dxx_minus_dyy + twice_dxy * twice_dxy, laplacian


@leaf
def _apply_taps(
    source: Floats, starts: tuple[int, int, int, int, int], width: int, out: Floats, target: int
) -> None:
    a, b, c, d, e = starts
    for x in range(0, width, LANES):
        disable_unrolling()
        outer, inner = (
            load(source, a + x) + load(source, e + x),
            load(source, b + x) + load(source, d + x),
        )
        # Products by powers of two are exact, so fused multiply-adds round as any CPU does.
        center = load(source, c + x)
        store(out, target + x, (outer + inner * 4.0 + (center * 4.0 + center * 2.0)) * (1 / 16))


@leaf
def _mirror_ends(line: Floats, first: int, end: int, radius: int) -> None:
    """Fill `radius` elements at each end, outwards, so that a short line is mirrored repeatedly."""
    for distance in range(radius):
        disable_unrolling()
        line[np.uint64(first - 1 - distance)] = line[np.uint64(first + distance)]
        line[np.uint64(end + distance)] = line[np.uint64(end - 1 - distance)]
