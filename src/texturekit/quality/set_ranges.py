"""Choosing the value range of sets, and rejecting sets whose ranges do not align."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from texturekit._extraction.range_fitting import Channels, fit_value_range
from texturekit._image.loader import Item
from texturekit._image.quantization import UINT8_RANGE
from texturekit._image.value_range import IntegerRange, RangePolicy, find_full_range
from texturekit._runtime.typing import ValueRange
from texturekit.quality.inputs import IMAGE_ERRORS
from texturekit.quality.scales import ABSOLUTE_RANGES, UINT8
from texturekit.quality.set_statistics import SetStatistics

type SavedSets = Mapping[str, SetStatistics]


def get_relative_range(saved: SavedSets) -> ValueRange | None:
    """Return a range that was learned from a set's own values, which all others must share."""
    return next((each.value_range for each in saved.values() if _is_relative(each)), None)


def fit_set_range(
    saved: SavedSets, items: Sequence[Item], channels: Channels, n_jobs: int | None
) -> ValueRange | None:
    """Return the range of a saved set, or else fit one that aligns with the saved sets."""
    if saved_range := next((each.value_range for each in saved.values() if each.value_range), None):
        return saved_range
    fitted = fit_value_range(items, channels, n_jobs, IMAGE_ERRORS)
    if not saved or fitted is None:
        return fitted
    is_uint16 = isinstance(fitted, IntegerRange) and fitted[0] >= 0 and fitted[1] < 2**16
    if is_uint16 and (full_range := find_full_range(np.dtype(np.uint16), fitted)):
        return IntegerRange(full_range)
    raise _create_range_error("this run", fitted, next(iter(saved)), None)


def record_range(
    statistics: SetStatistics, scales: Collection[str], policy: RangePolicy, saved: SavedSets
) -> SetStatistics:
    """Return `statistics` with the range that `policy` gave to images of these scales."""
    value_range = policy.explicit_range or policy.fitted_range
    if set(scales) == {UINT8} and policy.find_range(np.dtype(np.uint8), (0, 0)) == UINT8_RANGE:
        value_range = None
    origins = {(each.value_range, each.is_range_learned) for each in saved.values()}
    is_explicit = policy.explicit_range or origins - {(None, False)} == {(value_range, False)}
    is_learned = bool(value_range and not is_explicit)
    return dataclasses.replace(statistics, value_range=value_range, is_range_learned=is_learned)


def check_ranges(sets: SavedSets, explicit_range: ValueRange | None = None) -> None:
    """Explicit and natural ranges may differ between sets. A learned one rescales its set."""
    ranges = {name: each.value_range for name, each in sets.items()}
    if explicit_range:
        ranges["this run"] = explicit_range
    for name, each in sets.items():
        for other, other_range in ranges.items():
            if _is_relative(each) and other_range != each.value_range:
                raise _create_range_error(name, each.value_range, other, other_range)


def _is_relative(statistics: SetStatistics) -> bool:
    return statistics.is_range_learned and statistics.value_range not in ABSOLUTE_RANGES


def _create_range_error(
    name: str, learned_range: ValueRange | None, other: str, other_range: ValueRange | None
) -> ValueError:
    return ValueError(
        f"the value ranges are not comparable: {name} has the learned range {learned_range}, but "
        f"{other} has {other_range or 'the natural range of its dtype'}; describe the sets "
        "together, or pass value_range for each"
    )
