"""Resampling a region equals resampling the whole scan."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import texturekit as tk
from tests.reference.resampling import resample_scan
from texturekit._image import volume_masks
from texturekit._image.loader import load_input
from texturekit._image.preparation import prepare_plane
from texturekit._image.resampling import INTERPOLATIONS, check_spacing, resample_region
from texturekit._runtime.diagnostics import Diagnostics

STEPS = [0.5, 0.977, 1.0, 2.0, 3.0]


def resample_volume(volume, mask, spacing, interpolation, channel=None):
    plane = prepare_plane(load_input((volume, mask)), channel, None, Diagnostics())
    return resample_region(plane, check_spacing(spacing), interpolation)


@given(
    seed=st.integers(0, 2**32 - 1),
    spacing=st.tuples(*[st.sampled_from(STEPS)] * 3),
    new_spacing=st.tuples(*[st.sampled_from([None, *STEPS[1:]])] * 3),
    interpolation=st.sampled_from(INTERPOLATIONS),
    dtype=st.sampled_from(["u1", "i2", "f4", "f8"]),
)
def test_region_equals_the_resampled_scan(seed, spacing, new_spacing, interpolation, dtype):
    rng = np.random.default_rng(seed)
    shape = rng.permutation([rng.integers(1, 5), rng.integers(2, 12), 70])
    voxels, mask = rng.uniform(0, 255, shape).astype(dtype), np.zeros(shape, bool)
    box = tuple(slice(start, start + rng.integers(1, 9)) for start in rng.integers(0, shape))
    mask[box] = rng.random(mask[box].shape) < 0.8
    mask[box].flat[0] = True
    order = 1 if interpolation == "linear" else 3
    expected, expected_mask = resample_scan(voxels, mask, spacing, new_spacing, order)
    region = resample_volume(tk.Volume(voxels, spacing), mask, new_spacing, interpolation)
    if not expected_mask.any():
        assert region is None
        return
    (box,) = ndimage.find_objects(expected_mask.astype(np.uint8))
    actual_mask = np.ones(region.pixels.shape, bool) if region.mask is None else region.mask
    np.testing.assert_array_equal(actual_mask, expected_mask[box])
    expected = expected if voxels.dtype.kind == "f" else np.rint(expected.round(6))
    np.testing.assert_allclose(region.inside(), expected[expected_mask], atol=1e-8)


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_flat_region_among_nan_stays_flat(interpolation):
    voxels = np.pad(np.full((4, 5, 6), 0.3), 3, constant_values=np.nan)
    region = resample_volume(tk.Volume(voxels, (3, 1, 1)), None, 0.7, interpolation)
    assert set(region.inside()) == {0.3}
    assert region.spacing == (0.7, 0.7, 0.7)


def test_whole_floats_and_channels_give_the_integer_result():
    voxels = np.random.default_rng(0).integers(-500, 500, (6, 7, 8, 2))
    expected = resample_volume(tk.Volume(voxels[..., 1]), None, 1.3, "cubic")
    actual = resample_volume(tk.Volume(voxels.astype("f4")), None, 1.3, "cubic", channel=1)
    np.testing.assert_array_equal(actual.pixels, expected.pixels)


def test_image_is_a_slice_of_unit_spacing():
    image = np.random.default_rng(0).random((9, 12))
    expected = resample_volume(tk.Volume(image[None]), None, (None, 2, 2), "linear").pixels[0]
    np.testing.assert_array_equal(resample_volume(image, None, 2, "linear").pixels, expected)


def test_memory_follows_the_region():
    volume, mask = tk.Volume(np.zeros((300, 300, 300), "i2")), np.zeros((300, 300, 300), bool)
    mask[100:105, 100:105, 100:105] = True
    resample_volume(volume, mask, 2, "cubic")  # Compiles.
    tracemalloc.start()
    resample_volume(volume, mask, 2, "cubic")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < mask.nbytes / 4


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
@pytest.mark.parametrize("spacing", [(0.7, 1.3, None), (2, 3, 0.9)])
def test_gaps_between_lesions_are_shortened(spacing, interpolation, monkeypatch):
    rng = np.random.default_rng(0)
    volume, mask = tk.Volume(rng.random((90, 20, 100))), np.zeros((90, 20, 100), bool)
    mask[:5, :6, -7:] = mask[-6:, -5:, :4] = mask[6:9, 7:12, 5:9] = True
    radiomics = tk.Radiomics(spacing=spacing, interpolation=interpolation, aggregation="3d-merged")
    assert resample_volume(volume, mask, spacing, interpolation).pixels.size < mask.size / 10
    actual = radiomics(volume, mask)
    monkeypatch.setattr(volume_masks, "_MIN_SPARSE_VOXELS", np.inf)
    np.testing.assert_allclose(actual, radiomics(volume, mask), 1e-9)


def test_invalid_requests_are_refused():
    with pytest.raises(ValueError, match="one number or three"):
        check_spacing((1, 2))
    with pytest.raises((MemoryError, ValueError), match="use a larger spacing"):
        resample_volume(tk.Volume(np.zeros((9, 9, 9))), None, 1e-5, "linear")
