"""Reading an image file: the only route from a file to its pixels."""

import contextlib
import io
import os
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import IO

from PIL import Image, UnidentifiedImageError

from texturekit._io.decoded import DecodedImage
from texturekit._io.formats import arrays, pillow
from texturekit._io.formats.common import UnsupportedFileError
from texturekit._runtime.errors import ImageReadError
from texturekit._runtime.typing import Array, FilePath

TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# One read of a small file is faster than the many reads of its decoder.
_MAX_BUFFERED_BYTES = 2**24


def read_image(path: FilePath) -> Array:
    """Read an image file at its full bit depth, with its EXIF orientation applied.

    Parameters
    ----------
    path
        An image file, a `.npy` file or the directory of a Zarr array.

    Returns
    -------
    numpy.ndarray
        Of shape `(H, W)` for grey files, or `(H, W, C)`. Palette and CMYK files come as RGB.
        A file with transparent or no-data pixels comes as a masked array.

    Raises
    ------
    ImageReadError
        If the file is missing or damaged, contains several images, or exceeds the size limit.
    """
    return read_image_file(path).pixels


def read_image_file(path: FilePath, as_stored: bool = False) -> DecodedImage:
    """Read a file with its metadata. `as_stored` reads a mask's values, and not its colours."""
    if not arrays.has_npy_suffix(path):
        # Opening reveals a directory, which saves a system call for every small file.
        with (
            wrap_read_errors(path),
            contextlib.suppress(IsADirectoryError),
            _open_file(path) as file,
        ):
            return decode_image(file, path, as_stored)
    return DecodedImage(arrays.read_array(path))


@contextlib.contextmanager
def open_image(path: FilePath, as_stored: bool = False) -> Iterator[DecodedImage]:
    """Like `read_image_file`, but large and georeferenced pixels are read as they are sliced."""
    if arrays.is_array_store(path):
        yield DecodedImage(arrays.open_array(path))
        return
    with contextlib.ExitStack() as stack:
        with open_image_file(path) as file:
            decoder = _select_decoder(file)
            tiled = None if decoder is pillow else decoder.open_tiled(Path(path), stack, as_stored)
        yield tiled or read_image_file(path, as_stored)


def decode_image(
    file: IO[bytes], path: FilePath | None = None, as_stored: bool = False
) -> DecodedImage:
    """Decode an open file, whose sidecar files are found through `path`."""
    return _select_decoder(file).decode_image(file, path, as_stored)


def read_header_shape(file: IO[bytes]) -> tuple[int, int]:
    """Return the height and width that `decode_image` would give."""
    return _select_decoder(file).read_shape(file)


@contextlib.contextmanager
def open_image_file(path: FilePath) -> Iterator[IO[bytes]]:
    """Open a file to decode. An error within the block becomes one that names the file."""
    with wrap_read_errors(path), _open_file(path) as file:
        yield file


@contextlib.contextmanager
def wrap_read_errors(name: FilePath) -> Iterator[None]:
    """Convert the errors of reading the image `name` into one that names it and the cause."""
    try:
        yield
    except MemoryError as error:  # The file is valid, and must not be skipped as unreadable.
        raise MemoryError(f"there is not enough memory to read {name}") from error
    except ImageReadError, ModuleNotFoundError:
        raise
    except Exception as error:  # Decoders raise errors of every type for damaged data.
        raise ImageReadError(f"cannot read {name}: {_format_cause(error)}") from error


def _open_file(path: FilePath) -> IO[bytes]:
    file = io.FileIO(os.fspath(path))
    if os.fstat(file.fileno()).st_size > _MAX_BUFFERED_BYTES:
        return io.BufferedReader(file)
    with file:
        return io.BytesIO(file.readall())


def _format_cause(error: Exception) -> str:
    if isinstance(error, UnsupportedFileError):
        return str(error)
    if isinstance(error, UnidentifiedImageError):
        return "it is not in a known image format, or is truncated"
    if isinstance(error, Image.DecompressionBombError | Image.DecompressionBombWarning):
        return f"it is past Pillow's limit; raise PIL.Image.MAX_IMAGE_PIXELS, or use TIFF ({error})"
    return getattr(error, "strerror", None) or f"it is truncated or damaged ({error})"


def _select_decoder(file: IO[bytes]) -> ModuleType:
    """Choose by the content of a newly opened file, not by its name."""
    magic = file.read(4)
    file.seek(0)
    if not magic:
        raise UnsupportedFileError("the file is empty")
    if magic not in TIFF_MAGIC:
        return pillow
    from texturekit._io.formats import tiff  # tifffile is slow to import.

    return tiff
