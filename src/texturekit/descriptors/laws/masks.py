"""Laws' vectors, and which pairs of them make up each energy map."""

import functools
import itertools
from typing import NamedTuple

import numpy as np

from texturekit._runtime.jit import as_readonly
from texturekit._runtime.typing import Floats, Integers

_VECTORS_BY_NAME = {
    "L5": [1, 4, 6, 4, 1],
    "E5": [-1, -2, 0, 2, 1],
    "S5": [-1, 0, 2, 0, -1],
    "R5": [1, -4, 6, -4, 1],
    "W5": [-1, 2, 0, -2, 1],
}
VECTORS = as_readonly(np.array(list(_VECTORS_BY_NAME.values())), np.float64)
MASK_SIZE = VECTORS.shape[1]


class MaskSet(NamedTuple):
    """The energy maps of one setting, in feature order."""

    names: tuple[str, ...]
    pairs: Integers
    """Per map, the index of the vertical vector and of the horizontal one."""


@functools.cache
def get_mask_set(n_filters: int, merge: bool) -> MaskSet:
    """Return all 25 pairs, or the 15 without W5 and L5L5. `merge` keeps one of AB and BA."""
    pairs = list(itertools.product(range(5 if n_filters == 25 else 4), repeat=2))[-n_filters:]
    pairs = [(a, b) for a, b in pairs if a <= b or not merge]
    name_pairs = np.array(list(_VECTORS_BY_NAME))[pairs].tolist()
    names = tuple(f"{a}{b}+{b}{a}" if merge and a != b else a + b for a, b in name_pairs)
    return MaskSet(names, as_readonly(np.array(pairs), np.int64))


def compute_error_gains(n_filters: int, merge: bool, smoothing: int = 1) -> Floats:
    """Return the maximum error gain of each mask followed by a mean over `smoothing` pixels."""
    smoothed = [np.abs(np.convolve(row, np.ones(smoothing))).sum() / smoothing for row in VECTORS]
    # A mirrored border can count a pixel twice.
    gains = np.minimum(np.abs(VECTORS).sum(axis=1), 2 * np.array(smoothed))
    return gains[get_mask_set(n_filters, merge).pairs].prod(axis=1)
