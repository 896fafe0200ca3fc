"""The value range that `fit` learns: the minimum and maximum of all images, without outliers.

An outlier is a common no-data marker, or one of a few scattered pixels, beyond a gap wider than
the range of the other values. Data without such a gap keeps its exact extremes.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from texturekit._image.grey import GreyImage, find_extremes
from texturekit._image.value_range import (
    UNIT_RANGE,
    FloatRange,
    IntegerRange,
    check_value_range,
    find_full_range,
)
from texturekit._runtime.typing import Array, Mask, ValueRange

# A plane may have this fraction of outliers, or a whole row or column, up to the larger fraction.
_OUTLIER_FRACTION, _MAX_OUTLIER_FRACTION = 1 / 1000, 1 / 64
# Candidates that start within this fraction of the range continue the tail of a distribution.
_MAX_TAIL_GAP = 0.1
# Floats of at least this magnitude are not on the scale of images that span much of [0, 1].
_MIN_SCALED_MAGNITUDE, _MIN_UNIT_WIDTH = 64, 0.25
_NO_DATA_MARKERS = frozenset({-9999, -32767, -32768, -99999, 32767, 65535})
MIN_FLOAT_MARKER = 1e20


class RangeStatistics(NamedTuple):
    """The valid pixels of one plane, summarised."""

    name: str
    dtype: np.dtype[np.generic]
    extremes: ValueRange | None = None
    """Without the candidates. None if no other pixel is left, and for uint8."""
    candidates: tuple[float, ...] = ()
    """The distinct values that may be outliers, depending on the other planes."""


def compute_range_statistics(plane: GreyImage, name: str) -> RangeStatistics:
    """Separate the values in the sparse ends of a plane's range from the rest."""
    values, (low, high) = plane.inside(), plane.extremes()
    budget = max(_OUTLIER_FRACTION * values.size, *plane.pixels.shape)
    budget, candidates = min(budget, _MAX_OUTLIER_FRACTION * values.size), []
    while low < high and (is_tail := _find_tail(plane, values, (low, high), budget)) is not None:
        tail, values = values[is_tail], values[~is_tail]
        budget -= len(tail) * (len(tail) <= budget)
        candidates += np.unique(tail).astype(np.float64).tolist()
        low, high = find_extremes(values)
    if low == high and _is_no_data_marker(low):
        return RangeStatistics(name, values.dtype, None, (*candidates, low))
    return RangeStatistics(name, values.dtype, (low, high), tuple(candidates))


def merge_range_statistics(planes: Iterable[RangeStatistics]) -> ValueRange | None:
    """Return one range for the planes that are not uint8, or None without any.

    Raises
    ------
    ValueError
        If the planes have dtypes whose scales cannot be aligned.
    """
    planes = list(planes)
    examples = {_get_kind(plane.dtype): plane for plane in reversed(planes)}
    if not (planes := [plane for plane in planes if plane.dtype != np.uint8]):
        return None
    if "float" in examples and "integer" in examples:
        raise _create_mixed_error(examples["integer"], examples["float"])
    if "float" in examples:
        _check_float_scales(planes)
    low, high = _merge_extremes(planes)
    if "float" in examples and 0 <= low <= high <= 1:
        return FloatRange(UNIT_RANGE)
    if "uint8" in examples:
        full_ranges = {find_full_range(plane.dtype, (low, high)) for plane in planes}
        if not (full_range := full_ranges.pop()) or full_ranges:
            raise _create_mixed_error(examples["uint8"], planes[0])
        low, high = full_range
    value_range = check_value_range((low, high if low < high else low + max(1.0, abs(low))))
    return FloatRange(value_range) if "float" in examples else IntegerRange(value_range)


def _get_kind(dtype: np.dtype[np.generic]) -> str:
    return "uint8" if dtype == np.uint8 else "float" if dtype.kind == "f" else "integer"


def _find_tail(plane: GreyImage, values: Array, extremes: ValueRange, budget: float) -> Mask | None:
    """Return which of a plane's remaining `values` are candidates at one end of their range."""
    low, high = extremes
    # Beyond a gap wider than the other values, outliers are alone in an outer quarter.
    quarter = high / 4 - low / 4
    lower_limit = low / 2 if low in _NO_DATA_MARKERS and low < 0 < high else low + quarter
    for extreme, compare, limit in (
        (high, np.greater, high - quarter),
        (low, np.less, lower_limit),
    ):
        if values.dtype.kind != "f":  # An integer bound avoids converting all values to float64.
            limit = math.floor(limit) if extreme == high else math.ceil(limit)
        count = np.count_nonzero(is_tail := compare(values, limit))
        is_marker = _is_no_data_marker(extreme)
        if not 0 < count < len(values) or (count > budget and not is_marker):
            continue
        if count == np.count_nonzero(values == extreme):
            return is_tail
        if count <= budget and not has_block(compare(plane.pixels, limit), plane.mask):
            return is_tail
    return None


def has_block(is_selected: Mask, mask: Mask | None) -> bool:
    """Whether 2 x 2 adjacent pixels are selected. With varied values, they are a real object."""
    is_selected = is_selected if mask is None else is_selected & mask
    pairs = is_selected[..., 1:, :] & is_selected[..., :-1, :]
    return bool((pairs[..., 1:] & pairs[..., :-1]).any())


def _is_no_data_marker(value: float) -> bool:
    return value in _NO_DATA_MARKERS or abs(value) >= MIN_FLOAT_MARKER


def _merge_extremes(planes: list[RangeStatistics]) -> ValueRange:
    """Return the extremes of the planes, and of the candidates that no wide gap separates."""
    candidates = np.unique([value for plane in planes for value in plane.candidates])
    bounds = [bound for plane in planes for bound in plane.extremes or ()] or candidates.tolist()
    low, high = min(bounds), max(bounds)
    if low == high:  # Constant values give no scale for a gap.
        return float(candidates.min(initial=low)), float(candidates.max(initial=high))
    # Unlike 65535, a negative marker is not a value that a sensor reaches.
    is_marker = np.isin(candidates, list(_NO_DATA_MARKERS)) & (candidates / 2 < min(low, 0))
    below, above = candidates[(candidates < low) & ~is_marker], candidates[candidates > high]
    return -_extend_bound(-low, -below[::-1], high - low), _extend_bound(high, above, high - low)


def _extend_bound(bound: float, candidates: Array, width: float) -> float:
    """Raise the upper `bound` of a range over its increasing `candidates`."""
    limit = bound + width
    is_tail = len(candidates) > 0 and candidates[0] - bound <= _MAX_TAIL_GAP * width
    for candidate in candidates.tolist():
        if candidate > limit:
            break
        if is_tail:  # Its gaps grow with the range, unlike those between scattered hot pixels.
            limit += 2 * (candidate - bound)
        bound = candidate
    return bound


def _check_float_scales(planes: list[RangeStatistics]) -> None:
    """Reject images in [0, 1] among floats of a far larger scale, which would flatten them."""
    bounds_by_name: dict[str, list[float]] = defaultdict(list)
    for plane in planes:
        bounds_by_name[plane.name] += plane.extremes or ()
    extremes = {name: (min(each), max(each)) for name, each in bounds_by_name.items() if each}
    unit = (n for n, (a, b) in extremes.items() if a >= 0 and a + _MIN_UNIT_WIDTH <= b <= 1)
    scaled = (n for n, (_, high) in extremes.items() if high >= _MIN_SCALED_MAGNITUDE)
    if (first := next(unit, None)) and (second := next(scaled, None)):
        raise ValueError(
            f"{first} is within [0, 1] but {second} is up to {extremes[second][1]:g}: convert them "
            "to one scale, or pass value_range=(low, high) if they have one"
        )


def _create_mixed_error(first: RangeStatistics, second: RangeStatistics) -> ValueError:
    remedy = "convert them to one dtype"
    if first.dtype == np.uint8:
        remedy += f", or give the value range of the {second.dtype} images: --value-range LOW,HIGH"
        remedy += " in a command, or value_range=(low, high) in evaluate and the quality functions"
    else:
        remedy += ", or give value_range (--value-range LOW,HIGH) if they have the same units"
    return ValueError(
        f"{first.name} is {first.dtype} but {second.name} is {second.dtype}, and no fitted value "
        f"range aligns their scales: {remedy}"
    )
