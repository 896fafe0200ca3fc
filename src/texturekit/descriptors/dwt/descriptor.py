"""The `DWT` descriptor."""

import dataclasses
from collections.abc import Sequence
from typing import override

import numpy as np

from texturekit._image.grey import GreyImage
from texturekit._kernels.accumulators import SUM, compute_mean_and_std
from texturekit._kernels.planes import Planes, describe_in_groups
from texturekit._runtime.typing import Floats
from texturekit._runtime.validation import check_flag
from texturekit.descriptors.base import Descriptor
from texturekit.descriptors.dwt.pooling import SubbandPooler
from texturekit.descriptors.dwt.transform import compute_subband_noise, decompose_planes
from texturekit.descriptors.dwt.wavelets import check_wavelet, get_filter_bank, get_subband_prefixes

_STATISTICS = "mean", "std"


class DWT(Descriptor):
    """The mean and standard deviation of the four wavelet subbands at each level.

    The coefficients are those of `pywt.dwt2`, on grey levels from 0 to 255. The order is by
    level, then by subband: LL, LH, HL and HH, where LH responds to horizontal edges.

    Parameters
    ----------
    wavelet
        The name of any discrete wavelet of PyWavelets.
    level
        The number of levels, from 1 to 10. Each decomposes the LL of the previous one.
    magnitudes
        Describe the absolute values of LH, HL and HH, whose signed means are close to zero.
    channels, channel_axis, color_space, value_range, n_jobs
        See `Descriptor`.

    Notes
    -----
    - Border: mirrored, as in PyWavelets' symmetric mode. Masked pixels are filled from the nearest
      valid pixels, and only valid pixels are pooled.
    - Ties: pixels are not compared. A subband that holds only rounding noise counts as zero.
    - Flat image: all features are 0 but the mean of LL, which is the grey level times `2**level`.

    Examples
    --------
    >>> stripes = np.tile([0, 100], (8, 4)).astype(np.uint8)
    >>> DWT(level=1)(stripes).round(6)
    array([ 100.,    0.,    0.,    0., -100.,    0.,    0.,    0.])
    """

    wavelet: str = "db1"
    level: int = 3
    _: dataclasses.KW_ONLY
    magnitudes: bool = False

    needs_range = True
    pads_small_objects = True

    @override
    def check_parameters(self) -> None:
        check_wavelet(self.wavelet, self.level)
        check_flag("magnitudes", self.magnitudes)

    @override
    def min_shape(self) -> tuple[int, int]:
        return 1 << int(self.level), 1 << int(self.level)

    @override
    def feature_names(self) -> list[str]:
        return [band + name for band in get_subband_prefixes(self.level) for name in _STATISTICS]

    @override
    def describe_many(self, images: Sequence[GreyImage]) -> Floats:
        return describe_in_groups(self._describe_group, images)

    @override
    def create_window_pooler(self) -> SubbandPooler:
        return SubbandPooler(get_filter_bank(self.wavelet, int(self.level)), bool(self.magnitudes))

    def _describe_group(self, images: Sequence[GreyImage]) -> Floats:
        planes, bank = Planes.from_images(images), get_filter_bank(self.wavelet, int(self.level))
        levels = decompose_planes(planes, bank, magnitudes=bool(self.magnitudes))
        accumulators, offsets = zip(*(level[1:] for level in levels), strict=True)
        table = np.concatenate(accumulators, axis=1)
        features = compute_mean_and_std(table, compute_subband_noise(planes, bank))
        features[:, ::4, 0] = table[:, ::4, SUM] + np.array(offsets).T
        return features.reshape(len(images), -1)
