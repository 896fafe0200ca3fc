"""The structure of a TIFF file: which pages are its image, and whether they are complete."""

import logging
import math
from collections.abc import Iterable
from typing import Any, NoReturn
from xml.etree import ElementTree

import numpy as np
from tifffile import TiffFile, TiffPage

from texturekit._io.formats.common import UnsupportedFileError, check_single_image, check_size
from texturekit._runtime.typing import Array

# tifffile's names for the auxiliary images of a slide scan.
_AUXILIARY_SERIES = ("Thumbnail", "Label", "Macro", "Map")
# tifffile logs common no-data values, such as the float32 minimum, and errors that are raised here.
_IGNORED_LOG_TEXTS = ("GDAL_NODATA", "first page", "samples) padded")

logging.getLogger("tifffile").addFilter(
    lambda record: not any(text in record.getMessage() for text in _IGNORED_LOG_TEXTS)
)


def find_image_page(tiff: TiffFile) -> tuple[TiffPage, Any]:
    """Return the page of the one image, and its series if that is a stack of channels, or None."""
    page: Any = tiff.pages.first if tiff.pages else None
    channel_stack: Any = None
    # Parsing the series is slow, and a plain file needs none.
    if page is None or tiff.pages.is_multipage or page.subifds or tiff.is_imagej or tiff.is_ome:
        images = list_image_series(tiff)
        page = images[0].keyframe
        if len(images) == 1 and images[0].axes == "CYX" and page.samplesperpixel == 1:
            channel_stack = images[0]
            if channel_stack.is_multifile or None in channel_stack.pages:
                raise UnsupportedFileError("some channels are missing, or are in other files")
        else:
            check_single_image(sum(each.size // each.keyframe.size for each in images))
    check_single_image(page.imagedepth)
    check_complete(channel_stack.pages if channel_stack else [page])
    if not channel_stack and _is_first_of_truncated_stack(tiff, page):
        raise UnsupportedFileError("it is a truncated stack")
    return page, channel_stack


def read_next_offset(tiff: TiffFile) -> int:
    """Return the offset of the page after the last that can be read: 0 in a complete file."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    data = tiff.filehandle.read(tiff.tiff.offsetsize)
    return int.from_bytes(data, "little" if tiff.byteorder == "<" else "big")


def list_image_series(tiff: TiffFile) -> list[Any]:
    """Return the series of a file, without its masks and thumbnails."""
    if not (candidates := [each for each in tiff.series if not each.keyframe.is_mask]):
        raise UnsupportedFileError("it is truncated, or contains no image")
    return [
        each
        for each in candidates
        if not each.keyframe.is_reduced and each.name not in _AUXILIARY_SERIES
    ] or candidates[:1]


def check_complete(pages: Iterable[Any]) -> None:
    """Reject pages with missing data, which some decoders and tifffile would fill in."""
    for page in pages:
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
        has_all_blocks = len(page.dataoffsets) >= math.prod(page.keyframe.chunked)
        if not has_all_blocks or max(ends) > page.parent.filehandle.size:
            raise UnsupportedFileError("it is truncated")


def has_mask_page(tiff: TiffFile) -> bool:
    """Whether the file has an internal validity mask."""
    return tiff.pages.is_multipage and any(each.keyframe.is_mask for each in tiff.series)


def check_page_size(page: TiffPage, channel_stack: Any = None) -> None:
    """Reject an image that is too large to decode in full."""
    tile_bytes = math.prod(page.chunks) * math.ceil(page.bitspersample / 8)  # May exceed the image.
    check_size(page.imagelength, page.imagewidth, max((channel_stack or page).nbytes, tile_bytes))


def read_samples(page: Any, channel_stack: Any) -> Array:
    """Return the stored samples, with channels last."""
    forbid_padding(page)
    if channel_stack:
        return np.moveaxis(channel_stack.asarray(), 0, -1)
    samples = page.asarray()
    return np.moveaxis(samples, 0, -1) if page.axes[0] == "S" else samples


def forbid_padding(page: Any) -> None:
    """Make a strip or tile that decodes short an error."""
    if not page.is_contiguous:
        decode = page.decode
        # tifffile pads such a block, and tests the fill value only then.
        page.decode = lambda *arguments, **options: decode(
            *arguments, **options | dict.fromkeys(options.keys() & {"_fillvalue"}, _NoPadding())
        )


def read_channel_names(tiff: TiffFile, channel_count: int) -> tuple[str, ...]:
    """Return the names in OME or ImageJ metadata, if every channel has a distinct one."""
    if tiff.is_ome:
        root = ElementTree.fromstring(tiff.ome_metadata or "")
        names = [each.get("Name", "") for each in root.iterfind("{*}Image/{*}Pixels/{*}Channel")]
    else:  # The further lines of an ImageJ label are metadata.
        labels = (tiff.imagej_metadata or {}).get("Labels", [])
        names = [label.partition("\n")[0] for label in labels]
    names = [name.strip() for name in names]
    return tuple(names) if all(names) and len(set(names)) == len(names) == channel_count else ()


def _is_first_of_truncated_stack(tiff: TiffFile, page: TiffPage) -> bool:
    """Stacks store their further directories after all pixels, so that only one page is left."""
    if tiff.is_imagej and (tiff.imagej_metadata or {}).get("images", 1) > page.samplesperpixel:
        return True
    size = tiff.filehandle.size
    has_more_data = page.offset < page.dataoffsets[-1] + page.databytecounts[-1] < size
    return has_more_data and not tiff.pages.is_multipage and read_next_offset(tiff) >= size


class _NoPadding:
    """A fill value that rejects the file when it is used."""

    def __bool__(self) -> NoReturn:
        raise UnsupportedFileError("it is damaged: a strip or tile has too few samples")
