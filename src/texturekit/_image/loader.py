"""The loader: every kind of input becomes a `LoadedImage`, for calls and commands alike."""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, override

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from texturekit._image.mask_values import check_alignment, convert_to_labels, convert_to_mask
from texturekit._image.volume import Scan, Volume, create_volume, create_volume_error, decode_volume
from texturekit._image.volume_masks import (
    Patch,
    align_with_volume,
    cover_shape,
    find_nonzero,
    shift_box,
)
from texturekit._io.decoded import DecodedImage, FileMetadata, broadcast_mask
from texturekit._io.formats.pillow import convert_pillow_image
from texturekit._io.volumes import read_input_file
from texturekit._runtime.clusters import caller_directory
from texturekit._runtime.gpu import as_device_array, is_on_gpu
from texturekit._runtime.typing import Array, Box, FilePath, Mask


class LazyImage(ABC):
    """An image that is read only when it is described, such as a tile of a large file."""

    name: str
    """Its name in messages and tables."""

    @abstractmethod
    def read(self) -> Array:
        """Return the pixels, as a masked array if some are to be left out."""


type ImageLike = ArrayLike | FilePath | LazyImage | Volume
type Item = ImageLike | tuple[ImageLike, ImageLike | None]
type Images = Iterable[Item]


@dataclass(slots=True)
class LoadedImage:
    """An image in memory with all its channels: `(H, W)` or `(H, W, C)` real numbers.

    A volume has a further first axis, and only the bounding box of its mask is loaded.
    """

    pixels: Array
    mask: Mask | None
    """True where not masked, with the shape `(H, W)` or that of `pixels`. NaN is not yet in it."""
    name: str
    metadata: FileMetadata | None = None
    """None if the pixels come from no image file."""
    scan: Scan | None = None
    """None for an image."""

    @property
    def spatial_shape(self) -> tuple[int, ...]:
        """The shape of the image or of the whole volume, without channels."""
        return self.scan.source.pixels.shape[:3] if self.scan else self.pixels.shape[:2]

    @property
    def channel_names(self) -> tuple[str, ...]:
        """The names that its file gives its channels, if any."""
        return self.metadata.channel_names if self.metadata else ()

    def as_array(self) -> Array:
        """Return the pixels, as a masked array if there is a mask."""
        if self.mask is None:
            return self.pixels
        return np.ma.MaskedArray(self.pixels, broadcast_mask(~self.mask, self.pixels.shape).copy())

    def as_item(self) -> Item:
        """Return an input that loads as this one: an array, or a whole volume with its mask."""
        if self.scan is None:
            return self.as_array()
        volume = create_volume(self.scan.source)
        if self.mask is None:
            return volume
        box = shift_box(cover_shape(self.mask.shape[:3]), self.scan.offset)
        mask: Any = self.mask if self.mask.ndim == 3 else self.mask.any(axis=3)
        return volume, Patch(box, mask).reframe(cover_shape(self.spatial_shape))


class DerivedImage(LazyImage):
    """A lazy image of this package, which preserves the metadata of the file it comes from."""

    @abstractmethod
    def load(self) -> LoadedImage:
        """Return the image with its channels last."""

    @override
    def read(self) -> Array:
        return self.load().as_array()


def load_image(item: Item, index: int | None = None, user: str = "this function") -> LoadedImage:
    """`load_input` for a `user` that takes only two-dimensional images."""
    image = load_input(item, index)
    if image.scan is not None:
        raise create_volume_error(image.name, image.spatial_shape, user)
    return image


def load_input(item: Item, index: int | None = None) -> LoadedImage:
    """Read and validate an image, a volume, a masked array or an `(image, mask)` pair."""
    name = get_item_name(item, index)
    if type(item) is np.ndarray:  # The common case, where every step shows on a small image.
        check_image_shape(check_real_dtype(item, name), name)
        return LoadedImage(as_computable(item), None, name)
    source, mask_source = split_item(item)
    return _load_source(source, mask_source, name)


def load_labeled_input(item: Item, label_source: ImageLike) -> tuple[LoadedImage, Array]:
    """Return an input and its labels: integers, with 0 for the background.

    Of a volume, both cover only the bounding box of the labels.
    """
    (source, mask_source), name = split_item(item), get_item_name(item)
    label_name = f"the label image of {name}"
    if isinstance(source, DerivedImage) or not (source := read_source(source, name)).grid:
        image = _load_source(source, mask_source, name)
        return image, convert_to_labels(_read_aligned(label_source, label_name, image), label_name)
    box, values = _read_volume_patch(label_source, label_name, source, is_binary=False)
    rows = convert_to_labels(DecodedImage(values.reshape(-1, values.shape[2])), label_name)
    mask = None if mask_source is None else read_volume_mask(mask_source, name, source).reframe(box)
    return load_volume_box(source, name, box, mask), rows.reshape(values.shape)


def load_volume_box(
    volume: DecodedImage, name: str, box: Box, mask: Mask | None = None
) -> LoadedImage:
    """Read one box of a volume. `mask` has the shape of the box."""
    image = _split_masked_array(read_source(volume.pixels[box], name).pixels, name, volume.metadata)
    image.mask = intersect_masks(image.mask, mask)
    image.scan = Scan(volume, tuple(axis.start for axis in box))
    return image


def read_volume_mask(source: ImageLike, name: str, volume: DecodedImage) -> Patch:
    """Return the bounding box of the mask of the volume `name`, and the valid voxels in it."""
    box, values = _read_volume_patch(source, f"the mask of {name}", volume, is_binary=True)
    return Patch(box, find_nonzero(values))


def load_stack(stack: Array, start: int) -> list[LoadedImage]:
    """`load_image` for a plain array of images, which needs validating only once."""
    load_image(stack[0], start)
    images = enumerate(as_computable(stack), start)
    return [LoadedImage(pixels, None, f"image {index}") for index, pixels in images]


def read_source(source: Any, name: str, as_stored: bool = False) -> DecodedImage:
    """Read an array, a file or a lazy image. `as_stored` reads a mask's values, not its colours."""
    if isinstance(source, np.ndarray):
        decoded = DecodedImage(source)
    elif isinstance(source, DecodedImage):
        decoded = source
    elif isinstance(source, Volume):
        decoded = decode_volume(source)
    elif isinstance(source, str | os.PathLike):
        decoded = read_input_file(resolve_path(source), as_stored)
    elif isinstance(source, LazyImage):
        decoded = DecodedImage(source.read())
    elif isinstance(source, Image.Image):
        decoded = convert_pillow_image(source, as_stored)
    elif is_on_gpu(source):
        decoded = DecodedImage(as_device_array(source).copy_to_host())
    else:
        decoded = DecodedImage(np.asanyarray(source.compute() if is_dask_array(source) else source))
    check_real_dtype(decoded.pixels, name)
    return decoded


def read_channel_names(item: Item) -> tuple[str, ...]:
    """Return the names that an item's file gives its channels. An array is not read."""
    source = split_item(item)[0]
    if isinstance(source, Volume):
        return tuple(source.channel_names)
    is_file = isinstance(source, DerivedImage | str | os.PathLike)
    return load_input(source).channel_names if is_file else ()


def split_item(item: Any) -> tuple[Any, Any]:
    """Return an item's image, and its mask or None."""
    return item if isinstance(item, tuple) and len(item) == 2 else (item, None)


def join_item(image: Any, mask: ImageLike | None) -> Item:
    """Return the item for the `image` and `mask` arguments of a call."""
    return image if mask is None else (image, mask)


def get_item_name(item: Item, index: int | None = None) -> str:
    """Return an item's path or name, or else one from its index in the batch."""
    image = split_item(item)[0]
    if not isinstance(image, np.ndarray):  # Checks against abstract classes are slow.
        if isinstance(image, str | os.PathLike):
            return os.fspath(image)
        if isinstance(image, LazyImage):
            return image.name
        if isinstance(image, Volume):
            return "the volume" if index is None else f"volume {index}"
    return "the image" if index is None else f"image {index}"


def intersect_masks(mask: Mask | None, plane_mask: Mask | None) -> Mask | None:
    """Intersect an image's mask with one that has no channels. None selects every pixel."""
    if mask is None or plane_mask is None:
        return plane_mask if mask is None else mask
    return mask & (plane_mask[..., None] if mask.ndim > plane_mask.ndim else plane_mask)


def is_dask_array(array: object) -> bool:
    """Whether `array` is a Dask array. Dask is not imported for the check."""
    return isinstance(array, getattr(sys.modules.get("dask.array"), "Array", ()))


def resolve_path(path: FilePath) -> FilePath:
    """On a cluster's worker, resolve `path` against the working directory of the caller."""
    directory = caller_directory.get()
    return path if directory is None else directory / path


def check_image_shape(pixels: Any, name: str) -> None:
    """Reject an array, in memory or not, that does not have the shape of an image."""
    if pixels.ndim not in (2, 3) or not pixels.size:
        raise ValueError(
            f"{name} has shape {pixels.shape}; an image is (H, W) or (H, W, C), and not empty"
        )


def check_real_dtype(pixels: Any, name: str) -> Any:
    """Return an array, in memory or not, if its dtype is real."""
    if pixels.dtype.kind not in "buif":
        raise TypeError(f"{name} must hold real numbers, but its dtype is {pixels.dtype}")
    return pixels


def as_computable(pixels: Array) -> Array:
    """Convert to a dtype that both NumPy and Numba support."""
    if pixels.dtype.kind == "b":
        return pixels * np.uint8(255)
    if pixels.dtype.itemsize > 8:
        return pixels.astype(np.float64)
    return pixels if pixels.dtype.isnative else pixels.astype(pixels.dtype.newbyteorder())


def _load_source(source: Any, mask_source: ImageLike | None, name: str) -> LoadedImage:
    if isinstance(source, DerivedImage):
        image = replace(source.load(), name=name)
    elif not (decoded := read_source(source, name)).grid:
        check_image_shape(decoded.pixels, name)
        image = _split_masked_array(decoded.pixels, name, decoded.metadata)
    elif mask_source is None:
        return load_volume_box(decoded, name, cover_shape(decoded.pixels.shape[:3]))
    else:
        return load_volume_box(decoded, name, *read_volume_mask(mask_source, name, decoded))
    if mask_source is not None:
        decoded = _read_aligned(mask_source, mask_name := f"the mask of {name}", image)
        image.mask = intersect_masks(image.mask, convert_to_mask(decoded, mask_name))
    return image


def _split_masked_array(pixels: Any, name: str, metadata: FileMetadata | None) -> LoadedImage:
    is_masked = isinstance(pixels, np.ma.MaskedArray) and pixels.mask is not np.ma.nomask
    mask = ~pixels.mask if is_masked else None
    return LoadedImage(as_computable(np.asarray(pixels)), mask, name, metadata)


def _read_volume_patch(
    source: ImageLike, name: str, volume: DecodedImage, is_binary: bool
) -> Patch:
    pixels, metadata = read_source(source, name, as_stored=True)
    mask = DecodedImage(read_source(pixels, name).pixels, metadata)
    return align_with_volume(mask, name, volume, is_binary)


def _read_aligned(source: Any, name: str, image: LoadedImage) -> DecodedImage:
    decoded = read_source(source, name, as_stored=True)
    if decoded.grid and isinstance(source, str | os.PathLike):
        raise create_volume_error(os.fspath(source), decoded.pixels.shape, name)
    check_alignment(decoded, name, image.pixels.shape, image.metadata)
    return decoded
