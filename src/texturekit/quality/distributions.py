"""The Fréchet and kernel distances between two sets of feature vectors, in float64."""

import functools
from collections.abc import Callable, Mapping
from typing import Self, override

import numpy as np
from numpy.typing import ArrayLike

from texturekit._runtime.errors import emit_warning, format_name_list
from texturekit._runtime.threads import split_range
from texturekit._runtime.typing import Array
from texturekit.descriptors.distances import as_table
from texturekit.quality.set_statistics import (
    SetStatistics,
    check_sample_count,
    summarize_features,
)
from texturekit.quality.sources import FeatureSource, select_source

# About the 10,000 images that are usual for Inception's 2,048 features.
_SAMPLES_PER_FEATURE = 4.8
# Singular values cost more than the eigenvalues of the square, and keep twice the digits.
_MAX_SVD_ROWS = 512
_BLOCK_SIZE = 256  # A block of kernel values fits in the CPU cache.


class SetDistance(float):
    """A distance between two sets: a float that records how it was measured.

    Attributes
    ----------
    network, weights, resize
        What produced the features. Distances are comparable only if these are equal.
    n_a, n_b
        The number of samples used from each set. None for statistics saved by pytorch-fid.
    """

    network: str
    weights: str
    resize: str
    n_a: int | None
    n_b: int | None

    @classmethod
    def from_value(
        cls, value: float, source: FeatureSource, n_a: int | None, n_b: int | None
    ) -> Self:
        distance = cls(value)
        vars(distance).update(vars(source), n_a=n_a, n_b=n_b)
        return distance

    @override
    def __repr__(self) -> str:
        details = "".join(f", {key}={value!r}" for key, value in vars(self).items())
        return f"SetDistance({self}{details})"

    @override
    def __str__(self) -> str:
        return repr(float(self))


def frechet_distance(features_a: ArrayLike, features_b: ArrayLike) -> SetDistance:
    """The squared Fréchet distance between Gaussians fitted to two tables: FID's formula.

    It is real and never negative, however few the rows. Few rows inflate it, so there is a
    warning below about five rows per column; `kernel_distance` has no such bias.

    Examples
    --------
    >>> points = np.random.default_rng(0).normal(size=(100, 2))
    >>> distance = frechet_distance(points, points + [3, 4])
    >>> round(distance, 9), distance.n_a
    (25.0, 100)
    """
    tables = _validate_tables(features_a, features_b)
    a, b = (summarize_features(table, FeatureSource()) for table in tables)
    warn_if_few_samples({"features_a": a, "features_b": b})
    return compute_fid(a, b)


def kernel_distance(features_a: ArrayLike, features_b: ArrayLike) -> SetDistance:
    """The squared maximum mean discrepancy between two tables: KID's formula.

    The kernel is `(x @ y / d + 1) ** 3`, as in Bińkowski et al. (2018). The estimate is unbiased,
    so it can be below zero. It uses all pairs of rows, which is what the usual average over random
    subsets tends to.

    Examples
    --------
    >>> float(kernel_distance([[0], [0]], [[1], [1]]))
    7.0
    """
    a, b = _validate_tables(features_a, features_b)
    value = _average_kernel(a) + _average_kernel(b) - 2 * _average_kernel(a, b)
    return SetDistance.from_value(value, FeatureSource(), len(a), len(b))


def compute_fid(a: SetStatistics, b: SetStatistics) -> SetDistance:
    value = np.square(a.mean - b.mean).sum()
    if not np.array_equal(a.factor, b.factor):
        # The trace of the root of the covariances' product is the sum of these singular values.
        cross = a.factor @ b.factor.T if len(a.factor) <= len(b.factor) else b.factor @ a.factor.T
        if len(cross) <= _MAX_SVD_ROWS:
            singular_values = np.linalg.svdvals(cross)
        else:  # SciPy's `eigvalsh` would hold the GIL, and so delay Ctrl-C.
            singular_values = np.sqrt(np.linalg.eigvalsh(cross @ cross.T).clip(0))
        traces = np.vdot(a.factor, a.factor) + np.vdot(b.factor, b.factor)
        value += max(traces - 2 * singular_values.sum(), 0)
    return SetDistance.from_value(value, select_source([a.source, b.source]), a.n, b.n)


def make_kid_function() -> Callable[[SetStatistics, SetStatistics], SetDistance]:
    """Return a KID function that caches each set's own term for further pairs."""
    average_within = functools.cache(lambda statistics: _average_kernel(statistics.samples))

    def compute_kid(a: SetStatistics, b: SetStatistics) -> SetDistance:
        value = average_within(a) + average_within(b) - 2 * _average_kernel(a.samples, b.samples)
        return SetDistance.from_value(value, a.source, len(a.samples), len(b.samples))

    return compute_kid


def warn_if_few_samples(sets: Mapping[str, SetStatistics]) -> None:
    feature_count = len(next(iter(sets.values())).mean)
    min_count = _SAMPLES_PER_FEATURE * feature_count
    sizes = {name: each.n for name, each in sets.items() if each.n is not None}
    if counts := [f"{name} has {n:,}" for name, n in sizes.items() if n < min_count]:
        emit_warning(
            f"few samples for {feature_count:,} features inflate the Fréchet distance "
            f"({format_name_list(counts)}): compare sets of equal size, or use the unbiased KID"
        )


def _average_kernel(a: Array, b: Array | None = None) -> float:
    """Average over all pairs of rows from two tables, or of distinct rows of one."""
    total = 0.0
    other = a if b is None else b
    for rows in split_range(len(a), _BLOCK_SIZE):
        left = a[rows].astype(np.float64) / a.shape[1]
        for columns in split_range(len(other), _BLOCK_SIZE):
            if b is None and columns.start > rows.start:
                break
            base = left @ other[columns].astype(np.float64, copy=False).T
            base += 1
            if b is None and columns == rows:  # Each pair once.
                base = np.tril(base, -1)
            total += np.vdot(base * base, base)
    return float(total / (len(a) * (len(a) - 1) / 2 if b is None else len(a) * len(b)))


def _validate_tables(features_a: ArrayLike, features_b: ArrayLike) -> tuple[Array, Array]:
    a, b = _validate_table("features_a", features_a), _validate_table("features_b", features_b)
    if a.shape[1] != b.shape[1]:
        raise ValueError(f"features_a has {a.shape[1]} columns, but features_b has {b.shape[1]}")
    return a, b


def _validate_table(name: str, features: ArrayLike) -> Array:
    table = as_table(name, features)
    check_sample_count(name, len(table))
    if not np.isfinite(table).all():
        raise ValueError(f"{name} holds NaN or infinite values")
    return table
