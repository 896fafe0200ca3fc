import numpy as np
import pytest

import texturekit as tk
from tests.dataset_files import (
    encode_image,
    make_image_files,
    make_outex_files,
    make_pixels,
    write_files,
)
from texturekit.datasets import load, load_folder

IGNORED_FILES = dict.fromkeys(
    ["notes.txt", ".DS_Store", "a/Thumbs.db", "a/._1.png", ".git/x/1.png", "__MACOSX/a/1.png"], b"x"
)


def get_split_indices(data):
    return {name: (train.tolist(), test.tolist()) for name, train, test in data.splits}


@pytest.mark.parametrize("prefix", ["", "./", "photos/2020/"])
def test_subdirectories_are_classes(write_dataset, prefix):
    names = ["a/2.png", "a/10.PNG", "é b/1.bmp"]
    files = (
        make_image_files(names[::-1])
        | {"é b/2.tif": encode_image("2.tif", (7, 30))}
        | IGNORED_FILES
    )
    data = load_folder(write_dataset({prefix + name: content for name, content in files.items()}))
    assert data.name == "data"
    assert data.labels.tolist() == ["a", "a", "é b", "é b"]
    assert (data.groups, data.splits) == (None, ())
    for index, name in enumerate(names):
        assert data.names[index].endswith(name)
        np.testing.assert_array_equal(data.read(index), make_pixels(name))
    assert data.read(3).shape == (7, 30)


def test_directories_in_class_are_groups(write_dataset):
    names = ["a/1.png", "a/2.png", "a/x/1.png", "a/x/deep/2.png", "b/x/1.png", "b/y/1.png"]
    assert load_folder(write_dataset(make_image_files(names))).groups.tolist() == [
        "a/",
        "a/",
        *"xxxy",
    ]


@pytest.mark.parametrize("layout", ["{partition}/{label}/1.png", "{label}/{partition}/1.png"])
def test_train_and_test_directories_define_split(write_dataset, layout):
    names = [layout.format(partition=s, label=c) for s in ("Train", "test", "val") for c in "ab"]
    data = load_folder(write_dataset(make_image_files(names)))
    assert data.groups is None
    assert list(get_split_indices(data)) == ["test", "val"]
    for name, train, test in data.splits:
        assert data.labels[train].tolist() == data.labels[test].tolist() == ["a", "b"]
        assert all("/Train/" in data.names[i] for i in train)
        assert all(f"/{name}/" in data.names[i] for i in test)


def test_class_may_be_named_train(write_dataset):
    data = load_folder(write_dataset(make_image_files(["car/1.png", "train/1.png"])))
    assert data.labels.tolist() == ["car", "train"]


def test_image_outside_classes_warns(write_dataset):
    with pytest.warns(tk.TextureWarning, match="overview.png"):
        assert (
            len(
                load_folder(write_dataset(make_image_files(["a/1.png", "b/1.png", "overview.png"])))
            )
            == 2
        )


@pytest.mark.parametrize("tile", [None, 4])
def test_empty_class_raises_unless_excluded(write_dataset, tile):
    path = write_dataset(make_image_files(["a/1.png"]) | {"b/": b"", "c/notes.txt": b"x"})
    with pytest.raises(ValueError, match="no images in the class 'b', 'c'"):
        load_folder(path, tile=tile)
    assert load_folder(path, classes=["a"], tile=tile).classes.tolist() == ["a"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["1.png", "2.png"], "no subdirectories.*set tile"),
        (["train/a/1.png", "test/a/1.png", "test/b/1.png"], "no training images of the class 'b'"),
        (["a/train/1.png", "a/test/1.png", "b/1.png"], "neither has b/1.png"),
    ],
)
def test_load_folder_rejects_invalid_layout(write_dataset, names, message):
    with pytest.raises(ValueError, match=message):
        load_folder(write_dataset(make_image_files(names)))


def test_load_folder_reports_missing_path(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere does not exist"):
        load_folder(tmp_path / "nowhere")


def test_flat_directory_has_one_class_per_image_when_tiled(write_dataset):
    data = load_folder(write_dataset(make_image_files(["top/cork.png", "top/wool.png"])), tile=6)
    assert data.labels.tolist() == ["cork"] * 4 + ["wool"] * 4
    assert get_split_indices(data) == {"area": ([0, 1, 4, 5], [2, 3, 6, 7])}


def test_symlinks_are_followed_without_cycles(tmp_path):
    path = write_files(tmp_path / "data", make_image_files(["a/1.png"]))
    (path / "b").symlink_to(write_files(tmp_path / "elsewhere", make_image_files(["2.png"])))
    (path / "a" / "up").symlink_to(path)
    assert load_folder(path).labels.tolist() == ["a", "b"]


def test_dataset_survives_working_directory_change(tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path / "data", make_image_files(["a/1.png", "b/2.png"])))
    data = load_folder(".")
    monkeypatch.chdir(tmp_path)
    assert (data.name, data.read(1).shape) == ("data", (12, 12))


def test_kth_tips_has_groups_only_if_nested(tmp_path):
    flat = [f"KTH_TIPS/{label}/01-scale_1_im_1_grey.png" for label in ("cork", "linen")]
    assert (
        load("kth-tips", write_files(tmp_path / "one.tar", make_image_files(flat))).groups is None
    )
    nested = [f"{label}/sample_{s}/1.png" for label in ("cork", "linen") for s in "ab"]
    data = load("kth-tips", write_files(tmp_path / "two", make_image_files(nested)))
    assert data.groups.tolist() == ["sample_a", "sample_b"] * 2


@pytest.mark.parametrize(
    "directories", [("training_set", "test_set"), ("Train Images", "testdata")]
)
def test_partition_suffixes_are_recognized(write_dataset, directories):
    data = load_folder(
        write_dataset(
            make_image_files(f"{partition}/{c}/1.png" for partition in directories for c in "ab")
        )
    )
    ((name, train, _),) = data.splits
    assert (name, data.classes.tolist()) == ("test", ["a", "b"])
    assert all(directories[0] in data.names[index] for index in train)


@pytest.mark.parametrize("layout", ["{0}/images/{1}.png", "{0}/{0}/{1}.png"])
def test_single_subdirectory_per_class_is_not_group(write_dataset, layout):
    data = load_folder(
        write_dataset(make_image_files(layout.format(c, i) for c in "ab" for i in "12"))
    )
    assert (data.labels.tolist(), data.groups) == (list("aabb"), None)


def test_ungrouped_images_get_one_group_per_partition(write_dataset):
    names = [f"{partition}/{label}/1.png" for partition in ("train", "test") for label in "ab"]
    data = load_folder(write_dataset(make_image_files([*names, "train/a/extra/1.png"])))
    ((_, train, test),) = data.splits
    assert not set(data.groups[train]) & set(data.groups[test])


def test_load_folder_detects_outex_suite(write_dataset):
    data = load_folder(write_dataset(make_outex_files()))
    assert (data.name, list(get_split_indices(data))) == ("outex-tc12", ["tl84", "horizon"])


def test_saved_study_directory_is_ignored(write_dataset):
    files = make_image_files(["a/1.png", "b/1.png"]) | {
        "out/report.html": b"x",
        "b/report.html": b"x",
    }
    assert load_folder(write_dataset(files)).classes.tolist() == ["a", "b"]
