"""The style common to all plots. Users' names are never read as mathtext."""

from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib.axes import Axes

from texturekit.report.labels import truncate_name

_MAX_LEGEND_LABEL_LENGTH = 44


def prepare_axes(ax: Axes | None, size: tuple[float, float]) -> Axes:
    """Return `ax`, or the axes of a new figure of this size, with a light grid and two spines."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=size, layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    ax.grid(color="0.92")
    return ax


def add_legend(ax: Axes, handles: Sequence[Any], names: Iterable[str]) -> None:
    """Add a legend to the right of the axes."""
    labels = [truncate_name(name, _MAX_LEGEND_LABEL_LENGTH) for name in names]
    legend = ax.legend(
        handles, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
