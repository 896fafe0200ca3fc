"""Plots of a descriptor's code images, histograms, energy maps and layers.

Each draws on `ax`, or on a new figure, and returns the axes. Planes are laid out side by side
within that one axes, and masked pixels are left blank. Names are never read as mathtext.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from texturekit._runtime.typing import Array
from texturekit.report.axes import add_legend, prepare_axes
from texturekit.report.labels import escape_unprintable

_MAX_LABELED_BINS = 40
# The horizontal and vertical gaps between planes, as fractions of the longer dimension.
_GAP, _TITLE_GAP = 0.06, 0.18


def plot_codes(
    codes: ArrayLike, names: Iterable[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the label images of a pattern descriptor's `codes`, named by its `plane_names`.

    Each plane's colours run from dark for code 0 to yellow for its highest code.

    Examples
    --------
    >>> import texturekit as tk
    >>> from matplotlib.figure import Figure
    >>> clbp = tk.CLBP()
    >>> ax = plot_codes(clbp.codes(np.eye(16)), clbp.plane_names(), Figure().subplots())
    >>> len(ax.images)
    3
    """

    def get_style(values: Array) -> dict[str, Any]:
        # A blend of two codes would show as a third.
        return {"cmap": "viridis", "clim": (0, max(1, values.max())), "interpolation_stage": "rgba"}

    return _plot_planes("codes", codes, names, ax, get_style)


def plot_energy_maps(
    maps: ArrayLike, names: Iterable[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the `energy_maps` of Laws' masks, named by `map_names`.

    Their values differ by orders of magnitude, so each is scaled from its 1st to 99th percentile.
    """

    def get_style(values: Array) -> dict[str, Any]:
        low, high = np.percentile(values, [1, 99])
        return {"cmap": "magma", "vmin": low, "vmax": high if high > low else values.max()}

    return _plot_planes("maps", maps, names, ax, get_style)


def plot_layers(
    layers: ArrayLike, names: Iterable[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Plot SFTA's binary `layers`, named by `layer_names`: 1 is yellow, and 0 is blue."""
    return _plot_planes("layers", layers, names, ax, lambda _: {"cmap": "cividis", "clim": (0, 1)})


def plot_histogram(
    features: ArrayLike,
    names: Iterable[str] | None = None,
    ax: Axes | None = None,
    *,
    labels: Iterable[str] | None = None,
) -> Axes:
    """Plot one feature vector as bars, or several as outlines.

    Parameters
    ----------
    features
        A vector, or a table with one in each row.
    names
        The name of each bin, from `get_feature_names_out`. Of many, only some are shown.
    ax
        The axes to draw on.
    labels
        The legend entry of each row.
    """
    rows = np.atleast_2d(np.asarray(features, float))
    if rows.ndim != 2 or not rows.size:
        raise ValueError(f"features must be a vector or a table of them, got shape {rows.shape}")
    bin_count = rows.shape[1]
    ticks = _validate_labels("names", names, bin_count, "bins")
    entries = _validate_labels("labels", labels, len(rows), "rows")
    ax = prepare_axes(ax, (8, 4))
    if len(rows) == 1 and bin_count <= _MAX_LABELED_BINS:
        handles: list[Any] = [ax.bar(range(bin_count), rows[0])]
    else:
        # Unlike a patch, a line shows a bin narrower than a pixel, and is quick at any length.
        edges = np.repeat(np.arange(bin_count + 1) - 0.5, 2)
        handles = [ax.plot(edges, np.pad(np.repeat(row, 2), 1), lw=1.2)[0] for row in rows]
    if ticks:
        step = math.ceil(bin_count / _MAX_LABELED_BINS)
        positions = range(0, bin_count, step)
        ax.set_xticks(positions, ticks[::step], rotation=90, size=8, parse_math=False)
    else:
        ax.set_xlabel("bin")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.margins(x=0.01)
    if entries:
        add_legend(ax, handles, entries)
    return ax


def _plot_planes(
    argument: str,
    planes: ArrayLike,
    names: Iterable[str] | None,
    ax: Axes | None,
    get_style: Callable[[Array], dict[str, Any]],
) -> Axes:
    """Draw planes in a grid. `style` gives `imshow`'s options from a plane's unmasked values."""
    stack: Any = np.ma.array(planes, ndmin=3 if np.ndim(planes) == 2 else 0)
    if stack.ndim != 3 or not stack.size:
        raise ValueError(f"{argument} must have the shape (planes, H, W), got {stack.shape}")
    count, height, width = stack.shape
    titles = _validate_labels("names", names, count, "planes")
    column_count = _choose_column_count(count)
    row_count = math.ceil(count / column_count)
    size = max(height, width)
    gap, title_gap = _GAP * size, (_TITLE_GAP if titles else _GAP) * size
    right, bottom = column_count * (width + gap) - gap, row_count * (height + title_gap)
    inches = min(4 / size, 10 / right)
    ax = prepare_axes(ax, (max(2, right * inches), max(2, bottom * inches)))
    for index, plane in enumerate(stack):
        row, column = divmod(index, column_count)
        left, top = column * (width + gap), title_gap + row * (height + title_gap)
        plane = np.ma.masked_invalid(plane)
        options = get_style(plane.compressed()) if plane.count() else {}
        ax.imshow(plane, extent=(left, left + width, top + height, top), **options)
        if titles:
            middle = left + width / 2, top - gap / 4
            ax.text(*middle, titles[index], ha="center", va="bottom", size=9, parse_math=False)
    ax.set(xlim=(0, right), ylim=(bottom, 0))
    ax.set_axis_off()
    return ax


def _choose_column_count(count: int) -> int:
    """Use one row for up to 4 planes, or else a nearly square grid with few empty cells."""
    min_columns = math.ceil(math.sqrt(count))
    candidates = range(min_columns, min_columns + 3)
    return count if count <= 4 else min(candidates, key=lambda n: -count % n)


def _validate_labels(
    argument: str, texts: Iterable[str] | None, count: int, unit: str
) -> list[str]:
    if texts is None:
        return []
    escaped = [escape_unprintable(text) for text in ([texts] if isinstance(texts, str) else texts)]
    if len(escaped) != count:
        raise ValueError(f"got {len(escaped)} {argument} for {count} {unit}")
    return escaped
