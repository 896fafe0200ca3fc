"""Sums over the windows of a plane of keys, updated incrementally as the windows slide vertically.

All sums are integers, so they neither drift nor depend on where a block starts. Key 0 marks a
masked pixel, and adds nothing.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from texturekit._image.grey import GreyImage
from texturekit._kernels.histograms import build_xlogx_table
from texturekit._runtime.jit import kernel, leaf
from texturekit._runtime.typing import Array, Floats, Integers

# An increment stalls on the previous store to its address, so this many windows slide together.
_LANE_COUNT = 16
_BLOCK_HEIGHT, _BLOCK_WIDTH = 256, 128  # Small enough for all sums to stay in the cache.


class SlidingGrid(NamedTuple):
    """The size of the windows and the steps between them, in pixels."""

    height: int
    width: int
    step_y: int
    step_x: int

    @property
    def area(self) -> int:
        return self.height * self.width

    @property
    def needs_transpose(self) -> bool:
        """Whether fewer pixels enter a window at a horizontal step than at a vertical one."""
        return self.step_x * self.height < self.step_y * self.width

    def get_block_grid(self) -> SlidingGrid:
        """Return the grid in the orientation of the blocks of `iter_blocks`."""
        height, width, step_y, step_x = self
        return SlidingGrid(width, height, step_x, step_y) if self.needs_transpose else self

    def count_windows(self, plane: Array) -> tuple[int, int]:
        """Return the number of rows and columns of windows that fit in `plane`."""
        height, width = plane.shape
        return (height - self.height) // self.step_y + 1, (width - self.width) // self.step_x + 1

    def estimate_nanoseconds(self, histogram_count: int, sum_count: int) -> float:
        """Estimate the time per window, to choose between sliding and packing."""
        _, width, step_y, step_x = self.get_block_grid()
        return step_y * (0.8 * width * histogram_count + 0.4 * step_x * (1 + sum_count))


def iter_blocks(
    image: GreyImage, levels: int, grid: SlidingGrid, out: Array
) -> Iterator[tuple[Array, Array]]:
    """Split an image into blocks of keys, and yield each with its view of `out`.

    A key is the grey level plus 1. A block's windows lie on `grid.get_block_grid()`, and each row
    is padded to a multiple of `_LANE_COUNT` windows.
    """
    pixels, mask = image.quantised(levels), image.mask
    if grid.needs_transpose:
        pixels, mask, out = pixels.T, None if mask is None else mask.T, out.swapaxes(0, 1)
    height, width, step_y, step_x = grid.get_block_grid()
    rows = math.ceil(max(_BLOCK_HEIGHT, 4 * height) / step_y)
    columns = _round_to_lanes(max(_BLOCK_WIDTH, 2 * width) / step_x)
    for i, j in itertools.product(range(0, len(out), rows), range(0, out.shape[1], columns)):
        block_out, top, left = out[i : i + rows, j : j + columns], i * step_y, j * step_x
        block_width = (_round_to_lanes(block_out.shape[1]) - 1) * step_x + width
        keys = np.zeros(((len(block_out) - 1) * step_y + height, block_width), np.uint32)
        box = np.s_[top : top + len(keys), left : left + block_width]
        unpadded = keys[:, : pixels[box].shape[1]]
        np.add(pixels[box], np.uint32(1), out=unpadded)
        if mask is not None:
            unpadded *= mask[box]
        yield keys, block_out


def build_key_table(values: Array) -> Integers:
    """Return a lookup table for `sum_windows`, from the values of keys 1, 2 and so on."""
    return np.concatenate([[0], values]).astype(np.int64)


def choose_fixed_point_unit(max_sum: float) -> float:
    """Return the smallest power of two in units of which int64 holds sums up to `max_sum`."""
    return math.ldexp(1, math.frexp(max_sum)[1] - 62)


def sum_windows(keys: Array, table: Integers, grid: SlidingGrid) -> Integers:
    """Return the sum of `table[key]` over each window."""
    sums = np.empty(grid.count_windows(keys), np.int64)
    _slide_sums(keys, table, *grid, sums)
    return sums


class SlidingHistogram:
    """Reduces the histograms of windows of up to `max_count` keys to sums over their counts."""

    def __init__(self, max_count: int) -> None:
        xlogx = build_xlogx_table(max_count + 1)
        self.unit = choose_fixed_point_unit(xlogx[-1])
        self._max_count, self._xlogx = max_count, np.rint(xlogx / self.unit).astype(np.int64)
        # The change in x log x and in x**2 per increment, for plain keys, doubled keys and key 0.
        self._deltas = np.zeros((2, 3, max_count), np.int64)
        self._deltas[0, :2] = np.diff(self._xlogx)
        self._deltas[1, :2] = np.outer([1, 2], 2 * np.arange(max_count) + 1)
        self._counts = np.zeros((0, _LANE_COUNT), np.uint32)

    def compute_sums(
        self,
        keys: Array,
        max_key: int,
        grid: SlidingGrid,
        valid_counts: Integers | int,
        with_squares: bool = False,
        max_doubled_key: int = 0,
    ) -> Integers:
        """Return a plane of `compute_total_bits` in `unit`, and optionally one of squared counts.

        `valid_counts` is the number of non-zero keys in each window. The squares of keys up to
        `max_doubled_key` count twice.
        """
        if len(self._counts) <= max_key:
            self._counts = np.zeros((max_key + 1, _LANE_COUNT), np.uint32)
        # A key's initial count selects its section of the deltas.
        counts, doubled_keys = self._counts, slice(1, 1 + max_doubled_key)
        counts[0], counts[doubled_keys] = 2 * self._max_count, self._max_count
        sums = np.empty((1 + with_squares, *grid.count_windows(keys)), np.int64)
        _slide_histograms(keys, counts.ravel(), self._deltas.reshape(2, -1), grid[:], sums)
        counts[doubled_keys] = 0
        np.subtract(self._xlogx[valid_counts], sums[0], out=sums[0])
        return sums


@kernel
def write_features(planes: Floats, divisor: int, out: Array) -> None:
    """Move a block's features from the first axis to the last, without the padding."""
    scale = 1 / divisor
    for i in range(out.shape[0]):
        for feature in range(out.shape[2]):
            for j in range(out.shape[1]):
                out[i, j, feature] = planes[feature, i, j] * scale


def _round_to_lanes(window_count: float) -> int:
    return math.ceil(window_count / _LANE_COUNT) * _LANE_COUNT


@kernel
def _slide_sums(
    keys: Array, table: Integers, height: int, width: int, step_y: int, step_x: int, out: Integers
) -> None:
    columns = out.shape[1]
    row_sums = np.empty(keys.shape[1], np.int64)
    ring_buffer, sums = np.zeros((height, columns), np.int64), np.zeros(columns, np.int64)
    out_row = slot = 0
    for y in range(len(keys)):
        running_sum = 0
        for x in range(width - 1):
            running_sum += table[keys[y, x]]
        for x in range(keys.shape[1] - width + 1):
            running_sum += table[keys[y, np.uint64(x + width - 1)]]
            row_sums[x] = running_sum
            running_sum -= table[keys[y, x]]
        if step_x > 1:
            for j in range(columns):
                row_sums[j] = row_sums[np.uint64(j * step_x)]
        for j in range(columns):
            sums[j] += row_sums[j] - ring_buffer[np.uint64(slot), j]
            ring_buffer[np.uint64(slot), j] = row_sums[j]
        slot = slot + 1 if slot + 1 < height else 0
        if y == out_row * step_y + height - 1:
            for j in range(columns):
                out[np.uint64(out_row), j] = sums[j]
            out_row += 1


@kernel
def _slide_histograms(
    keys: Array, counts: Array, deltas: Integers, grid: tuple[int, int, int, int], out: Integers
) -> None:
    """Every row is added and later removed, so `counts` is unchanged on return."""
    height, width, step_y, step_x = grid
    flat_keys, stride, term_count = keys.reshape(-1), keys.shape[1], len(out)
    sums = np.zeros(2 * _LANE_COUNT, np.int64)
    for first_column in range(0, out.shape[2], _LANE_COUNT):
        out_row = 0
        for y in range(len(keys) + height):
            start = y * stride + first_column * step_x
            if y >= height:
                row = start - height * stride, width, step_x
                _update_row(flat_keys, row, -1, counts, deltas, term_count, sums)
            if y < len(keys):
                _update_row(flat_keys, (start, width, step_x), 1, counts, deltas, term_count, sums)
                if y == out_row * step_y + height - 1:
                    for term in range(term_count):
                        for lane in range(_LANE_COUNT):
                            total = sums[term * _LANE_COUNT + lane]
                            out[term, np.uint64(out_row), np.uint64(first_column + lane)] = total
                    out_row += 1


@leaf
def _update_row(
    keys: Array,
    row: tuple[int, int, int],
    sign: int,
    counts: Array,
    deltas: Integers,
    term_count: int,
    sums: Integers,
) -> None:
    """Add a row to `_LANE_COUNT` windows, or remove it if `sign` is -1."""
    start, width, step_x = row
    if term_count == 1:
        for x in range(start, start + width):
            for lane in range(_LANE_COUNT):
                count = _update_count(keys[np.uint64(x + lane * step_x)], lane, sign, counts)
                sums[lane] += sign * deltas[0, count]
    else:
        for x in range(start, start + width):
            for lane in range(_LANE_COUNT):
                count = _update_count(keys[np.uint64(x + lane * step_x)], lane, sign, counts)
                sums[lane] += sign * deltas[0, count]
                sums[_LANE_COUNT + lane] += sign * deltas[1, count]


@leaf
def _update_count(key: int, lane: int, sign: int, counts: Array) -> np.uint32:
    """Add `sign` to a count, and return the lower of its old and new values."""
    cell = np.uint64(np.int64(key) * _LANE_COUNT + lane)
    before = counts[cell]
    counts[cell] = after = np.uint32(before + sign)
    return np.uint32(before if sign > 0 else after)
