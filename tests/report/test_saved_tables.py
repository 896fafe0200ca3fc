"""The plots of results take `results.csv` as pandas reads it."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import texturekit as tk
from tests.patch_datasets import make_patch_dataset


@pytest.mark.parametrize("cv", ["half", "kfold:k=4"])
@pytest.mark.parametrize("name", ["plot_ranking", "plot_accuracy_against_time", "plot_robustness"])
def test_plot_of_csv_equals_plot_of_summary(tmp_path, name, cv):
    descriptors = {"8": "lbp", "16": "moments"}
    results = tk.evaluate(make_patch_dataset(size=8), descriptors, cv=cv, degradations="blur")
    tk.report.write_csv(results.table, tmp_path / "results.csv")
    actual, expected = (
        getattr(tk.report, name)(table, ax=Figure().subplots())
        for table in (pd.read_csv(tmp_path / "results.csv"), results.summary)
    )
    for line, expected_line in zip(actual.lines, expected.lines, strict=True):
        np.testing.assert_allclose(line.get_xydata(), expected_line.get_xydata())
