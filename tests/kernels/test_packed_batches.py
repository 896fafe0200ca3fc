"""Packing and quantisation of batches, which SFTA, Moments and GLCM have in common."""

import numpy as np
import pytest
import skimage.data
import skimage.io
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import texturekit as tk
from tests.support import images, masked_images
from texturekit._kernels import packing

SPECS = ["sfta", "sfta:n_thresholds=5,variant=paper", "moments", "glcm", "glcm:levels=256"]
pytestmark = pytest.mark.parametrize("spec", SPECS)
PATCH = skimage.data.grass()[:70, :90]

items = st.one_of(
    images(smallest=2, largest=70),
    images(smallest=2).map(lambda image: image / 255),
    masked_images(smallest=8, largest=70),
)


@given(st.lists(items, min_size=1, max_size=4))
def test_mixed_batch_matches_single_calls(spec, batch):
    descriptor = tk.make_descriptor(spec)
    expected = [descriptor(item) for item in batch]
    # Long enough for each task to hold several images.
    assert_array_equal(descriptor.transform(batch * 5), expected * 5)


def test_threaded_chunks_match_serial_call_with_mask(spec):
    image = np.tile(skimage.data.camera(), (3, 3))[:1301, :1403]
    mask = np.tile(skimage.data.brick() < 170, (3, 3))[:1301, :1403]
    descriptor = tk.make_descriptor(spec)
    expected = descriptor(image, mask)
    assert_allclose(descriptor.set_params(n_jobs=3)(image, mask), expected, rtol=1e-12)


def test_chunks_for_32_bit_counts_match_unsplit_batch(spec, monkeypatch):
    descriptor, batch = tk.make_descriptor(spec), [PATCH, PATCH[:3, :2], PATCH.T] * 4
    expected = descriptor.transform(batch)
    monkeypatch.setattr(packing, "_MIN_CHUNK_PIXELS", 100)
    monkeypatch.setattr(packing, "_MAX_CHUNK_PIXELS", 1000)
    assert_allclose(descriptor.transform(batch), expected, rtol=1e-12)


def test_features_ignore_masked_noise_and_nan(spec):
    descriptor, mask = tk.make_descriptor(spec), np.ones(PATCH.shape, bool)
    mask[20, 30] = mask[40:, :25] = False
    expected = descriptor(PATCH, mask)
    assert_array_equal(descriptor(np.where(mask, PATCH, ~PATCH), mask), expected)
    assert_array_equal(descriptor(np.where(mask, PATCH / 255, np.nan)), expected)


@pytest.mark.parametrize(
    ("encoded", "value_range"),
    [
        ((PATCH / 255).astype(np.float32), None),
        (PATCH.astype(np.int16) - 128, (-128, 127)),
        (PATCH.astype(np.uint16) << 4, (0, 4080)),
        (np.round(PATCH / 255 * 4095).astype(np.uint16), (0, 4095)),
    ],
    ids=["float32", "signed", "shifted", "12-bit"],
)
def test_features_are_independent_of_pixel_encoding(spec, encoded, value_range):
    descriptor = tk.make_descriptor(spec)
    expected = descriptor(PATCH)
    assert_array_equal(descriptor.set_params(value_range=value_range)(encoded), expected)


def test_features_ignore_rounding_noise(spec):
    # 0.5 lies on the edge between two bins.
    flat = np.full((30, 30), 0.5)
    noisy = flat + np.random.default_rng(0).integers(-2, 3, flat.shape) * np.spacing(0.5)
    descriptor = tk.make_descriptor(spec)
    assert_array_equal(descriptor(noisy), descriptor(flat))


def test_large_batch_is_unaffected_by_flat_images(spec):
    batch = np.random.default_rng(0).integers(0, 256, (3000, 8, 8), np.uint8)
    batch[17], batch[2500] = 0, 200
    descriptor = tk.make_descriptor(spec)
    features = descriptor.transform(batch)
    assert np.isfinite(features).all()
    assert_array_equal(features[2501], descriptor(batch[2501]))


def test_rgb_file_with_mask_file_matches_arrays(spec, tmp_path):
    mask = skimage.data.brick()[:70, :90] < 150
    skimage.io.imsave(tmp_path / "photo.png", np.dstack([PATCH] * 3))
    skimage.io.imsave(tmp_path / "mask.png", mask * np.uint8(255))
    descriptor = tk.make_descriptor(spec)
    features = descriptor(tmp_path / "photo.png", mask=tmp_path / "mask.png")
    assert_array_equal(features, descriptor(PATCH, mask))
