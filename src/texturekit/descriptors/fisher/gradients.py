"""Dense RootSIFT: 4 x 4 cells of 8 gradient orientations, on a regular grid at each cell size."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from texturekit._image.grey import GreyImage
from texturekit._kernels.planes import Planes
from texturekit._kernels.simd import LANES, broadcast_like, load, store
from texturekit._kernels.tiling import TileStack, split_into_tiles
from texturekit._runtime.jit import as_readonly, kernel, leaf
from texturekit._runtime.typing import Array, Integers, Mask

HISTOGRAM_LENGTH = 128
_ROW_LENGTH = HISTOGRAM_LENGTH + 1  # The last value is the contrast.
_TILE_SIZE = 192
_MIN_STEP = 3
# In grey levels per pixel. Below this mean gradient, a histogram shrinks towards zero.
_MIN_CONTRAST = 2.0
_ANGLES = np.arange(8) * math.pi / 4
_COSINES, _SINES = (function(_ANGLES).round(15).astype(np.float32) for function in (np.cos, np.sin))
# Scores an aligned histogram's orientations: its main axis, then its sign, should point at 22.5°.
_ALIGNMENT_WEIGHTS = np.cos(_ANGLES - math.pi / 8) + 2 * np.cos(2 * _ANGLES - math.pi / 4)
# Far above rounding, so that a symmetric histogram takes the first of its tied transforms.
_MIN_SCORE_GAIN = 1e-3

type Selector = Callable[[Integers, Integers], Mask]
"""Chooses among histograms by the rows and columns of their centres."""


class Scale(NamedTuple):
    """The grid of one cell size. It has a histogram per block of `step` x `step` pixels."""

    cell_size: int
    step: int
    taps: Array
    """A Gaussian whose sigma is a sixth of a cell."""
    margin: int
    """The number of pixels that a histogram reads on each side of its block."""
    is_aligned: bool
    contrast_weight: float


@functools.lru_cache(64)
def build_scale(cell_size: int, is_aligned: bool, contrast_weight: float) -> Scale:
    radius = math.ceil(cell_size / 2)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) * 6 / cell_size) ** 2)
    step, margin = cell_size * math.ceil(_MIN_STEP / cell_size), 2 * cell_size + 1 + radius
    taps = as_readonly(taps / taps.sum(), np.float32)
    return Scale(cell_size, step, taps, margin, is_aligned, contrast_weight)


@functools.cache
def _build_symmetries() -> Array:
    """Return the 8 flips and rotations of a histogram, as permutations of its indices."""
    grids, bins = [np.arange(HISTOGRAM_LENGTH).reshape(4, 4, 8)], np.arange(8)
    for index in range(7):  # Alternately transpose, and flip horizontally.
        last = grids[-1]
        grids.append(last[:, ::-1, 4 - bins] if index % 2 else last.swapaxes(0, 1)[..., 2 - bins])
    return as_readonly(np.reshape(grids, (8, -1)), np.uint8)


class Histograms(NamedTuple):
    """The histograms of one tile."""

    values: Array
    """float32 `(n, 129)`: the bins by cell row, cell column and orientation, then the contrast."""
    weights: Array
    """The valid fraction of each block, which is positive."""
    rows: Integers
    columns: Integers


class DenseGrid:
    """The tiles of one image at several scales."""

    def __init__(self, image: GreyImage, scales: Sequence[Scale]) -> None:
        self._planes, self._shape = Planes.from_images([image]), image.pixels.shape
        self._mask = np.broadcast_to(True, self._shape) if image.mask is None else image.mask
        self.tiles: list[tuple[Scale, TileStack]] = []
        for scale in scales:
            rows, columns = (math.ceil(size / scale.step) for size in self._shape)
            size = _TILE_SIZE // scale.step
            for stack in split_into_tiles(((rows, columns),), (size, size)).stacks:
                self.tiles += [(scale, stack._replace(tiles=each)) for each in stack.tiles[:, None]]

    def iter_histograms(
        self, tiles: slice = slice(None), select: Selector | None = None
    ) -> Iterator[Histograms]:
        """Yield the histograms of the blocks that have a valid pixel and that `select` accepts."""
        for scale, stack in self.tiles[tiles]:
            ((top, left, height, width),), step = stack.list_boxes(), scale.step
            mask = self._mask[top * step :, left * step :][: height * step, : width * step]
            counts = np.zeros((height, width), np.float32)
            _count_valid_pixels(as_readonly(mask), step, counts)
            y, x = np.divmod(np.flatnonzero(counts), width)
            rows = np.minimum((top + y) * step + step // 2, self._shape[0] - 1)
            columns = np.minimum((left + x) * step + step // 2, self._shape[1] - 1)
            if select is not None:
                is_selected = select(rows, columns)
                y, x, rows, columns = (each[is_selected] for each in (y, x, rows, columns))
            if len(y):
                values = self._compute_histograms(scale, stack, y, x)
                yield Histograms(values, counts[y, x] / step**2, rows, columns)

    def _compute_histograms(self, scale: Scale, stack: TileStack, y: Array, x: Array) -> Array:
        size, stride = scale.cell_size, scale.step // scale.cell_size
        y, x = y * stride, x * stride
        rows, columns = int(y[-1]) + 1, int(x.max()) + 1
        # The kernels read whole vectors.
        shape = rows * size + 2 * scale.margin, columns * size + 2 * scale.margin + LANES
        pixels = self._planes.read_tiles(stack, scale.margin, shape, np.float32, scale.step)[0]
        _smooth_pixels(pixels, scale.taps, np.empty(pixels.shape[1], np.float32))
        cells = np.zeros((rows + 3, columns + 3, 8), np.float32)
        _pool_gradients(pixels, size, np.zeros((2, 8, pixels.shape[1]), np.float32), cells)
        values = np.empty((len(y), _ROW_LENGTH), np.float32)
        _gather_histograms(np.sqrt(cells), np.einsum("yxk->yx", cells), y, x, values)
        values[:, -1] = scale.contrast_weight * np.log1p(values[:, -1] * size / _MIN_CONTRAST)
        if scale.is_aligned:
            _align_histograms(values, _build_symmetries(), np.empty(HISTOGRAM_LENGTH, np.float32))
        return values


@kernel
def _count_valid_pixels(mask: Mask, step: int, counts: Array) -> None:
    for row in range(len(counts)):
        line = np.zeros(counts.shape[1] * step, np.int32)
        for y in range(row * step, min((row + 1) * step, len(mask))):
            for x in range(mask.shape[1]):
                line[x] += mask[np.uint64(y), x]
        for column in range(counts.shape[1]):
            for x in range(column * step, (column + 1) * step):
                counts[row, column] += line[np.uint64(x)]


@kernel
def _smooth_pixels(pixels: Array, taps: Array, line: Array) -> None:
    """Filter in place, which moves the pixels up and left by the radius of `taps`."""
    height, width = pixels.shape
    for y in range(height - len(taps) + 1):
        _filter_line(pixels, y * width, width, taps, line, 0, width)
        _filter_line(line, 0, 1, taps, pixels, y * width, width - len(taps) + 2 - LANES)


@leaf
def _filter_line(
    source: Array, start: int, stride: int, taps: Array, out: Array, index: int, length: int
) -> None:
    for x in range(0, length, LANES):
        total = broadcast_like(source, 0.0)
        for tap in range(len(taps)):
            total = total + load(source, start + tap * stride + x) * taps[tap]
        store(out, index + x, total)


@kernel
def _pool_gradients(pixels: Array, size: int, lines: Array, cells: Array) -> None:
    """Add each gradient to its two nearest orientations, and bilinearly to its four nearest cells.

    `lines` holds, per orientation, the sums of pixel rows for two rows of cells.
    """
    (row_count, column_count, _), width = cells.shape, pixels.shape[1]
    for row in range(row_count + 1):
        above, below = lines[row % 2], lines[1 - row % 2]
        for offset in range(size):
            weight, index = (offset + 0.5) / size, (row * size + offset + 1) * width + 1
            for x in range(0, (column_count + 1) * size, LANES):
                dx = load(pixels, index + x + 1) - load(pixels, index + x - 1)
                dy = load(pixels, index + x + width) - load(pixels, index + x - width)
                for k in range(8):
                    # The gradient's component along k, if written as a sum of two orientations.
                    cos, sin, i = _COSINES[k], _SINES[k], k * width + x
                    value = max(dx * cos + dy * sin - abs(dy * cos - dx * sin), 0.0)
                    store(above, i, load(above, i) + value * (1 - weight))
                    store(below, i, load(below, i) + value * weight)
        for offset in range(2 * size if row else 0):
            # A cell is a mean, and a central difference spans 2 pixels.
            scale = np.float32((1 - abs((offset + 0.5) / size - 1)) / (2 * size**2))
            cell_row = cells[row - 1]
            for column in range(column_count):
                for k in range(8):
                    cell_row[column, k] += scale * above[k, np.uint64(column * size + offset)]
        above.fill(0)


@kernel
def _gather_histograms(roots: Array, totals: Array, y: Integers, x: Integers, out: Array) -> None:
    """Join the square roots of 4 x 4 cells, with a norm of 1 unless the contrast is low.

    A row's last value is the mean gradient.
    """
    stride = roots.shape[1]
    for i in range(len(out)):
        total = 0.0
        for row in range(4):
            for column in range(4):
                total += totals[np.uint64(y[i] + row), np.uint64(x[i] + column)]
        out[i, HISTOGRAM_LENGTH] = total / 16
        scale = math.sqrt(total) / max(total, 16 * _MIN_CONTRAST)
        for row in range(4):
            start, index = 8 * ((y[i] + row) * stride + x[i]), _ROW_LENGTH * i + 32 * row
            for k in range(0, 32, LANES):
                store(out, index + k, load(roots, start + k) * scale)


@kernel
def _align_histograms(values: Array, symmetries: Array, buffer: Array) -> None:
    """Replace each histogram by its flip or rotation with the highest score."""
    for i in range(len(values)):
        for k in range(0, HISTOGRAM_LENGTH, LANES):
            store(buffer, k, load(values, i * _ROW_LENGTH + k))
        for k in range(8):  # The row's first cell now holds the totals of the orientations.
            total = np.float32(0)
            for cell in range(16):
                total += buffer[8 * cell + k]
            values[i, k] = total
        best, best_score = 0, -np.inf
        for candidate in range(8):
            score = 0.0
            for k in range(8):
                score += values[i, symmetries[candidate, k] & 7] * _ALIGNMENT_WEIGHTS[k]
            if score > best_score + _MIN_SCORE_GAIN:
                best, best_score = candidate, score
        for k in range(HISTOGRAM_LENGTH):
            values[i, k] = buffer[symmetries[best, k]]
