from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skimage.data
import tifffile
from PIL import Image

import texturekit as tk
from texturekit import cli

IMAGES = {"a": skimage.data.brick()[:40, :60], "deep/a": skimage.data.grass()[:40, :60]}
BLOCKS = np.ones((20, 20), np.uint16)
LABELS = {
    "a": np.kron([[3, 0, 1], [3, 3, 1]], BLOCKS),
    "deep/a": np.kron([[0, 900, 0]] * 2, BLOCKS),
}
MASK = np.add(*np.indices((40, 60))) > 12


def save_image(path, pixels):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.astype(np.uint16) if pixels.dtype == int else pixels).save(path)


@pytest.fixture
def run_extract(tmp_path, monkeypatch, capsys):
    """A function that returns the status and stderr lines of `extract`, with test files."""
    monkeypatch.chdir(tmp_path)
    for name in IMAGES:
        save_image(f"photos/{name}.png", IMAGES[name])
        save_image(f"cells/{name}.tif", LABELS[name])
    save_image("roi.png", MASK)
    return lambda line: (cli.run(["extract", *line.split()]), capsys.readouterr().err.splitlines())


def test_extract_labels_writes_one_row_per_object(run_extract):
    line = "photos -d glcm --labels cells --mask roi.png -o"
    assert run_extract(f"{line} a.csv")[0] == run_extract(f"{line} a.npz")[0] == 0
    tables = {
        str(Path(f"photos/{name}.png")): tk.GLCM().regions(image, LABELS[name], MASK, count=True)
        for name, image in IMAGES.items()
    }
    expected = pd.concat(tables, names=["image"]).reset_index()
    pd.testing.assert_frame_equal(pd.read_csv("a.csv"), expected, check_column_type=False)
    with np.load("a.npz") as saved:
        assert (list(saved["label"]), list(saved["n_pixels"])) == ([1, 3, 900], [800, 1200, 800])
        assert list(saved["images"]) == list(expected["image"])
        np.testing.assert_array_equal(saved["features"], expected.iloc[:, 3:])


@pytest.mark.parametrize(
    ("mask_pattern", "mask_option"),
    [("photos/{}_masks.png", "photos/{}_masks.png"), ("photos/masks/{}.png", "photos/masks")],
)
def test_extract_excludes_mask_files_from_inputs(run_extract, mask_pattern, mask_option):
    for name, labels in LABELS.items():
        save_image(mask_pattern.format(name), labels > 0)
    assert run_extract(f"photos -d lbp --mask {mask_option} -o a.csv")[0] == 0
    expected = tk.LBP().transform(zip(IMAGES.values(), LABELS.values(), strict=True))
    np.testing.assert_allclose(pd.read_csv("a.csv", index_col="image"), expected)


def test_extract_fits_range_on_readable_objects(run_extract):
    uint16_image = np.where(LABELS["a"], IMAGES["a"] * np.uint16(16), np.uint16(60_000))
    save_image("photos/a.png", uint16_image)
    Path("cells/deep/a.tif").write_text("damaged")
    assert "a.tif" in run_extract("photos -d lbp --labels cells -o a.csv")[1][0]
    _, err = run_extract("photos -d moments --labels cells --skip-unreadable -o a.csv")
    fitted = tk.Moments().fit([(uint16_image, LABELS["a"])])
    assert "note: value range {:g} to {:g}".format(*fitted.value_range_) in err
    assert sum(line.startswith("skipped") for line in err) == 1
    np.testing.assert_allclose(
        pd.read_csv("a.csv").iloc[:, 3:], fitted.regions(uint16_image, LABELS["a"])
    )


def test_extract_warns_about_small_objects_and_empty_label_images(run_extract):
    save_image("cells/a.tif", np.pad([[5]], ((0, 39), (0, 59))))
    save_image("cells/deep/a.tif", 0 * LABELS["a"])
    status, (_, no_labels_warning, small_object_warning) = run_extract(
        "photos -d lbp -d glcm --labels cells -o a.csv"
    )
    assert status == 0
    assert f"label 5 of {Path('photos/a.png')}:" in small_object_warning
    assert str(Path("photos/deep/a.png")) in no_labels_warning
    assert pd.read_csv("a.csv").iloc[:, 3:].isna().all(axis=None)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("photos --labels missing", "missing does not exist"),
        ("photos --labels cells/deep", "has no file for"),
        ("photos --mask {}.png", "has no file for"),
        ("photos/a.png photos/deep/a.png --labels cells/deep", "matches both"),
        ("photos --labels duplicates", "has two files"),
        ("photos --labels photos", "has no file for"),
        ("photos --labels duplicates/a.png", "has shape (9, 60)"),
    ],
)
def test_extract_rejects_ambiguous_or_missing_pairing(run_extract, line, message):
    for name in "duplicates/a.png", "duplicates/a.tif":
        save_image(name, MASK[:9])
    status, (error,) = run_extract(line)
    assert status == 1
    assert message in error


def test_extract_masks_nodata_in_image_and_labels(run_extract):
    raster, fields = np.where(MASK, IMAGES["a"].astype(np.int16), -9999), LABELS["a"]
    tifffile.imwrite("scene.tif", raster, extratags=[(42113, "s", 0, "-9999")])
    tifffile.imwrite("fields.tif", fields, extratags=[(42113, "s", 0, "1")])
    assert run_extract("scene.tif -d glcm --labels fields.tif -o a.npz")[0] == 0
    field = np.ma.MaskedArray(raster, ~MASK | (fields != 3))
    with np.load("a.npz") as saved:
        np.testing.assert_allclose(saved["features"], tk.GLCM().fit_transform([field]))
