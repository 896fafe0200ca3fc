import numpy as np
import pytest
import tifffile
from hypothesis import assume, given
from hypothesis import strategies as st
from PIL import Image
from skimage.data import astronaut, gravel

from texturekit.synthesis import augment

IDENTITY = {"shift": 0, "rotation": 0, "shear": 0, "zoom": 0, "flip": False, "brightness": 0}


def make_coordinate_image(height, width):
    """Return each pixel's (x, y) plus 100, which distinguishes it from a warp's zero fill."""
    return np.dstack(np.meshgrid(np.arange(width), np.arange(height))) + 100.0


def estimate_matrices(**options):
    views = augment(make_coordinate_image(200, 200), 200, size=20, **IDENTITY | options)
    return np.stack([views[:, 0, -1] - views[:, 0, 0], views[:, -1, 0] - views[:, 0, 0]], 2) / 19


@given(
    shape=st.tuples(st.integers(20, 70), st.integers(20, 70)),
    size=st.integers(4, 60),
    rotation=st.floats(0, 180),
    shear=st.floats(0, 40),
    zoom=st.floats(0, 1),
)
def test_views_have_no_padded_border(shape, size, rotation, shear, zoom):
    options = {"size": size, "rotation": rotation, "shear": shear, "zoom": zoom, "brightness": 0}
    try:
        views = augment(make_coordinate_image(*shape), 30, **options)
    except ValueError as error:
        max_size = int(str(error).split("at most ")[1].split(",")[0])
        assume(max_size >= 4)
        views = augment(make_coordinate_image(*shape), 30, **options | {"size": max_size})
    # Filled, repeated or mirrored pixels would bend the ramps. Bicubic weights ripple a little.
    assert views.min() >= 101
    assert (views.max(axis=(0, 1, 2)) <= np.add(shape[::-1], 98)).all()
    for axis in (1, 2):
        assert np.abs(np.diff(views, 2, axis)).max() < 0.4


def test_identity_view_is_center_crop():
    np.testing.assert_array_equal(
        augment(astronaut(), 1, size=100, **IDENTITY)[0], astronaut()[206:306, 206:306]
    )


def test_each_parameter_covers_its_range():
    rotations = estimate_matrices(rotation=30)
    angles = np.degrees(np.arctan2(rotations[:, 1, 0], rotations[:, 0, 0]))
    assert [angles.min(), angles.max()] == pytest.approx([-30, 30], abs=2)
    shear_angles = np.degrees(np.arctan(estimate_matrices(shear=20)[:, 0, 1]))
    assert [shear_angles.min(), shear_angles.max()] == pytest.approx([-20, 20], abs=2)
    scales = estimate_matrices(zoom=1)[:, 0, 0]
    assert [scales.min(), np.median(scales), scales.max()] == pytest.approx([0.5, 1, 2], rel=0.1)
    assert (np.linalg.det(estimate_matrices(flip=True)) < 0).mean() == pytest.approx(0.5, abs=0.1)
    brightened = augment(
        np.full((9, 9), 100, np.uint8), 200, size=2, **IDENTITY | {"brightness": 0.3}
    )
    assert [brightened.min(), brightened.max()] == pytest.approx([70, 130], abs=2)
    offsets = (
        augment(make_coordinate_image(60, 200), 200, size=20, **IDENTITY | {"shift": 1})[:, 0, 0]
        - 100
    )
    assert [*offsets.min(axis=0), *offsets.max(axis=0)] == pytest.approx([2, 2, 178, 38], abs=4)


def test_seamless_views_wrap_at_any_size():
    wave = 5 + np.sin(2 * np.pi * np.arange(32) / 32) * np.ones((32, 1))
    views = augment(wave, 20, size=100, brightness=0, seamless=True)
    assert views.min() > 3.9
    assert max(np.abs(np.diff(views, 2, axis)).max() for axis in (1, 2)) < 0.13


def test_views_are_seeded_and_independent_of_count():
    views = augment(gravel(), 5, size=32, seed=1)
    np.testing.assert_array_equal(views[:2], augment(gravel(), 2, size=32, seed=1))
    assert len({view.tobytes() for view in [*views, *augment(gravel(), 5, size=32)]}) == 10


@pytest.mark.parametrize(("dtype", "white"), [(np.uint8, 255), (np.uint16, 65535), (np.float32, 1)])
@pytest.mark.parametrize("channels", [(), (1,), (3,), (4,)])
def test_dtype_and_channels_are_preserved_without_overflow(dtype, white, channels):
    views = augment(np.full((40, 40, *channels), white, dtype), 20, size=16)
    assert (views.shape, views.dtype) == ((20, 16, 16, *channels), dtype)
    assert 0.79 * white < views.min() < views.max() == white
    assert channels != (4,) or views[..., 3].min() == pytest.approx(white)


@pytest.mark.parametrize(("level", "unit"), [(1e10, 1), (0, 1e-60), (0, 1e100)])
def test_views_are_invariant_to_offset_and_scale(level, unit):
    options = {"n": 2, "size": 32, "brightness": 0}
    views = (augment(level + unit * gravel().astype(float), **options) - level) / unit
    np.testing.assert_allclose(views, augment(gravel(), **options), atol=0.51)


@pytest.mark.parametrize(("dtype", "white"), [(float, 255), (int, 255), (np.float16, 60_000)])
def test_overshoot_is_clipped(dtype, white):
    views = augment((gravel() > 128).astype(dtype) * white, 9, size=32)
    assert views.min() == 0
    assert np.isfinite(views).all()


def test_value_range_sets_black_and_white():
    image = (gravel() > 128) * np.int16(4000) - 1000
    views = augment(image, 20, size=32, value_range=(-1000, 3000))
    assert set(views.min(axis=(1, 2))) == {-1000}
    assert views.max() == 3000


def test_path_gives_same_views_as_array(tmp_path):
    Image.fromarray(astronaut()[:250, :250]).save(tmp_path / "a.png")
    np.testing.assert_array_equal(
        augment(tmp_path / "a.png", 2), augment(astronaut()[:250, :250], 2)
    )


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.zeros((128, 128)), {}, "do not fit.*at most 96"),
        (np.full((300, 300), np.nan), {}, "non-finite pixels"),
        (np.ma.masked_equal(np.eye(300), 1), {}, "masked"),
        (np.zeros((300, 300)), {"zoom": -1}, "zoom must be"),
        (np.zeros((300, 300)), {"flip": "no"}, "True or False"),
    ],
)
def test_augment_rejects_invalid_input(image, options, message):
    with pytest.raises(ValueError, match=message):
        augment(image, **options)


def test_augment_scales_fourth_band_of_multiband_file(tmp_path):
    bands = np.full((64, 64, 4), 100, np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", bands, photometric="minisblack", planarconfig="contig")
    views = augment(tmp_path / "a.tif", 4, size=16)
    np.testing.assert_array_equal(views[..., 3], views[..., 0])
