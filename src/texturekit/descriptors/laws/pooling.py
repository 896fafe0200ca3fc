"""Energy maps of a tile, pooled over windows."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, override

import numpy as np

from texturekit._extraction.window_pooler import WindowPooler, Windows, build_core_mask
from texturekit._image.grey import GreyImage
from texturekit._kernels.accumulators import MAX, MIN
from texturekit._kernels.planes import Planes
from texturekit._runtime.typing import Array, Box, Floats
from texturekit.descriptors.dwt.pooling import locate_subbands
from texturekit.descriptors.dwt.wavelets import WaveletBank
from texturekit.descriptors.laws.statistics import Batches, convert_tables

# An offset of this many amplitudes fixes the sign of L5L5, in every wavelet's LL too.
_MAX_OFFSET_PER_AMPLITUDE = 16


class EnergyPooler(WindowPooler):
    """Pools the maps of `iter_batches`: one batch, or with `bank` one for each wavelet level."""

    def __init__(
        self,
        iter_batches: Callable[[Planes], Batches],
        normalize: str,
        entropy: str,
        radius: int,
        bank: WaveletBank | None = None,
    ) -> None:
        self._iter_batches, self._bank = iter_batches, bank
        self._normalize, self._entropy = normalize, entropy
        self.needs_statistics = normalize == "minmax"
        self.alignment = 1 << len(bank.gains) if bank else 1
        self.halo = (radius + (bank.taps.shape[1] if bank else 0)) * self.alignment

    @override
    def scan_tile(self, image: GreyImage, core: Box) -> Floats:
        """Return the minimum and the maximum of each map."""
        image = dataclasses.replace(image, mask=build_core_mask(image, core))
        tables = [
            energy_filter.accumulate_maps(planes)
            for planes, energy_filter in self._read_batches(image)
        ]
        return np.concatenate(tables)[..., [MIN, MAX]]

    @override
    def merge_scans(self, scans: list[Any]) -> Floats:
        """Return each map's minimum and range, by plane and map."""
        minima = np.min(scans, axis=0)[..., 0]
        return np.array([minima, np.max(scans, axis=0)[..., 1] - minima])

    @override
    def pool_tile(self, image: GreyImage, windows: Windows, statistics: Any, out: Array) -> None:
        tables = self._iter_tables(image, windows, statistics)
        cells = out if out.flags.c_contiguous else np.empty(out.shape, np.float32)
        convert_tables(tables, self._normalize, self._entropy, cells.reshape(-1, out.shape[2]))
        if cells is not out:
            out[:] = cells

    def _iter_tables(
        self, image: GreyImage, windows: Windows, statistics: Floats | None
    ) -> Iterator[tuple[Floats, Floats, Floats]]:
        first_plane = 0
        for depth, (planes, energy_filter) in enumerate(self._read_batches(image), 1):
            noise = energy_filter.compute_noise(planes)
            origins, ranges = np.zeros(noise.shape), np.ones(noise.shape)
            if statistics is not None:
                origins, ranges = statistics[:, first_plane : first_plane + len(noise)]
            grid = locate_subbands(self._bank, depth) if self._bank else {}
            for index in range(len(noise)):
                sums = windows.create_sums(noise.shape[1], dtype=np.float32, with_log=True, **grid)
                row = slice(index, index + 1)
                energy_filter.add_maps(planes.select_plane(index), origins[row], sums)
                yield (
                    sums.compute_accumulators().reshape(-1, noise.shape[1], 5),
                    noise[row],
                    ranges[row],
                )
            first_plane += len(noise)

    def _read_batches(self, image: GreyImage) -> Batches:
        planes = Planes.from_images([image])
        if self.needs_statistics:  # A larger offset cancels out, and only costs precision.
            limit = _MAX_OFFSET_PER_AMPLITUDE * planes.amplitude
            planes = planes._replace(offset=planes.offset.clip(-limit, limit))
        return self._iter_batches(planes)
