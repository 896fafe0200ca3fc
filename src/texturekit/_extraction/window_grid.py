"""The positions of a map's windows."""

import bisect
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from texturekit._runtime.typing import Integers
from texturekit._runtime.validation import check_choice, check_integer, check_sequence

type Size = int | tuple[int, ...]
type WindowGrid = tuple[WindowAxis, ...]


class WindowRun(NamedTuple):
    """Cells whose windows are at regular steps, or that all have the same window."""

    cells: slice
    pixels: slice
    window_count: int


class WindowAxis(NamedTuple):
    """The windows along one axis. A window that would cross an edge is clamped to the image."""

    size: int
    window: int
    step: int
    offset: int
    """The start of the first window, before clamping."""
    cell_count: int
    origin: float
    """The start of the map in pixels, if each cell is `step` pixels wide."""

    def get_window_start(self, cell: int) -> int:
        """Return the first pixel of a cell's window."""
        return min(max(cell * self.step + self.offset, 0), self.size - self.window)

    def list_windows(self, cells: slice) -> Integers:
        """Return the starts and the stops of the windows of `cells`, as two rows."""
        starts = np.arange(cells.start, cells.stop) * self.step + self.offset
        starts = np.minimum(np.maximum(starts, 0), self.size - self.window)
        return np.array([starts, starts + self.window])

    def get_pixel_range(self, cells: slice) -> slice:
        """Return the pixels that `cells` depend on."""
        first, last = self.get_window_start(cells.start), self.get_window_start(cells.stop - 1)
        return slice(first, last + self.window)

    def find_cells(self, pixels: slice) -> slice:
        """Return the cells whose windows overlap `pixels`."""
        cells, key = range(self.cell_count), self.get_window_start
        start = bisect.bisect_right(cells, pixels.start - self.window, key=key)
        return slice(start, bisect.bisect_left(cells, pixels.stop, start, key=key))

    def iter_runs(self, cells: slice) -> Iterator[WindowRun]:
        """Split `cells` into those clamped at either edge and those between them.

        The runs count cells and pixels from the first of `cells`.
        """
        first = -(self.offset // self.step)
        last = (self.size - self.window - self.offset) // self.step
        low = min(max(first, cells.start), cells.stop)
        high = min(max(last + 1, low), cells.stop)
        first_pixel = self.get_window_start(cells.start)
        runs = (cells.start, low, 1), (low, high, high - low), (high, cells.stop, 1)
        for start, stop, window_count in runs:
            if start < stop:
                pixels = self.get_pixel_range(slice(start, stop))
                yield WindowRun(
                    slice(start - cells.start, stop - cells.start),
                    slice(pixels.start - first_pixel, pixels.stop - first_pixel),
                    window_count,
                )


def compute_window_grid(
    shape: tuple[int, ...], window: Size, step: Size, padding: str
) -> WindowGrid:
    """Validate the arguments of a map, and return an axis for each size in `shape`."""
    windows, steps = (
        _check_sizes("window", window, len(shape)),
        _check_sizes("step", step, len(shape)),
    )
    is_padded = check_choice("padding", padding, ("valid", "same")) == "same"
    if any(width > size for width, size in zip(windows, shape, strict=True)):
        unit, kind = ("pixels", "image") if len(shape) == 2 else ("voxels", "volume")
        raise ValueError(
            f"the window is {' x '.join(map(str, windows))} {unit}, but the {kind} is only "
            f"{' x '.join(map(str, shape))}"
        )
    return tuple(
        WindowAxis(size, width, stride, stride // 2 - width // 2, -(-size // stride), 0)
        if is_padded
        else WindowAxis(size, width, stride, 0, (size - width) // stride + 1, (width - stride) / 2)
        for size, width, stride in zip(shape, windows, steps, strict=True)
    )


def _check_sizes(name: str, value: Any, axis_count: int) -> list[int]:
    sizes = [check_integer(name, size, 1, 2**40) for size in check_sequence(name, value)]
    if len(sizes) not in (1, axis_count):
        expected = "a (rows, columns) pair" if axis_count == 2 else "(slices, rows, columns)"
        raise ValueError(f"{name} must be an integer or {expected}, got {value!r}")
    return sizes * (axis_count // len(sizes))
