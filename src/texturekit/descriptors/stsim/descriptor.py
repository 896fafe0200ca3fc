"""The `STSIM` descriptor."""

from typing import override

from texturekit._image.grey import GreyImage
from texturekit._runtime.typing import Floats
from texturekit.descriptors.base import Descriptor
from texturekit.descriptors.stsim.statistics import (
    FEATURE_COUNT,
    FEATURE_NAMES,
    compute_pyramid_statistics,
)

MIN_SIZE = 32  # Two periods of the coarsest band.


class STSIM(Descriptor):
    """The 82 statistics of STSIM-M (Zujovic, Pappas and Neuhoff 2013).

    An undecimated complex steerable pyramid of 3 scales and 4 orientations, with its high-pass and
    low-pass residuals, has 14 bands. Each gives its mean magnitude, its variance, and the real
    parts of its horizontal and vertical autocorrelations at a lag of one pixel. Then come the
    correlations between the magnitudes of 26 pairs of bands. Grey levels run from 0 to 255. STSIM-M
    itself is the `"standardised"` distance between two such vectors.

    Parameters
    ----------
    channels, channel_axis, color_space, value_range, n_jobs
        See `Descriptor`.

    Notes
    -----
    - Border: the image is periodic. Masked pixels are filled from the nearest valid pixels, and
      only valid pixels are pooled.
    - Ties: pixels are not compared. The statistics of a band that holds only rounding noise are 0.
    - Flat image: `low_mean` is its grey level, and the other 81 features are 0.

    Examples
    --------
    >>> import numpy as np
    >>> stripes = np.tile(0.5 + 0.4 * np.cos(np.pi / 2 * np.arange(64)), (64, 1))
    >>> features = dict(zip(STSIM().get_feature_names_out(), STSIM()(stripes).round(1).tolist()))
    >>> features["s1_o0_mean"], features["s1_o2_mean"], features["low_mean"]
    (91.2, 0.0, 127.5)
    """

    needs_range = True
    pads_small_objects = True

    @override
    def min_shape(self) -> tuple[int, int]:
        return MIN_SIZE, MIN_SIZE

    @override
    def feature_names(self) -> list[str]:
        return list(FEATURE_NAMES)

    @override
    def describe(self, image: GreyImage) -> Floats:
        return compute_pyramid_statistics(image)[:FEATURE_COUNT]
