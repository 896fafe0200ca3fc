"""Haralick's features by IBSI's formulas (Zwanenburg et al. 2020), from sums over the pairs."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from texturekit._runtime.jit import as_readonly, inline
from texturekit._runtime.typing import Integers

_VARIANCE_SUMS = "level_sum", "level_squares"
_ENTROPY_SUMS = "cell_bits", "unequal_count"
REQUIRED_SUMS = {
    "angular_second_moment": ("cell_squares",),
    "contrast": ("difference_squares",),
    "correlation": (*_VARIANCE_SUMS, "difference_squares"),
    "variance": _VARIANCE_SUMS,
    "homogeneity": ("homogeneity_sum",),
    "sum_average": ("level_sum",),
    "sum_variance": (*_VARIANCE_SUMS, "difference_squares"),
    "sum_entropy": ("sum_bits",),
    "entropy": _ENTROPY_SUMS,
    "difference_variance": ("difference_sum", "difference_squares"),
    "difference_entropy": ("difference_bits",),
    "information_correlation_1": (*_ENTROPY_SUMS, "level_bits"),
    "information_correlation_2": (*_ENTROPY_SUMS, "level_bits"),
    "dissimilarity": ("difference_sum",),
    "joint_average": ("level_sum",),
    "autocorrelation": (*_VARIANCE_SUMS, "difference_squares"),
}
"""The `PairSums` that each feature depends on, besides the number of pairs."""
HARALICK = tuple(REQUIRED_SUMS)[:13]
COLUMNS = (
    *REQUIRED_SUMS,
    *("joint_maximum", "inverse_difference"),
    *("normalized_inverse_difference", "normalized_homogeneity", "inverse_variance"),
    *("cluster_shade", "cluster_prominence"),
)
"""The distinct features. Those after `REQUIRED_SUMS` are computed from a table."""
SYNONYMS = {"difference_average": "dissimilarity", "cluster_tendency": "sum_variance"}
FEATURES = *COLUMNS, *SYNONYMS
SUM_FEATURE_COUNT = len(REQUIRED_SUMS)
# Mutual information below this is rounding error, which a square root would amplify.
_MIN_INFORMATION_BITS = 1e-13
_HALVING_COUNT = 7
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(10, 0, -1))


class PairSums(NamedTuple):
    """The inputs of all features. Each can be updated as pairs enter and leave a window.

    A pair is unordered and counted once. Its two levels are `a` and `b`, numbered from 0. The
    fields that end in `bits` are the `compute_total_bits` of a histogram.
    """

    pivot: float  # Any level. One near the mean avoids cancellation.
    pair_count: int
    unequal_count: int  # The number of pairs with a != b.
    level_sum: float  # Sum of (a - pivot) + (b - pivot).
    level_squares: float  # Sum of (a - pivot)**2 + (b - pivot)**2.
    difference_sum: float  # Sum of abs(a - b).
    difference_squares: float  # Sum of (a - b)**2.
    homogeneity_sum: float  # Sum of compute_homogeneity(a - b).
    cell_squares: float  # Sum of count**2 over the distinct pairs, halved where a != b.
    cell_bits: float  # Histogram of the distinct pairs.
    level_bits: float  # Histogram of a and b together.
    sum_bits: float  # Histogram of a + b.
    difference_bits: float  # Histogram of abs(a - b).


def get_columns(names: Sequence[str]) -> Integers:
    """Return the index into `COLUMNS` of each of these `FEATURES`."""
    return as_readonly(np.array([COLUMNS.index(SYNONYMS.get(name, name)) for name in names]))


@inline
def compute_homogeneity(difference: Any) -> Any:
    """Return the contribution of a pair to the homogeneity, for a number, vector or array."""
    return 1 / (1 + difference * difference)


@inline
def compute_haralick(sums: PairSums) -> tuple[float, ...]:
    """Return the first `COLUMNS` of the symmetric matrix, which has each pair in both orders."""
    # Division is slow, so it is used only where a rounded reciprocal would make an integer inexact.
    pair_count, reciprocal = sums.pair_count, 1 / sums.pair_count
    shift = sums.level_sum * reciprocal / 2
    mean = sums.pivot + shift + 1  # IBSI numbers the levels from 1.
    variance = max(sums.level_squares * reciprocal / 2 - shift * shift, 0.0)
    contrast = sums.difference_squares / pair_count
    dissimilarity = sums.difference_sum / pair_count
    # The order of an unequal pair adds one bit.
    joint_entropy = (sums.cell_bits + sums.unequal_count) * reciprocal
    level_entropy = sums.level_bits * reciprocal / 2
    # Haralick's HXY1 and HXY2 both equal twice the entropy of the levels.
    information = 2 * level_entropy - joint_entropy
    is_informative = information > _MIN_INFORMATION_BITS
    return (
        sums.cell_squares / (float(pair_count) * pair_count),
        contrast,
        max(1 - contrast / (2 * variance), -1.0) if variance > 0 else 1.0,
        variance,
        sums.homogeneity_sum / pair_count,
        2 * mean,
        max(4 * variance - contrast, 0.0),
        sums.sum_bits * reciprocal,
        joint_entropy,
        max(contrast - dissimilarity * dissimilarity, 0.0),
        sums.difference_bits * reciprocal,
        -information / level_entropy if is_informative else 0.0,
        math.sqrt(-_compute_expm1(-2 * information)) if is_informative else 0.0,
        dissimilarity,
        mean,
        mean * mean + variance - contrast / 2,
    )


@inline
def _compute_expm1(value: float) -> float:
    """Equal to `math.expm1` from -24 to 0, in a form that vectorises."""
    reduced, result = value / (1 << _HALVING_COUNT), 0.0
    for term in _EXP_SERIES:
        result = (result + term) * reduced
    for _ in range(_HALVING_COUNT):
        result *= result + 2
    return result
