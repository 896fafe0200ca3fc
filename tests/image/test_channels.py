"""Channel stacks, bands that are not colours, and channels-first arrays."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import rasterio
import skimage.data
import tifffile
import zarr
from PIL import Image

import texturekit as tk
from texturekit import cli

GREY = skimage.data.grass()[:32, :40]
STACK = np.stack([GREY // 2, GREY, ~GREY])
NAMES = ["actin", "dapi", "tubulin"]
MASK = np.indices(GREY.shape).sum(axis=0) > 9


@pytest.fixture(autouse=True)
def _working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_stack(path, kind="ome", names=NAMES):
    metadata = {"Channel": {"Name": names}} if kind == "ome" else {"Labels": names}
    tifffile.imwrite(
        path, STACK, photometric="minisblack", metadata={"axes": "CYX", **metadata}, **{kind: True}
    )


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("kind", ["ome", "imagej"])
def test_channel_stack_gives_its_channel_names_to_every_table(kind):
    save_stack("a.tif", kind)
    descriptor = tk.Moments(channels=1)
    np.testing.assert_array_equal(descriptor("a.tif"), tk.Moments()(GREY))
    assert descriptor.regions("a.tif", MASK).columns[0] == "dapi_mean"
    assert tk.Concat([descriptor]).fit(["a.tif"]).get_feature_names_out()[0] == "moments__dapi_mean"
    assert descriptor.fit(["a.tif"]).get_feature_names_out()[0] == "dapi_mean"
    assert cli.run(["extract", "a.tif", "-d", "moments:channels=1", "-o", "a.csv"]) == 0
    assert pd.read_csv("a.csv")["dapi_mean"].tolist() == pytest.approx([GREY.mean()])
    assert cli.run(["map", "a.tif", "-d", "moments:channels=2", "-w", "9", "-o", "map.tif"]) == 0
    with rasterio.open("map.tif") as written:
        assert written.descriptions[0] == "tubulin_mean"
    with pytest.raises(ValueError, match=r"not colours \(0 is actin, 1 is dapi.*channels="):
        tk.Moments()("a.tif")


def test_extract_uses_indices_if_files_disagree_on_channel_names():
    save_stack("a.tif")
    save_stack("b.tif", names=NAMES[::-1])
    assert cli.run(["extract", "a.tif", "b.tif", "-d", "moments:channels=0", "-o", "a.csv"]) == 0
    assert pd.read_csv("a.csv").columns[1] == "ch0_mean"


def test_stack_of_slices_is_still_rejected():
    tifffile.imwrite("a.tif", STACK, imagej=True, metadata={"axes": "ZYX"})
    with pytest.raises(tk.ImageReadError, match="stack of 3 images"):
        tk.read_image("a.tif")


@pytest.mark.parametrize("band_count", [2, 3, 4])
@pytest.mark.parametrize("tags", [[], [(33550, "d", 3, (1, 1, 0))]])
def test_bands_that_are_not_colours_are_never_mixed(band_count, tags):
    options = {"photometric": "minisblack", "extrasamples": [0] * (band_count - 1)}
    tifffile.imwrite("a.tif", np.dstack([GREY] * band_count), extratags=tags, **options)
    lbp = tk.LBP()
    for run in (lbp, lambda path: lbp.map(path, 9), lambda path: lbp.regions(path, MASK)):
        with pytest.raises(ValueError, match=rf"a\.tif has {band_count} channels .* channels="):
            run("a.tif")


def test_grey_file_has_three_equal_colours():
    Image.fromarray(GREY).save("grey.png")
    Image.fromarray(GREY).convert("RGB").save("colour.png")
    rows = tk.LBP(channels=(0, 1, 2)).transform(["grey.png", "colour.png"])
    np.testing.assert_array_equal(rows, np.tile(tk.LBP()(GREY), (2, 3)))
    with pytest.raises(ValueError, match=r"channel 3, but grey\.png has 1"):
        tk.LBP(channels=3)("grey.png")


@pytest.mark.parametrize("channels", [None, (2, 0)])
@pytest.mark.parametrize("is_concat", [False, True])
def test_channel_axis_gives_the_channels_last_result_by_every_route(channels, is_concat):
    last, image = tk.Moments(channels=channels), np.moveaxis(STACK, 0, -1)
    first = tk.Moments(channels=channels, channel_axis=0)
    first = tk.Concat([first]) if is_concat else first
    np.save("a.npy", STACK)
    Image.fromarray(image).save("a.png")
    store = zarr.create_array("a.zarr", data=STACK, chunks=(1, 16, 16))
    for source in (STACK, "a.npy", "a.png", "a.zarr", store, da.from_array(STACK, 16)):
        np.testing.assert_array_equal(first(source, MASK), last(image, MASK))
        np.testing.assert_array_equal(first.transform([(source, MASK)])[0], last(image, MASK))
        np.testing.assert_array_equal(first.regions(source, MASK), last.regions(image, MASK))
        np.testing.assert_array_equal(first.map(source, 9, 4), last.map(image, 9, 4))
    for batch in (STACK[None], da.from_array(STACK[None])):
        np.testing.assert_array_equal(first.transform(batch)[0], last(image))
    deep = STACK.astype(np.uint16)
    assert first.fit([deep]).value_range_ == last.fit([np.moveaxis(deep, 0, -1)]).value_range_
    with pytest.raises(ValueError, match=r"pass \[image\]"):
        first.transform(STACK)


@pytest.mark.parametrize("channels", [None, 0])
def test_channels_first_array_without_channel_axis_is_an_error(channels):
    moments = tk.Moments(channels=channels)
    for run in (moments, lambda image: moments.transform(image[None]), lambda i: moments.map(i, 2)):
        with pytest.raises(ValueError, match="channel_axis=0"):
            run(STACK)
