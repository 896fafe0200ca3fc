"""The pixel rules of `Signature`, and the two passes over tiles: for means, then for counts.

`masks` are 1 for the pixels that are counted, and 0 for those that are only read as neighbours.
A value must exceed a threshold by more than `tolerance`, so rounding never decides a code.
"""

import math
from typing import Any

import numpy as np

from texturekit._kernels.bin_counting import HISTOGRAM_COPIES, increment_bins
from texturekit._kernels.loops import disable_unrolling
from texturekit._runtime.jit import leaf, leaf_kernel
from texturekit._runtime.typing import Array, Floats
from texturekit.descriptors.signature.filters import compute_derivatives, load_lines, smooth_plane

_SHAPES = ("slope", "peak", "ridge", "saddle", "valley", "pit")
CODES = {
    "relief": tuple(
        f"{sign}{steep}{twisted}"
        for twisted in ("", "_twisted")
        for steep in ("", "_steep")
        for sign in ("convex", "even", "concave")
    ),
    "form": tuple(f"{level}_{shape}" for level in ("weak", "usual", "strong") for shape in _SHAPES),
    "shape": _SHAPES,
}
"""The names of each code's values."""
FIRST_SCALES = (0, 0, 1)
"""Each code is counted at three scales, from this one on."""
SUPPORT_RADIUS = 20
"""The maximum distance at which a pixel affects a code: through the local mean at scale 2."""
MEAN_COUNT = 6
"""The gradient norm and the twist at scales 0 to 2."""

# Per scale, the tap spacing of its smoothing filter and of its derivatives.
_STEPS = (1, 1, 2, 4)
# Laplacian / twist is 0 on a saddle, 1 on a line and infinite on a spot. These bisect the angles.
_LINE_RATIO, _SPOT_RATIO = math.tan(math.pi / 8), math.tan(3 * math.pi / 8)
_CURVED_FACTOR = 1.6  # Times the gradient norm.
_USUAL_FACTOR, _STRONG_FACTOR = 0.7, 1.3  # Times the local mean strength.
_OUTLIER_FACTOR = 2.0  # Times the image's mean gradient norm or twist.
_BLOCK_PIXELS = 1024
_NO_MEANS, _NO_TOLERANCES, _NO_CODES = np.empty((0, 0)), np.empty(0), np.empty(0, np.uint8)


def sum_derivatives(pixels: Floats, masks: Array, tiles: Array, sums: Floats) -> None:
    """Sum each tile's gradient norms and twists."""
    _run_scales(pixels, masks.reshape(-1), tiles, _NO_MEANS, _NO_TOLERANCES, sums, _NO_CODES)


def compute_tile_codes(pixels: Floats, tiles: Array, means: Floats, tolerances: Floats) -> Array:
    """Return `(tile, code, scale, row, column)`."""
    codes = np.empty((len(tiles), len(CODES), len(_STEPS), *pixels.shape[1:]), np.uint8)
    _run_scales(pixels, _NO_CODES, tiles, means, tolerances, _NO_MEANS, codes.reshape(-1))
    return codes


def count_codes(
    pixels: Floats,
    masks: Array,
    tiles: Array,
    means: Floats,
    tolerances: Floats,
    layout: Array,
    counts: Floats,
) -> None:
    """Count each tile's codes. A row of `layout` has a code, a first bin and three strides."""
    codes = compute_tile_codes(pixels, tiles, means, tolerances).reshape(-1)
    buffers = (
        np.empty(_BLOCK_PIXELS, np.uint16),
        np.zeros((len(tiles), HISTOGRAM_COPIES, counts.shape[1] + 1), np.uint32),
    )
    _count_code_planes(codes, masks.reshape(-1), masks.shape, tiles, layout, *buffers, counts)


def _run_scales(pixels: Floats, *arguments: Array) -> None:
    # Page faults cost more than the arithmetic, so the planes reuse one allocation.
    _, height, stride = shape = pixels.shape
    buffers = np.empty(4 * height * stride), np.zeros(3 * (stride + 16)), np.empty(2 * stride)
    _process_scales(pixels.reshape(-1), shape, *buffers, *arguments)


@leaf_kernel
def _process_scales(
    pixels: Floats,
    stack_shape: tuple[int, int, int],
    planes: Floats,
    lines: Floats,
    columns: Floats,
    masks: Array,
    tiles: Array,
    means: Floats,
    tolerances: Floats,
    sums: Floats,
    codes: Array,
) -> None:
    """Fill `codes`, or add to `sums` if that is empty. One kernel compiles faster than two."""
    stride, size, is_coding = stack_shape[2], stack_shape[1] * stack_shape[2], len(codes) > 0
    for i in range(len(tiles)):
        tile, source, start = tiles[i], pixels, i * size
        shape = height, width, _ = tile.height, tile.width, stride
        for scale in range(4 if is_coding else 3):
            step, mean = _STEPS[scale], 2 * min(scale, 2)
            reliefs, strength, scratch = (12 * i + scale) * size, 3 * size, (1 - scale % 2) * size
            # The plane is smoothed, and then twice its strength, for the local mean of that.
            for stage in range(3 if is_coding and scale < 3 else 1):
                if stage or scale:
                    first = start if stage == 0 else strength if stage == 1 else scratch
                    target = scale % 2 * size if stage == 0 else scratch if stage == 1 else 2 * size
                    spacing = 2 * step if stage == 2 else step
                    smooth_plane(
                        planes if stage else source, first, shape, spacing, lines, planes, target
                    )
                    if stage == 0:
                        source, start = planes, target
                for y in range(0 if stage else height):
                    load_lines(source, start, shape, y, step, lines)
                    if is_coding:
                        tolerance = tolerances[tile.plane]
                        steep = _OUTLIER_FACTOR * means[tile.plane, mean] + tolerance
                        twisted = _OUTLIER_FACTOR * means[tile.plane, mean + 1] + tolerance
                        row = (
                            reliefs + y * stride,
                            reliefs + 8 * size + y * stride,
                            strength + y * stride,
                        )
                        _encode_row(
                            lines, step, width, (steep, twisted, tolerance), codes, planes, row
                        )
                    else:
                        _add_row(lines, step, width, masks, i * size + y * stride, y > 0, columns)
            if not is_coding:
                for x in range(width):
                    disable_unrolling()
                    sums[tile.index, 2 * scale] += columns[x]
                    sums[tile.index, 2 * scale + 1] += columns[np.uint64(stride + x)]
            elif scale < 3:
                forms = reliefs + 4 * size
                _encode_forms(planes, size, height * stride, tolerances[tile.plane], codes, forms)


@leaf_kernel
def _count_code_planes(
    codes: Array,
    masks: Array,
    stack_shape: tuple[int, int, int],
    tiles: Array,
    layout: Array,
    bins: Array,
    histograms: Array,
    counts: Floats,
) -> None:
    """The last bin of `histograms` takes the pixels that are not counted."""
    stride, size, bin_count = stack_shape[2], stack_shape[1] * stack_shape[2], counts.shape[1]
    for i in range(len(tiles)):
        tile, tile_index = tiles[i], tiles[i].index
        stop = (tile.height - tile.halo_bottom) * stride
        for start in range(tile.halo_top * stride, stop, _BLOCK_PIXELS):
            length = min(_BLOCK_PIXELS, stop - start)
            for row in range(len(layout)):
                code, first_bin = layout[row, 0], layout[row, 1]
                a, b, c = layout[row, 2], layout[row, 3], layout[row, 4]
                first = (12 * i + 4 * code + FIRST_SCALES[code]) * size + start
                for x in range(length):
                    index = _add_product(first_bin, a, codes[np.uint64(first + x)])
                    index = _add_product(index, b, codes[np.uint64(first + size + x)])
                    index = _add_product(index, c, codes[np.uint64(first + 2 * size + x)])
                    # Arithmetic, since a branch would become masked loads, which bytes lack.
                    is_excluded = np.uint8(masks[np.uint64(i * size + start + x)] == 0)
                    bins[x] = _add_product(index, np.uint16(bin_count - index), is_excluded)
                increment_bins(bins, 0, length, histograms, i)
        for index in range(bin_count):
            total = 0
            for copy in range(HISTOGRAM_COPIES):
                total += histograms[i, copy, index]
            counts[tile_index, index] = total


@leaf
def _add_product(total: Any, stride: Any, code: Any) -> Any:
    """The casts keep the SIMD lanes 16 bits wide."""
    return np.uint16(np.uint16(total) + np.uint16(np.uint16(stride) * np.uint16(code)))


@leaf
def _add_row(
    lines: Floats, step: int, width: int, masks: Array, start: int, has_sums: bool, columns: Floats
) -> None:
    """A sum per column vectorises, and has the same order on every CPU."""
    for x in range(width):
        gradient2, twist2, _ = compute_derivatives(lines, x, step)
        weight, j = masks[np.uint64(start + x)], np.uint64(len(columns) // 2 + x)
        gradient_sum, twist_sum = columns[x], columns[j]
        columns[x] = (gradient_sum if has_sums else 0.0) + math.sqrt(gradient2) * weight
        columns[j] = (twist_sum if has_sums else 0.0) + math.sqrt(twist2) * weight


@leaf
def _encode_row(
    lines: Floats,
    step: int,
    width: int,
    limits: tuple[float, float, float],
    codes: Array,
    planes: Floats,
    starts: tuple[int, int, int],
) -> None:
    (steep, twisted, tolerance), (reliefs, shapes, strengths) = limits, starts
    for x in range(width):
        gradient2, twist2, laplacian = compute_derivatives(lines, x, step)
        gradient, twist = math.sqrt(gradient2), math.sqrt(twist2)
        strength = math.sqrt(gradient2 + twist2 + laplacian * laplacian)
        sign = _threshold_sign(laplacian, _LINE_RATIO * twist + tolerance)
        curvature = sign + _threshold_sign(laplacian, _SPOT_RATIO * twist + tolerance)
        is_curved = strength > _CURVED_FACTOR * gradient + tolerance
        codes[np.uint64(reliefs + x)] = 1 + sign + 3 * (gradient > steep) + 6 * (twist > twisted)
        codes[np.uint64(shapes + x)] = 3 + curvature if is_curved else 0
        planes[np.uint64(strengths + x)] = strength


@leaf
def _encode_forms(
    planes: Floats, size: int, length: int, tolerance: float, codes: Array, forms: int
) -> None:
    for i in range(length):
        value, local = planes[np.uint64(3 * size + i)] - tolerance, planes[np.uint64(2 * size + i)]
        level = int(value > _USUAL_FACTOR * local) + int(value > _STRONG_FACTOR * local)
        codes[np.uint64(forms + i)] = codes[np.uint64(forms + 4 * size + i)] + len(_SHAPES) * level


@leaf
def _threshold_sign(value: float, threshold: float) -> int:
    """Return the sign of `value` if its magnitude exceeds `threshold`, else 0."""
    return int(value > threshold) - int(value < -threshold)
