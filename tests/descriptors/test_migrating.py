"""The equivalences that docs/migrating.md states, beyond those tested with each descriptor."""

import mahotas.features
import numpy as np
import pytest
import pywt
import skimage.data
import skimage.filters
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage.feature import graycomatrix, graycoprops, local_binary_pattern

import texturekit as tk

IMAGE = skimage.data.grass()[:96, :128]
# No sample equals its centre, so the libraries' tie rules have no effect.
TIE_FREE_IMAGE = np.random.default_rng(0).integers(0, 2**30, (40, 50))


@pytest.mark.parametrize(("points", "radius"), [(8, 1), (12, 2)])
def test_lbp_mappings_match_scikit_image_methods(points, radius):
    def compute_codes(method, mapping):
        actual = tk.LBP(points, radius, mapping).codes(TIE_FREE_IMAGE)[0]
        expected = local_binary_pattern(TIE_FREE_IMAGE, points, radius, method).astype(int)
        return actual.compressed(), expected[~actual.mask]

    assert_array_equal(*compute_codes("default", "plain"))
    assert_array_equal(*compute_codes("uniform", "riu2"))
    actual, expected = compute_codes("ror", "ri")
    assert_array_equal(*(np.unique(codes, return_inverse=True)[1] for codes in (actual, expected)))
    actual, expected = compute_codes("nri_uniform", "u2")
    assert len(set(zip(actual, expected, strict=True))) == len(set(actual)) == len(set(expected))
    assert np.any(actual != expected)


def test_lbp_ri_has_same_bin_count_as_mahotas():
    assert len(mahotas.features.lbp(TIE_FREE_IMAGE, 1, 8)) == tk.LBP(8, 1, "ri").n_features


@pytest.mark.parametrize("distance", [1, 2, 5])
@pytest.mark.parametrize("degrees", [0, 45, 90, 135])
def test_glcm_offsets_match_scikit_image_angles(distance, degrees):
    angle = np.radians(degrees)
    offset = round(distance * np.sin(angle)), round(distance * np.cos(angle))
    expected = graycomatrix(IMAGE, [distance], [angle], symmetric=True)
    assert_array_equal(tk.GLCM(offset, 256).matrix(IMAGE)[0], expected[..., 0, 0])


def test_glcm_matches_scikit_image_asymmetric_and_square_root_properties():
    def compute_feature(name):
        return tk.GLCM((0, 1), 256, name)(IMAGE)[0]

    asymmetric, symmetric = (
        graycomatrix(IMAGE, [1], [0], symmetric=flag) for flag in (False, True)
    )
    for name in ("contrast", "dissimilarity", "homogeneity"):
        assert_allclose(graycoprops(asymmetric, name), compute_feature(name))
    assert_allclose(
        graycoprops(symmetric, "energy"), np.sqrt(compute_feature("angular_second_moment"))
    )
    assert_allclose(graycoprops(symmetric, "std"), np.sqrt(compute_feature("variance")))


def test_glcm_matches_mahotas_at_distance_three():
    glcm = tk.GLCM([(0, 3), (3, 3), (3, 0), (3, -3)], 256, average=False)
    expected = mahotas.features.haralick(IMAGE, distance=3)
    assert_allclose(glcm(IMAGE).reshape(4, 13)[:, :5], expected[:, :5])
    for direction, matrix in enumerate(glcm.matrix(IMAGE)):
        expected = mahotas.features.texture.cooccurence(IMAGE, direction, distance=3)
        assert_array_equal(matrix[: len(expected), : len(expected)], expected)


def test_glcm_preserves_quantized_levels_with_value_range():
    levels = IMAGE // 16
    glcm = tk.GLCM(levels=16, value_range=(0, 15))
    assert_array_equal(glcm.matrix(levels), tk.GLCM(levels=16).matrix(IMAGE))


@pytest.mark.parametrize("degrees", [0, 30, 90, 120])
@pytest.mark.parametrize("frequency", [0.1, 0.25])
def test_gabor_matches_scikit_image_with_negated_angle(frequency, degrees):
    magnitude = np.hypot(
        *skimage.filters.gabor(IMAGE.astype(float), frequency, -np.radians(degrees))
    )
    actual = tk.Gabor(frequency, [degrees])(IMAGE)
    assert_allclose(actual, [magnitude.mean(), magnitude.std()], rtol=0.01)


def test_dwt_matches_pywavelets_subbands():
    approximation, details = pywt.dwt2(IMAGE, "db4", mode="symmetric")
    expected = [(band.mean(), band.std()) for band in (approximation, *details)]
    assert_allclose(tk.DWT("db4", level=1)(IMAGE), np.ravel(expected), atol=1e-9)


@pytest.mark.parametrize(
    ("spec", "name", "plane"),
    [
        ("laws:normalize=raw", "L5E5_absm", IMAGE),
        (
            "mrlm:normalize=raw,window_unit=coefficients",
            "LH1_L5E5_absm",
            pywt.dwt2(IMAGE, "db1")[1][0],
        ),
    ],
    ids=["laws", "mrlm"],
)
def test_laws_energy_matches_scipy_convolution(spec, name, plane):
    mask = np.outer([1, 4, 6, 4, 1], [-1, -2, 0, 2, 1])
    energy = ndimage.uniform_filter(np.abs(ndimage.convolve(plane.astype(float), mask)), 15)
    descriptor = tk.make_descriptor(spec)
    features = dict(zip(descriptor.get_feature_names_out(), descriptor(IMAGE), strict=True))
    assert_allclose(features[name], energy.mean(), rtol=1e-5)
