"""Edge cases that other LBP implementations get wrong, and the errors for invalid input."""

import tracemalloc

import numpy as np
import pytest
import skimage.data

import texturekit as tk


@pytest.mark.parametrize(("points", "radius", "code"), [(24, 3, 13), (16, 2, 9)])
@pytest.mark.parametrize("dtype", ["u1", "i4", "f4", "f8"])
def test_lbp_gives_one_code_on_ramp(points, radius, code, dtype):
    ramp = (np.indices((64, 64)).sum(axis=0) + 20).astype(dtype)
    assert set(tk.LBP(points, radius).codes(ramp).compressed()) == {code}


def test_plain_lbp_with_32_points_gives_codes_but_rejects_histogram():
    lbp, flat = tk.LBP(32, 4, "plain"), np.zeros((9, 9), np.uint8)
    codes = lbp.codes(flat)
    assert (codes.dtype, codes.compressed().tolist()) == (np.uint32, [2**32 - 1])
    for action in (lambda: lbp(flat), lbp.get_feature_names_out):
        with pytest.raises(ValueError, match=r"4,294,967,296 bins.*riu2"):
            action()


def test_lbp_counts_only_complete_neighborhoods():
    counts = tk.LBP(24, 3, normalize=False)(np.full((16, 16), 90, np.uint8))
    assert counts[24] == counts.sum() == 100


def test_length_and_names_do_not_depend_on_image():
    lbp = tk.LBP()
    assert lbp.transform([np.zeros((8, 8)), skimage.data.brick()[:30, :30]]).shape == (2, 10)
    assert list(lbp.get_feature_names_out()[-2:]) == ["p8_r1_S_ones8", "p8_r1_S_nonuniform"]


def test_feature_names_follow_joint_histogram_order():
    clbp = tk.CLBP(4)
    image = np.uint8([[0, 9, 0], [0, 5, 9], [0, 4, 0]])
    (name,) = clbp.get_feature_names_out()[clbp(image) > 0]
    assert name == "p4_r1_S_ones2_M_ones3_C_1"


@pytest.mark.parametrize("mapping", ["u2", "ri", "plain"])
def test_bins_are_named_by_their_code(mapping):
    lbp = tk.LBP(mapping=mapping)
    east_and_north_east = np.uint8([[0, 0, 99], [0, 5, 9], [0, 0, 0]])
    assert lbp.get_feature_names_out()[lbp(east_and_north_east).argmax()] == "p8_r1_S_code3"


def test_ri_with_24_points_is_rotation_invariant():
    image, lbp = skimage.data.grass()[:40, :40], tk.LBP(24, 3, "ri")
    assert lbp.n_features == 699_252
    np.testing.assert_array_equal(lbp(np.rot90(image)), lbp(image))
    assert lbp(np.zeros((7, 7)))[-1] == 1


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_rounding_noise_gives_features_of_flat_image(dtype):
    flat = np.full((30, 30), 1 / 3, dtype)
    noisy = np.where(np.random.default_rng(0).random(flat.shape) < 0.5, flat, np.nextafter(flat, 1))
    for descriptor in (tk.LBP(16, 2), tk.CLBP(16, 2), tk.LTP(threshold=0), tk.MRELBP()):
        np.testing.assert_array_equal(descriptor(noisy), descriptor(np.zeros(flat.shape)))


def test_outlier_pixel_does_not_change_distant_codes():
    image = skimage.data.grass()[:40, :40].astype(np.float32)
    expected = tk.LBP().codes(image)[:, 5:]
    image[0, 0] = np.finfo(np.float32).min
    np.testing.assert_array_equal(tk.LBP().codes(image)[:, 5:], expected)


def test_codes_have_image_shape_minimal_dtype_and_names():
    clbp = tk.CLBP((8, 24), (1, 3), "u2", components="S/M")
    codes = clbp.codes(skimage.data.astronaut()[:20, :30])
    assert (codes.shape, codes.dtype) == ((4, 20, 30), np.uint16)
    assert [plane.count() for plane in codes] == [18 * 28] * 2 + [14 * 24] * 2
    assert clbp.plane_names() == ["p8_r1_S", "p8_r1_M", "p24_r3_S", "p24_r3_M"]


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
def test_histogram_allocates_less_memory_than_image(dtype):
    image = np.tile(skimage.data.grass(), (8, 8)).astype(dtype).T
    tk.CLBP()(image[:9, :9])
    tracemalloc.start()
    tk.CLBP()(image)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < image.nbytes / 4


@pytest.mark.parametrize(
    ("descriptor", "message"),
    [
        (tk.LBP(points=33), "points must be an integer from 1 to 32, got 33"),
        (tk.LBP(points=8.5), "points must be an integer"),
        (tk.LBP(radius=0), "radius must be a number"),
        (tk.LBP(radius=np.nan), "radius must be a number"),
        (tk.LBP((8, 16), (1, 2, 3)), "points has 2 values but radius has 3"),
        (tk.LBP((8, 8), 1), "must not repeat"),
        (tk.LBP(mapping="uniform"), "mapping must be one of riu2, u2, ri, plain"),
        (tk.CLBP(16, 2, "plain"), "bins"),
        (tk.LTP(threshold=-1), "threshold"),
        (tk.MRELBP((2, 3)), "radii must be even"),
        (tk.LBP(radius=10), "the image is 20 x 20 pixels, but LBP needs at least 21 x 21"),
    ],
)
def test_invalid_input_raises_descriptive_error(descriptor, message):
    with pytest.raises(ValueError, match=message):
        descriptor(np.zeros((20, 20), np.uint8))
