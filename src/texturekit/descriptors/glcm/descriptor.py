"""The GLCM descriptor."""

import dataclasses
from collections.abc import Sequence
from typing import Any, override

import numpy as np

from texturekit._image.grey import GreyImage
from texturekit._image.loader import ImageLike, Item
from texturekit._kernels.packing import PackedImages, concatenate_levels, concatenate_masks
from texturekit._runtime.typing import Array, Floats, Integers
from texturekit._runtime.validation import check_choice, check_distinct, check_flag, check_sequence
from texturekit.descriptors.base import Descriptor
from texturekit.descriptors.glcm import regions, windows
from texturekit.descriptors.glcm.cells import as_matrix
from texturekit.descriptors.glcm.formulas import FEATURES, HARALICK, get_columns
from texturekit.descriptors.glcm.offsets import UNIT_OFFSETS, Offset, check_offsets
from texturekit.descriptors.glcm.regions import PairPlan
from texturekit.descriptors.radiomics.aggregation import AGGREGATIONS, DIRECTIONS
from texturekit.descriptors.radiomics.base import MatrixDescriptor
from texturekit.descriptors.radiomics.batch import RegionBatch, close_gaps, pack_regions
from texturekit.descriptors.radiomics.binning import assign_levels

_PARAMETERS_AFTER_FORMAT_1 = "aggregation", "bin_width", "binning"
_DEFAULT_PLAN = PairPlan(
    DIRECTIONS, len(UNIT_OFFSETS), AGGREGATIONS["3d-averaged"], get_columns(HARALICK), False, np.nan
)


class _OffsetDescriptor(Descriptor):
    """Declares `offsets` before `MatrixDescriptor` declares `levels`, for positional arguments."""

    offsets: Sequence[Offset] | Offset = UNIT_OFFSETS


class GLCM(MatrixDescriptor, _OffsetDescriptor):
    """Haralick's features of the grey-level co-occurrence matrix, by IBSI's formulas.

    The matrix is symmetric, its levels are numbered from 1, and logarithms are to base 2.

    Parameters
    ----------
    offsets
        One or more `(dy, dx)` or `(dz, dy, dx)` in pixels, rows running downwards. The default four
        become `GLCM.VOLUME_OFFSETS` in a volume, with `average` and a "3d" aggregation.
    levels
        The number of bins, from 2 to 4096.
    features
        Names from `GLCM.FEATURES`, which are IBSI's 25. The default is Haralick's 13.
    average
        Whether to combine the offsets as `aggregation` says. Otherwise each offset has its own
        features, named like `contrast_dy1_dx-1`.
    binning
        "fixed-range" for `levels` equal bins over the value range, "min-max" for as many over each
        region's extremes, "fixed-width" for bins of `bin_width`, or "equal-probability".
    bin_width
        The width of a "fixed-width" bin, in the units of the pixels.
    aggregation
        "2d" for a matrix per slice, "2.5d" for one of all slices, or "3d" for pairs between slices
        too; then "-averaged" for a matrix per offset, or "-merged" for one of all offsets.
    channels, channel_axis, color_space, value_range, n_jobs
        See `Descriptor`.

    Notes
    -----
    - Border: a pair counts when both its pixels are inside the image and its mask. If an offset has
      no pair in an image, all averaged features are NaN. In a volume, empty matrices are skipped.
    - Ties: a value on the edge between two grey levels belongs to the upper one.
    - Flat image: the correlation is 1, and both information correlations are 0.

    Examples
    --------
    >>> stripes = np.tile(np.array([0, 255], np.uint8), (4, 2))
    >>> glcm = GLCM(offsets=[(0, 1), (1, 0)], levels=4, features="contrast", average=False)
    >>> glcm(stripes)
    array([9., 0.])
    >>> glcm.get_feature_names_out().tolist()
    ['contrast_dy0_dx1', 'contrast_dy1_dx0']
    """

    levels: int = 32
    features: Sequence[str] | str = HARALICK
    average: bool = True
    _: dataclasses.KW_ONLY
    binning: str = "fixed-range"
    aggregation: str = "3d-averaged"

    FEATURES = FEATURES
    VOLUME_OFFSETS = tuple(map(tuple, DIRECTIONS.tolist()))

    @override
    def _get_digest_parameters(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in super()._get_digest_parameters().items()
            if name not in _PARAMETERS_AFTER_FORMAT_1 or value != getattr(GLCM, name)
        }

    @override
    def check_parameters(self) -> None:
        self._get_binning()
        self._get_plan()

    @override
    def min_shape(self) -> tuple[int, ...]:
        shape = check_offsets(self.offsets).min_shape
        # A merged matrix needs a pair at one offset only.
        return (1,) * len(shape) if self._get_aggregation().is_merged else shape

    @override
    def feature_names(self) -> Sequence[str]:
        names = check_sequence("features", self.features)
        suffixes = [""] if self.average else check_offsets(self.offsets).list_suffixes()
        return [name + suffix for suffix in suffixes for name in names]

    @override
    def length(self) -> int:
        offset_count = 1 if self.average else len(check_offsets(self.offsets).original)
        return offset_count * len(check_sequence("features", self.features))

    @override
    def describe_many(self, images: Sequence[GreyImage]) -> Floats:
        plan = self._get_plan()
        if images[0].pixels.ndim == 3 and np.abs(plan.offsets).max() == 1:
            images = [close_gaps(image) for image in images]
        return regions.describe_regions(self._pack_images(images), plan, images[0].n_jobs)

    @override
    def describe_windows(
        self, image: GreyImage, window: tuple[int, ...], step: tuple[int, ...], out: Array
    ) -> None:
        if self.binning == "fixed-range":
            windows.describe_windows(image, int(self.levels), window, step, self._get_plan(), out)
        else:  # Each window has its own bins.
            super().describe_windows(image, window, step, out)

    def matrix(self, image: Item, mask: ImageLike | None = None) -> Integers:
        """Count the co-occurrences of grey levels.

        Parameters
        ----------
        image, mask
            As in a single call.

        Returns
        -------
        numpy.ndarray
            The symmetric counts, of shape `(offsets, levels, levels)`. Each pair is counted in both
            orders, so a matrix adds up to twice the number of pairs. It covers all slices, and
            offsets are never merged.

        Examples
        --------
        >>> GLCM(offsets=(0, 1), levels=2).matrix(np.array([[0, 0, 255]], np.uint8))
        array([[[2, 1],
                [1, 0]]])
        """
        _, grey = self.prepare(image, mask)
        packed, plan = self._pack_images([grey]), self._get_plan()
        offsets, levels = plan.get_offsets(grey.pixels.ndim == 3), packed.shapes.item(0, 4)
        matrices = np.empty((len(offsets), levels, levels), np.int64)
        for index, offset in enumerate(offsets):
            table = regions.count_table(packed, offset[None], grey.n_jobs)
            matrices[index] = as_matrix(table, levels)
        return matrices

    @override
    def _describe_batch(self, batch: RegionBatch, n_jobs: int | None) -> Floats:
        return regions.describe_regions(self._pack_batch(batch), self._get_plan(), n_jobs)

    def _pack_images(self, images: Sequence[GreyImage]) -> PackedImages:
        if self.binning != "fixed-range":
            return self._pack_batch(pack_regions(images))
        # Fixed bins need no float64 copy of the pixels.
        levels = int(self.levels)
        shapes = [(1, *each.pixels.shape, each.pixels.ndim == 3, levels)[-5:] for each in images]
        pixels, masks = concatenate_levels(images, levels), concatenate_masks(images)
        return PackedImages(pixels, masks, np.array(shapes, np.int64))

    def _pack_batch(self, batch: RegionBatch) -> PackedImages:
        return regions.pack_levels(batch, *assign_levels(batch, self._get_binning()))

    def _get_plan(self) -> PairPlan:
        """Validate the parameters other than the binning."""
        is_default = self.offsets is UNIT_OFFSETS and self.features is HARALICK
        if is_default and self.average is True and self.aggregation == GLCM.aggregation:
            return _DEFAULT_PLAN  # Validation takes as long as describing a small image.
        offsets, aggregation = check_offsets(self.offsets), self._get_aggregation()
        columns, is_per_offset = (
            _check_features(self.features),
            not check_flag("average", self.average),
        )
        if is_per_offset and aggregation.is_merged:
            raise ValueError(
                f"aggregation={self.aggregation!r} merges the offsets, so average=False cannot "
                'keep them apart: use an "-averaged" aggregation'
            )
        if aggregation.scope != "3d" and len(offsets.min_shape) == 3:
            raise ValueError(
                f"aggregation={self.aggregation!r} pairs voxels within slices, so each dz of "
                f"offsets must be 0; got {self.offsets!r}"
            )
        is_extended = (
            offsets.original == UNIT_OFFSETS and aggregation.scope == "3d" and self.average
        )
        forward = DIRECTIONS if is_extended else offsets.forward
        return PairPlan(forward, len(offsets.forward), aggregation, columns, is_per_offset, np.nan)


def _check_features(features: Any) -> Integers:
    """Validate the `features` parameter, and return its indices into `COLUMNS`."""
    if features is HARALICK:
        return _DEFAULT_PLAN.columns
    names = [
        check_choice("features", name, FEATURES) for name in check_sequence("features", features)
    ]
    check_distinct("features", names)
    return get_columns(names)
