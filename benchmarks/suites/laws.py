"""Laws and MRLM with 25 masks, a 15 x 15 window and all statistics, against the same steps in
float32 with OpenCV (`sepFilter2D`, `blur`, `log`) and with `scipy.ndimage`. The peers take their
subbands from PyWavelets, where the window is 7 x 7 coefficients."""

from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
import pywt
from scipy import ndimage

import texturekit as tk
from benchmarks.harness import Row, make_mosaic

TITLE = "Laws, MRLM and DWT"
# Reversed, since both peers correlate.
VECTORS = np.float32(
    [[1, 4, 6, 4, 1], [-1, -2, 0, 2, 1], [-1, 0, 2, 0, -1], [1, -4, 6, -4, 1], [-1, 2, 0, -2, 1]]
)[:, ::-1].copy()
PER_MAP = {"energy": "mean", "normalize": "minmax", "entropy": "pointwise"}
EPSILON = np.float32(1e-30)


class OpenCV:
    name, target, log = "OpenCV", 3, cv2.log

    @staticmethod
    def iter_responses(plane):
        for vertical in VECTORS:
            for horizontal in VECTORS:
                yield cv2.sepFilter2D(
                    plane, -1, horizontal, vertical, borderType=cv2.BORDER_REFLECT
                )

    @staticmethod
    def compute_window_mean(values, size):
        return cv2.blur(values, (size, size), borderType=cv2.BORDER_REFLECT)


class SciPy:
    name, target, log = "SciPy", 8, np.log

    @staticmethod
    def iter_responses(plane):
        for vertical in VECTORS:
            filtered = ndimage.correlate1d(plane, vertical, axis=0)
            for horizontal in VECTORS:
                yield ndimage.correlate1d(filtered, horizontal, axis=1)

    @staticmethod
    def compute_window_mean(values, size):
        return ndimage.uniform_filter(values, size)


def iter_energy_sums(peer, planes, laws):
    compute_window_mean = partial(
        peer.compute_window_mean, size=7 if isinstance(laws, tk.MRLM) else 15
    )
    for plane in planes:
        for response in peer.iter_responses(plane):
            if laws.energy == "absolute":
                energy = compute_window_mean(np.abs(response, out=response))
            elif laws.energy == "std":
                response -= response.mean()
                variance = compute_window_mean(response**2) - compute_window_mean(response) ** 2
                energy = np.sqrt(np.abs(variance, out=variance), out=variance)
            else:
                energy = compute_window_mean(response)
                energy -= energy.min()
                energy /= energy.max()
            logs = peer.log(energy + EPSILON)
            # Row by row, so that float32 sums keep their digits on a large image.
            sums = energy.sum(axis=1), np.vecdot(energy, energy), np.vecdot(energy, logs)
            yield np.sum(sums, axis=1, dtype=float) / energy.size


def with_peer(peer, laws, image):
    planes = [image.astype(np.float32)]
    if isinstance(laws, tk.MRLM):
        low, details = pywt.dwt2(planes[0], laws.wavelet)
        planes = [low, *details]
    mean, square, x_log_x = np.transpose(list(iter_energy_sums(peer, planes, laws)))
    if laws.normalize == "minmax":
        return np.ravel([mean, square, -x_log_x], "F")
    absm = np.log1p(mean)
    return np.ravel([absm - absm.mean(), np.log1p(square), np.log(mean) - x_log_x / mean], "F")


def with_pywavelets(wavelet, image):
    low, features = image, []
    for _ in range(3):
        low, details = pywt.dwt2(low, wavelet)
        features += [(band.mean(), band.std()) for band in (low, *details)]
    return np.ravel(features)


def make_row(label, size, descriptor, peer_name, peer, target=None):
    call, peer_call = partial(descriptor, make_mosaic(size)), partial(peer, make_mosaic(size))
    np.testing.assert_allclose(call(), peer_call(), rtol=1e-3, atol=1e-3)
    return Row(f"{label}, {size} x {size}", peer_name, call, peer_call, target)


def iter_rows() -> Iterator[Row]:
    sizes = 128, 512, 2048
    cases = [(kind.__name__, size, kind()) for kind in (tk.Laws, tk.MRLM) for size in sizes]
    cases += [
        ("Laws, mean filter, min-max maps", 512, tk.Laws(**PER_MAP)),
        ("Laws, std filter", 512, tk.Laws(energy="std")),
    ]
    for label, size, laws in cases:
        for peer in (OpenCV, SciPy):
            yield make_row(
                label, size, laws, peer.name, partial(with_peer, peer, laws), peer.target
            )
    for wavelet, size in [*(("db1", size) for size in sizes), ("db8", 512)]:
        peer = partial(with_pywavelets, wavelet)
        yield make_row(f"DWT, {wavelet}", size, tk.DWT(wavelet), "PyWavelets + NumPy", peer)
