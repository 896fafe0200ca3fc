import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from PIL import Image
from skimage import data

import texturekit as tk
from texturekit import cli, quality

BRICK = data.brick()[:192, :48].reshape(4, 48, 48)
SETS = {
    "real": BRICK,
    "coarse": BRICK // 32 * 32,
    "=$grass^$": data.grass()[:192, :48].reshape(4, 48, 48),
}


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """Run a command in the parent directory of `SETS`; return its status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    for name, images in SETS.items():
        Path(name).mkdir()
        for index, image in enumerate(images):
            Image.fromarray(image).save(f"{name}/{index}.png")
    return lambda line: (cli.run(line.split()), *capsys.readouterr())


def test_quality_command_compares_sets(run_command):
    status, out, _ = run_command(
        "quality coarse =$grass^$ -r real -m ssim,mse -o s.csv --plot s.png"
    )
    table = pd.read_csv("s.csv")
    expected = quality.score(SETS["coarse"], "ssim", BRICK)["ssim"]
    assert status == 0
    np.testing.assert_allclose(table["ssim"][:4], expected)
    assert table["set"].unique().tolist() == ["coarse", "'=$grass^$"]
    assert f"{expected.mean():.4f} ± " in out
    assert "mse (lower)" in out
    assert np.ptp(tk.read_image("s.png")) > 0


def test_quality_command_skips_unreadable_file_and_records_learned_range(run_command):
    Path("real/0.png").write_text("")
    Image.fromarray(BRICK[1] * np.uint16(257)).save("real/1.png")
    status, _, err = run_command("quality real -o s.csv")
    table = pd.read_csv("s.csv")
    assert status == 0
    assert table["entropy"].notna().tolist() == table["problem"].isna().tolist() == [0, 1, 1, 1]
    assert table["range_high"][0] == 65535
    assert "the file is empty" in err


def test_fid_command_saves_and_reuses_statistics(run_command):
    assert run_command("fid real -d lbp --save stats")[0] == 0
    status, out, err = run_command(
        "fid stats/real.npz coarse =$grass^$ -d lbp -o d.csv --plot d.svg"
    )
    with pytest.warns(tk.TextureWarning):
        expected = quality.fid(BRICK, SETS["coarse"], tk.LBP())
    row = pd.read_csv("d.csv").iloc[0]
    assert status == 0
    assert row[["set_a", "set_b", "n_a", "network"]].tolist() == ["real", "coarse", 4, "LBP()"]
    assert row["fid"] == pytest.approx(expected)
    assert row["kid"] == pytest.approx(quality.kid(BRICK, SETS["coarse"], tk.LBP()))
    assert "LBP()" in out
    assert err.count("warning: few samples") == 1
    assert "not comparable" in run_command("fid stats/real.npz coarse -d moments")[2]


def test_fid_command_omits_kid_only_for_pytorch_fid_statistics(run_command):
    features = tk.LBP().transform(BRICK)
    np.savez_compressed("saved.npz", mu=features.mean(axis=0), sigma=np.cov(features.T))
    status, out, err = run_command("fid saved.npz real coarse -d lbp -o d.csv")
    table = pd.read_csv("d.csv")
    assert status == 0
    assert table["fid"].tolist() == pytest.approx([0, *[table["fid"][2]] * 2], abs=1e-8)
    assert table["kid"].isna().tolist() == table["n_a"].isna().tolist() == [True, True, False]
    assert "No KID with saved" in out + err


def test_fid_command_gives_zero_for_identical_directories(run_command):
    run_command("fid real real -d lbp -o d.csv")
    assert pd.read_csv("d.csv")["fid"].tolist() == [0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("quality absent", "absent does not exist"),
        ("quality real -r absent", "absent does not exist"),
        ("quality real -m ssim", "reference is required"),
        ("quality real -o s.txt", ".csv"),
        ("quality real --plot real/0.png", "exists"),
        ("fid real", "at least two"),
        ("fid real absent", "absent does not exist"),
        ("fid real/0.png real/1.png", "does not hold statistics"),
        ("fid real coarse -d lbp --network resnet18", "not both"),
    ],
)
def test_commands_print_one_line_for_invalid_arguments(run_command, line, message):
    status, out, err = run_command(line)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err


def test_plot_quality_marks_best_mean_of_each_metric():
    scores = quality.score(SETS, ["mse", "entropy", "psnr"], BRICK)
    figure = tk.report.plot_quality(scores, Figure())
    means = scores.groupby("set", sort=False).mean()
    best = [ax.lines[-1].get_xydata().tolist() for ax in figure.axes[:2]]
    assert best == [[[0, 0]], [[pytest.approx(means["entropy"].max()), 2]]]
    assert figure.axes[0].get_title() == "mse (lower is better)"


WITHOUT_TORCH = """
import sys

class Absent:
    def find_spec(self, name, *_):
        if name in ("torch", "pyiqa", "timm"):
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, Absent())
from texturekit import cli

print([cli.run(line.split()) for line in sys.argv[1:]])
"""


@pytest.mark.usefixtures("run_command")
def test_commands_need_torch_only_for_pyiqa_metrics():
    lines = [
        "quality coarse -r real -m mse,psnr,correlation,ssim,stsim1,stsim,entropy,gradient",
        "fid coarse real -d lbp",
        "quality real -m niqe",
        "quality real -m musiq",
        "fid coarse real",
    ]
    command = [sys.executable, "-c", WITHOUT_TORCH, *lines]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert process.stdout.endswith("[0, 0, 1, 1, 1]\n")
    assert " ".join(process.stderr.split()).count('pip install ".[iqa]"') == 3
