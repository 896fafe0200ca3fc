"""The maps of GLCM and Moments, by sliding and by packing, against single calls."""

import warnings
from unittest import mock

import numpy as np
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from skimage.feature import graycomatrix, graycoprops

import texturekit as tk
from tests.support import images
from texturekit._kernels.sliding import SlidingGrid

pytestmark = pytest.mark.filterwarnings("ignore:.*nothing to measure:texturekit.TextureWarning")

ALL_FEATURES = tk.GLCM.FEATURES[:16]  # Those that GLCM derives from sliding sums.
each_descriptor = pytest.mark.parametrize(
    "descriptor", [tk.GLCM(features=ALL_FEATURES), tk.Moments()], ids=repr
)
glcms = st.builds(
    tk.GLCM,
    offsets=st.lists(
        st.tuples(st.integers(-3, 3), st.integers(-3, 3)).filter(any),
        min_size=1,
        max_size=3,
        unique_by=lambda pair: max(pair, (-pair[0], -pair[1])),
    ),
    levels=st.sampled_from([2, 5, 32, 256, 300]),
    features=st.just(ALL_FEATURES)
    | st.lists(st.sampled_from(ALL_FEATURES), min_size=1, unique=True),
    average=st.booleans(),
)
moments = st.builds(tk.Moments, levels=st.sampled_from([2, 5, 256, 300, 4096]))


def compute_map(descriptor, image, window, step=1, mask=None, *, slide=True):
    """Force sliding or packing, regardless of the estimated cost."""
    with mock.patch.object(
        SlidingGrid, "estimate_nanoseconds", return_value=0 if slide else np.inf
    ):
        return descriptor.map(image, window, step, mask)


def describe_each_window(descriptor, image, window, step=1, mask=None):
    mask = np.ones(image.shape, bool) if mask is None else mask
    step_y, step_x = np.broadcast_to(step, 2)
    pixels, masks = (
        np.lib.stride_tricks.sliding_window_view(plane, np.broadcast_to(window, 2))
        for plane in (image, mask)
    )
    rows = zip(pixels[::step_y, ::step_x], masks[::step_y, ::step_x], strict=True)
    return np.array([descriptor.transform(list(zip(*row, strict=True))) for row in rows])


def assert_matches_single_calls(descriptor, *arguments):
    expected = describe_each_window(descriptor, *arguments)
    for slide in (True, False):
        assert_allclose(compute_map(descriptor, *arguments, slide=slide), expected, 2e-7, 1e-9)


@st.composite
def map_arguments(draw, min_shape=(1, 1)):
    image = draw(images(smallest=9, largest=28))
    window = tuple(draw(st.integers(size, 9)) for size in min_shape)
    step = draw(st.tuples(*[st.sampled_from([1, 1, 2, 3, 11])] * 2))
    valid_fraction = draw(st.sampled_from([None, 0.98, 0.6, 0.2]))
    noise = np.random.default_rng(draw(st.integers(0, 99))).random(image.shape)
    return image, window, step, valid_fraction and noise < valid_fraction


@given(glcms, st.data())
def test_glcm_map_matches_single_calls(glcm, data):
    assert_matches_single_calls(glcm, *data.draw(map_arguments(glcm.min_shape())))


@given(moments, map_arguments())
def test_moments_map_matches_single_calls(descriptor, arguments):
    assert_matches_single_calls(descriptor, *arguments)


@pytest.mark.parametrize("name", ALL_FEATURES)
def test_glcm_map_of_one_feature_matches_map_of_all(name):
    image = skimage.data.grass()[:20, :30]
    single = compute_map(tk.GLCM(features=name), image, 7)[..., 0]
    assert_array_equal(
        single, compute_map(tk.GLCM(features=ALL_FEATURES), image, 7)[..., ALL_FEATURES.index(name)]
    )


@pytest.mark.parametrize(
    "descriptor",
    [
        tk.GLCM((1, -1), 4096, ALL_FEATURES, value_range=(0, 65535)),
        tk.Moments(65536, value_range=(0, 65535)),
    ],
    ids=repr,
)
@pytest.mark.parametrize("min_value", [0, 65500])
def test_map_matches_single_calls_at_max_levels(descriptor, min_value):
    image = np.random.default_rng(0).integers(min_value, 65536, (14, 15)).astype(np.uint16)
    assert_matches_single_calls(descriptor, image, (11, 12), 1, image % 7 > 0)


def test_moments_map_is_correct_when_cubes_exceed_int64():
    image = np.where(skimage.data.grass()[:201, :202] > 50, 65535, 0)
    assert_matches_single_calls(tk.Moments(65536, value_range=(0, 65535)), image, 200)


@each_descriptor
@pytest.mark.parametrize(("window", "step"), [(60, 35), ((3, 150), (41, 9)), ((150, 3), (9, 41))])
def test_map_matches_single_calls_for_large_and_elongated_windows(descriptor, window, step):
    assert_matches_single_calls(descriptor, skimage.data.camera()[:330, :340], window, step)


@each_descriptor
@pytest.mark.parametrize("window", [7, (4, 9)])
def test_map_is_independent_of_image_origin(descriptor, window):
    image, mask = skimage.data.camera()[:300, :320], np.ones((300, 320), bool)
    mask[:30, :30] = False
    whole = descriptor.map(image, window, mask=mask)
    assert_array_equal(descriptor.map(image[37:, 45:], window), whole[37:, 45:])


@each_descriptor
def test_sliding_sums_do_not_drift_after_noisy_windows(descriptor):
    image = np.random.default_rng(0).integers(0, 256, (240, 60), np.uint8)
    image[200:, 20:] = 201
    flat = descriptor.map(image, 7)[200:, 20:]
    assert_array_equal(flat, np.broadcast_to(descriptor(image[200:, 20:]), flat.shape))


def test_glcm_map_information_is_zero_for_independent_levels():
    image = np.tile(np.array([0, 0, 255, 255], np.uint8), (9, 10))
    glcm = tk.GLCM((0, 1), features=["information_correlation_1", "information_correlation_2"])
    assert not compute_map(glcm, image, (7, 13)).any()


@pytest.mark.parametrize("average", [True, False])
def test_glcm_map_cell_is_nan_when_one_offset_has_no_pair(average):
    image, mask = skimage.data.brick()[:12, :12], np.ones((12, 12), bool)
    mask[1:6:2] = False
    with warnings.catch_warnings(record=True, action="always") as caught:
        features = compute_map(tk.GLCM(average=average), image, 5, mask=mask)
    assert len(caught) == 1
    assert np.isnan(features[:3]).all()
    assert np.isfinite(features[3:]).all()


def test_glcm_map_matches_scikit_image():
    image, names = skimage.data.camera(), ("contrast", "homogeneity", "correlation", "entropy")
    features = tk.GLCM(features=names).map(image, 7)
    assert features.shape == (506, 506, 4)
    for y, x in np.random.default_rng(0).integers(0, 506, (200, 2)):
        grey = image[y : y + 7, x : x + 7] // 8
        matrices = graycomatrix(grey, [1], np.arange(4) * np.pi / 4, 32, symmetric=True)
        expected = [graycoprops(matrices, name).mean() for name in names]
        assert_allclose(features[y, x] * [1, 1, 1, np.log(2)], expected, atol=1e-6, rtol=1e-6)
