"""One descriptor for each of IBSI's families but the co-occurrence matrix, which is `GLCM`."""

from collections.abc import Sequence
from typing import ClassVar, override

from texturekit._runtime.typing import Floats
from texturekit.descriptors.ibsi.families import TAGS, describe_families, list_tags
from texturekit.descriptors.radiomics import intensities
from texturekit.descriptors.radiomics.base import BinnedDescriptor, MatrixDescriptor
from texturekit.descriptors.radiomics.batch import RegionBatch
from texturekit.descriptors.radiomics.binning import assign_levels


class FirstOrder(BinnedDescriptor):
    """IBSI's 18 intensity statistics and 23 intensity-histogram features.

    The `stat` features are in the units of the pixels, and the `ih` features in grey levels from 1.

    Parameters
    ----------
    binning, levels, bin_width
        The bins of the histogram. See `Radiomics`.
    channels, channel_axis, color_space, value_range, n_jobs
        See `Descriptor`.

    Notes
    -----
    - Border: every voxel of the mask counts.
    - Ties: percentiles interpolate linearly. Of equal gradients, the lowest level's is taken.
    - Flat image: skewness and kurtosis are 0. So is any coefficient whose denominator is 0.

    Examples
    --------
    >>> import numpy as np
    >>> FirstOrder()(np.array([[-100, 0, 400]], np.int16))[0].item()  # stat_mean
    100.0
    """

    keeps_units = True
    _has_only_adjacent_pairs = True

    @override
    def feature_names(self) -> Sequence[str]:
        return intensities.TAGS

    @override
    def _describe_batch(self, batch: RegionBatch, n_jobs: int | None) -> Floats:
        return intensities.describe_intensities(batch, *assign_levels(batch, self._get_binning()))


class _MatrixFamily(MatrixDescriptor):
    _family: ClassVar[str]
    _has_only_adjacent_pairs = True

    @override
    def feature_names(self) -> Sequence[str]:
        return list_tags(self._family, self._get_aggregation())

    @override
    def length(self) -> int:
        return len(TAGS[self._family])

    @override
    def _describe_batch(self, batch: RegionBatch, n_jobs: int | None) -> Floats:
        binning, aggregation = self._get_binning(), self._get_aggregation()
        return describe_families([self._family], batch, binning, aggregation, n_jobs)


class GLRLM(_MatrixFamily):
    """IBSI's 16 features of the grey-level run-length matrix.

    A run is a straight line of voxels with one level, in 4 directions in an image and 13 in 3-D.

    Parameters
    ----------
    binning, levels, bin_width, aggregation
        See `Radiomics`. The default aggregation is "3d-merged".
    channels, channel_axis, color_space, value_range, n_jobs
        See `Descriptor`.

    Notes
    -----
    - Border: a run ends at the edge of the image or its mask.
    - Ties: a value on the edge between two grey levels belongs to the upper one.
    - Flat image: every line is one run of level 1.
    """

    _family = "glrlm"


class GLSZM(_MatrixFamily):
    """IBSI's 16 features of the grey-level size-zone matrix.

    A zone is a set of voxels with one level, 8-connected in a slice and 26-connected in 3-D.

    Parameters
    ----------
    binning, levels, bin_width, aggregation
        See `Radiomics`. The default aggregation is "3d-merged".
    channels, channel_axis, color_space, value_range, n_jobs
        See `Descriptor`.

    Notes
    -----
    - Border: a zone ends at the edge of the image or its mask.
    - Ties: a value on the edge between two grey levels belongs to the upper one.
    - Flat image: each connected part of the mask is one zone of level 1.
    """

    _family = "glszm"


class GLDZM(_MatrixFamily):
    """IBSI's 16 features of the grey-level distance-zone matrix.

    It counts the zones of `GLSZM` by their city-block distance from the outside, in voxels.

    Parameters
    ----------
    binning, levels, bin_width, aggregation
        See `Radiomics`. The default aggregation is "3d-merged".
    channels, channel_axis, color_space, value_range, n_jobs
        See `Descriptor`.

    Notes
    -----
    - Border: a zone that touches the edge of the image or its mask has distance 1.
    - Ties: a value on the edge between two grey levels belongs to the upper one.
    - Flat image: each connected part of the mask is one zone of level 1 and distance 1.
    """

    _family = "gldzm"


class NGTDM(_MatrixFamily):
    """IBSI's 5 features of the neighbourhood grey-tone difference matrix.

    It sums each voxel's difference from the mean level of its 8 neighbours, or 26 in 3-D.

    Parameters
    ----------
    binning, levels, bin_width, aggregation
        See `Radiomics`. The default aggregation is "3d-merged".
    channels, channel_axis, color_space, value_range, n_jobs
        See `Descriptor`.

    Notes
    -----
    - Border: the neighbours inside the mask count, and a voxel without any is left out.
    - Ties: a value on the edge between two grey levels belongs to the upper one.
    - Flat image: coarseness has its maximum of 1e6, and the rest are 0. So it is for one voxel.
    """

    _family = "ngtdm"


class NGLDM(_MatrixFamily):
    """IBSI's 17 features of the neighbouring grey-level dependence matrix.

    A voxel's dependence count is 1 plus the number of its 8 or 26 neighbours with its level.

    Parameters
    ----------
    binning, levels, bin_width, aggregation
        See `Radiomics`. The default aggregation is "3d-merged".
    channels, channel_axis, color_space, value_range, n_jobs
        See `Descriptor`.

    Notes
    -----
    - Border: every voxel counts, with its neighbours inside the mask.
    - Ties: a value on the edge between two grey levels belongs to the upper one.
    - Flat image: every voxel has level 1, and depends on all its neighbours.
    """

    _family = "ngldm"
