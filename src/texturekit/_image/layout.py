"""Items and batches whose channels are not on the last axis."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, override

from PIL import Image

from texturekit._image.batches import as_batch
from texturekit._image.loader import (
    DerivedImage,
    Item,
    LazyImage,
    LoadedImage,
    get_item_name,
    is_dask_array,
    join_item,
    load_image,
    read_source,
    split_item,
)
from texturekit._image.rasters import check_channels_last, move_channel_axis
from texturekit._image.volume import Volume
from texturekit._io.formats.arrays import is_array_store


def as_channels_last(item: Item, channel_axis: int | None, index: int | None = None) -> Item:
    """Return a view of an item with `channel_axis` last. A file or volume has its own layout."""
    image, mask = split_item(item)
    is_path = isinstance(image, str | os.PathLike)
    is_file = isinstance(image, DerivedImage | Image.Image | Volume) or (
        is_path and not is_array_store(image)
    )
    if channel_axis in (-1, 2) or is_file:
        return item
    name = get_item_name(item, index)
    if is_path or isinstance(image, LazyImage):
        return _TransposedImage(name, item, channel_axis)
    pixels = image if is_dask_array(image) else read_source(image, name).pixels
    return join_item(move_channel_axis(pixels, channel_axis, name), mask)


def as_channels_last_batch(images: Any, channel_axis: int | None) -> Sequence[Item]:
    """`as_batch`, and then `as_channels_last` for each item."""
    if channel_axis in (-1, 2):
        return as_batch(images)
    if getattr(images, "ndim", 0) < 3:
        return [as_channels_last(item, channel_axis, i) for i, item in enumerate(as_batch(images))]
    if channel_axis is None:
        check_channels_last(tuple(images.shape[1:]), "each image")
        return as_batch(images)
    if images.ndim != 4:
        raise ValueError(
            f"with channel_axis={channel_axis}, an array of images has 4 axes, but its shape is "
            f"{tuple(images.shape)}; for one image, pass [image]"
        )
    stack = images if is_dask_array(images) else read_source(images, "the batch").pixels
    axis = channel_axis % 3 + 1
    return as_batch(stack.transpose(*(each for each in range(4) if each != axis), axis))


@dataclass(slots=True)
class _TransposedImage(DerivedImage):
    name: str
    item: Item
    channel_axis: int | None

    @override
    def load(self) -> LoadedImage:
        image, mask = split_item(self.item)
        pixels = move_channel_axis(
            read_source(image, self.name).pixels, self.channel_axis, self.name
        )
        return load_image((pixels, mask))
