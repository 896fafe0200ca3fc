"""Gabor features from whole two-dimensional complex kernels, in float64."""

import numpy as np
from scipy import signal

from tests.reference.fill import crop_and_fill


def build_kernel(frequency, degrees, bandwidth=1.0):
    octaves = (2**bandwidth + 1) / (2**bandwidth - 1)
    sigma = np.sqrt(np.log(2) / 2) * octaves / (np.pi * frequency)
    radius = int(np.ceil(3 * sigma))
    rows, columns = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    envelope = np.exp(-(rows**2 + columns**2) / (2 * sigma**2))
    envelope /= envelope.sum()
    projection = columns * np.cos(np.radians(degrees)) - rows * np.sin(np.radians(degrees))
    wave = envelope * np.exp(2j * np.pi * frequency * projection)
    return wave - wave.sum() * envelope


def compute_gabor(image, mask=None, *, frequencies, angles, bandwidth=1.0):
    """Return features of shape `(frequency, angle, mean or standard deviation)`."""
    filled, valid_mask = crop_and_fill(image.astype(float), mask)
    features = np.empty((len(frequencies), len(angles), 2))
    for i, frequency in enumerate(frequencies):
        for j, angle in enumerate(angles):
            weights = build_kernel(frequency, angle, bandwidth)
            mirrored = np.pad(filled, len(weights) // 2, "symmetric")
            magnitudes = np.abs(signal.fftconvolve(mirrored, weights, "valid"))[valid_mask]
            features[i, j] = magnitudes.mean(), magnitudes.std()
    return features
