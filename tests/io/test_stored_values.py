"""Masks and labels mean their stored values, and invalid pixels are left out of images."""

import struct
import zlib

import imagecodecs
import matplotlib.image
import numpy as np
import pytest
import rasterio
import skimage.data
import tifffile
from PIL import Image

import texturekit as tk

IMAGE = skimage.data.grass()[:48, :64] // 2 + 1
DISC = np.hypot(*(np.indices(IMAGE.shape) - 22)) < 15
WHITE = np.uint8(255) * DISC
MOMENTS = tk.Moments(value_range=(0, 255))
EXPECTED = MOMENTS(IMAGE, mask=DISC)
BLUE_LUT = np.outer([0, 0, 256], np.arange(256)).astype(np.uint16)


def save_geotiff(path, *bands, left=5e5, crs="EPSG:32633", alpha=False, **options):
    transform = rasterio.Affine(10, 0, left, 0, -10, 4e6)
    size = IMAGE.shape[1], IMAGE.shape[0], len(bands)
    with rasterio.open(
        path, "w", "GTiff", *size, crs, transform, bands[0].dtype, **options
    ) as file:
        if alpha:
            file.colorinterp = [*file.colorinterp[:-1], rasterio.enums.ColorInterp.alpha]
        file.write(np.stack(bands))
    return path


def save_indexed(path, indices, palette, **options):
    image = Image.fromarray(indices.astype(np.uint8)).convert("P")
    image.putpalette(palette)
    image.save(path, **options)


def save_array(path, *channels, **options):
    Image.fromarray(np.dstack(channels).squeeze()).save(path, **options)


def save_2_bit_png(path, values):
    rows = np.packbits(np.unpackbits(values[..., None], axis=2)[..., -2:].reshape(48, -1), axis=1)
    header = struct.pack(">IIBBBBB", 64, 48, 2, 0, 0, 0, 0)
    data = zlib.compress(np.pad(rows, ((0, 0), (1, 0))).tobytes())
    chunks = (b"IHDR" + header, b"IDAT" + data, b"IEND")
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


def save_without_extra_samples(path):
    """As OpenCV saves RGBA."""
    tifffile.imwrite(path, np.dstack([WHITE | 255] * 3 + [WHITE]))
    tag = struct.pack("<HHI", 338, 3, 1)
    path.write_bytes(path.read_bytes().replace(tag, struct.pack("<HHI", 65000, 3, 1), 1))


TWOS = np.uint8(2) * DISC
WHITE_BACKGROUND = [255, 255, 255, 200, 0, 0, 50, 50, 50]
LABEL_FILES = {
    "imagej.tif": lambda p: tifffile.imwrite(
        p, TWOS, photometric="miniswhite", description="ImageJ=1.54f", metadata=None
    ),
    "imagej-lut.tif": lambda p: tifffile.imwrite(p, TWOS, imagej=True, colormap=BLUE_LUT[:, ::-1]),
    "min-is-white.tif": lambda p: tifffile.imwrite(p, TWOS, photometric="miniswhite"),
    "2-bit.tif": lambda p: save_geotiff(p, TWOS, nbits=2),
    "no-data.tif": lambda p: save_geotiff(p, np.where(DISC, TWOS, 9), nodata=9),
    "2-bit.png": lambda p: save_2_bit_png(p, TWOS),
    "2-bit.pgm": lambda p: p.write_bytes(b"P5 64 48 3\n" + TWOS.tobytes()),
    "text.pgm": lambda p: p.write_text("P2 64 48 3\n" + " ".join(map(str, TWOS.flat))),
    "grey-palette.png": lambda p: save_indexed(p, ~DISC, [2, 2, 2, 0, 0, 0]),
    "lossless.webp": lambda p: save_array(p, TWOS, lossless=True),
    "lossless.jp2": lambda p: save_array(p, TWOS),
    "4-bit.jp2": lambda p: p.write_bytes(imagecodecs.jpeg2k_encode(TWOS, bitspersample=4)),
    **{
        f"palette.{suffix}": lambda p: save_indexed(p, TWOS, WHITE_BACKGROUND, optimize=False)
        for suffix in ("png", "gif", "bmp", "tif")
    },
}
LOSSY_FILES = {
    "lossy.jpg": lambda p: save_array(p, WHITE),
    "red.jpg": lambda p: save_array(p, WHITE, 0 * WHITE, 0 * WHITE, subsampling=0, quality=90),
    "lossy.webp": lambda p: save_array(p, WHITE),
    "lossy.avif": lambda p: save_array(p, WHITE),
    "lossy.jp2": lambda p: save_array(p, WHITE, irreversible=True, quality_layers=[3]),
    "lossy.tif": lambda p: tifffile.imwrite(p, WHITE, compression="jpeg"),
}
MASK_FILES = LABEL_FILES | LOSSY_FILES | {
    "bool.tif": lambda p: tifffile.imwrite(p, DISC),
    "bool.png": lambda p: save_array(p, DISC),
    "white-with-alpha.png": lambda p: save_array(p, *[WHITE | 255] * 3, WHITE),
    "black-with-alpha.png": lambda p: save_array(p, 0 * WHITE, WHITE),
    "black-with-alpha.tif": lambda p: save_array(p, *[0 * WHITE] * 3, WHITE),
    "untagged-alpha.tif": save_without_extra_samples,
    "opaque.png": lambda p: matplotlib.image.imsave(p, DISC, cmap="gray"),
    "transparent-index.gif": lambda p: save_indexed(p, ~DISC, [9, 0, 0, 0, 0, 9], transparency=1),
}  # fmt: skip


@pytest.mark.filterwarnings("ignore:nothing to measure")
@pytest.mark.parametrize("name", MASK_FILES)
def test_mask_file_selects_its_stored_values(tmp_path, name):
    MASK_FILES[name](path := tmp_path / name)
    np.testing.assert_array_equal(MOMENTS(IMAGE, mask=path), EXPECTED)
    cells = MOMENTS.map(IMAGE, 16, 8, mask=path)
    np.testing.assert_array_equal(cells, MOMENTS.map(IMAGE, 16, 8, mask=DISC))


@pytest.mark.parametrize("name", LABEL_FILES)
def test_label_file_gives_its_stored_values(tmp_path, name):
    LABEL_FILES[name](path := tmp_path / name)
    table = MOMENTS.regions(IMAGE, path)
    assert table.index.tolist() == [2]
    np.testing.assert_array_equal(table.loc[2], EXPECTED)


@pytest.mark.parametrize("name", ["palette.png", "white-with-alpha.png", "lossy.jpg"])
def test_pillow_mask_equals_its_file(tmp_path, name):
    MASK_FILES[name](path := tmp_path / name)
    with Image.open(path) as mask:
        np.testing.assert_array_equal(MOMENTS(IMAGE, mask=mask), EXPECTED)


@pytest.mark.parametrize("name", LOSSY_FILES)
def test_lossy_labels_are_rejected(tmp_path, name):
    LOSSY_FILES[name](path := tmp_path / name)
    with pytest.raises(ValueError, match="lossy compression"):
        MOMENTS.regions(IMAGE, path)


@pytest.mark.parametrize("suffix", ["png", "tiff", "bmp", "jpg"])
def test_colour_mapped_mask_is_rejected(tmp_path, suffix):
    matplotlib.image.imsave(path := tmp_path / f"mask.{suffix}", DISC, cmap="tab10")
    with pytest.raises(ValueError, match="none is black"):
        MOMENTS(IMAGE, mask=path)


@pytest.mark.parametrize("change", [{"left": 6e5}, {"left": 500_010}, {"crs": "EPSG:32634"}])
def test_mask_on_another_grid_is_rejected_with_both_extents(tmp_path, change):
    scene = save_geotiff(tmp_path / "scene.tif", IMAGE)
    np.testing.assert_array_equal(MOMENTS(scene, save_geotiff(tmp_path / "a.tif", TWOS)), EXPECTED)
    mask = save_geotiff(tmp_path / "b.tif", TWOS, **change)
    for run in (MOMENTS, MOMENTS.regions, lambda image, mask: MOMENTS.map(image, 9, mask=mask)):
        with pytest.raises(ValueError, match=r"covers x \d+ to .* image covers x 500000 to 500640"):
            run(scene, mask)


def save_with_sidecar(path, save):
    save(path, np.where(DISC, IMAGE, 255))
    band = '<PAMRasterBand band="1"><NoDataValue>255</NoDataValue></PAMRasterBand>'
    path.with_name(f"{path.name}.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")


FLOAT_MINIMUM = np.finfo(np.float32).min
CUTOUT_FILES = {
    **{f"rgba.{s}": lambda p: save_array(p, *[IMAGE] * 3, WHITE) for s in ("png", "tif", "jp2")},
    **{f"grey-alpha.{s}": lambda p: save_array(p, IMAGE, WHITE) for s in ("png", "tif", "jp2")},
    "rgba.webp": lambda p: save_array(p, *[IMAGE] * 3, WHITE, lossless=True),
    "16-bit.png": lambda p: p.write_bytes(
        imagecodecs.png_encode(np.dstack([IMAGE, WHITE]).astype(np.uint16))
    ),
    "key.png": lambda p: save_array(p, IMAGE * DISC, transparency=0),
    "rgb-key.png": lambda p: save_array(p, *[IMAGE * DISC] * 3, transparency=(0, 0, 0)),
    "key.gif": lambda p: save_array(p, IMAGE * DISC, transparency=0),
    "sidecar.tif": lambda p: save_with_sidecar(p, tifffile.imwrite),
    "sidecar.png": lambda p: save_with_sidecar(p, save_array),
    "lerc.tif": lambda p: save_geotiff(
        p, np.where(DISC, IMAGE, np.nan).astype("f4"), compress="lerc", nodata=np.nan
    ),
    "float-minimum.tif": lambda p: save_geotiff(
        p, np.where(DISC, IMAGE, FLOAT_MINIMUM), nodata=-3.40282306073709653e38
    ),
    "geo-alpha.tif": lambda p: save_geotiff(p, IMAGE, WHITE, alpha=True),
    "alpha-and-no-data.tif": lambda p: save_geotiff(
        p, *[IMAGE] * 3, WHITE, alpha=True, nodata=0, photometric="rgb"
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", CUTOUT_FILES)
def test_transparent_and_no_data_pixels_are_left_out(tmp_path, name):
    CUTOUT_FILES[name](path := tmp_path / name)
    np.testing.assert_allclose(MOMENTS(path), EXPECTED)
    np.testing.assert_allclose(MOMENTS(tk.read_image(path)), EXPECTED)
    np.testing.assert_allclose(MOMENTS.map(path, IMAGE.shape)[0, 0], EXPECTED, rtol=1e-5)


def test_alpha_masks_any_number_of_bands(tmp_path):
    path = save_geotiff(tmp_path / "a.tif", *[IMAGE // 2] * 3, IMAGE, WHITE, alpha=True)
    np.testing.assert_array_equal(tk.Moments(channels=3)(path), EXPECTED)


def test_no_data_needs_all_colours_but_only_one_band(tmp_path):
    bands = IMAGE * DISC, IMAGE * DISC, 0 * IMAGE
    path = save_geotiff(tmp_path / "yellow.tif", *bands, nodata=0, photometric="rgb")
    np.testing.assert_array_equal(MOMENTS(path), MOMENTS(np.dstack(bands), mask=DISC))
    path = save_geotiff(tmp_path / "bands.tif", IMAGE * DISC, IMAGE, nodata=0)
    expected = np.hstack([EXPECTED, MOMENTS(IMAGE)])
    np.testing.assert_array_equal(tk.Moments(channels=(0, 1))(path), expected)


def save_thumbnail_first(path, **options):
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(IMAGE[::4, ::4], subfiletype=1, metadata=None)
        tiff.write(IMAGE, metadata=None, **options)


RAMP = np.tile(np.arange(256, dtype=np.uint16), (3, 1))
PLAIN_FILES = {
    "thumbnail-first.tif": save_thumbnail_first,
    "geo-thumbnail-first.tif": lambda p: save_thumbnail_first(
        p, extratags=[(33550, "d", 3, (1, 1, 0))]
    ),
    "display-lut.tif": lambda p: tifffile.imwrite(p, IMAGE, imagej=True, colormap=BLUE_LUT),
    "inverting-lut.tif": lambda p: tifffile.imwrite(
        p, IMAGE, photometric="miniswhite", description="ImageJ=1.54f", metadata=None
    ),
    "8-bit-palette.tif": lambda p: tifffile.imwrite(p, ~IMAGE, colormap=RAMP[:, ::-1]),
}


@pytest.mark.parametrize("name", PLAIN_FILES)
def test_display_settings_do_not_change_the_image(tmp_path, name):
    PLAIN_FILES[name](path := tmp_path / name)
    np.testing.assert_array_equal(MOMENTS(path), MOMENTS(IMAGE))
    np.testing.assert_array_equal(MOMENTS.map(path, 16, 8), MOMENTS.map(IMAGE, 16, 8))


def test_indexed_photograph_from_imagej_has_its_colours(tmp_path):
    palette = np.random.default_rng(0).integers(0, 256, (3, 256), np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", IMAGE, imagej=True, colormap=palette << 8)
    np.testing.assert_array_equal(tk.read_image(tmp_path / "a.tif"), palette.T[IMAGE])


@pytest.mark.parametrize("bit_depth", [9, 10, 12])
def test_jpeg_2000_keeps_its_stored_values(tmp_path, bit_depth):
    pixels = IMAGE.astype(np.uint16) << (bit_depth - 7) - 1
    (tmp_path / "a.jp2").write_bytes(imagecodecs.jpeg2k_encode(pixels, bitspersample=bit_depth))
    np.testing.assert_array_equal(tk.read_image(tmp_path / "a.jp2"), pixels)


@pytest.mark.parametrize("channel_count", [1, 3])
def test_12_bit_jpeg_keeps_its_scale(tmp_path, channel_count):
    pixels = np.dstack([IMAGE * np.uint16(30)] * channel_count).squeeze()
    (tmp_path / "a.jpg").write_bytes(imagecodecs.jpeg8_encode(pixels, 98, bitspersample=12))
    assert np.abs(tk.read_image(tmp_path / "a.jpg") - pixels.astype(int)).max() < 16


def test_native_16_bit_pillow_image_keeps_its_values():
    pixels = IMAGE * np.uint16(30)
    image = Image.frombytes("I;16N", pixels.shape[::-1], pixels.tobytes())
    np.testing.assert_array_equal(tk.LBP()(image), tk.LBP()(pixels))


@pytest.mark.parametrize("compression", ["lzw", "packbits", "zlib", None])
@pytest.mark.parametrize("layout", [{"rowsperstrip": 16}, {"tile": (16, 16)}])
def test_short_strips_and_tiles_are_an_error(tmp_path, compression, layout):
    tifffile.imwrite(path := tmp_path / "a.tif", IMAGE, compression=compression, **layout)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tag = tiff.pages.first.tags["TileByteCounts" if "tile" in layout else "StripByteCounts"]
        tag.overwrite([count // 2 - 3 for count in tag.value])
    with pytest.raises(tk.ImageReadError, match=r"a\.tif: .*damaged"):
        tk.read_image(path)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_fourth_channel_of_data_is_not_taken_for_alpha(tmp_path, dtype):
    channels = np.dstack([IMAGE] * 3 + [IMAGE * DISC]).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", channels, photometric="rgb")
    moments = tk.Moments(channels=0, value_range=(0, 255))
    np.testing.assert_allclose(moments(tmp_path / "a.tif"), MOMENTS(IMAGE))
