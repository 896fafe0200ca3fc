"""No photograph, and no copy of an image, is on both sides of a default split."""

import shutil

import numpy as np
import pytest
from PIL import Image

import texturekit as tk
from tests.patch_datasets import make_patch_dataset, save_class_directories
from texturekit.cli import run

SPLIT = [([0, 1, 10, 11, 20, 21], [2, 3, 12, 13, 22, 23])]


@pytest.mark.parametrize("per_class", [3, 8])
def test_default_split_names_class_with_one_photograph(per_class):
    photographs = make_patch_dataset(per_class).subset(slice(2 * per_class + 1))
    with pytest.raises(ValueError, match=r"class 'gravel', .* groups or photographs"):
        tk.evaluate(tk.datasets.cut_tiles(photographs, 16), "lbp")


def test_one_photograph_in_every_class_is_split_by_area():
    (fold,) = tk.evaluate(tk.datasets.cut_tiles(make_patch_dataset(1), 16), "lbp").folds
    assert fold.train.tolist() == [0, 1, 4, 5, 8, 9]


@pytest.mark.parametrize("kind", ["copy", "symlink", "conversion", "zip", "tiles", "angles"])
def test_copied_file_raises_with_both_names(tmp_path, kind):
    data, root = make_patch_dataset(4), tmp_path / "data"
    original = save_class_directories(root / "train", data.subset(slice(0, None, 2)))[0]
    save_class_directories(root / "test", data.subset(slice(1, None, 2)))
    copy = root / "test" / "brick" / "copy.png"
    if kind == "symlink":
        copy.symlink_to(original)
    elif kind == "conversion":
        Image.fromarray(data.images[0]).save(copy.with_suffix(".tif"))
    else:
        shutil.copy(original, copy)
    path = shutil.make_archive(tmp_path / "packed", "zip", root) if kind == "zip" else root
    options = {"tiles": {"tile": 16}, "angles": {"angles": [30]}}.get(kind, {})
    with pytest.raises(ValueError, match=r"000\.png.*copy\.|copy\..*000\.png"):
        tk.evaluate(tk.datasets.load_folder(path, **options), "lbp")


def test_copied_array_raises_unless_allowed_or_declared():
    data = make_patch_dataset()
    data.images[12] = np.asfortranarray(data.images[1])
    with pytest.raises(ValueError, match=r"image 1 and image 12 are identical.*allow_copies=True"):
        tk.evaluate(data, "lbp", cv=SPLIT)
    declared = tk.Dataset(data.images, data.labels, sources=[*range(12), 1, *range(13, 30)])
    for dataset, allow_copies in (data, True), (declared, False):
        results = tk.evaluate(dataset, "lbp", cv=SPLIT, allow_copies=allow_copies)
        assert results.table["separation"].item() == "copies on both sides"


def test_similar_images_and_copies_on_one_side_are_accepted():
    images = (data := make_patch_dataset()).images
    images[1] = images[0]
    images[2] = images[0].copy()
    images[2][1, 1] += 1  # The checksum does not sample this pixel.
    images[10] = images[12] = np.zeros((32, 32), np.uint8)
    images[22] = images[20], np.tri(32)
    assert tk.evaluate(data, "lbp", cv=SPLIT).table["separation"].item() == "given"


def test_command_needs_allow_copies(tmp_path):
    data = make_patch_dataset(5)
    data.images[1] = data.images[0]
    save_class_directories(tmp_path, data)
    arguments = ["evaluate", str(tmp_path), "-d", "lbp"]
    assert (run(arguments), run([*arguments, "--allow-copies"])) == (1, 0)


@pytest.mark.parametrize("cv", [None, "half", "50/20/30", "kfold:k=2"])
def test_angles_rotate_only_test_images(tmp_path, cv):
    save_class_directories(tmp_path, make_patch_dataset(4))
    data = tk.datasets.load_folder(tmp_path, angles=[30, 60])
    results = tk.evaluate(data, "lbp", cv=cv)
    for fold in results.folds:
        train, test, validation = ([data.names[i].split(" at ") for i in s] for s in fold.subsets)
        assert {angle for _, angle in train + validation} == {"0 degrees"}
        assert {angle for _, angle in test} == {"30 degrees", "60 degrees"}
        assert dict(test).keys().isdisjoint(dict(train + validation))
    assert any("trains unrotated" in fact for fact in results.facts)
