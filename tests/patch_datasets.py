"""Small labelled datasets for the tests of evaluation, the report and the commands."""

import numpy as np
import skimage.data
from PIL import Image

import texturekit as tk

TEXTURES = ("brick", "grass", "gravel")


def make_patch_dataset(per_class=10, size=32, names=TEXTURES, **options):
    """Return a dataset of patches from separate areas of three photographs."""
    corners = [divmod(index, 512 // size) for index in range(per_class)]
    photographs = [getattr(skimage.data, name)() for name in TEXTURES]
    images = [
        photograph[row * size : (row + 1) * size, column * size : (column + 1) * size].copy()
        for photograph in photographs
        for row, column in corners
    ]
    return tk.Dataset(images, np.repeat(names, per_class), **options)


def save_class_directories(directory, dataset, convert=lambda image: image):
    """Write one subdirectory per class, and return the paths in the dataset's order."""
    paths = [directory / label / f"{index:03}.png" for index, label in enumerate(dataset.labels)]
    for path, image in zip(paths, dataset.images, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(convert(image)).save(path)
    return paths


def to_12_bit(image):
    return image.astype(np.uint16) * 16
