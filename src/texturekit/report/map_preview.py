"""A preview of a map that is too large for memory, sampled from its tiles."""

import math
from pathlib import Path

import numpy as np

from texturekit._runtime.outputs import write_atomically
from texturekit._runtime.typing import Array, Box

_MAX_SIZE = 600
_MAX_BANDS = 16


class PreviewSampler:
    """Collects evenly spaced cells of the first bands of a map."""

    def __init__(self, shape: tuple[int, ...], cells: Box) -> None:
        """Of a volume, the middle slice of `cells` is sampled."""
        self.slice_index, shape = (cells[0].start + cells[0].stop) // 2, shape[-3:]
        self.stride = math.ceil(max(shape[:2]) / _MAX_SIZE)
        height, width = (math.ceil(size / self.stride) for size in shape[:2])
        self.cells = np.full((height, width, min(shape[2], _MAX_BANDS)), np.nan, np.float32)

    def add_tile(self, tile: Box, cells: Array) -> None:
        """Sample `cells`, which cover the rows and columns `tile` of the map."""
        if len(tile) == 3:
            if not tile[0].start <= self.slice_index < tile[0].stop:
                return
            tile, cells = tile[1:], cells[self.slice_index - tile[0].start]
        source = tuple(slice(-axis.start % self.stride, None, self.stride) for axis in tile)
        target = tuple(slice(-(-s.start // self.stride), -(-s.stop // self.stride)) for s in tile)
        self.cells[target] = cells[source][..., :_MAX_BANDS]

    def save_plot(self, path: Path, band_names: list[str], overwrite: bool) -> None:
        """Draw the bands in a PNG file."""
        from matplotlib.figure import Figure  # Slow to import, and most maps need no preview.

        from texturekit.report.descriptor_plots import plot_energy_maps

        figure = Figure((12, 12))
        plot_energy_maps(np.moveaxis(self.cells, 2, 0), band_names[:_MAX_BANDS], figure.subplots())
        with write_atomically(path, overwrite) as temporary_path:
            figure.savefig(temporary_path, format="png", dpi=120, bbox_inches="tight")
