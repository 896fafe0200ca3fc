"""Fitting one value range to a batch of images."""

import functools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from texturekit._extraction.batch import ErrorTypes, process_items
from texturekit._extraction.components import build_components
from texturekit._extraction.context import ExtractionContext
from texturekit._extraction.protocol import DescriptorProtocol
from texturekit._image.batches import DaskBatch
from texturekit._image.channels import select_channel, select_colors
from texturekit._image.color_spaces import Channel, ColorPlane, check_colors
from texturekit._image.loader import Item, LoadedImage, get_item_name, load_input, split_item
from texturekit._image.masks import crop_to_mask
from texturekit._image.range_statistics import (
    RangeStatistics,
    compute_range_statistics,
    merge_range_statistics,
)
from texturekit._image.rasters import Raster, is_out_of_core
from texturekit._image.validity import find_valid_pixels
from texturekit._image.value_range import RangePolicy
from texturekit._runtime.typing import ValueRange

type Channels = Collection[Channel] | None
"""Channel indices, with None for luma. None alone means each colour of a grey or RGB image."""


def find_unranged_channels(descriptor: DescriptorProtocol) -> frozenset[Channel]:
    """Return the channels for which a descriptor needs a value range and has no explicit one."""
    return frozenset(
        component.channel
        for component in build_components(descriptor, RangePolicy())
        if component.range_policy is not None and component.range_policy.explicit_range is None
    )


def fit_value_range(
    items: Sequence[Item],
    channels: Channels = (None,),
    n_jobs: int | None = None,
    skipped_errors: ErrorTypes = (),
) -> ValueRange | None:
    """Return one range for all images that are not uint8, or None if there are none."""
    scan = functools.partial(_scan_item, channels)
    if isinstance(items, DaskBatch):
        return merge_range_statistics(_scan_dask_stack(scan, items.array))
    items, context = _split_out_of_core(items), ExtractionContext(n_jobs)
    results = process_items(scan, items, context, skipped_errors=skipped_errors)
    return merge_range_statistics(plane for _, planes in results for plane in planes)


def _scan_item(channels: Channels, item: Item, index: int, _: object) -> list[RangeStatistics]:
    image = load_input(item, index)
    if image.pixels.dtype == np.uint8:
        return [RangeStatistics(image.name, image.pixels.dtype)]
    if channels is None:
        colors = select_colors(image)
        image = LoadedImage(colors.pixels, find_valid_pixels(colors), image.name)
        channels = range(colors.pixels.shape[2])
    indices = {channel for channel in channels if not isinstance(channel, ColorPlane)}
    if len(indices) < len(channels):  # A colour space has the range of red, green and blue.
        check_colors(image.pixels.shape, image.name, image.metadata)
        indices |= {0, 1, 2} if image.pixels.shape[len(image.spatial_shape) :] > (1,) else {None}
    planes = (crop_to_mask(select_channel(image, index)) for index in indices)
    name = getattr(item, "raster_name", image.name)  # The tiles of a raster are one image.
    return [compute_range_statistics(plane, name) for plane in planes if plane]


def _split_out_of_core(items: Sequence[Item]) -> Sequence[Item]:
    """Replace the images that may not fit in memory with their tiles."""
    if isinstance(items, np.ndarray) or not any(is_out_of_core(split_item(i)[0]) for i in items):
        return items
    tiles: list[Item] = []
    for index, item in enumerate(items):
        if not is_out_of_core(image := split_item(item)[0]):
            tiles.append(item)
        else:  # One tile shows that an image is uint8.
            raster = Raster(item, get_item_name(item, index))
            tiles += raster.list_tiles()[: 1 if image.dtype == np.uint8 else None]
    return tiles


def _scan_dask_stack(scan: Any, stack: Any) -> list[RangeStatistics]:
    from dask.base import compute
    from dask.delayed import delayed

    def scan_chunk(images: Any) -> list[RangeStatistics]:
        return [plane for index, image in enumerate(images) for plane in scan(image, index, None)]

    if stack.dtype == np.uint8:
        return []
    chunks = (stack.rechunk({3: -1}) if stack.ndim == 4 else stack).to_delayed().ravel()
    results = compute(*map(delayed(scan_chunk), chunks))
    return [plane for planes in results for plane in planes]
