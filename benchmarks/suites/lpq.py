"""`LPQ` against a SciPy version that shares its separable float64 filters between the frequencies,
decorrelates with one matrix product and counts with `bincount`. It does not handle ties."""

from functools import partial

import numpy as np
from scipy.ndimage import correlate1d

import texturekit as tk
from benchmarks.harness import Row, make_mosaic, make_patches
from tests.reference.lpq import build_fourier_matrix, compute_eigenvectors

TITLE = "LPQ"
PEER = "SciPy"


def build_peer(window):
    matrix, distances = build_fourier_matrix(window)
    eigenvectors = compute_eigenvectors(matrix @ 0.9**distances @ matrix.T)
    angles, radius = 2 * np.pi * (np.arange(window) - window // 2) / window, window // 2
    taps = np.ones(window), np.cos(angles), np.sin(angles)

    def describe_image(image):
        rows = [correlate1d(image, each, 1, np.float64)[:, radius:-radius] for each in taps]
        pairs = [(x, y) for x in range(3) for y in range(3) if x or y]
        bc, bs, cb, cc, cs, sb, sc, ss = (
            correlate1d(rows[x], taps[y], 0)[radius:-radius] for x, y in pairs
        )
        coefficients = np.array([cb, bc, cc - ss, cc + ss, sb, bs, sc + cs, sc - cs])
        bits = (eigenvectors @ coefficients.reshape(8, -1) >= 0).view(np.uint8)
        codes = sum(plane << index for index, plane in enumerate(bits))
        return np.bincount(codes, minlength=256) / codes.size

    return lambda *images: [describe_image(image) for image in images]


def iter_rows():
    for window, size in (7, 128), (7, 512), (7, 2048), (3, 512), (15, 512):
        image = make_mosaic(size)
        call, peer = partial(tk.LPQ(window), image), partial(build_peer(window), image)
        assert np.abs(call() - peer()[0]).sum() < 0.2
        yield Row(f"LPQ ({window}), {size} x {size}", PEER, call, peer, 10)
    lpq, peer, image = tk.LPQ(), build_peer(7), make_mosaic(512) / 255
    yield Row("LPQ (7), 512 x 512, float64", PEER, partial(lpq, image), partial(peer, image), 10)
    stack = make_patches(100, 128)
    call = partial(lpq.transform, stack)
    yield Row("LPQ (7), `transform` of 128 x 128", PEER, call, partial(peer, *stack), 10)
