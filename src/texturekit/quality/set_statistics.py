"""The statistics of a set of feature vectors: accumulated from a stream, saved and loaded."""

import contextlib
import functools
import itertools
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.linalg import lapack

from texturekit._image.value_range import FloatRange, IntegerRange, check_value_range
from texturekit._runtime.errors import emit_warning
from texturekit._runtime.memory import check_memory_available
from texturekit._runtime.outputs import write_atomically
from texturekit._runtime.typing import Array, FilePath, Floats, ValueRange
from texturekit.quality.sources import (
    PYTORCH_FID_SOURCE,
    STANDARD_FEATURE_COUNT,
    STANDARD_NETWORK,
    UNKNOWN_SOURCE,
    FeatureSource,
)

MAX_SAMPLES = 5000  # The number of vectors retained for KID, which bounds the memory.
_CHUNK_ROWS = 512
_FORMAT = "texturekit set statistics 1"
_MOMENT_KEYS = "mu", "sigma"
_RANGE_KINDS: dict[str, type] = {"integer": IntegerRange, "float": FloatRange}


@dataclass(frozen=True, eq=False)
class SetStatistics:
    """All that FID and KID need of a set of images. `describe_set` makes one.

    Attributes
    ----------
    n
        The number of images. None for statistics saved by pytorch-fid, which have no `samples`.
    source
        The `network`, `weights` and `resize` that produced the features.
    value_range, is_range_learned
        The explicit or learned range, and which of the two. None if the images had their natural
        range, or the descriptor has its own or needs none.
    mean, covariance
        Of all `n` feature vectors.
    samples
        The vectors, or 5,000 of them drawn with a fixed seed.
    """

    n: int | None
    source: FeatureSource
    value_range: ValueRange | None
    mean: Floats = field(repr=False)
    factor: Floats = field(repr=False)
    """The covariance is `factor.T @ factor`. It has no more rows than images or features."""
    samples: Array = field(repr=False)
    is_range_learned: bool = False

    @functools.cached_property
    def covariance(self) -> Floats:
        return self.factor.T @ self.factor

    def check_samples(self, name: str, operation: str) -> None:
        """Reject statistics that have only a mean and a covariance."""
        if self.n is None:
            raise ValueError(
                f"{operation} needs the features of each image, but {name} has only the mean and "
                "covariance that pytorch-fid saves: use fid, or pass the images"
            )

    def save(self, path: FilePath, overwrite: bool = False) -> None:
        """Write an `.npz` file, which `fid` and `kid` accept instead of the images."""
        self.check_samples("this set", "save")
        record = {"format": _FORMAT, "n": self.n, "value_range": self.value_range}
        kinds = (name for name, kind in _RANGE_KINDS.items() if isinstance(self.value_range, kind))
        record["range_kind"] = next(kinds, None)
        text = json.dumps(record | {"source": vars(self.source), "learned": self.is_range_learned})
        with write_atomically(path, overwrite) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, record=text, mean=self.mean, factor=self.factor, samples=self.samples)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read what `save` or pytorch-fid wrote. No code in the file is ever run."""
        if moments := _read_moments(path):
            mean, factor = moments[0], _factorize_moments(*moments, path)
            is_standard = len(mean) == STANDARD_FEATURE_COUNT
            source = PYTORCH_FID_SOURCE if is_standard else UNKNOWN_SOURCE
            return cls(None, source, None, mean, factor, np.empty((0, len(mean))))
        # A corrupt file can raise any exception.
        with Path(path).open("rb") as file, contextlib.suppress(Exception), np.load(file) as saved:
            # `save` does not compress, and a compressed file could expand beyond the memory.
            if sum(each.file_size for each in saved.zip.infolist()) > Path(path).stat().st_size:
                raise ValueError
            record = json.loads(saved["record"].item())
            mean, factor, samples = arrays = [saved[k] for k in ("mean", "factor", "samples")]
            n, source = record["n"], FeatureSource(**record["source"])
            if (
                record["format"] == _FORMAT
                and all(isinstance(each, str) for each in vars(source).values())
                and mean.shape == factor.shape[1:] == samples.shape[1:] == (len(mean),)
                and mean.dtype == factor.dtype == np.float64
                and isinstance(n, int)
                and 2 <= len(samples) <= n
                and all(array.dtype.kind in "uif" and np.isfinite(array).all() for array in arrays)
            ):
                bounds = record["value_range"]
                kind = _RANGE_KINDS.get(record.get("range_kind"), tuple)
                value_range = None if bounds is None else kind(check_value_range(bounds))
                return cls(n, source, value_range, mean, factor, samples, bool(record["learned"]))
        raise ValueError(
            f"{path} is corrupt, or does not hold statistics saved by texturekit or pytorch-fid"
        )


def _read_moments(path: FilePath) -> tuple[Floats, Floats] | None:
    """Return the arrays `mu` and `sigma`, or None if the file has no such numbers."""
    with Path(path).open("rb") as file:
        try:
            saved = np.load(file)
            byte_count = sum(saved.zip.getinfo(f"{key}.npy").file_size for key in _MOMENT_KEYS)
        except Exception:  # A corrupt file can raise any exception.
            return None
        # The file is compressed, and its factorisation takes several copies.
        check_memory_available(8 * byte_count, f"reading {path}", "use fewer features")
        with contextlib.suppress(Exception):
            mu, sigma = (saved[key].astype(np.float64, casting="safe") for key in _MOMENT_KEYS)
            return mu, sigma
    return None


def _factorize_moments(mu: Floats, sigma: Floats, path: FilePath) -> Floats:
    """Validate `mu` and `sigma`, and return `SetStatistics.factor`."""
    if mu.ndim != 1 or not mu.size or sigma.shape != 2 * mu.shape:
        raise ValueError(
            f"{path} has mu of shape {mu.shape} and sigma of shape {sigma.shape}; expected (d,) "
            "and (d, d) for d features"
        )
    if not (np.isfinite(mu).all() and np.isfinite(sigma).all()):
        raise ValueError(f"mu or sigma in {path} holds NaN or infinite values")
    # Unlike a Cholesky factorisation, this is stable for a singular matrix rounded to float32.
    eigenvalues, eigenvectors = np.linalg.eigh(sigma)
    if max(-eigenvalues[0], np.abs(sigma - sigma.T).max()) > 1e-4 * eigenvalues[-1]:
        raise ValueError(f"sigma in {path} is not symmetric and positive semi-definite")
    is_positive = eigenvalues > np.finfo(float).eps * eigenvalues[-1]
    return (eigenvectors[:, is_positive] * np.sqrt(eigenvalues[is_positive])).T


def check_unknown_sources(
    saved: Mapping[str, SetStatistics], network: Any, pending_count: int
) -> None:
    """A `mu` and `sigma` of another length than the standard network's could be of any features."""
    for name, each in saved.items():
        if each.source == UNKNOWN_SOURCE and len(saved) + pending_count > 1:
            message = f"{name} has {len(each.mean):,} features of an unrecorded network"
            if pending_count and network in (None, STANDARD_NETWORK):
                raise ValueError(f"{message}, but fid-inception has 2,048: pass that network")
            emit_warning(f"{message}: the distance is valid only if all sets have those features")


def check_feature_counts(sets: Mapping[str, SetStatistics]) -> None:
    for (first, one), (second, other) in itertools.pairwise(sets.items()):
        if len(one.mean) != len(other.mean):
            raise ValueError(
                f"the features are not comparable: {first} has {len(one.mean):,} features, but "
                f"{second} has {len(other.mean):,}; describe both with the same network"
            )


def check_sample_count(name: str, n: int) -> None:
    """Reject a set that is too small to have a covariance."""
    if n < 2:
        raise ValueError(f"a set needs at least 2 samples, but {name} has {n}")


def accumulate_statistics(
    batches: Iterable[Array], source: FeatureSource, name: str
) -> SetStatistics:
    """Return the statistics of a stream of tables of finite features."""
    batches = iter(batches)
    samples = _read_rows(batches, MAX_SAMPLES + 1)
    check_sample_count(name, n := len(samples))
    if n <= MAX_SAMPLES:
        return summarize_features(samples, source)

    mean, centered = _center_rows(samples)
    scatter = centered.T @ centered
    rng = np.random.default_rng(0)
    samples, rows = samples[:MAX_SAMPLES], samples[MAX_SAMPLES:]
    _update_reservoir(samples, rows, MAX_SAMPLES, rng)
    while len(rows := _read_rows(batches, _CHUNK_ROWS)):
        _update_reservoir(samples, rows, n, rng)
        # Chan's update, which loses no precision to a large mean.
        chunk_mean, centered = _center_rows(rows)
        shift, fraction = chunk_mean - mean, len(rows) / (n + len(rows))
        centered = np.vstack([centered, shift * np.sqrt(n * fraction)])
        scatter += centered.T @ centered
        mean, n = mean + shift * fraction, n + len(rows)
    return SetStatistics(n, source, None, mean, _factorize_covariance(scatter / (n - 1)), samples)


def summarize_features(features: Array, source: FeatureSource) -> SetStatistics:
    """Return the statistics of one table, with all its rows as the samples."""
    (mean, centered), n = _center_rows(features), len(features)
    if n <= features.shape[1]:
        factor = centered / np.sqrt(n - 1)
    else:
        factor = _factorize_covariance(centered.T @ centered / (n - 1))
    return SetStatistics(n, source, None, mean, factor, features)


def _center_rows(features: Array) -> tuple[Floats, Floats]:
    mean = features.mean(axis=0, dtype=np.float64)
    return mean, features - mean


def _factorize_covariance(covariance: Floats) -> Floats:
    """Pivoted Cholesky factorisation, which stops at the rank and so accepts singular matrices."""
    # At unit variances, the numerical rank does not depend on the features' units.
    scale = np.sqrt(covariance.diagonal())
    inverse = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)
    covariance *= inverse
    covariance *= inverse[:, None]
    lower, pivots, rank, _ = lapack.dpstrf(covariance.T, lower=True, overwrite_a=True)
    return np.triu(lower.T[:rank]).take(np.argsort(pivots), axis=1) * scale


def _read_rows(batches: Iterable[Array], min_rows: int) -> Array:
    """Concatenate the next batches up to at least `min_rows` rows, or to the end of the stream."""
    taken, count = [], 0
    for batch in batches:
        taken.append(batch)
        if (count := count + len(batch)) >= min_rows:
            break
    return np.concatenate(taken) if taken else np.empty((0, 0))


def _update_reservoir(samples: Array, rows: Array, start: int, rng: np.random.Generator) -> None:
    """Reservoir sampling: every row seen so far stays equally likely to be in `samples`."""
    for row_count, row in enumerate(rows, start + 1):
        if (index := rng.integers(row_count)) < len(samples):
            samples[index] = row
