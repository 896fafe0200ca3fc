import numpy as np
import pytest

import texturekit as tk
from tests.dataset_files import build_archive, make_image_files, make_kylberg_files, write_files
from texturekit.datasets import load


def test_labels_and_groups_come_from_file_names(write_dataset):
    irregular = make_image_files(["rise1/rice1.b-p001.png", "rise1/overview.png"])
    data = load("kylberg", write_dataset(make_kylberg_files("wall1") | irregular))
    assert data.labels.tolist() == ["rice1"] + ["wall1"] * 8
    assert "".join(data.groups) == "baabbccdd"
    assert (data.name, data.sources, data.splits) == ("kylberg", None, ())


@pytest.mark.parametrize("name", ["kylberg", "kylberg-rotated"])
def test_rotations_have_their_patch_as_source(write_dataset, name):
    data = load(name, write_dataset(make_kylberg_files("wall1", ["-r000", "-r030"])))
    assert (data.name, len(data), len(set(data.sources))) == ("kylberg-rotated", 16, 8)
    assert data.sources[0] == data.sources[1]


def test_rotated_and_unrotated_sets_are_not_mixed(write_dataset):
    path = write_dataset(make_kylberg_files("wall1", ["", "-r000", "-r030"]))
    assert [len(load(name, path)) for name in ("kylberg", "kylberg-rotated")] == [8, 16]


def test_partially_unpacked_archives_are_read(tmp_path):
    files = {
        f"{c}-without-rotations.zip": build_archive(make_kylberg_files(c), "zip")
        for c in ("rug1", "wall1")
    }
    half_unpacked = dict(list(make_kylberg_files("rug1").items())[:4])
    data = load("kylberg", write_files(tmp_path / "data", files | half_unpacked))
    assert data.labels.tolist() == ["rug1"] * 8 + ["wall1"] * 8


def test_missing_images_are_reported(write_dataset):
    path = write_dataset(make_kylberg_files("wall1") | {"rug1-without-rotations/": b""})
    with pytest.raises(ValueError, match="no images in the class rug1"):
        load("kylberg", path)
    with pytest.raises(ValueError, match="no rotated patches: load it by the name kylberg"):
        load("kylberg-rotated", path)


def test_other_images_are_rejected_with_example_name(write_dataset):
    with pytest.raises(ValueError, match="names like blanket1-a-p001-r030"):
        load("kylberg-rotated", write_dataset(make_image_files(["a/b.png"])))


@pytest.mark.parametrize("name", ["kylberg", "kylberg-6class"])
def test_single_photograph_is_split_by_patch_number(write_dataset, name):
    names = [f"x/{label}-a-p00{i}.png" for label in ("sand1", "stone1") for i in range(1, 6)]
    data = load(name, write_dataset(make_image_files(names)))
    ((_, train, test),) = data.splits
    assert (train.tolist(), test.tolist()) == ([0, 1, 5, 6], [2, 3, 4, 7, 8, 9])
    for cv in None, 2, "shots:n=1":
        (caution,) = tk.evaluate(data, np.mean, cv=cv, allow_copies=True).cautions
        assert "cannot show accuracy on a new photograph" in caution
    with pytest.raises(ValueError, match="set cv to own, kfold or half"):
        tk.evaluate(data, np.mean, cv="leave-group-out")


def test_subset_is_selected_from_whole_set(write_dataset):
    files = make_kylberg_files("sand1") | make_kylberg_files("wall1")
    data = load("kylberg-6class", write_dataset(files))
    assert (data.name, data.labels.tolist()) == ("kylberg-6class", ["sand1"] * 2)
