import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from skimage import data, measure, metrics

import texturekit as tk
from tests.reference import quality as reference
from tests.support import images, masked_images
from texturekit import quality

FULL_REFERENCE_METRICS = [
    quality.mse,
    quality.psnr,
    quality.correlation,
    quality.ssim,
    quality.stsim,
]
BRICK = data.brick()[:64, :80]


def add_noise(image):
    noise = np.random.default_rng(0).integers(-30, 31, image.shape)
    return np.clip(image + noise, 0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("name", "tolerance"), [("psnr", 0.01), ("ssim", 0.001), ("entropy", 0.001)]
)
def test_score_matches_original_implementations(iqa_data, official_scores, name, tolerance):
    references = None if name == "entropy" else iqa_data / "reference"
    table = quality.score(iqa_data / "distorted", name, references)
    np.testing.assert_allclose(table[name], official_scores[name], rtol=0, atol=tolerance)


@given(images(smallest=2))
def test_formulas_match_skimage_and_numpy(image):
    other = add_noise(image)
    assert quality.mse(image, other) == pytest.approx(metrics.mean_squared_error(image, other))
    assert quality.entropy(image) == pytest.approx(measure.shannon_entropy(image))
    if np.ptp(image) and np.ptp(other) and (image != other).any():
        assert quality.psnr(image, other) == pytest.approx(
            metrics.peak_signal_noise_ratio(image, other)
        )
        expected = np.corrcoef(image.ravel(), other.ravel())[0, 1]
        assert quality.correlation(image, other) == pytest.approx(expected)


@given(masked_images(smallest=6, largest=20))
def test_gradient_counts_pixels_with_both_differences(case):
    image, mask = case
    grey = np.where(mask, image, np.nan)
    magnitudes = np.hypot(np.diff(grey, axis=0)[:, :-1], np.diff(grey, axis=1)[:-1]) / np.sqrt(2)
    assert quality.gradient(image, mask=mask) == pytest.approx(np.nanmean(magnitudes))


@pytest.mark.parametrize("metric", [quality.mse, quality.psnr, quality.ssim, quality.stsim])
def test_score_is_independent_of_dtype(metric):
    other = add_noise(BRICK)
    expected = pytest.approx(metric(BRICK, other))
    assert metric(BRICK / 255, other / 255) == expected
    assert metric(BRICK, other / np.float32(255)) == expected
    uint16_pair = BRICK * np.uint16(16), other * np.uint16(16)
    assert metric(*uint16_pair, value_range=(0, 4080)) == expected
    with pytest.raises(tk.UnknownRangeError, match=r"pass value_range=\(low, high\)$"):
        metric(*uint16_pair)


def test_formulas_match_across_strips_and_chunks():
    image = data.grass()[:267, :300]
    other, grey = add_noise(image), image.astype(float)
    wang_options = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
    expected = metrics.structural_similarity(image, other, **wang_options)
    assert quality.ssim(image, other) == pytest.approx(expected, rel=1e-12)
    assert quality.mse(image, other) == metrics.mean_squared_error(image, other)
    magnitudes = np.hypot(np.diff(grey, axis=0)[:, :-1], np.diff(grey, axis=1)[:-1]) / np.sqrt(2)
    assert quality.gradient(image) == pytest.approx(magnitudes.mean(), rel=1e-12)


@pytest.mark.parametrize("shape", [(11, 11), (11, 138), (12, 139), (40, 12), (13, 21)])
def test_ssim_matches_reference_at_strip_boundaries(shape):
    image = data.grass()[::-2, ::3][: shape[0], : shape[1]]
    other = np.asfortranarray(add_noise(image))
    assert quality.ssim(image, other) == pytest.approx(reference.ssim(image, other), rel=1e-12)


@pytest.mark.parametrize(
    ("dtype", "offset", "value_range"),
    [(np.uint16, 65000, (0, 65535)), (np.float32, 250, (0, 255)), (float, 1e12, (1e12, 1e12 + 9))],
)
def test_formulas_keep_precision_on_bright_flat_images(dtype, offset, value_range):
    noise = np.random.default_rng(0).integers(0, 3, (2, 20, 30))
    pair = (noise + offset).astype(dtype)
    a, b = (pair.astype(float) - value_range[0]) * (255 / np.ptp(value_range))
    assert quality.ssim(*pair, value_range=value_range) == pytest.approx(
        reference.ssim(a, b), 1e-11
    )
    assert quality.mse(*pair, value_range=value_range) == pytest.approx(np.mean((a - b) ** 2), 1e-9)
    assert quality.psnr(pair[0], pair[0], value_range=value_range) == np.inf
    expected = np.corrcoef(noise.reshape(2, -1))[0, 1]
    assert quality.correlation(*pair) == pytest.approx(expected, 1e-12)


def test_correlation_keeps_precision_with_outliers():
    pair = np.random.default_rng(0).random((2, 300, 300))
    pair[0, 0, 0] = pair[1, 5, 5] = 1e6
    expected = np.corrcoef(pair.reshape(2, -1))[0, 1]
    assert quality.correlation(*pair) == pytest.approx(expected, rel=1e-10, abs=0)


def test_uint8_mse_is_exact_for_every_length():
    a, b = np.random.default_rng(0).integers(0, 256, (2, 1, 70_001), np.uint8)
    for length in (*range(1, 260), 70_001):
        pair = a[:, :length], b[:, :length]
        assert quality.mse(*pair) == metrics.mean_squared_error(*pair)


def test_uint8_sums_do_not_overflow():
    white = np.full((700, 700), 255, np.uint8)
    white[0, 0] = 0
    assert quality.mse(white, 255 - white) == 255**2
    assert quality.correlation(white, 255 - white) == -1


def test_formulas_allocate_no_full_size_array():
    image = np.tile(data.grass(), (2, 2))
    other = add_noise(image)
    functions = quality.mse, quality.correlation, quality.ssim, lambda a, _: quality.gradient(a)
    for metric in functions:
        metric(image, other)
        tracemalloc.start()
        try:
            metric(image, other)
            assert tracemalloc.get_traced_memory()[1] < image.size / 8
        finally:
            tracemalloc.stop()


def test_masked_color_metrics_match_numpy():
    image = data.astronaut()[:50, :60]
    other, mask = add_noise(image), np.tri(50, 60, dtype=bool)
    expected = metrics.mean_squared_error(image[mask], other[mask])
    assert quality.mse(image, other, mask=mask) == pytest.approx(expected)
    a, b = image[..., 0], other[..., 0]
    assert quality.correlation(a, b, mask=mask) == pytest.approx(
        np.corrcoef(a[mask], b[mask])[0, 1]
    )


def test_ssim_is_nan_if_no_window_fits_in_mask():
    with pytest.warns(tk.TextureWarning, match="no ssim: the mask selects too few pixels"):
        assert np.isnan(quality.ssim(BRICK, BRICK, mask=np.indices(BRICK.shape)[1] % 11 > 0))


def test_ssim_excludes_only_windows_with_invalid_pixels():
    other = add_noise(BRICK)
    assert quality.ssim(BRICK, other) == pytest.approx(reference.ssim(BRICK, other))
    with_nan = other.astype(float)
    with_nan[30, 30] = with_nan[:3] = np.nan
    expected = pytest.approx(reference.ssim(BRICK, with_nan))
    assert quality.ssim(BRICK, with_nan / 255) == expected
    assert quality.ssim(BRICK, other, mask=~np.isnan(with_nan)) == expected
    assert quality.ssim(np.ma.array(BRICK, mask=np.isnan(with_nan)), other) == expected


@pytest.mark.parametrize("metric", FULL_REFERENCE_METRICS)
def test_metric_ignores_masked_pixels(metric):
    mask = np.hypot(*(np.indices(BRICK.shape) - 32)) < 28
    other = add_noise(BRICK)
    expected = metric(BRICK, other, mask=mask)
    assert metric(BRICK, other * mask, mask=mask) == expected != metric(BRICK, other)
    with pytest.warns(tk.TextureWarning, match="mask selects no pixels"):
        assert np.isnan(metric(BRICK, other, mask=np.zeros_like(mask)))


@pytest.mark.parametrize("metric", FULL_REFERENCE_METRICS)
def test_metric_treats_grey_rgba_as_grey(metric):
    other = add_noise(BRICK)
    rgba = np.dstack([other, other, other, BRICK])
    assert metric(BRICK, rgba) == pytest.approx(metric(BRICK, other))


@pytest.mark.parametrize("metric", FULL_REFERENCE_METRICS)
def test_metric_rejects_unequal_shapes(metric):
    with pytest.raises(ValueError, match="is 64 x 80 pixels, but its reference is 63 x 80"):
        metric(BRICK, BRICK[1:])


def test_psnr_averages_all_color_channels():
    image = data.astronaut()[:50, :50]
    expected = metrics.peak_signal_noise_ratio(image, add_noise(image))
    assert quality.psnr(image, add_noise(image)) == pytest.approx(expected)


def test_metrics_give_documented_values_for_flat_images():
    flat = np.full_like(BRICK, 90)
    assert [metric(flat, flat) for metric in FULL_REFERENCE_METRICS] == pytest.approx(
        [0, np.inf, 1, 1, 1]
    )
    assert quality.correlation(flat, BRICK) == quality.entropy(flat) == quality.gradient(flat) == 0


def test_metric_errors_describe_invalid_input():
    with pytest.raises(ValueError, match="10 x 80 pixels, but ssim needs at least 11 x 11"):
        quality.ssim(BRICK[:10], BRICK[:10])
    with pytest.raises(ValueError, match="neither grey nor RGB"):
        quality.entropy([BRICK, BRICK])
    with pytest.raises(ValueError, match="infinite"):
        quality.gradient(np.full((4, 4), np.inf))
    with pytest.raises(tk.ImageReadError, match=r"absent\.png"):
        quality.ssim(BRICK, "absent.png")


def test_mse_clips_values_beyond_range_and_warns():
    with pytest.warns(tk.TextureWarning, match="clipped"):
        assert quality.mse([[1.5]], [[1.0]], value_range=(0, 1)) == 0


def test_quality_works_without_extras():
    script = """
import sys
import tracemalloc
class Absent:
    def find_spec(name, *_):
        if name in ("torch", "pyiqa"):
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Absent)
import numpy as np
import texturekit as tk
from texturekit import quality
images = np.random.default_rng(0).random((40, 32, 32))
quality.score(images[:2], reference=images[2]), quality.fid(images, images, tk.Moments())
for attempt in (lambda: quality.niqe(images[0]), lambda: quality.fid(images, images),
                lambda: quality.metric("lpips")):
    try:
        attempt()
    except (ImportError, ValueError) as error:
        print(error)
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.stdout.count("[iqa]") == 3, process.stdout + process.stderr
