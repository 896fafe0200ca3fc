"""What the header of an image file says, without decoding its pixels."""

import os
from typing import IO, NamedTuple

from PIL import Image, UnidentifiedImageError

from texturekit._io.formats.common import has_sidecar
from texturekit._io.images import open_image_file, read_header_shape
from texturekit._runtime.typing import FilePath
from texturekit.datasets.archives import SIDECAR_SUFFIXES, ArchiveMember

# GDAL's metadata, its no-data value, and LERC, which has a validity mask.
_TIFF_MASK_TAGS = (42112, 42113, 50674)


class ImageHeader(NamedTuple):
    """The oriented height and width, and whether any pixel can be masked or not finite."""

    shape: tuple[int, int]
    allows_invalid_pixels: bool


def read_header(source: FilePath | ArchiveMember) -> ImageHeader:
    """Read the header of a file or an archive member."""
    if isinstance(source, ArchiveMember):
        context, has_sidecars = source.open_image(), bool(source.sidecars)
    else:
        context = open_image_file(source)
        has_sidecars = has_sidecar(os.fspath(source), *SIDECAR_SUFFIXES)
    with context as file:
        return ImageHeader(read_header_shape(file), has_sidecars or _can_have_invalid_pixels(file))


def _can_have_invalid_pixels(file: IO[bytes]) -> bool:
    file.seek(0)
    is_tiff = file.read(2) in (b"II", b"MM")
    file.seek(0)
    if not is_tiff:
        try:
            image = Image.open(file)
        except UnidentifiedImageError:  # A JPEG of more than 8 bits.
            return False
        return image.mode == "F" or image.has_transparency_data
    from tifffile import SAMPLEFORMAT, TiffFile  # Slow to import.

    from texturekit._io.formats.tiff_pages import find_image_page, has_mask_page

    with TiffFile(file) as tiff:
        page = find_image_page(tiff)[0]
        return (
            page.sampleformat == SAMPLEFORMAT.IEEEFP
            or any(page.extrasamples)
            or any(tag in page.tags for tag in _TIFF_MASK_TAGS)
            or has_mask_page(tiff)
        )
