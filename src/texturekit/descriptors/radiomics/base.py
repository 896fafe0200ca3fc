"""The base class of descriptors that discretise a region and aggregate its matrices."""

import dataclasses
from collections.abc import Sequence
from typing import ClassVar, override

import numpy as np

from texturekit._image.grey import GreyImage
from texturekit._image.value_range import check_value_range
from texturekit._runtime.typing import Array, Floats
from texturekit._runtime.validation import check_choice
from texturekit.descriptors.base import Descriptor
from texturekit.descriptors.radiomics.aggregation import AGGREGATIONS, Aggregation
from texturekit.descriptors.radiomics.batch import (
    RegionBatch,
    close_gaps,
    iter_window_stacks,
    pack_regions,
    pack_windows,
)
from texturekit.descriptors.radiomics.binning import Binning, check_binning


class BinnedDescriptor(Descriptor):
    """Describes images, volumes and windows as batches of regions: see `_describe_batch`."""

    _: dataclasses.KW_ONLY
    binning: str = "min-max"
    levels: int = 32
    bin_width: float = 25

    supports_volumes = True
    _has_only_adjacent_pairs: ClassVar[bool] = False

    @property
    @override
    def needs_range(self) -> bool:  # type: ignore[override]
        """True if the bins depend on the value range."""
        has_fixed_start = self.binning == "fixed-width" and self.value_range is not None
        return self.binning == "fixed-range" or has_fixed_start

    @property
    @override
    def keeps_units(self) -> bool:  # type: ignore[override]
        """True if the bins have a width in the units of the pixels."""
        return self.binning == "fixed-width"

    @override
    def check_parameters(self) -> None:
        self._get_binning()

    @override
    def describe_many(self, images: Sequence[GreyImage]) -> Floats:
        if self._has_only_adjacent_pairs:
            images = [close_gaps(image) for image in images]
        return self._describe_batch(pack_regions(images), images[0].n_jobs)

    @override
    def describe_windows(
        self, image: GreyImage, window: tuple[int, ...], step: tuple[int, ...], out: Array
    ) -> None:
        rows = out.reshape(-1, out.shape[-1])
        rows[:] = np.nan
        for cells, pixels, masks in iter_window_stacks(image.pixels, image.mask, window, step):
            rows[cells] = self._describe_batch(pack_windows(pixels, masks, image.value_range), 1)

    def _describe_batch(self, batch: RegionBatch, n_jobs: int | None) -> Floats:
        """Return one row per region. A region is not always cropped, and NaN if it is empty."""
        raise NotImplementedError

    def _get_binning(self) -> Binning:
        binning = check_binning(self.binning, self.levels, self.bin_width)
        if binning.method == "fixed-width" and self.value_range is not None:
            return binning._replace(value_range=check_value_range(self.value_range))
        return binning


class MatrixDescriptor(BinnedDescriptor):
    """A `BinnedDescriptor` of texture matrices, which have an aggregation."""

    _: dataclasses.KW_ONLY
    aggregation: str = "3d-merged"

    @override
    def check_parameters(self) -> None:
        super().check_parameters()
        self._get_aggregation()

    def _get_aggregation(self) -> Aggregation:
        return AGGREGATIONS[check_choice("aggregation", self.aggregation, AGGREGATIONS)]
