"""A small seeded dataset that needs no download."""

from collections.abc import Iterator
from importlib import resources
from importlib.util import find_spec

import numpy as np

from texturekit._io.images import read_image
from texturekit._runtime.typing import Array
from texturekit.datasets.dataset import Dataset
from texturekit.datasets.lazy_images import rotate_center

# Each texture is a grid of cells, and each cell gives one patch of 64 x 64.
_CELL_SIZE, _GRID_SIZE = 92, 5
_TEXTURE_SIZE = 480


def make_sample() -> Dataset:
    """Return randomly rotated and lit patches of three photographs and nine synthetic textures.

    No two patches share a pixel. The first 12 of a texture's 25 are in the training set.
    """
    random = np.random.default_rng(0)
    patches, labels, names = [], [], []
    for label, texture in _generate_textures(random):
        texture = (texture - texture.mean()) / texture.std()
        for number, (row, column) in enumerate(np.ndindex(_GRID_SIZE, _GRID_SIZE)):
            cell = texture[row * _CELL_SIZE :, column * _CELL_SIZE :][:_CELL_SIZE, :_CELL_SIZE]
            patches.append(rotate_center(cell, random.uniform(0, 360)))
            labels.append(label)
            names.append(f"{label}-{number:02}")
    cell_count = _GRID_SIZE**2
    is_train = np.arange(len(labels)) % cell_count < cell_count // 2
    images = _perturb_illumination(np.stack(patches), random)
    splits = [("area", is_train, ~is_train)]
    return Dataset(images, labels, name="sample", splits=splits, names=names)


def _generate_textures(random: np.random.Generator) -> Iterator[tuple[str, Array]]:
    # Importing skimage.data is slow. Its files are in `_skimage2` from scikit-image 0.27 on.
    data_directory = resources.files("_skimage2" if find_spec("_skimage2") else "skimage") / "data"
    for name in "brick", "grass", "gravel":
        yield name, read_image(str(data_directory / f"{name}.png")).astype("f4")
    y_frequency = np.fft.fftfreq(_TEXTURE_SIZE).astype("f4")[:, None]
    x_frequency = np.fft.rfftfreq(_TEXTURE_SIZE).astype("f4")
    radius = np.hypot(y_frequency, x_frequency)

    def filter_noise(gain: Array) -> Array:
        """Return Gaussian noise of unit variance, with this gain at each frequency."""
        spectrum = random.standard_normal((*radius.shape, 2), "f4").view("c8")[..., 0]
        field = np.fft.irfft2(spectrum * gain)
        return field / field.std()

    def compute_gain(frequencies: Array, center: float, width: float) -> Array:
        return np.exp(-(((frequencies - center) / width) ** 2))

    # Several share a spectrum or a histogram, so that neither alone separates the classes.
    band_pass, low_pass = compute_gain(radius, 0.1, 0.05), compute_gain(radius, 0, 0.09)
    x_band = compute_gain(x_frequency, 0.1, 0.05) * compute_gain(y_frequency, 0, 0.05)
    y_band = compute_gain(abs(y_frequency), 0.1, 0.05) * compute_gain(x_frequency, 0, 0.05)
    yield "clouds", filter_noise(1 / (radius + 0.03) ** 1.5)
    yield "plaster", filter_noise(1 / (radius + 0.03) ** 1.3)
    yield "coral", filter_noise(band_pass)
    yield "maze", np.tanh(1.2 * filter_noise(band_pass))
    yield "spots", np.exp(0.3 * filter_noise(band_pass))
    yield "ripples", filter_noise(x_band)
    yield "weave", filter_noise(x_band + y_band)
    yield "veins", np.abs(filter_noise(low_pass))
    yield "cells", np.minimum(np.abs(filter_noise(low_pass)), np.abs(filter_noise(low_pass)))


def _perturb_illumination(patches: Array, random: np.random.Generator) -> Array:
    """Give each patch a random brightness, contrast and illumination gradient, and add noise."""
    draws = random.uniform([100, 20, -15, -15], [156, 36, 15, 15], (len(patches), 1, 1, 4))
    brightness, contrast, y_slope, x_slope = draws.astype("f4").transpose(3, 0, 1, 2)
    ramp = np.linspace(-1, 1, patches.shape[1], dtype="f4")
    images = brightness + y_slope * ramp[:, None] + x_slope * ramp + contrast * patches
    images += 1.5 * random.standard_normal(patches.shape, "f4")
    return np.rint(images).clip(0, 255).astype(np.uint8)
