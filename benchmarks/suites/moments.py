"""The six histogram features, against `np.bincount` and NumPy."""

from collections.abc import Iterator

import numpy as np

import texturekit as tk
from benchmarks.grey_levels import iter_cases, make_batch_row
from benchmarks.harness import Row

TITLE = "Moments"
PEER = "np.bincount + NumPy"
LEVELS = np.arange(256.0)


def with_numpy(grey, mask=None):
    values = grey.ravel() if mask is None else grey[mask]
    p = np.bincount(values, minlength=256) / len(values)
    mean = p @ LEVELS
    centred = LEVELS - mean
    squares = centred * centred
    variance, third = p @ squares, p @ (squares * centred)
    nonzero = p[p > 0]
    smoothness = variance / (255**2 + variance)
    return np.array(
        [mean, variance**0.5, smoothness, third / 255**2, p @ p, -nonzero @ np.log2(nonzero)]
    )


def iter_rows() -> Iterator[Row]:
    for case in iter_cases():
        moments = tk.Moments(value_range=case.value_range)
        yield case.make_row(
            moments, PEER, with_numpy, levels=256, target=2 if case.is_plain else None
        )
    yield make_batch_row(tk.Moments(), PEER, with_numpy, levels=256, target=2)
