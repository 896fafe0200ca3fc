"""The validated arguments of a map, and its division into tiles."""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

from texturekit._extraction.components import build_components
from texturekit._extraction.image_pooling import ImagePooling
from texturekit._extraction.protocol import DescriptorProtocol, list_feature_names
from texturekit._extraction.window_grid import Size, WindowAxis, WindowGrid, compute_window_grid
from texturekit._image.rasters import Raster
from texturekit._image.value_range import RangePolicy
from texturekit._runtime.typing import Box
from texturekit._runtime.validation import check_choice

# Approximate limits on the values that a tile writes and the pixels that it reads.
_MAX_TILE_VALUES = 2**22
_MAX_TILE_PIXELS = 2**21
# Full-width tiles are filled in place. Their height must be this many times their overlap.
_MIN_HEIGHT_PER_OVERLAP = 6


class TileSettings(NamedTuple):
    """What all tiles of a map have in common. Unlike the raster, it is sent to workers."""

    descriptor: DescriptorProtocol
    range_policy: RangePolicy
    grid: WindowGrid
    feature_count: int
    pooling: ImagePooling | None = None
    """None if every window is described on its own."""


@dataclass
class MapPlan:
    """One map of a raster. `shape` has the cells along each axis, and then the features."""

    settings: TileSettings
    raster: Raster
    shape: tuple[int, ...]

    @property
    def active_cells(self) -> Box:
        """The cells whose windows overlap the raster's region, or one cell. The others are NaN."""
        pairs = zip(self.settings.grid, self.raster.region, strict=True)
        box = tuple(axis.find_cells(pixels) for axis, pixels in pairs)
        return box if all(axis.start < axis.stop for axis in box) else (slice(0, 1),) * len(box)

    @property
    def active_count(self) -> int:
        """The number of `active_cells`."""
        return math.prod(axis.stop - axis.start for axis in self.active_cells)

    @property
    def band_names(self) -> list[str]:
        """The feature names, with the names that the raster's file gives its channels."""
        metadata = self.raster.metadata
        return list_feature_names(
            self.settings.descriptor, metadata.channel_names if metadata else ()
        )

    def get_max_tile_cells(self, worker_count: int = 1) -> int:
        """Return a cell count that bounds the memory, and leaves each worker several tiles."""
        pixels_per_cell = math.prod(min(axis.step, axis.size) for axis in self.settings.grid)
        cells = min(_MAX_TILE_VALUES // self.shape[-1], _MAX_TILE_PIXELS // pixels_per_cell)
        if worker_count > 1:
            cells = min(cells, math.ceil(self.active_count / (2 * worker_count)))
        return max(1, cells)

    def choose_tile_shape(
        self, worker_count: int, chunk: tuple[int, ...] | None
    ) -> tuple[int, ...]:
        """Return a tile's shape: for an image a multiple of `chunk`, unless that is too large."""
        cells = self.get_max_tile_cells(worker_count)
        if self.raster.grid:
            return halve_shape([axis.stop - axis.start for axis in self.active_cells], cells)
        (height, width, _), rows = self.shape, self.settings.grid[0]
        if chunk and chunk[0] * chunk[1] > 4 * self.get_max_tile_cells():
            chunk = None
        if self.settings.pooling:
            return self.round_to_blocks(chunk or (1, 1))
        if chunk:
            column_count = min(math.ceil(width / chunk[1]), max(1, math.isqrt(cells) // chunk[1]))
            row_count = max(1, cells // (column_count * chunk[0] * chunk[1]))
            return row_count * chunk[0], column_count * chunk[1]
        min_height = _MIN_HEIGHT_PER_OVERLAP * (rows.window - rows.step) // rows.step
        if cells // width >= min(height, max(1, min_height)):
            return cells // width, width
        tile_height = min(height, math.isqrt(cells))
        tile_height = math.ceil(height / math.ceil(height / tile_height))
        return tile_height, math.ceil(width / math.ceil(width * tile_height / cells))

    def round_to_blocks(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Round a tile's shape up to the pooling's blocks, so that none is computed twice."""
        if not self.settings.pooling:
            return shape
        height, width = self.settings.pooling.block_shape
        return shape[0] + -shape[0] % height, shape[1] + -shape[1] % width

    def list_tiles(self, tile_shape: tuple[int, ...], box: Box) -> list[Box]:
        """Return the cells of each tile of `box`, in row-major order."""
        axes = (
            [
                slice(start, min(start + size, axis.stop))
                for start in range(axis.start, axis.stop, size)
            ]
            for axis, size in zip(box, tile_shape, strict=True)
        )
        return list(itertools.product(*axes))

    def get_pixel_box(self, tile: Box) -> Box:
        """Return the pixels that a tile depends on."""
        if self.settings.pooling:
            return self.settings.pooling.get_pixel_box(tile)
        return tuple(map(WindowAxis.get_pixel_range, self.settings.grid, tile, strict=True))


def halve_shape(shape: list[int], max_cells: int) -> tuple[int, ...]:
    """Halve the longest axis of `shape` until it has at most `max_cells`."""
    while math.prod(shape) > max_cells:
        axis = max(reversed(range(len(shape))), key=shape.__getitem__)
        shape[axis] = -(-shape[axis] // 2)
    return tuple(shape)


def plan_map(
    descriptor: DescriptorProtocol,
    range_policy: RangePolicy,
    raster: Raster,
    window: Size,
    step: Size,
    padding: str,
    boundary: str = "window",
) -> MapPlan:
    """Raise every error that does not depend on the pixels, and return the plan."""
    components, is_volume = build_components(descriptor, range_policy), raster.grid is not None
    for component in components if is_volume else ():
        component.check_size(raster.shape, raster.name, is_volume)
    grid = compute_window_grid(raster.shape[: raster.axis_count], window, step, padding)
    windows = tuple(axis.window for axis in grid)
    is_pooled = check_choice("boundary", boundary, ("window", "image")) == "image" and not is_volume
    for component in components:
        if is_pooled and (pooler := component.descriptor.create_window_pooler()):
            component.check_size(raster.shape, raster.name)
            if min(windows) <= pooler.margin:
                raise ValueError(
                    f"the window is {windows[0]} x {windows[1]} pixels, but "
                    f"{type(component.descriptor).__name__} needs at least {pooler.margin + 1} x "
                    f"{pooler.margin + 1} with these parameters and boundary='image'"
                )
        else:
            component.check_size(windows, "the window", is_volume)
        component.check_input(raster.shape, raster.dtype, raster.name, raster.metadata)
    shape = *(axis.cell_count for axis in grid), descriptor.n_features
    pooling = (
        ImagePooling.from_raster(descriptor, range_policy, raster, grid) if is_pooled else None
    )
    return MapPlan(TileSettings(descriptor, range_policy, grid, shape[-1], pooling), raster, shape)
