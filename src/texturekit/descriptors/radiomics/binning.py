"""The four ways to discretise intensities into grey levels."""

import math
from typing import Any, NamedTuple

import numpy as np

from texturekit._image.quantization import fill_levels
from texturekit._runtime.jit import as_readonly, inline, kernel
from texturekit._runtime.typing import Array, Floats, Integers, Mask, ValueRange
from texturekit._runtime.validation import check_choice, check_integer, check_number
from texturekit.descriptors.radiomics.batch import RegionBatch

BINNINGS = "fixed-range", "min-max", "fixed-width", "equal-probability"
MAX_LEVELS = 4096


class Binning(NamedTuple):
    """Validated parameters of the discretisation."""

    method: str
    levels: int
    width: float
    value_range: ValueRange | None = None
    """Replaces the regions' own in "fixed-range". A finite lower end starts "fixed-width" bins."""


def check_binning(binning: Any, levels: Any, bin_width: Any) -> Binning:
    """Validate the parameters of the same names."""
    return Binning(
        check_choice("binning", binning, BINNINGS),
        check_integer("levels", levels, 2, MAX_LEVELS),
        check_number("bin_width", bin_width, 0, above=True),
    )


def assign_levels(batch: RegionBatch, binning: Binning) -> tuple[Array, Integers]:
    """Return the level of each voxel, from 1 and 0 where masked, and each region's level count."""
    levels, count = np.empty(len(batch.values), np.uint16), len(batch.shapes)
    level_counts = np.full(count, binning.levels)
    arrays = batch.values, batch.masks, batch.bounds, batch.tolerances
    if binning.method == "equal-probability":
        _fill_quantile_levels(*arrays, batch.sort_values(), binning.levels, levels)
        return as_readonly(levels), level_counts
    ranges, width, max_count = np.full((count, 2), np.nan), 0.0, binning.levels
    if binning.method == "fixed-range":
        ranges[:] = binning.value_range or batch.value_ranges
    elif binning.method == "fixed-width":
        width, max_count = binning.width, MAX_LEVELS + 1
        ranges[:, 0] = binning.value_range[0] if binning.value_range else np.nan
    _fill_uniform_levels(*arrays, ranges, width, max_count, levels)
    if width:
        level_counts[:] = np.maximum.reduceat(levels, batch.bounds[:-1]).clip(1)
        if level_counts.max() > MAX_LEVELS:
            low, high = ranges[level_counts.argmax()]
            raise ValueError(
                f"bin_width={width:g} splits the intensities from {low:g} to {high:g} into "
                f"{(high - low) // width + 1:,.0f} levels, and the limit is {MAX_LEVELS:,}: use a "
                'larger bin_width, or binning="min-max" for intensities in arbitrary units'
            )
    return as_readonly(levels), level_counts


@inline
def is_tie(low: float, high: float, tolerance: float) -> bool:
    """Whether two ordered values differ by rounding at most. Whole numbers are exact."""
    if low == np.floor(low) and high == np.floor(high):
        return low == high
    return high - low <= tolerance * max(abs(low), abs(high))


@kernel
def _fill_uniform_levels(
    values: Floats,
    masks: Mask,
    bounds: Integers,
    tolerances: Floats,
    ranges: Floats,
    width: float,
    max_count: int,
    out: Array,
) -> None:
    """Use bins of `width`, or `max_count` bins if it is 0. Unknown `ranges` become the extremes."""
    for index in range(len(ranges)):
        start, stop = bounds[index], bounds[index + 1]
        region, mask, levels = values[start:stop], masks[start:stop], out[start:stop]
        low, high, tolerance = ranges[index, 0], ranges[index, 1], tolerances[index]
        is_flat = False
        if not math.isfinite(high):
            minimum, high = np.inf, -np.inf
            for i in range(len(region)):
                minimum = min(minimum, region[i] if mask[i] else np.inf)
                high = max(high, region[i] if mask[i] else -np.inf)
            if not math.isfinite(low):
                low, is_flat = minimum, is_tie(minimum, high, tolerance)
            ranges[index, 0], ranges[index, 1] = low, high
        if is_flat or math.isinf(high):
            levels[:] = 0
        else:
            scale = 1 / width if width else max_count / (high - low)
            has_exact_edges = low == np.floor(low) and (width > 0 or high == np.floor(high))
            max_whole = 4 / tolerance if has_exact_edges else 0.0
            fill_levels(region, low, scale, tolerance, max_whole, max_count - 1.0, levels)
        for i in range(len(levels)):
            levels[i] = levels[i] + 1 if mask[i] else 0


@kernel
def _fill_quantile_levels(
    values: Floats,
    masks: Mask,
    bounds: Integers,
    tolerances: Floats,
    sorted_values: Floats,
    level_count: int,
    out: Array,
) -> None:
    """A voxel's level is `1 + floor(level_count * fraction of the voxels that are smaller)`."""
    edges = np.empty(level_count - 1)
    for index in range(len(tolerances)):
        start, stop, count = bounds[index], bounds[index + 1], 0
        for i in range(start, stop):
            count += masks[i]
        for level in range(1, level_count):
            edges[level - 1] = sorted_values[start + max(level * count - 1, 0) // level_count]
        for i in range(start, stop):
            low, high = 0, (level_count - 1) * masks[i]
            while low < high:
                middle = (low + high) // 2
                edge = edges[middle]
                if edge < values[i] and not is_tie(edge, values[i], tolerances[index]):
                    low = middle + 1
                else:
                    high = middle
            out[i] = low + masks[i]
