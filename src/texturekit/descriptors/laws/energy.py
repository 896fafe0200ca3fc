"""Energy maps of whole planes, computed in cache-sized tiles."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from texturekit._kernels.accumulators import accumulate_planes
from texturekit._kernels.planes import FLOAT32_ROUNDING, Planes
from texturekit._kernels.simd import LANES, pad_to_lanes
from texturekit._kernels.tiling import Shape, TileStack, split_into_tiles
from texturekit._kernels.window_sums import WindowSums
from texturekit._runtime.typing import Array, Floats
from texturekit.descriptors.laws.kernel import ENERGIES, build_energy_kernel
from texturekit.descriptors.laws.masks import MaskSet, compute_error_gains, get_mask_set

_TILE_SIZE, _POOLED_TILE_SIZE = 160, 128
_NO_ORIGINS = np.empty((0, 0))
_NO_ACCUMULATORS = np.empty((0, 0, 0))
_NO_MAPS = np.empty((0, 0, 0, 0, 0), np.float32)


@dataclass(slots=True)
class EnergyFilter:
    """A set of masks, and how their responses are pooled over a window."""

    n_filters: int
    merge: bool
    energy: str
    window: int
    is_signed: bool
    """Whether the maps keep their sign, which only `energy="mean"` has."""

    @property
    def masks(self) -> MaskSet:
        """The name and the vector pair of each map."""
        return get_mask_set(self.n_filters, self.merge)

    def accumulate_maps(self, planes: Planes, origins: Floats = _NO_ORIGINS) -> Floats:
        """Accumulate E - origin per plane and map E. Logarithms are summed only with `origins`."""

        def accumulate_stack(stack: TileStack, accumulators: Floats) -> None:
            self._measure_stack(planes, stack, origins, accumulators, _NO_MAPS)

        return accumulate_planes(accumulate_stack, planes, self._max_tile, len(self.masks.names))

    def compute_maps(self, plane: Planes) -> Array:
        """Return the maps of a single plane. A map of pure rounding noise is zero."""
        map_count = len(self.masks.names)
        maps = np.empty((map_count, *plane.shapes[0]), np.float32)

        def fill_stack(stack: TileStack) -> None:
            for (top, left, height, width), tile_bands in self._iter_bands(
                plane, stack, _NO_ORIGINS
            ):
                rows = tile_bands.swapaxes(2, 3).reshape(map_count, stack.height, stack.width)
                maps[:, top : top + height, left : left + width] = rows[:, :height, :width]

        split_into_tiles(plane.shapes, self._max_tile).process_stacks(fill_stack, plane.n_jobs)
        for energy, noise in zip(maps, self.compute_noise(plane)[0], strict=True):
            if max(-energy.min(), energy.max()) <= noise:
                energy[...] = 0
        return maps

    def add_maps(self, plane: Planes, origins: Floats, sums: WindowSums) -> None:
        """Add E - origin to `sums`, for each map E of a single plane."""
        mask = plane.mask.reshape(plane.shapes[0]) if len(plane.mask) else None
        # The maps of a smaller tile stay in the cache until they are added.
        max_tile = (max(_POOLED_TILE_SIZE, 2 * self.window),) * 2
        for stack in split_into_tiles(plane.shapes, max_tile).stacks:
            for (top, left, height, width), bands in self._iter_bands(plane, stack, origins):
                weights = None if mask is None else mask[top:, left:].T
                sums.add_strips(bands, weights, (top, left), (height, width), transposed=True)

    def compute_noise(self, planes: Planes) -> Floats:
        """Return the error bound per plane and map, from rounded pixels and float32 sums."""
        smoothing = self.window if self.energy == "mean" else 1
        gains = _get_noise_gains(self.n_filters, self.merge, smoothing)
        return np.array((planes.noise, planes.amplitude)).T.dot(gains)

    @property
    def _max_tile(self) -> Shape:
        return (max(_TILE_SIZE, 2 * self.window),) * 2

    def _iter_bands(
        self, plane: Planes, stack: TileStack, origins: Floats
    ) -> Iterator[tuple[tuple[int, ...], Array]]:
        """Yield each tile's box, and its maps as `(map, band of rows, column, row in the band)`."""
        shape = len(stack.tiles), len(self.masks.names), stack.height // LANES, stack.width, LANES
        bands = np.empty(shape, np.float32)
        self._measure_stack(plane, stack, origins, _NO_ACCUMULATORS, bands)
        return zip(stack.list_boxes(), bands, strict=True)

    def _measure_stack(
        self, planes: Planes, stack: TileStack, origins: Floats, accumulators: Floats, maps: Array
    ) -> None:
        radius = self.window // 2
        shape = stack.height + 2 * radius + 4, pad_to_lanes(stack.width + 2 * radius) + 4
        # A variance from sums of squares needs twice the precision.
        dtype = np.float64 if self.energy == "std" else np.float32
        build_energy_kernel(ENERGIES.index(self.energy))(
            planes.read_tiles(stack, radius + 2, shape, dtype),
            planes.read_masks(stack, transposed=True),
            stack.tiles,
            planes.layout,
            planes.offset,
            self.masks.pairs,
            self.merge,
            self.is_signed,
            self.window,
            origins,
            accumulators,
            maps,
        )


@functools.cache
def _get_noise_gains(n_filters: int, merge: bool, smoothing: int) -> Floats:
    """Return each map's error per unit of a plane's noise, and per unit of its amplitude."""
    sum_gains = FLOAT32_ROUNDING * compute_error_gains(n_filters, merge)
    return np.array([compute_error_gains(n_filters, merge, smoothing), sum_gains])
