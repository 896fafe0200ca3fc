"""PyWavelets' filter banks, and the parameters that select one."""

import functools
from typing import Any, NamedTuple

import numpy as np
import pywt

from texturekit._runtime.jit import as_readonly
from texturekit._runtime.typing import Floats
from texturekit._runtime.validation import check_integer

# PyWavelets' cA, cH, cV and cD. The first letter is the filter along a row.
_SUBBANDS = ("LL", "LH", "HL", "HH")
_MAX_LEVEL = 10
_WAVELET_NAMES = frozenset(pywt.wavelist(kind="discrete"))


class WaveletBank(NamedTuple):
    """The decomposition filters of a wavelet, and their gains."""

    taps: Floats
    """The low-pass and the high-pass filter, reversed for convolution."""
    sums: Floats
    """Per subband, its response to a constant 1."""
    gains: Floats
    """Per level and subband, the maximum amplification of an error in the pixels."""


def check_wavelet(wavelet: Any, level: Any) -> None:
    """Raise a ValueError unless `wavelet` names a discrete wavelet and `level` is in range."""
    if not isinstance(wavelet, str) or wavelet not in _WAVELET_NAMES:
        raise ValueError(
            "wavelet must be a name from pywt.wavelist(kind='discrete'), such as db1, db4, coif1 "
            f"or sym2; got {wavelet!r}"
        )
    check_integer("level", level, 1, _MAX_LEVEL)


@functools.cache
def get_subband_prefixes(level_count: int) -> tuple[str, ...]:
    """Return the feature name prefixes LL1_, LH1_, HL1_, HH1_, LL2_ and so on."""
    return tuple(f"{band}{level}_" for level in range(1, level_count + 1) for band in _SUBBANDS)


@functools.cache
def get_filter_bank(wavelet: str, level_count: int) -> WaveletBank:
    filters = np.array(pywt.Wavelet(wavelet).filter_bank[:2])
    cascades, gains = list(filters), []
    for _ in range(level_count):
        gains.append(_expand_to_subbands(np.abs(cascades).sum(axis=1)))
        cascades = [np.convolve(np.kron(taps, [1, 0]), filters[0]) for taps in cascades]
    sums = _expand_to_subbands(filters.sum(axis=1))
    return WaveletBank(as_readonly(filters[:, ::-1]), sums, np.array(gains))


def _expand_to_subbands(low_and_high: Floats) -> Floats:
    return np.outer(low_and_high, low_and_high).ravel()
