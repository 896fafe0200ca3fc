"""The Radiomics descriptor: IBSI's processing chain, run once for all families."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, override

import numpy as np

from texturekit._extraction.windows import describe_each_window
from texturekit._image.grey import GreyImage
from texturekit._image.resampling import (
    INTERPOLATIONS,
    check_spacing,
    compute_steps,
    read_unmasked_voxels,
    resample_region,
    resample_windows,
)
from texturekit._image.value_range import check_value_range
from texturekit._runtime.typing import Array, Floats
from texturekit._runtime.validation import (
    check_choice,
    check_distinct,
    check_number,
    check_sequence,
)
from texturekit.descriptors.ibsi.families import TAGS, describe_families, list_tags
from texturekit.descriptors.ibsi.resegmentation import check_intensity_range, resegment_regions
from texturekit.descriptors.radiomics.aggregation import AGGREGATIONS, Aggregation
from texturekit.descriptors.radiomics.base import BinnedDescriptor
from texturekit.descriptors.radiomics.batch import RegionBatch, iter_window_stacks, pack_windows
from texturekit.descriptors.radiomics.binning import Binning


class Radiomics(BinnedDescriptor):
    """IBSI's intensity and texture features: resample, resegment, discretise and aggregate.

    The feature names are IBSI's tags, such as `cm_joint_max_3D_comb`. The defaults need no `fit`,
    and assume neither calibrated intensities nor isotropic voxels.

    Parameters
    ----------
    families
        Any of "firstorder", "glcm", "glrlm", "glszm", "gldzm", "ngtdm" and "ngldm", in the order
        of the features. By default all, which have 136 features.
    spacing
        The voxel size to resample a volume to: one number, or `(z, y, x)` with None for an axis
        that stays as it is. By default nothing is resampled.
    interpolation
        "linear" or "cubic", for the intensities. The mask is always interpolated linearly.
    intensity_range
        `(low, high)`: voxels outside it are removed from the region. None leaves an end open.
    outlier_sigma
        Voxels further than this many standard deviations from the mean are then removed too.
    binning
        "min-max": `levels` equal bins from the region's minimum to its maximum.
        "fixed-width": bins of `bin_width`, from the lower end of `intensity_range`, or else of
        `value_range`, or else from the region's minimum.
        "fixed-range": `levels` equal bins over `value_range`, or else `intensity_range`.
        "equal-probability": `levels` bins with the same number of voxels, as far as ties allow.
    levels
        The number of bins, from 2 to 4096. "fixed-width" ignores it, but has the same limit.
    bin_width
        In the units of the voxels. Only "fixed-width" uses it.
    aggregation
        A matrix covers one slice ("2d"), all slices ("2.5d") or the volume with its 13 directions
        ("3d"), and the directions are "averaged" or "merged": "2d-averaged" to "3d-merged". By
        default "3d-merged" if `spacing` makes the voxels isotropic, and otherwise "2.5d-merged".
    channels, channel_axis, color_space, value_range, n_jobs
        See `Descriptor`.

    Notes
    -----
    - Border: only voxels of the region are neighbours. Zone distances use the mask as it was before
      resegmentation.
    - Ties: a value on the edge between two grey levels belongs to the upper one. Both ends of
      `intensity_range` are inside it.
    - Flat image: all features are finite, for one voxel too. See each family's descriptor.

    Examples
    --------
    >>> radiomics = Radiomics(families="firstorder", intensity_range=(-1000, 400))
    >>> radiomics(np.array([[-1024, -100, 300, 1500]], np.int16))[0].item()  # stat_mean
    100.0
    """

    _: dataclasses.KW_ONLY
    families: Sequence[str] | str = tuple(TAGS)
    spacing: Sequence[float | None] | float | None = None
    interpolation: str = "linear"
    intensity_range: tuple[float | None, float | None] | None = None
    outlier_sigma: float | None = None
    aggregation: str | None = None

    keeps_units = True
    _has_only_adjacent_pairs = True

    @property
    @override
    def needs_range(self) -> bool:  # type: ignore[override]
        """False under `intensity_range`: clipping would move voxels into that range."""
        return self.intensity_range is None and super().needs_range

    @override
    def check_parameters(self) -> None:
        super().check_parameters()
        self._get_families()
        self._get_aggregation()
        check_choice("interpolation", self.interpolation, INTERPOLATIONS)
        if self.spacing is not None:
            check_spacing(self.spacing)
        if self.outlier_sigma is not None:
            check_number("outlier_sigma", self.outlier_sigma, 0, above=True)

    @override
    def feature_names(self) -> Sequence[str]:
        aggregation = self._get_aggregation()
        return [tag for family in self._get_families() for tag in list_tags(family, aggregation)]

    @override
    def length(self) -> int:
        return sum(len(TAGS[family]) for family in self._get_families())

    @override
    def describe_many(self, images: Sequence[GreyImage]) -> Floats:
        if self.spacing is None:
            return super().describe_many(images)
        spacing, rows = check_spacing(self.spacing), np.full((len(images), self.length()), np.nan)
        for index, image in enumerate(images):  # One at a time, since they may grow manifold.
            if region := resample_region(image, spacing, self.interpolation):
                rows[index] = super().describe_many([region])[0]
        return rows

    @override
    def describe_windows(
        self, image: GreyImage, window: tuple[int, ...], step: tuple[int, ...], out: Array
    ) -> None:
        scales = compute_steps(image.spacing, check_spacing(self.spacing))
        if set(scales) == {1}:
            super().describe_windows(image, window, step, out)
        elif (voxels := read_unmasked_voxels(image)) is None:
            describe_each_window(self, image, window, step, out)
        else:
            rows = out.reshape(-1, out.shape[-1])
            rows[:] = np.nan
            for cells, stack, masks in iter_window_stacks(voxels, image.mask, window, step):
                pixels, masks = resample_windows(stack, masks, scales, self.interpolation)
                batch = pack_windows(pixels, masks, image.value_range)
                rows[cells] = self._describe_batch(batch, 1)

    @override
    def _describe_batch(self, batch: RegionBatch, n_jobs: int | None) -> Floats:
        families, morphology = self._get_families(), None
        if self.intensity_range is not None or self.outlier_sigma is not None:
            morphology, intensity_range = batch.masks, check_intensity_range(self.intensity_range)
            batch = resegment_regions(batch, intensity_range, self.outlier_sigma)
        binning, aggregation = self._get_binning(), self._get_aggregation()
        return describe_families(families, batch, binning, aggregation, n_jobs, morphology)

    def _get_families(self) -> tuple[Any, ...]:
        names = check_sequence("families", self.families)
        check_distinct("families", [check_choice("families", name, TAGS) for name in names])
        return names

    def _get_aggregation(self) -> Aggregation:
        if self.aggregation is not None:
            return AGGREGATIONS[check_choice("aggregation", self.aggregation, AGGREGATIONS)]
        steps = set(check_spacing(self.spacing))
        return AGGREGATIONS["3d-merged" if len(steps) == 1 and None not in steps else "2.5d-merged"]

    @override
    def _get_binning(self) -> Binning:
        binning = super()._get_binning()
        if self.intensity_range is None:
            return binning
        low, high = bounds = check_intensity_range(self.intensity_range)
        if binning.method != "fixed-range":
            return binning._replace(value_range=bounds) if math.isfinite(low) else binning
        if self.value_range is None and math.isinf(high - low):
            raise ValueError(
                'binning="fixed-range" needs value_range=(low, high) when an end of '
                f"intensity_range is open, got intensity_range={self.intensity_range!r}"
            )
        return binning._replace(
            value_range=check_value_range(bounds if self.value_range is None else self.value_range)
        )
