"""No-data markers and hot pixels, in the descriptors that need no value range."""

import numpy as np
import pytest
import skimage.data

import texturekit as tk
from texturekit._image.grey import GreyImage
from texturekit._image.outliers import mask_outliers

IMAGE = skimage.data.grass()[:48, :48]
FLOAT32_MIN = np.finfo(np.float32).min
CASES = {
    "float32_minimum": (IMAGE / np.float32(255), [FLOAT32_MIN]),
    "1e30": (IMAGE.astype(np.float32), [1e30]),
    "-9999": (IMAGE / 255, [-9999]),
    "int16": (IMAGE.astype(np.int16) * 16, [-9999]),
    "hot_pixel": (IMAGE.astype(np.uint16) * 16, [65535]),
    "int32": (IMAGE.astype(np.int32), [-(2**31)]),
    "int64": (IMAGE.astype(np.int64), [-(2**63)]),
    "several": (IMAGE / 255, [FLOAT32_MIN, -9999, 1e30, 2e29, 1e9]),
    "cluster": (IMAGE / 255, [-9999] * 30),
}


def insert_outliers(case):
    clean, values = CASES[case]
    image, mask = clean.copy(), np.ones(clean.shape, bool)
    image[9, 8 : 8 + len(values)], mask[9, 8 : 8 + len(values)] = values, False
    return clean, image, mask


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("descriptor", [tk.Signature(), tk.CLBP(), tk.MRELBP((2, 4))], ids=repr)
def test_outliers_are_masked(descriptor, case):
    clean, image, mask = insert_outliers(case)
    np.testing.assert_array_equal(descriptor(image), descriptor(clean, mask))
    cells = descriptor.map(image, 24, 24).reshape(4, -1)
    expected = [descriptor(image[:24, :24]), descriptor(clean[24:, 24:])]
    np.testing.assert_allclose(cells[[0, 3]], expected, 1e-6)


@pytest.mark.parametrize("case", CASES)
def test_outliers_do_not_change_distant_codes(case):
    clean, image, mask = insert_outliers(case)
    lbp = tk.LBP(24, 3)
    np.testing.assert_array_equal(lbp.codes(image)[:, 14:], lbp.codes(clean)[:, 14:])
    assert tk.CLBP().codes(image).tolist() == tk.CLBP().codes(clean, mask).tolist()


def test_clean_images_have_no_outliers():
    dot, bright_dot = np.pad([[1]], 12), np.maximum(IMAGE % 2, np.pad([[255]], (20, 27)))
    for pixels in (
        *(dot * value for value in (255, 65535, 10**9, 1e200, -32768)),
        *(bright_dot * gain for gain in (1, 16, 1000, 1e30)),
        np.where(IMAGE > 150, 65535, IMAGE.astype(np.uint16)),
        np.where(IMAGE > 9, IMAGE * 1e6, IMAGE * 1e-9),
        np.arange(-12000, -8000).reshape(40, 100),
        np.geomspace(1, 1e30, 900).reshape(30, 30),
        np.full((9, 9), -9999),
    ):
        image = GreyImage(pixels)
        assert mask_outliers(image) is image


def test_saturated_object_is_not_masked():
    image = np.random.default_rng(0).poisson(500, (128, 128)).astype(np.uint16)
    image[60:66, 60:66] = 65535
    np.testing.assert_array_equal(tk.CLBP()(image), tk.CLBP()(image - 1))
