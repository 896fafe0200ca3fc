import numpy as np
import pytest
from PIL import Image
from skimage.data import brick, grass, gravel

import texturekit as tk
from texturekit.synthesis import duplicates, near_duplicates


def make_constant_images(*values):
    return [np.full((8, 8), value, float) for value in values]


def compute_mean(image):
    return [image.mean()]


@pytest.mark.parametrize("method", ["threshold", "clustering"])
@pytest.mark.parametrize("descriptor", [None, "lbp", tk.GLCM()])
def test_cropped_copy_is_detected_with_any_descriptor(method, descriptor):
    result = near_duplicates(
        [brick(), grass(), gravel(), grass()[9:, 9:]], descriptor, method=method
    )
    assert result.keep.tolist() == [True, True, True, False]
    assert result.pairs[["kept", "dropped"]].to_numpy().tolist() == [[1, 3]]


def test_representative_is_never_dropped():
    result = near_duplicates(
        make_constant_images(0, 2, 4, 4.5, 9), compute_mean, threshold=2, metric="l1"
    )
    assert result.pairs.to_numpy().tolist() == [[2, 3, 0.5], [0, 1, 2]]


@pytest.mark.parametrize("metric", ["chi2", "log-likelihood"])
def test_result_is_independent_of_chunk_size(metric, monkeypatch):
    images = np.random.default_rng(0).random((60, 1, 3)).repeat(2, axis=1)
    options = {"descriptor": np.ravel, "threshold": 0.03, "metric": metric}
    expected = near_duplicates(list(images), **options)
    monkeypatch.setattr(duplicates, "_CHUNK_ROWS", 7)
    assert near_duplicates(list(images), **options).pairs.equals(expected.pairs)
    assert 1 < expected.keep.sum() < 60
    assert expected.keep[expected.pairs["kept"]].all()


def test_one_equal_feature_does_not_make_duplicates():
    def compute_moments(image):
        return [image.mean(), image.std()]

    images = [grass() / 1, gravel() * 0.5]
    images[1] += images[0][256:].mean() - images[1][256:].mean() + 1e-3
    result = near_duplicates(images, compute_moments)
    assert result.keep.all()
    assert near_duplicates(images, compute_moments, threshold=result.threshold).keep.all()


def test_blank_images_do_not_affect_threshold():
    images = [grass(), grass()[9:, 9:], *np.zeros((3, 32, 32))]
    assert near_duplicates(images).keep.tolist() == [True, False, True, False, False]


def test_masked_images_are_halved_by_valid_pixels():
    top = np.indices((512, 512))[0] < 200
    images = [(brick(), top), (grass(), top), np.where(top, np.roll(grass(), 3, 1), np.nan)]
    assert near_duplicates(images).keep.tolist() == [True, True, False]


def test_clustering_rejects_too_many_images_before_reading():
    with pytest.raises(ValueError, match="at most 10,000"):
        near_duplicates(["missing.png"] * 10_001, method="clustering")


def test_clustering_keeps_medoid():
    options = {"method": "clustering", "threshold": 2, "metric": "l1"}
    assert near_duplicates(
        make_constant_images(0, 1, 2, 9), compute_mean, **options
    ).keep.tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize("count", [0, 1])
def test_fewer_than_two_images_give_no_pairs(count, tmp_path):
    result = near_duplicates([grass()] * count)
    assert result.keep.tolist() == [True] * count
    with pytest.raises(ValueError, match="no pairs"):
        result.save_sheet(tmp_path / "pairs.png")


def test_save_sheet_draws_pairs_and_does_not_overwrite(tmp_path):
    result = near_duplicates(
        make_constant_images(0.2, 1, 0.4), compute_mean, threshold=0.3, metric="l1"
    )
    result.save_sheet(tmp_path / "pairs.png")
    with Image.open(tmp_path / "pairs.png") as montage:
        assert [montage.getpixel((x, 99))[0] for x in (99, 299)] == [51, 102]
    with pytest.raises(FileExistsError):
        result.save_sheet(tmp_path / "pairs.png")
    with pytest.raises(ValueError, match=r"\.png or \.jpg"):
        result.save_sheet(tmp_path / "pairs.txt")


def test_nan_features_raise_with_image_name():
    with pytest.raises(ValueError, match="returned NaN for image 1"):
        near_duplicates(make_constant_images(0, 1), lambda image: [np.nan if image.any() else 0])


def test_halves_keep_file_metadata_and_channel_axis(tmp_path):
    greys = [brick()[:96, :96], grass()[:96, :96]]
    paths = [tmp_path / "0.png", tmp_path / "1.png"]
    for grey, path in zip(greys, paths, strict=True):
        Image.fromarray(grey).save(path)
    expected = near_duplicates(greys, tk.LBP()).threshold
    assert near_duplicates(paths, tk.LBP(channels=(2,))).threshold == expected
    stacks = [np.stack([grey] * 3) for grey in greys]
    assert near_duplicates(stacks, tk.LBP(channel_axis=0)).threshold == expected
