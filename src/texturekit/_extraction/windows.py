"""The features of the windows of one tile."""

import dataclasses
import itertools
from typing import NamedTuple

import numpy as np

from texturekit._extraction.components import Component, build_components, find_empty_rows
from texturekit._extraction.context import ExtractionContext
from texturekit._extraction.map_plan import TileSettings
from texturekit._extraction.protocol import DescriptorProtocol
from texturekit._extraction.window_grid import WindowAxis, WindowGrid
from texturekit._image.grey import GreyImage
from texturekit._image.loader import Item, load_input
from texturekit._image.volume_masks import subtract_origin
from texturekit._kernels.cropping import crop_windows, group_boxes
from texturekit._runtime.jit import as_readonly
from texturekit._runtime.typing import Array, Box


class TileResult(NamedTuple):
    """The cells of a tile, and its diagnostics."""

    cells: Array
    empty_count: int
    is_clipped: bool


def compute_tile(settings: TileSettings, task: tuple[Item, Box, Array | None]) -> TileResult:
    """Compute a tile from `(pixels, cell ranges, output array or None)`."""
    item, tile, cells = task
    if cells is None:
        shape = *(axis.stop - axis.start for axis in tile), settings.feature_count
        cells = np.empty(shape, np.float32)
    image, context = load_input(item), ExtractionContext()
    pooling = settings.pooling
    box = pooling.get_pixel_box(tile) if pooling else None
    start, is_empty = 0, np.zeros(cells.shape[:-1], bool)
    for index, component in enumerate(build_components(settings.descriptor, settings.range_policy)):
        length = component.descriptor.length()
        bands, start = np.asarray(cells)[..., start : start + length], start + length
        (plane,) = component.prepare_planes([image], context, crop=False, is_pooled=bool(pooling))
        if plane is None:
            bands[:] = np.nan
        elif pooling and box and (pooler := component.descriptor.create_window_pooler()):
            plane.origin = box[0].start, box[1].start
            pooling.pool_cells(index, component, pooler, plane, tile, bands)
        else:
            if box:  # Other components need a halo.
                pixels = [
                    axis.get_pixel_range(each)
                    for axis, each in zip(settings.grid, tile, strict=True)
                ]
                plane = _crop_patch(
                    plane, subtract_origin((pixels[0], pixels[1]), (box[0].start, box[1].start))
                )
            _describe_runs(component, plane, settings.grid, tile, bands)
        is_empty |= find_empty_rows(bands)
    return TileResult(cells, int(np.count_nonzero(is_empty)), bool(context.diagnostics.clipped))


def _describe_runs(
    component: Component, plane: GreyImage | None, grid: WindowGrid, tile: Box, bands: Array
) -> None:
    window, step = tuple(axis.window for axis in grid), tuple(axis.step for axis in grid)
    for runs in itertools.product(*map(WindowAxis.iter_runs, grid, tile, strict=True)):
        cells, pixels, window_counts = zip(*runs, strict=True)
        target = bands[cells]
        if (patch := _crop_patch(plane, pixels)) is None:
            target[:] = np.nan
            continue
        shape = *window_counts, bands.shape[-1]
        is_direct = target.shape == shape and target.flags.c_contiguous
        features = target if is_direct else np.empty(shape, np.float32)
        component.descriptor.describe_windows(patch, window, step, features)
        if component.weight != 1:
            features *= component.weight
        if not is_direct:
            target[:] = features


def describe_each_window(
    descriptor: DescriptorProtocol,
    image: GreyImage,
    window: tuple[int, ...],
    step: tuple[int, ...],
    out: Array,
) -> None:
    """The default of `Descriptor.describe_windows`: crop every window, and describe it."""
    if image.mask is not None:
        pixels, mask = as_readonly(image.pixels), as_readonly(image.mask)
        image = dataclasses.replace(image, pixels=pixels, mask=mask)
    corners = np.indices(out.shape[:-1]).reshape(len(window), -1).T * step
    boxes, rows = np.hstack([corners, corners + window]), out.reshape(len(corners), -1)
    component = Component(descriptor)
    for group in group_boxes(boxes):
        rows[group] = component.describe_planes(crop_windows(image, boxes[group]))


def _crop_patch(plane: GreyImage | None, box: Box) -> GreyImage | None:
    """Return the pixels of `box`, or None if none is valid."""
    if plane is None or (plane.mask is not None and not plane.mask[box].any()):
        return None
    mask = None if plane.mask is None or plane.mask[box].all() else as_readonly(plane.mask[box])
    origin = tuple(axis.start for axis in box) if plane.scan else (0, 0)
    return GreyImage(plane.pixels[box], mask, plane.value_range, origin=origin, scan=plane.scan)
