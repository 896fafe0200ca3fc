"""Encoders that store one grey image in each supported file format and variant."""

import io
import struct

import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image


def make_pillow_encoder(file_format, mode="L", **options):
    def encode_pixels(pixels):
        file = io.BytesIO()
        Image.fromarray(pixels).convert(mode).save(file, file_format, **options)
        return file.getvalue()

    return encode_pixels


def make_tiff_encoder(convert=np.asarray, **options):
    def encode_pixels(pixels):
        file = io.BytesIO()
        tifffile.imwrite(file, convert(pixels), **options)
        return file.getvalue()

    return encode_pixels


def make_rotated_encoder(file_format):
    """Return an encoder that stores rotated pixels with EXIF orientation 6."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return lambda pixels: make_pillow_encoder(file_format, exif=exif)(np.rot90(pixels))


def encode_sun_raster(pixels):
    """Encode as in Outex: with a colour map, and rows padded to an even length."""
    height, width = pixels.shape
    rows = np.pad(pixels, ((0, 0), (0, width % 2))).tobytes()
    header = struct.pack(">8I", 0x59A66A95, width, height, 8, len(rows), 1, 1, 768)
    return header + bytes(range(256)) * 3 + rows


def encode_slide_scan(pixels):
    """Encode Aperio's pages: full resolution, thumbnail, a pyramid level and the slide label."""
    file, options = io.BytesIO(), {"description": "Aperio Image Library", "metadata": None}
    with tifffile.TiffWriter(file) as tiff:
        tiff.write(to_rgb(pixels), tile=(16, 16), **options)
        tiff.write(to_rgb(pixels)[::4, ::4], **options)
        tiff.write(to_rgb(pixels)[::2, ::2], tile=(16, 16), **options)
        tiff.write(to_rgb(pixels)[:5, :5], subfiletype=1, **options)
    return file.getvalue()


def make_pnm_encoder(magic, convert):
    def encode_pixels(pixels):
        values = convert(pixels).astype(">u2")
        body = values.tobytes() if magic > 3 else " ".join(map(str, values.flat)).encode()
        return b"P%d\n# 12 bits\n%d %d\n4095\n" % (magic, *pixels.shape[::-1]) + body

    return encode_pixels


def to_rgb(pixels):
    return np.dstack([pixels] * 3)


def to_uint16(pixels):
    return pixels * np.uint16(16)


def to_uint16_rgb(pixels):
    return to_rgb(to_uint16(pixels))


ENCODERS = {
    "grey.png": make_pillow_encoder("PNG"),
    "Größe é 1.PNG": make_pillow_encoder("PNG", "RGB"),
    "alpha.png": make_pillow_encoder("PNG", "RGBA"),
    "grey alpha.png": make_pillow_encoder("PNG", "LA"),
    "palette.png": make_pillow_encoder("PNG", "P", transparency=bytes(range(256))),
    "sideways.png": make_rotated_encoder("PNG"),
    "misnamed.jpg": make_pillow_encoder("PNG"),
    "bitmap.BMP": make_pillow_encoder("BMP"),
    "colour bitmap.bmp": make_pillow_encoder("BMP", "RGB"),
    "album.gif": make_pillow_encoder("GIF"),
    "netpbm.pgm": make_pillow_encoder("PPM"),
    "sun.ras": encode_sun_raster,
    "lossless.webp": make_pillow_encoder("WEBP", "RGB", lossless=True),
    "wavelets.jp2": make_pillow_encoder("JPEG2000", "RGB"),
    "plain.TIF": make_tiff_encoder(),
    "big-endian.tiff": make_tiff_encoder(byteorder=">", compression="lzw"),
    "tiled.tif": make_tiff_encoder(to_rgb, compression="zlib", tile=(16, 16), bigtiff=True),
    "zero is white.tif": make_tiff_encoder(np.invert, photometric="miniswhite"),
    "clear.tif": make_tiff_encoder(lambda p: np.dstack([p, p, p, 0 * p]), compression="zlib"),
    "indexed.tif": make_pillow_encoder("TIFF", "P", compression="packbits"),
    "inks.tif": make_pillow_encoder("TIFF", "CMYK"),
    "turned.tif": make_rotated_encoder("TIFF"),
    "slide.svs": encode_slide_scan,
}
"""Lossless 8-bit encoders, by file name."""

UINT16_ENCODERS = {
    "grey.png": lambda pixels: imagecodecs.png_encode(to_uint16(pixels)),
    "colour.png": lambda pixels: imagecodecs.png_encode(to_uint16_rgb(pixels)),
    "plain.tif": make_tiff_encoder(to_uint16),
    "big-endian.tif": make_tiff_encoder(to_uint16, byteorder=">"),
    "packed.tif": make_tiff_encoder(to_uint16_rgb, compression="lzw", predictor=True),
    "camera.pgm": make_pnm_encoder(5, to_uint16),
    "text.pgm": make_pnm_encoder(2, to_uint16),
    "colour camera.ppm": make_pnm_encoder(6, to_uint16_rgb),
    "satellite.jp2": lambda pixels: imagecodecs.jpeg2k_encode(to_uint16(pixels), bitspersample=12),
    "colour satellite.jp2": lambda pixels: imagecodecs.jpeg2k_encode(to_uint16_rgb(pixels)),
}
"""Encoders that multiply the pixels by 16, so that the value range is 0 to 4080."""

NON_IMAGE_FILES = dict.fromkeys([".DS_Store", "._grey.png", "Thumbs.db", "notes.txt"], b"no image")


def encode_files(pixels, prefix="", encoders=ENCODERS):
    """Return file contents by path: `pixels` in each format, plus files that are not images."""
    files = {name: encode(pixels) for name, encode in encoders.items()} | NON_IMAGE_FILES
    return {prefix + name: content for name, content in files.items()}
