"""The `FisherVector` descriptor."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, Self, override

import numpy as np
from sklearn.exceptions import NotFittedError

from texturekit._extraction.batch import process_items
from texturekit._extraction.components import build_components
from texturekit._extraction.context import ExtractionContext
from texturekit._extraction.protocol import find_channel_axis
from texturekit._extraction.window_pooler import WindowPooler, Windows
from texturekit._image.batches import DaskBatch, as_batch
from texturekit._image.grey import GreyImage
from texturekit._image.layout import as_channels_last_batch
from texturekit._image.loader import Images, Item, load_input
from texturekit._image.value_range import RangePolicy
from texturekit._kernels.window_counts import split_into_segments
from texturekit._runtime.threads import run_in_threads, split_range
from texturekit._runtime.typing import Array, Integers, Mask
from texturekit._runtime.validation import (
    check_distinct,
    check_flag,
    check_integer,
    check_number,
    check_sequence,
)
from texturekit.descriptors.base import Descriptor
from texturekit.descriptors.fisher.encoding import Vocabulary
from texturekit.descriptors.fisher.gradients import HISTOGRAM_LENGTH, DenseGrid, Scale, build_scale

_CELL_SIZES = 1, 2, 3, 4, 6, 8, 12, 16, 24  # Their grids all repeat every 48 pixels.
_MAX_COMPONENTS = 512
_MAX_FIT_IMAGES = 512
_FIT_SAMPLE_COUNT = 2**15
_TILES_PER_TASK = 8


class FisherVector(Descriptor):
    """The improved Fisher vector (Perronnin et al. 2010) of dense RootSIFT histograms.

    `fit` learns a PCA and a Gaussian mixture from the training images, without their labels. An
    image is then described by how its gradient histograms deviate from each component's mean and
    standard deviation. The vector has signed square roots, and a Euclidean norm of 1.

    Parameters
    ----------
    n_components
        The number of Gaussians, up to 512. The length is `2 * n_components * n_dimensions`.
    random_state
        An integer that seeds the sampling and the mixture, or None for another result at each fit.
    n_dimensions
        The number of principal components of a histogram: a multiple of 16, up to 128.
    cell_sizes
        The scales, from 1, 2, 3, 4, 6, 8, 12, 16 and 24 pixels. A histogram has 4 x 4 cells, and
        an image must be as large as the smallest histogram.
    align
        Flip and rotate each histogram by quarter turns to a standard direction. Set it to False if
        direction distinguishes your classes.
    contrast_weight
        The weight of a histogram's log contrast among its bins, from 0 to 1. With 0, a gain of the
        grey levels changes only faint histograms.
    channels, channel_axis, color_space, value_range, n_jobs
        See `Descriptor`. All channels share one mixture.

    Notes
    -----
    - Border: the image is mirrored. Masked pixels are filled from the nearest valid pixels, and a
      histogram is weighted by the valid fraction of the pixels at its centre.
    - Ties: `align` takes the first of equally good directions. A histogram whose mean gradient is
      below 2 of 255 grey levels per pixel shrinks in proportion, so noise is not scaled up.
    - Flat image: the vector of empty histograms, which is the same at every grey level.

    Examples
    --------
    >>> from skimage.data import brick, grass
    >>> fisher = FisherVector(n_components=8).fit([brick()[:99, :99], grass()[:99, :99]])
    >>> features = fisher(brick())
    >>> features.shape, round(float(features @ features), 5)
    ((1536,), 1.0)
    """

    n_components: int = 64
    random_state: int | None = 0
    _: dataclasses.KW_ONLY
    n_dimensions: int = 96
    cell_sizes: Sequence[int] | int = (2, 3, 4, 6, 8)
    align: bool = True
    contrast_weight: float = 0.15

    needs_range = True
    pads_small_objects = True
    has_common_scale = True

    @override
    def fit(self, X: Images, y: object = None) -> Self:
        """Learn the PCA and the mixture from about 33,000 histograms of at most 512 images.

        The other images are read only if these need a value range.
        """
        self.validate()
        rng, channel_axis = np.random.default_rng(self.random_state), find_channel_axis(self)
        subset = _select_images(batch := as_batch(X), rng)
        if super().fit(subset).value_range_ is not None and subset is not batch:
            super().fit(batch)
        items, seed = as_channels_last_batch(subset, channel_axis), int(rng.integers(2**32))
        sample = functools.partial(self._sample_item, _FIT_SAMPLE_COUNT / max(len(items), 1), seed)
        context = ExtractionContext(self.n_jobs)
        tables = [table for _, each in process_items(sample, items, context) for table in each]
        if (count := sum(map(len, tables))) < 2 * self.n_components:
            raise ValueError(
                f"the images have {count} gradient histograms, but n_components="
                f"{self.n_components} needs {2 * self.n_components}: fit on more valid pixels"
            )
        self.vocabulary_ = Vocabulary.from_samples(
            np.concatenate(tables), self.n_components, self.n_dimensions, seed
        )
        self._fitted_settings = self._get_settings()
        return self

    @override
    def check_parameters(self) -> None:
        check_integer("n_components", self.n_components, 1, _MAX_COMPONENTS)
        if self.random_state is not None:
            check_integer("random_state", self.random_state, 0)
        if check_integer("n_dimensions", self.n_dimensions, 16, HISTOGRAM_LENGTH) % 16:
            raise ValueError(f"n_dimensions must be a multiple of 16, got {self.n_dimensions}")
        check_flag("align", self.align)
        check_number("contrast_weight", self.contrast_weight, 0, 1)
        check_distinct("cell_sizes", sizes := self._parse_cell_sizes())
        if not set(sizes) <= set(_CELL_SIZES):
            raise ValueError(f"cell_sizes must be among {_CELL_SIZES}, got {self.cell_sizes!r}")

    @override
    def min_shape(self) -> tuple[int, int]:
        size = 4 * min(self._parse_cell_sizes())
        return size, size

    @override
    def length(self) -> int:
        return 2 * int(self.n_components) * int(self.n_dimensions)

    @override
    def feature_names(self) -> list[str]:
        return [
            f"g{component}_{statistic}_pc{dimension}"
            for component in range(self.n_components)
            for statistic in ("mean", "std")
            for dimension in range(self.n_dimensions)
        ]

    @override
    def describe(self, image: GreyImage) -> Array:
        vocabulary, grid = self._get_vocabulary(), DenseGrid(image, self._build_scales())

        def sum_tiles(tiles: slice) -> Array:
            sums = vocabulary.create_sums(1, 1)
            for histograms in grid.iter_histograms(tiles):
                vocabulary.add_gradients(histograms, np.zeros_like(histograms.rows), sums)
            return sums.astype(np.float64)

        tasks = split_range(len(grid.tiles), _TILES_PER_TASK)
        sums = np.asarray(sum(run_in_threads(sum_tiles, tasks, image.n_jobs)), np.float32)
        out, window = np.empty((1, 1, self.length()), np.float32), np.array([[0], [1]])
        vocabulary.write_windows(sums, window, window, out)
        return out[0, 0]

    @override
    def create_window_pooler(self) -> WindowPooler:
        return _FisherPooler(self._get_vocabulary(), self._build_scales())

    @override
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return getattr(self, "_fitted_settings", None) == self._get_settings()

    def _get_vocabulary(self) -> Vocabulary:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                "FisherVector is not fitted with these parameters: call fit(training_images) first"
            )
        return self.vocabulary_

    def _sample_item(
        self, sample_count: float, seed: int, item: Item, index: int, context: ExtractionContext
    ) -> list[Array]:
        """Return about `sample_count` random histograms of an image."""
        image, rng = load_input(item, index), np.random.default_rng([seed, index])
        components, scales, tables = build_components(self, RangePolicy()), self._build_scales(), []
        density = len(components) * sum(scale.step**-2 for scale in scales)
        for component in components:
            if (plane := component.prepare_planes([image], context)[0]) is not None:
                # Any valid pixel makes its block count, so a sparse mask has more than this.
                area = plane.pixels.size if plane.mask is None else np.count_nonzero(plane.mask)
                select = functools.partial(_select_randomly, rng, sample_count / (density * area))
                samples = DenseGrid(plane, scales).iter_histograms(select=select)
                tables += [each.values for each in samples]
        return tables

    def _get_settings(self) -> tuple[object, ...]:
        sizes = self._parse_cell_sizes()
        return self.n_components, self.n_dimensions, sizes, self.align, self.contrast_weight

    def _parse_cell_sizes(self) -> list[int]:
        sizes = check_sequence("cell_sizes", self.cell_sizes)
        return [check_integer("cell_sizes", size, 1) for size in sizes]

    def _build_scales(self) -> list[Scale]:
        is_aligned, weight = bool(self.align), float(self.contrast_weight)
        return [build_scale(size, is_aligned, weight) for size in self._parse_cell_sizes()]


def _select_images(batch: Sequence[Item], rng: np.random.Generator) -> Sequence[Item]:
    if len(batch) <= _MAX_FIT_IMAGES:
        return batch
    indices = sorted(rng.choice(len(batch), _MAX_FIT_IMAGES, replace=False).tolist())
    if isinstance(batch, DaskBatch):  # Indexing the batch would compute all images.
        return DaskBatch(batch.array[indices])
    return [batch[index] for index in indices]


def _select_randomly(
    rng: np.random.Generator, probability: float, rows: Integers, columns: Integers
) -> Mask:
    return rng.random(len(rows)) < probability


class _FisherPooler(WindowPooler):
    """Encodes the histograms whose centres lie in each window."""

    def __init__(self, vocabulary: Vocabulary, scales: list[Scale]) -> None:
        self._vocabulary, self._scales = vocabulary, scales
        self.halo = max(scale.margin + scale.step for scale in scales)
        self.alignment = math.lcm(*(scale.step for scale in scales))

    @override
    def pool_tile(self, image: GreyImage, windows: Windows, statistics: Any, out: Array) -> None:
        (y_edges, rows), (x_edges, columns) = map(
            split_into_segments, (windows.rows, windows.columns)
        )

        def select_covered(y: Integers, x: Integers) -> Mask:
            return (y >= y_edges[0]) & (y < y_edges[-1]) & (x >= x_edges[0]) & (x < x_edges[-1])

        sums = self._vocabulary.create_sums(len(y_edges) - 1, len(x_edges) - 1)
        for each in DenseGrid(image, self._scales).iter_histograms(select=select_covered):
            y = y_edges[1:].searchsorted(each.rows, "right")
            x = x_edges[1:].searchsorted(each.columns, "right")
            self._vocabulary.add_gradients(each, y * sums.shape[1] + x, sums)
        self._vocabulary.write_windows(sums, rows, columns, out)
