"""A rule bound to its circles and thresholds, and how it is run on a band of rows."""

import functools
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from texturekit._kernels.simd import allocate_aligned
from texturekit._runtime.jit import as_readonly
from texturekit._runtime.typing import Array, Floats, Integers
from texturekit.descriptors.patterns.blocks import (
    MAX_FIXED_STRIDE_MARGIN,
    PLANES_PER_BLOCK,
    BlockGrid,
    allocate_undecided,
    build_rule_kernel,
    split_into_blocks,
)
from texturekit.descriptors.patterns.circles import Circles, FlatCircle, flatten_circle
from texturekit.descriptors.patterns.consumers import Consumer, build_consumer_kernel
from texturekit.descriptors.patterns.erosion import erode_masks
from texturekit.descriptors.patterns.error_bounds import (
    FLOAT32_ROUNDING,
    SampleChecks,
    plan_sample_checks,
)
from texturekit.descriptors.patterns.fixed_point import make_fixed_point_circle
from texturekit.descriptors.patterns.mappings import MAPPERS, make_lookup_table
from texturekit.descriptors.patterns.rules import Rule, compute_clbp_codes, compute_mrelbp_codes

# The results of this many pixels pass from the rule's kernel to the consumer's through the cache.
_CHUNK_PIXELS = 2**17
_BUFFER_BYTES = 8 * PLANES_PER_BLOCK * _CHUNK_PIXELS
_NO_VALID, _NO_STARTS = np.empty(0, np.uint8), np.empty(0, np.int64)


class RowBand(NamedTuple):
    """Consecutive rows of a stack, from row `top`, in kernel dtypes."""

    layers: tuple[Array, ...]
    masks: Array | None
    shapes: Integers
    top: int


@dataclass(slots=True)
class Operator:
    """A rule at one scale, with its parameters for the images of one stack."""

    rule: Rule
    circles: Circles
    mapping: str
    """Empty if the rule returns floats and not codes."""
    thresholds: Floats
    """Per image: `RuleParameters.threshold` and `RuleParameters.mean`."""
    rounding: float
    """The relative rounding tolerance in float64."""
    allows_32_bits: bool = False
    """Whether 8-bit images may be sampled in 32 bits: `fixed_point` for MRELBP, and otherwise
    float32 within `error_bounds`, for which the thresholds checked as integers must be integers."""

    def process_band(self, band: RowBand, consume: Consumer, output: Any) -> None:
        """Apply the rule to `band`. `consume` writes each block's results to `output`."""
        layers, masks, shapes, _ = band
        circle, scales = self.circles[0], tuple([(len(c.offsets), c.radius) for c in self.circles])
        is_narrow = self.allows_32_bits and layers[0].itemsize == 1
        extents = shapes.tobytes(), layers[0].shape[1]
        grid, samplers, consume_blocks, lookup, result_shape, plane = _plan_band(
            self.rule, scales, self.mapping, consume, is_narrow, *extents
        )
        results = _get_buffer("results", result_shape, np.uint32 if self.mapping else np.float64)
        for blocks in grid.chunks:
            valid, starts = _NO_VALID, _NO_STARTS
            if masks is not None:
                blocks, valid, starts = erode_masks(masks, circle, grid, blocks)
            pending = blocks
            for apply_rule, circles, dtype, checks in samplers:
                rounding = FLOAT32_ROUNDING if dtype is np.float32 else self.rounding
                inputs = layers, pending, circles, circle.margin, rounding, self.thresholds
                pixels = _get_buffer("pixels", grid.pixel_shape, dtype)
                undecided = checks and allocate_undecided(len(blocks), grid)
                plane_count, count = apply_rule(*inputs, pixels, results, *plane, checks, undecided)
                if undecided is None or not count:
                    break
                pending = as_readonly(undecided[:count])
            consume_blocks(blocks, results, plane_count, valid, starts, *plane, *lookup, output)


class _Sampler(NamedTuple):
    """A rule's kernel for one dtype. If it has `checks`, it leaves undecided tiles to the next."""

    apply_rule: Callable[..., tuple[int, int]]
    circles: tuple[FlatCircle, ...]
    dtype: type
    checks: SampleChecks | None = None


class _BandPlan(NamedTuple):
    grid: BlockGrid
    samplers: list[_Sampler]
    consume_blocks: Callable[..., None]
    lookup: tuple[int, Array]
    """The number of points and the lookup table, for the mapping."""
    result_shape: tuple[int]
    plane: tuple[int, int]
    """The size and the row stride of a result plane."""


@functools.lru_cache(64)
def _plan_band(
    rule: Rule,
    scales: tuple[tuple[int, float], ...],
    mapping: str,
    consume: Consumer,
    is_narrow: bool,
    shape_bytes: bytes,
    band_height: int,
) -> _BandPlan:
    """Return all that does not depend on the pixels. `is_narrow` selects 32-bit samples."""
    points, radius = scales[0]
    margin = math.ceil(radius)
    grid = split_into_blocks(shape_bytes, band_height, margin, _CHUNK_PIXELS)
    stride, is_fixed = grid.pixel_shape[2], margin <= MAX_FIXED_STRIDE_MARGIN
    circles = tuple(flatten_circle(*scale, stride, np.float64) for scale in scales)
    samplers = [_Sampler(build_rule_kernel(rule, is_fixed, False), circles, np.float64)]
    if is_narrow and is_fixed and rule is compute_mrelbp_codes:
        circles = tuple(make_fixed_point_circle(int(scale[1]), stride) for scale in scales)
        samplers = [_Sampler(build_rule_kernel(rule, True, False, True), circles, np.int32)]
    elif is_narrow and is_fixed:
        checks = plan_sample_checks(points, radius, stride)
        is_checked = checks.max_range < 255 or rule is compute_clbp_codes
        circles = (flatten_circle(points, radius, stride, np.float32),)
        kernel = build_rule_kernel(rule, True, is_checked)
        samplers.insert(0, _Sampler(kernel, circles, np.float32, checks if is_checked else None))
    consume_blocks = build_consumer_kernel(consume, MAPPERS.get(mapping))
    lookup, size = (points, make_lookup_table(mapping, points)), grid.height * grid.stride
    result_shape = (len(grid.chunks[0]) * PLANES_PER_BLOCK * size,)
    return _BandPlan(grid, samplers, consume_blocks, lookup, result_shape, (size, grid.stride))


class _ThreadBuffers(threading.local):
    """Memory that a thread reuses: a new buffer's page faults would cost more than its use."""

    def __init__(self) -> None:
        get_memory = functools.cache(lambda name: allocate_aligned(_BUFFER_BYTES, np.uint8))
        self.get_view = functools.lru_cache(64)(
            lambda name, shape, dtype: (
                np.ndarray(shape, dtype, get_memory(name))
                if 8 * math.prod(shape) <= _BUFFER_BYTES
                else None
            )
        )


_thread_buffers = _ThreadBuffers()


def _get_buffer(name: str, shape: tuple[int, ...], dtype: type) -> Array:
    """Return a view of this thread's buffer `name`, or a new array if that is too small."""
    view = _thread_buffers.get_view(name, shape, dtype)
    return allocate_aligned(math.prod(shape), dtype).reshape(shape) if view is None else view
