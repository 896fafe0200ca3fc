"""`LPQ` against the paper's formulas, and its invariances."""

import numpy as np
import pytest
import skimage.data
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

import texturekit as tk
from tests.reference import lpq as reference

IMAGE = skimage.data.brick()[:45, :58]
MASK = np.hypot(*np.ogrid[-22:23, -29:29]) < 21


def assert_codes_equal(actual, expected):
    np.testing.assert_array_equal(actual.astype(int).filled(-1), expected.astype(int).filled(-1))


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.integers(0, 2**32),
    st.sampled_from([3, 5, 7, 11]),
    st.sampled_from([None, 0.5, 0.9]),
    st.sampled_from([2, 3, 256]),
    st.booleans(),
)
def test_codes_match_reference(seed, window, correlation, levels, is_masked):
    rng = np.random.default_rng(seed)
    image = rng.integers(0, levels, rng.integers(window + 1, 30, 2), np.uint8)
    mask = rng.random(image.shape) > 0.01 * is_masked
    lpq = tk.LPQ(window, decorrelate=correlation is not None, correlation=correlation or 0.9)
    expected = reference.compute_codes(image, window, correlation, mask)
    assert_codes_equal(lpq.codes(image, mask)[0], expected)


@pytest.mark.parametrize("window", [3, 7])
def test_reference_basis_diagonalizes_covariance(window):
    matrix, distances = reference.build_fourier_matrix(window)
    covariance = matrix @ 0.9**distances @ matrix.T
    vectors = reference.compute_eigenvectors(covariance)
    rotated = vectors @ covariance @ vectors.T
    np.testing.assert_allclose(vectors @ vectors.T, np.eye(8), atol=1e-12)
    np.testing.assert_allclose(rotated, np.diag(np.diag(rotated)), atol=1e-9)


@pytest.mark.parametrize("decorrelate", [False, True])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_exact_zeros_are_ties(decorrelate, dtype):
    y, x = np.indices((24, 24))
    image = np.hstack([0 * x + 77, 3 * x + 100, 5 * y, x + y + 9, x % 2 * 200, (x + y) % 7 * 30])
    pixels = image.astype(dtype) if dtype is np.uint8 else (image / 255).astype(dtype)
    expected = reference.compute_codes(image, 7, 0.9 if decorrelate else None)
    assert_codes_equal(tk.LPQ(decorrelate=decorrelate).codes(pixels)[0], expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_noise_gives_flat_code(dtype):
    level = dtype(0.3)
    noise = np.random.default_rng(0).integers(-1, 2, (40, 40)).astype(dtype) * np.spacing(level)
    assert tk.LPQ()(level + noise)[255] == 1


@pytest.mark.parametrize(
    ("dtype", "offset"),
    [("i2", -900), ("i4", 2**30), ("i8", 2**51), ("i8", -(2**62)), ("u8", 2**63)],
)
def test_added_constant_changes_no_count(dtype, offset):
    shifted = IMAGE.astype(dtype) + np.array(offset, dtype)
    np.testing.assert_array_equal(tk.LPQ()(shifted), tk.LPQ()(IMAGE))


def test_outlier_changes_only_its_own_windows():
    image = IMAGE.astype(np.float32)
    image[0, 0] = -3e38
    assert_codes_equal(tk.LPQ().codes(image)[:, 4:], tk.LPQ().codes(IMAGE)[:, 4:])


def test_features_count_codes_of_each_window():
    lpq = tk.LPQ((9, 3), normalize=False)
    codes = lpq.codes(IMAGE, MASK)
    assert (codes.dtype, lpq.plane_names()) == (np.uint8, ["w9", "w3"])
    counts = [np.bincount(plane.compressed(), minlength=256) for plane in codes]
    np.testing.assert_array_equal(lpq(IMAGE, MASK), np.concatenate(counts))
    tk.testing.check_descriptor(lpq)


def test_tiles_and_threads_change_no_code():
    image, box = skimage.data.camera().repeat(2, axis=1), np.s_[110:150, 240:280]
    codes = tk.LPQ(n_jobs=2).codes(image)[0][box]
    assert_codes_equal(codes[3:-3, 3:-3], reference.compute_codes(image[box], 7, 0.9)[3:-3, 3:-3])


@pytest.mark.parametrize("mask", [None, MASK], ids=["unmasked", "masked"])
@pytest.mark.filterwarnings("ignore::texturekit.TextureWarning")
def test_image_boundary_map_counts_codes(mask):
    lpq = tk.LPQ((5, 9), normalize=False)
    codes, cells = lpq.codes(IMAGE, mask), lpq.map(IMAGE, 12, 5, mask, boundary="image")
    for i, j in np.ndindex(cells.shape[:2]):
        planes = codes[:, 5 * i : 5 * i + 12, 5 * j : 5 * j + 12]
        counts = np.concatenate([np.bincount(each.compressed(), minlength=256) for each in planes])
        np.testing.assert_array_equal(cells[i, j], counts if planes[1].count() else np.nan)


def test_blur_moves_features_less_than_another_texture():
    images = [getattr(skimage.data, name)()[:128, :128] for name in ("brick", "grass", "gravel")]
    blurred = [gaussian_filter(image, 1) for image in images]
    assert tk.make_classifier(tk.LPQ()).fit(images, range(3)).predict(blurred).tolist() == [0, 1, 2]


@pytest.mark.parametrize("window", [4, 1, 53, (7, 7), (), 7.0])
def test_invalid_window_is_rejected(window):
    with pytest.raises(ValueError, match="window"):
        tk.LPQ(window)(IMAGE)
