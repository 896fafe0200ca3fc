import numpy as np
import pytest
import skimage.data
import skimage.filters
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.ndimage import rotate

import texturekit as tk
from tests.reference import gabor as reference
from tests.reference.fill import crop_and_fill
from tests.support import masked_images


def assert_equals_reference(image, mask, frequencies, angles, bandwidth=1.0):
    expected = reference.compute_gabor(
        image, mask, frequencies=frequencies, angles=angles, bandwidth=bandwidth
    )
    actual = tk.Gabor(frequencies, angles, bandwidth=bandwidth)(image, mask)
    np.testing.assert_allclose(actual, expected.ravel(), rtol=1e-5, atol=1e-4)


@given(
    masked_images(12),
    st.booleans(),
    st.lists(st.sampled_from([0.1, 0.17, 0.25, 0.5]), min_size=1, unique=True),
    st.lists(st.sampled_from([0, 30, 90, 150, 45, -45, 101.5, 200]), min_size=1, unique=True),
    st.sampled_from([0.5, 1, 3]),
)
def test_gabor_equals_the_reference(pair, is_masked, frequencies, angles, bandwidth):
    image, mask = pair[0], pair[1] if is_masked else None
    assume(min(crop_and_fill(image, mask)[0].shape) >= 10)
    assert_equals_reference(image, mask, frequencies, angles, bandwidth)


def test_gabor_equals_the_reference_at_tile_borders():
    image = np.tile(skimage.data.camera(), (2, 1))[:531, :150]
    assert_equals_reference(image, None, (0.05, 0.3), (0, 60, 90, 120))


def test_orientation_count_gives_evenly_spaced_angles():
    image = skimage.data.brick()[:64, :64]
    np.testing.assert_array_equal(
        tk.Gabor(orientations=4)(image), tk.Gabor(orientations=[0, 45, 90, 135])(image)
    )


def test_angles_are_counter_clockwise_stripe_normals():
    rows, columns = np.indices((128, 128))
    grating = 0.5 + 0.4 * np.cos(0.4 * np.pi * (columns * np.cos(np.pi / 6) - rows / 2))
    gabor = tk.Gabor()
    features = gabor(grating)
    assert gabor.get_feature_names_out()[features.argmax()] == "f0.2_30deg_mean"
    assert features.max() == pytest.approx(0.4 * 255 / 2, rel=0.05)


def test_gabor_does_not_overflow_on_uint8():
    image = skimage.data.brick()[:96, :96]
    real, imaginary = skimage.filters.gabor(image - image.mean(), 0.2, theta=0)
    magnitudes = np.hypot(real, imaginary)
    np.testing.assert_allclose(tk.Gabor(0.2, 1)(image), [magnitudes.mean(), magnitudes.std()], 0.01)


def test_gabor_is_invariant_to_offset():
    image = skimage.data.grass()[:64, :64] // 2
    gabor = tk.Gabor(bandwidth=3)  # The widest pass band has the largest DC gain.
    np.testing.assert_array_equal(gabor(image + 100), gabor(image))


def test_rotation_invariant_returns_orientation_harmonics():
    image, settings = skimage.data.brick()[:48, :48], {"frequencies": (0.1, 0.3)}
    per_angle = reference.compute_gabor(image, angles=range(0, 180, 36), **settings)
    dft_matrix = np.exp(2j * np.pi * np.outer(range(3), range(5)) / 5)
    gabor = tk.Gabor(orientations=5, rotation_invariant=True, **settings)
    np.testing.assert_allclose(gabor(image), abs(dft_matrix @ per_angle).ravel() / 5, atol=1e-5)
    tk.testing.check_descriptor(gabor)


def test_rotation_invariant_features_are_stable_under_rotation():
    disc = np.hypot(*np.indices((256, 256)) - 127.5) < 120
    image = skimage.data.brick()[:256, :256]
    rotated = rotate(image, 40, reshape=False, mode="reflect")

    def compute_relative_change(gabor):
        original = gabor(image, disc)
        return np.linalg.norm(gabor(rotated, disc) - original) / np.linalg.norm(original)

    invariant = tk.Gabor(rotation_invariant=True)
    np.testing.assert_allclose(invariant(np.rot90(image)), invariant(image), atol=1e-5)
    assert compute_relative_change(invariant) < 0.1 < 0.5 < compute_relative_change(tk.Gabor())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"frequencies": 8}, "frequencies must be a number from 0.004 to 0.5"),
        ({"frequencies": (0.1, 0.1)}, "frequencies must not repeat"),
        ({"frequencies": ()}, "frequencies must not be empty"),
        ({"orientations": 0}, "orientations must be an integer"),
        ({"orientations": (10, 190)}, "orientations must not repeat"),
        ({"orientations": np.arange(4) * np.pi / 4}, "look like radians"),
        (
            {"orientations": (0, 90), "rotation_invariant": True},
            "orientations to be an integer count",
        ),
        ({"bandwidth": 0}, "bandwidth"),
    ],
)
def test_gabor_rejects_invalid_parameters(settings, message):
    with pytest.raises(ValueError, match=message):
        tk.Gabor(**settings).validate()


def test_float16_bandwidth_does_not_reduce_filter_precision():
    image = skimage.data.grass()[:24, :24]
    from_float16 = tk.Gabor(0.23, [0, 30], bandwidth=np.float16(1.5))
    np.testing.assert_array_equal(
        from_float16(image), tk.Gabor(0.23, [30, 0], bandwidth=1.5)(image)[[2, 3, 0, 1]]
    )
