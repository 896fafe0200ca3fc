import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import texturekit as tk
from tests.patch_datasets import make_patch_dataset, save_class_directories, to_12_bit
from texturekit import cli


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    """A function that returns a command's status, stdout and stderr lines. `photos/` exists."""
    monkeypatch.chdir(tmp_path)
    save_class_directories(Path("photos"), make_patch_dataset(6))

    def run_command(line, *arguments):
        status = cli.run([*line.split(), *arguments])
        out, err = capsys.readouterr()
        return status, out, err.splitlines()

    return run_command


def read_csv(file):
    return pd.read_csv(file, index_col="image")


def test_evaluate_needs_no_arguments(run_cli):
    status, out, _ = run_cli("evaluate")
    assert status == 0
    assert out.startswith("sample: ")


def test_evaluate_compares_grey_and_color_only_on_color_images(run_cli, monkeypatch):
    monkeypatch.setattr("texturekit.cli.evaluate.DEFAULT_DESCRIPTORS", ["lbp"])
    assert run_cli("evaluate photos --cv half -o grey")[0] == 0
    assert set(pd.read_csv("grey/results.csv")["descriptor"]) == {"lbp"}
    for path in Path("photos").rglob("*.png"):
        grey = tk.read_image(path)
        Image.fromarray(np.dstack([grey, grey.T, grey[::-1]])).save(path)
    assert run_cli("evaluate photos --cv half -o color")[0] == 0
    assert set(pd.read_csv("color/results.csv")["descriptor"]) == {
        "lbp",
        "lbp:color_space=opponent",
    }


def test_evaluate_output_matches_library(run_cli):
    line = "evaluate photos -d lbp:radius=2 -d moments -c 1nn -c knn:k=2 --cv half --repeats 4"
    status, out, err = run_cli(
        f"{line} --degradation noise:psnr=30,20 --degrade all --seed 5 -o out"
    )
    expected = tk.evaluate(
        tk.datasets.load_folder("photos"),
        ["lbp:radius=2", "moments"],
        ["1nn", "knn:k=2"],
        cv="half",
        repeats=4,
        degradations="noise:psnr=30,20",
        degrade="all",
        random_state=5,
    )
    assert status == 0
    np.testing.assert_allclose(
        pd.read_csv("out/results.csv")["accuracy"], expected.table["accuracy"]
    )
    best = expected.summary.iloc[0]
    assert f"{100 * best.accuracy:.2f} ± {100 * best.accuracy_std:.2f}" in out
    assert "ungrouped" in out
    assert f"note: {expected.cautions[0]}" in err
    assert f"texturekit {line}" in Path("out/report.html").read_text()


def test_evaluate_prints_the_published_accuracies(run_cli, real_data):
    path = str(real_data("Outex_TC_00012.tar.gz"))
    status, out, _ = run_cli(
        "evaluate outex-tc12 -d lbp -d clbp:points=24,radius=3 -o out --path", path
    )
    assert status == 0
    accuracies = 100 * pd.read_csv("out/results.csv")["accuracy"]
    np.testing.assert_allclose(accuracies, [65.46, 63.68, 95.32, 94.53], atol=0.7)  # Guo (2010).
    assert all(f"{accuracy:.2f}" in out for accuracy in accuracies)


def test_extract_writes_one_named_row_per_image(run_cli):
    paths = sorted(map(str, Path("photos").rglob("*.png")))
    expected = tk.LBP().transform(paths)
    assert run_cli("extract photos photos/brick/000.png -d lbp -o a.csv")[0] == 0
    assert run_cli("extract photos -d lbp -d moments -o a.NPZ")[0] == 0
    for table in read_csv("a.csv"), read_csv(io.StringIO(run_cli("extract photos -d lbp")[1])):
        assert (list(table.index), list(table)) == (paths, list(tk.LBP().get_feature_names_out()))
        assert np.array_equal(table, expected)
    with np.load("a.NPZ", allow_pickle=False) as file:
        saved = dict(file)
    assert saved["images"].tolist() == paths
    assert saved["feature_names"][10] == "moments__mean"
    assert np.array_equal(saved["features"], np.hstack([expected, tk.Moments().transform(paths)]))
    assert {path.name for path in Path().iterdir()} == {"a.NPZ", "a.csv", "photos"}


def test_commands_record_explicit_or_fitted_value_range(run_cli):
    data = make_patch_dataset(6)
    paths = save_class_directories(Path("deep"), data, to_12_bit)
    run_cli("extract deep -d ltp --value-range 0,4080 -o a.csv")
    assert np.array_equal(read_csv("a.csv"), tk.LTP().transform(data.images))
    assert json.loads(Path("a.csv.json").read_text())["value_range"] == [0, 4080]
    run_cli("extract photos -d ltp -o a.csv --overwrite")
    assert json.loads(Path("a.csv.json").read_text())["value_range"] is None

    Path("deep/empty.png").touch()
    err = run_cli("extract deep -d ltp -o b.npz --skip-unreadable")[2]
    fitted = tk.LTP().fit(paths)
    with np.load("b.npz") as saved:
        assert np.array_equal(saved["features"], fitted.transform(paths))
        assert tuple(saved["value_range"]) == fitted.value_range_
    assert "note: value range {:g} to {:g}".format(*fitted.value_range_) in err

    Path("deep/empty.png").unlink()
    assert (
        "note: value range 0 to 4095"
        in run_cli("evaluate deep -d ltp --value-range 0,4095 -o c")[2]
    )
    assert set(pd.read_csv("c/results.csv")["value_high"]) == {4095}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("evaluate missing", "missing is neither a directory nor"),
        ("evaluate outex-tc12 --path missing", "missing"),
        ("evaluate photos -d lpb", "lpb"),
        ("evaluate photos -d lbp:radius=-1", "radius"),
        ("evaluate photos -d lbp:radius=40", "000.png is 32 x 32"),
        ("evaluate photos -c tree", "tree"),
        ("evaluate photos --cv kfold:k=7", "too small to split"),
        ("evaluate photos --degradation noise:psnr=loud", "psnr"),
        ("evaluate photos --value-range 9", "--value-range"),
        ("evaluate photos --seed x", "--seed"),
        ("evaluate photos -j 0", "--jobs"),
        ("evaluate photos --colour", "--colour"),
        ("evaluate photos -o photos/brick/000.png", "not a directory"),
        ("extract", "IMAGES"),
        ("extract missing", "missing does not exist"),
        ("extract photos -o a.xlsx", "a.xlsx"),
        ("list colours", "colours"),
        ("paint", "paint"),
    ],
)
def test_user_error_prints_one_line(run_cli, line, message):
    status, out, err = run_cli(line)
    assert status != 0
    assert (out, len(err)) == ("", 1)
    assert message in err[0]


@pytest.mark.parametrize("line", ["evaluate photos -d lbp -o out", "extract photos -o out/a.csv"])
def test_unreadable_file_fails_unless_skipped(run_cli, line):
    Path("photos/grass/007.png").write_text("not an image")
    status, _, (error,) = run_cli(line)
    assert (status, "007.png" in error, Path("out").exists()) == (1, True, False)
    status, _, err = run_cli(f"{line} --skip-unreadable")
    assert status == 0
    assert sum("007.png" in each for each in err) == 1
    assert any("007.png" in path.read_text() for path in Path("out").iterdir())


@pytest.mark.parametrize("line", ["evaluate photos -o .", "extract photos -o results.csv"])
def test_existing_output_is_rejected_before_reading_inputs(run_cli, line):
    Path("results.csv").write_text("existing")
    Path("photos/grass/bad.png").touch()
    status, _, (error,) = run_cli(f"{line} -d lbp")
    assert (status, "--overwrite" in error) == (1, True)
    assert run_cli(f"{line} -d lbp --overwrite")[0] == 1
    assert Path("results.csv").read_text() == "existing"
    assert run_cli(f"{line} -d lbp --overwrite --skip-unreadable")[0] == 0
    assert Path("results.csv").read_text() != "existing"


def test_output_escapes_markup_and_control_characters(run_cli):
    name = "=[bold]:smile:\x1b[2J"
    Path("photos").rename(name)
    assert "=[bold]:smile:\\x1b[2J: 18 images" in run_cli("evaluate -d lbp", name)[1]
    assert run_cli("extract", "[/x]")[2] == ["error: [/x] does not exist"]
    rows = list(csv.reader(io.StringIO(run_cli("extract -d lbp", name)[1])))
    assert rows[1][0] == f"'{Path(name, 'brick', '000.png')}"


def test_list_prints_every_topic(run_cli):
    first_words = [line.split()[0] for line in run_cli("list")[1].splitlines() if line.strip()]
    assert {"clbp", "outex-tc12", "mlp-tiwari", "50/20/30", "salt-pepper"} <= set(first_words)
    assert "lbp" not in run_cli("list datasets")[1]


@pytest.mark.parametrize("line", ["--help", "extract --help"])
def test_help_imports_no_heavy_modules(line):
    command = [sys.executable, "-X", "importtime", "-m", "texturekit", *line.split()]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "extract" in process.stdout
    assert "typer" in imported
    assert not imported & {"numpy", "sklearn", "numba", "pandas", "matplotlib", "PIL"}
