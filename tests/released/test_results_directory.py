"""`results/` was written by version 0.1.0, from the study in `repeat_study`."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skimage.data

import texturekit as tk
from texturekit import cli

DIRECTORY = Path(__file__).with_name("results")


def repeat_study():
    photographs = skimage.data.brick(), skimage.data.grass(), skimage.data.gravel()
    images = [each[8 * i : 8 * i + 8, 50:58] for each in photographs for i in range(12)]
    descriptors = {
        "-mean": lambda image: [image.mean(), image.std()],
        "8": lambda image: [np.abs(np.diff(image.astype(float))).mean()],
    }
    data = tk.Dataset(images, np.repeat([1, 2, 10], 12), name="<three>")
    return tk.evaluate(data, descriptors, cv="half", repeats=3, degradations="blur:sigma=1,2")


def test_released_directory_equals_repeated_study():
    loaded, expected = tk.Results.load(DIRECTORY), repeat_study()
    for name in "table", "summary", "per_class":
        tables = (getattr(each, name) for each in (loaded, expected))
        columns = ["ms_per_image", "p_vs_best"]
        pd.testing.assert_frame_equal(*(t.drop(columns=columns, errors="ignore") for t in tables))
    for descriptor in "-mean", "8":
        assert loaded.confusion(descriptor).equals(expected.confusion(descriptor))
    assert (loaded.facts, loaded.cautions) == (expected.facts, expected.cautions)
    assert loaded.settings.items() <= expected.settings.items()
    assert loaded.pipelines["8", "1nn"][1] == expected.pipelines["8", "1nn"][1]
    assert "<three>" in repr(loaded)


def test_released_directory_prints_but_has_no_predictions(capsys):
    for options in [], ["--latex"]:
        assert cli.run(["results", str(DIRECTORY), *options]) == 0
        assert "74.07" in capsys.readouterr().out
    with pytest.raises(ValueError, match="did not save: repeat the study"):
        tk.Results.load(DIRECTORY).predictions()


def test_released_directory_saves_over_other_study(tmp_path):
    loaded = tk.Results.load(DIRECTORY)
    repeat_study().save(tmp_path)
    loaded.save(tmp_path, overwrite=True)
    for name in "results.csv", "per-class.csv", "report.html":
        assert (tmp_path / name).read_bytes() == (DIRECTORY / name).read_bytes()
    assert tk.Results.load(tmp_path).summary.equals(loaded.summary)


def test_released_digit_labels_in_text_order_stay_strings(tmp_path):
    shutil.copytree(DIRECTORY, tmp_path, dirs_exist_ok=True)
    rows = pd.read_csv(DIRECTORY / "per-class.csv", dtype=str)
    rows.sort_values("class").to_csv(tmp_path / "per-class.csv", index=False)
    assert tk.Results.load(tmp_path).per_class["class"].unique().tolist() == ["1", "10", "2"]


def test_released_page_gives_skipped_names_and_value_range(tmp_path):
    shutil.copytree(DIRECTORY, tmp_path, dirs_exist_ok=True)
    page, message = tmp_path / "report.html", "cannot read a.png: it is truncated"
    text = page.read_text("utf-8").replace("</pre>", " value_range=(0.0, 4095.0)</pre>")
    page.write_text(f"{text}<li>{message}</li>", "utf-8")
    loaded = tk.Results.load(tmp_path)
    assert (loaded.skipped, loaded.settings["value_range"]) == ({"a.png": message}, (0, 4095))
