"""Plots that compare sets of images. Names are never read as mathtext."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from texturekit.report.axes import prepare_axes
from texturekit.report.labels import escape_unprintable, truncate_name

_MAX_PANEL_COLUMNS = 3
_MAX_NAME_LENGTH = 32


def plot_quality(scores: pd.DataFrame, figure: Figure | None = None) -> Figure:
    """Plot one panel per metric of a table from `quality.score`, with one row per set.

    Each row has the set's mean and a line for ± one standard deviation, over a dot for
    every image. The best mean is orange. Scores that are NaN or infinite are omitted.
    """
    has_sets = "set" in scores.index.names
    sets = scores.index.get_level_values("set") if has_sets else pd.Index(["images"] * len(scores))
    rows, unique_sets = pd.factorize(sets)
    names = [truncate_name(name, _MAX_NAME_LENGTH) for name in unique_sets]
    column_count = min(len(scores.columns), _MAX_PANEL_COLUMNS)
    row_count = math.ceil(len(scores.columns) / column_count)
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure(
            figsize=(1.5 + 3 * column_count, row_count * (0.9 + 0.35 * len(names)))
        )
    figure.set_layout_engine("constrained")
    jitter = np.random.default_rng(0).uniform(-0.28, 0.28, len(scores))
    for index, (metric, column) in enumerate(scores.items()):
        ax = prepare_axes(figure.add_subplot(row_count, column_count, index + 1), (0, 0))
        values = pd.Series(np.where(np.isfinite(column), column, np.nan))
        means, deviations = values.groupby(rows).mean(), values.groupby(rows).std().fillna(0)
        ax.scatter(values, rows + jitter, 5, "0.75", linewidths=0, rasterized=True)
        ax.errorbar(means, means.index, xerr=deviations, fmt="o", color="C0")
        title = escape_unprintable(metric)
        if (is_higher := scores.attrs.get("higher_is_better", {}).get(metric)) is not None:
            title += f" ({'higher' if is_higher else 'lower'} is better)"
            # A set with an infinite PSNR may be the best, though it cannot be drawn.
            if len(names) > 1 and means.notna().any() and not np.isinf(column).any():
                best = int(means.argmax() if is_higher else means.argmin())
                ax.plot(means[best], best, "o", color="C1", ms=8, zorder=3)
        ax.set_title(title, fontsize=10, parse_math=False)
        labels = names if index % column_count == 0 else [""] * len(names)
        ax.set_yticks(range(len(names)), labels, parse_math=False)
        ax.set_ylim(len(names) - 0.5, -0.5)
    return figure


def plot_distances(matrix: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot a table from `quality.fid_matrix` or `quality.kid_matrix`; large distances are dark."""
    values = matrix.to_numpy()
    names = [truncate_name(name, _MAX_NAME_LENGTH) for name in matrix.index]
    size = 3 + 0.55 * len(names)
    ax = prepare_axes(ax, (size, size))
    ax.grid(False)
    max_distance = max(values.max(), np.finfo(float).tiny)
    ax.imshow(values, cmap="Blues", vmin=0, vmax=max_distance, interpolation="none")
    text: dict[str, Any] = {"fontsize": 9, "parse_math": False}
    ax.set_xticks(range(len(names)), names, rotation=45, ha="right", **text)
    ax.set_yticks(range(len(names)), names, **text)
    for (row, column), value in np.ndenumerate(values):
        color = "white" if value > 0.6 * max_distance else "black"
        label = f"{value:.0f}" if 100 <= value < 1e5 else f"{value:.3g}"
        ax.text(column, row, label, color=color, ha="center", va="center", size=8)
    if {"distance", "network"} <= matrix.attrs.keys():
        network = truncate_name(matrix.attrs["network"], _MAX_NAME_LENGTH)
        ax.set_title(f"{matrix.attrs['distance']} with {network}", fontsize=10, parse_math=False)
    return ax
