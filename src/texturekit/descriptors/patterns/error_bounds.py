"""Exact codes of 8-bit images from float32 samples, which have twice the lanes of float64.

A rule sets a bit if `excess = difference - threshold + MAX_ERROR` is not negative. The bit is
certain unless `0 <= excess < 2 * MAX_ERROR`. A tile with such a sample is undecided, and is
computed again in float64.

Ties also fall in that interval, and are frequent. But if the threshold is an integer, the bit is
wrong only for a sample that is within `2 * MAX_ERROR` of an integer without being one. Enumeration
shows which samples can never be, and up to which range of their 2 x 2 pixels the others cannot.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from texturekit._kernels.vectors import INT32, LANES, Vector, VectorBuilder
from texturekit._runtime.jit import as_readonly, leaf
from texturekit._runtime.typing import Array, Floats, Integers
from texturekit.descriptors.patterns.circles import make_circle
from texturekit.descriptors.patterns.tiles import TILE_HEIGHT, read_tile, write_tile

# Proof, with u = 2**-24. In `read_sample` a pixel's term is rounded at most five times: the ratio,
# the weight, two products and one sum. The terms are not negative and add up to at most 255, so
# they err by at most 5u * 255. The threshold and the last two sums are below 256 in magnitude, so
# each errs by at most 128u. The total is 1659u, and 7u * 255 = 1785u leaves room for second-order
# terms and for float64's own tolerance. Fused multiply-adds only remove roundings.
FLOAT32_ROUNDING = 7 * 2.0**-24
MAX_ERROR = 255 * FLOAT32_ROUNDING
# A float64 sample this close to an integer is one.
_TIE_TOLERANCE = 1e-12
# Bounds the cubic enumeration. Few circles resolve a larger range.
_MAX_ENUMERATED_RANGE = 16
_UNCHECKED = 2**30


class SampleChecks(NamedTuple):
    """Which float32 comparisons of one circle with an integer threshold need a check."""

    cells: Integers
    """Per sample: the flat offset of the top left of its 2 x 2 pixels, or `_UNCHECKED`."""
    max_range: float
    """No check is needed where the range of these pixels is at most this."""


class CheckedPixels(NamedTuple):
    """The `pixels` of a rule whose comparisons are checked."""

    buffer: Array
    """The pixels, and as a second layer the result of `mark_resolved_cells`."""
    cells: Integers
    min_excess: Any
    """The result of `allocate_min_excess`."""


@functools.lru_cache(256)
def plan_sample_checks(points: int, radius: float, stride: int) -> SampleChecks:
    """Return the checks of a circle, for a buffer whose rows are `stride` apart."""
    circle = make_circle(points, radius)
    (top, near, step), (upper, lower, ratio) = circle.offsets.T, circle.weights.T
    weights = np.sort(np.column_stack([upper, lower, upper * ratio, lower * ratio]))
    _, first, inverse = np.unique(weights.round(14), True, True, axis=0)
    ranges = np.array([_find_resolved_range(weights[index]) for index in first])[inverse]
    cells = np.where(ranges < 255, top * stride + near + step.clip(max=0), _UNCHECKED)
    return SampleChecks(as_readonly(cells, np.int64), float(ranges.min()))


def _find_resolved_range(weights: Floats) -> int:
    """Return a range of four pixels up to which no sample is near an integer without being one.

    The sorted `weights` sum to 1, so one pixel can be taken as 0.
    """
    if len(equal := np.flatnonzero(np.diff(weights) < 1e-15)):
        # Two pixels act as their sum, and have the smallest range if they are nearly equal.
        limit, single_weight = 255, np.delete(weights, [equal[0], equal[0] + 1])[0]
        sums, singles = np.ogrid[-510:511, :256]  # Negating all pixels changes no distance.
        sums, singles = _find_near_integers(weights[equal[0]] * sums + single_weight * singles)
        pixels = [singles, (sums - 510) // 2, (sums - 509) // 2]
    else:
        limit = _MAX_ENUMERATED_RANGE
        a, b, c = np.ogrid[: limit + 1, -limit : limit + 1, -limit : limit + 1]
        a, b, c = _find_near_integers(weights[0] * a + weights[1] * b + weights[2] * c)
        pixels = [a, b - limit, c - limit]
    ranges = np.ptp([np.zeros_like(pixels[0]), *pixels], axis=0)
    return int(ranges.min(initial=limit + 1)) - 1


def _find_near_integers(samples: Floats) -> tuple[Array, ...]:
    distances = np.abs(samples - samples.round())
    return np.nonzero((distances > _TIE_TOLERANCE) & (distances < 2 * MAX_ERROR))


@leaf
def mark_resolved_cells(
    buffer: Array, block: Any, margin: int, params: Any, max_range: float
) -> None:
    """Fill the second layer: at least 1 where the range of 2 x 2 pixels is resolved, else 0."""
    stride, limit = params.stride, max_range + 1
    for y in range(0, block.height + -block.height % TILE_HEIGHT + 2 * margin - 1, TILE_HEIGHT):
        for x in range(0, block.width + -block.width % LANES + 2 * margin, LANES):
            index = y * stride + x
            a, b = read_tile(buffer, index, stride), read_tile(buffer, index + 1, stride)
            c = read_tile(buffer, index + stride, stride)
            d = read_tile(buffer, index + stride + 1, stride)
            low, high = min(min(a, b), min(c, d)) + limit, max(max(a, b), max(c, d))
            write_tile(buffer, params.layer_size + index, stride, max(low, high) - high)


def check_excess(pixels: Any, excess: Any) -> None:
    """Record a comparison with any threshold. Does nothing unless `pixels` are `CheckedPixels`."""


def check_integer_excess(pixels: Any, excess: Any, index: int, point: int, params: Any) -> None:
    """Like `check_excess`, for sample `point` around `index` and an integer threshold."""


def _is_checked(pixels: Any) -> bool:
    return getattr(pixels, "instance_class", None) is CheckedPixels


@overload(check_excess, strict=False, jit_options={"forceinline": True, "_nrt": False})
def _compile_check(pixels: Any, excess: Any) -> Any:
    def record_excess(pixels: Any, excess: Any) -> None:
        _update_min_excess(pixels.min_excess, excess, excess)

    return record_excess if _is_checked(pixels) else check_excess


@overload(check_integer_excess, strict=False, jit_options={"forceinline": True, "_nrt": False})
def _compile_integer_check(pixels: Any, excess: Any, index: int, point: int, params: Any) -> Any:
    def record_excess(pixels: Any, excess: Any, index: int, point: int, params: Any) -> None:
        cell = pixels.cells[np.uint64(point)]
        if cell != _UNCHECKED:
            marks = read_tile(pixels.buffer, params.layer_size + index + cell, params.stride)
            _update_min_excess(pixels.min_excess, excess, marks)

    return record_excess if _is_checked(pixels) else check_integer_excess


@leaf
def read_checked_tile(pixels: CheckedPixels, index: int, stride: int) -> Any:
    """The `read` of a rule for `CheckedPixels`."""
    return read_tile(pixels.buffer, index, stride)


# As unsigned integers, non-negative floats keep their order and negative ones exceed them all.
# So one unsigned minimum finds an excess in the undecided interval.
_BITS = ir.VectorType(INT32, LANES)


@intrinsic
def allocate_min_excess(typing_context: Any) -> Any:
    """Return a pointer to a running minimum, which LLVM keeps in a register."""

    def generate_ir(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.alloca_once_value(builder, _BITS(-1))

    return types.CPointer(Vector(types.uint32))(), generate_ir


@intrinsic
def _update_min_excess(typing_context: Any, pointer: Any, excess: Any, marks: Any) -> Any:
    """Include the tile `excess | marks`. A mark of 1 or more lifts it out of the interval."""

    def generate_ir(*state: Any) -> None:
        code = VectorBuilder(*state)
        builder, (address, *tiles) = code.builder, code.values
        bits = builder.or_(*(builder.bitcast(t, ir.VectorType(INT32, excess.count)) for t in tiles))
        minimum = builder.load(address)
        for start in range(0, excess.count, LANES):
            row = code.shuffle_lanes(bits, bits, range(start, start + LANES))
            minimum = code.call_intrinsic("umin", minimum, row)
        builder.store(minimum, address)

    return types.none(pointer, excess, marks), generate_ir


@intrinsic
def is_undecided(typing_context: Any, pointer: Any) -> Any:
    """Return whether a recorded excess was at least 0 and below `2 * MAX_ERROR`."""
    limit = int(np.float32(2 * MAX_ERROR).view(np.int32))

    def generate_ir(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = builder.icmp_unsigned("<=", builder.load(values[0]), _BITS(limit))
        return cgutils.is_not_null(builder, builder.bitcast(lanes, ir.IntType(LANES)))

    return types.boolean(pointer), generate_ir
