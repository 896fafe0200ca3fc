import io

import numpy as np
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from PIL import Image

import texturekit as tk
from tests.patch_datasets import make_patch_dataset
from texturekit.evaluation import JPEGCompression, Rescaling, Rotation

GRASS = skimage.data.grass()[:48, :60]
DEGRADATIONS = [Rotation(angle=25), Rescaling(factor=0.7), JPEGCompression(quality=20)]


@given(st.floats(-360, 360).filter(lambda angle: angle % 90), st.integers(20, 48))
def test_rotation_matches_rotated_wave_up_to_its_corners(angle, width):
    def make_wave(shape, degrees):
        y, x = np.indices(shape) - (np.array(shape)[:, None, None] - 1) / 2
        return np.sin(0.6 * (x * np.cos(np.radians(degrees)) - y * np.sin(np.radians(degrees))))

    rotated = Rotation(angle=angle)(make_wave((40, width), 0))
    errors = np.abs(rotated - make_wave(rotated.shape, angle))
    assert errors.max() < 0.12
    assert np.median(errors) < 0.003  # Bilinear interpolation gives 0.02.
    assert len(rotated) >= min(40, width) / 2**0.5 - 1


@pytest.mark.parametrize("quarter_turns", [-1, 0, 1, 2])
def test_quarter_turns_are_exact(quarter_turns):
    rotated = Rotation(angle=90 * quarter_turns)(GRASS)
    np.testing.assert_array_equal(rotated, np.rot90(GRASS, quarter_turns), strict=True)


def test_rotation_keeps_object_in_corner():
    image = np.ma.masked_all((200, 200), np.uint8)
    image[:48, :60] = GRASS
    assert Rotation(angle=45)(image).count() == pytest.approx(47 * 59, rel=0.02)


@pytest.mark.parametrize("factor", [0.5, 1, 1.5])
def test_rescaling_matches_pillow(factor):
    size = round(60 * factor), round(48 * factor)
    expected = Image.fromarray(GRASS.astype(np.float32)).resize(size, Image.Resampling.BICUBIC)
    expected = np.clip(expected, GRASS.min(), GRASS.max())
    np.testing.assert_allclose(Rescaling(factor=factor)(GRASS), expected, atol=0.501)


@pytest.mark.parametrize("image", [GRASS, skimage.data.astronaut()[:50, :70]], ids=["grey", "rgb"])
def test_jpeg_matches_saved_file_at_any_depth(image):
    file, jpeg = io.BytesIO(), JPEGCompression(quality=15)
    Image.fromarray(image).save(file, "JPEG", quality=15)
    expected = np.asarray(Image.open(file))
    np.testing.assert_array_equal(jpeg(image), expected)
    np.testing.assert_allclose(jpeg(image / 255), expected / 255)
    deep = jpeg(image * np.uint16(257), value_range=(0, 65535))
    np.testing.assert_array_equal(deep, expected * np.uint16(257))


def test_jpeg_keeps_opaque_alpha():
    image = np.dstack([GRASS, GRASS, GRASS, np.full_like(GRASS, 255)])
    assert (JPEGCompression(quality=3)(image)[..., 3] == 255).all()


@pytest.mark.parametrize("degradation", DEGRADATIONS, ids=str)
@pytest.mark.parametrize("dtype", ["u1", "i2", "u4", "i8", "f2", "f4", "f8"])
@pytest.mark.parametrize("channels", [(), (1,), (2,), (3,), (4,), (6,)])
def test_masked_values_do_not_change_result(degradation, dtype, channels):
    image = (GRASS.T * np.ones((*channels, 1, 1))).T.astype(dtype)
    mask = np.hypot(*(np.indices(GRASS.shape) - 22)) < 20
    results = []
    for outside in 0, 255:
        image[~mask] = outside
        results.append(degradation((image, mask), value_range=(0, 255)))
    assert (results[0].dtype, results[0].shape[2:]) == (dtype, channels)
    assert 0 < results[0].count() < results[0].size
    np.testing.assert_array_equal(results[0].filled(0), results[1].filled(0))


@pytest.mark.parametrize("degradation", DEGRADATIONS, ids=str)
def test_flat_image_stays_flat_and_nan_equals_mask(degradation):
    assert np.ptp(degradation(np.full((37, 45), 200, np.uint8))) == 0
    image = np.where(np.tri(48, 60, 10), GRASS / 255, np.nan)
    expected = degradation(np.ma.masked_invalid(image)).filled(np.nan)
    np.testing.assert_array_equal(degradation(image), expected)


@pytest.mark.parametrize(
    "spec", ["rotation:angle=400", "rescale:factor=0", "rescale:factor=99", "jpeg:quality=0.5"]
)
def test_bad_level_is_rejected(spec):
    with pytest.raises(ValueError, match=spec.split(":")[1].split("=")[0]):
        tk.evaluate(make_patch_dataset(), np.mean, degradations=spec)


def test_curves_place_clean_at_neutral_level():
    expected = {
        "rotation:angle=90,30": ["clean", "30", "90"],
        "rescale:factor=2,0.5": ["0.5", "clean", "2"],
        "jpeg:quality=10,90": ["clean", "90", "10"],
    }
    results = tk.evaluate(make_patch_dataset(), "lbp", degradations=list(expected))
    for spec, labels in expected.items():
        ax = tk.report.plot_robustness(results.summary, spec.split("=")[0], Figure().subplots())
        assert [label.get_text() for label in ax.get_xticklabels()] == labels
    assert results.predictions(degradation="rotation:angle=90").equals(results.predictions())
