"""A bank of Gabor filters, pooled over whole images or over windows."""

import functools
import math
from collections.abc import Sequence
from typing import Any, override

import numpy as np

from texturekit._extraction.window_pooler import WindowPooler, Windows
from texturekit._image.grey import GreyImage
from texturekit._kernels.accumulators import accumulate_planes, compute_mean_and_std
from texturekit._kernels.planes import FLOAT32_ROUNDING, Planes
from texturekit._kernels.simd import LANES
from texturekit._kernels.tiling import TileStack, split_into_tiles
from texturekit._runtime.typing import Array, Floats
from texturekit.descriptors.gabor.bank import GaborPasses, build_passes, compute_radius
from texturekit.descriptors.gabor.kernel import UNROLLED_ROWS, measure_tiles

_MAX_TILE = (512, 128)
_NO_ACCUMULATORS = np.empty((0, 0, 0))
_NO_MAPS = np.empty((0, 0, 0, 0, 0))


class GaborFilters(WindowPooler):
    """The validated parameters of one `Gabor`."""

    def __init__(
        self,
        frequencies: tuple[float, ...],
        angles: tuple[float, ...],
        bandwidth: float,
        is_invariant: bool,
    ) -> None:
        self._frequencies, self._angles, self._bandwidth = frequencies, angles, bandwidth
        self._angle_count, self._map_count = len(angles), len(angles) * len(frequencies)
        self._is_invariant = is_invariant
        self.halo = compute_radius(min(frequencies), bandwidth)
        self.max_period = math.ceil(1 / min(frequencies))

    @functools.cached_property
    def feature_names(self) -> list[str]:
        """By frequency, then orientation or harmonic, then statistic."""
        harmonics = [f"harmonic{order}" for order in range(self._angle_count // 2 + 1)]
        labels = harmonics if self._is_invariant else [f"{angle:g}deg" for angle in self._angles]
        prefixes = [f"f{each:g}_{label}" for each in self._frequencies for label in labels]
        return [f"{prefix}_{statistic}" for prefix in prefixes for statistic in ("mean", "std")]

    @functools.cached_property
    def _bank(self) -> list[GaborPasses]:
        return [build_passes(each, self._bandwidth, self._angles) for each in self._frequencies]

    def describe_images(self, images: Sequence[GreyImage]) -> Floats:
        """Return one row of features per image."""
        planes = Planes.from_images(images)

        def accumulate_stack(stack: TileStack, accumulators: Floats) -> None:
            self._measure_stack(planes, stack, accumulators, _NO_MAPS)

        table = accumulate_planes(accumulate_stack, planes, _MAX_TILE, self._map_count)
        return self._compute_features(table, planes).reshape(len(images), -1)

    @override
    def pool_tile(self, image: GreyImage, windows: Windows, statistics: Any, out: Array) -> None:
        planes, sums = Planes.from_images([image]), windows.create_sums(self._map_count)
        for stack in split_into_tiles(planes.shapes, _MAX_TILE).stacks:
            shape = len(stack.tiles), self._map_count, stack.width // LANES, stack.height, LANES
            self._measure_stack(planes, stack, _NO_ACCUMULATORS, maps := np.empty(shape))
            for (top, left, height, width), strips in zip(stack.list_boxes(), maps, strict=True):
                weights = None if image.mask is None else image.mask[top:, left:]
                sums.add_strips(strips, weights, (top, left), (height, width))
        out[:] = self._compute_features(sums.compute_accumulators(), planes).reshape(out.shape)

    def _measure_stack(
        self, planes: Planes, stack: TileStack, accumulators: Floats, maps: Array
    ) -> None:
        margin = self.halo
        shape = stack.height + 2 * margin + UNROLLED_ROWS, stack.width + 2 * margin
        pixels, masks = (
            planes.read_tiles(stack, margin, shape, np.float32),
            planes.read_masks(stack),
        )
        for index, passes in enumerate(self._bank):
            outputs = accumulators, maps, index * self._angle_count
            measure_tiles(pixels, masks, stack.tiles, margin, *passes, *outputs)

    def _compute_features(self, table: Floats, planes: Planes) -> Floats:
        noise = (planes.noise + FLOAT32_ROUNDING * planes.amplitude).repeat(self._map_count)
        features = compute_mean_and_std(table, noise).reshape(-1, self._angle_count, 2)
        if self._is_invariant:
            features = np.abs(np.fft.rfft(features, axis=1, norm="forward"))
            features[features <= FLOAT32_ROUNDING * features[:, :1]] = 0
        return features


get_filters = functools.lru_cache(maxsize=64)(GaborFilters)
