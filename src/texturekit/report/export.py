"""Atomic writing of result tables and figures."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from texturekit._io.tables import write_csv
from texturekit._runtime.outputs import write_atomically


def save_table(table: pd.DataFrame, path: Path, overwrite: bool) -> None:
    """Write `table` as CSV, without its index."""
    with write_atomically(path, overwrite) as temporary_path:
        write_csv(table, temporary_path)


def save_plot(plot: Callable[..., Any], table: pd.DataFrame, path: Path, overwrite: bool) -> None:
    """Save the figure of `plot(table)`. Selects the Agg backend, which needs no display."""
    from matplotlib import pyplot  # Slow to import, and `save_table` does not need it.

    pyplot.switch_backend("agg")
    figure = plot(table).figure
    with write_atomically(path, overwrite) as temporary_path:
        figure.savefig(temporary_path, format=path.suffix[1:].lower(), dpi=150)
    pyplot.close(figure)
