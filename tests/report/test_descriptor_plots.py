import io
import subprocess
import sys

import numpy as np
import pytest
import skimage.data
from matplotlib.figure import Figure

import texturekit as tk
from texturekit.report.descriptor_plots import (
    plot_codes,
    plot_energy_maps,
    plot_histogram,
    plot_layers,
)

IMAGE = skimage.data.gravel()[:40, :56]
PLANE_PLOTS = [plot_codes, plot_energy_maps, plot_layers]
SPECIAL_NAMES = [r"$\unknown$", "_hidden"]


@pytest.fixture
def ax():
    """Axes that are drawn after the test, which is when mathtext would fail."""
    figure = Figure(figsize=(3, 2))
    yield figure.subplots()
    figure.savefig(io.BytesIO(), format="png")


@pytest.mark.parametrize(
    ("plot", "descriptor", "planes_method", "names_method"),
    [
        (plot_codes, "CLBP", "codes", "plane_names"),
        (plot_energy_maps, "Laws", "energy_maps", "map_names"),
        (plot_layers, "SFTA", "layers", "layer_names"),
    ],
)
def test_plane_plot_shows_each_plane_with_title(ax, plot, descriptor, planes_method, names_method):
    descriptor = getattr(tk, descriptor)()
    planes = getattr(descriptor, planes_method)(IMAGE, mask=np.indices(IMAGE.shape)[1] > 9)
    names = getattr(descriptor, names_method)()
    assert plot(planes, names, ax=ax) is ax
    assert [text.get_text() for text in ax.texts] == names
    for image, plane in zip(ax.images, planes, strict=True):
        assert image.get_array().tolist() == plane.tolist()
    assert len({tuple(image.get_extent()) for image in ax.images}) == len(planes)


@pytest.mark.parametrize("plot", PLANE_PLOTS)
def test_plane_plot_accepts_flat_and_nan_planes(ax, plot):
    plot([np.zeros((4, 4)), np.full((4, 4), np.nan)], SPECIAL_NAMES, ax)
    assert [image.get_array().count() for image in ax.images] == [16, 0]


@pytest.mark.parametrize("plot", PLANE_PLOTS)
def test_plane_plot_accepts_single_2d_plane(ax, plot):
    assert plot(IMAGE, ax=ax).images[0].get_array().shape == IMAGE.shape


def test_plot_histogram_draws_labeled_bars(ax):
    plot_histogram([0.25, 0.75], SPECIAL_NAMES, ax)
    assert [bar.get_height() for bar in ax.patches] == [0.25, 0.75]
    assert [tick.get_text() for tick in ax.get_xticklabels()] == SPECIAL_NAMES


def test_plot_histogram_draws_long_rows_as_lines(ax):
    rows = np.random.default_rng(0).random((2, 1352))
    plot_histogram(rows, map(str, range(1352)), ax, labels=SPECIAL_NAMES)
    np.testing.assert_array_equal([line.get_ydata()[1:-1:2] for line in ax.lines], rows)
    assert [tick.get_text() for tick in ax.get_xticklabels()] == list(map(str, range(0, 1352, 34)))
    assert [text.get_text() for text in ax.get_legend().get_texts()] == SPECIAL_NAMES


@pytest.mark.parametrize(
    ("plot", "arguments", "message"),
    [
        (plot_codes, ([1, 2],), r"codes must have the shape \(planes, H, W\)"),
        (plot_layers, (np.zeros((2, 3, 3)), ["a"]), "1 names for 2 planes"),
        (plot_histogram, ([1, 2], ["a"]), "1 names for 2 bins"),
        (plot_histogram, ([],), "a vector or a table"),
    ],
)
def test_plot_rejects_invalid_arguments(plot, arguments, message):
    with pytest.raises(ValueError, match=message):
        plot(*arguments)


def test_plot_imports_pyplot_only_without_axes():
    script = """
import sys, matplotlib.figure
from texturekit.report import descriptor_plots as plots
matplotlib.use("agg")
for name in "codes", "energy_maps", "layers", "histogram":
    getattr(plots, "plot_" + name)([[0, 1]], ax=matplotlib.figure.Figure().subplots())
assert "matplotlib.pyplot" not in sys.modules
assert plots.plot_codes([[0, 1]]) is sys.modules["matplotlib.pyplot"].gca()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
