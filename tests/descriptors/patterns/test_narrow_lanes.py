"""8-bit images are sampled in 32 bits. Their codes must equal those of float64, ties included."""

import math

import numpy as np
import pytest
import scipy.ndimage
import skimage.data

import texturekit as tk
from texturekit.descriptors.patterns import fixed_point

ROWS, COLUMNS = np.indices((70, 150))
RNG = np.random.default_rng(0)
NOISE = RNG.integers(0, 256, ROWS.shape)
IMAGES = {
    "noise": NOISE,
    "flat": np.full_like(NOISE, 255),
    "binary": 255 * (scipy.ndimage.uniform_filter(NOISE, 5) > 127),
    "binary_noise": 255 * (NOISE % 2),
    "low_contrast": 253 + NOISE % 3,
    "gentle_ramp": ROWS + COLUMNS,
    "steep_ramp": 31 * (ROWS + COLUMNS) % 256,
    "upsampled": NOISE[ROWS // 2, COLUMNS // 2] // 16 * 16,
    "half_ramp": np.where(ROWS < 45, NOISE, 31 * (ROWS - COLUMNS) % 256),
    "brick": skimage.data.brick()[:70, :150],
}
DESCRIPTORS = [
    tk.LBP((16, 24, 16, 32, 8), (2, 3, 3, 16, 1.5), "plain"),
    tk.LTP((16, 24), (2, 3), threshold=0, value_range=(0, 255)),
    tk.LTP((16, 24), (2, 3), threshold=31, value_range=(0, 255)),
    tk.CLBP((16, 24), (2, 3)),
    tk.MRELBP((2, 4, 8)),
]


def assert_codes_equal_float64(descriptor, image):
    codes, expected = (descriptor.codes(image.astype(dtype)) for dtype in (np.uint8, np.float64))
    np.testing.assert_array_equal(codes.filled(0), expected.filled(0))


@pytest.mark.parametrize("name", IMAGES)
@pytest.mark.parametrize("descriptor", DESCRIPTORS, ids=repr)
def test_uint8_codes_equal_float64_codes(descriptor, name):
    assert_codes_equal_float64(descriptor, IMAGES[name])


@pytest.mark.parametrize(
    ("points", "radius", "point"), [(16, 2, 1), (24, 3, 1), (24, 3, 2), (13, 2.3, 4)]
)
def test_samples_closer_than_float32_resolves_are_exact(points, radius, point):
    angle, margin = 2 * math.pi * point / points, math.ceil(radius)
    top, y = divmod(margin - radius * math.sin(angle), 1)
    left, x = divmod(margin + radius * math.cos(angle), 1)
    cells = RNG.integers(0, 256, (2_000_000, 2, 2), np.uint8)
    samples = np.einsum("nij,i,j->n", cells, [1 - y, y], [1 - x, x])
    distances = np.abs(samples - samples.round())
    nearest = np.where(distances > 1e-11, distances, 1).argsort()[:300]
    # The patches lie far apart, so that most are computed again as single tiles.
    patches = np.zeros((len(nearest), 2 * margin + 1, 67))
    patches[:, int(top) : int(top) + 2, int(left) : int(left) + 2] = cells[nearest]
    patches[:, margin, margin] = samples[nearest].round()
    assert_codes_equal_float64(tk.LBP(points, radius, "plain"), np.hstack(patches))
    assert_codes_equal_float64(tk.CLBP(points, radius), np.hstack(patches))
    patches[:, margin, margin] += np.where(samples[nearest] < 128, 100, -100)
    ltp = tk.LTP(points, radius, threshold=100, value_range=(0, 255))
    assert_codes_equal_float64(ltp, np.hstack(patches))


@pytest.mark.parametrize("width", [7, 12, 28, 37, 44, 133, 270])
def test_masks_are_eroded_at_widths_that_tiles_overrun(width):
    mask = np.random.default_rng(width).random((41, width)) > 0.03
    mask[0] = mask[-1] = mask[:, 0] = mask[:, -1] = True
    footprint = np.zeros((5, 5), bool)
    footprint[::2, 2] = footprint[2, ::2] = True
    codes = tk.LBP(4, 2).codes(np.zeros(mask.shape, np.uint8), mask)
    np.testing.assert_array_equal(~codes.mask[0], scipy.ndimage.binary_erosion(mask, footprint))


def test_fixed_point_fraction_keeps_every_sign():
    scale, numerator = fixed_point.SCALE, fixed_point._NUMERATOR
    radius = fixed_point.MAX_FIXED_POINT_RADIUS
    j = np.arange(1, 2550 * radius * (2 * math.isqrt(radius**2 // 2) + 1) + 1)
    floors, remainders = np.divmod(j * numerator, scale)
    assert remainders.all()
    assert ((floors**2 < 2 * j**2) & (2 * j**2 < (floors + 1) ** 2)).all()
    assert 8 * 255 * scale + 7 < 2**31
