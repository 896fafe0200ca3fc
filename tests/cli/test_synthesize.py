import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import timm

import texturekit as tk
from texturekit import cli

COMMAND = "synthesize resnet18 -l layer1 --size 32 --steps 2 --device cpu"


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    """A function that returns a command's status, stdout and stderr lines. Models are untrained."""
    monkeypatch.chdir(tmp_path)
    model = timm.create_model("resnet10t")
    monkeypatch.setattr("texturekit._networks.loading._load_pretrained", lambda name: model)

    def run_command(line):
        status = cli.run(line.split())
        out, err = capsys.readouterr()
        return status, out, err.splitlines()

    run_command.model = model
    return run_command


def read_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_synthesize_writes_images_manifest_and_contact_sheet(run_cli):
    status, _, err = run_cli(f"{COMMAND} -c 0-2,9 --seed 4")
    assert status == 0
    assert err[0].startswith("Made 4 textures.")
    table = pd.read_csv("textures/manifest.csv")
    expected = tk.synthesis.maximize(
        run_cli.model, "layer1", [0, 1, 2, 9], size=32, steps=2, seed=4, device="cpu"
    )
    assert table["channel"].tolist() == [0, 1, 2, 9]
    assert table["alive"].tolist() == expected.alive.tolist()
    assert table["last_activation"].tolist() == pytest.approx(expected.history[:, -1])
    assert (tk.read_image(Path("textures", table["file"][3])) == expected.images[3]).all()
    assert tk.read_image("textures/sheet.jpg").ndim == 3


def test_synthesize_generates_only_missing_textures(run_cli):
    run_cli(f"{COMMAND} -c 0-1")
    mtimes = {path: path.stat().st_mtime_ns for path in Path("textures/images").iterdir()}
    assert run_cli(f"{COMMAND} -c 1-2 -l layer2")[2][0].startswith(
        "Made 3 textures. textures holds 5"
    )
    assert {path: path.stat().st_mtime_ns for path in mtimes} == mtimes


def test_synthesize_resumes_after_kill(tmp_path):
    script = f"""
import os, signal, sys, timm, torch
from PIL import Image
from texturekit import cli
from texturekit._networks import loading
torch.manual_seed(0)
loading._load_pretrained = lambda name: timm.create_model("resnet10t")
save, saved = Image.Image.save, []
def save_and_kill_at_third_file(image, path, *arguments, **options):
    save(image, path, *arguments, **options)
    saved.append(path)
    if len(saved) == 3:
        os.truncate(path, 100)
        os.kill(os.getpid(), signal.SIGTERM)
line = "{COMMAND} -c 0-4 --batch-size 1".split()
if sys.argv[1] == "kill":
    Image.Image.save = save_and_kill_at_third_file
else:
    cli.run(line)
torch.manual_seed(0)
cli.run([*line, "-o", sys.argv[2]])
"""

    def run_script(*arguments):
        command = [sys.executable, "-c", script, *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    assert abs(run_script("kill", "killed").returncode) == signal.SIGTERM
    assert len([tk.read_image(path) for path in tmp_path.glob("killed/images/*.png")]) == 2
    assert "Made 3 textures. killed holds 5" in run_script("resume", "killed").stderr
    killed, uninterrupted = (
        {path.name: path.read_bytes() for path in (tmp_path / name).rglob("*.*")}
        for name in ("killed", "textures")
    )
    assert killed == uninterrupted


def test_changed_settings_require_overwrite(run_cli):
    run_cli(f"{COMMAND} -c 0-1")
    before = read_files()
    status, _, err = run_cli(f"{COMMAND} -c 1-3 --seed 1")
    assert (status, read_files()) == (1, before)
    assert "other settings (seed)" in err[0]
    assert run_cli(f"{COMMAND} -c 1-3 --seed 1 --overwrite")[0] == 0
    assert pd.read_csv("textures/manifest.csv")["seed"].tolist() == [0, 1, 1, 1]


def test_changed_weights_count_as_changed_settings(run_cli):
    run_cli(f"{COMMAND} -c 0")
    run_cli.model.conv1[0].weight.data += 0.1
    assert "other settings (weights)" in run_cli(f"{COMMAND} -c 0-1")[2][0]


def test_synthesize_regenerates_truncated_texture(run_cli):
    run_cli(f"{COMMAND} -c 0-1 --batch-size 1")
    before, path = read_files(), Path("textures/images/resnet18_layer1_0001.png")
    path.write_bytes(before[path][:1000])
    assert run_cli(f"{COMMAND} -c 0")[2][0].startswith("Made 0 textures. textures holds 1")
    assert run_cli(f"{COMMAND} -c 0-1")[2][0].startswith("Made 1 texture. textures holds 2")
    assert read_files() == before


def test_manifest_records_each_recipe(run_cli):
    run_cli(f"{COMMAND} -c 0")
    run_cli(f"{COMMAND} -c 1 --recipe paper --size 82")
    assert pd.read_csv("textures/manifest.csv")["crop"].tolist() == [0, 25]


def test_preset_applies_to_any_weights_of_architecture(run_cli, monkeypatch):
    monkeypatch.setitem(tk.synthesis.PRESETS, "resnet18.tv_in1k", ("layer2",))
    assert run_cli("synthesize resnet18 --size 32 --steps 1 -c 0")[0] == 0
    assert pd.read_csv("textures/manifest.csv")["layer"].tolist() == ["layer2"]


@pytest.mark.parametrize("name", ["manifest.csv", "images/resnet18_layer1_0001.png"])
def test_synthesize_preserves_unrelated_files(run_cli, name):
    Path("textures/images").mkdir(parents=True)
    Path("textures", name).write_text("existing")
    status, _, err = run_cli(COMMAND)
    assert (status, read_files()) == (1, {Path("textures", name): b"existing"})
    assert "exists" in err[0]


def test_synthesize_lists_layers_and_selects_default(run_cli):
    assert "layer4.0.conv2" in run_cli("synthesize resnet18 --list-layers")[1]
    assert run_cli("synthesize resnet18 --size 32 --steps 1 -c 0")[0] == 0
    assert pd.read_csv("textures/manifest.csv")["layer"].tolist() == ["layer3"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-l layer9", "layer4"),
        ("-c 60-99999999999", "from 0 to 63, got 64"),
        ("-c 5-2", "such as 0-15"),
        ("-c one", "such as 0-15"),
        ("--recipe best", "fast, paper"),
        ("--device tpu", "one of cpu"),
    ],
)
def test_synthesize_user_error_prints_one_line_and_writes_nothing(run_cli, options, message):
    status, _, err = run_cli(f"{COMMAND} {options}")
    assert (status, len(err), list(Path().iterdir())) == (1, 1, [])
    assert message in err[0]
