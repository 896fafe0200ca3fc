import numpy as np
import pytest
import skimage.data
import skimage.filters
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import texturekit as tk
from tests.reference import sfta as reference
from tests.support import (
    images,
    load_golden,
    load_golden_image,
    masked_images,
    parametrize_golden_cases,
)

variants = st.sampled_from(["code", "paper"])
SYNTHETIC = {
    "16x16 uint8, all 77": np.full((16, 16), 77),
    "16x16 uint8, columns 0-7 = 50, columns 8-15 = 200": np.tile(np.repeat([50, 200], 8), (16, 1)),
    "arange(256).reshape(16,16), uint8": np.arange(256).reshape(16, 16),
}


def assert_matches_golden(image, count, expected):
    sfta = tk.SFTA(n_thresholds=count)
    assert_allclose(sfta.thresholds(image) * 256 / 255, expected["levels"], rtol=0, atol=1e-8)
    features = [0 if value is None else value for value in expected["features"]]
    assert_allclose(sfta(image), features, rtol=0, atol=1e-8)


@parametrize_golden_cases("sfta")
def test_sfta_matches_original_code(case):
    for count, expected in case["nt"].items():
        assert_matches_golden(load_golden_image(case), int(count), expected)


@pytest.mark.parametrize("case", load_golden("sfta")["synthetic"], ids=["flat", "halves", "ramp"])
def test_sfta_matches_original_code_on_tied_scores(case):
    assert_matches_golden(SYNTHETIC[case["construction"]].astype(np.uint8), case["nt"], case)


@given(images(largest=80), st.integers(1, 10), variants)
def test_sfta_matches_reference(image, count, variant):
    features = tk.SFTA(count, variant)(image)
    assert_allclose(features, reference.compute_features(image, count, variant), atol=1e-10)


@given(masked_images(smallest=3, largest=80), st.integers(1, 10), variants)
def test_sfta_matches_reference_with_mask(pair, count, variant):
    image, mask = pair
    features = tk.SFTA(count, variant)(image, mask)
    assert_allclose(features, reference.compute_features(image, count, variant, mask), atol=1e-10)


@pytest.mark.parametrize(
    "shape", [(1, 2), (2, 1), (1, 300), (300, 1), (2, 2), (32, 32), (33, 2), (64, 65), (129, 277)]
)
def test_sfta_matches_reference_at_edge_case_shapes(shape):
    image = skimage.data.gravel()[: shape[0], : shape[1]]
    assert_allclose(tk.SFTA()(image), reference.compute_features(image), atol=1e-10)


def test_sfta_matches_reference_at_max_thresholds():
    image = skimage.data.grass()[:20, :30]
    assert_allclose(tk.SFTA(255)(image), reference.compute_features(image, 255), atol=1e-10)


def test_sfta_grey_sum_does_not_overflow_on_dense_white_border():
    image = np.full((99, 300), 255, np.uint8)
    image[1::3, 1::3] = 0
    assert_array_equal(tk.SFTA(1)(image)[1:3], [255, image.size * 8 / 9])


@pytest.mark.parametrize("repeats", [1, 7, 100_001])
def test_thresholds_preserve_ties_in_large_image(repeats):
    row = np.array([[10, 10, 10, 60, 110, 110, 110]], np.uint8)
    expected = [float(threshold) for threshold in reference.compute_thresholds(row[0], 4)]
    assert_allclose(tk.SFTA().thresholds(row.repeat(repeats, axis=0)), expected)


def test_first_threshold_is_one_level_above_otsu():
    image = skimage.data.camera()
    last_dark_bin = skimage.filters.threshold_otsu(image) + 1
    assert_allclose(tk.SFTA(1).thresholds(image), 255 * (last_dark_bin + 1) / 256)


@given(masked_images(smallest=3), st.integers(1, 6), variants)
def test_layers_match_reference(pair, count, variant):
    image, mask = pair
    sfta = tk.SFTA(count, variant)
    layers = sfta.layers(image, mask)
    assert (layers.dtype, layers.shape) == (bool, (len(sfta.layer_names()), *image.shape))
    assert_array_equal(layers.mask, np.broadcast_to(~mask, layers.shape))
    assert_array_equal(layers.filled(False), reference.compute_layers(image, count, variant, mask))


def test_sfta_feature_names_match_layers():
    sfta, image = tk.SFTA(2, "paper"), skimage.data.brick()
    assert sfta.layer_names() == ["above1", "above2", "band1", "band2"]
    features = dict(zip(sfta.get_feature_names_out(), sfta(image), strict=True))
    for name, layer in zip(sfta.layer_names(), sfta.layers(image).data, strict=True):
        assert features[f"{name}_area"] == layer.sum()
        assert features[f"{name}_mean"] == pytest.approx(image[layer].mean())


@pytest.mark.parametrize("level", [0, 1, 2, 77, 255])
def test_sfta_returns_zeros_for_flat_image(level):
    assert not tk.SFTA()(np.full((40, 50), level, np.uint8)).any()


def test_sfta_finds_no_border_at_mask_edge():
    disc = np.hypot(*(np.indices((64, 64)) - 30)) < 20
    assert tk.SFTA()(disc * np.uint8(200)).any()
    assert not tk.SFTA()(disc * np.uint8(200), mask=disc).any()


def test_sfta_border_dimension_is_one_for_ramp():
    ramp = np.tile(np.linspace(0, 1, 256), (256, 1))
    dimensions, _, areas = tk.SFTA()(ramp).reshape(-1, 3)[:4].T
    assert_allclose(dimensions, 1)
    assert_array_equal(areas, 256)


@pytest.mark.parametrize("count", [0, 256, 2.5, True])
def test_sfta_rejects_invalid_n_thresholds(count):
    with pytest.raises(ValueError, match="n_thresholds must be an integer from 1 to 255"):
        tk.SFTA(count)(np.eye(3))
