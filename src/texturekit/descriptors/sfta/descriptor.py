"""The SFTA descriptor."""

import math
from collections.abc import Sequence
from typing import Any, Literal, override

import numpy as np

from texturekit._image.grey import GreyImage
from texturekit._image.loader import ImageLike, Item
from texturekit._image.masks import restore_frame
from texturekit._kernels.histograms import compute_histograms
from texturekit._kernels.packing import ChunkId, PackedImages, pack_images, sum_chunks
from texturekit._runtime.jit import leaf, leaf_kernel
from texturekit._runtime.typing import Floats, Integers
from texturekit._runtime.validation import check_choice, check_integer
from texturekit.descriptors.base import Descriptor
from texturekit.descriptors.sfta import borders
from texturekit.descriptors.sfta.borders import BOXES, GREY_SUM, GROUP_SIZE
from texturekit.descriptors.sfta.thresholds import find_intervals

_LEVELS = 256
_MEASURES = ("dimension", "mean", "area")


class SFTA(Descriptor):
    """Segmentation-based fractal texture analysis (Costa, Humpire-Mamani and Traina 2012).

    Recursive Otsu thresholds cut the image, in 256 grey levels, into binary layers: one above each
    threshold, then one band from each threshold to the next. A layer gives the box-counting
    dimension of its border, a mean grey level and an area in pixels. A measure over no pixels
    is 0.

    Parameters
    ----------
    n_thresholds
        From 1 to 255. There are six features for each.
    variant
        "code" follows the authors' MATLAB code: mean and area are those of the border, and a band
        excludes its upper threshold. "paper" follows their text: mean and area are those of the
        whole layer, and a band includes its upper threshold.
    channels, channel_axis, color_space, value_range, n_jobs
        See `Descriptor`.

    Notes
    -----
    - Border: a pixel is on a layer's border if one of its eight neighbours is outside the layer.
      The frame and the outside of a mask make no border.
    - Ties: where several cuts are equally good by Otsu's measure, the threshold is their mean. A
      pixel that equals a threshold is not above it.
    - Flat image: no layer has a border, so with `variant="code"` all features are 0.

    Examples
    --------
    >>> halves = np.repeat(np.array([[50, 200]], np.uint8), 8, axis=1).repeat(16, axis=0)
    >>> SFTA(n_thresholds=1)(halves)[:3]
    array([  1., 200.,  16.])
    >>> SFTA(n_thresholds=1, variant="paper")(halves)[:3]
    array([  1., 200., 128.])
    """

    n_thresholds: int = 4
    variant: Literal["code", "paper"] = "code"

    needs_range = True

    @override
    def check_parameters(self) -> None:
        check_integer("n_thresholds", self.n_thresholds, 1, _LEVELS - 1)
        check_choice("variant", self.variant, ("code", "paper"))

    @override
    def feature_names(self) -> Sequence[str]:
        return [f"{layer}_{measure}" for layer in self.layer_names() for measure in _MEASURES]

    @override
    def length(self) -> int:
        return 2 * int(self.n_thresholds) * len(_MEASURES)

    @override
    def describe_many(self, images: Sequence[GreyImage]) -> Floats:
        packed, n_jobs = pack_images(images, _LEVELS), images[0].n_jobs
        histograms, _, intervals = self._find_intervals(packed, n_jobs)
        shape, coarse_shape = borders.plan_buffers(packed.shapes, intervals.shape[1])
        coarse = np.zeros(coarse_shape, np.uint8)

        def accumulate_chunk(chunk: ChunkId) -> Integers:
            accumulators = np.zeros(shape, np.int64)
            borders.accumulate_strips(*packed, intervals, chunk, accumulators, coarse)
            return accumulators

        accumulators = sum_chunks(accumulate_chunk, packed, n_jobs)
        borders.count_large_boxes(packed.shapes, coarse, accumulators)
        rows = np.empty((len(images), intervals.shape[1] * len(_MEASURES)))
        use_whole_layer = self.variant == "paper"
        _compute_features(packed.shapes, accumulators, histograms, intervals, use_whole_layer, rows)
        return rows

    def thresholds(self, image: Item, mask: ImageLike | None = None) -> Floats:
        """Compute the recursive Otsu thresholds.

        Parameters
        ----------
        image, mask
            As in a single call.

        Returns
        -------
        numpy.ndarray
            The thresholds on the scale of 0 to 255. One that the bisection did not reach is 0.
        """
        _, grey = self.prepare(image, mask)
        _, thresholds, _ = self._find_intervals(pack_images([grey], _LEVELS), grey.n_jobs)
        return thresholds[0]

    def layers(self, image: Item, mask: ImageLike | None = None) -> np.ma.MaskedArray[Any, Any]:
        """Compute the binary layers.

        Parameters
        ----------
        image, mask
            As in a single call.

        Returns
        -------
        numpy.ma.MaskedArray
            Booleans of shape `(2 * n_thresholds, H, W)`, masked where `mask` is zero.

        Examples
        --------
        >>> SFTA(n_thresholds=1).layers(np.array([[50, 200, 255]], np.uint8)).tolist()
        [[[False, True, True]], [[False, True, False]]]
        """
        loaded, grey = self.prepare(image, mask)
        packed = pack_images([grey], _LEVELS)
        *_, intervals = self._find_intervals(packed, grey.n_jobs)
        pixels = packed.pixels.reshape(grey.pixels.shape)
        planes = [(low <= pixels) & (pixels <= high) for low, high in intervals[0].tolist()]
        return restore_frame(np.stack(planes), grey, loaded)

    def layer_names(self) -> list[str]:
        """Return one name for each plane of `layers`."""
        self.validate()
        numbers = range(1, int(self.n_thresholds) + 1)
        return [f"{kind}{number}" for kind in ("above", "band") for number in numbers]

    def _find_intervals(
        self, packed: PackedImages, n_jobs: int | None
    ) -> tuple[Integers, Floats, Integers]:
        """Return the histograms, the thresholds, and the lowest and highest level of each layer."""
        histograms = compute_histograms(packed, _LEVELS, n_jobs)
        thresholds = np.empty((len(histograms), self.n_thresholds))
        intervals = np.empty((len(histograms), 2 * thresholds.shape[1], 2), np.int64)
        find_intervals(histograms, self.variant == "paper", thresholds, intervals)
        return histograms, thresholds, intervals


@leaf_kernel
def _compute_features(
    shapes: Integers,
    accumulators: Integers,
    histograms: Integers,
    intervals: Integers,
    use_whole_layer: bool,
    rows: Floats,
) -> None:
    """Fill in the dimension, and the mean and area of the border or of the whole layer."""
    for index in range(len(shapes)):
        scale_count = borders.count_doublings(shapes[index, 0], shapes[index, 1]) + 1
        for layer in range(intervals.shape[1]):
            sums = accumulators[index, layer // GROUP_SIZE, :, layer % GROUP_SIZE]
            grey_sum, area = sums[GREY_SUM], sums[BOXES]
            box_counts = sums[BOXES : BOXES + scale_count]
            column = layer * len(_MEASURES)
            rows[index, column] = _fit_dimension(box_counts) if area else 0.0
            if use_whole_layer:
                grey_sum = area = 0
                for grey in range(intervals[index, layer, 0], intervals[index, layer, 1] + 1):
                    grey_sum += histograms[index, grey] * grey
                    area += histograms[index, grey]
            rows[index, column + 1] = grey_sum / max(area, 1)
            rows[index, column + 2] = area


@leaf
def _fit_dimension(boxes: Integers) -> float:
    """Return the least-squares slope of log(boxes) against log(1 / size), for sizes 1, 2, 4..."""
    covariance = variance = 0.0
    for scale in range(len(boxes)):
        centered = (len(boxes) - 1) / 2 - scale
        covariance += centered * math.log2(boxes[scale])
        variance += centered * centered
    return covariance / variance
