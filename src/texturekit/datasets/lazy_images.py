"""Lazy images that are tiles, rotations or resized versions of a source image."""

import math
import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, override

import numpy as np
from PIL import Image
from PIL.Image import Resampling, Transform

from texturekit._image.loader import DerivedImage, Item, LoadedImage, load_image
from texturekit._image.rasters import check_channels_last
from texturekit._image.validity import find_valid_pixels
from texturekit._io.decoded import FileMetadata
from texturekit._io.formats.arrays import is_array_store
from texturekit._runtime.errors import ImageReadError
from texturekit._runtime.typing import Array, Mask
from texturekit.datasets.archives import ArchiveMember
from texturekit.datasets.headers import read_header

# The budget for decoded source images. One image per CPU is cached regardless.
_MAX_CACHE_BYTES = 64 * 2**20


class CachedImage:
    """The source of several lazy images, decoded once if they are read consecutively."""

    def __init__(self, item: Item, index: int) -> None:
        self.item, self.index = item, index
        self.pixels: Array | None = None
        self.metadata: FileMetadata | None = None
        self._decode_lock = threading.Lock()

    def read(self) -> Array:
        """Return the pixels, which the caller must not change."""
        with self._decode_lock:
            pixels = self.pixels
            if pixels is None:
                image = _load_source(self.item, self.index)
                pixels, self.metadata = image.as_array(), image.metadata
                self.pixels = pixels
            _pixel_cache.record_access(self, pixels.nbytes)
        return pixels

    def read_geometry(self) -> tuple[tuple[int, int], Mask | None]:
        """Return the shape and the valid pixels. A file that allows no others is not decoded."""
        item = self.item
        if isinstance(item, ArchiveMember) or (
            isinstance(item, str | os.PathLike) and not is_array_store(item)
        ):
            header = read_header(item)
            if not header.allows_invalid_pixels:
                return header.shape, None
        pixels = self.read()
        return pixels.shape[:2], find_valid_pixels(load_image(pixels), exclude_infinite=True)

    @override
    def __reduce__(self) -> tuple[Any, ...]:
        return CachedImage, (self.item, self.index)


class _PixelCache:
    """Releases the pixels of the least recently used images."""

    def __init__(self) -> None:
        self._sizes: OrderedDict[weakref.ref[CachedImage], int] = OrderedDict()
        self._total_bytes = 0
        self._min_count = os.cpu_count() or 1
        self._lock = threading.Lock()

    def record_access(self, source: CachedImage, byte_count: int) -> None:
        key = weakref.ref(source)
        with self._lock:
            self._total_bytes += byte_count - self._sizes.pop(key, 0)
            self._sizes[key] = byte_count
            while self._total_bytes > _MAX_CACHE_BYTES and len(self._sizes) > self._min_count:
                key, byte_count = self._sizes.popitem(last=False)
                self._total_bytes -= byte_count
                if oldest := key():
                    oldest.pixels = None


_pixel_cache = _PixelCache()


@dataclass(slots=True)
class TileImage(DerivedImage):
    name: str
    source: CachedImage
    top: int
    left: int
    size: int

    @override
    def load(self) -> LoadedImage:
        rows, columns = (slice(start, start + self.size) for start in (self.top, self.left))
        tile = self.source.read()[rows, columns]
        if tile.shape[:2] != (self.size, self.size):
            raise ImageReadError(f"cannot read {self.name}: its source shrank after tiling")
        return build_derived_image(tile.copy(), self.source.metadata)


@dataclass(slots=True)
class RotatedImage(DerivedImage):
    """The centre of an image, rotated anticlockwise by `angle` degrees."""

    name: str
    source: CachedImage
    angle: float

    @override
    def load(self) -> LoadedImage:
        pixels = rotate_center(self.source.read(), self.angle)
        return build_derived_image(pixels, self.source.metadata)


@dataclass(slots=True)
class ResizedImage(DerivedImage):
    """An image resized to `size`: a height and a width, or the length of the shorter side."""

    name: str
    item: Item
    index: int
    size: int | tuple[int, int]

    @override
    def load(self) -> LoadedImage:
        image = _load_source(self.item, self.index)
        shape = image.pixels.shape[:2]
        if isinstance(self.size, int):
            height, width = (round(length * self.size / min(shape)) for length in shape)
        else:
            height, width = self.size
        if (height, width) == shape:
            return image
        return build_derived_image(resize_pixels(image.as_array(), height, width), image.metadata)


def build_derived_image(pixels: Array, metadata: FileMetadata | None) -> LoadedImage:
    """Return new pixels with the metadata of their source, except its position on the ground."""
    image = load_image(pixels)
    image.metadata = (
        metadata._replace(footprint=None) if metadata and metadata.footprint else metadata
    )
    return image


def _load_source(item: Item, index: int) -> LoadedImage:
    image = load_image(item, index)
    if image.metadata is None:
        try:
            check_channels_last(image.pixels.shape, image.name)
        except ValueError:
            raise ValueError(
                f"{image.name} has shape {image.pixels.shape}, but tiling, rotating and resizing "
                "need (H, W, C): convert it with np.moveaxis(image, 0, -1)"
            ) from None
    return image


def resize_pixels(pixels: Array, height: int, width: int) -> Array:
    """Resize with an antialiased bicubic filter."""
    arguments = (width, height), Resampling.BICUBIC
    return _resample_channels(pixels, lambda plane: plane.resize(*arguments))


def rotate_center(pixels: Array, angle: float) -> Array:
    """Rotate the largest central square that stays inside `pixels` at every angle."""
    height, width = pixels.shape[:2]
    outer_size = min(height, width)
    size = int((outer_size - 1) / math.sqrt(2)) + 1
    # With equal margins, multiples of 90 degrees need no interpolation.
    size = max(1, size - (outer_size - size) % 2)
    top, left = (height - outer_size) // 2, (width - outer_size) // 2
    square = pixels[top : top + outer_size, left : left + outer_size]
    if angle % 90 == 0:
        center = slice((outer_size - size) // 2, (outer_size - size) // 2 + size)
        return np.rot90(square[center, center], int(angle // 90)).copy()
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    x_offset = (outer_size - size * (cos - sin)) / 2
    y_offset = (outer_size - size * (cos + sin)) / 2
    matrix = cos, -sin, x_offset, sin, cos, y_offset  # From output to input coordinates.
    arguments = (size, size), Transform.AFFINE, matrix, Resampling.BILINEAR
    return _resample_channels(square, lambda plane: plane.transform(*arguments))


def _resample_channels(pixels: Array, operation: Callable[[Image.Image], Image.Image]) -> Array:
    """Apply a Pillow operation to each channel, keeping the dtype, the range and the mask."""
    # NaN propagates to every output pixel that a masked pixel contributes to.
    values = np.ma.filled(pixels.astype(np.result_type(pixels, np.float32)), np.nan)
    values[np.isinf(values)] = np.nan
    low, high = np.fmin.reduce(values, None), np.fmax.reduce(values, None)
    # Pillow computes in float32, so subtract the minimum to preserve precision.
    planes = np.moveaxis(np.atleast_3d(values - low).astype(np.float32, copy=False), 2, 0)
    resampled = np.dstack([np.asarray(operation(Image.fromarray(plane))) for plane in planes])
    resampled = np.clip(resampled.reshape(resampled.shape[: pixels.ndim]) + low, low, high)
    if pixels.dtype.kind == "f":
        return resampled.astype(pixels.dtype, copy=False)
    if not np.ma.is_masked(pixels):
        return np.rint(resampled).astype(pixels.dtype)
    rounded = np.rint(np.nan_to_num(resampled)).astype(pixels.dtype)
    return np.ma.MaskedArray(rounded, np.isnan(resampled))
