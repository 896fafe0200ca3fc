"""Multi-resolution Laws masks (Dash and Jena, 2017)."""

import dataclasses
from collections.abc import Iterator
from typing import override

import numpy as np

from texturekit._kernels.accumulators import MAX, MIN
from texturekit._kernels.planes import Planes, compute_scaling, to_columns
from texturekit._runtime.jit import as_readonly
from texturekit._runtime.typing import Floats
from texturekit._runtime.validation import check_choice
from texturekit.descriptors.dwt.transform import (
    WaveletLevel,
    compute_subband_noise,
    decompose_planes,
    downsample_masks,
)
from texturekit.descriptors.dwt.wavelets import check_wavelet, get_filter_bank, get_subband_prefixes
from texturekit.descriptors.laws.descriptor import LawsBase
from texturekit.descriptors.laws.masks import MASK_SIZE
from texturekit.descriptors.laws.pooling import EnergyPooler
from texturekit.descriptors.laws.statistics import get_feature_names


class MRLM(LawsBase):
    """Multi-resolution Laws masks: the features of `Laws` on every subband of `DWT`.

    Features are ordered by level, subband, mask and statistic: 300 per level with 25 masks, and 180
    with 15. `normalize="relative"` compares all masks of all subbands.

    Parameters
    ----------
    n_filters, energy_window, energy, normalize, entropy, merge_transposed
        As for `Laws`.
    wavelet, level
        As for `DWT`.
    window_unit
        With `"pixels"`, the window covers about the same image area at every level: its
        size is the odd number of coefficients nearest to `energy_window / 2**level`, and at least
        3 unless it is 1. With `"coefficients"`, as in the paper, it is `energy_window` throughout.
    channels, channel_axis, color_space, value_range, n_jobs
        See `Descriptor`.

    Notes
    -----
    - Border: the image, each subband and each response are mirrored. Masked pixels are filled from
      the nearest valid pixels, and only valid pixels are pooled.
    - Ties: pixels are not compared. A map that holds only rounding noise counts as zero.
    - Flat image: all maps are zero but the L5L5 maps of LL.

    Examples
    --------
    >>> MRLM(n_filters=15, level=2).n_features
    360
    >>> MRLM().get_feature_names_out()[[0, -1]].tolist()
    ['LL1_L5L5_absm', 'HH1_W5W5_entropy']
    """

    wavelet: str = "db1"
    level: int = 1
    window_unit: str = dataclasses.field(default="pixels", kw_only=True)

    @override
    def check_parameters(self) -> None:
        super().check_parameters()
        check_wavelet(self.wavelet, self.level)
        check_choice("window_unit", self.window_unit, ("pixels", "coefficients"))

    @override
    def min_shape(self) -> tuple[int, int]:
        size = max(MASK_SIZE, self._get_window_size(int(self.level))) << int(self.level)
        return size, size

    @override
    def feature_names(self) -> list[str]:
        prefixes = get_subband_prefixes(self.level)
        return list(get_feature_names(self.n_filters, self.merge_transposed, *prefixes))

    @override
    def create_window_pooler(self) -> EnergyPooler:
        radius = (self._get_window_size(1) + MASK_SIZE) // 2
        bank = get_filter_bank(self.wavelet, int(self.level))
        return EnergyPooler(self._iter_batches, self.normalize, self.entropy, radius, bank)

    @override
    def _count_features(self) -> int:
        return 4 * int(self.level) * super()._count_features()

    def _get_window_size(self, depth: int) -> int:
        size = int(self.energy_window)
        return min(size, max((size >> depth) | 1, 3)) if self.window_unit == "pixels" else size

    @override
    def _iter_planes(self, images: Planes) -> Iterator[tuple[Planes, int]]:
        bank = get_filter_bank(self.wavelet, int(self.level))
        mask, shapes = images.mask, images.shapes
        # Laws' masks also read filled pixels, so the extremes must cover the whole subband.
        levels = decompose_planes(images._replace(mask=mask[:0]), bank, keep_details=True)
        noises = compute_subband_noise(images, bank)
        for depth, level in enumerate(levels, 1):
            mask, shapes = downsample_masks(mask, shapes, bank)
            scaling = _compute_subband_scaling(level, noises[:, depth - 1])
            arrays = as_readonly(level.bands.ravel()), as_readonly(np.concatenate([mask] * 4))
            yield Planes(*arrays, shapes * 4, images.n_jobs, *scaling), self._get_window_size(depth)


def _compute_subband_scaling(level: WaveletLevel, noise: Floats) -> Floats:
    """Return the scaling fields of `Planes` for every image's LL, then every LH, and so on."""
    blacks, scales = np.zeros(noise.shape), np.ones(noise.shape)
    blacks[:, 0] = -level.offset
    fields = level.accumulators[..., MIN], level.accumulators[..., MAX], blacks, scales, noise
    rows = np.array(fields).T.reshape(-1, len(fields)).tolist()
    return to_columns([compute_scaling(*row) for row in rows])
