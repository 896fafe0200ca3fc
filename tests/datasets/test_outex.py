import numpy as np
import pytest

import texturekit as tk
from tests.dataset_files import make_outex_files, make_pixels, write_files
from texturekit.datasets import load

TEXT_STYLES = {
    "plain": lambda text: text,
    "windows": lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
    "blank lines": lambda text: b"\n" + text.replace(b"\n", b"\n \n"),
    "tabs, no last newline": lambda text: text.replace(b" ", b"\t").rstrip(),
    "no count": lambda text: text.partition(b"\n")[2],
}


def get_split_indices(data):
    return {name: (train.tolist(), test.tolist()) for name, train, test in data.splits}


@pytest.mark.parametrize("style", TEXT_STYLES)
def test_list_files_are_parsed_in_any_text_style(write_dataset, style):
    files = make_outex_files() | {"Outex_TC_00012/problems.txt": b"1\n000\n"}
    files = {
        name: TEXT_STYLES[style](c) if name.endswith("txt") else c for name, c in files.items()
    }
    data = load("outex-tc12", write_dataset(files))
    assert data.labels.tolist() == ["canvas001", "tile005"] * 3
    assert get_split_indices(data) == {"tl84": ([0, 1], [2, 3]), "horizon": ([0, 1], [4, 5])}
    np.testing.assert_array_equal(data.read(4), make_pixels("000004"))


@pytest.mark.parametrize(
    ("name", "root", "suffix", "expected"),
    [
        ("outex-tc12", "", ".png", ("outex-tc12", "tl84")),
        ("outex", "copy/Outex-TC-00012/", ".BMP", ("outex-tc12", "tl84")),
        ("outex", "", ".bmp", ("outex", "000")),
        ("outex-tc13", "Outex_TC_00013/", ".bmp", ("outex-tc13", "000")),
    ],
)
def test_suite_is_found_under_other_names(write_dataset, name, root, suffix, expected):
    data = load(name, write_dataset(make_outex_files(root, suffix)))
    assert (data.name, data.splits[0].name) == expected


def test_requested_suite_is_selected(write_dataset):
    path = write_dataset(make_outex_files() | make_outex_files("Outex_TC_00010/"))
    assert "TC_00010" in load("outex-tc10", path).names[0]
    with pytest.raises(ValueError, match="contains Outex TC10, TC12, not TC13"):
        load("outex-tc13", path)
    with pytest.raises(ValueError, match="several suites"):
        load("outex", path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("000/test.txt", b"3\n000002.ras 0\n", "test.txt has 1 rows, but its first line says 3"),
        ("000/test.txt", b"1\n000002.ras\n", "line 2 of .*test.txt"),
        ("000/test.txt", b"", "test.txt has no rows"),
        ("000/test.txt", b"1\n000002.ras 7\n", "class 7, not in classes.txt"),
        ("000/test.txt", b"1\n000000.ras 1\n", "a second class"),
        ("000/test.txt", b"1\n000000.ras 0\n", "both trains and tests"),
        ("000/test.txt", b"1\n000009.ras 0\n", "lacks 1 of the 5 images in its lists: 000009.ras"),
        ("000/test.txt", "1\n".encode("utf-16"), "save it as UTF-8"),
        ("000/train.txt", b"1\n000000.ras 0\n", "no image of the class tile005"),
        ("001/test.txt", None, "has no 001/test.txt"),
    ],
)
def test_invalid_list_file_is_rejected(tmp_path, name, content, message):
    files = {n: c for n, c in (make_outex_files("") | {name: content}).items() if c is not None}
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        load("outex-tc12", write_files(tmp_path / "suite", files))


def test_non_outex_directory_is_rejected(tmp_path):
    with pytest.raises(ValueError, match="is not an Outex suite"):
        load("outex-tc12", tmp_path)


def test_tiles_inherit_split_membership(write_dataset):
    data = load("outex-tc12", write_dataset(make_outex_files(shape=(6, 12))), tile=6)
    assert get_split_indices(data)["horizon"] == ([0, 1, 2, 3], [8, 9, 10, 11])
    assert data.groups.tolist() == np.repeat(range(6), 2).tolist()


def test_real_tc12_reaches_published_accuracy(real_data):
    data = load("outex-tc12", real_data("Outex_TC_00012.tar.gz"))
    assert (len(data), len(data.classes)) == (9120, 24)
    features = tk.CLBP(24, 3, n_jobs=-1).transform(data.images)
    for (_, train, test), published in zip(data.splits, (95.32, 94.53), strict=True):
        assert (len(train), len(test)) == (480, 4320)
        model = tk.NearestNeighbours(metric="chi2").fit(features[train], data.labels[train])
        accuracy = 100 * model.score(features[test], data.labels[test])
        assert accuracy == pytest.approx(published, abs=0.7)


def test_real_tc10_lists_report_missing_images(real_data):
    with pytest.raises(FileNotFoundError, match="lacks 4320 of the 4320 images"):
        load("outex-tc10", real_data("Outex_TC_00010-lists-only.tar.gz"))
