import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import texturekit as tk
from tests.reference.lbptop import count_lbptop


@settings(max_examples=15)
@given(
    seed=st.integers(0, 2**32 - 1),
    radius=st.sampled_from([1, 1.5, (1, 2)]),
    mapping=st.sampled_from(["u2", "riu2"]),
    is_masked=st.booleans(),
)
def test_counts_match_reference(seed, radius, mapping, is_masked):
    rng = np.random.default_rng(seed)
    voxels = rng.integers(0, 6, rng.integers(7, 12, 3), np.uint8)
    mask = rng.random(voxels.shape) < (0.95 if is_masked else 1)
    expected = np.vstack([count_lbptop(voxels, mask, 8, r, mapping) for r in np.atleast_1d(radius)])
    volume = tk.Volume(voxels)
    np.testing.assert_array_equal(tk.LBPTOP(8, radius, mapping, False)(volume, mask), expected.flat)
    probabilities = expected / expected.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(tk.LBPTOP(8, radius, mapping)(volume, mask), probabilities.flat)


def test_descriptor_passes_check_descriptor():
    tk.testing.check_descriptor(tk.make_descriptor("lbptop"))


def test_reversed_video_differs_only_in_the_temporal_planes():
    frame = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)
    video = np.stack([np.roll(frame, shift, axis=1) for shift in range(8)])
    forward, backward = tk.LBPTOP().transform([tk.Volume(video), tk.Volume(video[::-1])])
    planes = {name[:2] for name in tk.LBPTOP().get_feature_names_out()[forward != backward]}
    assert planes == {"xz", "yz"}


def test_images_and_thin_volumes_are_refused():
    with pytest.raises(ValueError, match="LBPTOP describes only volumes"):
        tk.LBPTOP()(np.zeros((9, 9), np.uint8))
    with pytest.raises(ValueError, match="2 x 9 x 9 voxels, but LBPTOP needs at least 3 x 3 x 3"):
        tk.LBPTOP()(tk.Volume(np.zeros((2, 9, 9))))
    with pytest.warns(tk.TextureWarning, match="nothing to measure"):
        features = tk.LBPTOP()(tk.Volume(np.zeros((5, 9, 9))), np.indices((5, 9, 9))[0] == 2)
    assert np.isnan(features).all()


def test_check_descriptor_detects_a_wrong_volume_map():
    class WrongMap(tk.Moments):
        supports_volumes = True

        def describe(self, image):
            if image.pixels.ndim == 2:
                return super().describe(image)
            return np.full(6, float(image.pixels.flat[0] + image.pixels.mean()))

        def describe_windows(self, image, window, step, out):
            tk.Descriptor.describe_windows(self, image, window, step, out)
            out += image.pixels.ndim == 3

    with pytest.raises(AssertionError, match="volume map matches window calls"):
        tk.testing.check_descriptor(WrongMap())
