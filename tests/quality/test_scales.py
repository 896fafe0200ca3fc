import itertools

import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage import data
from skimage.metrics import peak_signal_noise_ratio

import texturekit as tk
from texturekit import quality

pytestmark = pytest.mark.filterwarnings("ignore:few samples")
UINT8 = data.grass()[:64].reshape(8, 64, 64)
UINT12, UINT16 = UINT8 * np.uint16(16), UINT8 * np.uint16(257)


def test_pair_score_is_independent_of_other_pairs():
    images, references = [UINT16[0], UINT8[0]], [UINT16[1], UINT8[1]]
    table = quality.score(images, "psnr", references, value_range="learn")
    np.testing.assert_allclose(table["psnr"], peak_signal_noise_ratio(*UINT8[:2]))
    images[1], references[1] = UINT12[:2]
    with pytest.raises(tk.UnknownRangeError, match="image 1"):
        quality.score(images, "psnr", references, value_range="learn")
    assert quality.score(images, "correlation", references, value_range="learn").notna().all().all()


def test_run_range_does_not_darken_uint8():
    table = quality.score([UINT8[0], UINT12[0]], "gradient", value_range=(0, 4080))
    np.testing.assert_allclose(table["gradient"], quality.gradient(UINT8[0]))
    assert quality.fid(UINT8, UINT12, tk.Moments(), value_range=(0, 4080)) < 1e-6


def test_wide_range_applies_to_one_uint8_pair_but_not_to_a_run():
    expected = peak_signal_noise_ratio(*UINT8[:2], data_range=4095)
    assert quality.psnr(*UINT8[:2], value_range=(0, 4095)) == pytest.approx(expected)
    table = quality.score(UINT8[:1], "psnr", UINT8[1], value_range=(0, 4095))
    assert table["psnr"].item() == pytest.approx(peak_signal_noise_ratio(*UINT8[:2]))


def test_unaligned_dtypes_are_rejected():
    with pytest.raises(ValueError, match=r"the image holds floats.*its reference holds integers"):
        quality.psnr(UINT8[0] / 255, UINT12[0], value_range=(0, 4080))
    with pytest.raises(ValueError, match=r"float within .* is uint16"):
        quality.fid(UINT8 / 255, UINT12, tk.Moments(), value_range=(0, 4080))
    with pytest.raises(ValueError, match="first set holds uint8"):
        quality.fid(UINT8, UINT12, tk.Moments().fit(UINT12))


@pytest.mark.parametrize("is_saved", list(itertools.product([False, True], repeat=2)))
@pytest.mark.parametrize("natural", [UINT8, UINT8 / 255], ids=["uint8", "float"])
def test_learned_range_is_not_compared_with_natural_range(tmp_path, natural, is_saved):
    def compute_distance(descriptor):
        sets = [natural, UINT12]
        for index in np.flatnonzero(is_saved):
            statistics = quality.describe_set(sets[index], descriptor, value_range="learn")
            sets[index] = tmp_path / f"{type(descriptor).__name__}{index}.npz"
            statistics.save(sets[index])
        return quality.fid(*sets, descriptor, value_range="learn")

    with pytest.raises(ValueError, match="value range"):
        compute_distance(tk.Moments())
    assert compute_distance(tk.LBP()) < 1e-3


def test_full_uint16_aligns_with_uint8():
    for natural in (UINT8, quality.describe_set(UINT8, tk.Moments())):
        assert quality.fid(natural, UINT16, tk.Moments(), value_range="learn") < 1e-6


def test_fid_follows_channel_axis():
    images = np.stack([UINT8, UINT8 // 2], axis=-1)
    saved = quality.describe_set(images, tk.Moments(channels=1))
    descriptor = tk.Moments(channels=1, channel_axis=0)
    assert quality.fid(saved, np.moveaxis(images, -1, 1), descriptor) == 0


@pytest.mark.parametrize("band_count", [2, 3, 4, 5])
def test_bands_have_mse_but_no_luma(tmp_path, band_count):
    paths, stacks = [tmp_path / "a.tif", tmp_path / "b.tif"], [UINT8, UINT8[::-1]]
    for path, stack in zip(paths, stacks, strict=True):
        tifffile.imwrite(path, stack[:band_count], imagej=True, metadata={"axes": "CYX"})
    expected = np.square(np.subtract(*stacks, dtype=float))[:band_count].mean()
    assert quality.mse(*paths) == pytest.approx(expected)
    with pytest.raises(ValueError, match="not colours"):
        quality.ssim(*paths)


def test_transparent_pixels_are_excluded_or_rejected(tmp_path):
    is_opaque = np.tri(64, dtype=bool)
    pixels = np.dstack([UINT8[0] * is_opaque] * 3 + [is_opaque * np.uint8(255)])
    Image.fromarray(pixels).save(path := tmp_path / "cutout.png")
    assert quality.mse(path, UINT8[0]) == 0
    with pytest.raises(ValueError, match="transparent"):
        quality.piqe(path)


def test_pyiqa_name_with_upper_case_is_found():
    assert not quality.metric("clipiqa+_vitL14_512").needs_reference


@pytest.mark.parametrize(
    ("spec", "expected"), [("glcm", "6cae34fe90cf"), ("lbp+glcm", "86cc7c3e6d86")]
)
def test_fitted_descriptor_keeps_its_released_hash(spec, expected):
    images = np.arange(6144, dtype=np.uint16).reshape(2, 32, 32, 3)
    descriptor = tk.make_descriptor(spec).fit(images)
    assert quality.describe_set(images, descriptor).source.weights == expected


def test_saved_wide_range_is_not_compared_with_unit_floats():
    saved = quality.describe_set(UINT12, tk.Moments(), value_range=(0, 4080))
    with pytest.raises(ValueError, match="does not align"):
        quality.fid(saved, UINT8 / 255, tk.Moments(), value_range=(0, 4080))


def test_hot_pixel_does_not_set_the_peak_of_a_pair():
    pair = UINT12[:2].copy()
    pair[:, 3, 3] = 65535
    with pytest.raises(ValueError, match="value_range"):
        quality.score(pair[:1], "psnr", pair[1], value_range="learn")
