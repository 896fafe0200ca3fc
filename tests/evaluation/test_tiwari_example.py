import runpy
from pathlib import Path

import pandas as pd

from tests.dataset_files import make_kylberg_files

EXAMPLE = str(Path(__file__).parents[2] / "docs" / "examples" / "sfta_under_noise.py")


def test_example_runs_on_rotated_kylberg_layout(tmp_path, monkeypatch, capsys):
    for label in "rice1", "sand1", "wall1":
        for name, content in make_kylberg_files(label, ("-r000", "-r030")).items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(content)
    options = ["--classes", "2", "--repeats", "1", "--out", str(tmp_path / "out")]
    monkeypatch.setattr("sys.argv", [EXAMPLE, "kylberg-rotated", str(tmp_path), *options])
    runpy.run_path(EXAMPLE)
    table = pd.read_csv(tmp_path / "out" / "results.csv")
    assert len(table) == 2 * 2 * 2
    assert set(table["separation"]) == {"copies on both sides"}
    assert "one_vs_rest_accuracy" in capsys.readouterr().out
