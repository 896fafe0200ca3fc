"""The report: one HTML file that needs no network and runs no script."""

import base64
import io
import platform
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata, resources
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from texturekit._image.loader import load_image
from texturekit._image.validity import find_valid_pixels
from texturekit._runtime.typing import Array
from texturekit.datasets.file_index import get_natural_sort_key
from texturekit.report.labels import escape_unprintable, truncate_name
from texturekit.report.previews import make_preview, select_display_channels
from texturekit.report.summaries import (
    CLEAN,
    SIGNIFICANCE_LEVEL,
    format_p_value,
    format_timing,
    get_retrieval_labels,
    group_degradation_series,
    index_accuracies,
    rank_clean_rows,
)

_THUMBNAIL_SIZE = 128
# The width of a confusion matrix's grid, and the bounds on a cell's, in CSS pixels.
_GRID_WIDTH, _MIN_CELL_SIZE, _MAX_CELL_SIZE = 800, 9, 34
_MAX_LABEL_LENGTH = 24
_PACKAGES = ("texturekit", "numpy", "numba", "scipy", "scikit-learn", "PyWavelets", "pillow")


@dataclass
class ConfusedPair:
    """A pair of classes that was confused, with example images."""

    true: str
    predicted: str
    count: int
    fraction: float
    """Of the true class's test images."""
    images: Sequence[tuple[str, Array]]
    """Names and pixels: a training image of the true class, a misclassified test image, and
    a training image of the predicted class."""


@dataclass
class ReportData:
    """Everything that the page shows."""

    title: str
    facts: Sequence[str]
    cautions: Sequence[str]
    summary: pd.DataFrame
    table: pd.DataFrame
    comparisons: pd.DataFrame
    confusions: Mapping[tuple[str, str], pd.DataFrame]
    """By descriptor and classifier, the best first."""
    per_class: pd.DataFrame
    confused_pairs: Sequence[ConfusedPair]
    skipped: Mapping[str, str]
    command: str | None
    settings: Mapping[str, str]
    pipelines: Mapping[tuple[str, str], Sequence[str]]


def render_page(data: ReportData) -> str:
    """Return the page as text. Every name in it is escaped."""
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    filters = {"percent": _format_percent, "timing": format_timing, "thumbnail": _render_thumbnail}
    environment.filters.update(filters, p_value=format_p_value)
    source = resources.files("texturekit.report").joinpath("page.html").read_text("utf-8")
    ranking = rank_clean_rows(data.summary)
    key = ["descriptor", "classifier", "degradation"]
    best_per_class = data.per_class[(data.per_class[key] == ranking[key].iloc[0]).all(axis=1)]
    clean = data.table[data.table["degradation"] == CLEAN]
    has_timings = ranking.dropna(subset="ms_per_image")["descriptor"].nunique() > 1
    versions = {name: metadata.version(name) for name in _PACKAGES}
    page = environment.from_string(source).render(
        data=data,
        versions=versions | {"Python": platform.python_version()},
        ranking=ranking.to_dict("records"),
        scale_start=min(0.9, np.floor(10 * ranking["accuracy_low"].min()) / 10),
        comparisons=data.comparisons[data.comparisons["degradation"] == CLEAN].to_dict("records"),
        significance_level=SIGNIFICANCE_LEVEL,
        retrieval_labels=get_retrieval_labels(ranking),
        retrieval=ranking.drop_duplicates("descriptor").to_dict("records"),
        splits=clean.drop_duplicates("split").to_dict("records"),
        by_split=index_accuracies(clean, "split"),
        by_degradation=index_accuracies(data.summary, "degradation"),
        time_plot=_render_plot("plot_accuracy_against_time", data.summary) if has_timings else None,
        curves=[
            (series, conditions, _render_plot("plot_robustness", data.summary, series))
            for series, conditions in group_degradation_series(data.summary).items()
        ],
        matrices={pair: _compute_matrix_layout(counts) for pair, counts in data.confusions.items()},
        classes=best_per_class.sort_values("f_score", kind="stable").to_dict("records"),
    )
    return escape_unprintable(page)


def _format_percent(fraction: float, digits: int = 1) -> str:
    return "\N{EN DASH}" if np.isnan(fraction) else f"{100 * fraction:.{digits}f}"


def _render_plot(name: str, *arguments: Any) -> str:
    # Matplotlib is slow to import, and the report on one descriptor does not need it.
    import matplotlib
    from matplotlib.figure import Figure

    from texturekit.report import score_plots

    file = io.BytesIO()
    # The browser renders the text, so it does not matter which glyphs Matplotlib's font lacks.
    fonts: Any = {"svg.fonttype": "none", "svg.hashsalt": "texturekit", "text.usetex": False}
    with matplotlib.rc_context(fonts), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((9.5, 4.2), layout="constrained")
        getattr(score_plots, name)(*arguments, ax=figure.add_subplot())
        figure.savefig(file, format="svg", metadata=dict.fromkeys(("Date", "Creator")))
    return _encode_data_url("image/svg+xml", file)


def _compute_matrix_layout(counts: pd.DataFrame) -> dict[str, Any]:
    """Only the non-zero cells of a confusion matrix are drawn."""
    order = sorted(
        range(len(counts)), key=lambda index: get_natural_sort_key(str(counts.index[index]))
    )
    values = counts.to_numpy()[np.ix_(order, order)]
    names = [str(counts.index[index]) for index in order]
    errors = values - np.diag(values.diagonal())
    labels = [truncate_name(name, _MAX_LABEL_LENGTH) for name in names]
    cell = int(np.clip(_GRID_WIDTH // len(names), _MIN_CELL_SIZE, _MAX_CELL_SIZE))
    font, totals = min(12, cell), values.sum(axis=1).tolist()
    positions = np.argwhere(values).tolist()
    return {
        "names": names,
        "labels": labels,
        "cell": cell,
        "font": font,
        "margin": round(0.65 * font * max(map(len, labels))) + 28,
        "cells": [
            (row, column, int(values[row, column]), totals[row]) for row, column in positions
        ],
        "shows_counts": cell >= 6 * len(str(values.max())) + 4,
        "top_errors": [(i, row.argmax(), row.max()) for i, row in enumerate(errors) if row.any()],
        "error_count": errors.sum(),
    }


def _render_thumbnail(pixels: Array) -> str:
    """Return a small PNG of the central square of the valid pixels' bounding box."""
    pixels = select_display_channels(pixels)
    valid_mask = find_valid_pixels(load_image(pixels), exclude_infinite=True)
    if valid_mask is not None and valid_mask.any():
        rows, columns = (np.flatnonzero(valid_mask.any(axis=axis)) for axis in (1, 0))
        pixels = pixels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    size = min(pixels.shape[:2])
    top, left = ((length - size) // 2 for length in pixels.shape[:2])
    step = max(1, size // (4 * _THUMBNAIL_SIZE))
    image = make_preview(pixels[top : top + size : step, left : left + size : step])
    image.thumbnail((_THUMBNAIL_SIZE, _THUMBNAIL_SIZE))
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=1)
    return _encode_data_url("image/png", file)


def _encode_data_url(media_type: str, file: io.BytesIO) -> str:
    return f"data:{media_type};base64,{base64.b64encode(file.getvalue()).decode()}"
