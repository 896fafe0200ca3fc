"""Behaviour common to Laws, DWT, MRLM and Gabor: edge-case inputs and bounded memory."""

import tracemalloc

import numpy as np
import pytest
import skimage.data
from PIL import Image

import texturekit as tk

FLOATS = [np.float16, np.float32, np.float64]
ROWS, COLUMNS = np.indices((72, 80))
RAMPS = {"horizontal": COLUMNS + 20, "vertical": 3 * ROWS + 7, "diagonal": ROWS + COLUMNS + 20}
PATCH = skimage.data.gravel()[:72, :80]
DISC = np.hypot(ROWS - 35, COLUMNS - 41) < 33


@pytest.fixture(params=["laws", "dwt", "mrlm", "gabor"])
def descriptor(request):
    return tk.make_descriptor(request.param)


def iter_noise_sensitive_specs():
    """Yield specs that divide by a map's own magnitude, or take its square root."""
    for energy in ("mean", "absolute", "std"):
        for normalize in ("minmax", "raw"):
            settings = f"energy={energy},normalize={normalize}"
            yield f"laws:{settings}"
            yield f"mrlm:{settings}"
            yield f"mrlm:{settings},wavelet=sym2,level=2"
    yield from (
        "dwt",
        "dwt:wavelet=sym2",
        "dwt:wavelet=db8",
        "gabor",
        "gabor:rotation_invariant=true",
    )


@pytest.mark.parametrize("spec", list(iter_noise_sensitive_specs()))
def test_ramp_has_the_same_zero_features_in_every_dtype(spec):
    descriptor = tk.make_descriptor(spec)
    for name, ramp in RAMPS.items():
        exact = descriptor(ramp.astype(np.uint8))
        assert name == "diagonal" or "rotation" in spec or (exact == 0).any()
        for dtype in FLOATS:
            features = descriptor((ramp / 255).astype(dtype))
            assert not features[exact == 0].any()
            if dtype != np.float16:
                np.testing.assert_allclose(features, exact, rtol=2e-3, atol=2e-3)
        shifted = tk.make_descriptor(spec).set_params(value_range=(1e6, 1e6 + 25.5))
        assert not shifted(1e6 + ramp / 10)[exact == 0].any()


def test_only_masks_with_l5_respond_to_a_ramp():
    laws = tk.Laws(normalize="minmax")
    ramp = (np.linspace(0, 0.3, 72)[:, None] + np.linspace(0.1, 0.7, 80)).astype(np.float32)
    has_l5 = ["L5" in name for name in laws.map_names()]
    assert laws(ramp).reshape(25, 3).any(axis=1).tolist() == has_l5
    assert laws.energy_maps(ramp).any(axis=(1, 2)).tolist() == has_l5


@pytest.mark.parametrize("spec", list(iter_noise_sensitive_specs()))
@pytest.mark.parametrize("dtype", FLOATS)
def test_flat_image_has_only_brightness_features(spec, dtype):
    descriptor = tk.make_descriptor(spec)
    names = descriptor.get_feature_names_out()
    has_brightness = "raw" in spec and "std" not in spec
    expected = [
        (has_brightness and name.endswith(("L5L5_absm", "L5L5_ms")) and name[:2] in ("LL", "L5"))
        or (name.startswith("LL") and name.endswith("_mean"))
        for name in names
    ]
    flat = np.full(DISC.shape, 1 / 3, dtype)
    noisy = np.where(PATCH % 2, flat, np.nextafter(flat, dtype(1)))
    for image, mask in ((flat, None), (noisy, None), (np.where(DISC, flat, 0), DISC)):
        assert (descriptor(image, mask) != 0).tolist() == expected


def test_flat_image_features_equal_closed_form_values():
    flat = np.full((64, 64), 77, np.uint8)
    np.testing.assert_allclose(
        tk.Laws(normalize="raw")(flat)[:3], [256 * 77, (256 * 77) ** 2, 0], 1e-5
    )
    np.testing.assert_allclose(tk.DWT()(flat)[::8], [154, 308, 616])
    absm = np.log1p(256 * 77) * (np.eye(25)[0] - 1 / 25)
    np.testing.assert_allclose(tk.Laws()(flat)[::3], absm, 1e-5)


@pytest.mark.parametrize(("dtype", "step"), [(np.float16, 8), (np.float32, 1), (np.float64, 1)])
def test_low_contrast_texture_is_not_zeroed_as_noise(descriptor, dtype, step):
    low_contrast = 200 + PATCH % 2 * step
    zeros = descriptor.get_feature_names_out()[descriptor((low_contrast / 255).astype(dtype)) == 0]
    assert set(zeros) <= {"L5L5_entropy", "LL1_L5L5_entropy"}  # The brightness is uniform.


def test_masked_and_nan_pixels_do_not_affect_features(descriptor):
    expected = descriptor(PATCH, DISC)
    np.testing.assert_array_equal(descriptor(np.where(DISC, PATCH, PATCH[::-1]), DISC), expected)
    with_nan = PATCH / 255
    with_nan[30, 30] = np.nan
    np.testing.assert_allclose(
        descriptor(with_nan), descriptor(PATCH, ~np.isnan(with_nan)), atol=1e-6
    )


def test_every_encoding_gives_the_same_features(descriptor):
    expected = descriptor(PATCH)
    for image, value_range in [
        ((PATCH / 255).astype(np.float32), None),
        (PATCH.astype(np.float16), (0, 255)),
        (PATCH.astype(np.int16) - 128, (-128, 127)),
        (PATCH.astype(np.uint16) * 16, (0, 4080)),
        (PATCH.astype(np.uint64) + 2**32, (2**32, 2**32 + 255)),
        (PATCH.astype(np.int64) + 2**50, (2**50, 2**50 + 255)),
        (PATCH * 1e-30, (0, 255e-30)),
    ]:
        features = descriptor.set_params(value_range=value_range)(image)
        np.testing.assert_allclose(features, expected, rtol=1e-5, atol=1e-5)


def test_transform_rejects_small_images_and_accepts_flat_ones(descriptor):
    with pytest.raises(ValueError, match=r"image 1 is 4 x 4 pixels.*at least \d+ x \d+"):
        descriptor.transform([PATCH, PATCH[:4, :4]])
    batch = [PATCH, np.zeros_like(PATCH), PATCH, np.full_like(PATCH, 255)]
    assert np.isfinite(descriptor.transform(batch)).all()


@pytest.mark.parametrize(
    "spec",
    [
        *("laws", "laws:energy=mean,normalize=minmax", "mrlm:wavelet=sym2,level=2"),
        *("dwt:wavelet=db4", "gabor:rotation_invariant=true", "signature"),
    ],
)
def test_transform_rows_equal_single_calls_in_a_mixed_batch(spec):
    descriptor, large = tk.make_descriptor(spec), skimage.data.grass()[:330, :290]
    mixed = [
        *(PATCH[: 33 + step, : 40 - step] for step in range(8)),
        (PATCH, DISC),
        (PATCH / 255).astype(np.float32),
        np.full_like(PATCH, 9),
        large,
        (large / 255, large > 60),
    ]
    # The batch is split into four chunks, each of which has every input type.
    np.testing.assert_array_equal(descriptor.transform(4 * mixed), 4 * [*map(descriptor, mixed)])


def test_mask_of_two_isolated_pixels_gives_finite_features(descriptor):
    corners = np.zeros(PATCH.shape, bool)
    corners[0, 0] = corners[-1, -1] = True
    assert np.isfinite(descriptor(PATCH, corners)).all()


def test_rgb_and_mask_files_equal_their_arrays(descriptor, tmp_path):
    color = skimage.data.astronaut()[:72, :80]
    Image.fromarray(color).save(tmp_path / "image.png")
    Image.fromarray(DISC * np.uint8(255)).save(tmp_path / "mask.png")
    grey = ((color @ [299, 587, 114] + 500) // 1000).astype(np.uint8)
    features = descriptor(tmp_path / "image.png", tmp_path / "mask.png")
    np.testing.assert_array_equal(features, descriptor(grey, DISC))


@pytest.mark.parametrize("spec", ["laws", "laws:normalize=minmax", "gabor:orientations=12"])
def test_peak_memory_is_below_the_image_size(spec):
    descriptor, image = tk.make_descriptor(spec), np.tile(skimage.data.grass(), (3, 3))
    descriptor(PATCH)
    tracemalloc.start()
    descriptor(image)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < image.nbytes
