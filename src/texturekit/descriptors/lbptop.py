"""Local binary patterns on three orthogonal planes."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import override

import numpy as np

from texturekit._image.grey import GreyImage
from texturekit._runtime.threads import run_in_threads
from texturekit._runtime.typing import Floats
from texturekit._runtime.validation import check_flag
from texturekit.descriptors.base import Descriptor
from texturekit.descriptors.patterns.lbp import LBP

# Each is perpendicular to the axis with its index in (z, y, x).
_PLANES = ("xy", "xz", "yz")
# Approximate limit on the pixels and the bins of the slices that one task describes.
_MAX_TASK_VALUES = 2**21


class LBPTOP(Descriptor):
    """Local binary patterns on three orthogonal planes (Zhao and Pietikäinen 2007).

    It describes a `Volume`: a scan, or a video with time as z. For each scale it has three `LBP`
    histograms, of the xy, xz and yz planes. In each, the axis that is named first is horizontal.

    Parameters
    ----------
    points, radius, mapping
        As for `LBP`. The radius is in voxels along every axis, whatever the spacing. The default
        mapping is the paper's: unlike `"riu2"`, it tells the directions of motion apart.
    normalize
        Whether each plane's features sum to 1. Otherwise they are counts.
    channels, channel_axis, color_space, value_range, n_jobs
        See `Descriptor`.

    Notes
    -----
    - Border: a margin of `ceil(radius)` is left out on all three axes, and so is a neighbourhood
      that leaves the mask. If that leaves a plane without any, all features are NaN.
    - Ties: as in `LBP`.
    - Flat image: every bit is set.

    Examples
    --------
    >>> import texturekit as tk
    >>> video = tk.Volume(np.zeros((10, 32, 32, 3), np.uint8))
    >>> LBPTOP()(video).shape
    (177,)
    """

    points: int | Sequence[int] = 8
    radius: float | Sequence[float] = 1
    mapping: str = "u2"
    normalize: bool = True

    is_histogram = True
    supports_volumes = True

    @override
    def check_parameters(self) -> None:
        check_flag("normalize", self.normalize)
        self._list_scales()

    @override
    def min_shape(self) -> tuple[int, int, int]:
        size = max(lbp.min_shape()[0] for lbp in self._list_scales())
        return size, size, size

    @override
    def length(self) -> int:
        return len(_PLANES) * sum(lbp.length() for lbp in self._list_scales())

    @override
    def feature_names(self) -> list[str]:
        pairs = itertools.product(self._list_scales(), _PLANES)
        return [f"{plane}_{name}" for lbp, plane in pairs for name in lbp.feature_names()]

    @override
    def describe_many(self, images: Sequence[GreyImage]) -> Floats:
        tables, is_empty = [], np.zeros(len(images), bool)
        for lbp, axis in itertools.product(self._list_scales(), range(len(_PLANES))):
            totals = (counts := _count_codes(lbp, images, axis)).sum(axis=1, keepdims=True)
            tables.append(counts / np.maximum(totals, 1) if self.normalize else counts)
            is_empty |= totals[:, 0] == 0
        return np.where(is_empty[:, None], np.nan, np.hstack(tables))

    def _list_scales(self) -> list[LBP]:
        """Return a descriptor that counts codes for each scale."""
        (lbp := LBP(self.points, self.radius, self.mapping)).check_parameters()
        return [LBP(*scale, normalize=False) for scale in lbp._get_scales()]


def _count_codes(lbp: LBP, volumes: Sequence[GreyImage], axis: int) -> Floats:
    """Return each volume's histogram over its slices along `axis`."""
    margin, counts = lbp.min_shape()[0] // 2, np.zeros((len(volumes), lbp.length()))
    slices = [(i, each) for i, v in enumerate(volumes) for each in _iter_slices(v, axis, margin)]
    size = counts.shape[1] + max((each.pixels.size for _, each in slices), default=0)
    tasks = list(itertools.batched(slices, math.ceil(_MAX_TASK_VALUES / size), strict=False))
    results = run_in_threads(
        lambda task: lbp.describe_many([each for _, each in task]), tasks, volumes[0].n_jobs
    )
    for task, rows in zip(tasks, results, strict=True):
        indices, starts = np.unique([index for index, _ in task], return_index=True)
        counts[indices] += np.add.reduceat(np.nan_to_num(rows), starts)
    return counts


def _iter_slices(volume: GreyImage, axis: int, margin: int) -> Iterator[GreyImage]:
    pixels = np.moveaxis(volume.pixels, axis, 0)
    masks = None if volume.mask is None else np.moveaxis(volume.mask, axis, 0)
    for index in range(margin, len(pixels) - margin):
        if (mask := None if masks is None else masks[index]) is None or mask.any():
            yield GreyImage(pixels[index], mask)
