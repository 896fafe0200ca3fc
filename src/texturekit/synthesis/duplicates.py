"""Near-duplicate detection."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, override

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.cluster import AgglomerativeClustering

from texturekit._image.batches import as_batch
from texturekit._image.layout import as_channels_last
from texturekit._image.loader import (
    DerivedImage,
    Images,
    Item,
    LoadedImage,
    get_item_name,
    load_image,
)
from texturekit._image.validity import find_valid_pixels
from texturekit._runtime.errors import format_name_list
from texturekit._runtime.outputs import check_writable, write_atomically
from texturekit._runtime.threads import split_range
from texturekit._runtime.typing import Array, FilePath, Floats, Mask
from texturekit._runtime.validation import check_choice, check_integer, check_number
from texturekit.datasets.lazy_images import build_derived_image
from texturekit.descriptors.distances import Metric, pairwise_distances
from texturekit.descriptors.patterns.lbp import LBP
from texturekit.evaluation.classifiers import make_classifier, split_pipeline
from texturekit.report.montage import review_sheet

# Times the median distance between the two halves of an image.
_DEFAULT_THRESHOLD_FACTOR = 0.75
_MAX_CALIBRATION_IMAGES = 500
_MAX_CLUSTERING_IMAGES = 10_000
_CHUNK_ROWS = 256

# Returns the distance matrix between two arrays of image indices.
type _DistanceFunction = Callable[[Array, Array], Floats]


@dataclasses.dataclass(frozen=True, eq=False)
class Duplicates:
    """The result of `near_duplicates`.

    Attributes
    ----------
    pairs
        A table of ``kept``, ``dropped`` and ``distance``, closest first: the index of each dropped
        image, with that of its representative.
    keep
        For each image, whether it is kept.
    threshold
        The maximum distance between duplicates.
    """

    pairs: pd.DataFrame
    keep: Mask
    threshold: float
    images: Sequence[Item] = dataclasses.field(repr=False)

    def save_sheet(self, path: FilePath, *, most: int = 60, overwrite: bool = False) -> None:
        """Write a PNG or JPEG image of the pairs for review, in order of distance.

        Of more than `most` pairs it shows the most distant, the likeliest false positives.
        """
        check_writable([path], overwrite)
        if self.pairs.empty:
            raise ValueError("there are no pairs to show: no image is a duplicate")
        rows = self.pairs.tail(check_integer("most", most, 1)).to_numpy(object).tolist()
        pairs = [(self.images[first], self.images[second]) for first, second, _ in rows]
        montage = review_sheet(pairs, ["keep {}, drop {}: {:.3g} apart".format(*r) for r in rows])
        image_format = Image.registered_extensions().get(Path(path).suffix.lower())
        if image_format not in ("PNG", "JPEG"):
            raise ValueError(f"path must be a .png or .jpg file, got {path}")
        with write_atomically(path, overwrite) as temporary_path:
            montage.save(temporary_path, image_format, quality=90)


def near_duplicates(
    images: Images,
    descriptor: Any = None,
    *,
    method: Literal["threshold", "clustering"] = "threshold",
    threshold: float | None = None,
    metric: str | None = None,
    n_jobs: int | None = None,
) -> Duplicates:
    """Find near-duplicate images, and choose one representative of each group to keep.

    Parameters
    ----------
    descriptor
        Whatever `make_classifier` takes. By default uniform LBP at three radii, which is sensitive
        to orientation. With a rotation-invariant one, rotated copies are duplicates too.
    method
        "threshold" goes through the images in order, and drops each that is close to one already
        kept. "clustering" joins images by average linkage, and keeps each cluster's medoid;
        it takes up to 10,000 images.
    threshold
        The maximum distance between duplicates. The default is 0.75 of the median distance
        between the top and the bottom half of an image, so it suits any descriptor whose values
        do not grow with the image.
    metric
        By default "chi2" for histograms, or else "standardised", which here is in deviations over
        the images and their halves.

    Examples
    --------
    >>> from skimage.data import brick, grass, gravel
    >>> near_duplicates([brick(), grass(), gravel(), grass()[9:, 9:]]).keep.tolist()
    [True, True, True, False]
    """
    check_choice("method", method, ("threshold", "clustering"))
    if threshold is not None:
        threshold = check_number("threshold", threshold, 0)
    descriptor = LBP(8, (1, 2, 4), "u2") if descriptor is None else descriptor
    model = make_classifier(descriptor, "1nn", metric=metric, n_jobs=n_jobs)
    items, extractor, metric = as_batch(images), split_pipeline(model)[0], model[-1].metric
    if method == "clustering" and len(items) > _MAX_CLUSTERING_IMAGES:
        limit = f"at most {_MAX_CLUSTERING_IMAGES:,} images, got {len(items):,}"
        raise ValueError(f'clustering takes {limit}: use method="threshold"')
    indices = np.arange(len(items))
    representatives, distances = indices, np.zeros(len(items))
    if len(items) > 1:
        features = _check_features(extractor.fit_transform(items), items)
        if threshold is None or metric == "standardised":
            sample = indices[:: 1 + len(items) // _MAX_CALIBRATION_IMAGES]
            parameters = extractor.get_params().items()
            axes = [value for key, value in parameters if key.endswith("__channel_axis")]
            axis = next((axis for axis in axes if axis is not None), -1)
            sources = {i: as_channels_last(items[i], axis, i) for i in sample}
            halves = [_HalfImage(sources[i], i, half) for half in (0, 1) for i in sample]
            half_rows = _check_features(extractor.transform(halves), halves)
        if metric == "standardised":
            # Standardising over a few images alone would make any two equally distant.
            weights = Metric(metric, np.vstack([features, half_rows])).weights
            features, half_rows, metric = features * weights, half_rows * weights, "euclidean"
        threshold = _estimate_threshold(half_rows, metric) if threshold is None else threshold
        group_images = _group_greedily if method == "threshold" else _group_by_linkage
        measure = functools.partial(_compute_distances, features, metric, n_jobs)
        representatives, distances = group_images(measure, len(items), threshold)

    keep = representatives == indices
    pairs = pd.DataFrame({"kept": representatives, "dropped": indices, "distance": distances})
    pairs = pairs[~keep].sort_values("distance", kind="stable", ignore_index=True)
    return Duplicates(pairs, keep, threshold or 0.0, items)


def _check_features(features: Any, items: Sequence[Item]) -> Array:
    table = np.asarray(features)
    if names := [get_item_name(items[i], i) for i, row in enumerate(table) if np.isnan(row).any()]:
        raise ValueError(f"the descriptor returned NaN for {format_name_list(names)}")
    return table


def _estimate_threshold(half_rows: Array, metric: str) -> float:
    top_rows, bottom_rows = np.split(half_rows, 2)
    distances = pairwise_distances(top_rows, bottom_rows, metric).diagonal()
    # Blank images have identical halves, and say nothing about the variation within a texture.
    nonzero = distances[distances > 0]
    return _DEFAULT_THRESHOLD_FACTOR * float(np.median(nonzero)) if distances.any() else 0.0


def _compute_distances(
    features: Array, metric: str, n_jobs: int | None, rows: Array, columns: Array
) -> Floats:
    first, second = features[rows], features[columns]
    distances = pairwise_distances(first, second, metric, n_jobs=n_jobs)
    if metric == "log-likelihood":  # It is asymmetric.
        return (distances + pairwise_distances(second, first, metric, n_jobs=n_jobs).T) / 2
    return distances


def _group_greedily(
    measure: _DistanceFunction, count: int, threshold: float
) -> tuple[Array, Floats]:
    """Represent each image by the nearest earlier kept one within `threshold`, or by itself."""
    indices, representatives, distances = np.arange(count), np.arange(count), np.zeros(count)
    for rows in split_range(count, _CHUNK_ROWS):
        columns = np.flatnonzero((representatives == indices)[: rows.stop])
        for index, row in zip(indices[rows], measure(indices[rows], columns), strict=True):
            row[(columns >= index) | (representatives[columns] != columns)] = np.inf
            if row.min() <= threshold:
                representatives[index], distances[index] = columns[row.argmin()], row.min()
    return representatives, distances


def _group_by_linkage(
    measure: _DistanceFunction, count: int, threshold: float
) -> tuple[Array, Floats]:
    """Represent each image by the medoid of its cluster."""
    indices, representatives = np.arange(count), np.arange(count)
    distances, exclusive_limit = measure(indices, indices), np.nextafter(threshold, np.inf)
    labels = AgglomerativeClustering(
        None, metric="precomputed", linkage="average", distance_threshold=exclusive_limit
    ).fit_predict(distances)
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        representatives[members] = members[distances[np.ix_(members, members)].sum(axis=1).argmin()]
    return representatives, distances[indices, representatives]


class _HalfImage(DerivedImage):
    """The rows with the upper (0) or the lower (1) half of an image's valid pixels."""

    def __init__(self, item: Item, index: int, half: int) -> None:
        self.item, self.index, self.half = item, index, half
        self.name = f"half of {get_item_name(item, index)}"

    @override
    def load(self) -> LoadedImage:
        image = load_image(self.item, self.index)
        pixels, valid = image.as_array(), find_valid_pixels(image)
        counts = np.cumsum(np.ones(len(pixels)) if valid is None else valid.sum(axis=1))
        halves = np.split(pixels, [np.searchsorted(counts, counts[-1] / 2) + 1])
        return build_derived_image(halves[self.half], image.metadata)
