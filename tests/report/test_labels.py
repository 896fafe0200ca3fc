import base64
import io
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import texturekit as tk
from tests.patch_datasets import make_patch_dataset
from texturekit import report
from texturekit.report.labels import truncate_name

LATIN_1_NAME = b"caf\xe9".decode(errors="surrogateescape")
NAMES = pd.Index([LATIN_1_NAME, "other"], dtype=object)
TABLE = pd.DataFrame(np.eye(2, dtype=int), NAMES, NAMES)


@pytest.mark.parametrize(
    "plot",
    [
        lambda ax: report.plot_confusion(TABLE, ax),
        lambda ax: report.plot_distances(TABLE, ax),
        lambda ax: report.plot_histogram(TABLE, NAMES, ax, labels=NAMES),
    ],
    ids=["confusion", "distances", "histogram"],
)
def test_plots_escape_non_utf_8_names(plot):
    ax = plot(Figure().subplots())
    ax.figure.savefig(io.BytesIO(), format="png")
    assert ax.get_xticklabels()[0].get_text() == "caf\\udce9"


def test_control_characters_give_valid_svg(tmp_path):
    names = ["a\x01", "b\x1b", "c\uffff"]
    descriptors = dict(zip(names, ["lbp", "ltp", "moments"], strict=True))
    results = tk.evaluate(make_patch_dataset(names=names), descriptors, degradations="blur")
    figure = Figure()
    axes = figure.subplots(7)
    report.plot_ranking(results.summary, axes[0])
    report.plot_accuracy_against_time(results.summary, axes[1])
    report.plot_robustness(results.summary, ax=axes[2])
    report.plot_confusion(results.confusion(), axes[3])
    report.plot_distances(results.confusion(), axes[4])
    report.plot_histogram(np.eye(3), names, axes[5], labels=names)
    report.plot_layers(np.ones((3, 4, 4), bool), names, axes[6])
    for each in figure, report.plot_quality(results.confusion(), Figure((12, 4))):
        each.savefig(tmp_path / "plot.svg")
        ElementTree.parse(tmp_path / "plot.svg")
    page = results.save(tmp_path).read_text("utf-8")
    assert not re.search("[\x01\x1b\uffff]", page)
    plots = re.findall(r"svg\+xml;base64,([^\"]+)", page)
    assert len([ElementTree.fromstring(base64.b64decode(plot)) for plot in plots]) == 2


def test_truncate_name_elides_middle():
    assert [truncate_name("abcdefgh", length) for length in (8, 7, 6)] == [
        "abcdefgh",
        "abc…fgh",
        "abc…gh",
    ]
