"""STSIM-1 and STSIM-2, from each image's pyramid statistics."""

import math
from collections.abc import Sequence

import numpy as np

from texturekit._extraction.components import Component
from texturekit._extraction.context import ExtractionContext
from texturekit._extraction.features import RowExtractor, extract_features
from texturekit._image.loader import Images, LoadedImage
from texturekit._image.value_range import RangePolicy
from texturekit._runtime.jit import as_readonly, sum_kernel
from texturekit._runtime.threads import run_in_threads, split_range
from texturekit._runtime.typing import FilePath, Floats, ValueRange
from texturekit._runtime.validation import check_integer
from texturekit.descriptors.stsim.descriptor import MIN_SIZE, STSIM
from texturekit.descriptors.stsim.pyramid import BANDS
from texturekit.descriptors.stsim.statistics import (
    FEATURE_COUNT,
    STATISTIC_COUNT,
    compute_pyramid_statistics,
)
from texturekit.quality.inputs import TOO_FEW_PIXELS, MetricInput, UndefinedScoreError
from texturekit.quality.pairing import list_images
from texturekit.quality.value_range import as_run_range

_BAND_COUNT = len(BANDS)
# A row of statistics holds means, variances and autocorrelations (horizontal, then vertical), the
# correlations of band pairs, and from N_FEATURES the imaginary parts of the autocorrelations.
_VARIANCES, _AUTOCORRELATIONS, _PAIRS = _BAND_COUNT, 2 * _BAND_COUNT, 4 * _BAND_COUNT
# Keeps the ratios finite where both bands are empty, in squared 8-bit grey levels.
_STABILIZER = 1e-3


def stsim_matrix(
    images: Images | FilePath,
    references: Images | FilePath | None = None,
    *,
    variant: int = 2,
    value_range: ValueRange | None = None,
    n_jobs: int | None = None,
) -> Floats:
    """The STSIM of every image with every reference, from one pyramid per image.

    Parameters
    ----------
    images, references
        Directories or batches. Sizes may differ, and each image is described under its own mask.
        Without `references`, `images` is both.
    variant
        As in `stsim`.
    value_range
        Black and white. As in `score`, uint8 images keep 0 to 255 under a range for deeper data.
    n_jobs
        The number of threads, as in scikit-learn.

    Examples
    --------
    >>> from skimage.data import brick, grass
    >>> stsim_matrix([grass()[:128], brick()[:128]], [grass()[-128:]]).argmax().item()
    0
    """
    check_integer("variant", variant, 1, 2)
    batches = [list_images(each) for each in (images, references) if each is not None]
    STSIM(n_jobs=n_jobs).validate()
    extractor = RowExtractor("STSIM", _compute_statistics_rows, STATISTIC_COUNT)
    context = ExtractionContext(n_jobs, RangePolicy.from_argument(as_run_range(value_range)))
    tables = [extract_features([extractor], batch, context).features[0] for batch in batches]
    context.diagnostics.emit_warnings()
    return _compare_statistics(tables[0], tables[-1], variant, n_jobs)


def compute_stsim(image: MetricInput, reference: MetricInput, variant: int) -> float:
    image.check_size("stsim", MIN_SIZE)
    first, second = _get_statistics(image)[None], _get_statistics(reference)[None]
    if np.isnan(first).any():
        raise UndefinedScoreError(TOO_FEW_PIXELS)
    return _compare_statistics(first, second, variant, 1).item()


def _get_statistics(image: MetricInput) -> Floats:
    if image.stsim_statistics is None:
        image.stsim_statistics = compute_pyramid_statistics(image.grey)
    return image.stsim_statistics


def _compute_statistics_rows(images: Sequence[LoadedImage], context: ExtractionContext) -> Floats:
    """Return the features of `STSIM`, followed by the imaginary parts that it omits."""
    rows = np.full((len(images), STATISTIC_COUNT), np.nan)
    planes = Component(STSIM(), None, context.range_policy).prepare_planes(images, context)
    for row, image, plane in zip(rows, images, planes, strict=True):
        if plane is not None and min(plane.pixels.shape) >= MIN_SIZE:
            row[:] = compute_pyramid_statistics(plane)
        if np.isnan(row).all():
            context.diagnostics.empty.append(image.name)
    return rows


def _compare_statistics(rows: Floats, columns: Floats, variant: int, n_jobs: int | None) -> Floats:
    # With one statistic per row, the kernel's inner loops run over references and vectorise.
    rows, references = as_readonly(rows), as_readonly(columns.T)
    scores = np.zeros((len(rows), len(columns)))
    pair_count = FEATURE_COUNT - _PAIRS if variant == 2 else 0

    def fill_rows(row_slice: slice) -> None:
        for index in range(row_slice.start, row_slice.stop):
            _accumulate_terms(rows[index], references, pair_count, scores[index])

    for _ in run_in_threads(fill_rows, split_range(len(rows), 64), n_jobs):
        pass
    return np.divide(scores, _BAND_COUNT + pair_count, out=scores)


@sum_kernel
def _accumulate_terms(row: Floats, references: Floats, pair_count: int, totals: Floats) -> None:
    for band in range(_BAND_COUNT):
        means, variances = references[band], references[_VARIANCES + band]
        mean, variance = row[band], row[_VARIANCES + band]
        terms = np.empty(len(totals))
        for j in range(len(totals)):
            luminance = 2 * mean * means[j] + _STABILIZER
            luminance /= mean**2 + means[j] ** 2 + _STABILIZER
            contrast = 2 * math.sqrt(variance * variances[j]) + _STABILIZER
            terms[j] = luminance * contrast / (variance + variances[j] + _STABILIZER)
        for lag in (band, band + _BAND_COUNT):
            reals, imaginaries = (
                references[_AUTOCORRELATIONS + lag],
                references[FEATURE_COUNT + lag],
            )
            real, imaginary = row[_AUTOCORRELATIONS + lag], row[FEATURE_COUNT + lag]
            for j in range(len(totals)):
                distance = math.sqrt((real - reals[j]) ** 2 + (imaginary - imaginaries[j]) ** 2)
                terms[j] *= max(1 - distance / 2, 0.0)
        for j in range(len(totals)):
            totals[j] += math.sqrt(math.sqrt(terms[j]))
    for pair in range(_PAIRS, _PAIRS + pair_count):
        correlation, correlations = row[pair], references[pair]
        for j in range(len(totals)):
            totals[j] += 1 - abs(correlation - correlations[j]) / 2
