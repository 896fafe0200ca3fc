"""`texturekit extract` on volumes."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

import texturekit as tk
from tests.image.test_volumes import MASK, VOXELS
from tests.volume_files import write_series, write_volume
from texturekit import cli

LABELS = (MASK * (1 + (np.arange(MASK.shape[2]) > 4)) * 3).astype(np.uint8)
CASES = {"cases/a.1.nii.gz": VOXELS, "cases/b.2": VOXELS // 2, "cases/c/ct": -VOXELS}
EXPECTED = tk.FirstOrder().transform([(tk.Volume(each), MASK) for each in CASES.values()])


@pytest.fixture
def run_extract(tmp_path, monkeypatch, capsys):
    """A function that returns the status and stderr of `extract`, with a cohort of three."""
    monkeypatch.chdir(tmp_path)
    for path, voxels in CASES.items():
        (write_volume if path.endswith(".gz") else write_series)(path, voxels)
    for name in ("a.1.nrrd", "b.2.nii.gz", "c.mha"):
        write_volume(f"masks/{name}", LABELS)
    return lambda line: (cli.run(["extract", *line.split()]), capsys.readouterr().err)


def read_table():
    return pd.read_csv("a.csv", index_col="image"), json.loads(Path("a.csv.json").read_text())


def test_cohort_has_a_row_per_case_and_its_settings(run_extract):
    assert run_extract("cases --mask masks -d firstorder -o a.csv")[0] == 0
    table, record = read_table()
    assert list(table.index) == list(CASES)
    np.testing.assert_allclose(table, EXPECTED)
    assert record["parameters"]["firstorder"] == tk.FirstOrder().get_params()
    assert record["masks"]["cases/c/ct"] == "masks/c.mha"


def test_previews_do_not_hide_the_volumes(run_extract):
    Image.new("L", (9, 9)).save("cases/preview.png")
    assert run_extract("cases --mask masks -o a.csv")[0] == 0
    np.testing.assert_allclose(read_table()[0].filter(regex="^(stat|ih)_"), EXPECTED)


def test_labels_give_a_row_per_label(run_extract):
    assert run_extract("cases/b.2 cases/a.1.nii.gz --labels masks -d firstorder -o a.npz")[0] == 0
    with np.load("a.npz") as table:
        assert table["label"].tolist() == [3, 6, 3, 6]
        expected = tk.FirstOrder().regions(tk.Volume(VOXELS), LABELS)
        np.testing.assert_allclose(table["features"][2:], expected)
        assert "parameters" in json.loads(table["settings"].item())


@pytest.mark.parametrize(("option", "expected_status"), [("", 1), ("--skip-unreadable", 0)])
def test_bad_cases_are_reported_and_the_rest_written(run_extract, option, expected_status):
    for name in ("damaged", "shifted", "unpaired"):
        write_volume(f"cases/{name}.nii", VOXELS)
    Path("cases/damaged.nii").write_bytes(b"junk")
    write_volume("masks/damaged.nii", LABELS)
    write_volume("masks/shifted.nii", LABELS, origin=(1, 0, 0))
    status, stderr = run_extract(f"cases --mask masks -d firstorder -o a.csv {option}")
    assert status == expected_status
    table, record = read_table()
    np.testing.assert_allclose(table, EXPECTED)
    assert len(record["skipped"]) == stderr.count("skipped: ") == 3
    for cause in ("damaged.nii: it is truncated", "on another grid", "no file for cases/unpaired"):
        assert cause in stderr


def test_range_is_fitted_without_the_bad_case(run_extract):
    write_volume("masks/c.mha", LABELS, origin=(1, 0, 0))
    run_extract("cases --mask masks -d firstorder:binning=fixed-range -o a.csv")
    table, record = read_table()
    assert (len(table), record["value_range"]) == (2, [VOXELS[MASK].min(), VOXELS[MASK].max()])


def test_masks_beside_their_scans_and_tiff_stacks(run_extract):
    for case in ("p1", "p2"):
        Path("study", case).mkdir(parents=True)
        tifffile.imwrite(f"study/{case}/scan.tif", VOXELS)
        tifffile.imwrite(f"study/{case}/roi.tif", LABELS)
    assert run_extract("study --mask study/{}/roi.tif -d firstorder -o a.csv")[0] == 0
    np.testing.assert_allclose(read_table()[0], EXPECTED[[0, 0]])


def test_scans_of_one_case_share_its_mask(run_extract):
    for name in ("p1/t1", "p1/t2", "p2_0000", "p2_0001", "p3"):
        write_volume(f"study/{name}.nii", VOXELS)
    for name in ("p1.seg.nrrd", "p2.nii", "p3.nii", "p3.nrrd"):
        write_volume(f"masks/{name}", LABELS)
    status, stderr = run_extract("study --mask masks -d firstorder -o a.csv")
    assert status == 1
    assert "two files for study/p3.nii" in stderr
    np.testing.assert_allclose(read_table()[0], EXPECTED[[0] * 4])


def test_two_dimensional_descriptor_says_so(run_extract):
    status, stderr = run_extract("cases -d lbp")
    assert status == 1
    assert "LBP is 2-D only" in stderr


def test_evaluate_reads_a_directory_of_volumes_per_class(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for index in range(8):
        stem, voxels = f"study/{'ab'[index % 2]}/p{index}", rng.normal(0, 9, MASK.shape)
        voxels += MASK * 500 * (index % 2)
        write_series(stem, voxels) if index < 2 else write_volume(f"{stem}.nii.gz", voxels)
        write_volume(f"{stem}_mask.nrrd", LABELS)
    dataset = tk.datasets.load_folder("study")
    assert [Path(mask).name for _, mask in dataset.images[:2]] == ["p0_mask.nrrd", "p2_mask.nrrd"]
    assert cli.run(["evaluate", "study", "--cv", "2", "-o", "results"]) == 0
    assert set(pd.read_csv("results/results.csv")["descriptor"].str.lower()) == {"radiomics"}
