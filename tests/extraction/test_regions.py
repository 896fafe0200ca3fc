import numpy as np
import pandas as pd
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage.measure import regionprops_table

import texturekit as tk
from tests.support import images

IMAGE = skimage.data.gravel()[:60, :80]
LABELS = np.kron([[1, 0, 4, 4], [9, 2, 0, 4], [9, 9, 2, 0]], np.ones((20, 20), np.uint16))
ignore_empty_warning = pytest.mark.filterwarnings("ignore:nothing to measure")


def describe_each_label(descriptor, image, labels, mask=True):
    label_values = np.unique(labels[labels != 0])
    return np.array([descriptor(image, (labels == label) & mask) for label in label_values])


@ignore_empty_warning
@given(images(3, 30), st.integers(0, 2**32 - 1), st.integers(1, 9))
def test_regions_equal_masked_calls_for_scattered_and_adjacent_objects(image, seed, block_size):
    rng = np.random.default_rng(seed)
    coarse = rng.choice([0, -5, 1, 2, 300, 2**62], (30, 30))
    labels = np.kron(coarse, np.ones((block_size, block_size), int))[: len(image), : image.shape[1]]
    labels[0, 0], mask = 1, rng.random(image.shape) > 0.05
    descriptor = tk.Concat([tk.Moments(), tk.GLCM(), tk.LBP()], weights=[1, 2, 3], n_jobs=2)
    table = descriptor.regions(image, labels, mask, count=True)
    label_values, counts = np.unique(labels[labels != 0], return_counts=True)
    assert (list(table.index), list(table.pop("n_pixels"))) == (list(label_values), list(counts))
    np.testing.assert_allclose(
        table, describe_each_label(descriptor, image, labels, mask), atol=1e-12
    )


def test_regions_table_joins_with_regionprops():
    shapes = pd.DataFrame(regionprops_table(LABELS, IMAGE, ["label", "area", "intensity_mean"]))
    joined = shapes.join(tk.Moments().regions(IMAGE, LABELS, count=True), on="label")
    np.testing.assert_allclose(joined["mean"], joined["intensity_mean"])
    np.testing.assert_array_equal(joined["n_pixels"], joined["area"])


def test_regions_sorts_many_sparse_labels():
    rng = np.random.default_rng(0)
    sparse_labels = rng.permutation(np.arange(1, 90_001, dtype=np.uint64) << np.uint64(47))
    image = rng.integers(0, 256, (600, 900), np.uint8)
    labels = sparse_labels.reshape(300, 300).repeat(2, axis=0).repeat(3, axis=1)
    table = tk.Moments(n_jobs=2).regions(image, labels)
    means = image.reshape(300, 2, 300, 3).mean(axis=(1, 3)).ravel()
    assert table.index.is_monotonic_increasing
    np.testing.assert_allclose(table["mean"].loc[sparse_labels], means)


@pytest.mark.parametrize("dtype", ["u1", ">u2", "i4", "f4", "f8"])
def test_regions_accepts_any_label_dtype_and_layout(dtype):
    table = tk.LBP().regions(np.asfortranarray(IMAGE), np.asfortranarray(LABELS.astype(dtype)))
    pd.testing.assert_frame_equal(table, tk.LBP().regions(IMAGE, LABELS))


def test_regions_accepts_boolean_and_all_zero_labels():
    assert list(tk.LBP().regions(IMAGE, LABELS > 0).index) == [1]
    table = tk.LBP().regions(IMAGE, 0 * LABELS, count=True)
    assert (table.shape, table.index.name) == ((0, 11), "label")


@pytest.mark.parametrize("name", ["labels.png", "labels.tif"])
def test_regions_reads_palette_and_grey_rgb_label_files(tmp_path, name):
    paletted = Image.fromarray(LABELS.astype(np.uint8))
    grey = paletted.convert("RGB")
    paletted.putpalette(np.random.default_rng(0).bytes(768))
    for label_image in paletted, grey:
        label_image.save(tmp_path / name)
        table = tk.LBP().regions(IMAGE, tmp_path / name)
        pd.testing.assert_frame_equal(table, tk.LBP().regions(IMAGE, LABELS))


def test_regions_masks_nan_per_channel():
    image = np.dstack([IMAGE, IMAGE[::-1]]) / 255
    image[:25, :5, 1] = np.nan
    descriptor = tk.GLCM(channels=(1, 0))
    table = descriptor.regions(image, LABELS)
    assert table.columns[0].startswith("ch1_")
    np.testing.assert_allclose(table, describe_each_label(descriptor, image, LABELS))


def test_empty_regions_give_nan_and_one_warning():
    image, labels = np.where(LABELS == 2, np.nan, IMAGE / 255), LABELS.copy()
    labels[0, 25] = 5
    with pytest.warns(tk.TextureWarning, match="in label 2, label 5:") as caught:
        table = tk.Concat([tk.LBP(), tk.LTP()]).regions(image, labels)
    assert len(caught) == 1
    assert list(table.index[table.isna().any(axis=1)]) == [2, 5]


def test_regions_checks_value_range_of_labeled_pixels_only():
    image = np.where(LABELS > 0, IMAGE / 255, np.inf)
    np.testing.assert_allclose(tk.GLCM().regions(image, LABELS), tk.GLCM().regions(IMAGE, LABELS))
    with pytest.raises(tk.UnknownRangeError):
        tk.GLCM().regions(IMAGE * np.uint16(16), LABELS)
    narrow = tk.GLCM(value_range=(60, 160))
    with pytest.warns(tk.TextureWarning, match="clipped") as caught:
        table = narrow.regions(IMAGE, LABELS)
    assert len(caught) == 1
    np.testing.assert_allclose(table, describe_each_label(narrow, IMAGE.clip(60, 160), LABELS))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (LABELS[1:], "has shape"),
        (LABELS / 2, "whole numbers"),
        (np.where(LABELS, np.inf, 0), "whole numbers"),
        (np.dstack([LABELS, LABELS, 0 * LABELS]), "in colour"),
    ],
)
def test_regions_rejects_invalid_labels(labels, message):
    with pytest.raises(ValueError, match=f"label image.*{message}"):
        tk.LBP().regions(IMAGE, labels)


def test_check_descriptor_detects_inconsistent_regions():
    class NanIgnoringMoments(tk.Moments):
        def regions(self, image, labels):
            return super().regions(np.nan_to_num(image), labels)

    with pytest.raises(AssertionError, match="regions match masked calls"):
        tk.testing.check_descriptor(NanIgnoringMoments())
