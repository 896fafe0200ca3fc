"""Screening of textures for blank, noisy and partially filled images."""

from typing import Literal

import numpy as np
import pandas as pd
from sklearn.cluster import DBSCAN

from texturekit._extraction.batch import process_items
from texturekit._extraction.context import ExtractionContext
from texturekit._image.batches import as_batch
from texturekit._image.channels import select_colors
from texturekit._image.grey import GreyImage
from texturekit._image.loader import Images, Item, LoadedImage, load_image
from texturekit._image.value_range import RangePolicy
from texturekit._runtime.clusters import use_cluster
from texturekit._runtime.typing import Array, ValueRange
from texturekit._runtime.validation import check_choice, check_number
from texturekit.descriptors.patterns.clbp import CLBP
from texturekit.synthesis.validation import check_all_pixels_valid

_MEASURES = ["contrast", "structure", "unevenness"]
_PAPER_MEASURES = ["u0", "u0_quadrant", "u0_limit"]
_MIN_SIZE = 32
_LAGS = ((0, 1), (1, 0), (1, 1), (1, -1), (0, 2), (2, 0))
_DBSCAN_MIN_SAMPLES, _DBSCAN_EPS = 5, 0.7  # eps is in standard deviations.
# Lower bounds, so that a set without failures does not amplify imperceptible differences.
_MIN_DEVIATIONS = (0.15, 0.4, 0.04)


def completeness(
    images: Images,
    method: Literal["calibrated", "paper", "clustering"] = "calibrated",
    *,
    min_contrast: float = 0.046,
    min_structure: float = 0.02,
    max_unevenness: float = 0.18,
    value_range: ValueRange | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Classify whether a texture fills each image.

    Parameters
    ----------
    images
        Arrays or files, grey or colour, of at least 32 x 32 pixels.
    method
        "calibrated" applies the three limits below. "clustering" keeps the largest cluster that
        DBSCAN finds in the same three measures, so most of the images must be good. "paper" is
        BigTex's rule on LBP_M(8, 1): with T the mean of the two largest bins, an image fails if
        its fraction of U = 0 patterns is above T, or above 0.6 T with a quadrant's above T.
    min_contrast
        Below it an image is "blank". Contrast is the standard deviation across the image, from
        black 0 to white 1, after a 2 x 2 mean that removes single-pixel grids.
    min_structure
        Below it an image is "noise". Structure is the strongest correlation of pixels up to two
        apart, less the two standard errors that chance gives, in the weakest quadrant.
    max_unevenness
        Above it an image is "partial". Smooth regions have the U = 0 pattern of LBP_M(8, 2) with
        no bit set. Unevenness is the range of its frequency over a 2 x 2 or a 3 x 3 grid.
    value_range
        Black and white, needed unless images are uint8 or floats in [0, 1]. Values beyond it are
        clipped, with one warning.

    Returns
    -------
    One row per image: ``complete``, ``fault`` (empty if there is none) and the measures.

    Examples
    --------
    >>> from skimage.data import grass
    >>> half = np.where(np.arange(512) < 200, grass() // 8 + 112, grass())
    >>> noise = np.random.default_rng(0).random((64, 64))
    >>> completeness([grass(), half, noise, np.zeros((64, 64))])["fault"].tolist()
    ['', 'partial', 'noise', 'blank']
    """
    check_choice("method", method, ("calibrated", "paper", "clustering"))
    check_number("min_contrast", min_contrast, 0, 1)
    check_number("min_structure", min_structure, 0, 1)
    check_number("max_unevenness", max_unevenness, 0, 1)
    context = ExtractionContext(n_jobs, RangePolicy.from_argument(value_range))
    is_paper = method == "paper"

    def measure_image(item: Item, index: int, context: ExtractionContext) -> tuple[float, ...]:
        pixels = _scale_to_unit_range(load_image(item, index), context)
        return _compute_paper_measures(pixels) if is_paper else _compute_measures(pixels)

    with use_cluster(None):
        rows = [row for _, row in process_items(measure_image, as_batch(images), context)]
    values = np.reshape(rows, (-1, 3))
    context.diagnostics.emit_warnings()
    if is_paper:
        u0, u0_quadrant, limit = values.T
        faults = {"blank": u0 > limit, "partial": (u0 > 0.6 * limit) & (u0_quadrant > limit)}
    elif method == "clustering":
        faults = {"outlier": ~_find_largest_cluster(values)}
    else:
        contrast, structure, unevenness = values.T
        faults = {
            "blank": contrast < min_contrast,
            "partial": unevenness > max_unevenness,
            "noise": structure < min_structure,
        }
    fault = np.select(list(faults.values()), list(faults), "")
    measures = dict(zip(_PAPER_MEASURES if is_paper else _MEASURES, values.T, strict=True))
    return pd.DataFrame({"complete": fault == "", "fault": fault} | measures)


def _scale_to_unit_range(image: LoadedImage, context: ExtractionContext) -> Array:
    """Return ``(H, W, 1 or 3)`` float32, from black 0 to white 1."""
    if image.metadata and image.metadata.has_bands and np.atleast_3d(image.pixels).shape[2] > 1:
        raise ValueError(
            f"{image.name} has bands that are not colours: screen one band, such as "
            "tk.read_image(path)[..., 0]"
        )
    samples = GreyImage(check_all_pixels_valid(select_colors(image)).pixels)
    if min(shape := samples.pixels.shape[:2]) < _MIN_SIZE:
        raise ValueError(f"{image.name} has shape {shape}; screening needs {_MIN_SIZE} per axis")
    context.range_policy.apply_range(samples, image.name, context.diagnostics)
    black, white = samples.value_range
    scaled = (np.subtract(samples.pixels, black, dtype=float) / (white - black)).astype(np.float32)
    return scaled.clip(0, 1, out=scaled)


def _compute_measures(pixels: Array) -> tuple[float, float, float]:
    blurred = (pixels[1:, 1:] + pixels[1:, :-1] + pixels[:-1, 1:] + pixels[:-1, :-1]) / 4
    contrast = np.sqrt(np.mean(_center_planes(blurred) ** 2))
    structure = min(map(_compute_max_autocorrelation, _split_into_cells(pixels, 2)))
    is_smooth = _compute_magnitude_codes(blurred, 2) == 0
    unevenness = max(np.ptp(_average_cells(is_smooth, count)) for count in (2, 3))
    return float(contrast), structure, float(unevenness)


def _compute_paper_measures(pixels: Array) -> tuple[float, float, float]:
    codes = _compute_magnitude_codes(pixels, 1)
    u0 = (codes == 0) | (codes == 8)
    top_two_bins = np.sort(np.bincount(codes.ravel(), minlength=10))[-2:] / codes.size
    return u0.mean(), max(_average_cells(u0, 2)), top_two_bins.mean()


def _compute_magnitude_codes(pixels: Array, radius: int) -> Array:
    """Return LBP_M without its margin. Its threshold is global, so smooth regions stand out."""
    codes = CLBP(8, radius, components="M").codes(pixels).data[0]
    return codes[radius:-radius, radius:-radius]


def _compute_max_autocorrelation(pixels: Array) -> float:
    planes = _center_planes(pixels)
    if not (power := np.vdot(planes, planes)):
        return 0.0
    peak = max(abs(np.vdot(planes, np.roll(planes, lag, (1, 2)))) for lag in _LAGS) / power
    return max(0.0, float(peak - 2 / np.sqrt(planes[0].size)))


def _center_planes(pixels: Array) -> Array:
    """Return ``(channels, H, W)`` with zero means. A constant plane is exactly zero."""
    planes = np.ascontiguousarray(pixels.transpose(2, 0, 1))
    planes = planes - planes[:, :1, :1]
    return planes - planes.mean(axis=(1, 2), keepdims=True)


def _split_into_cells(image: Array, count: int) -> list[Array]:
    return [cell for row in np.array_split(image, count) for cell in np.array_split(row, count, 1)]


def _average_cells(image: Array, count: int) -> list[float]:
    return [cell.mean() for cell in _split_into_cells(image, count)]


def _find_largest_cluster(values: Array) -> Array:
    if len(values) < (min_count := 10 * _DBSCAN_MIN_SAMPLES):
        raise ValueError(f"clustering needs at least {min_count} images, got {len(values)}")
    # Blank and noisy images lie near zero, which logarithms move away from the rest.
    points = np.column_stack([np.log(values[:, :2] + 0.01), values[:, 2]])
    points /= np.maximum(points.std(axis=0), _MIN_DEVIATIONS)
    clusters = DBSCAN(_DBSCAN_EPS, min_samples=_DBSCAN_MIN_SAMPLES).fit_predict(points)
    return clusters == np.bincount(clusters[clusters >= 0], minlength=1).argmax()
