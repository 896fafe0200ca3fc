"""Scores and separation labels must not be optimistically biased."""

import numpy as np
import pandas as pd
import pytest
import skimage.data
from PIL import Image
from sklearn.compose import ColumnTransformer

import texturekit as tk


@pytest.fixture(scope="module")
def patches():
    photographs = skimage.data.brick(), skimage.data.grass()
    images = [image[:48, left : left + 48] for image in photographs for left in range(0, 480, 40)]
    return tk.Dataset(images, ["brick"] * 12 + ["grass"] * 12)


def test_rotated_or_tiled_dataset_stays_ungrouped(patches):
    for data in (tk.datasets.rotate(patches, [0, 90]), tk.datasets.cut_tiles(patches, 24)):
        results = tk.evaluate(data.subset(classes=["brick", "grass"]), "lbp")
        assert set(results.table.separation) == {"ungrouped"}
        assert results.cautions


def test_rotated_copies_do_not_narrow_confidence_interval(patches):
    rotated = (tk.datasets.rotate(patches, angles) for angles in ([0], [0, 90, 180, 270]))
    original, augmented = (tk.evaluate(data, "clbp").summary.iloc[0] for data in rotated)
    assert augmented.accuracy == original.accuracy == 1
    assert augmented.accuracy_low == original.accuracy_low


def test_summary_weights_accuracy_by_test_count(patches):
    mislabelled = tk.Dataset(patches.images, ["grass", *patches.labels[1:]])
    train = [*range(1, 6), *range(12, 18)]
    results = tk.evaluate(mislabelled, "clbp", cv=[(train, [0]), (train, [6, 7, 20])])
    assert results.table.accuracy.tolist() == [0, 1]
    assert results.summary.accuracy.item() == 0.75


def test_gaussian_noise_is_equal_for_grey_and_grey_rgb():
    grey, noise = skimage.data.grass()[:20, :20], tk.evaluation.GaussianNoise(sigma=10)
    np.testing.assert_array_equal(noise(np.dstack([grey] * 3))[..., 1], noise(grey))


@pytest.mark.parametrize("descriptor", ["lbp", lambda image: [image.std(), image.mean()]])
def test_make_classifier_supports_set_output(patches, descriptor):
    model = tk.make_classifier(descriptor, "linear").set_output(transform="pandas")
    assert model.fit(patches.images, patches.labels).score(patches.images, patches.labels) > 0.9


@pytest.mark.parametrize("descriptor", [tk.LBP(), tk.Moments()])
def test_column_transformer_preserves_index_of_paths(tmp_path, descriptor):
    Image.fromarray(skimage.data.grass()[:20, :20]).save(tmp_path / "a.png")
    table = pd.DataFrame({"path": [str(tmp_path / "a.png")] * 2, "dose": [1, 2]}, index=[7, 3])
    columns = ColumnTransformer([("texture", descriptor, "path")], remainder="passthrough")
    assert columns.set_output(transform="pandas").fit_transform(table).index.tolist() == [7, 3]


def test_evaluate_raises_for_unsupported_image_file(tmp_path):
    for name in "cork/1.png", "cork/2.jfif", "wool/1.png", "wool/@eaDir/1.png", "wool/2.png":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(skimage.data.grass()[:20, :20]).save(tmp_path / name)
    (tmp_path / "wool/3.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    data = tk.datasets.load_folder(tmp_path)
    assert len(data) == 5
    with pytest.raises(tk.ImageReadError, match=r"3\.HEIC"):
        tk.evaluate(data, "lbp", cv="half")
