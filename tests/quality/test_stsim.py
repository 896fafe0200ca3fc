import tracemalloc

import numpy as np
import pyrtools
import pytest
from skimage import data

import texturekit as tk
from tests.reference import quality as reference
from tests.reference.fill import crop_and_fill
from texturekit import quality
from texturekit.descriptors.stsim import STSIM, band_sums

TEXTURES = [each()[:90, :75] for each in (data.brick, data.grass, data.gravel, data.camera)]


def test_stsim_passes_check_descriptor():
    tk.testing.check_descriptor(STSIM())
    assert STSIM().n_features == 82


def test_reference_pyramid_matches_pyrtools():
    image = data.gravel()[:128, :128].astype(float)
    expected = pyrtools.pyramids.SteerablePyramidFreq(image, 3, 3, is_complex=True).pyr_coeffs
    keys = ["residual_highpass", *np.ndindex(3, 4), "residual_lowpass"]
    for band, key in zip(reference.compute_bands(image), keys, strict=True):
        # pyrtools decimates each band, and rescales it to preserve its sum.
        step = len(image) // len(expected[key])
        actual = band[::step, ::step] * step**2
        np.testing.assert_allclose(actual, expected[key], rtol=0, atol=1e-4 * np.abs(actual).max())


@pytest.mark.parametrize("image", [*TEXTURES, TEXTURES[0][:67, :64], TEXTURES[1][:64, :67]])
@pytest.mark.parametrize("is_masked", [False, True])
def test_stsim_features_match_reference(image, is_masked):
    mask = np.hypot(*(np.indices(image.shape) - 36)) < (33 if is_masked else 200)
    expected = np.concatenate(reference.compute_statistics(*crop_and_fill(image, mask))).real
    np.testing.assert_allclose(STSIM()(image, mask), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "shape",
    [
        *((80 - width, width) for width in range(32, 48)),
        (190, 177),
        (32, 1100),
        (509, 67),
        (64, 523),
    ],
)
def test_stsim_features_match_reference_for_every_width(shape):
    image = np.resize(data.gravel(), shape)
    expected = np.concatenate(reference.compute_statistics(image, np.ones(shape, bool))).real
    np.testing.assert_allclose(STSIM()(image), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("shape", [(67, 64), (64, 67)])
def test_stsim_score_matches_reference_with_either_axis_first(shape):
    a, b = (image[: shape[0], : shape[1]] for image in TEXTURES[:2])
    assert quality.stsim(a, b) == pytest.approx(reference.stsim(a, b, 2), rel=1e-5)


def test_stsim_keeps_precision_under_large_offset():
    image = TEXTURES[1][:61, :53]
    shifted = STSIM(value_range=(1e9, 1e9 + 255))(image + 1e9)
    np.testing.assert_allclose(shifted, STSIM()(image), rtol=1e-5, atol=1e-5)


def test_stsim_correlations_are_contrast_invariant():
    faint, original = STSIM()(TEXTURES[1] * 1e-30), STSIM()(TEXTURES[1])
    np.testing.assert_allclose(faint[28:], original[28:], atol=1e-5)


@pytest.mark.parametrize("variant", [1, 2])
def test_stsim_scores_match_reference(variant):
    expected = [[reference.stsim(a, b, variant) for b in TEXTURES] for a in TEXTURES]
    pair_scores = [[quality.stsim(a, b, variant=variant) for b in TEXTURES] for a in TEXTURES]
    np.testing.assert_allclose(pair_scores, expected, rtol=1e-5)
    np.testing.assert_allclose(quality.stsim_matrix(TEXTURES, variant=variant), pair_scores)
    submatrix = quality.stsim_matrix(TEXTURES[:1], TEXTURES[1:], variant=variant, n_jobs=2)
    np.testing.assert_allclose(submatrix[0], pair_scores[0][1:])


def test_stsim_matrix_builds_one_pyramid_per_image(monkeypatch):
    pyramid_calls, sum_bands = [], band_sums.sum_bands
    monkeypatch.setattr(
        band_sums, "sum_bands", lambda *arguments: pyramid_calls.append(1) or sum_bands(*arguments)
    )
    assert quality.stsim_matrix(TEXTURES).shape == (4, 4)
    assert len(pyramid_calls) == 4


def test_only_stsim_ranks_same_texture_above_flat_image():
    grass, other = data.grass()[:256, :256], data.grass()[256:, 256:]
    flat = np.full_like(grass, round(grass.mean()))
    for metric in (quality.ssim, quality.psnr):
        assert metric(grass, flat) > metric(grass, other)
    for variant in (1, 2):
        assert quality.stsim(grass, other, variant=variant) > 0.9
        assert quality.stsim(grass, flat, variant=variant) < 0.7


def test_stsim_ignores_rounding_noise():
    ripple = 0.3 + np.spacing(0.3) * np.random.default_rng(0).integers(0, 3, (40, 47))
    features = STSIM()(ripple)
    assert features[features != 0] == pytest.approx([76.5])
    names = STSIM().get_feature_names_out()
    for height, width in (50, 75), (131, 127):
        stripes = np.tile(data.grass()[0, :width], (height, 1))
        assert not STSIM()(stripes)[["_o2" in name for name in names]].any()


def test_stsim_is_nan_for_mask_without_adjacent_pixels():
    checkerboard = np.indices(TEXTURES[0].shape).sum(axis=0) % 2
    with pytest.warns(tk.TextureWarning, match="too few pixels"):
        assert np.isnan(quality.stsim(*TEXTURES[:2], mask=checkerboard))


def test_stsim_matrix_error_names_undersized_image():
    with pytest.raises(ValueError, match="image 1 is 8 x 40 pixels, but STSIM needs"):
        quality.stsim_matrix([np.eye(40), np.eye(8, 40)])


def test_stsim_uses_under_45_bytes_per_pixel():
    image = np.tile(data.grass(), (3, 2))
    STSIM()(TEXTURES[0])
    tracemalloc.start()
    try:
        STSIM()(image)
        assert tracemalloc.get_traced_memory()[1] < 45 * image.size
    finally:
        tracemalloc.stop()


def test_stsim_matrix_gives_nan_and_warns_for_undersized_mask():
    mask = np.zeros(TEXTURES[0].shape, bool)
    mask[:8, :8] = True
    with pytest.warns(tk.TextureWarning, match="image 0: too few valid pixels"):
        scores = quality.stsim_matrix([(TEXTURES[0], mask), TEXTURES[1]], TEXTURES[1:2])
    np.testing.assert_allclose(scores[:, 0], [np.nan, 1])
