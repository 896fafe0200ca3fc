"""Selecting a channel, or converting colour to luma."""

import math
from typing import Any

import numpy as np

from texturekit._image.color_spaces import Channel, ColorPlane, check_colors
from texturekit._image.loader import LoadedImage
from texturekit._image.quantization import widen_float16
from texturekit._io.decoded import FileMetadata
from texturekit._runtime.jit import as_readonly, kernel, leaf
from texturekit._runtime.typing import Array


def check_channel(
    shape: tuple[int, ...], channel: Channel, name: str, metadata: FileMetadata | None = None
) -> None:
    """Reject a channel that an image lacks, or None for an image that is neither grey nor RGB."""
    channel_count = shape[-1] if len(shape) == (4 if metadata and metadata.grid else 3) else 1
    has_bands = metadata is not None and metadata.has_bands
    if isinstance(channel, ColorPlane):
        check_colors(shape, name, metadata)
    elif channel is not None:
        # A grey file is a colour image whose red, green and blue are equal.
        limit = (
            3 if metadata is not None and channel_count == 1 and not has_bands else channel_count
        )
        if not -limit <= channel < limit:
            raise ValueError(f"channels asks for channel {channel}, but {name} has {channel_count}")
    elif metadata is not None and channel_count > (1 if has_bands else 4):
        names = ", ".join(f"{i} is {each}" for i, each in enumerate(metadata.channel_names))
        raise ValueError(
            f"{name} has {channel_count} channels that are not colours{names and f' ({names})'}: "
            f"choose from 0 to {channel_count - 1} with channels="
        )
    elif channel_count not in (1, 3, 4):
        raise ValueError(
            f"{name} has shape {shape}, which is neither grey nor RGB: choose from its last axis "
            "with channels=, pass channel_axis=0 if its channels come first, use transform for "
            "several images, or wrap a volume in tk.Volume"
        )


def select_channel(image: LoadedImage, channel: int | None) -> LoadedImage:
    """Return one channel as `(H, W)` or `(D, H, W)`, or the luma for None."""
    pixels, mask, name, scan = image.pixels, image.mask, image.name, image.scan
    check_channel(pixels.shape, channel, name, image.metadata)
    if pixels.ndim == (3 if scan else 2):
        return image
    # Only its grid tells a volume from an image with channels.
    metadata = FileMetadata(grid=scan.source.grid) if scan else None
    scan = scan and scan._replace(channel=channel)
    if channel is None and pixels.shape[-1] > 1:
        if mask is not None and mask.ndim == pixels.ndim:
            mask = mask[..., 0] & mask[..., 1] & mask[..., 2]
        luma = compute_luma(pixels.reshape(-1, *pixels.shape[-2:])).reshape(pixels.shape[:-1])
        return LoadedImage(luma, mask, name, metadata, scan)
    channel = channel if channel and pixels.shape[-1] > 1 else 0
    plane_mask = mask[..., channel] if mask is not None and mask.ndim == pixels.ndim else mask
    return LoadedImage(pixels[..., channel], plane_mask, name, metadata, scan)


def select_colors(image: LoadedImage) -> LoadedImage:
    """Return the grey or the RGB channels, as `(H, W, 1)` or `(H, W, 3)`."""
    pixels, mask = np.atleast_3d(image.pixels), image.mask
    if pixels.shape[2] not in (1, 3, 4):
        raise ValueError(
            f"{image.name} has shape {pixels.shape}, which is neither grey nor RGB: pass one "
            "image with 1, 3 or 4 channels on its last axis"
        )
    mask = mask[..., :3] if mask is not None and mask.ndim == 3 else mask
    return LoadedImage(pixels[..., :3], mask, image.name)


def compute_luma(pixels: Array) -> Array:
    """Return the BT.601 luma of RGB or RGBA pixels, in their dtype. Integers round half up."""
    if pixels.dtype == np.float16:
        return compute_luma(widen_float16(pixels)).astype(np.float16)
    grey = np.empty(pixels.shape[:2], pixels.dtype)
    # NumPy copies other layouts, such as reversed channels, far faster into planes.
    stride = pixels.shape[2] if pixels.strides[1:] == (pixels[0, 0].nbytes, pixels.itemsize) else 1
    samples = as_readonly(pixels if stride > 1 else pixels[..., :3].transpose(2, 0, 1))
    _fill_luma(samples.reshape(-1), stride, grey.reshape(-1))
    return grey


@kernel
def _fill_luma(samples: Array, stride: int, grey: Array) -> None:
    # The loops are much faster with constant strides.
    if stride == 3:
        _weight_channels(samples, 3, 1, grey)
    elif stride == 4:
        _weight_channels(samples, 4, 1, grey)
    else:
        _weight_channels(samples, 1, len(grey), grey)


@leaf
def _weight_channels(samples: Array, stride: int, channel_stride: int, grey: Array) -> None:
    for i in range(len(grey)):
        index, step = np.uint64(stride * i), np.uint64(channel_stride)
        grey[i] = compute_pixel_luma(
            samples[index], samples[index + step], samples[index + step + step]
        )


@leaf
def compute_pixel_luma(red: Any, green: Any, blue: Any) -> Any:
    """Return the luma of one pixel."""
    if isinstance(green, (np.uint8, np.uint16)):
        total = np.uint32(299 * np.int32(red) + 587 * np.int32(green) + 114 * np.int32(blue) + 500)
        return np.uint32(total // np.uint32(1000))
    # Relative to green, equal channels give exactly that value and halves are exact.
    base = np.float64(green)
    value = base + (299 * (np.float64(red) - base) + 114 * (np.float64(blue) - base)) / 1000
    return (
        value
        if isinstance(green, (np.float32, np.float64))
        else np.float64(math.floor(value + 0.5))
    )
