"""The `Gabor` descriptor."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, override

import numpy as np

from texturekit._image.grey import GreyImage
from texturekit._kernels.planes import describe_in_groups
from texturekit._runtime.typing import Floats
from texturekit._runtime.validation import (
    check_distinct,
    check_flag,
    check_integer,
    check_number,
    check_sequence,
)
from texturekit.descriptors.base import Descriptor
from texturekit.descriptors.gabor.filters import GaborFilters, get_filters

_MIN_FREQUENCY = 0.004
_MAX_ORIENTATIONS = 180


class Gabor(Descriptor):
    """The mean and standard deviation of the response magnitudes of a bank of Gabor filters.

    Each filter is a complex wave under an isotropic Gaussian that sums to 1 and is truncated at
    three standard deviations, minus the multiple of that Gaussian that makes its mean zero. Grey
    levels are 0 to 255. Features are ordered by frequency, then orientation.

    Parameters
    ----------
    frequencies
        In cycles per pixel, from 0.004 to 0.5. An image must span one period of the lowest.
    orientations
        A count, evenly spaced from 0, or a sequence of angles in degrees. An angle is the
        normal of the stripes, counter-clockwise on screen: 0 responds to vertical stripes.
    bandwidth
        The width of each filter's pass band at half amplitude, from 0.25 to 3 octaves.
    rotation_invariant
        Replace the values at the n orientations of each frequency by the magnitudes of their
        Fourier harmonics 0 to n // 2, divided by n. `orientations` must be a count.
    channels, channel_axis, color_space, value_range, n_jobs
        See `Descriptor`.

    Notes
    -----
    - Border: the image is mirrored. Masked pixels are filled from the nearest valid pixels, and
      only valid pixels are pooled.
    - Ties: pixels are not compared. A response that holds only rounding noise counts as zero.
    - Flat image: all features are 0.

    Examples
    --------
    >>> stripes = np.tile(0.5 + 0.4 * np.cos(np.pi / 2 * (np.arange(64) + 0.5)), (64, 1))
    >>> gabor = Gabor(frequencies=0.25, orientations=(0, 90))
    >>> gabor.get_feature_names_out()[::2].tolist(), gabor(stripes)[::2].round().tolist()
    (['f0.25_0deg_mean', 'f0.25_90deg_mean'], [51.0, 0.0])
    """

    frequencies: Sequence[float] | float = (0.05, 0.1, 0.2, 0.4)
    orientations: Sequence[float] | int = 6
    _: dataclasses.KW_ONLY
    bandwidth: float = 1.0
    rotation_invariant: bool = False

    needs_range = True
    pads_small_objects = True

    @override
    def check_parameters(self) -> None:
        self._get_filters()

    @override
    def min_shape(self) -> tuple[int, int]:
        period = self._get_filters().max_period
        return period, period

    @override
    def feature_names(self) -> list[str]:
        return list(self._get_filters().feature_names)

    @override
    def describe_many(self, images: Sequence[GreyImage]) -> Floats:
        return describe_in_groups(self._get_filters().describe_images, images)

    @override
    def create_window_pooler(self) -> GaborFilters:
        return self._get_filters()

    def _get_filters(self) -> GaborFilters:
        parameters = self.frequencies, self.orientations, self.bandwidth, self.rotation_invariant
        try:
            hash(parameters)
        except TypeError:
            return _parse_parameters.__wrapped__(*parameters)
        return _parse_parameters(*parameters)


@functools.lru_cache(maxsize=64, typed=True)  # A call needs the result four times.
def _parse_parameters(
    frequencies: Any, orientations: Any, bandwidth: Any, rotation_invariant: Any
) -> GaborFilters:
    values = check_sequence("frequencies", frequencies)
    frequencies = [check_number("frequencies", value, _MIN_FREQUENCY, 0.5) for value in values]
    check_distinct("frequencies", [f"{value:g}" for value in frequencies])
    angles = _parse_angles(orientations)
    check_distinct("orientations", [f"{angle:g}" for angle in angles])
    bandwidth = check_number("bandwidth", bandwidth, 0.25, 3)
    if check_flag("rotation_invariant", rotation_invariant) and np.ndim(orientations):
        raise ValueError("rotation_invariant=True requires orientations to be an integer count")
    return get_filters(tuple(frequencies), angles, bandwidth, bool(rotation_invariant))


def _parse_angles(orientations: Any) -> tuple[float, ...]:
    """Return the orientations in degrees, in [0, 180)."""
    values = check_sequence("orientations", orientations)
    if not np.iterable(orientations):
        count = check_integer("orientations", values[0], 1, _MAX_ORIENTATIONS)
        return tuple(180 * step / count for step in range(count))
    angles = [check_number("orientations", value, -360, 360) for value in values]
    if max(map(abs, angles)) <= math.tau and not all(map(float.is_integer, angles)):
        raise ValueError(f"orientations are in degrees, but {orientations!r} look like radians")
    return tuple(round(angle, 9) % 180 for angle in angles)
