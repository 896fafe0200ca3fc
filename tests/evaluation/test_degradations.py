import numpy as np
import pytest
import skimage.data
from skimage.filters import gaussian
from skimage.metrics import peak_signal_noise_ratio

import texturekit as tk
from texturekit.evaluation import GaussianBlur, GaussianNoise, SaltAndPepper
from texturekit.evaluation.degradation_specs import make_degradations

BRICK = skimage.data.brick()
for_each_degradation = pytest.mark.parametrize(
    "degradation", [GaussianNoise(sigma=9), SaltAndPepper(), GaussianBlur(sigma=2)], ids=str
)


@pytest.mark.parametrize("psnr", [40, 25])
@pytest.mark.parametrize(
    ("image", "value_range"),
    [(BRICK, None), (BRICK / np.float32(255), None), (BRICK * np.int16(16) - 2048, (-2048, 2047))],
)
def test_gaussian_noise_has_requested_psnr(image, value_range, psnr):
    noisy = GaussianNoise(psnr=psnr)(image, value_range=value_range)
    peak = 4095 if value_range else None
    assert noisy.dtype == image.dtype
    assert peak_signal_noise_ratio(image, noisy, data_range=peak) == pytest.approx(psnr, abs=0.1)


def test_gaussian_noise_uses_8_bit_sigma_and_saturates():
    noise = GaussianNoise(sigma=10)
    assert noise(np.full((300, 300), 0.5)).std() == pytest.approx(10 / 255, rel=0.01)
    assert noise(np.full((99, 99), 255, np.uint8)).min() > 200


def test_salt_and_pepper_changes_all_channels_of_a_pixel():
    noisy = SaltAndPepper(amount=0.2)(np.full((300, 300, 3), 9, np.uint8))
    assert (noisy == noisy[..., :1]).all()
    assert [np.mean(noisy == level) for level in (0, 255)] == pytest.approx([0.1, 0.1], abs=0.005)


def test_gaussian_blur_filters_channels_separately_without_range():
    image = skimage.data.astronaut()[:64, :64] * 100.0
    expected = gaussian(image, 1.5, mode="reflect", channel_axis=-1)
    np.testing.assert_allclose(GaussianBlur(sigma=1.5)(image), expected)


@for_each_degradation
def test_degradation_ignores_masked_pixels(degradation):
    image, mask = BRICK[:40, :40], np.tri(40, dtype=bool)
    results = [degradation((np.where(mask, image, np.uint8(fill)), mask)) for fill in (0, 255)]
    assert np.array_equal(results[0].mask, ~mask)
    assert np.array_equal(results[0][mask], results[1][mask])
    assert np.array_equal(np.isnan(degradation(np.where(mask, image / 255, np.nan))), ~mask)


@for_each_degradation
def test_degradation_is_seeded_and_leaves_input_unchanged(degradation):
    image = BRICK[:40, :40] / 255
    first, repeated, other = (degradation(image, random_state=seed) for seed in (1, 1, 2))
    assert np.array_equal(image, BRICK[:40, :40] / 255)
    assert np.array_equal(first, repeated)
    assert np.array_equal(first, other) == isinstance(degradation, GaussianBlur)


def test_gaussian_noise_rejects_unknown_range():
    with pytest.raises(tk.UnknownRangeError, match="value_range"):
        GaussianNoise(psnr=30)(BRICK.astype(np.uint16))


def test_make_degradations_expands_level_lists():
    degradations = make_degradations(["noise:psnr=40,30", GaussianNoise(psnr=30), "blur"])
    assert list(map(str, degradations)) == ["noise:psnr=40", "noise:psnr=30", "blur:sigma=1"]


@pytest.mark.parametrize(
    "spec", ["fog", "noise:db=3", "noise:psnr=3,sigma=3", "noise:sigma=-1", "salt-pepper:amount=5"]
)
def test_make_degradations_rejects_invalid_settings(spec):
    with pytest.raises(ValueError, match=r"must be|either"):
        make_degradations(spec)
