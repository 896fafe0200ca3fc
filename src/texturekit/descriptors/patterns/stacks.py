"""Images of one dtype and similar size in one array, processed on the CPU in bands of rows."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from texturekit._image.grey import GreyImage
from texturekit._image.quantization import widen_float16
from texturekit._kernels.bin_counting import HISTOGRAM_COPIES
from texturekit._runtime.jit import as_readonly, leaf, leaf_sum_kernel
from texturekit._runtime.threads import run_in_threads, split_range
from texturekit._runtime.typing import Array, Floats, Integers, Mask
from texturekit.descriptors.patterns.circles import Circle
from texturekit.descriptors.patterns.consumers import (
    accumulate_histograms,
    store_codes,
    sum_values,
)
from texturekit.descriptors.patterns.mappings import count_bins
from texturekit.descriptors.patterns.operators import Operator, RowBand
from texturekit.descriptors.patterns.rules import sum_differences

_BAND_PIXELS = 2**19
# Up to this height and width, images of different shapes may be in one stack, which is one band.
_MAX_MIXED_SIZE = 256
MAX_SHIFTED_WIDTH = 2**31
"""A negative minimum is subtracted from integers only if their range is narrower than this."""
# Up to this magnitude, whole floats tie as exactly as uint16 without subtracting their minimum.
_MAX_UNSHIFTED_FLOAT = 2**16


@dataclass(slots=True)
class PatternStack:
    """Images of one dtype and size class, each in the top-left corner of its plane."""

    layers: tuple[Array, ...]
    """The `(images, H, W)` pixels, or several filtered versions of them."""
    masks: Mask | None
    shapes: Integers
    """Each image's height and width, without padding."""
    convert: Callable[[Array], Array]
    """Converts rows of a layer to a dtype that the kernels accept."""
    rounding: float
    """The relative difference below which two values count as equal."""
    n_jobs: int | None

    @classmethod
    def from_images(cls, images: list[GreyImage], planes: list[Array]) -> Self:
        """Stack `planes` as the pixels of `images`, which agree in `is_whole` and in masking."""
        shapes, first = [plane.shape for plane in planes], images[0]
        pixels, masks = _stack_planes(planes, shapes), None
        if first.mask is not None:
            masks = _stack_planes([image.mask for image in images], shapes)
        settings = _make_converter(images, pixels), first.rounding, first.n_jobs
        return cls((pixels,), masks, np.array(shapes, np.int64), *settings)

    def __len__(self) -> int:
        return len(self.layers[0])

    def compute_histograms(self, operator: Operator, layout: Array, length: int) -> Array:
        """Return `(images, copies, bins)` counts. The first `length` bins follow `layout`."""
        count, height, width = self.layers[0].shape
        pixel_count = height * width
        copies = HISTOGRAM_COPIES if 16 * length < min(pixel_count, _BAND_PIXELS) else 1

        def count_band(band: RowBand) -> Array:
            counts = np.zeros((count, copies, length + 1), np.uint32)
            operator.process_band(band, accumulate_histograms, (layout, counts))
            return counts if pixel_count < 2**32 else counts.astype(np.int64)

        # Each band allocates a histogram, so it should have more pixels than that has bins.
        return self._sum_bands(count_band, operator.circles[0].margin, min_pixels=4 * length)

    def compute_codes(self, operator: Operator, plane_count: int) -> tuple[Array, Mask]:
        """Return the first image's code planes without the margin, and where they are valid."""
        margin, points = operator.circles[0].margin, len(operator.circles[0].offsets)
        shape = tuple(size - 2 * margin for size in self.layers[0].shape[1:])
        dtype = np.min_scalar_type(count_bins(operator.mapping, points) - 1)
        codes, valid = np.zeros((plane_count, *shape), dtype), np.zeros(shape, bool)

        def store_band(band: RowBand) -> int:
            operator.process_band(band, store_codes, (codes, valid, band.top))
            return 0

        self._sum_bands(store_band, margin)
        return codes, valid

    def compute_means(self, margin: int = 0) -> tuple[Floats, Floats]:
        """Return each image's mean valid value in the last layer, and its rounding tolerance."""

        def sum_band(band: RowBand) -> Floats:
            sums = np.empty((3, len(self.shapes)))
            _sum_levels(band.layers[-1], band.masks, self.shapes, margin, self.rounding, sums)
            return sums

        sums = self._sum_bands(sum_band, margin)
        counts = sums[2]
        return sums[0] / counts, sums[1] / counts

    def compute_contrasts(self, circle: Circle) -> Floats:
        """Return each image's mean absolute difference between a sample and its centre."""
        shape = len(self.shapes), 2
        operator = Operator(sum_differences, (circle,), "", np.zeros(shape), 0.0)

        def sum_band(band: RowBand) -> Floats:
            sums = np.zeros(shape)
            operator.process_band(band, sum_values, sums)
            return sums

        sums = self._sum_bands(sum_band, circle.margin)
        return sums[:, 0] / (np.maximum(sums[:, 1], 1.0) * float(len(circle.offsets)))

    def _sum_bands(
        self, function: Callable[[RowBand], Any], margin: int, min_pixels: int = 0
    ) -> Any:
        """Call `function` on bands of interior rows, with their margins, and add up the results.

        Only one band per thread is converted at a time. The bands do not depend on `n_jobs`.
        """
        _, height, width = self.layers[0].shape
        if height * width <= _BAND_PIXELS:
            return function(self._convert_band(self.layers, self.masks, 0))
        # Threads contend for the GIL between bands, so large images get larger bands.
        band_pixels = max(min_pixels, _BAND_PIXELS, min(height * width // 16, 4 * _BAND_PIXELS))
        band_height = max(band_pixels // width // 32 * 32, 32, 8 * margin)

        def process_rows(rows: slice) -> Any:
            index = np.s_[:, rows.start : rows.stop + 2 * margin]
            masks = None if self.masks is None else self.masks[index]
            layers = [layer[index] for layer in self.layers]
            return function(self._convert_band(layers, masks, rows.start))

        row_slices = split_range(height - 2 * margin, band_height)
        return functools.reduce(np.add, run_in_threads(process_rows, row_slices, self.n_jobs))

    def _convert_band(self, layers: Sequence[Array], masks: Mask | None, top: int) -> RowBand:
        flags = None if masks is None else as_readonly(masks).view(np.uint8)
        return RowBand(tuple(map(self.convert, layers)), flags, self.shapes, top)


@functools.lru_cache(4096)
def get_size_class(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return a key that is equal for shapes that fit in one stack with little padding."""
    return shape if max(shape) > _MAX_MIXED_SIZE else tuple((n - 1).bit_length() for n in shape)


def _stack_planes(planes: list[Any], shapes: list[tuple[int, ...]]) -> Array:
    if len(planes) == 1:
        return planes[0][None]
    if len(set(shapes)) == 1:
        return np.array(planes)
    stack = np.empty((len(planes), *np.max(shapes, axis=0)), planes[0].dtype)
    # The padding repeats one of the image's values, so that it changes no minimum or maximum.
    stack[:] = np.array([plane[0, 0] for plane in planes])[:, None, None]
    for target, plane, (height, width) in zip(stack, planes, shapes, strict=True):
        target[:height, :width] = plane
    return stack


def _make_converter(images: list[GreyImage], pixels: Array) -> Callable[[Array], Array]:
    """Return the conversion of bands of `pixels` to uint8, uint16, float32 or float64."""
    if (dtype := pixels.dtype).char == "B":
        return as_readonly
    is_small_float = (
        dtype.kind == "f"
        and images[0].is_whole
        and all(
            low >= -_MAX_UNSHIFTED_FLOAT and high <= _MAX_UNSHIFTED_FLOAT
            for low, high in map(GreyImage.extremes, images)
        )
    )
    if not images[0].is_whole or is_small_float:
        return lambda band: as_readonly(widen_float16(band))
    # With the minimum subtracted, an image plus a constant converts to identical values.
    if dtype.kind == "f":
        minima, maxima = np.array([image.extremes() for image in images]).T[..., None, None]
    else:
        minima = pixels.min(axis=(1, 2), keepdims=True)
        maxima = minima if dtype.itemsize <= 2 else pixels.max(axis=(1, 2), keepdims=True)
    widths = np.subtract(maxima, minima, dtype=np.float64)
    # Beyond 2**53 `widths` are rounded, by less than 2**12.
    target = np.uint16 if widths.max() < 2**16 - 2**12 * (dtype.itemsize > 4) else np.float64
    # A far negative minimum would take the precision of all other values.
    minima[(widths >= MAX_SHIFTED_WIDTH) & (minima < 0)] = 0
    if dtype.kind == "f":
        minima = minima.astype(np.result_type(dtype, np.float32 if target is np.uint16 else target))
        return lambda band: as_readonly(widen_float16(band) - minima, target)
    view = f"u{dtype.itemsize}" if dtype.itemsize <= 2 else dtype  # Short integers may wrap.
    return lambda band: as_readonly((band - minima).view(view), target)


@leaf
def _widen_pixel(pixel: Any) -> Any:
    return np.int64(pixel) if isinstance(pixel, np.uint8) else np.float64(pixel)


@leaf_sum_kernel
def _sum_levels(
    images: Array, masks: Array | None, shapes: Integers, margin: int, rounding: float, sums: Floats
) -> None:
    """Write each image's sum of valid values, its rounding tolerance and their count, as rows."""
    for image in range(len(images)):
        height, width = min(shapes[image, 0], images.shape[1]), shapes[image, 1]
        # Summing differences from one pixel keeps the mean of a flat image exact.
        first = _widen_pixel(images[image, margin, margin])
        excess = magnitude = count = first - first
        for row in range(margin, height - margin):
            for column in range(margin, width - margin):
                index = image, np.uint64(row), np.uint64(column)
                value = _widen_pixel(images[index])
                is_valid = masks is None or masks[index] != 0
                excess += is_valid * (value - first)
                magnitude += is_valid * abs(value)
                count += is_valid
        sums[0, image], sums[1, image] = first * count + excess, magnitude * rounding
        sums[2, image] = count + 1e-300  # The mean of no valid pixels is 0.
