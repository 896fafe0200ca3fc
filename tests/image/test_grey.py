from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from texturekit._image.channels import compute_luma
from texturekit._image.quantization import quantize_pixels


@given(
    st.sampled_from(["u1", "i2", "u2", "i4"]).flatmap(lambda t: arrays(t, (3, 40, 4))),
    st.sampled_from([3, 4]),
)
def test_compute_luma_rounds_integers_half_up(pixels, channels):
    expected = (pixels[..., :3].astype(np.int64) @ [299, 587, 114] + 500) // 1000
    np.testing.assert_array_equal(compute_luma(pixels[..., :channels]), expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int16])
def test_compute_luma_accepts_any_memory_layout(dtype):
    limits = np.iinfo(dtype)
    planes = np.random.default_rng(0).integers(limits.min, limits.max, (4, 9, 70), dtype, True)
    planes[:, 0, 0] = limits.max
    channels_last = np.moveaxis(planes, 0, 2)
    for pixels in (
        channels_last,
        channels_last.copy(),
        channels_last.copy()[..., 2::-1],
        channels_last.copy()[::2, 3:],
    ):
        expected = (pixels[..., :3].astype(np.int64) @ [299, 587, 114] + 500) // 1000
        np.testing.assert_array_equal(compute_luma(pixels), expected)


def test_compute_luma_weights_floats():
    pixels = np.random.default_rng(0).random((5, 7, 3))
    np.testing.assert_allclose(compute_luma(pixels), pixels @ [0.299, 0.587, 0.114])
    np.testing.assert_array_equal(compute_luma(pixels[..., [0, 0, 0]]), pixels[..., 0])


@pytest.mark.parametrize("levels", [1, 2, 5, 32, 51, 255, 256, 1000])
def test_quantize_pixels_is_independent_of_encoding(levels):
    grey = np.arange(256)[None]
    expected = [[min(int(Fraction(level * levels, 255)), levels - 1) for level in range(256)]]
    for pixels, value_range in [
        (grey.astype(np.uint8), (0, 255)),
        (grey / 255, (0, 1)),
        ((grey / 255).astype(np.float32), (0, 1)),
        (grey / 127.5 - 1, (-1, 1)),
        (grey + 2**50, (2**50, 2**50 + 255)),
        ((grey * 257).astype(np.uint16), (0, 65535)),
    ]:
        np.testing.assert_array_equal(quantize_pixels(pixels, value_range, levels), expected)
