"""Median robust extended local binary patterns."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import override

from texturekit._image.fill import fill_outside
from texturekit._image.grey import GreyImage
from texturekit._runtime.jit import as_readonly
from texturekit._runtime.typing import Box, Floats
from texturekit._runtime.validation import check_distinct, check_integer, check_sequence
from texturekit.descriptors.patterns.base import Operations, PatternDescriptor
from texturekit.descriptors.patterns.circles import Circles, CircleScale, build_scales, make_circle
from texturekit.descriptors.patterns.fixed_point import MAX_FIXED_POINT_RADIUS
from texturekit.descriptors.patterns.medians import compute_median_filters
from texturekit.descriptors.patterns.operators import Operator
from texturekit.descriptors.patterns.pooling import CoreMeans, PatternPooler, scan_levels
from texturekit.descriptors.patterns.rules import compute_mrelbp_codes
from texturekit.descriptors.patterns.stacks import PatternStack

_POINTS = 8
# The time to compile a median's sorting network grows quickly with its window.
_MAX_RADIUS = 16


class MRELBP(PatternDescriptor):
    """Median robust extended LBP (Liu et al. 2016): rotation invariant and robust to noise.

    At radius `r`, eight samples are taken from the image's medians over `r + 1` pixels square. NI
    marks those that are at least their mean. RD marks those that are at least the sample at radius
    `r - 2` of the medians over `r - 1` pixels (3 at least). CI is whether the centre's 3 x 3 median
    is at least the mean of all. NI, RD (both riu2) and CI are counted jointly: 200 bins a radius.

    Parameters
    ----------
    radii
        Even radii, up to 16.
    normalize
        Whether each radius's features sum to 1. Otherwise they are counts.
    channels, channel_axis, color_space, value_range, n_jobs
        See `Descriptor`.

    Notes
    -----
    - Border: the medians mirror the image, and a margin of `r` is left out. The outside of a mask
      is filled from the nearest inside pixels, and only the inside is counted.
    - Ties: a tie sets the bit in NI, RD and CI, as exactly as in `LBP`.
    - Flat image: every bit is set.

    Examples
    --------
    >>> import numpy as np
    >>> features = MRELBP()(np.zeros((20, 20)))
    >>> MRELBP().get_feature_names_out()[features > 0][0]
    'p8_r2_NI_ones8_RD_ones8_CI_1'
    """

    radii: Sequence[int] | int = (2, 4, 6, 8)
    normalize: bool = True

    pads_small_objects = True
    _planes = ("NI", "RD", "CI")

    @override
    def check_parameters(self) -> None:
        super().check_parameters()
        values = check_sequence("radii", self.radii)
        radii = [check_integer("radii", value, 2, _MAX_RADIUS) for value in values]
        if any(radius % 2 for radius in radii):
            raise ValueError(f"radii must be even, so that each median has a centre; got {radii}")
        check_distinct("radii", radii)

    @override
    def _get_scales(self) -> tuple[CircleScale, ...]:
        return build_scales((_POINTS,), check_sequence("radii", self.radii), "riu2")

    @override
    def _get_components(self) -> str:
        return "NI/RD/CI"

    @override
    def _has_local_codes(self) -> bool:
        return False

    @override
    def _stack_images(self, images: list[GreyImage]) -> PatternStack:
        return PatternStack.from_images(images, [fill_outside(image) for image in images])

    @override
    def _iter_operations(
        self, stack: PatternStack, first_image: GreyImage, means: Floats | None = None
    ) -> Operations:
        windows, rings = _plan_rings(self._get_scales())
        pixels, shapes = stack.convert(stack.layers[0]), stack.shapes
        filtered = compute_median_filters(pixels, shapes, windows, stack.n_jobs)
        rounding = stack.rounding
        for index, (radius, circles, (ring, inner, center)) in enumerate(rings):
            layers = filtered[ring], filtered[inner], filtered[center]
            source = PatternStack(
                layers, stack.masks, shapes, as_readonly, stack.rounding, stack.n_jobs
            )
            mean, tolerance = source.compute_means(radius) if means is None else means[index, :2]
            thresholds = (mean - tolerance)[:, None].repeat(2, 1)
            scale = circles, "riu2", thresholds, rounding
            yield source, Operator(compute_mrelbp_codes, *scale, radius <= MAX_FIXED_POINT_RADIUS)

    @override
    def _scan_core(self, stack: PatternStack, image: GreyImage, core: Box) -> list[CoreMeans]:
        centers = compute_median_filters(stack.convert(stack.layers[0]), stack.shapes, [3], 1)
        source = dataclasses.replace(stack, layers=tuple(centers), convert=as_readonly)
        return [scan_levels(source, image, core, int(scale.radius)) for scale in self._get_scales()]

    @override
    def create_window_pooler(self) -> PatternPooler:
        return PatternPooler(self, filter_radius=_MAX_RADIUS // 2 + 1)


@functools.lru_cache(256)
def _plan_rings(
    scales: tuple[CircleScale, ...],
) -> tuple[list[int], list[tuple[int, Circles, list[int]]]]:
    """Return the median window sizes, and each scale's radius, circles and window indices.

    The three windows are those of the ring, the inner ring and the centre.
    """
    sizes = {int(r): (int(r) + 1, max(int(r) - 1, 3), 3) for _, r, _ in scales}
    windows = sorted({size for triple in sizes.values() for size in triple})
    return windows, [(r, _make_circles(r), [*map(windows.index, sizes[r])]) for r in sizes]


def _make_circles(radius: int) -> Circles:
    """Return the circle whose footprint decides validity, the ring and the inner ring."""
    ring = make_circle(_POINTS, radius)
    # Only the centre must be valid, since masked pixels have been filled.
    center_only = ring._replace(footprint=make_circle(1, 0).footprint)
    return center_only, ring, make_circle(_POINTS, radius - 2)
