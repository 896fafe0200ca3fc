"""The pixel rules: from one neighbourhood to its raw codes.

`read(pixels, index, stride)` returns the value at a flat index: a scalar, or a tile.
Every comparison allows for the rounding error of its operands, so that mathematically equal values
tie, and a tie sets the bit. Sample 0 is the lowest bit, so it is pushed last, in a
`while` loop: a descending `range` compiles to three more instructions per sample.
The checks find the comparisons that float32 cannot decide; otherwise they compile to nothing.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from texturekit._runtime.jit import leaf
from texturekit._runtime.typing import Array
from texturekit.descriptors.patterns.circles import Circle, Circles
from texturekit.descriptors.patterns.codes import finish_code, make_empty_code, push_bit
from texturekit.descriptors.patterns.error_bounds import check_excess, check_integer_excess
from texturekit.descriptors.patterns.tiles import (
    TILE_HEIGHT,
    get_tile_width,
    write_tile,
)

type Value = Any
type Reader = Callable[[Array, int, int], Value]
type Rule = Callable[..., tuple[Value, ...]]


class RuleParameters(NamedTuple):
    """The inputs of a rule other than the pixels and the circles."""

    stride: int
    layer_size: int
    """The offset between layers. A scratch buffer of one tile per sample follows the last."""
    rounding: float
    """The maximum relative error of a pixel or a sample. It is the integer 0 in fixed point."""
    is_signed: bool
    """Whether any pixel is negative."""
    threshold: float
    """What an absolute difference is compared with."""
    mean: float
    """What the centre is compared with."""
    max_value: float | None
    """255 for 8-bit pixels, which then all have the same tolerance. That saves registers."""


@leaf
def compute_lbp_codes(
    read: Reader, pixels: Array, index: int, circles: Circles, params: RuleParameters
) -> tuple[Value]:
    """LBP: the samples that are at least the centre."""
    circle, center = circles[0], read(pixels, index, params.stride)
    lower_bound = center - get_tolerance(read, pixels, index, circle, params, abs(center))
    signs = make_empty_code(center)
    point = len(circle.offsets)
    while point:
        point -= 1
        excess = read_sample(read, pixels, index, params.stride, circle, point, lower_bound)
        signs = push_bit(signs, excess, 0.0, point)
        check_integer_excess(pixels, excess, index, point, params)
    return (finish_code(signs),)


@leaf
def compute_ltp_codes(
    read: Reader, pixels: Array, index: int, circles: Circles, params: RuleParameters
) -> tuple[Value, Value]:
    """LTP: the samples at least the threshold above the centre, and those as far below."""
    circle, center = circles[0], read(pixels, index, params.stride)
    tolerance = get_tolerance(read, pixels, index, circle, params, abs(center) + params.threshold)
    gap = params.threshold - tolerance
    upper, lower = make_empty_code(center), make_empty_code(center)
    point = len(circle.offsets)
    while point:
        point -= 1
        difference = read_sample(read, pixels, index, params.stride, circle, point, center)
        upper = push_bit(upper, difference, gap, point)
        lower = push_bit(lower, 0 - gap, difference, point)
        check_integer_excess(pixels, abs(difference) - gap, index, point, params)
    return finish_code(upper), finish_code(lower)


@leaf
def compute_clbp_codes(
    read: Reader, pixels: Array, index: int, circles: Circles, params: RuleParameters
) -> tuple[Value, Value, Value]:
    """CLBP: the signs, the absolute differences at least the threshold, and the centre bit."""
    circle, center = circles[0], read(pixels, index, params.stride)
    tolerance = get_tolerance(read, pixels, index, circle, params, abs(center))
    min_sign, min_magnitude = 0 - tolerance, params.threshold - tolerance
    signs, magnitudes = make_empty_code(center), make_empty_code(center)
    point = len(circle.offsets)
    while point:
        point -= 1
        difference = read_sample(read, pixels, index, params.stride, circle, point, center)
        signs = push_bit(signs, difference, min_sign, point)
        magnitudes = push_bit(magnitudes, abs(difference), min_magnitude, point)
        check_excess(pixels, abs(difference) - min_magnitude)
        check_integer_excess(pixels, difference - min_sign, index, point, params)
    center_bit = push_bit(make_empty_code(center), center, params.mean, 0)
    return finish_code(signs), finish_code(magnitudes), finish_code(center_bit)


@leaf
def sum_differences(
    read: Reader, pixels: Array, index: int, circles: Circles, params: RuleParameters
) -> tuple[Value]:
    """Sum the absolute differences from the centre, whose mean is CLBP's threshold."""
    circle, center = circles[0], read(pixels, index, params.stride)
    total = center - center
    for point in range(len(circle.offsets)):
        total = total + abs(read_sample(read, pixels, index, params.stride, circle, point, center))
    return (total,)


@leaf
def compute_mrelbp_codes(
    read: Reader, pixels: Array, index: int, circles: Circles, params: RuleParameters
) -> tuple[Value, Value, Value]:
    """MRELBP, for tiles: the samples at least their mean or the inner ring's, and the centre.

    The layers are the medians for the ring, for the inner ring and for the centre.
    """
    ring, inner_ring = circles[1], circles[2]
    inner_index, rounding = index + params.layer_size, params.rounding
    center = read(pixels, index + 2 * params.layer_size, params.stride)
    total = zero = center - center
    tolerance = 2 * get_tolerance(read, pixels, index, ring, params, zero)
    tolerance = tolerance + get_tolerance(read, pixels, inner_index, inner_ring, params, zero)
    # The samples are stored, with the tolerance added, until their mean is known.
    scratch, width = 3 * params.layer_size, get_tile_width(pixels)
    for point in range(len(ring.offsets)):
        value = _read_ring_sample(read, pixels, index, params.stride, ring, point, rounding)
        biased = value * (1 + rounding) + tolerance
        write_tile(pixels, scratch + point * TILE_HEIGHT * width, width, biased)
        total = total + value
    mean = _divide_by_8(total, rounding)
    above_mean, above_inner = make_empty_code(center), make_empty_code(center)
    point = len(ring.offsets)
    while point:
        point -= 1
        inner = _read_ring_sample(
            read, pixels, inner_index, params.stride, inner_ring, point, rounding
        )
        biased = read(pixels, scratch + point * TILE_HEIGHT * width, width)
        above_mean = push_bit(above_mean, biased, mean, point)
        above_inner = push_bit(above_inner, biased, inner, point)
    center_bit = push_bit(make_empty_code(center), center, params.mean, 0)
    return finish_code(above_mean), finish_code(above_inner), finish_code(center_bit)


@leaf
def _divide_by_8(total: Value, rounding: float) -> Value:
    if isinstance(rounding, float):
        return total * 0.125
    return (total + 7) >> 3  # An integer is at least a quotient if it is at least its ceiling.


@leaf
def _read_ring_sample(
    read: Reader,
    pixels: Array,
    index: int,
    stride: int,
    circle: Circle,
    point: int,
    rounding: float,
) -> Value:
    """Like `read_sample`. In fixed point, the two pixels off the diagonal have `far_weight`."""
    if isinstance(rounding, float):
        return read_sample(read, pixels, index, stride, circle, point, 0.0)
    sample = circle.offsets[np.uint64(point)]
    near, far = index + sample.near, index + sample.far
    upper = sample.upper_weight * read(pixels, near, stride)
    if sample.near == sample.far:
        return upper
    sides = read(pixels, far, stride) + read(pixels, near + stride, stride)
    return (
        upper + sample.far_weight * sides + sample.lower_weight * read(pixels, far + stride, stride)
    )


@leaf
def read_sample(
    read: Reader, pixels: Array, index: int, stride: int, circle: Circle, point: int, base: Value
) -> Value:
    """Return the bilinear sample `point` of the circle around `index`, minus `base`."""
    near, far, upper_weight, lower_weight, ratio = _get_sample(
        circle, circle.offsets, point, stride
    )
    if near == far:
        return read(pixels, index + near, stride) - base
    # In this form each line compiles to fused multiply-adds only.
    near, far = index + near, index + far
    upper = read(pixels, near, stride) + ratio * read(pixels, far, stride)
    lower = read(pixels, near + stride, stride) + ratio * read(pixels, far + stride, stride)
    return upper_weight * upper - base + lower_weight * lower


@leaf
def _get_sample(circle: Any, offsets: Array, point: int, stride: int) -> tuple[Any, ...]:
    """Return the flat offsets of a sample's nearer and farther upper pixel, and its weights."""
    # `offsets` is a separate argument, so that its type selects the branch at compile time.
    if offsets.ndim == 1:
        sample = offsets[np.uint64(point)]
        return sample.near, sample.far, sample.upper_weight, sample.lower_weight, sample.far_weight
    near, weights = offsets[point, 0] * stride + offsets[point, 1], circle.weights
    return near, near + offsets[point, 2], weights[point, 0], weights[point, 1], weights[point, 2]


@leaf
def get_tolerance(
    read: Reader, pixels: Array, index: int, circle: Circle, params: RuleParameters, size: Value
) -> Value:
    """Return the maximum rounding error of a sample whose magnitude is about `size`."""
    magnitude = _estimate_magnitude(read, pixels, index, circle, params, size, params.max_value)
    return params.rounding * magnitude


@leaf
def _estimate_magnitude(
    read: Reader,
    pixels: Array,
    index: int,
    circle: Circle,
    params: RuleParameters,
    size: Value,
    bound: Any,
) -> Value:
    # `bound` is a separate argument, so that its type selects the branch at compile time.
    if isinstance(bound, float):
        return bound
    if params.is_signed:
        # Pixels of both signs can be far larger than their interpolated sample.
        minimum = size - size
        for tap in range(len(circle.footprint)):
            step = circle.footprint[tap, 0] * params.stride + circle.footprint[tap, 1]
            minimum = min(minimum, read(pixels, index + step, params.stride))
        size = size - minimum
    return size
