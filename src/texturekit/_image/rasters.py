"""Images and volumes that are read by tiles: arrays, memory maps, TIFF, Zarr and Dask arrays."""

import contextlib
import mmap
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, override

import numpy as np

from texturekit._image.loader import (
    DerivedImage,
    Item,
    LoadedImage,
    check_image_shape,
    get_item_name,
    is_dask_array,
    load_image,
    load_volume_box,
    read_source,
    read_volume_mask,
    resolve_path,
    split_item,
)
from texturekit._image.mask_values import check_alignment, convert_to_mask
from texturekit._image.volume_masks import cover_shape, find_nonzero
from texturekit._io.decoded import DecodedImage
from texturekit._io.volumes import open_input_file
from texturekit._runtime.threads import split_range
from texturekit._runtime.typing import Array, Box

_TILE_PIXELS = 2**22
_MIN_PLANE_SIZE, _MAX_AXIS_RATIO = 16, 16


class Raster:
    """An image and its mask, validated but not read if they can be sliced."""

    def __init__(self, item: Any, name: str, channel_axis: int | None = -1) -> None:
        image, mask = split_item(item)
        self.name, mask_name = name, f"the mask of {name}"
        self.image, self.metadata = decoded = _as_sliceable(image, name)
        self.grid, self.axis_count = decoded.grid, 3 if decoded.grid else 2
        if self.metadata is None and not isinstance(image, DerivedImage):
            self.image = move_channel_axis(self.image, channel_axis, name)
        self.shape: tuple[int, ...] = tuple(self.image.shape)
        self.dtype: np.dtype[Any] = self.image.dtype
        self.region = cover_shape(self.shape[: self.axis_count])
        """No pixel outside this box is valid."""
        self.mask: Any = None
        self._mask_metadata = None
        if not self.grid:
            check_image_shape(self.image, name)
        if mask is not None and self.grid:
            self._set_volume_mask(_as_sliceable(mask, mask_name, as_stored=True), decoded)
        elif mask is not None:
            mask = _as_sliceable(mask, mask_name, as_stored=True)
            check_alignment(mask, mask_name, self.shape, self.metadata)
            if is_out_of_core(mask.pixels):
                self.mask, self._mask_metadata = mask
            else:  # Once, because a lossy mask's threshold comes from all its pixels.
                self.mask = convert_to_mask(mask, mask_name)

    def _set_volume_mask(self, mask: DecodedImage, volume: DecodedImage) -> None:
        is_aligned = mask.grid in (None, self.grid) and mask.pixels.shape == self.shape[:3]
        if is_aligned and is_out_of_core(mask.pixels):
            self.mask = mask.pixels
        else:  # The zeros around the region take no memory until they are read.
            patch = read_volume_mask(mask, self.name, volume)  # type: ignore[arg-type]
            self.mask, self.region = patch.reframe(self.region), patch.box

    def get_tile(self, box: Box) -> Item:
        """Return the item for `box`, which `load_input` reads."""
        name = self.name
        if box != cover_shape(self.shape[: self.axis_count]):
            name += f" at [{', '.join(f'{axis.start}:{axis.stop}' for axis in box)}]"
        mask = None if self.mask is None else DecodedImage(self.mask, self._mask_metadata)
        return _RasterTile(name, self.name, DecodedImage(self.image, self.metadata), mask, box)

    def list_tiles(self) -> list[Item]:
        """Return items of bounded size that cover the image, aligned with its chunks."""
        if self.grid:
            return [self.get_tile(self.region)]
        # Zarr gives one size for each axis, and Dask and xarray the size of every chunk.
        chunks = getattr(self.image, "chunks", None) or (1, self.shape[1])
        height, width = (int(np.max(sizes)) for sizes in chunks[:2])
        width = min(self.shape[1], width * max(1, _TILE_PIXELS // (height * width)))
        height *= max(1, _TILE_PIXELS // (height * width))
        rows, columns = split_range(self.shape[0], height), split_range(self.shape[1], width)
        return [self.get_tile((row, column)) for row in rows for column in columns]


@contextlib.contextmanager
def open_raster(item: Item, channel_axis: int | None) -> Iterator[Raster]:
    """Yield the `Raster` of an item, whose files stay open for the duration of the block."""
    image, mask = split_item(item)
    with contextlib.ExitStack() as stack:
        if not is_dask_array(image):  # A lazy map would outlive the open files.
            image, mask = (
                open_input_file(resolve_path(each), as_stored, stack)
                if isinstance(each, str | os.PathLike)
                else each
                for each, as_stored in ((image, False), (mask, True))
            )
        yield Raster((image, mask), get_item_name(item), channel_axis)


def move_channel_axis(array: Any, channel_axis: int | None, name: str) -> Any:
    """Return a view of an array, in memory or not, with `channel_axis` last.

    With None, the last axis is assumed, and an array that is evidently channels-first is an error.
    """
    if channel_axis is None:
        check_channels_last(array.shape, name)
    if array.ndim != 3 or channel_axis in (None, -1, 2):
        return array
    if isinstance(array, np.ndarray) or is_dask_array(array):
        return np.moveaxis(array, channel_axis, -1)
    return _TransposedStore(array, channel_axis % 3)


def check_channels_last(shape: tuple[int, ...], name: str) -> None:
    """Reject an image whose first axis is much shorter than both others."""
    if len(shape) == 3 and min(shape[1:]) >= max(
        _MIN_PLANE_SIZE, shape[0] * min(shape[0], _MAX_AXIS_RATIO)
    ):
        raise ValueError(
            f"{name} has shape {shape}, so its channels seem to come first: pass channel_axis=0, "
            "or channel_axis=-1 if they do come last"
        )


def is_out_of_core(image: Any) -> bool:
    """Whether `image` is an array whose values stay on disk or a cluster until it is sliced."""
    if isinstance(image, np.ndarray):
        return isinstance(image, np.memmap)
    return isinstance(getattr(image, "dtype", None), np.dtype) and hasattr(image, "chunks")


def release_pages(array: Any) -> None:
    """Release the resident pages of a memory map. The system preserves their content."""
    # A copy-on-write map would lose its changes.
    if isinstance(array, np.memmap) and array.mode != "c" and hasattr(mmap, "MADV_DONTNEED"):
        while isinstance(array, np.ndarray):
            array = array.base
        if isinstance(array, mmap.mmap):
            array.madvise(mmap.MADV_DONTNEED)


@dataclass(slots=True)
class _RasterTile(DerivedImage):
    name: str
    raster_name: str
    image: DecodedImage
    mask: DecodedImage | None
    box: Box

    @override
    def load(self) -> LoadedImage:
        image, mask = self._read_slices()
        if not image.grid:
            return load_image((image, mask))
        box = cover_shape(image.pixels.shape[:3])
        return load_volume_box(image, self.name, box, mask and find_nonzero(mask.pixels))

    @override
    def __reduce__(self) -> tuple[Any, ...]:
        # A worker receives the pixels: it would read a Zarr store that it lacks as all zeros.
        return _RasterTile, (
            self.name,
            self.raster_name,
            *self._read_slices(),
            (slice(None),) * len(self.box),
        )

    def _read_slices(self) -> Any:
        return self._read_slice(self.image), self.mask and self._read_slice(self.mask)

    def _read_slice(self, source: DecodedImage) -> DecodedImage:
        pixels = source.pixels[self.box]
        if isinstance(pixels, np.memmap):
            pixels = np.array(pixels)
            release_pages(source.pixels)
        metadata = source.metadata and source.metadata._replace(footprint=None)  # Checked once.
        return DecodedImage(read_source(pixels, self.name).pixels, metadata)


class _TransposedStore:
    """A Zarr array with one axis moved to the end, which is read as it is sliced."""

    def __init__(self, array: Any, axis: int) -> None:
        self._array, self._axis = array, axis
        order = [*(each for each in range(3) if each != axis), axis]
        self.shape = tuple(array.shape[each] for each in order)
        self.chunks = tuple(array.chunks[each] for each in order)
        self.dtype, self.ndim, self.size = array.dtype, 3, array.size

    def __getitem__(self, box: Box) -> Array:
        index = (*box[: self._axis], slice(None), *box[self._axis :])
        return np.moveaxis(np.asarray(self._array[index]), self._axis, -1)


def _as_sliceable(source: Any, name: str, as_stored: bool = False) -> DecodedImage:
    if is_dask_array(source) and np.isnan(source.shape).any():
        raise ValueError(f"the shape of {name} is not known: call its compute_chunk_sizes() first")
    if isinstance(source, DerivedImage):
        image = source.load()
        return DecodedImage(image.as_array(), image.metadata)
    return read_source(DecodedImage(source) if is_out_of_core(source) else source, name, as_stored)
