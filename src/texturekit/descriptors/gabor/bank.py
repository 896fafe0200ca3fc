"""Gabor filters as pairs of one-dimensional passes.

With an isotropic envelope, a filter is a horizontal complex wave times a vertical one. Each wave
has an even and an odd part, whose four products give both the filter at an angle and its mirror
image.
"""

import math
from typing import NamedTuple

import numpy as np

from texturekit._runtime.jit import as_readonly
from texturekit._runtime.typing import Array, Integers

_TRUNCATION_SIGMAS = 3


class GaborPasses(NamedTuple):
    """The filters of one frequency, in groups of mirror images."""

    horizontal: Array
    """`(group, even or odd, distance)`. Group 0 is the unmodulated envelope."""
    vertical: Array
    dc_gains: Array
    """Per group, the response to a constant 1: this multiple of the envelope is subtracted."""
    map_indices: Integers
    """Per group, the index in `angles` of the angle up to 90° and of its mirror image, or -1."""


def compute_sigma(frequency: float, bandwidth: float) -> float:
    """Return the Gaussian's standard deviation for a half-amplitude bandwidth in octaves."""
    relative_half_width = math.tanh(bandwidth * math.log(2) / 2)
    return math.sqrt(math.log(2) / 2) / (math.pi * frequency * relative_half_width)


def compute_radius(frequency: float, bandwidth: float) -> int:
    """Return the radius of a filter in pixels."""
    return math.ceil(_TRUNCATION_SIGMAS * compute_sigma(frequency, bandwidth))


def build_passes(frequency: float, bandwidth: float, angles: tuple[float, ...]) -> GaborPasses:
    """Return the passes for distinct `angles` from 0 to 180 degrees."""
    # Descending, since 90° has no horizontal wave and reuses the pass of group 0.
    acute_angles = [round(min(angle, 180 - angle), 9) for angle in angles]
    groups = sorted(set(acute_angles), reverse=True)
    map_indices = np.full((len(groups) + 1, 2), -1)
    for index, (angle, acute) in enumerate(zip(angles, acute_angles, strict=True)):
        map_indices[groups.index(acute) + 1, int(angle > 90)] = index

    distances = np.arange(compute_radius(frequency, bandwidth) + 1)
    envelope = np.exp(-0.5 * (distances / compute_sigma(frequency, bandwidth)) ** 2)
    envelope[0] /= 2  # Taps are applied to pairs of pixels, and the centre is paired with itself.
    envelope /= 2 * envelope.sum()

    def build_taps(projections: Array) -> Array:
        phases = 2 * np.pi * frequency * np.outer([0, *projections], distances)
        return np.stack([np.cos(phases), np.sin(phases)], axis=1) * envelope

    horizontal = build_taps(np.sin(np.radians(90 - np.array(groups))))
    vertical = build_taps(np.sin(np.radians(groups)))
    dc_gains = 4 * horizontal[:, 0].sum(axis=1) * vertical[:, 0].sum(axis=1)
    taps = as_readonly(horizontal, np.float32), as_readonly(vertical, np.float32)
    return GaborPasses(*taps, dc_gains, map_indices)
