"""Pattern histograms of windows, from codes that use the whole image's means."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, Protocol, override

import numpy as np

from texturekit._extraction.frames import expand_box
from texturekit._extraction.window_pooler import WindowPooler, Windows, build_core_mask
from texturekit._image.grey import GreyImage
from texturekit._runtime.typing import Array, Box, Floats
from texturekit.descriptors.patterns.circles import Circle, CircleScale
from texturekit.descriptors.patterns.operators import Operator
from texturekit.descriptors.patterns.stacks import PatternStack


class PatternProtocol(Protocol):
    """The members of `PatternDescriptor` that pooling uses; that class documents them."""

    @property
    def normalize(self) -> bool: ...
    @property
    def pads_small_objects(self) -> bool: ...
    @property
    def _planes(self) -> tuple[str, ...]: ...
    def _get_scales(self) -> tuple[CircleScale, ...]: ...
    def _get_layouts(self) -> list[tuple[Array, int]]: ...
    def _has_local_codes(self) -> bool: ...
    def _stack_images(self, images: list[GreyImage]) -> PatternStack: ...
    def _scan_core(self, stack: PatternStack, image: GreyImage, core: Box) -> list[CoreMeans]: ...
    def _iter_operations(
        self, stack: PatternStack, first_image: GreyImage, means: Floats | None = None
    ) -> Iterator[tuple[PatternStack, Operator]]: ...


class CoreMeans(NamedTuple):
    """The means of one tile at one scale, and the number of pixels that each is taken over."""

    level: Fraction
    """A fraction keeps the precision of integers that lie far from zero."""
    tolerance: float
    level_count: int
    contrast: float = 0.0
    contrast_count: int = 0


class PatternPooler(WindowPooler):
    """Counts the codes whose centres lie in each window. Filters read `filter_radius` further."""

    def __init__(self, descriptor: PatternProtocol, filter_radius: int = 0) -> None:
        self.descriptor = descriptor
        self.margin = math.ceil(max(scale.radius for scale in descriptor._get_scales()))
        self.halo, self.needs_fill = self.margin + filter_radius, descriptor.pads_small_objects
        self.needs_statistics = self.masks_outliers = not descriptor._has_local_codes()

    @override
    def scan_tile(self, image: GreyImage, core: Box) -> list[CoreMeans]:
        stack = self.descriptor._stack_images([image])
        scales, shift = self.descriptor._scan_core(stack, image, core), _find_shift(stack)
        return [means._replace(level=means.level + shift) for means in scales]

    @override
    def merge_scans(self, scans: list[Any]) -> list[tuple[Fraction, float, float]]:
        """Return each scale's mean level, its tolerance, and the mean absolute difference."""
        means = []
        for tiles in zip(*scans, strict=True):
            levels, tolerances, counts, contrasts, contrast_counts = zip(*tiles, strict=True)
            level, tolerance = (
                _average_exactly(levels, counts),
                _average_exactly(tolerances, counts),
            )
            means.append(
                (level, float(tolerance), float(_average_exactly(contrasts, contrast_counts)))
            )
        return means

    @override
    def pool_tile(self, image: GreyImage, windows: Windows, statistics: Any, out: Array) -> None:
        self.count_codes(image, windows, statistics, out, float(self.descriptor.normalize))

    def count_codes(
        self, image: GreyImage, windows: Windows, statistics: Any, out: Array, total: float
    ) -> None:
        """As `pool_tile`. Each scale's features sum to `total`, or are counts if it is 0."""
        descriptor, means = self.descriptor, None
        stack = descriptor._stack_images([image])
        if statistics is not None:
            shift = _find_shift(stack)
            means = np.array([(float(mean - shift), *rest) for mean, *rest in statistics])[
                ..., None
            ]
        operations, start = descriptor._iter_operations(stack, image, means), 0
        for (source, operator), (layout, length) in zip(
            operations, descriptor._get_layouts(), strict=True
        ):
            codes, valid = source.compute_codes(operator, len(descriptor._planes))
            stops = [*layout[1:, 0].tolist(), length]
            for (first, *strides), stop in zip(layout.tolist(), stops, strict=True):
                windows.count_codes(
                    codes,
                    None if image.mask is None else valid,
                    out[..., start + first : start + stop],
                    total=total / len(layout),
                    strides=strides[: len(codes)],
                )
            start += length


def scan_levels(stack: PatternStack, image: GreyImage, core: Box, margin: int = 0) -> CoreMeans:
    """Return the mean level of the pixels in `core` that are not in the tile's margin."""
    mask = build_core_mask(image, core)
    count = np.count_nonzero(mask[margin : len(mask) - margin, margin : mask.shape[1] - margin])
    source = (
        stack if mask[core].shape == mask.shape else dataclasses.replace(stack, masks=mask[None])
    )
    level, tolerance = source.compute_means(margin)
    return CoreMeans(Fraction(level.item()), tolerance.item(), int(count))


def scan_contrast(levels: CoreMeans, image: GreyImage, core: Box, circle: Circle) -> CoreMeans:
    """Add the mean absolute difference of the neighbourhoods whose centres are in `core`."""
    margin, tile_box = circle.margin, tuple(slice(0, size) for size in image.pixels.shape)
    box = expand_box(core, margin, tile_box)
    if box != tile_box:
        mask = None if image.mask is None else image.mask[box]
        image = dataclasses.replace(image, pixels=image.pixels[box], mask=mask)
    height, width = (max(size - 2 * margin, 0) for size in image.pixels.shape)
    is_valid = np.ones((height, width), bool)
    if image.mask is not None:
        for top, left in (circle.footprint + margin).tolist():
            is_valid &= image.mask[top : top + height, left : left + width]
    if not (count := int(np.count_nonzero(is_valid))):
        return levels
    contrast = PatternStack.from_images([image], [image.pixels]).compute_contrasts(circle)
    return levels._replace(contrast=contrast.item(), contrast_count=count)


def _average_exactly(values: Sequence[Fraction | float], counts: Sequence[int]) -> Fraction:
    terms = (Fraction(value) * count for value, count in zip(values, counts, strict=True))
    return Fraction(sum(terms), max(sum(counts), 1))


def _find_shift(stack: PatternStack) -> Fraction:
    """Return the value that `stack.convert` subtracts from the pixels."""
    corner = stack.layers[0][:, :1, :1]
    return Fraction(corner.item()) - Fraction(stack.convert(corner).item())
