import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.reference.fill import crop_and_fill
from texturekit._image.fill import fill_outside
from texturekit._image.grey import GreyImage
from texturekit._image.loader import LoadedImage
from texturekit._image.masks import crop_to_mask


@given(
    shape=st.tuples(st.integers(1, 24), st.integers(1, 40)),
    valid_fraction=st.sampled_from([0.02, 0.3, 0.9]),
    dtype=st.sampled_from([np.uint8, np.int16, np.float16, np.float32, np.float64]),
    seed=st.integers(0, 2**32 - 1),
)
def test_fill_outside_uses_nearest_valid_pixel(shape, valid_fraction, dtype, seed):
    rng = np.random.default_rng(seed)
    pixels, mask = rng.integers(0, 256, shape).astype(dtype), rng.random(shape) < valid_fraction
    assume(mask.any())
    image = crop_to_mask(LoadedImage(np.asfortranarray(pixels), mask, "image"))
    original = image.pixels.copy()
    np.testing.assert_array_equal(fill_outside(image), crop_and_fill(pixels, mask)[0], strict=True)
    np.testing.assert_array_equal(image.pixels, original)


def test_fill_outside_does_not_copy_unmasked_image():
    image = GreyImage(np.eye(3))
    assert fill_outside(image) is image.pixels
