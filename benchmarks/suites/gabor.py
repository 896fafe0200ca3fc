"""The mean and standard deviation of the magnitudes of 24 filters, against `skimage.filters.gabor`
and against OpenCV's `filter2D` and `sepFilter2D` on our own kernels in float32. scikit-image cuts
its slanted kernels shorter, which is less work, and is too slow to time on the large image."""

from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
import skimage.filters

import texturekit as tk
from benchmarks.harness import Row, make_mosaic

TITLE = "Gabor"
FREQUENCIES = (0.05, 0.1, 0.2, 0.4)
ANGLES = np.radians(range(0, 180, 30))
MIRROR = {"borderType": cv2.BORDER_REFLECT}


def iter_separable_filters():
    """Yield each frequency's envelope, and its vertical and horizontal wave at each angle."""
    for frequency in FREQUENCIES:
        sigma = 3 * np.sqrt(np.log(2) / 2) / (np.pi * frequency)
        steps = np.arange(-np.ceil(3 * sigma), np.ceil(3 * sigma) + 1)
        envelope = np.exp(-0.5 * (steps / sigma) ** 2)
        envelope /= envelope.sum()
        directions = np.stack([-np.sin(ANGLES), np.cos(ANGLES)], axis=1)[..., None]
        yield envelope, envelope * np.exp(2j * np.pi * frequency * directions * steps)


BANK = list(iter_separable_filters())
KERNELS = [
    np.outer(vertical, horizontal)
    - vertical.sum() * horizontal.sum() * np.outer(envelope, envelope)
    for envelope, waves in BANK
    for vertical, horizontal in waves
]


def pool_responses(responses):
    return np.ravel([cv2.meanStdDev(cv2.magnitude(*parts)) for parts in responses])


def with_filter2d(image):
    grey = image.astype(np.float32)
    return pool_responses(
        [
            cv2.filter2D(grey, -1, part.astype(np.float32), **MIRROR)
            for part in (kernel.real, kernel.imag)
        ]
        for kernel in KERNELS
    )


def iter_separable_responses(grey):
    def apply_filter(horizontal, vertical):
        return cv2.sepFilter2D(grey, -1, np.float32(horizontal), np.float32(vertical), **MIRROR)

    for envelope, waves in BANK:
        blurred = apply_filter(envelope, envelope)
        for vertical, horizontal in waves:
            real = apply_filter(horizontal.real, vertical.real) - apply_filter(
                horizontal.imag, vertical.imag
            )
            real -= np.float32((vertical.sum() * horizontal.sum()).real) * blurred
            yield (
                real,
                apply_filter(horizontal.real, vertical.imag)
                + apply_filter(horizontal.imag, vertical.real),
            )


def with_sep_filter2d(image):
    return pool_responses(iter_separable_responses(image.astype(np.float32)))


def with_skimage(image):
    grey = image - np.float32(image.mean())  # Its kernels have a nonzero DC response.
    return pool_responses(
        skimage.filters.gabor(grey, frequency, -angle)
        for frequency in FREQUENCIES
        for angle in ANGLES
    )


def iter_rows() -> Iterator[Row]:
    gabor = tk.Gabor(FREQUENCIES, len(ANGLES))
    # Peer name, function, target, image sizes and relative tolerance.
    peers = [
        ("scikit-image", with_skimage, 25, (128, 512), 0.3),
        ("OpenCV filter2D", with_filter2d, 1, (128, 512, 2048), 1e-4),
        ("OpenCV sepFilter2D", with_sep_filter2d, None, (128, 512), 1e-4),
    ]
    for name, peer, target, sizes, tolerance in peers:
        np.testing.assert_allclose(gabor(make_mosaic(128)), peer(make_mosaic(128)), tolerance)
        for image in map(make_mosaic, sizes):
            label = f"Gabor, {len(image)} x {len(image)}"
            yield Row(label, name, partial(gabor, image), partial(peer, image), target)
