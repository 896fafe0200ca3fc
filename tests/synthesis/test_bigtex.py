import runpy
import sys
from pathlib import Path

import pytest
import torch

import texturekit as tk

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "bigtex.py"


@pytest.fixture
def run_example(tmp_path, monkeypatch, capsys):
    """Run the example on a small untrained stub of VGG16, and without pyiqa's weights."""
    torch.manual_seed(0)
    layers = [torch.nn.Conv2d(3, 8, 8, stride=8), torch.nn.ReLU(), torch.nn.Conv2d(8, 8, 1)]
    network = torch.nn.Sequential()
    network.features = torch.nn.Sequential(*layers, *(torch.nn.Identity() for _ in range(22)))
    monkeypatch.setattr("texturekit._networks.loading._load_pretrained", lambda name: network)
    monkeypatch.setenv("TEXTUREKIT_WEIGHTS", str(tmp_path))
    monkeypatch.chdir(tmp_path)

    def run_example(*arguments):
        monkeypatch.setattr(sys, "argv", ["bigtex.py", *arguments])
        runpy.run_path(str(EXAMPLE), run_name="__main__")
        return capsys.readouterr().out

    return run_example


@pytest.mark.filterwarnings("ignore::texturekit.TextureWarning")  # The sets are small.
def test_example_builds_dataset_and_reports_skipped_metrics(run_example):
    output = run_example("--classes", "2")
    data = tk.datasets.load_folder("bigtex/classes")
    assert (len(data), len(data.classes), data.read(0).shape) == (100, 2, (150, 150, 3))
    for expected in ("Skipping PIQE, NIQE and BRISQUE", "on LBP features", "CLBP 24,3"):
        assert expected in output
    with pytest.raises(SystemExit):
        run_example()


def test_example_compares_sizes(run_example):
    assert "512 x 512" in run_example("--sizes")
