import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    """A function that runs an example, which must save a figure, and returns its globals."""
    plt.switch_backend("agg")
    monkeypatch.setattr(sys, "argv", ["example", str(tmp_path / "figure.png")])
    yield lambda name: runpy.run_path(str(EXAMPLES / name))
    plt.close("all")
    assert (tmp_path / "figure.png").exists()


def test_segment_mosaic_example_is_accurate(run_example):
    namespace = run_example("segment_mosaic.py")
    assert np.mean(namespace["predicted"] == namespace["truth"]) > 0.95


def test_object_features_example_describes_every_coin(run_example):
    table = run_example("object_features.py")["table"]
    assert table.shape == (24, 4)
    assert table.notna().all(axis=None)
