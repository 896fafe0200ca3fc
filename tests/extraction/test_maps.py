import dataclasses
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import skimage.data
import zarr
from hypothesis import given
from hypothesis import strategies as st

import texturekit as tk
from tests.support import masked_images
from texturekit._extraction import map_plan

IMAGE = skimage.data.gravel()[:70, :90]
ignore_empty_warning = pytest.mark.filterwarnings("ignore:nothing to measure")
size_pairs = st.tuples(st.integers(1, 12), st.integers(1, 12))


class Corners(tk.Descriptor):
    """Identifies a window by its first and last valid pixels and their count."""

    def feature_names(self):
        return ["first", "last", "count"]

    def describe(self, image):
        values = image.inside()
        return [values[0], values[-1], len(values)]


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(map_plan, "_MAX_TILE_PIXELS", 400)


def compute_window_starts(size, window, step, padding):
    if padding == "valid":
        return range(0, size - window + 1, step)
    centers = np.arange(0, size, step) + step // 2
    return np.clip(centers - window // 2, 0, size - window)


@ignore_empty_warning
@given(
    masked_images(12, 30),
    size_pairs,
    size_pairs,
    st.sampled_from(["valid", "same"]),
    st.integers(1, 999),
)
def test_map_cells_equal_window_calls_for_any_tiling(masked, window, step, padding, tile_pixels):
    image = np.ma.array(masked[0], mask=~masked[1])
    tops, lefts = map(compute_window_starts, image.shape, window, step, [padding] * 2, strict=False)
    expected = [[Corners()(image[y:, x:][: window[0], : window[1]]) for x in lefts] for y in tops]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(map_plan, "_MAX_TILE_PIXELS", tile_pixels)
        cells = Corners(n_jobs=2).map(masked[0], window, step, masked[1], padding=padding)
    np.testing.assert_array_equal(cells, expected)


def test_same_padding_keeps_image_shape_and_repeats_edge():
    unpadded = tk.GLCM().map(IMAGE, (7, 9))
    padded = tk.GLCM().map(IMAGE, (7, 9), padding="same")
    assert (unpadded.shape, unpadded.dtype) == ((64, 82, 13), np.float32)
    expected = np.pad(unpadded, ((3, 3), (4, 4), (0, 0)), "edge")
    np.testing.assert_allclose(padded, expected, 1e-5, 1e-6)


def test_map_preserves_order_of_channels_components_and_weights(small_tiles):
    image = skimage.data.astronaut()[100:140, 200:250]
    inner = tk.Concat([tk.Moments(), tk.LBP()], weights=[0.5, 2], channels=(2, 0))
    descriptor = tk.Concat([inner, tk.GLCM()], weights=[3, 1])
    cells = descriptor.map(image, 12, 9)
    for i, j in np.ndindex(cells.shape[:2]):
        window = image[9 * i :, 9 * j :][:12, :12]
        np.testing.assert_allclose(cells[i, j], descriptor(window), 1e-5, 1e-6)


def test_map_uses_one_value_range_for_all_tiles(small_tiles, tmp_path):
    uint16_image = np.lib.format.open_memmap(tmp_path / "deep.npy", "w+", np.uint16, IMAGE.shape)
    uint16_image[:] = IMAGE + 30 * np.arange(90)
    with pytest.raises(tk.UnknownRangeError, match=r"value_range.*fit"):
        tk.Moments().map(uint16_image, 7)
    explicit = tk.Moments(value_range=(int(uint16_image.min()), int(uint16_image.max())))
    cells = tk.Moments().fit([uint16_image]).map(uint16_image, 7)
    np.testing.assert_allclose(cells[60, 5], explicit(uint16_image[60:67, 5:12]), 1e-5, 1e-6)
    with pytest.raises(tk.UnknownRangeError):
        tk.Moments().map(uint16_image / 2000, 7)  # The first tiles lie within 0 to 1.


def test_map_warns_once_per_diagnostic(small_tiles):
    image = IMAGE.astype(float)
    image[:30, :40] = np.nan
    with pytest.warns(tk.TextureWarning) as caught:
        cells = tk.Moments(value_range=(50, 150), n_jobs=2).map(image, 5)
    clipped, empty = caught
    assert "clipped in the image" in str(clipped.message)
    assert "936 of the 5,676 windows" in str(empty.message)
    assert Path(empty.filename) == Path(__file__)
    assert np.isnan(cells).all(axis=2).sum() == np.isnan(cells).any(axis=2).sum() == 26 * 36


@pytest.mark.parametrize("mode", ["r+", "c"])
def test_map_reads_and_writes_memmaps(small_tiles, tmp_path, mode):
    np.save(tmp_path / "in.npy", IMAGE * 0)
    np.save(tmp_path / "out.npy", np.zeros((33, 43, 10), np.float32))
    image, out = (np.load(tmp_path / name, mode) for name in ("in.npy", "out.npy"))
    image[:] = IMAGE
    assert tk.LBP(n_jobs=2).map(image, 5, 2, out=out) is out
    np.testing.assert_array_equal(out, tk.LBP().map(IMAGE, 5, 2))


@pytest.mark.skipif(sys.platform != "linux", reason="counts resident pages")
def test_map_releases_memmap_pages(tmp_path):
    image, descriptor = np.tile(IMAGE, (30, 20)), tk.LBP()
    out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", np.float32, (*image.shape, 10))
    descriptor.map(image, 5, out=out, padding="same")
    (mapped,) = (m for m in psutil.Process().memory_maps() if m.path == str(tmp_path / "out.npy"))
    assert mapped.rss < out.nbytes / 10
    np.testing.assert_allclose(np.load(tmp_path / "out.npy")[-3, -3], descriptor(image[-5:, -5:]))


@ignore_empty_warning
@pytest.mark.parametrize("chunks", [(8, 8, 4), (25, 86, 10), (66, 86, 10)])
def test_map_reads_and_writes_zarr_by_tile(small_tiles, tmp_path, monkeypatch, chunks):
    mask = np.add(*np.indices(IMAGE.shape)) > 30
    stored = [
        zarr.create_array(tmp_path / name, data=values, chunks=(32, 32))
        for name, values in (("image", IMAGE), ("mask", mask))
    ]
    out = zarr.create_array(tmp_path / "out", shape=(66, 86, 10), chunks=chunks, dtype="f4")
    monkeypatch.delattr(zarr.Array, "__array__")
    tk.LBP(n_jobs=2).map(stored[0], 5, mask=stored[1], out=out)
    np.testing.assert_array_equal(out[:], tk.LBP().map(IMAGE, 5, mask=mask))


def test_map_accepts_float64_or_strided_out():
    for out in np.empty((66, 86, 10)), np.empty((10, 86, 66), np.float32).T:
        np.testing.assert_array_equal(tk.LBP().map(IMAGE, 5, out=out), tk.LBP().map(IMAGE, 5))


def test_map_rejects_output_larger_than_memory():
    huge = np.broadcast_to(np.uint8(0), (10**6, 10**6))
    with pytest.raises(MemoryError, match=r"51,999\.4 GB.*step.*out.*Dask"):
        tk.GLCM().map(huge, 7)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"window": 2}, "window is 2 x 2 pixels, but LBP needs at least 3 x 3"),
        ({"window": (71, 5)}, "window is 71 x 5 pixels, but the image is only 70 x 90"),
        ({"window": 5.5}, "window must be an integer"),
        ({"window": (5, 5, 5)}, "window must be an integer or a"),
        ({"step": 0}, "step must be"),
        ({"padding": "reflect"}, "padding must be one of valid, same"),
        ({"mask": IMAGE[1:]}, r"mask of the image has shape \(69, 90\)"),
        ({"image": np.dstack([IMAGE] * 5)}, "neither grey nor RGB"),
        ({"image": IMAGE[0]}, "an image is"),
        ({"out": np.empty((70, 90, 10), "f4")}, r"the map has \(66, 86, 10\)"),
        ({"out": np.empty((66, 86, 10), int)}, "float32"),
        ({"out": np.broadcast_to(np.float32(0), (66, 86, 10))}, "read-only"),
        ({"out": "map.npy"}, "out must be an array"),
    ],
)
def test_map_error_names_invalid_argument(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tk.LBP().map(**{"image": IMAGE, "window": 5} | arguments)


def test_map_rejects_out_overlapping_image():
    buffer = np.zeros((20, 20, 10), np.float32)
    with pytest.raises(ValueError, match="overlap"):
        tk.LBP().map(buffer[..., 0], 5, out=buffer, padding="same")


def test_check_descriptor_detects_map_that_ignores_mask():
    class MaskIgnoringMoments(tk.Moments):
        def describe_windows(self, image, window, step, out):
            super().describe_windows(dataclasses.replace(image, mask=None), window, step, out)

    with pytest.raises(AssertionError, match="map matches window calls"):
        tk.testing.check_descriptor(MaskIgnoringMoments())


def test_map_rejects_out_in_same_zarr_store(tmp_path):
    bands = zarr.create_array(tmp_path / "bands", data=np.ones((20, 20, 6), np.float32))
    for out in bands, zarr.open(tmp_path / "bands"):
        with pytest.raises(ValueError, match="must not overlap"):
            tk.Moments(channels=0).map(bands, 5, out=out, padding="same")


def test_fit_accepts_xarray_style_chunks():
    class XarrayLike:
        chunks, values = ((40, 30), (50, 40)), IMAGE.astype(np.uint16)
        dtype, shape, ndim, size = values.dtype, values.shape, 2, values.size

        def __getitem__(self, index):
            return self.values[index]

    assert tk.GLCM().fit([XarrayLike()]).value_range_ == (IMAGE.min(), IMAGE.max())
