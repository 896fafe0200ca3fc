import enum
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import texturekit as tk
from texturekit._io.directories import list_image_paths
from texturekit._io.mask_lookup import find_input_files

PATHS = [f"{i}.png" for i in range(6)]


@pytest.fixture
def data():
    splits = [("late", [0, 1, 2], [3, 4, 5])]
    return tk.Dataset(PATHS, list("abcabc"), list("uuuvvv"), splits=splits, sources=range(6))


def test_subset_by_class_keeps_metadata_aligned(data):
    subset = data.subset(classes={"c", "a"})
    assert subset.names == ["0.png", "2.png", "3.png", "5.png"]
    assert subset.labels.tolist() == list("acac")
    assert subset.groups.tolist() == list("uuvv")
    assert subset.sources.tolist() == [0, 2, 3, 5]
    assert [rows.tolist() for rows in subset.splits[0][1:]] == [[0, 1], [2, 3]]


@pytest.mark.parametrize("indices", [[5, 1], [-1, 1], slice(5, None, -4)])
def test_reordered_subset_preserves_split_membership(data, indices):
    subset = data.subset(indices)
    assert subset.images == ["5.png", "1.png"]
    assert [rows.tolist() for rows in subset.splits[0][1:]] == [[1], [0]]


def test_subset_drops_split_with_empty_test_set(data):
    assert data.subset(data.groups == "u").splits == ()


def test_array_images_keep_names_and_masks():
    images = np.arange(3 * 5 * 6).reshape(3, 5, 6)
    assert tk.Dataset(images, [0, 1, 0]).subset([2]).names == ["image 2"]
    colour = tk.Dataset([(np.ones((5, 6, 3)), images[0] > 3)], [0]).read(0)
    assert colour.count() == 26 * 3


def test_dataset_accepts_dataframe_columns():
    table = pd.DataFrame({"path": PATHS, "label": list("aabbcc")}, index=range(6, 0, -1))
    data = tk.Dataset(table["path"], table["label"])
    assert data.names == PATHS
    assert data.classes.tolist() == list("abc")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": [0, 1]}, "6 images but 2 labels"),
        ({"labels": np.zeros((6, 2))}, "one value per image"),
        ({"labels": [*"abcde", np.nan]}, "labels has no value for image 5"),
        ({"groups": [None, *"abcde"]}, "groups has no value for image 0"),
        ({"groups": pd.array([*"abcde", pd.NA], "string")}, "groups has no value for image 5"),
        ({"names": ["a"]}, "6 images but 1 names"),
        ({"splits": [("s", [0, 1], [1, 2])]}, "both trains and tests on image 1"),
        ({"splits": [("s", [0], [])]}, "images to test on"),
        ({"splits": [("s", [0], [6])]}, "within the 6 images"),
        ({"splits": [("s", [0.5], [1])]}, "list of indices"),
        ({"splits": [("s", [0, 0], [1])]}, "must not repeat"),
        ({"splits": [("s", [0], [1])] * 2}, "must not repeat"),
        ({"images": []}, "at least one image"),
    ],
)
def test_dataset_rejects_invalid_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        tk.Dataset(**{"images": PATHS, "labels": range(6)} | options)


@pytest.fixture(params=["path", "symlink_to", "hardlink_to"])
def repeated_paths(request, tmp_path):
    """Three paths, of which the first two are one file."""
    first, link, other = (tmp_path / name for name in ("1.png", "2.png", "3.png"))
    first.touch()
    other.touch()
    if request.param == "path":
        return [first, tmp_path / ".." / tmp_path.name / "1.png", other]
    getattr(link, request.param)(first)
    return [first, link, other]


def test_repeated_file_counts_once(repeated_paths):
    with pytest.warns(tk.TextureWarning, match="repeated"):
        data = tk.Dataset(repeated_paths, list("aab"), list("uuv"), splits=[("s", [0, 1], [2])])
    assert data.names == list_image_paths(repeated_paths) == list(map(str, repeated_paths[::2]))
    assert find_input_files(repeated_paths, None, None).images == data.names
    assert (data.labels.tolist(), data.groups.tolist()) == (["a", "b"], ["u", "v"])
    assert [rows.tolist() for rows in data.splits[0][1:]] == [[0], [1]]


def test_repeated_file_must_have_one_label_and_one_role(repeated_paths):
    with pytest.raises(ValueError, match="one file with two labels, 'a' and 'b'"):
        tk.Dataset(repeated_paths, list("abb"))
    with pytest.raises(ValueError, match=r"trains and tests on one file: .*1\.png and "):
        tk.Dataset(repeated_paths, list("aab"), splits=[("s", [0, 2], [1])])


def test_file_with_different_masks_is_not_repeated():
    masks = ["left.png", "right.png", np.eye(2), np.eye(2)[::-1], None]
    assert len(tk.Dataset([("a.png", mask) for mask in masks], range(5))) == 5


def test_subset_rejects_unknown_class(data):
    with pytest.raises(ValueError, match="no class 'x'; its classes are 'a', 'b', 'c'"):
        data.subset(classes=["a", "x"])


def test_load_imports_no_slow_library():
    script = "import sys, texturekit as tk; tk.datasets.load('sample'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numba", "pandas", "pooch", "requests", "scipy", "sklearn"} & set(loaded)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ([0.5, 2.0], ["0.5", "2.0"]),
        ([1.0, 2.0], [1.0, 2.0]),
        (np.array([b"cork", "é".encode()]), ["cork", "é"]),
        (list(enum.Enum("Kind", "cork wool")), ["Kind.cork", "Kind.wool"]),
    ],
)
def test_labels_are_converted_for_classifiers(labels, classes):
    data = tk.Dataset(PATHS[:2], labels)
    assert tk.NearestNeighbours().fit(np.eye(2), data.labels).predict(np.eye(2)).tolist() == classes


@pytest.mark.parametrize("splits", [[([0], [1])], ("one", [0], [1])])
def test_dataset_rejects_malformed_splits(splits):
    with pytest.raises(ValueError, match=r"list of \(name, train, test\)"):
        tk.Dataset(PATHS, list("abcabc"), splits=splits)
