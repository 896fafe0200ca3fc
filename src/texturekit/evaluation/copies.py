"""Detection of identical images in the training and the test set of a split."""

import dataclasses
import hashlib
import zlib
from collections.abc import Sequence

import numpy as np

from texturekit._extraction.batch import process_items
from texturekit._extraction.context import ExtractionContext
from texturekit._image.loader import Item, LoadedImage, load_input
from texturekit._runtime.typing import Array, Integers
from texturekit.datasets.dataset import Dataset
from texturekit.evaluation.protocols import Fold
from texturekit.evaluation.sources import ImageSource

# The checksum covers about this many rows and columns. Only images that share one are read again.
_SAMPLES_PER_AXIS = 16


def compute_sample_checksum(image: LoadedImage) -> int:
    """Return a checksum of a grid of pixels, which is equal for identical images."""
    height, width = image.pixels.shape[:2]
    rows, columns = height // _SAMPLES_PER_AXIS or 1, width // _SAMPLES_PER_AXIS or 1
    return zlib.crc32(np.atleast_3d(image.pixels)[::rows, ::columns, 0].tobytes())


def find_originals(
    source: ImageSource, indices: Integers, checksums: Array, n_jobs: int | None
) -> Integers:
    """Return, for each image of the dataset, the index of the first identical one in `indices`."""
    _, _, inverse, counts = np.unique_all(checksums)
    candidates = indices[counts[inverse] > 1]
    originals, first_indices = np.arange(len(source.dataset)), dict[bytes, int]()
    items = source.get_named_items(candidates)
    for position, digest in process_items(_compute_digest, items, ExtractionContext(n_jobs)):
        if digest is not None:
            originals[candidates[position]] = first_indices.setdefault(digest, candidates[position])
    return originals[find_representatives(source.dataset)]


def find_representatives(dataset: Dataset) -> Integers:
    """Return the index of the image that is compared for each: one angle for all its rotations."""
    if dataset.rotation_test is None:
        return np.arange(len(dataset))
    _, first_indices, inverse, _ = np.unique_all(dataset.rotation_test.parents)
    return first_indices[inverse]


def check_copies(
    dataset: Dataset, folds: Sequence[Fold], originals: Integers, allow_copies: bool
) -> list[Fold]:
    """Return the folds, marked if they test a copy of a training image, which must be allowed."""
    checked = []
    for fold in folds:
        fit_indices = np.concatenate([fold.train, fold.validation])
        test_copies = fold.test[np.isin(originals[fold.test], originals[fit_indices])]
        for test in () if allow_copies else test_copies:
            matches = fit_indices[originals[fit_indices] == originals[test]]
            if dataset.sources is not None:  # Declared copies are deliberate, and already marked.
                matches = matches[dataset.sources[matches] != dataset.sources[test]]
            if len(matches):
                raise ValueError(
                    f"{dataset.names[matches[0]]} and {dataset.names[test]} are identical, and "
                    f"split {fold.name!r} trains on the first and tests on the second "
                    f"({len(test_copies)} of its {len(fold.test)} test images are such copies): "
                    "remove one, or pass --allow-copies (allow_copies=True in Python)"
                )
        separation = "copies on both sides" if len(test_copies) else fold.separation
        checked.append(dataclasses.replace(fold, separation=separation))
    return checked


def _compute_digest(item: Item, index: int, _: object) -> bytes | None:
    """Return None for a constant image: blank tiles are equal without being copies."""
    image = load_input(item, index)
    pixels = np.atleast_3d(np.concatenate(image.pixels) if image.scan else image.pixels)
    if (pixels == pixels[0, 0]).all():
        return None
    # A copy may have gained opaque alpha, or three equal colours.
    if pixels.shape[2] == 4 and (pixels[..., 3] == pixels[0, 0, 3]).all():
        pixels = pixels[..., :3]
    pixels = pixels[..., :1] if (pixels == pixels[..., :1]).all() else pixels
    digest = hashlib.sha256(f"{pixels.shape} {pixels.dtype}".encode())
    digest.update(pixels.tobytes())
    if image.mask is not None and not image.mask.all():
        digest.update(image.mask.tobytes())
    return digest.digest()
