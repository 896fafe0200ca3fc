"""Subbands of a tile, as planes to pool over windows."""

from typing import Any, override

from texturekit._extraction.window_pooler import WindowPooler, Windows
from texturekit._image.grey import GreyImage
from texturekit._kernels.accumulators import SUM, compute_mean_and_std
from texturekit._kernels.planes import Planes
from texturekit._runtime.typing import Array
from texturekit.descriptors.dwt.transform import (
    compute_subband_noise,
    decompose_planes,
    downsample_masks,
)
from texturekit.descriptors.dwt.wavelets import WaveletBank


class SubbandPooler(WindowPooler):
    """Pools the coefficients of each subband, weighted by their overlap with the window."""

    def __init__(self, bank: WaveletBank, magnitudes: bool) -> None:
        self.bank, self.magnitudes = bank, magnitudes
        self.alignment = 1 << len(bank.gains)
        self.halo = bank.taps.shape[1] * self.alignment

    @override
    def pool_tile(self, image: GreyImage, windows: Windows, statistics: Any, out: Array) -> None:
        planes, bank = Planes.from_images([image]), self.bank
        levels = decompose_planes(planes, bank, keep_details=True, magnitudes=self.magnitudes)
        mask, shapes, noises = planes.mask, planes.shapes, compute_subband_noise(planes, bank)
        for index, level in enumerate(levels):
            mask, shapes = downsample_masks(mask, shapes, bank)
            sums = windows.create_sums(4, **locate_subbands(bank, index + 1))
            sums.add_planes(
                level.bands.reshape(4, *shapes[0]), mask.reshape(shapes[0]) if len(mask) else None
            )
            table = sums.compute_accumulators()
            features = compute_mean_and_std(table, noises[:, index])
            features[..., 0, 0] = table[..., 0, SUM] + level.offset[0]
            out[..., 8 * index : 8 * index + 8] = features.reshape(*out.shape[:2], 8)


def locate_subbands(bank: WaveletBank, depth: int) -> dict[str, Any]:
    """Return the grid for `create_sums`: a coefficient covers the pixels at its filter's centre."""
    stride = 1 << depth
    return {"stride": (stride, stride), "offset": (bank.taps.shape[1] - 1) // 2 * (stride - 1)}
