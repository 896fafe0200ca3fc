import os
from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture(autouse=True)
def _no_downloads(tmp_path_factory, monkeypatch):
    """With a weights directory set, pyiqa never downloads."""
    monkeypatch.setenv("TEXTUREKIT_WEIGHTS", str(tmp_path_factory.getbasetemp()))


@pytest.fixture
def iqa_data():
    """The directory with `distorted`, `reference` and `weights`."""
    if not os.environ.get("TEXTUREKIT_IQA_DATA"):
        pytest.skip("TEXTUREKIT_IQA_DATA is not set")
    return Path(os.environ["TEXTUREKIT_IQA_DATA"])


@pytest.fixture
def weights(iqa_data, _no_downloads, monkeypatch):
    monkeypatch.setenv("TEXTUREKIT_WEIGHTS", str(iqa_data / "weights"))
    return iqa_data / "weights"


@pytest.fixture(scope="session")
def official_scores():
    """The scores of each metric's original code: one row per image, one column per metric."""
    return pd.read_csv(Path(__file__).parents[1] / "golden" / "official-scores.csv", index_col=0).T
