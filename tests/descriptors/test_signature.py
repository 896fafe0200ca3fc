import numpy as np
import pytest
import skimage.data
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.ndimage import rotate

import texturekit as tk
from tests.reference import signature as reference
from tests.reference.fill import crop_and_fill
from tests.support import images, masked_images
from texturekit.evaluation.degradations import GaussianNoise

signature = tk.Signature()


def assert_equals_reference(image, mask=None):
    np.testing.assert_allclose(
        signature(image, mask), reference.compute_signature(image, mask), rtol=1e-12
    )


def get_modal_bins(image):
    """Return the name of the largest bin of each of the six histograms."""
    features, names = signature(image), signature.get_feature_names_out()
    starts = [0, 144, 288, 612, 936, 1152]
    histograms = np.split(features, starts[1:])
    return [
        names[start + histogram.argmax()]
        for start, histogram in zip(starts, histograms, strict=True)
    ]


@given(images(5, 60))
def test_signature_equals_the_reference(image):
    assert_equals_reference(image)


@given(masked_images(8, 50))
def test_masked_signature_equals_the_reference(masked):
    assume(crop_and_fill(*masked)[1][2:-2, 2:-2].any())
    assert_equals_reference(*masked)


@pytest.mark.parametrize("shape", [(301, 283), (9, 7400), (7400, 9)])
def test_signature_equals_the_reference_at_tile_borders(shape):
    image = np.resize(skimage.data.grass(), shape)
    assert_equals_reference(image)
    mask = np.ones(shape, bool)
    mask[3:6, 3:6] = mask[shape[0] // 2, shape[1] // 2 :][:20] = False
    assert_equals_reference(image, mask)


@given(images(5, 60), st.integers(0, 3), st.booleans())
def test_signature_is_invariant_to_rot90_and_flips(image, rotation_count, flip):
    rotated = np.rot90(image.T if flip else image, rotation_count)
    np.testing.assert_array_equal(signature(rotated), signature(image))


@given(images(5, 60))
def test_signature_is_invariant_to_gain_and_offset(image):
    wide = image.astype(np.int64)
    encodings = image / 255, 0.37 * image - 11, (wide * 13 + 900).astype(np.uint16), wide - 10**6
    for encoded in (*encodings, image * 1e-200, image * 1e200):
        np.testing.assert_array_equal(signature(encoded), signature(image))


@pytest.mark.parametrize("name", ["brick", "camera"])
def test_signature_is_stable_under_float32_rounding(name):
    image = getattr(skimage.data, name)()
    assert abs(signature(image / np.float32(255)) - signature(image)).sum() < 2e-3


def test_flat_image_has_one_code_despite_rounding_noise():
    flat = np.full((30, 30), 0.3)
    noisy = np.where(np.random.default_rng(0).random(flat.shape) < 0.5, flat, 0.1 + 0.2)
    assert np.count_nonzero(signature(flat)) == 6
    assert get_modal_bins(flat)[::2] == [
        "relief_s0_even_s1_even",
        "form_s0_weak_slope_s1_weak_slope",
        "shape_s1_slope_s2_slope_s3_slope",
    ]
    np.testing.assert_array_equal(signature(noisy), signature(flat))


@pytest.mark.parametrize(
    ("sign", "is_isotropic", "shape"),
    [(1, True, "pit"), (1, False, "valley"), (-1, True, "peak"), (-1, False, "ridge")],
)
def test_feature_names_match_the_local_shape(sign, is_isotropic, shape):
    y, x = np.mgrid[-2:3, -2:3]  # Only the centre pixel is counted.
    assert get_modal_bins(sign * (x**2 + is_isotropic * y**2))[2].split("_")[3] == shape


def test_features_sum_to_one():
    assert signature(skimage.data.gravel()).sum() == pytest.approx(1)


def test_mask_within_the_margin_is_described():
    border = ~np.pad(np.ones((16, 16), bool), 2)
    assert signature(skimage.data.brick()[:20, :20], border).sum() == pytest.approx(1)


DEGRADATIONS = {
    "rotated": lambda image: rotate(image, 33, reshape=False, mode="reflect"),
    "noisy": GaussianNoise(psnr=30),
    "illumination": lambda image: (image / 255) ** 0.7 * np.linspace(0.7, 1, image.shape[1]),
}


@pytest.mark.parametrize("degradation", DEGRADATIONS)
def test_signature_classifies_degraded_textures(degradation):
    textures = [getattr(skimage.data, name)() for name in ("brick", "grass", "gravel", "moon")]
    model = tk.make_classifier(signature).fit([each[:200, :200] for each in textures], range(4))
    queries = [DEGRADATIONS[degradation](each)[230:400, 230:400] for each in textures[:3]]
    assert model.predict(queries).tolist() == [0, 1, 2]


def test_signature_is_accurate_on_clean_and_noisy_outex_tc12(real_data):
    data = tk.datasets.load("outex-tc12", real_data("Outex_TC_00012.tar.gz"))
    results = tk.evaluate(data, ["signature", "mrelbp"], degradations="noise:psnr=30")
    accuracy = results.summary.set_index(["descriptor", "degradation"])["accuracy"]
    assert accuracy["signature", "clean"] >= 0.998
    assert accuracy["signature", "noise:psnr=30"] >= accuracy["mrelbp", "noise:psnr=30"]


def test_signature_is_the_default_of_evaluate():
    data = tk.datasets.load("sample")
    results = tk.evaluate(data)
    assert set(results.table["descriptor"]) == {"signature"}
    assert results.table["accuracy"].equals(tk.evaluate(data, signature).table["accuracy"])
