"""Adapters that give plain functions and third-party transformers the inputs of descriptors."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from texturekit._extraction.batch import process_items
from texturekit._extraction.context import ExtractionContext
from texturekit._extraction.features import RowExtractor, extract_features
from texturekit._image.batches import as_batch
from texturekit._image.loader import Images, Item, LoadedImage, load_image
from texturekit._runtime.typing import Array, Floats


class _StatelessTransformer(TransformerMixin, BaseEstimator):
    def fit(self, X: Images, y: object = None) -> Self:
        """Return the transformer, which has no state."""
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


class FunctionDescriptor(_StatelessTransformer):
    """A transformer that calls `function(pixels)` on each image, as read and with its colour."""

    def __init__(self, function: Callable[[Array], Any], n_jobs: int | None = None) -> None:
        self.function = function
        self.n_jobs = n_jobs

    def transform(self, X: Images) -> Floats:
        """Return one row of features per image."""
        extractor = RowExtractor("FunctionDescriptor", self.compute_rows)
        return extract_features([extractor], X, ExtractionContext(self.n_jobs)).features[0]

    def set_output(self, *, transform: str | None = None) -> Self:
        """Do nothing: a function has no feature names. Later steps can return tables."""
        return self

    def compute_rows(self, images: Sequence[LoadedImage], context: ExtractionContext) -> Floats:
        """Return one row of features per loaded image."""
        # The function gets a copy, since other descriptors read the same pixels.
        rows = [np.ravel(self.function(image.as_array().copy())) for image in images]
        name = getattr(self.function, "__name__", "the function")
        for image, row in zip(images, rows, strict=True):
            if row.dtype.kind not in "buif" or not len(row):
                raise TypeError(f"{name} must return numbers, but gave {row} for {image.name}")
            if len(row) != len(rows[0]):
                raise ValueError(
                    f"{name} must return the same number of features for every image, but gave "
                    f"{len(rows[0])} for {images[0].name} and {len(row)} for {image.name}"
                )
        return np.array(rows, np.float64)


class ImageReader(_StatelessTransformer):
    """A transformer from paths to pixels: one array if the images allow it, or else a list."""

    def transform(self, X: Images) -> Array | list[Array]:
        """Return the pixels of every image, all in memory at once."""
        images = [image for _, image in process_items(_read_item, as_batch(X), ExtractionContext())]
        is_uniform = len({(image.shape, image.dtype) for image in images}) == 1
        return np.stack(images) if is_uniform and not any(map(np.ma.isMA, images)) else images


def _read_item(item: Item, index: int, _: object) -> Array:
    return load_image(item, index).as_array()
