"""GLCM on volumes, its binnings and aggregations, and its maps from sliding tables."""

import pickle
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import texturekit as tk
from benchmarks import ibsi
from tests.reference import glcm as reference
from texturekit._image.grey import GreyImage
from texturekit.descriptors.glcm import counting, windows
from texturekit.descriptors.glcm.ibsi import FEATURES_BY_TAG

pytestmark = pytest.mark.filterwarnings("ignore:.*nothing to measure:texturekit.TextureWarning")

ALL_FEATURES = tk.GLCM.FEATURES
AGGREGATIONS = [
    f"{scope}-{how}" for scope in ("2d", "2.5d", "3d") for how in ("averaged", "merged")
]
VOXELS = np.random.default_rng(0).integers(0, 256, (5, 6, 7), np.uint8)
aggregations = st.sampled_from(AGGREGATIONS)


@st.composite
def regions(draw, min_size=1):
    """Draw noisy, two-valued or flat voxels, and a full, porous or disconnected mask."""
    shape = draw(st.tuples(*[st.integers(min_size, 7)] * 3))
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    voxels = rng.choice(rng.integers(0, 256, draw(st.sampled_from([200, 200, 2, 1]))), shape)
    mask = rng.random(shape) < draw(st.sampled_from([1, 0.7, 0.1]))
    mask.flat[rng.integers(mask.size)] = True
    return voxels.astype(np.uint8), mask


def quantize_voxels(voxels, levels):
    return np.minimum(voxels.astype(int) * levels // 255, levels - 1)


def assert_matches_reference(actual, grey, levels, mask, aggregation):
    expected = reference.compute_aggregated_features(grey, levels, mask, aggregation) or {}
    assert_allclose(actual, [expected.get(name, np.nan) for name in ALL_FEATURES], 1e-9, 1e-7)


@pytest.mark.parametrize(
    ("aggregation", "suffix"),
    list(
        zip(
            AGGREGATIONS,
            ["2D_avg", "2D_comb", "2_5D_avg", "2_5D_comb", "3D_avg", "3D_comb"],
            strict=True,
        )
    ),
)
def test_glcm_matches_ibsi_on_digital_phantom(aggregation, suffix):
    table = pd.read_csv(ibsi.GOLDEN_DIRECTORY / "ibsi-values.csv", comment="#", index_col=[0, 1])
    expected = [table.value["digital_phantom", f"cm_{tag}_{suffix}"] for tag in FEATURES_BY_TAG]
    glcm = tk.GLCM(
        features=list(FEATURES_BY_TAG.values()),
        binning="fixed-width",
        bin_width=1,
        aggregation=aggregation,
    )
    assert [float(f"{value:.3g}") for value in glcm(*ibsi.load_digital_phantom())] == expected


@given(regions(), aggregations, st.sampled_from([2, 7, 32, 100]))
def test_glcm_matches_reference_on_volumes(region, aggregation, levels):
    voxels, mask = region
    glcm = tk.GLCM(levels=levels, features=ALL_FEATURES, aggregation=aggregation)
    grey = quantize_voxels(voxels, levels)
    assert_matches_reference(glcm(tk.Volume(voxels), mask), grey, levels, mask, aggregation)


@given(regions(), aggregations)
def test_glcm_fixed_width_bins_start_at_region_minimum(region, aggregation):
    voxels, mask = region
    glcm = tk.GLCM(features=ALL_FEATURES, binning="fixed-width", aggregation=aggregation)
    grey = np.where(mask, voxels - voxels[mask].min(), 0) // 25
    actual = glcm(tk.Volume(voxels.astype(np.int16) - 1000), mask)
    assert_matches_reference(actual, grey, int(grey.max()) + 1, mask, aggregation)


@pytest.mark.parametrize("shape", [(9, 1, 1), (1, 9, 1), (1, 1, 9), (4, 1, 5), (1, 4, 5)])
def test_glcm_skips_directions_without_pairs_in_thin_volume(shape):
    voxels, mask = np.resize(VOXELS, shape), np.ones(shape, bool)
    actual = tk.GLCM(features=ALL_FEATURES)(tk.Volume(voxels))
    assert_matches_reference(actual, quantize_voxels(voxels, 32), 32, mask, "3d-averaged")


def test_glcm_warns_and_returns_nan_for_one_voxel():
    with pytest.warns(tk.TextureWarning, match="nothing to measure"):
        assert np.isnan(tk.GLCM()(tk.Volume(VOXELS), np.indices(VOXELS.shape).sum(0) == 0)).all()


@given(
    regions(),
    st.lists(
        st.tuples(*[st.integers(-3, 3)] * 3).filter(lambda offset: offset[0]),
        min_size=1,
        max_size=3,
        unique_by=lambda offset: max(offset, tuple(-each for each in offset)),
    ),
)
def test_glcm_matrix_matches_reference_at_volume_offsets(region, offsets):
    voxels, mask = region
    grey = quantize_voxels(voxels, 8)
    expected = [reference.compute_matrix(grey, 8, offset, mask) for offset in offsets]
    assert_array_equal(tk.GLCM(offsets, 8).matrix(tk.Volume(voxels), mask), expected)


def test_glcm_matrix_has_13_directions_across_counting_blocks():
    voxels = np.resize(skimage.data.gravel(), (6, 23, 37))
    grey = quantize_voxels(voxels, 8)
    expected = [reference.compute_matrix(grey, 8, offset) for offset in tk.GLCM.VOLUME_OFFSETS]
    assert_array_equal(tk.GLCM(levels=8).matrix(tk.Volume(voxels)), expected)


def test_glcm_names_each_volume_offset():
    glcm, volume = tk.GLCM(tk.GLCM.VOLUME_OFFSETS, 32, "contrast", False), tk.Volume(VOXELS)
    assert glcm.get_feature_names_out()[[0, 4]].tolist() == [
        "contrast_dz0_dy0_dx1",
        "contrast_dz1_dy-1_dx-1",
    ]
    assert_allclose(glcm(volume).mean(), tk.GLCM(features="contrast")(volume))
    assert_array_equal(glcm(volume)[:4], tk.GLCM(features="contrast", average=False)(volume))


@pytest.mark.parametrize("binning", ["fixed-range", "min-max", "fixed-width", "equal-probability"])
@pytest.mark.parametrize("aggregation", ["2d-averaged", "3d-averaged", "3d-merged"])
def test_glcm_mixed_batch_matches_single_calls(binning, aggregation):
    glcm = tk.GLCM(features=ALL_FEATURES, binning=binning, bin_width=2, aggregation=aggregation)
    items = [tk.Volume(VOXELS), VOXELS[0], tk.Volume(VOXELS[:1]), tk.Volume(VOXELS // 9)] * 3
    rows = glcm.transform(items)
    assert_array_equal(rows, [glcm(item) for item in items])
    assert_array_equal(rows[1], rows[2])


@pytest.mark.parametrize("aggregation", ["3d-averaged", "3d-merged"])
def test_glcm_threads_and_64_bit_counts_match_serial_call(aggregation, monkeypatch):
    volume = tk.Volume(np.resize(skimage.data.gravel(), (90, 110, 120)))
    glcm = tk.GLCM(features=ALL_FEATURES, aggregation=aggregation)
    expected = glcm(volume)
    monkeypatch.setattr(counting, "_MAX_INT32_PAIRS", 0)
    assert_array_equal(glcm.set_params(n_jobs=2)(volume), expected)


def test_glcm_unpickled_without_new_parameters_gives_default_features():
    glcm = tk.GLCM()
    del glcm.binning, glcm.bin_width, glcm.aggregation
    restored = pickle.loads(pickle.dumps(glcm))
    assert restored.get_params() == tk.GLCM().get_params()
    assert_array_equal(restored(VOXELS[0]), tk.GLCM()(VOXELS[0]))


@given(regions(min_size=4), st.data())
def test_glcm_map_routes_match_single_calls(region, data):
    is_volume = data.draw(st.booleans())
    pixels, mask = region if is_volume else (each.reshape(-1, each.shape[2]) for each in region)
    window = data.draw(st.tuples(*[st.integers(1 if is_volume else 3, 4)] * pixels.ndim))
    step = data.draw(st.tuples(*[st.sampled_from([1, 1, 2, 5])] * pixels.ndim))
    aggregation = data.draw(aggregations)
    glcm = tk.GLCM(
        data.draw(st.sampled_from([tk.GLCM().offsets, [(2, -1), (0, 1)]])),
        data.draw(st.sampled_from([3, 32, 100])),
        ALL_FEATURES,
        average=aggregation.endswith("merged") or data.draw(st.booleans()),
        aggregation=aggregation,
    )
    strides = tuple(slice(None, None, size) for size in step)
    cells, masks = (sliding_window_view(each, window)[strides] for each in (pixels, mask))
    wrap, shape = tk.Volume if is_volume else np.asarray, cells.shape[: pixels.ndim]
    expected = glcm.transform([(wrap(cells[index]), masks[index]) for index in np.ndindex(shape)])
    for choose_route in (min, max):  # The first and the last name: "packing" and "tables".
        out = np.empty((*shape, glcm.n_features), np.float32)
        with mock.patch.object(windows, "choose_route", choose_route):
            glcm.describe_windows(GreyImage(pixels, mask), window, step, out)
        assert_allclose(out.reshape(expected.shape), expected, 2e-7, 1e-9)


@pytest.mark.parametrize("binning", ["fixed-range", "min-max"])
def test_glcm_volume_map_and_regions_match_single_calls(binning):
    glcm, volume = tk.GLCM(features=ALL_FEATURES, binning=binning), tk.Volume(VOXELS)
    labels = np.zeros(VOXELS.shape, int)
    labels[1:4, 2:5, 3:6] = 7
    expected = glcm(tk.Volume(VOXELS[1:4, 2:5, 3:6]))
    assert_array_equal(glcm.regions(volume, labels).loc[7], expected)
    assert_allclose(glcm.map(volume, 3)[1, 2, 3], expected, 2e-7, 1e-9)


def test_glcm_map_bins_each_window_by_its_own_extremes():
    image, glcm = skimage.data.grass()[:12, :14], tk.GLCM(binning="min-max")
    assert_allclose(glcm.map(image, 5, 2)[3, 2], glcm(image[6:11, 4:9]), 2e-7)
