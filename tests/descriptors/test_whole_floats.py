"""Whole numbers in a float dtype must give the results of the same integers."""

import numpy as np
import pytest
import skimage.data

import texturekit as tk

IMAGE = skimage.data.camera()[60:140, 180:270]
PATTERNS = ["lbp", "lbp:points=24,radius=3", "ltp:points=16,radius=2", "clbp", "mrelbp:radii=2"]
ENCODINGS = [("f2", 1, 0), ("f2", 16, 0), ("f2", 1, -100), ("f4", 1, 10**7), ("f8", 1, 10**15)]


@pytest.mark.parametrize(("dtype", "gain", "offset"), ENCODINGS)
@pytest.mark.parametrize("spec", [*PATTERNS, "signature", "glcm", "laws", "stsim"])
def test_whole_floats_give_the_features_of_integers(spec, dtype, gain, offset):
    descriptor = tk.make_descriptor(spec).set_params(value_range=(offset, offset + 255 * gain))
    integers = IMAGE.astype(np.int64) * gain + offset
    floats = integers.astype(dtype)
    for mask in (None, IMAGE > 20):
        np.testing.assert_array_equal(descriptor(floats, mask), descriptor(integers, mask))
    np.testing.assert_array_equal(descriptor.map(floats, 40, 25), descriptor.map(integers, 40, 25))
    if spec in PATTERNS:
        np.testing.assert_array_equal(descriptor.codes(floats), descriptor.codes(integers))


@pytest.mark.parametrize("spec", [*PATTERNS, "signature"])
def test_fractions_do_not_affect_other_windows_objects_or_images(spec):
    descriptor, image = (
        tk.make_descriptor(spec).set_params(value_range=(0, 255)),
        IMAGE.astype("f2"),
    )
    image[3, 3], image[50, 50] = 0.5, np.nan
    windows = [image[y : y + 40, x : x + 40] for y in (0, 40) for x in (0, 40)]
    expected = [descriptor(window) for window in windows]
    np.testing.assert_array_equal(expected[1], descriptor(IMAGE[:40, 40:80]))
    np.testing.assert_array_equal(descriptor.transform(4 * windows), 4 * expected)
    np.testing.assert_allclose(descriptor.map(image, 40, 40).reshape(4, -1), expected, 1e-6)
    labels = np.kron([[1, 2], [3, 4]], np.ones((40, 40), int))
    np.testing.assert_array_equal(descriptor.regions(image[:, :80], labels), expected)


@pytest.mark.parametrize(
    ("dtype", "low", "high"), [("f2", 0, 2009), ("f4", 0, 65535), ("f4", 10**7, 10**7 + 999)]
)
def test_whole_floats_have_the_exact_quantization_levels(dtype, low, high):
    integers = np.arange(low, high)[None]
    for levels in (7, 49, 256, 1000):
        actual = tk.GreyImage(integers.astype(dtype), None, (low, high)).quantised(levels)
        np.testing.assert_array_equal(actual, (integers - low) * levels // (high - low))


def test_floats_too_large_for_every_integer_keep_their_tolerance():
    flat = np.full(IMAGE.shape, 1e9, np.float32)
    noisy = np.where(IMAGE % 2, flat, np.nextafter(flat, np.inf))
    np.testing.assert_array_equal(tk.LBP()(noisy), tk.LBP()(flat))
