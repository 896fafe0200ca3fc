"""Plots of scores, from `Results.summary`, `Results.table` or its CSV file, and `confusion()`.

Each draws on `ax`, or on a new figure, and returns the axes. Names are never read as mathtext.
"""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from texturekit._runtime.validation import check_choice
from texturekit.report.axes import add_legend, prepare_axes
from texturekit.report.labels import escape_unprintable
from texturekit.report.summaries import (
    group_degradation_series,
    index_accuracies,
    pool_splits,
    rank_clean_rows,
)

_MARKERS = "osD^vP*X"
_LINE_STYLES = ("-", "--", ":", "-.")
# Matplotlib's ten default colours, and then their lighter variants.
_COLORS = [colormaps["tab20"](index) for index in (*range(0, 20, 2), *range(1, 20, 2))]
_MAX_ANNOTATED_CLASSES = 15
_AXIS_LABELS = {
    "rotation:angle": "rotation (degrees)",
    "rescale:factor": "scale factor",
    "jpeg:quality": "JPEG quality",
}


def plot_ranking(summary: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot clean accuracy with its 95% interval, the best on top.

    For a table with a row per split, the interval is the mean of the splits' intervals.
    """
    rows = rank_clean_rows(pool_splits(summary))
    ax = prepare_axes(ax, (7, 1 + 0.3 * len(rows)))
    accuracy, low, high = 100 * rows[["accuracy", "accuracy_low", "accuracy_high"]].to_numpy().T
    errors = np.maximum([accuracy - low, high - accuracy], 0)  # Parsing and pooling round.
    ax.errorbar(accuracy, range(len(rows)), xerr=errors, fmt="o")
    pairs = zip(rows["descriptor"], rows["classifier"], strict=True)
    labels = [escape_unprintable(", ".join(pair)) for pair in pairs]
    ax.set_yticks(range(len(rows)), labels, parse_math=False)
    ax.set(xlabel="accuracy (%)", ylim=(len(rows) - 0.5, -0.5))
    return ax


def plot_accuracy_against_time(summary: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot clean accuracy against the time to describe an image, with the Pareto front."""
    rows = rank_clean_rows(pool_splits(summary)).dropna(subset="ms_per_image")
    if rows.empty:
        raise ValueError("summary has no ms_per_image: networks have no descriptor")
    ax = prepare_axes(ax, (8, 4))
    for (descriptor, classifier), style in _assign_styles(rows).items():
        row = rows[(rows["descriptor"] == descriptor) & (rows["classifier"] == classifier)]
        ax.plot(row["ms_per_image"], 100 * row["accuracy"], ms=8, **style)
    by_time = rows.sort_values(["ms_per_image", "accuracy"], ascending=[True, False])
    front = by_time[by_time["accuracy"] == by_time["accuracy"].cummax()]
    ax.step(front["ms_per_image"], 100 * front["accuracy"], "0.75", where="post", lw=1, zorder=1)
    ax.set(xscale="log", xlabel="time to describe an image (ms)", ylabel="accuracy (%)")
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
    _add_model_legend(ax, rows)
    return ax


def plot_robustness(
    summary: pd.DataFrame, sweep: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot accuracy from clean to the strongest level of one `sweep`, such as `noise:psnr`.

    Levels are spaced evenly. Without `sweep`, the first is drawn.
    """
    summary = pool_splits(summary)
    series = group_degradation_series(summary)
    if not series:
        raise ValueError("summary has no degraded rows: pass degradations to evaluate")
    sweep = next(iter(series)) if sweep is None else check_choice("sweep", sweep, series)
    conditions = series[sweep]
    ax = prepare_axes(ax, (8, 4))
    accuracy = index_accuracies(summary, "degradation")
    rows = rank_clean_rows(summary)
    for pair, style in _assign_styles(rows).items():
        ax.plot([100 * accuracy[*pair, condition] for condition in conditions], **style)
    levels = [escape_unprintable(condition.rpartition("=")[2]) for condition in conditions]
    ax.set_xticks(range(len(conditions)), levels, parse_math=False)
    label = _AXIS_LABELS.get(sweep) or sweep.replace(":", ", ").replace("psnr", "PSNR (dB)")
    ax.set_xlabel(escape_unprintable(label), parse_math=False)
    ax.set_ylabel("accuracy (%)")
    _add_model_legend(ax, rows)
    return ax


def plot_confusion(counts: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot a confusion matrix as fractions of each true class: correct blue, and errors red.

    A new figure grows with the number of classes, so that every name can be read.
    """
    values, class_count = counts.to_numpy(), len(counts)
    size = max(5.0, 2 + 0.11 * class_count)
    ax = prepare_axes(ax, (size, size))
    fractions = values / np.maximum(values.sum(axis=1, keepdims=True), 1)
    is_correct = np.eye(class_count, dtype=bool)
    for cmap, is_selected in ("Blues", is_correct), ("Reds", ~is_correct):
        cells = np.ma.masked_where(~is_selected | (values == 0), fractions)
        # Starting below zero, the scale shows even one error in a thousand.
        ax.imshow(cells, cmap, PowerNorm(0.5, -0.05, 1.2), interpolation="none", zorder=2)
    names = [escape_unprintable(name) for name in counts.index]
    text: dict[str, Any] = {"fontsize": 9 if class_count <= 30 else 7, "parse_math": False}
    ax.set_xticks(range(class_count), names, rotation=90, **text)
    ax.set_yticks(range(class_count), names, **text)
    ax.set(xlabel="predicted", ylabel="true")
    for row, column in np.argwhere(values) if class_count <= _MAX_ANNOTATED_CLASSES else ():
        color = "white" if fractions[row, column] > 0.35 else "black"
        ax.text(column, row, values[row, column], color=color, ha="center", va="center", size=8)
    return ax


def _assign_styles(rows: pd.DataFrame) -> dict[tuple[str, str], dict[str, Any]]:
    """Assign a colour to each descriptor, and a marker and line style to each classifier."""
    colors, markers = _assign_colors(rows), _assign_markers(rows)
    pairs = zip(rows["descriptor"], rows["classifier"], strict=True)
    return {pair: {"color": colors[pair[0]], **markers[pair[1]]} for pair in pairs}


def _assign_colors(rows: pd.DataFrame) -> dict[str, Any]:
    return dict(zip(rows["descriptor"].unique(), cycle(_COLORS)))


def _assign_markers(rows: pd.DataFrame) -> dict[str, dict[str, Any]]:
    markers = zip(rows["classifier"].unique(), cycle(_MARKERS), cycle(_LINE_STYLES))
    return {name: {"marker": marker, "ls": line} for name, marker, line in markers}


def _add_model_legend(ax: Axes, rows: pd.DataFrame) -> None:
    entries = [(name, Line2D([], [], color=c, lw=4)) for name, c in _assign_colors(rows).items()]
    if len(markers := _assign_markers(rows)) > 1:
        entries += [(name, Line2D([], [], color="0.3", **shape)) for name, shape in markers.items()]
    names, handles = zip(*entries, strict=True)
    add_legend(ax, handles, names)
