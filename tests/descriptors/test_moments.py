import numpy as np
import pytest
import scipy.stats
import skimage.data
import skimage.measure
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import texturekit as tk
from tests.reference.moments import compute_moments
from tests.support import images, load_golden_image, masked_images, parametrize_golden_cases


@parametrize_golden_cases("moments")
def test_moments_match_original_code(case):
    assert_allclose(tk.Moments()(load_golden_image(case)), case["features"], rtol=1e-9)


@given(images(largest=90))
def test_moments_match_reference(image):
    assert_allclose(tk.Moments()(image), compute_moments(image), atol=1e-11)


@given(masked_images(smallest=3, largest=90))
def test_moments_match_reference_with_mask(pair):
    assert_allclose(tk.Moments()(*pair), compute_moments(*pair), atol=1e-11)


@given(st.sampled_from([2, 7, 255, 257, 4096, 65536]), st.integers(0, 99))
def test_moments_are_in_units_of_levels(levels, seed):
    image = np.random.default_rng(seed).integers(0, levels, (50, 61))
    features = tk.Moments(levels=levels, value_range=(0, levels - 1))(image)
    assert_allclose(features, compute_moments(image, levels=levels), atol=1e-10)


def test_moments_match_scipy_and_scikit_image():
    image = skimage.data.camera()
    mean, std, _, third, _, entropy = tk.Moments()(image)
    assert_allclose([mean, std], [image.mean(), image.std()])
    assert_allclose(third * 255**2 / std**3, scipy.stats.skew(image.ravel().astype(float)))
    assert_allclose(entropy, skimage.measure.shannon_entropy(image))


@pytest.mark.parametrize("size", [1, 9, 300])
def test_moments_return_documented_values_for_flat_image(size):
    assert_array_equal(tk.Moments()(np.full((size, size), 77, np.uint8)), [77, 0, 0, 0, 1, 0])


def test_moments_of_ramp_match_uniform_distribution():
    ramp = np.tile(np.linspace(0, 1, 256), (40, 1))
    mean, _, _, third, uniformity, entropy = tk.Moments()(ramp)
    assert (mean, third, uniformity) == (127.5, 0, 1 / 256)
    assert entropy == pytest.approx(8, abs=1e-12)


def test_moments_avoid_cancellation_at_high_levels():
    image = np.full((700, 700), 65535, np.uint16)
    image[3, 4] -= 1
    features = tk.Moments(levels=65536, value_range=(0, 65535))(image)
    assert_allclose(features[1], np.sqrt(image.size - 1) / image.size, rtol=1e-12)


@pytest.mark.parametrize("levels", [1, 65537, 8.0, None])
def test_moments_reject_invalid_levels(levels):
    with pytest.raises(ValueError, match="levels must be an integer from 2 to 65536"):
        tk.Moments(levels=levels)(np.eye(3))
