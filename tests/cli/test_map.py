import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import rasterio
import skimage.data
import tifffile
import zarr
from PIL import Image

import texturekit as tk
from texturekit import cli
from texturekit._extraction import map_plan

IMAGE = skimage.data.gravel()[:70, :90]


@pytest.fixture
def run_map(tmp_path, monkeypatch, capsys):
    """A function that returns the status and stderr lines of `map`, with small tiles."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(map_plan, "_MAX_TILE_PIXELS", 600)
    Image.fromarray(IMAGE).save("in.png")
    return lambda line: (cli.run(["map", *line.split()]), capsys.readouterr().err.splitlines())


def save_geotiff(bands, **options):
    grid = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 4e6)}
    options = options if {"gcps", "rpcs"} & options.keys() else grid | options
    with rasterio.open(
        "in.tif", "w", "GTiff", 90, 70, len(bands), dtype=bands.dtype, **options
    ) as f:
        f.write(bands)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, 1e-5, 1e-6)


def test_map_writes_library_result_as_named_tiled_bands(run_map):
    assert (
        run_map("in.png -d lbp -d moments -w 7,9 --step 1,2 -o out.tif --preview out.png")[0] == 0
    )
    with tifffile.TiffFile("out.tif") as tiff:
        assert tiff.pages.first.is_tiled
        assert 'sample="10" role="description">moments__mean<' in tiff.gdal_metadata
        assert_close(tiff.asarray(), tk.Concat([tk.LBP(), tk.Moments()]).map(IMAGE, (7, 9), (1, 2)))
    assert tk.read_image("out.png").std() > 20


def test_map_writes_single_masked_feature_with_one_warning(run_map):
    mask = np.add(*np.indices(IMAGE.shape)) > 40
    Image.fromarray(mask).save("mask.png")
    _, err = run_map(
        "in.png -d glcm:features=contrast -w 5 --padding same --mask mask.png -o out.tif"
    )
    with pytest.warns(tk.TextureWarning):
        expected = tk.GLCM(features="contrast").map(IMAGE, 5, mask=mask, padding="same")
    assert_close(tifffile.imread("out.tif"), expected[..., 0])
    assert sum("nothing to measure" in line for line in err) == 1


@pytest.mark.parametrize("name", ["in.npy", "in.zarr", "plain.tif", "packed.tif"])
def test_map_streams_large_raster_and_fits_one_range(run_map, monkeypatch, name):
    uint16_image = IMAGE + 30 * np.arange(90, dtype=np.uint16)
    if name == "in.npy":
        np.save(name, uint16_image)
    elif name == "in.zarr":
        zarr.create_array(name, data=uint16_image, chunks=(32, 32))
    elif name == "plain.tif":
        tifffile.imwrite(name, uint16_image, byteorder=">")
    else:
        tifffile.imwrite(name, uint16_image, compression="zlib", tile=(32, 32))
    monkeypatch.setattr("texturekit._io.formats.tiff._MAX_UNTILED_BYTES", 0)
    monkeypatch.delattr("texturekit._io.images.read_image")
    _, err = run_map(f"{name} -d moments -w 7 -o out.tif")
    assert f"note: value range {uint16_image.min()} to {uint16_image.max()}" in err
    assert_close(tifffile.imread("out.tif"), tk.Moments().fit([uint16_image]).map(uint16_image, 7))
    run_map(f"{name} -d moments -w 7 -o out.tif --value-range 0,4095 --overwrite")
    assert_close(tifffile.imread("out.tif"), tk.Moments(value_range=(0, 4095)).map(uint16_image, 7))


def test_map_georeferences_cells_at_window_centers(run_map):
    save_geotiff(IMAGE[None])
    run_map("in.tif -w 7,9 --step 2,3 -o valid.tif")
    run_map("in.tif -w 8 --padding same -o same.tif")
    with rasterio.open("in.tif") as source, rasterio.open("valid.tif") as valid:
        assert (valid.crs, valid.xy(5, 4)) == (source.crs, source.xy(5 * 2 + 3, 4 * 3 + 4))
        assert list(valid.descriptions) == list(tk.GLCM().get_feature_names_out())
        assert valid.tags()["window"] == "7,9"
        assert_close(valid.read().transpose(1, 2, 0), tk.GLCM().map(IMAGE, (7, 9), (2, 3)))
        with rasterio.open("same.tif") as same:
            assert (same.shape, same.transform) == (source.shape, source.transform)
    assert {path.name for path in Path().iterdir()} == {"in.png", "in.tif", "same.tif", "valid.tif"}


@pytest.mark.parametrize(
    ("dtype", "nodata"),
    [("u1", 0), ("u2", 1), ("i2", -9999), ("f4", np.nan), ("f4", -(2.0**128 - 2.0**104))],
)
def test_map_preserves_nodata_without_masking_valid_features(run_map, caplog, dtype, nodata):
    image = IMAGE.clip(2).astype(dtype)
    image[:20, :30], image[40:, 50:] = nodata, 77  # Flat: a contrast of 0 and a correlation of 1.
    save_geotiff(image[None], nodata=nodata)
    assert run_map("in.tif -w 5 --value-range 0,255 -o out.tif")[0] == 0
    assert not caplog.records
    with pytest.warns(tk.TextureWarning):
        expected = tk.GLCM(value_range=(0, 255)).map(image, 5, mask=image != nodata)
    with rasterio.open("out.tif") as out:
        np.testing.assert_equal(out.nodata, nodata)
        assert_close(out.read(masked=True).filled(np.nan).transpose(1, 2, 0), expected)


def test_map_reads_bands_as_channels_and_palette_as_rgb(run_map):
    save_geotiff(np.stack([IMAGE // n for n in range(1, 6)]))
    assert "channels" in run_map("in.tif -w 5 -o out.tif")[1][0]
    run_map("in.tif -d lbp:channels=4 -w 5 -o out.tif")
    assert_close(tifffile.imread("out.tif"), tk.LBP().map(IMAGE // 5, 5))
    save_geotiff(IMAGE[None], photometric="palette")
    with rasterio.open("in.tif", "r+") as file:
        file.write_colormap(1, {index: (index * 7 % 256, index, 0) for index in range(256)})
    run_map("in.tif -d lbp -w 5 -o out.tif --overwrite")
    assert_close(
        tifffile.imread("out.tif"), tk.LBP().map(np.dstack([IMAGE * 7, IMAGE, IMAGE * 0]), 5)
    )


def test_map_transforms_gcps_rpcs_and_world_files(run_map):
    from rasterio.control import GroundControlPoint
    from rasterio.rpc import RPC
    from rasterio.transform import xy

    points = [GroundControlPoint(r, c, c + r / 2, -r) for r, c in ((0, 0), (0, 90), (70, 0))]
    one, north, east = np.eye(20)[[0, 2, 1]].tolist()
    rpcs = RPC(0, 1, 45, 0.1, one, north, 35, 35, 9, 0.1, one, east, 45, 45)
    save_geotiff(IMAGE[None], gcps=points, crs="EPSG:4326", rpcs=rpcs)
    run_map("in.tif -w 7,9 --step 2,3 -o out.tif")
    with rasterio.open("out.tif") as out:
        assert_close(xy(out.gcps[0], 5, 4), xy(points, 13, 16))
        assert_close(xy(out.rpcs, 5, 4, zs=0), xy(rpcs, 13, 16, zs=0))
    tifffile.imwrite("scan.tif", IMAGE)
    Path("scan.tfw").write_text("2\n0\n0\n-2\n101\n499\n")
    run_map("scan.tif -w 5 --padding same -o georeferenced.tif")
    with rasterio.open("georeferenced.tif") as out:
        assert out.xy(0, 0) == (101, 499)


@pytest.mark.filterwarnings("ignore::texturekit.TextureWarning")
@pytest.mark.parametrize("sidecar", ["aux.xml", "msk"])
def test_map_command_and_library_agree_on_nodata(run_map, sidecar):
    image = np.where(IMAGE > 100, IMAGE, 7).astype(np.uint8)
    if sidecar == "msk":
        save_geotiff(image[None])
        with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False), rasterio.open("in.tif", "r+") as file:
            file.write_mask(image != 7)
    else:
        tifffile.imwrite("in.tif", image)
        band = '<PAMRasterBand band="1"><NoDataValue>7</NoDataValue></PAMRasterBand>'
        Path("in.tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
    assert Path(f"in.tif.{sidecar}").exists()
    expected = tk.Moments().map(image, 30, 20, mask=image != 7)
    assert run_map("in.tif -d moments -w 30 --step 20 -o out.tif")[0] == 0
    assert_close(tifffile.imread("out.tif"), expected)
    assert_close(tk.Moments().map("in.tif", 30, 20), expected)
    assert_close(tk.Moments()("in.tif"), tk.Moments()(image, mask=image != 7))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("gone.tif -w 5 -o out.tif", "cannot read gone.tif: No such file"),
        (". -w 5 -o out.tif", "is a directory"),
        ("in.png -o out.tif", "--window"),
        ("in.png -w 5.5 -o out.tif", "--window"),
        ("in.png -w 99 -o out.tif", "only 70 x 90"),
        ("in.png -w 5 -d lbp:radius=3 -o out.tif", "at least 7 x 7"),
        ("in.png -w 5 -d lbp:points=16,mapping=plain -o out.tif", "65,535 bands"),
        ("in.png -w 5 --padding zero -o out.tif", "padding"),
        ("in.png -w 5 -o out.csv", ".tif"),
        ("in.png -w 5 -o out.tif --preview in.png --overwrite", "is an input"),
    ],
)
def test_map_user_error_prints_one_line_and_writes_nothing(run_map, line, message):
    status, (error,) = run_map(line)
    assert status != 0
    assert message in error
    assert [path.name for path in Path().iterdir()] == ["in.png"]


def test_map_failure_preserves_existing_output(run_map):
    Path("out.tif").write_text("existing")
    np.save("in.npy", np.where(np.arange(70)[:, None] < 69, IMAGE, np.inf))
    assert "--overwrite" in run_map("in.npy -d lbp -w 5 -o out.tif")[1][0]
    assert "infinite" in run_map("in.npy -d lbp -w 5 -o out.tif --overwrite")[1][0]
    assert {path.name for path in Path().iterdir()} == {"in.npy", "in.png", "out.tif"}
    assert Path("out.tif").read_text() == "existing"


def test_killed_map_leaves_no_output(run_map):
    Image.fromarray(np.tile(IMAGE, (20, 20))).save("in.png")
    line = "-m texturekit map in.png -d sfta -w 32 -j 1 -o out.tif"
    with subprocess.Popen([sys.executable, *line.split()]) as process:
        while process.poll() is None and not list(Path().glob(".*.part")):
            time.sleep(0.05)
        process.kill()
    assert list(Path().glob(".*.part"))
    assert [path.name for path in Path().glob("[!.]*")] == ["in.png"]


def test_map_preserves_crs_without_geotiff_keys(run_map):
    save_geotiff(IMAGE[None], crs="+proj=eqearth +lon_0=20 +datum=WGS84")
    assert run_map("in.tif -w 7 -o out.tif")[0] == 0
    with rasterio.open("in.tif") as source, rasterio.open("out.tif") as written:
        assert written.crs == source.crs
    assert not list(Path().glob(".*"))


def test_map_overwrite_removes_stale_sidecar(run_map):
    Path("out.tif.ovr").write_text("old")
    assert "out.tif.ovr exists" in run_map("in.png -w 7 -o out.tif")[1][0]
    assert run_map("in.png -w 7 -o out.tif --overwrite")[0] == 0
    assert not Path("out.tif.ovr").exists()


def test_map_rejects_output_hard_linked_to_input(run_map):
    Path("same.png").hardlink_to("in.png")  # As on a case-insensitive file system.
    assert "is an input" in run_map("in.png -w 7 -o out.tif --preview same.png --overwrite")[1][0]


@pytest.mark.parametrize("marked_by", ["value", "palette", "band"])
def test_read_image_applies_gdal_mask(run_map, marked_by):
    save_geotiff(IMAGE[None] // 64, nodata=None if marked_by == "band" else 2)
    with rasterio.open("in.tif", "r+") as file:
        if marked_by == "palette":
            file.write_colormap(1, {index: (index, 9, 0) for index in range(4)})
        if marked_by == "band":
            file.write_mask(IMAGE // 64 != 2)
        file.build_overviews([2])
    nodata_mask = np.atleast_3d(tk.read_image("in.tif").mask)
    assert (nodata_mask == (IMAGE // 64 == 2)[..., None]).all()
    assert tk.Moments().regions(IMAGE, "in.tif").index.tolist() == [1, 3]


@pytest.mark.parametrize("option", ["RPB", "RPCTXT"])
def test_map_preserves_rpcs_from_a_sidecar(run_map, option):
    one, north, east = ([float(i == index) for i in range(20)] for index in (0, 2, 1))
    rpcs = rasterio.rpc.RPC(0, 1, 45, 0.1, one, north, 35, 35, 9, 0.1, one, east, 45, 45)
    save_geotiff(IMAGE[None], rpcs=rpcs, PROFILE="BASELINE", **{option: "YES"})
    Path("in.tif.aux.xml").unlink(missing_ok=True)
    assert run_map("in.tif -w 5 -o out.tif")[0] == 0
    with rasterio.open("out.tif") as out:
        assert (out.rpcs.line_off, out.rpcs.samp_off) == (33, 43)


def test_map_preserves_a_tab_file_and_is_compressed(run_map):
    tifffile.imwrite("in.tif", IMAGE)
    points = "(100,500) (0,0)", "(280,500) (90,0)", "(280,360) (90,70)"
    lines = ["!table", "Definition Table", 'Type "RASTER"', *(f'{p} Label "p"' for p in points)]
    Path("in.tab").write_text("\n".join(lines) + "\n")
    assert run_map("in.tif -w 5 --padding same -o out.tif")[0] == 0
    with rasterio.open("out.tif") as out:
        assert (out.xy(0, 0), out.compression.name) == (pytest.approx((101, 499)), "deflate")


def test_map_preserves_gcps_without_a_crs(run_map):
    points = [rasterio.control.GroundControlPoint(9, column, 1, 2) for column in (9, 20, 30)]
    save_geotiff(IMAGE[None], gcps=points, crs=rasterio.CRS())
    assert run_map("in.tif -w 5 -o out.tif")[0] == 0
    with rasterio.open("out.tif") as out:
        assert [point.col for point in out.gcps[0]] == [7, 18, 28]


def test_map_is_not_flattened_by_a_hot_pixel(run_map):
    image = IMAGE * np.uint16(16)
    expected = tk.GLCM().fit([image]).map(image, 7)
    image[-1, -1] = 65535
    tifffile.imwrite("in.tif", image)
    assert "clipped in in.tif" in run_map("in.tif -w 7 -o out.tif")[1][-1]
    assert_close(tifffile.imread("out.tif")[:-1], expected[:-1])
