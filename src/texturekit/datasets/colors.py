"""Whether a dataset is in colour, or of volumes."""

import contextlib
import os

import numpy as np

from texturekit._image.loader import load_image, split_item
from texturekit._io.volumes import is_volume_path
from texturekit.datasets.dataset import Dataset

_SAMPLE_COUNT = 8


def has_volume_files(dataset: Dataset) -> bool:
    """Whether the first item is the path of a volume."""
    source = split_item(dataset.images[0])[0]
    return isinstance(source, str | os.PathLike) and is_volume_path(source)


def has_color_images(dataset: Dataset) -> bool:
    """Whether any of a few evenly spaced images is RGB with colours that differ."""
    for index in np.unique(np.linspace(0, len(dataset) - 1, _SAMPLE_COUNT, dtype=int)).tolist():
        with contextlib.suppress(OSError, ValueError):  # The study reports unreadable images.
            image = load_image(dataset.images[index], index)
            has_bands = image.metadata is not None and image.metadata.has_bands
            if image.pixels.shape[2:] in ((3,), (4,)) and not has_bands:
                colors = image.as_array()[..., :3]
                if ((colors < colors[..., :1]) | (colors > colors[..., :1])).any():  # Not for NaN.
                    return True
    return False
