"""Behaviour that every descriptor inherits from the base class."""

import numpy as np
import pandas as pd
import pytest
import skimage.data
from PIL import Image
from sklearn.base import clone

import texturekit as tk
from texturekit._extraction.context import ExtractionContext
from texturekit._extraction.features import RowExtractor, extract_features
from texturekit._image.masks import MAX_MAGNITUDE

IMAGE = skimage.data.gravel()[:24, :30]


class Brightness(tk.Descriptor):
    power: int = 1
    needs_range = True

    def feature_names(self):
        return ["brightness"]

    def describe(self, image):
        return [np.mean(image.inside(image.scaled()) ** self.power)]


class CustomConstructor(Brightness):
    def __init__(self, power=2):
        self.power = power


@pytest.mark.parametrize("descriptor", [Brightness(), CustomConstructor()])
def test_custom_descriptor_passes_check_descriptor(descriptor):
    tk.testing.check_descriptor(descriptor)


@pytest.mark.parametrize(
    ("describe", "rule"),
    [
        (lambda image: image.scaled()[0], "length is fixed"),
        (lambda image: [1.0], "features depend on image"),
        (lambda image: [image.scaled().mean()], "masked pixels are ignored"),
        (lambda image: [image.inside().mean()], "mask forms agree|dtype invariance"),
        (lambda image: [np.inf if np.ptp(image.pixels) == 0 else image.scaled().std()], "flat"),
    ],
)
def test_check_descriptor_names_failed_check(describe, rule):
    class _Broken(Brightness):
        def describe(self, image):
            return describe(image)

    with pytest.raises(AssertionError, match=rule):
        tk.testing.check_descriptor(_Broken())


def test_transform_accepts_every_batch_type(tmp_path):
    path, mask_path = tmp_path / "image.png", tmp_path / "mask.png"
    Image.fromarray(IMAGE).save(path)
    Image.new("RGBA", IMAGE.shape[::-1], (255, 0, 0, 255)).save(mask_path)
    for batch in [
        [IMAGE, path],
        (str(path), (path, mask_path)),
        np.stack([IMAGE, IMAGE]),
        np.ma.stack([IMAGE, IMAGE]),
        np.stack([np.dstack([IMAGE] * 3)] * 2),
        np.array([str(path)] * 2),
        pd.Series([path, path], index=[7, 3]),
        pd.DataFrame({"path": [str(path)] * 2}),
        iter([IMAGE, IMAGE[..., None]]),
    ]:
        np.testing.assert_allclose(Brightness().fit_transform(batch), [[IMAGE.mean()]] * 2)
    assert Brightness().transform([]).shape == (0, 1)


@pytest.mark.parametrize(
    "single_image", [IMAGE, np.dstack([IMAGE] * 3), "image.png", Image.fromarray(IMAGE)]
)
def test_transform_rejects_single_image(single_image):
    with pytest.raises((ValueError, TypeError), match=r"pass \[image\]"):
        tk.LBP().transform(single_image)


@pytest.mark.parametrize(
    ("image", "mask", "message"),
    [
        (IMAGE[0], None, r"shape \(30,\)"),
        (np.zeros((9, 9, 9)), None, "neither grey nor RGB"),
        (IMAGE * 1j, None, "real numbers"),
        (None, None, "real numbers"),
        (IMAGE, IMAGE.T, r"mask of the image has shape \(30, 24\)"),
        (np.where(IMAGE > 99, np.inf, 0), None, "infinite"),
        (np.where(IMAGE > 99, np.finfo(float).min, 0), None, "beyond ±1e"),
    ],
)
def test_call_rejects_invalid_input(image, mask, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tk.LBP()(image, mask)


@pytest.mark.parametrize("sign", [1, -1])
def test_max_magnitude_does_not_overflow(sign):
    image = sign * IMAGE.astype(float)
    largest = image * (MAX_MAGNITUDE / 256)
    assert np.array_equal(tk.CLBP()(largest), tk.CLBP()(image))
    no_data = np.where(IMAGE > 250, np.finfo(float).min, largest)
    assert np.array_equal(tk.CLBP()(no_data, IMAGE <= 250), tk.CLBP()(image, IMAGE <= 250))


def test_transform_error_names_undersized_image():
    with pytest.raises(ValueError, match="image 2 is 2 x 30 pixels, but LBP needs at least 3 x 3"):
        tk.LBP(n_jobs=2).transform([IMAGE, IMAGE, IMAGE[:2]])


def test_mask_thinner_than_operator_gives_nan():
    with pytest.warns(tk.TextureWarning, match="nothing to measure in the image") as caught:
        assert np.isnan(tk.LBP()(IMAGE, mask=np.eye(*IMAGE.shape))).all()
    assert caught[0].filename == __file__


def test_masked_pixels_may_be_infinite():
    image, mask = IMAGE / 255, IMAGE > 100
    expected = Brightness()(image, mask)
    assert Brightness()(np.where(mask, image, -np.inf), mask) == expected


def test_unknown_range_error_suggests_value_range_and_fit():
    with pytest.raises(tk.UnknownRangeError, match=r"uint16.*value_range=.*fit"):
        Brightness()(IMAGE.astype(np.uint16))


def test_fit_learns_one_range_for_all_images():
    dark, bright = np.full((4, 4), 0.5), np.array([[-10.0, 92.0]])
    fitted = Brightness().fit([dark, bright])
    assert fitted.value_range_ == (-10, 92)
    np.testing.assert_allclose(fitted.transform([dark, IMAGE]), [[26.25], [IMAGE.mean()]])
    assert clone(fitted)(dark) == 127.5
    assert Brightness(value_range=(0, 5)).fit([bright])(dark) == 25.5


def test_out_of_range_values_are_clipped_with_one_warning():
    with pytest.warns(tk.TextureWarning, match="clipped in image 0, image 1") as caught:
        rows = Brightness(value_range=(10, 20)).transform([np.uint8([[0, 99]])] * 2)
    assert len(caught) == 1
    np.testing.assert_array_equal(rows, 127.5)


def test_channels_prefix_names_and_are_validated():
    descriptor = Brightness(channels=(2, 0))
    assert list(descriptor.get_feature_names_out()) == ["ch2_brightness", "ch0_brightness"]
    with pytest.raises(ValueError, match="channel 2, but the image has 1"):
        descriptor(IMAGE)


def test_extract_features_reads_each_image_once(tmp_path):
    class ReadCountingImage(tk.LazyImage):
        name, read_count = "counted", 0

        def read(self):
            self.read_count += 1
            return IMAGE

    items, progress = [ReadCountingImage(), tmp_path / "gone.png", ReadCountingImage()], []
    extractors = [
        RowExtractor.from_descriptor(descriptor) for descriptor in (tk.LBP(), Brightness())
    ]
    context = ExtractionContext()
    result = extract_features(
        extractors, items, context, skip_unreadable=True, advance=progress.append
    )
    assert (items[0].read_count, items[2].read_count, list(context.diagnostics.skipped)) == (
        1,
        1,
        [1],
    )
    assert [table.shape for table in result.features] == [(2, 10), (2, 1)]
    assert sum(progress) == 3


@pytest.mark.parametrize("parent", [tk.LBP, tk.GLCM, tk.Moments])
def test_overridden_describe_applies_to_call_transform_and_map(parent):
    class _Doubled(parent):
        def describe(self, image):
            return 2 * super().describe(image)

    image = np.random.default_rng(0).integers(0, 256, (16, 16), np.uint8)
    doubled, expected = _Doubled(), 2 * parent()(image)
    np.testing.assert_allclose(doubled(image), expected)
    np.testing.assert_allclose(doubled.transform([image])[0], expected)
    np.testing.assert_allclose(doubled.map(image, 16)[0, 0], expected, rtol=1e-6)


def test_describe_many_override_can_call_super():
    class _Doubled(tk.DWT):
        def describe_many(self, images):
            return 2 * super().describe_many(images)

    np.testing.assert_allclose(_Doubled()(np.eye(16)), 2 * tk.DWT()(np.eye(16)))
