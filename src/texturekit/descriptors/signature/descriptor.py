"""Joint histograms of local shape and contrast over four scales."""

import functools
import itertools
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, override

import numpy as np

from texturekit._extraction.window_pooler import WindowPooler, Windows, build_core_mask
from texturekit._image.grey import GreyImage
from texturekit._image.outliers import mask_outliers
from texturekit._image.quantization import get_rounding_tolerance
from texturekit._kernels.packing import concatenate_planes
from texturekit._kernels.planes import Planes, describe_in_groups
from texturekit._kernels.tiling import TileStack, split_into_tiles
from texturekit._runtime.jit import as_readonly
from texturekit._runtime.typing import Array, Box, Floats, Mask
from texturekit.descriptors.base import Descriptor
from texturekit.descriptors.patterns.mrelbp import MRELBP
from texturekit.descriptors.signature.kernel import (
    CODES,
    FIRST_SCALES,
    MEAN_COUNT,
    SUPPORT_RADIUS,
    compute_tile_codes,
    count_codes,
    sum_derivatives,
)

_MARGIN = 2
_MAX_TILE = 256, 256
# A derivative sums the rounding errors of several pixels, and those of the arithmetic.
_FLOAT64_ROUNDING = get_rounding_tolerance(np.dtype(np.float64))
_TOLERANCE_FACTOR = 4


class _JointHistogram(NamedTuple):
    code: str
    scales: tuple[int, ...]
    """The scales whose codes are counted jointly, the first varying fastest."""
    weight: int

    @property
    def length(self) -> int:
        return len(CODES[self.code]) ** len(self.scales)


# Scale 0 discriminates clean textures best, but is most sensitive to noise, so it weighs less.
_HISTOGRAMS = (
    _JointHistogram("relief", (0, 1), 6),
    _JointHistogram("relief", (1, 2), 10),
    _JointHistogram("form", (0, 1), 3),
    _JointHistogram("form", (1, 2), 10),
    _JointHistogram("shape", (1, 2, 3), 10),
)
# Its radius is the margin, so it counts the same pixels.
_MRELBP, _MRELBP_WEIGHT = MRELBP(radii=_MARGIN), 3
_TOTAL_WEIGHT = sum(h.weight for h in _HISTOGRAMS) + _MRELBP_WEIGHT
_BIN_WEIGHTS = np.concatenate([np.full(h.length, h.weight / _TOTAL_WEIGHT) for h in _HISTOGRAMS])
_LENGTH = len(_BIN_WEIGHTS) + _MRELBP.length()


class Signature(Descriptor):
    """The descriptor to use when you do not want to choose: accurate, and with nothing to set.

    Each pixel is coded by its first and second derivatives at four scales, and the codes of
    neighbouring scales are counted jointly. `MRELBP` at radius 2 comes last. The features sum to 1.
    They do not change under flips, 90-degree rotations, or a gain and offset of the grey levels,
    and change little under other rotations, noise and uneven illumination.

    Parameters
    ----------
    channels, channel_axis, color_space, value_range, n_jobs
        See `Descriptor`. The value range has no effect.

    Notes
    -----
    - Border: filters mirror the image, and a margin of 2 pixels is left out. Masked pixels are
      filled from the nearest valid pixels, and only valid pixels are counted. A rotation then
      changes the features slightly.
    - Ties: a derivative that ties with a threshold, up to rounding, does not exceed it.
    - Flat image: every pixel is coded as even, weak and a slope.

    Examples
    --------
    >>> from skimage.data import brick
    >>> features = Signature()(brick())
    >>> features.shape
    (1352,)
    >>> np.array_equal(Signature()(0.5 * np.rot90(brick()) + 20), features)
    True
    """

    is_histogram = True
    pads_small_objects = True

    @override
    def feature_names(self) -> list[str]:
        names = [
            "_".join((code, *cell[::-1]))
            for code, scales, _ in _HISTOGRAMS
            for cell in itertools.product(
                *([f"s{scale}_{name}" for name in CODES[code]] for scale in reversed(scales))
            )
        ]
        return names + [f"mrelbp_{name}" for name in _MRELBP.feature_names()]

    @override
    def length(self) -> int:
        return _LENGTH

    @override
    def min_shape(self) -> tuple[int, int]:
        return 2 * _MARGIN + 1, 2 * _MARGIN + 1

    @override
    def describe_many(self, images: Sequence[GreyImage]) -> Floats:
        images = [*map(mask_outliers, images)]
        codes = describe_in_groups(_compute_code_histograms, images) * _BIN_WEIGHTS
        medians = _MRELBP.describe_many(images) * (_MRELBP_WEIGHT / _TOTAL_WEIGHT)
        return np.concatenate([codes, medians], axis=1)

    @override
    def create_window_pooler(self) -> WindowPooler:
        return _SignaturePooler()


class _CodeTiles:
    """The tiles of several images, of which the pixels in `masks` are counted."""

    def __init__(self, images: Sequence[GreyImage], masks: list[Mask]) -> None:
        planes = Planes.from_images(images)
        # Scale to [-1, 1], so that squares neither overflow nor underflow.
        amplitude = np.maximum(planes.amplitude + (planes.amplitude == 0), sys.float_info.min)
        self.planes = planes._replace(
            mask=as_readonly(concatenate_planes(masks)), scale=planes.scale / amplitude
        )
        self.pixel_counts = np.array([[np.count_nonzero(mask) or np.nan] for mask in masks])
        self.tolerances = _TOLERANCE_FACTOR * (planes.noise / amplitude + _FLOAT64_ROUNDING)
        self.tiling = split_into_tiles(planes.shapes, _MAX_TILE, SUPPORT_RADIUS)

    def read_pixels(self, stack: TileStack) -> Floats:
        return self.planes.read_tiles(stack, 0, (stack.height, stack.width), np.float64)

    def sum_tiles(self, kernel: Callable[..., None], length: int, *settings: Any) -> Floats:
        """Return, per image, the total of the `length` sums that `kernel` stores for each tile."""

        def process_stack(stack: TileStack) -> None:
            masks = self.planes.read_masks(stack)
            kernel(self.read_pixels(stack), masks, stack.tiles, *settings, sums)

        plane_indices, image_count = self.tiling.plane_indices, len(self.pixel_counts)
        sums = np.zeros((len(plane_indices), length))
        self.tiling.process_stacks(process_stack, self.planes.n_jobs)
        if len(sums) > image_count:
            return np.add.reduceat(sums, plane_indices.searchsorted(range(image_count)))
        return sums

    def compute_codes(self, means: Floats) -> Array:
        """Return a single image's `(code, scale from its first, H, W)`."""
        codes = np.empty((len(CODES), 3, *self.planes.shapes[0]), np.uint8)
        for stack in self.tiling.stacks:
            results = compute_tile_codes(
                self.read_pixels(stack), stack.tiles, means, self.tolerances
            )
            for tile, result in zip(stack.tiles.tolist(), results, strict=True):
                _, _, top, left, height, width, above, below, before, after = tile
                core = np.s_[..., above : height - below, before : width - after]
                for code, scale in enumerate(FIRST_SCALES):
                    codes[code, :, top:, left:][core] = result[code, scale : scale + 3][core]
        return codes


class _SignaturePooler(WindowPooler):
    halo, margin = SUPPORT_RADIUS, _MARGIN
    needs_statistics = masks_outliers = True

    def __init__(self) -> None:
        self._medians = _MRELBP.create_window_pooler()

    @override
    def scan_tile(self, image: GreyImage, core: Box) -> Any:
        tiles = _CodeTiles([image], [_build_interior_mask(image) & build_core_mask(image, core)])
        sums = tiles.sum_tiles(sum_derivatives, MEAN_COUNT)
        return sums, np.nan_to_num(tiles.pixel_counts), self._medians.scan_tile(image, core)

    @override
    def merge_scans(self, scans: list[Any]) -> Any:
        sums, counts, medians = zip(*scans, strict=True)
        return sum(sums) / np.maximum(sum(counts), 1), self._medians.merge_scans(list(medians))

    @override
    def pool_tile(self, image: GreyImage, windows: Windows, statistics: Any, out: Array) -> None:
        mask = _build_interior_mask(image)
        codes = _CodeTiles([image], [mask]).compute_codes(statistics[0])
        rows = _build_bin_layout().tolist()
        for (code, start, *strides), histogram in zip(rows, _HISTOGRAMS, strict=True):
            bins, total = (
                out[..., start : start + histogram.length],
                histogram.weight / _TOTAL_WEIGHT,
            )
            windows.count_codes(codes[code], mask, bins, total=total, strides=strides)
        bins, total = out[..., len(_BIN_WEIGHTS) :], _MRELBP_WEIGHT / _TOTAL_WEIGHT
        self._medians.count_codes(image, windows, statistics[1], bins, total)


def _compute_code_histograms(images: Sequence[GreyImage]) -> Floats:
    """Return the joint histograms of the derivative codes, each normalised to sum 1."""
    tiles = _CodeTiles(images, [_build_interior_mask(image) for image in images])
    means = tiles.sum_tiles(sum_derivatives, MEAN_COUNT) / tiles.pixel_counts
    settings = means, tiles.tolerances, _build_bin_layout()
    return tiles.sum_tiles(count_codes, len(_BIN_WEIGHTS), *settings) / tiles.pixel_counts


def _build_interior_mask(image: GreyImage) -> Mask:
    mask, interior = np.zeros(image.pixels.shape, bool), np.s_[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    mask[interior] = True if image.mask is None else image.mask[interior]
    return mask


@functools.cache
def _build_bin_layout() -> Array:
    """Return one row per histogram: its code's index, its first bin, then a stride per scale."""
    rows, start = [], 0
    for histogram in _HISTOGRAMS:
        code, scales, index = histogram.code, histogram.scales, list(CODES).index(histogram.code)
        code_scales = range(FIRST_SCALES[index], FIRST_SCALES[index] + 3)
        strides = [len(CODES[code]) ** scales.index(s) if s in scales else 0 for s in code_scales]
        rows.append([index, start, *strides])
        start += histogram.length
    return np.array(rows, np.int32)
