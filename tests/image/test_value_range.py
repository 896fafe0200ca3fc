"""Fitted ranges ignore outliers, and scales that do not align are rejected."""

import pickle

import numpy as np
import pandas as pd
import pytest
import skimage.data
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import texturekit as tk
from texturekit import cli

GREY = skimage.data.grass()[:64, :64]
DEEP = [skimage.data.grass()[top : top + 64, :64] * np.int16(16) for top in (0, 100, 200)]
CLEAN_RANGE = np.min(DEEP), np.max(DEEP)


def fit_range(images):
    return tk.Moments().fit(images).value_range_


def with_pixels(image, values, dtype):
    changed = image.astype(dtype)
    changed.flat[7 : 7 + len(values)] = values
    return changed


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        ("u2", [65535]),
        ("u2", [20_000, 35_000, 50_000, 65_535]),
        ("i2", [-9999]),
        ("i2", [-9999, 14_000]),
        ("i2", [-9999] * 2000),
        ("i4", [-9999, 65535, 2**31 - 1]),
        ("f4", [np.finfo("f4").min, np.finfo("f4").max, -9999]),
        ("f8", [-1e200]),
    ],
)
def test_outliers_do_not_move_the_fitted_range(dtype, values):
    clean = [image.astype(dtype) for image in DEEP]
    images = [*clean, with_pixels(DEEP[0], values, dtype)]
    moments = tk.Moments().fit(images)
    assert moments.value_range_ == CLEAN_RANGE
    with pytest.warns(tk.TextureWarning, match="clipped in image 3$"):
        rows = moments.transform(images)
    np.testing.assert_array_equal(rows[:3], tk.Moments().fit_transform(clean))


def test_image_of_no_data_alone_does_not_move_the_fitted_range():
    assert fit_range([*DEEP, np.full((9, 9), -9999, np.int16)]) == CLEAN_RANGE


def test_outlier_among_unit_floats_leaves_the_unit_range():
    assert fit_range([with_pixels(GREY / 255, [-9999], "f4")]) == (0, 1)


@given(
    st.integers(0, 2**32 - 1),
    st.sampled_from(["normal", "uniform", "exponential", "laplace"]),
    st.sampled_from(["i4", "f4", "f8"]),
    st.integers(2, 200),
)
def test_clean_data_keeps_its_minimum_and_maximum(seed, distribution, dtype, size):
    images = (
        300 * getattr(np.random.default_rng(seed), distribution)(size=(3, size, size))
    ).astype(dtype)
    assert fit_range(images) == (images.min(), images.max())


def test_black_background_and_binary_image_have_no_outliers():
    dark = np.random.default_rng(0).integers(100, 120, (64, 64), np.uint16)
    assert fit_range([with_pixels(dark + 3000, [0] * 99, "u2")]) == (0, dark.max() + 3000)
    assert fit_range([with_pixels(0 * dark, [65535], "u2")]) == (0, 65535)


def test_fitted_range_rejects_the_other_kind_after_pickling():
    on_integers = pickle.loads(pickle.dumps(tk.Moments().fit(DEEP)))
    with pytest.raises(ValueError, match=r"float64, .* fitted to integers: .*value_range"):
        on_integers(GREY / 255)
    with pytest.raises(ValueError, match=r"int16, .* fitted to floats"):
        tk.Moments().fit([GREY / 255])(DEEP[0])


def test_range_of_format_version_1_rejects_unit_floats():
    moments = tk.Moments()
    moments.value_range_ = (0.0, 4080.0)
    np.testing.assert_array_equal(moments(DEEP[0]), moments(DEEP[0].astype(float)))
    with pytest.raises(ValueError, match="fitted to integers"):
        moments(GREY / 255)


def run_extract(directory, images, *options):
    for name, image in zip("ab", images, strict=True):
        tifffile.imwrite(directory / f"{name}.tif", image)
    out = directory / "out.csv"
    status = cli.run(["extract", str(directory), "-d", "moments", "-o", str(out), *options])
    return None if status else pd.read_csv(out)["mean"].tolist()


@pytest.mark.parametrize(
    "images",
    [
        (GREY, DEEP[0]),
        (DEEP[0], GREY / 255),
        (GREY, GREY / 2),
        (DEEP[0], DEEP[0] / 2),
        (GREY / 255, GREY / 1),
    ],
)
def test_scales_that_do_not_align_are_an_error_that_names_two_files(tmp_path, capsys, images):
    assert run_extract(tmp_path, images) is None
    message = capsys.readouterr().err
    assert all(text in message for text in ("a.tif is", "b.tif is", "convert them"))


@pytest.mark.parametrize(
    ("other", "options"),
    [(GREY / 255, []), (GREY * np.uint16(257), []), (DEEP[0], ["--value-range", "0,4080"])],
)
def test_certain_scales_align_with_uint8(tmp_path, other, options):
    assert run_extract(tmp_path, (GREY, other), *options) == pytest.approx([GREY.mean()] * 2)


def test_one_wide_value_range_for_uint8_and_deeper_images_is_an_error():
    with pytest.raises(ValueError, match="image 0 is uint8 but image 1 is int16"):
        tk.Moments(value_range=(0, 4080)).transform([GREY, DEEP[0]])


def test_wide_value_range_for_unit_floats_and_integers_is_an_error():
    with pytest.raises(ValueError, match=r"image 0 is float within \[0, 1\] but image 1 is int16"):
        tk.Moments(value_range=(0, 4080)).transform([GREY / 255, DEEP[0]])


def test_tiny_bright_object_is_not_an_outlier():
    random = np.random.default_rng(0)
    image = random.poisson(100, (512, 512)).astype(np.uint16)
    image[:12, :12] = random.poisson(3000, (12, 12))
    assert fit_range([image]) == (image.min(), image.max())


def test_hot_column_does_not_move_the_fitted_range():
    image = DEEP[0].copy()
    image[:, 5] = 16383
    assert fit_range([*DEEP, image]) == CLEAN_RANGE


def test_negative_marker_is_an_outlier_of_wide_data():
    wide = DEEP[0] * np.int16(7)
    assert fit_range([wide, with_pixels(wide, [-9999], "i2")]) == (wide.min(), wide.max())


def test_scattered_hot_values_do_not_extend_the_range_step_by_step():
    _, high = fit_range([with_pixels(DEEP[0], range(6000, 60_000, 3000), "u2"), *DEEP])
    assert high <= 2 * CLEAN_RANGE[1]
