import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import texturekit as tk
from tests.patch_datasets import make_patch_dataset

NAMES = ["$\\oops$", "_hidden"]


@pytest.fixture(scope="module")
def results():
    data = make_patch_dataset(size=8, names=[*NAMES, "plain"])
    descriptors = dict(zip(NAMES, ["lbp", "moments"], strict=True))
    degradations = ["noise:psnr=20,40", "blur:sigma=2,1"]
    return tk.evaluate(data, descriptors, ["1nn", "knn"], cv="half", degradations=degradations)


@pytest.mark.parametrize("name", ["ranking", "accuracy_against_time", "robustness", "confusion"])
def test_score_plot_returns_axes_and_does_not_parse_names(results, name):
    ax = Figure().add_subplot()
    table = results.confusion() if name == "confusion" else results.summary
    assert getattr(tk.report, f"plot_{name}")(table, ax=ax) is ax
    ax.figure.savefig(io.BytesIO(), format="png")  # As mathtext, the first name would fail here.
    texts = ax.get_legend().get_texts() if ax.get_legend() else ax.get_yticklabels()
    assert all(any(name in text.get_text() for text in texts) for name in NAMES)


@pytest.mark.parametrize(("series", "levels"), [("noise:psnr", "40 20"), ("blur:sigma", "1 2")])
def test_plot_robustness_orders_levels_from_clean_to_strongest(results, series, levels):
    ax = tk.report.plot_robustness(results.summary, series, Figure().add_subplot())
    assert [text.get_text() for text in ax.get_xticklabels()] == ["clean", *levels.split()]
    best = results.summary.iloc[0]
    counts = results.confusion(
        *best[["descriptor", "classifier"]], degradation=f"{series}={levels.split()[1]}"
    )
    expected = [best["accuracy"], np.trace(counts) / counts.to_numpy().sum()]
    assert ax.lines[0].get_ydata()[::2] == pytest.approx(np.multiply(100, expected))


def test_plot_confusion_labels_do_not_overlap_at_111_classes():
    names = [f"D{number}" for number in range(111)]
    ax = tk.report.plot_confusion(pd.DataFrame(np.eye(111, dtype=int), names, names))
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.get_yticklabels()]
    pyplot.close(ax.figure)
    assert len(boxes) == 111
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
