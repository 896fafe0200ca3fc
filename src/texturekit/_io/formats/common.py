"""Rules for every file format: one image per file, size limits and EXIF orientation."""

import math
import os
from collections.abc import Sequence
from typing import Any

from texturekit._runtime.memory import check_memory_available
from texturekit._runtime.typing import Array, FilePath

MAX_PIXELS = 2_000_000_000
MAX_BYTES = 8 * 2**30

# EXIF orientation: whether to transpose, then the step along rows and along columns.
_ORIENTATIONS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


class UnsupportedFileError(Exception):
    """A file is rejected, for the reason in the message."""


class StackError(UnsupportedFileError):
    """A file has several images where one is expected."""


def check_single_image(image_count: int) -> None:
    """Reject a stack or an animation."""
    if image_count > 1:
        raise StackError(f"it is a stack of {image_count} images; save each in its own file")


def check_volume_size(shape: Sequence[int], item_size: int) -> None:
    """Reject a volume that is too large to decode whole."""
    if (byte_count := math.prod(shape) * item_size) > MAX_BYTES:
        raise UnsupportedFileError(
            f"it decodes to {byte_count / 2**30:,.1f} GiB, and the limit is {MAX_BYTES >> 30}; "
            "wrap a memory map or a Zarr array in tk.Volume"
        )
    check_memory_available(byte_count, "the volume", "crop it")


def check_size(height: int, width: int, byte_count: int) -> None:
    """Reject an image that is too large to decode whole."""
    if height * width > MAX_PIXELS:
        cause = f"it is {height:,} x {width:,} pixels, and the limit is {MAX_PIXELS:,} in all"
    elif byte_count > MAX_BYTES:
        cause = f"it decodes to {byte_count / 2**30:,.1f} GiB, and the limit is {MAX_BYTES >> 30}"
    else:
        return
    raise UnsupportedFileError(
        f"{cause}; split it, or use `texturekit map`, which reads a TIFF in tiles"
    )


def apply_orientation(pixels: Array, orientation: Any) -> Array:
    """Return a view of the stored pixels with their EXIF orientation applied."""
    if orientation not in _ORIENTATIONS:
        return pixels
    transpose, row_step, column_step = _ORIENTATIONS[orientation]
    return (pixels.swapaxes(0, 1) if transpose else pixels)[::row_step, ::column_step]


def get_oriented_shape(height: int, width: int, orientation: Any) -> tuple[int, int]:
    """Return the shape that `apply_orientation` gives."""
    is_transposed = orientation in _ORIENTATIONS and _ORIENTATIONS[orientation][0]
    return (width, height) if is_transposed else (height, width)


def has_sidecar(path: FilePath, *suffixes: str) -> bool:
    """Whether `path` followed by one of `suffixes` exists."""
    name = os.fspath(path)
    return True in [os.access(name + suffix, os.F_OK) for suffix in suffixes]
