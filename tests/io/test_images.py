"""Reading image files. test_real_files.py runs every command on each format."""

import io
import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
import skimage.data
import tifffile
from PIL import Image, ImageOps

import texturekit as tk
from tests.file_formats import UINT16_ENCODERS, make_pillow_encoder, make_tiff_encoder
from texturekit._io import images
from texturekit._io.directories import find_images
from texturekit._io.formats import common
from texturekit._io.images import read_header_shape

GREY = skimage.data.grass()[:30, :41]
RGB = skimage.data.astronaut()[100:130, 200:241]
RGB_UINT16 = (RGB.astype(np.uint16) << 4) + 3


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA", "CMYK"])
def test_descriptor_accepts_every_pillow_mode(mode):
    np.testing.assert_array_equal(tk.LTP()(Image.fromarray(GREY).convert(mode)), tk.LTP()(GREY))


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("progressive", [False, True])
def test_read_image_decodes_jpeg_like_pillow(tmp_path, mode, progressive):
    # Like a camera's thumbnail, the comment holds a frame header of another size.
    thumbnail = make_pillow_encoder("JPEG")(GREY[:8, :8])
    source = Image.fromarray(RGB).convert(mode)
    source.save(tmp_path / "a.jpg", comment=thumbnail, progressive=progressive)
    with Image.open(tmp_path / "a.jpg") as image:
        expected = np.asarray(image.convert("L" if mode == "L" else "RGB"))
    np.testing.assert_array_equal(tk.read_image(tmp_path / "a.jpg"), expected)


def test_read_image_ignores_mpo_preview(tmp_path):
    preview = Image.fromarray(RGB[::2, ::2])
    Image.fromarray(RGB).save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[preview])
    assert tk.read_image(tmp_path / "a.jpg").shape == RGB.shape


@pytest.mark.parametrize("compression", ["raw", "group3", "group4", "packbits"])
def test_read_image_decodes_bilevel_tiff(tmp_path, compression):
    Image.fromarray(GREY > 120).save(tmp_path / "a.tif", compression=compression)
    np.testing.assert_array_equal(tk.read_image(tmp_path / "a.tif"), 255 * (GREY > 120))


def test_read_image_preserves_interlaced_16_bit_png(tmp_path):
    # A 1 x 1 image has the same data with and without interlacing.
    content = bytearray(imagecodecs.png_encode(RGB_UINT16[:1, :1].copy()))
    content[28] = 1
    content[29:33] = zlib.crc32(content[12:29]).to_bytes(4)
    (tmp_path / "a.png").write_bytes(content)
    np.testing.assert_array_equal(tk.read_image(tmp_path / "a.png"), RGB_UINT16[:1, :1])


def test_geotiff_alpha_is_a_mask(tmp_path):
    scale = (33550, "d", 3, (1, 1, 0))
    pixels = np.dstack([RGB, np.uint8(255) * (GREY > 120)])
    tifffile.imwrite(tmp_path / "a.tif", pixels, extratags=[scale])
    np.testing.assert_array_equal(tk.LBP()(tmp_path / "a.tif"), tk.LBP()(RGB, GREY > 120))


def encode_with_declared_size(suffix, size):
    """Return a small file whose header declares `size` x `size` pixels."""
    if suffix == "tif":
        file = io.BytesIO(make_tiff_encoder(compression="zlib", metadata=None)(GREY))
        with tifffile.TiffFile(file) as tiff:
            for tag in "ImageWidth", "ImageLength", "RowsPerStrip":
                tiff.pages.first.tags[tag].overwrite(size)
        return file.getvalue()
    file_format, layout = {"png": ("PNG", ">II"), "jpg": ("JPEG", ">HH"), "bmp": ("BMP", "<II")}[
        suffix
    ]
    content = make_pillow_encoder(file_format)(GREY[:30, :30])
    content = content.replace(struct.pack(layout, 30, 30), struct.pack(layout, size, size), 1)
    if suffix == "png":
        return content[:29] + zlib.crc32(content[12:29]).to_bytes(4) + content[33:]
    return content


@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp", "tif"])
def test_read_image_rejects_pixel_count_from_header(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)
    (tmp_path / f"a.{suffix}").write_bytes(encode_with_declared_size(suffix, 44_722))
    with pytest.raises(tk.ImageReadError, match=r"a\.\w+: it is 44,722 x 44,722 pixels"):
        tk.read_image(tmp_path / f"a.{suffix}")
    assert read_header_shape(io.BytesIO(encode_with_declared_size(suffix, 44_721))) == (
        44_721,
        44_721,
    )


@pytest.mark.parametrize("name", UINT16_ENCODERS)
def test_read_image_rejects_excessive_decoded_size(tmp_path, monkeypatch, name):
    monkeypatch.setattr(common, "MAX_BYTES", 2 * GREY.size - 1)
    (tmp_path / name).write_bytes(UINT16_ENCODERS[name](GREY))
    with pytest.raises(tk.ImageReadError, match="it decodes to"):
        tk.read_image(tmp_path / name)


@pytest.mark.parametrize("file_format", ["PNG", "JPEG", "BMP", "PPM", "JPEG2000", "TIFF"])
def test_read_image_streams_large_file(tmp_path, monkeypatch, file_format):
    monkeypatch.setattr(images, "_MAX_BUFFERED_BYTES", 10)
    (tmp_path / "a").write_bytes(make_pillow_encoder(file_format)(GREY))
    assert tk.read_image(tmp_path / "a").shape == GREY.shape


def test_pillow_pixel_limit_applies_to_library_but_not_cli(tmp_path):
    (tmp_path / "a.png").write_bytes(encode_with_declared_size("png", 44_722))
    with pytest.raises(tk.ImageReadError, match=r"a\.png: .*raise PIL\.Image\.MAX_IMAGE_PIXELS"):
        tk.read_image(tmp_path / "a.png")
    command = [sys.executable, "-m", "texturekit", "extract", "a.png", "-d", "lbp", "-o", "a.csv"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "it is 44,722 x 44,722 pixels" in process.stderr


@pytest.mark.parametrize(
    "pixels", [GREY, RGB, RGB_UINT16, RGB_UINT16[..., 0], RGB_UINT16 / 7, RGB_UINT16.astype("i2")]
)
@pytest.mark.parametrize(
    "options", [{}, {"byteorder": ">"}, {"compression": "lzw"}, {"tile": (16, 16)}]
)
def test_read_image_preserves_tiff_values(tmp_path, pixels, options):
    photometric = "rgb" if pixels.ndim == 3 else "minisblack"
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric=photometric, **options)
    np.testing.assert_array_equal(tk.read_image(tmp_path / "a.tif"), pixels)


def test_read_image_moves_tiff_bands_last(tmp_path):
    bands = np.stack([GREY + shift for shift in range(5)])
    tifffile.imwrite(tmp_path / "a.tif", bands, photometric="minisblack", planarconfig="separate")
    np.testing.assert_array_equal(tk.read_image(tmp_path / "a.tif"), np.moveaxis(bands, 0, -1))


def test_read_image_inverts_miniswhite_tiff(tmp_path):
    for pixels in (GREY, RGB_UINT16[..., 0]):
        tifffile.imwrite(tmp_path / "a.tif", ~pixels, photometric="miniswhite")
        np.testing.assert_array_equal(tk.read_image(tmp_path / "a.tif"), pixels)


def test_read_image_decodes_jpeg_compressed_tiff(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", RGB, compression="jpeg", compressionargs={"level": 98})
    assert np.abs(tk.read_image(tmp_path / "a.tif") - RGB.astype(int)).mean() < 4


@pytest.mark.parametrize("pixels", [RGB_UINT16, RGB_UINT16[..., 0].copy()])
def test_read_image_preserves_16_bit_png(tmp_path, pixels):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels))
    np.testing.assert_array_equal(tk.read_image(tmp_path / "a.png"), pixels)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("name", "mode"), [("a.png", "L"), ("a.jpg", "RGB"), ("a.tif", "L"), ("a.tif", "P")]
)
def test_read_image_applies_exif_orientation(tmp_path, name, mode, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(GREY).convert(mode).save(tmp_path / name, exif=exif)
    with (tmp_path / name).open("rb") as file:
        expected = np.asarray(ImageOps.exif_transpose(Image.open(file)).convert("L"))
    assert expected.shape == (GREY.shape if orientation < 5 else GREY.T.shape)
    np.testing.assert_array_equal(
        tk.LBP(mapping="plain")(tmp_path / name), tk.LBP(mapping="plain")(expected)
    )


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "bmp", "gif", "pgm"])
@pytest.mark.parametrize("fraction", [0, 0.02, 0.6])
def test_read_image_error_names_truncated_file(tmp_path, suffix, fraction):
    path = tmp_path / f"cut.{suffix}"
    Image.fromarray(GREY).save(path)
    content = path.read_bytes()
    path.write_bytes(content[: int(fraction * len(content))])
    with pytest.raises(tk.ImageReadError, match=f"cannot read .*cut.{suffix}: .+"):
        tk.read_image(path)


@pytest.mark.parametrize("suffix", ["tif", "gif"])
def test_read_image_rejects_stack(tmp_path, suffix):
    first, *others = (Image.fromarray(GREY + step) for step in range(3))
    first.save(tmp_path / f"stack.{suffix}", save_all=True, append_images=others)
    with pytest.raises(tk.ImageReadError, match="a stack of 3 images"):
        tk.read_image(tmp_path / f"stack.{suffix}")


def test_read_image_ignores_tiff_overviews(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(GREY, metadata=None)
        tiff.write(GREY[::2, ::2], subfiletype=1, metadata=None)
    np.testing.assert_array_equal(tk.read_image(tmp_path / "a.tif"), GREY)


def test_descriptor_error_names_missing_file(tmp_path):
    with pytest.raises(tk.ImageReadError, match=r"gone\.png: No such file"):
        tk.LBP()(tmp_path / "gone.png")


def test_find_images_skips_hidden_and_non_image_files(tmp_path):
    for name in [
        "b/A.PNG",
        "a.jpg",
        ".DS_Store",
        "._a.jpg",
        "Thumbs.db",
        "notes.txt",
        ".git/c.png",
    ]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert find_images(tmp_path) == [tmp_path / "a.jpg", tmp_path / "b/A.PNG"]


def test_find_images_handles_symlink_cycle(tmp_path):
    (tmp_path / "a.png").touch()
    (tmp_path / "again").symlink_to(tmp_path)
    assert find_images(tmp_path) == [tmp_path / "a.png"]
