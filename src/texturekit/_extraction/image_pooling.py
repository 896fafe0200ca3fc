"""Maps with `boundary="image"`: scans for the image's statistics, then pooling block by block.

Blocks and scans depend only on the arguments of the map, and not on threads or on the chunks of
the input or the output. So every route computes the same values.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from texturekit._extraction import frames
from texturekit._extraction.components import Component, build_components
from texturekit._extraction.context import ExtractionContext
from texturekit._extraction.frames import Frame, crop_tile, expand_box
from texturekit._extraction.protocol import DescriptorProtocol
from texturekit._extraction.window_grid import WindowGrid
from texturekit._extraction.window_pooler import WindowPooler, Windows
from texturekit._image.grey import GreyImage
from texturekit._image.loader import Item, load_image
from texturekit._image.rasters import Raster
from texturekit._image.value_range import RangePolicy
from texturekit._image.volume_masks import subtract_origin
from texturekit._runtime.threads import split_range
from texturekit._runtime.typing import Array, Box

_SCAN_SIZE = 1024
_MAX_BLOCK_SIZE = 256
# A block is this many times as large as a window, so that little is computed twice.
_MIN_SIZE_PER_WINDOW = 4


class Scan(NamedTuple):
    """One pass over the image. Both functions take the `ImagePooling` of the previous pass."""

    boxes: list[tuple[Box, Box]]
    """Per task, its core and the pixels that it reads."""
    scan_tile: Callable[[ImagePooling, tuple[Item, Box, Box]], list[Any]]
    merge_scans: Callable[[ImagePooling, list[list[Any]]], ImagePooling]


@dataclass(frozen=True)
class ImagePooling:
    """The geometry of the blocks, and what the scans have found for each component."""

    descriptor: DescriptorProtocol
    range_policy: RangePolicy
    grid: WindowGrid
    block_shape: tuple[int, int]
    """In cells. Both are powers of two."""
    read_radius: int
    frames: tuple[Frame | None, ...]
    """None for a component without a valid pixel."""
    statistics: tuple[Any, ...]
    scan_count: int
    scan_size: int
    is_float: bool

    @classmethod
    def from_raster(
        cls,
        descriptor: DescriptorProtocol,
        range_policy: RangePolicy,
        raster: Raster,
        grid: WindowGrid,
    ) -> Self | None:
        """Return the pooling before any scan, or None if no component has a pooler."""
        components = build_components(descriptor, range_policy)
        pairs = [(c, p) for c in components if (p := c.descriptor.create_window_pooler())]
        if not pairs:
            return None
        tile_size = min(pooler.tile_size for _, pooler in pairs)
        sizes = [max(tile_size, _MIN_SIZE_PER_WINDOW * axis.window) // axis.step for axis in grid]
        shape = [1 << min(max(size, 1), _MAX_BLOCK_SIZE).bit_length() - 1 for size in sizes]
        max_cells = max(pooler.tile_values for _, pooler in pairs) // descriptor.n_features
        max_cells = min(max_cells, *(p.tile_values // c.descriptor.length() for c, p in pairs))
        while shape[0] * shape[1] > max(1, max_cells):
            shape[shape[1] > shape[0]] //= 2
        radius = max(frames.get_read_radius(p, _get_halo(c, p)) for c, p in pairs)
        is_float = raster.dtype.kind == "f"
        is_unmasked = raster.mask is None and raster.metadata is None and not is_float
        is_unmasked = is_unmasked and not np.ma.isMA(getattr(raster.image, "_meta", raster.image))
        scan_count = 2 if any(pooler.needs_statistics for _, pooler in pairs) else 1 - is_unmasked
        frame = Frame((slice(0, grid[0].size), slice(0, grid[1].size)))
        results = (frame,) * len(components), (None,) * len(components)
        geometry = grid, (shape[0], shape[1]), radius
        return cls(descriptor, range_policy, *geometry, *results, scan_count, _SCAN_SIZE, is_float)

    @property
    def image_box(self) -> Box:
        return slice(0, self.grid[0].size), slice(0, self.grid[1].size)

    def list_scans(self) -> list[Scan]:
        """Return the passes that must precede `pool_cells`, in order."""
        rows, columns = (split_range(axis.size, self.scan_size) for axis in self.grid)
        cores: list[Box] = list(itertools.product(rows, columns)) if self.scan_count else []
        boxes = [(core, expand_box(core, self.read_radius, self.image_box)) for core in cores]
        return [
            Scan(boxes, ImagePooling._scan_frames, ImagePooling._merge_frames),
            Scan(boxes, ImagePooling._scan_statistics, ImagePooling._merge_statistics),
        ][: self.scan_count]

    def get_pixel_box(self, tile: Box) -> Box:
        """Return the pixels that the blocks with the cells of `tile` depend on."""
        rows, columns = (
            axis.get_pixel_range(slice(blocks[0].start, blocks[-1].stop))
            for axis, blocks in zip(self.grid, self._list_blocks(tile), strict=True)
        )
        return expand_box((rows, columns), self.read_radius, self.image_box)

    def pool_cells(
        self,
        index: int,
        component: Component,
        pooler: WindowPooler,
        plane: GreyImage,
        tile: Box,
        out: Array,
    ) -> None:
        """Fill the cells of `tile` for the component at `index`. `plane` has its `origin` set."""
        origin = tile[0].start, tile[1].start
        for block in itertools.product(*self._list_blocks(tile)):
            overlap = expand_box(block, 0, tile)
            target = out[subtract_origin(overlap, origin)]
            is_direct = overlap == block and target.strides[2] == 4 and target.flags.aligned
            shape = block[0].stop - block[0].start, block[1].stop - block[1].start, out.shape[2]
            cells = target if is_direct else np.empty(shape, np.float32)
            self._pool_block(index, pooler, _get_halo(component, pooler), plane, block, cells)
            if component.weight != 1:
                cells *= component.weight
            if not is_direct:
                target[:] = cells[subtract_origin(overlap, (block[0].start, block[1].start))]

    def _list_blocks(self, tile: Box) -> list[list[slice]]:
        """Return, per axis, the blocks that overlap `tile`."""
        return [
            [
                slice(start, min(start + size, axis.cell_count))
                for start in range(cells.start // size * size, cells.stop, size)
            ]
            for cells, size, axis in zip(tile, self.block_shape, self.grid, strict=True)
        ]

    def _pool_block(
        self, index: int, pooler: WindowPooler, halo: int, plane: GreyImage, block: Box, out: Array
    ) -> None:
        frame, (rows, columns) = self.frames[index], self.grid
        core = rows.get_pixel_range(block[0]), columns.get_pixel_range(block[1])
        if frame is None or (image := crop_tile(plane, frame, pooler, core, halo)) is None:
            out[:] = np.nan
            return
        ranges, overlaps = [], []
        for axis, cells, start, size in zip(
            self.grid, block, image.origin, image.pixels.shape, strict=True
        ):
            pixels = np.minimum(np.maximum(axis.list_windows(cells) - start, 0), size)
            first, last = pixels[1].searchsorted(0, "right"), pixels[0].searchsorted(size)
            ranges.append(np.ascontiguousarray(pixels[:, first:last]))
            overlaps.append(slice(first, last))
        if (target := out[overlaps[0], overlaps[1]]).shape != out.shape:
            out[:] = np.nan  # Some windows lie outside the frame.
        if target.size:
            windows = Windows(ranges[0], ranges[1], image.pixels.shape)
            pooler.pool_tile(image, windows, self.statistics[index], target)
            if image.mask is not None and pooler.needs_fill:
                counts = np.empty((*target.shape[:2], 1), np.float32)
                windows.count_codes(np.zeros(image.mask.shape, np.uint8), image.mask, counts)
            if windows.is_empty.any():
                target[windows.is_empty] = np.nan

    def _iter_poolers(self) -> Iterator[tuple[Component, WindowPooler | None]]:
        for component in build_components(self.descriptor, self.range_policy):
            yield component, component.descriptor.create_window_pooler()

    def _iter_planes(self, item: Item, box: Box) -> Iterator[tuple[Any, int, GreyImage | None]]:
        """Yield each component's pooler, halo and plane. The plane is None without a pooler."""
        image, context = load_image(item), ExtractionContext()
        for component, pooler in self._iter_poolers():
            plane = None
            if pooler:
                (plane,) = component.prepare_planes([image], context, crop=False, is_pooled=True)
            if plane is not None:
                plane.origin = box[0].start, box[1].start
            yield pooler, _get_halo(component, pooler) if pooler else 0, plane

    def _scan_frames(self, task: tuple[Item, Box, Box]) -> list[Frame | None]:
        item, _, box = task
        return [
            frames.scan_frame(plane, pooler.masks_outliers) if plane else None
            for pooler, _, plane in self._iter_planes(item, box)
        ]

    def _merge_frames(self, scans: list[list[Frame | None]]) -> Self:
        merged: list[Frame | None] = []
        for (component, pooler), *tiles in zip(self._iter_poolers(), *scans, strict=True):
            if not (pooler and (valid_frames := [frame for frame in tiles if frame])):
                merged.append(None)
                continue
            frame = frames.merge_frames(
                valid_frames, pooler.masks_outliers, component.min_shape, self.image_box
            )
            # An unmasked integer array is not scanned. A file of it must get the same rounding.
            is_local = pooler.needs_fill and not (self.is_float or pooler.needs_statistics)
            merged.append(Frame(frame.box) if is_local else frame)
        return dataclasses.replace(self, frames=tuple(merged))

    def _scan_statistics(self, task: tuple[Item, Box, Box]) -> list[Any]:
        item, core, box = task
        results: list[Any] = []
        planes = self._iter_planes(item, box)
        for frame, (pooler, halo, plane) in zip(self.frames, planes, strict=True):
            results.append(None)
            if not (frame and plane and pooler.needs_statistics):
                continue
            if tile := crop_tile(plane, frame, pooler, core, halo):
                tile_core = subtract_origin(expand_box(core, 0, frame.box), tile.origin)
                results[-1] = pooler.scan_tile(tile, tile_core)
        return results

    def _merge_statistics(self, scans: list[list[Any]]) -> Self:
        merged = [
            pooler.merge_scans(results)
            if pooler and (results := [scan for scan in tiles if scan is not None])
            else None
            for (_, pooler), *tiles in zip(self._iter_poolers(), *scans, strict=True)
        ]
        return dataclasses.replace(self, statistics=tuple(merged))


def _get_halo(component: Component, pooler: WindowPooler) -> int:
    """Return a halo that makes every tile as large as the descriptor's `min_shape`."""
    return max(pooler.halo, *component.min_shape)
