"""`color_space` on every route, against planes that are computed from their definitions."""

import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage.color import rgb2lab
from skimage.data import astronaut
from sklearn.base import clone

import texturekit as tk
from tests.reference.color_spaces import compute_opponent_planes
from texturekit.datasets.colors import has_color_images

# The differences of a photograph fit in a byte, and those of noise do not.
PHOTOGRAPH = astronaut()[100:140, 180:228]
NOISE = np.random.default_rng(0).integers(0, 256, PHOTOGRAPH.shape, np.uint8)
MASK = np.hypot(*(np.indices(PHOTOGRAPH.shape[:2]) - 21)) < 17
OPPONENT_RANGES = (0, 255), (-127.5, 127.5), (-255, 255)


class Pixels(tk.Descriptor):
    """The first valid pixels, as they are received."""

    supports_volumes = True

    def feature_names(self):
        return [f"p{index}" for index in range(64)]

    def describe(self, image):
        return image.inside()[:64]


class ScaledPixels(Pixels):
    needs_range = True

    def describe(self, image):
        return image.inside(image.scaled())[:64]


def describe_opponent_planes(descriptor, image, mask=None):
    return np.hstack(
        [
            clone(descriptor).set_params(color_space=None, value_range=bounds)(plane, mask)
            for plane, bounds in zip(compute_opponent_planes(image), OPPONENT_RANGES, strict=True)
        ]
    )


@pytest.mark.parametrize("image", [PHOTOGRAPH, NOISE], ids=["photograph", "noise"])
@pytest.mark.parametrize("cls", [tk.LTP, tk.Moments, tk.FirstOrder, Pixels, ScaledPixels])
def test_opponent_matches_reference_planes(cls, image):
    descriptor = cls(color_space="opponent")
    for mask in None, MASK:
        expected = describe_opponent_planes(descriptor, image, mask)
        assert_allclose(descriptor(image, mask), expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i8"])
def test_differences_do_not_overflow(dtype):
    bounds = max(np.iinfo(dtype).min, -(2**40)), min(np.iinfo(dtype).max, 2**40)
    image = np.random.default_rng(1).choice(bounds, (8, 8, 3)).astype(dtype)
    expected = np.ravel(compute_opponent_planes(image)[1:])
    assert_array_equal(Pixels(color_space="opponent")(image)[64:], expected)
    moments = tk.Moments(color_space="opponent", value_range=bounds)(image)
    levels = np.minimum(128 + 256 * expected[:64] // (bounds[1] - bounds[0]), 255)
    assert_allclose(moments[6], levels.mean())


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_rounding_of_float_colors_does_not_break_ties(dtype):
    lbp = tk.LBP(4, color_space="opponent")
    assert_array_equal(lbp((PHOTOGRAPH / 255).astype(dtype))[6:], lbp(PHOTOGRAPH)[6:])


def test_lab_matches_scikit_image():
    expected = np.moveaxis(rgb2lab(NOISE), -1, 0).reshape(3, -1)[:, :64].ravel()
    for image in NOISE, NOISE / 255:
        assert_allclose(Pixels(color_space="lab")(image), expected, atol=0.01)
    with pytest.raises(ValueError, match="value_range is required"):
        Pixels(color_space="lab")(NOISE.astype(np.uint16))


@pytest.mark.parametrize("space", ["opponent", "rgb", "lab"])
def test_grey_image_has_equal_colors(space):
    grey, descriptor = NOISE[..., 0], Pixels(color_space=space)
    for image in grey, grey[..., None]:
        assert_array_equal(descriptor(image), descriptor(np.dstack([grey] * 3)))
    assert space == "rgb" or not descriptor(grey)[64:].any()


def test_rgb_equals_channels():
    assert_array_equal(Pixels(color_space="rgb")(NOISE), Pixels(channels=(0, 1, 2))(NOISE))


def test_nan_in_one_color_masks_all_planes_and_alpha_is_ignored():
    image, descriptor = NOISE / 255, ScaledPixels(color_space="opponent")
    expected = descriptor(image, MASK)
    image[~MASK, 2] = np.nan
    assert_array_equal(descriptor(image), expected)
    assert_array_equal(descriptor(np.dstack([image, np.full(MASK.shape, np.nan)])), expected)


def test_fitted_range_is_that_of_the_colors():
    image = NOISE.astype(np.uint16) * 16
    descriptor = ScaledPixels(color_space="opponent").fit([image, image[..., 0]])
    assert descriptor.value_range_ == (0, 4080)
    assert_allclose(descriptor(image)[64:], descriptor(NOISE)[64:])


def test_batches_regions_and_maps_match_single_calls():
    ltp = tk.LTP(color_space="opponent")
    stack = np.stack([PHOTOGRAPH, NOISE])
    expected = [ltp(PHOTOGRAPH), ltp(NOISE)]
    assert_array_equal(ltp.transform(stack), expected)
    assert_array_equal(ltp.transform(da.from_array(stack)).compute(), expected)
    channels_first = tk.LTP(color_space="opponent", channel_axis=0)
    assert_array_equal(channels_first(np.moveaxis(NOISE, -1, 0)), expected[1])
    table = ltp.regions(PHOTOGRAPH, MASK.astype(int))
    assert_array_equal(table.loc[1], ltp(PHOTOGRAPH, MASK))
    assert [name[:4] for name in table.columns[::20]] == ["luma", "red_", "yell"]
    assert_allclose(ltp.map(PHOTOGRAPH, 16, 8)[1, 2], ltp(PHOTOGRAPH[8:24, 16:32]), atol=1e-6)


def test_pooled_map_has_one_encoding_for_all_tiles():
    image = np.tile(NOISE // 8, (1, 24, 1))
    image[:, 1030:, 0] += 100
    cells = tk.CLBP(color_space="opponent").map(image, 32, 32, boundary="image")
    expected = tk.CLBP().map(2 * compute_opponent_planes(image)[1], 32, 32, boundary="image")
    assert_array_equal(cells[..., 200:400], expected)


def test_volume_is_resampled_in_each_plane():
    voxels = NOISE.reshape(10, 12, 16, 3)
    radiomics = tk.Radiomics(families="firstorder", spacing=2, color_space="opponent")
    features = radiomics(tk.Volume(voxels)).reshape(3, -1)
    radiomics.color_space = None
    assert_allclose(features[2], radiomics(tk.Volume(compute_opponent_planes(voxels)[2])))


def test_fixed_width_bins_start_at_the_low_end_of_each_plane():
    glrlm = tk.GLRLM(binning="fixed-width", value_range=(0, 255), color_space="opponent")
    assert_allclose(glrlm(NOISE), describe_opponent_planes(glrlm, NOISE))


def test_concat_passes_color_space_to_parts_without_one():
    concat = tk.Concat({"a": Pixels(), "b": Pixels(color_space="rgb")}, [2, 1], color_space="lab")
    expected = [2 * Pixels(color_space="lab")(NOISE), Pixels(color_space="rgb")(NOISE)]
    assert_array_equal(concat(NOISE), np.hstack(expected))
    assert concat.get_feature_names_out()[[64, -1]].tolist() == ["a__lab_a_p0", "b__blue_p63"]
    assert concat.parts["a"].color_space is None


@pytest.mark.parametrize(
    ("descriptor", "image", "message"),
    [
        (Pixels(color_space="hsv"), NOISE, "color_space must be one of"),
        (Pixels(color_space="rgb", channels=0), NOISE, "both choose"),
        (tk.Concat([Pixels(channels=0)], color_space="rgb"), NOISE, "both choose"),
        (tk.Concat([Pixels(color_space="rgb")], channels=0), NOISE, "part with color_space"),
        (Pixels(color_space="rgb"), np.dstack([NOISE, NOISE]), "6 channels that are not colours"),
        (Pixels(color_space="lab"), tk.Volume(NOISE[None], channel_names="xyz"), "not colours"),
    ],
)
def test_invalid_use_is_rejected(descriptor, image, message):
    with pytest.raises(ValueError, match=message):
        descriptor(image)


@pytest.mark.parametrize("default", ["hsv", "lab", None])
def test_subclass_keeps_its_own_color_space_parameter(default):
    class _Annotated(Pixels):
        color_space: str | None = default

    class _WithInit(Pixels):
        def __init__(self, color_space=default):
            self.color_space = color_space

    class _WithAttribute(Pixels):
        def __init__(self):
            self.color_space = default

    for descriptor in _Annotated(), _Annotated(color_space="hsv"), _WithInit(), _WithAttribute():
        assert_array_equal(clone(descriptor).transform([NOISE]), [Pixels()(NOISE)])
    expected = Pixels(color_space=None if default else "rgb")(NOISE)
    assert_array_equal(_WithInit("rgb")(NOISE), expected)


def test_own_color_space_keeps_its_position_and_value():
    class _Parameter(Pixels):
        size: int
        color_space: str = "hsv"

    class _Child(_Parameter):
        gain: int = 1

    class _Attribute(Pixels):
        color_space = "lab"

    child = clone(_Child(3, "lab", 2, n_jobs=1))
    assert (child.size, child.color_space, child.gain, child.n_features) == (3, "lab", 2, 64)
    assert (_Attribute().color_space, _Attribute().n_features) == ("lab", 64)


def test_pickle_without_color_space_is_grey():
    descriptor = Pixels()
    del descriptor.color_space
    assert_array_equal(clone(pickle.loads(pickle.dumps(descriptor)))(NOISE), Pixels()(NOISE))


def test_has_color_images_ignores_equal_colors_and_unreadable_files(tmp_path):
    images = [NOISE[..., 0], np.dstack([NOISE[..., 0]] * 3), tmp_path / "missing.png"]
    assert not has_color_images(tk.Dataset(images, [0, 1, 1]))
    assert has_color_images(tk.Dataset([*images, NOISE], [0, 1, 1, 0]))
