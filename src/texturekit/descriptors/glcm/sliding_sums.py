"""Maps of images with many small windows, from only the sums that the features require."""

import numpy as np

from texturekit._image.grey import GreyImage
from texturekit._kernels import sliding
from texturekit._kernels.sliding import SlidingGrid, SlidingHistogram, build_key_table
from texturekit._runtime.jit import kernel, leaf
from texturekit._runtime.typing import Array, Floats, Integers
from texturekit.descriptors.glcm import formulas
from texturekit.descriptors.glcm.formulas import (
    COLUMNS,
    SUM_FEATURE_COUNT,
    PairSums,
    compute_haralick,
)

type _SumPlanes = tuple[Integers, ...]  # One flat plane for each of `_PLANE_NAMES`.

_PLANE_NAMES = PairSums._fields[1:]
_CELL_SUMS = {"cell_squares", "cell_bits"}  # Both come from one histogram.
# The number of keys that each pair adds to a sliding histogram.
_KEY_COUNTS = dict.fromkeys([*_CELL_SUMS, "sum_bits", "difference_bits"], 1) | {"level_bits": 2}
_MAX_DENSE_LEVELS = 256  # Above this, the cells that occur in a block are renumbered by a sort.
_PASSES_PER_SORT = 30
_BATCH_SIZE = 128  # The number of windows per vectorised evaluation of the formulas.


def estimate_sum_nanoseconds(grid: SlidingGrid, levels: int, columns: Integers) -> float:
    """Estimate the time of `slide_sums` for one window and offset."""
    required = _find_required_sums(columns)
    key_count = sum(_KEY_COUNTS.get(name, 0) for name in required) - (required >= _CELL_SUMS)
    needs_sort = levels > _MAX_DENSE_LEVELS and required & _CELL_SUMS
    pass_count = len(required - set(_KEY_COUNTS)) + (_PASSES_PER_SORT if needs_sort else 0)
    return 20 + 3 * grid.estimate_nanoseconds(key_count, pass_count)


def slide_sums(
    image: GreyImage,
    levels: int,
    grid: SlidingGrid,
    offsets: Integers,
    columns: Integers,
    out: Array,
) -> None:
    """Fill `out` with the selected features: averaged or per offset, as its last axis implies."""
    accumulator = _PairAccumulator(levels, grid.area, _find_required_sums(columns))
    count = len(columns)
    offsets = offsets[:, ::-1] if grid.needs_transpose else offsets
    groups = offsets.reshape(out.shape[2] // count, -1, 2).tolist()
    block_grid, is_masked = grid.get_block_grid(), image.mask is not None
    for keys, block_out in sliding.iter_blocks(image, levels, grid, out):
        shape = block_grid.count_windows(keys)
        is_empty = np.zeros(shape, bool)
        for index, group in enumerate(groups):
            totals = np.zeros((count, *shape))
            for dy, dx in group:
                sums = accumulator.compute_sums(keys, block_grid, dy, dx, is_masked)
                _add_features(sums, accumulator.units, columns, totals.reshape(count, -1))
                if is_masked:
                    is_empty |= sums[0].reshape(shape) == 0
            sliding.write_features(totals, len(group), block_out[..., index * count :][..., :count])
        if is_empty.any():
            block_out[is_empty[:, : block_out.shape[1]]] = np.nan


def _find_required_sums(columns: Integers) -> set[str]:
    names = {name for index in columns for name in formulas.REQUIRED_SUMS[COLUMNS[index]]}
    return names | {"difference_squares"} if "level_squares" in names else names


class _PairAccumulator:
    """The lookup tables that turn a block of keys into the `PairSums` of its windows."""

    def __init__(self, levels: int, area: int, required: set[str]) -> None:
        self.levels, self.required, self.histogram = levels, required, SlidingHistogram(2 * area)
        # The fixed-point units of `homogeneity_sum` and of the bits.
        self.units = sliding.choose_fixed_point_unit(area), self.histogram.unit
        differences, sums = np.arange(levels), np.arange(2 * levels - 1)
        weights = formulas.compute_homogeneity(differences)
        self.by_difference = {
            "pair_count": build_key_table(np.ones(levels)),
            "unequal_count": build_key_table(differences > 0),
            "difference_sum": build_key_table(differences),
            "difference_squares": build_key_table(differences**2),
            "homogeneity_sum": build_key_table(np.rint(weights / self.units[0]).astype(np.int64)),
        }
        self.by_sum = {
            "level_sum": build_key_table(sums),
            "level_squares": build_key_table(sums**2),
        }

    def compute_sums(
        self, keys: Array, grid: SlidingGrid, dy: int, dx: int, is_masked: bool
    ) -> _SumPlanes:
        required, levels, reduce_counts = self.required, self.levels, self.histogram.compute_sums
        grid = grid._replace(height=grid.height - abs(dy), width=grid.width - abs(dx))
        height, width = len(keys) - abs(dy), keys.shape[1] - abs(dx)
        cells, differences, sums = pair_keys = np.empty((3, height, width), np.uint32)
        level_keys = np.empty((2 * height * ("level_bits" in required), width), np.uint32)
        _find_keys(keys, dy, dx, levels, pair_keys, level_keys)
        planes = {
            name: sliding.sum_windows(plane, table, grid)
            for plane, tables in ((differences, self.by_difference), (sums, self.by_sum))
            for name, table in tables.items()
            if name in required or (name == "pair_count" and is_masked)
        }
        pair_counts = planes.get("pair_count", grid.area)
        if required & _CELL_SUMS:
            max_key, with_squares = levels**2, "cell_squares" in required
            if levels > _MAX_DENSE_LEVELS:
                used, ranks = np.unique(cells, return_inverse=True)
                np.copyto(cells, ranks + levels + 1, "unsafe", where=cells > levels)
                max_key = levels + len(used)
            # Keys up to `levels` are the diagonal of the matrix, whose squares count twice.
            cell_sums = reduce_counts(cells, max_key, grid, pair_counts, with_squares, levels)
            planes["cell_bits"], planes["cell_squares"] = cell_sums[0], cell_sums[-1]
        if "level_bits" in required:
            level_grid = grid._replace(height=2 * grid.height, step_y=2 * grid.step_y)
            planes["level_bits"] = reduce_counts(level_keys, levels, level_grid, 2 * pair_counts)
        if "sum_bits" in required:
            planes["sum_bits"] = reduce_counts(sums, 2 * levels, grid, pair_counts)
        if "difference_bits" in required:
            planes["difference_bits"] = reduce_counts(differences, levels, grid, pair_counts)
        if not is_masked:
            planes["pair_count"] = np.full(grid.count_windows(cells), pair_counts)
        # Unselected features are dropped, so any plane can replace their sums.
        return tuple(planes.get(name, planes["pair_count"]).reshape(-1) for name in _PLANE_NAMES)


@kernel
def _find_keys(
    keys: Array, dy: int, dx: int, levels: int, pair_keys: Array, level_keys: Array
) -> None:
    """Write each pair's cell, difference and sum as keys, and its two levels in alternate rows."""
    u32, (_, height, width) = np.uint32, pair_keys.shape
    left, other_left = np.uint64(max(-dx, 0)), np.uint64(max(dx, 0))
    for y in range(height):
        top, other_top = np.uint64(y + max(-dy, 0)), np.uint64(y + max(dy, 0))
        for x in range(np.uint64(width)):
            a, b = keys[top, left + x], keys[other_top, other_left + x]
            low, high = min(a, b), max(a, b)
            difference = u32(high - low)
            pair_keys[0, y, x] = u32(u32(difference * u32(levels)) + low) if low else u32(0)
            pair_keys[1, y, x] = u32(difference + u32(1)) if low else u32(0)
            pair_keys[2, y, x] = u32(u32(low + high) - u32(1)) if low else u32(0)
        if len(level_keys):
            for x in range(np.uint64(width)):
                a, b = keys[top, left + x], keys[other_top, other_left + x]
                level_keys[2 * y, x], level_keys[2 * y + 1, x] = a if b else b, b if a else a


@kernel
def _add_features(
    sums: _SumPlanes, units: tuple[float, float], columns: Integers, totals: Floats
) -> None:
    batch = np.empty(SUM_FEATURE_COUNT * _BATCH_SIZE)
    for start in range(0, totals.shape[1], _BATCH_SIZE):
        size = min(totals.shape[1] - start, _BATCH_SIZE)
        for i in range(size):
            features = compute_haralick(_read_pair_sums(sums, units, np.uint64(start + i)))
            # Two loops are short enough to be unrolled, which lets the outer one vectorise.
            for index in range(SUM_FEATURE_COUNT // 2):
                batch[index * _BATCH_SIZE + i] = features[index]
            for index in range(SUM_FEATURE_COUNT // 2, SUM_FEATURE_COUNT):
                batch[index * _BATCH_SIZE + i] = features[index]
        for row in range(len(columns)):
            first = columns[row] * _BATCH_SIZE
            for i in range(size):
                totals[row, np.uint64(start + i)] += batch[np.uint64(first + i)]


@leaf
def _read_pair_sums(sums: _SumPlanes, units: tuple[float, float], i: np.uint64) -> PairSums:
    pair_count, level_sum, difference_squares = sums[0][i], float(sums[2][i]), float(sums[5][i])
    homogeneity_unit, bit_unit = units
    pivot = np.floor(level_sum * (0.5 / pair_count) + 0.5)
    shifted_sum = level_sum - 2 * pivot * pair_count
    return PairSums(
        pivot=pivot,
        pair_count=pair_count,
        unequal_count=sums[1][i],
        level_sum=shifted_sum,
        # The plane holds (a + b)**2.
        level_squares=(sums[3][i] + difference_squares) / 2 - pivot * (level_sum + shifted_sum),
        difference_sum=float(sums[4][i]),
        difference_squares=difference_squares,
        homogeneity_sum=sums[6][i] * homogeneity_unit,
        cell_squares=sums[7][i] / 2,
        cell_bits=sums[8][i] * bit_unit,
        level_bits=sums[9][i] * bit_unit,
        sum_bits=sums[10][i] * bit_unit,
        difference_bits=sums[11][i] * bit_unit,
    )
