"""The formats that Pillow reads, and their high bit depths, which it would change."""

import logging
import os
from pathlib import Path
from typing import IO, Any

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageMode, UnidentifiedImageError
from PIL.ImageFile import ImageFile

from texturekit._io.decoded import (
    DecodedImage,
    FileMetadata,
    is_alpha_channel,
    mask_pixels,
    mask_transparent,
)
from texturekit._io.formats.codestreams import (
    JpegHeader,
    get_jpeg_2000_depth,
    is_lossy_codestream,
    read_jpeg_header,
)
from texturekit._io.formats.common import (
    apply_orientation,
    check_single_image,
    check_size,
    get_oriented_shape,
    has_sidecar,
)
from texturekit._runtime.typing import Array, FilePath

_UNCONVERTED_MODES = {"L", "LA", "RGB", "RGBA", "I", "I;16", "I;16B", "I;16L", "I;16N", "F"}
# Naming the formats keeps Pillow from passing a file to an external program, as it does for EPS.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "SUN", "TIFF", "WEBP", "AVIF", "JPEG2000")
_LOSSY_FORMATS = ("JPEG", "MPO", "WEBP", "AVIF", "JPEG2000")
_GDAL_DRIVERS = {"MPO": "JPEG", "PPM": "PNM", "JPEG2000": "JP2OpenJPEG"}
_PLAIN_METADATA = FileMetadata()
# imagecodecs decodes these about twice as fast as Pillow.
_PLAIN_PNG_MODES = ("L", "LA", "RGB", "RGBA", "I;16B")

# libpng warns of colour profiles and other chunks, which are not used.
logging.getLogger("imagecodecs").addFilter(lambda record: "PNG warning" not in record.getMessage())


def decode_image(
    file: IO[bytes], path: FilePath | None, as_stored: bool, frame: int = 0
) -> DecodedImage:
    """Return the oriented pixels, masked where they are transparent or no-data."""
    image = _open_image(file, frame)
    if isinstance(image, JpegHeader):
        pixels = imagecodecs.jpeg8_decode(_read_content(file))
        metadata = FileMetadata(is_lossy=not image.is_lossless)
        return DecodedImage(apply_orientation(pixels, _get_orientation(image, file)), metadata)
    with image:
        samples = _decode_samples(image, file, as_stored)
        pixels, metadata = convert_pillow_image(image, as_stored, samples)
        orientation, name = _get_orientation(image, file), str(image.format)
    if as_stored and name in _LOSSY_FORMATS:
        is_lossy = name == "AVIF" or is_lossy_codestream(_read_content(file))
        metadata = (metadata or _PLAIN_METADATA)._replace(is_lossy=is_lossy)
    if path is not None and name not in ("SUN", "AVIF") and has_sidecar(path, ".aux.xml", ".msk"):
        from texturekit._io.formats.gdal import GdalRaster, open_with_gdal  # Slow to import.

        with open_with_gdal(Path(os.fspath(path)), driver=_GDAL_DRIVERS.get(name, name)) as dataset:
            raster = GdalRaster(dataset, lambda samples: samples, metadata or _PLAIN_METADATA)
            pixels, metadata = mask_pixels(pixels, raster.read_invalid()), raster.metadata
    return DecodedImage(apply_orientation(pixels, orientation), metadata)


def read_shape(file: IO[bytes]) -> tuple[int, int]:
    """Return the oriented height and width."""
    image = _open_image(file)
    return get_oriented_shape(image.height, image.width, _get_orientation(image, file))


def convert_pillow_image(
    image: Image.Image, as_stored: bool = False, samples: Array | None = None
) -> DecodedImage:
    """Return the grey or RGB values of a Pillow image, or with `as_stored` its stored values.

    `samples` replaces the image's own, which are then not decoded.
    """
    alpha, color_key = None, image.info.get("transparency")
    if samples is not None or image.mode in _UNCONVERTED_MODES:
        samples = np.asarray(image) if samples is None else samples
        if samples.shape[2:] in ((2,), (4,)):
            is_alpha = image.format not in ("JPEG2000", "TIFF") or is_alpha_channel(
                samples[..., -1]
            )
            alpha = samples[..., -1] if is_alpha else None
            samples = samples[..., 0] if samples.shape[2] == 2 else samples
        elif color_key is not None:
            alpha = np.atleast_3d(samples != color_key).any(axis=2)
    elif image.mode == "1":
        samples = np.asarray(image.convert("L")) // (255 if as_stored else 1)
    else:
        colors = np.asarray(image.convert("RGBA"))
        samples, alpha = colors[..., :3], colors[..., 3] if image.has_transparency_data else None
        if as_stored and image.mode in ("P", "PA"):
            palette = np.reshape(image.getpalette() or [], (-1, 3))
            is_grey = (palette == palette[:, :1]).all()
            samples = colors[..., 0] if is_grey else np.atleast_3d(np.asarray(image))[..., 0]
    pixels = mask_transparent(samples, alpha)
    is_lossy = as_stored and image.format in ("JPEG", "MPO")
    return DecodedImage(pixels, FileMetadata(is_lossy=is_lossy, is_cutout=pixels is not samples))


def _open_image(file: IO[bytes], frame: int = 0) -> ImageFile | JpegHeader:
    """Open and check a file. For a JPEG of more than 8 bits, which Pillow rejects, its header."""
    try:
        image = Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        header = read_jpeg_header(_read_content(file))
        if header is None or header.bit_depth <= 8:
            raise
        pixel_count = header.height * header.width
        check_size(header.height, header.width, 2 * pixel_count * header.channel_count)
        return header
    if frame:
        image.seek(frame)
    mode = ImageMode.getmode(image.mode)
    byte_count = image.height * image.width * len(mode.bands) * int(mode.typestr[-1])
    check_size(image.height, image.width, byte_count * (2 if _is_48_bit(image) else 1))
    # A camera's further frames are previews. So are a TIFF's: its stacks have been rejected.
    if image.format not in ("MPO", "TIFF"):
        check_single_image(getattr(image, "n_frames", 1))
    return image


def _get_sample_maximum(image: ImageFile) -> int:
    """Return the largest sample value that a PNG or a PGM or PPM file can store."""
    args: Any = image.tile[0].args
    raw_mode, *rest = (args,) if isinstance(args, str) else args
    if image.format == "PPM" and len(rest) == 1:  # Pillow's decoders that scale take the maximum.
        return rest[0]
    return {"2": 3, "4": 15, "16B": 65535}.get(raw_mode.partition(";")[2], 255)


def _is_48_bit(image: ImageFile) -> bool:
    """Whether a colour PNG or PPM has more than 8 bits a sample."""
    is_color = image.format in ("PNG", "PPM") and image.mode in ("RGB", "RGBA")
    return is_color and _get_sample_maximum(image) > 255


def _decode_samples(image: ImageFile, file: IO[bytes], as_stored: bool) -> Array | None:
    """Return the stored samples where Pillow would truncate or scale them, or is slow; else None.

    Fewer than 8 bits are left to Pillow's scaling, unless `as_stored`.
    """
    if image.format == "PPM" and (image.mode == "I" or _is_48_bit(image)):
        file.seek(image.tile[0].offset)
        is_text, content = image.tile[0].codec_name == "ppm_plain", file.read()
        values = np.fromstring(content, "u2", sep=" ") if is_text else np.frombuffer(content, ">u2")
        shape = (image.height, image.width) + (3,) * (image.mode == "RGB")
        return values[: np.prod(shape)].astype(np.uint16).reshape(shape)
    is_grey = image.format in ("PNG", "PPM") and image.mode == "L"
    if as_stored and is_grey and (maximum := _get_sample_maximum(image)) != 255:
        return np.rint(np.asarray(image) * (maximum / 255)).astype("u1")
    if image.format == "JPEG2000" and image.mode in _UNCONVERTED_MODES:
        content = _read_content(file)
        is_scaled = image.mode == "L" and get_jpeg_2000_depth(content) <= 8 and not as_stored
        return None if is_scaled else imagecodecs.jpeg2k_decode(content)
    is_plain_png = image.format == "PNG" and image.tile[0].args in _PLAIN_PNG_MODES
    if _is_48_bit(image) or (is_plain_png and "transparency" not in image.info):
        return imagecodecs.png_decode(_read_content(file))
    return None


def _get_orientation(image: ImageFile | JpegHeader, file: IO[bytes]) -> Any:
    if isinstance(image, JpegHeader):
        (exif := Image.Exif()).load(image.exif)
        return exif.get(ExifTags.Base.Orientation)
    if image.format == "PNG" and b"eXIf" in _read_content(file):
        image.getexif()  # The tag can follow the pixels.
    is_tagged = "exif" in image.info and image.format != "TIFF"  # Pillow orients a TIFF itself.
    return image.getexif().get(ExifTags.Base.Orientation) if is_tagged else None


def _read_content(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read()
