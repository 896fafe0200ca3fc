"""The pixels of TIFF files, including slide scans and channel stacks. GDAL reads GeoTIFFs."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from texturekit._io.decoded import DecodedImage, FileMetadata, is_alpha_channel, mask_transparent
from texturekit._io.formats import pillow, tiff_pages
from texturekit._io.formats.codestreams import is_lossy_codestream
from texturekit._io.formats.common import apply_orientation, get_oriented_shape, has_sidecar
from texturekit._runtime.typing import Array, FilePath

# Pixel scale, tie points, transformation, GeoTIFF keys, no-data value, LERC and RPC coefficients.
_GDAL_TAGS = (33550, 33922, 34264, 34735, 42113, 50674, 50844)
_GEOREFERENCE_SUFFIXES = (".tfw", ".tifw", ".tiffw", ".wld", ".tab", ".TFW", ".TAB")
_RPC_SUFFIXES = (".rpb", ".RPB", "_rpc.txt", "_RPC.TXT", "_RPC.txt")
_UNCONVERTED = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_GREY_OR_RGB = (*_GREY, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)
_MAX_UNTILED_BYTES = 2**28
# The mean step between adjacent entries is below this in a lookup table for display, and far above
# it in the palette of a colour photograph.
_MAX_DISPLAY_LUT_STEP = 8


def decode_image(file: IO[bytes], path: FilePath | None, as_stored: bool) -> DecodedImage:
    """Return the oriented pixels, masked where they are transparent or no-data."""
    with TiffFile(file) as tiff, contextlib.ExitStack() as stack:
        page, channel_stack = tiff_pages.find_image_page(tiff)
        tiff_pages.check_page_size(page, channel_stack)
        if not channel_stack and _needs_gdal(page, path):
            file.seek(0)
            raster = _open_raster(
                file.read() if path is None else Path(path), page, stack, as_stored
            )
            return DecodedImage(raster[:, :], raster.metadata)
        if not _is_decoded_as_rgb_or_grey(page):
            return pillow.decode_image(file, None, as_stored, page.index)
        samples = tiff_pages.read_samples(page, channel_stack)
        samples = apply_orientation(samples, page.tags.valueof("Orientation"))
        if channel_stack:
            names = tiff_pages.read_channel_names(tiff, samples.shape[2])
            return DecodedImage(samples, FileMetadata(has_bands=True, channel_names=names))
        pixels = _create_converter(page, as_stored)(samples)
        if (index := _find_alpha_sample(page)) is not None and is_alpha_channel(
            samples[..., index]
        ):
            pixels = mask_transparent(pixels, samples[..., index])
        return DecodedImage(pixels, _read_metadata(page, as_stored, np.ma.isMA(pixels)))


def open_tiled(path: Path, stack: contextlib.ExitStack, as_stored: bool) -> DecodedImage | None:
    """Open a GeoTIFF or a large TIFF without reading it, until `stack` closes. Otherwise None."""
    with TiffFile(path) as tiff:
        page, channel_stack = tiff_pages.find_image_page(tiff)
        is_large = page.nbytes > _MAX_UNTILED_BYTES
        if channel_stack or (as_stored and not is_large):
            return None
        is_geo = _needs_gdal(page, path)
        if not (is_geo or has_sidecar(path.with_suffix(""), *_RPC_SUFFIXES)):
            is_oriented = page.tags.valueof("Orientation", 1) != 1
            if not is_large or is_oriented or not _is_decoded_as_rgb_or_grey(page):
                return None
            is_unconverted = page.photometric in _UNCONVERTED and _find_alpha_sample(page) is None
            if is_unconverted and page.axes[0] == "Y" and page.is_memmappable:
                pixels = tifffile.memmap(path, page=page.index, mode="r")
                return DecodedImage(pixels, _read_metadata(page, as_stored))
        raster = _open_raster(path, page, stack, as_stored)
        if not is_geo:
            raster.detect_alpha_mask()
        return DecodedImage(raster, raster.metadata)


def read_shape(file: IO[bytes]) -> tuple[int, int]:
    """Return the oriented height and width."""
    with TiffFile(file) as tiff:
        page, channel_stack = tiff_pages.find_image_page(tiff)
        tiff_pages.check_page_size(page, channel_stack)
        orientation = None if _needs_gdal(page, None) else page.tags.valueof("Orientation")
        return get_oriented_shape(page.imagelength, page.imagewidth, orientation)


def _needs_gdal(page: TiffPage, path: FilePath | None) -> bool:
    """Whether the file has tags, a mask page or sidecar files that only GDAL interprets."""
    if any(tag in page.tags for tag in _GDAL_TAGS) or tiff_pages.has_mask_page(page.parent):
        return True
    return path is not None and (
        has_sidecar(path, ".aux.xml", ".msk")
        or has_sidecar(os.path.splitext(path)[0], *_GEOREFERENCE_SUFFIXES)  # noqa: PTH122  (a Path is slow)
    )


def _open_raster(
    source: Path | bytes, page: TiffPage, stack: contextlib.ExitStack, as_stored: bool
) -> Any:
    from texturekit._io.formats.gdal import GdalRaster, open_with_gdal  # Slow to import.

    ifd_offset = None if page.offset == page.parent.pages.first.offset else page.offset
    dataset = stack.enter_context(open_with_gdal(source, ifd_offset=ifd_offset))
    raster = GdalRaster(
        dataset, _create_converter(page, as_stored), _read_metadata(page, as_stored)
    )
    return stack.enter_context(contextlib.closing(raster))


def _is_decoded_as_rgb_or_grey(page: TiffPage) -> bool:
    """tifffile does not convert CMYK, Lab or YCbCr, but its JPEG decoder converts YCbCr."""
    is_jpeg = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
    return page.photometric in _GREY_OR_RGB or (is_jpeg and page.axes == "YXS")


def _find_alpha_sample(page: TiffPage) -> int | None:
    """Return the index of the alpha channel, counted from the last sample."""
    if page.photometric == PHOTOMETRIC.RGB and page.samplesperpixel == 4 and not page.extrasamples:
        return -1  # OpenCV writes RGBA without the tag.
    extras = enumerate(page.extrasamples, -len(page.extrasamples))
    return next((index for index, kind in extras if kind != EXTRASAMPLE.UNSPECIFIED), None)


def _read_metadata(page: TiffPage, as_stored: bool, is_cutout: bool = False) -> FileMetadata:
    data_count = page.samplesperpixel - (_find_alpha_sample(page) is not None)
    is_lossy = False
    if as_stored and any(name in COMPRESSION(page.compression).name for name in ("JP", "WEBP")):
        page.parent.filehandle.seek(page.dataoffsets[0])
        is_lossy = is_lossy_codestream(page.parent.filehandle.read(page.databytecounts[0]))
    has_bands = page.photometric in _GREY and (data_count > 1 or 34735 in page.tags)
    return FileMetadata(has_bands, is_lossy=is_lossy, is_cutout=is_cutout)


def _create_converter(page: TiffPage, as_stored: bool) -> Callable[[Array], Array]:
    """Return a function from stored samples to grey or RGB values, with black at 0.

    With `as_stored`, and for ImageJ's lookup tables, it preserves the values.
    """
    is_imagej, white = page.parent.is_imagej, 2**page.bitspersample - 1
    is_inverted = page.photometric == PHOTOMETRIC.MINISWHITE and not (as_stored or is_imagej)
    is_grey_with_alpha = page.samplesperpixel == 2 and _find_alpha_sample(page) is not None
    is_indexed, palette = page.photometric == PHOTOMETRIC.PALETTE, None
    if is_indexed:
        entries: Any = page.colormap
        # Some programs write 8-bit entries, where TIFF specifies 16.
        palette = (entries.T >> (8 if entries.max() > 255 else 0)).astype(np.uint8)
        step = np.abs(np.diff(palette.astype(int), axis=0)).mean()
        if is_imagej and (as_stored or step < _MAX_DISPLAY_LUT_STEP):
            palette = None
        elif as_stored:
            palette = palette[:, 0] if (palette == palette[:, :1]).all() else None

    def convert_samples(samples: Array) -> Array:
        if is_grey_with_alpha or samples.shape[2:] == (1,):
            samples = samples[..., 0]
        samples = samples.astype(np.uint8) if samples.dtype == bool else samples
        if is_indexed or as_stored:
            return samples if palette is None else palette[samples]
        samples = white - samples if is_inverted and samples.dtype.kind == "u" else samples
        return samples * (255 // white) if white < 255 else samples

    return convert_samples
