"""Dense maps of contrast, homogeneity, correlation and entropy, at 32 levels and four offsets.

xarray-spatial's matrix is one-way and takes in the pairs that leave the window. The Moments
baseline is SciPy's box filter with scikit-image's sliding histograms. The row against one call has
the 13 default features: 0.04x means 25 times its cost.
"""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter
from skimage.feature import graycomatrix, graycoprops
from skimage.filters import rank
from xrspatial import glcm_texture

import texturekit as tk
from benchmarks.harness import Row, make_mosaic

TITLE = "GLCM and Moments maps"
NAMES = ["contrast", "homogeneity", "correlation", "entropy"]
GLCM = tk.GLCM(features=NAMES)
TO_NATS = np.array([1, 1, 1, np.log(2)])


def with_xarray_spatial(image, window, angle=None):
    """It quantises from the minimum to the maximum, which must be 0 and 31."""
    maps = glcm_texture(xr.DataArray(image // 8), NAMES, window, levels=32, angle=angle)
    half = window // 2
    return np.moveaxis(maps.to_numpy(), 0, -1)[half:-half, half:-half]


def with_scikit_image(image, window):
    windows = sliding_window_view(image // 8, (window, window))
    maps = np.empty((*windows.shape[:2], len(NAMES)))
    for index in np.ndindex(windows.shape[:2]):
        matrices = graycomatrix(windows[index].copy(), [1], np.arange(4) * np.pi / 4, 32, True)
        maps[index] = [graycoprops(matrices, name).mean() for name in NAMES]
    return maps


def with_filters(image, window):
    """Five of the six features. The sixth, the uniformity, has no filter and would add time."""
    values, half = image.astype(np.float64), window // 2
    mean = uniform_filter(values, window)
    variance = np.maximum(uniform_filter(values * values, window) - mean * mean, 0)
    third = uniform_filter(values * values * values, window) - mean * (3 * variance + mean * mean)
    entropy = rank.entropy(image, np.ones((window, window), bool))
    maps = mean, np.sqrt(variance), variance / (255**2 + variance), third / 255**2, entropy
    return np.stack(maps, -1)[half:-half, half:-half]


def make_full_range_image(size):
    image = make_mosaic(size).copy()
    image[0, :2] = 0, 255
    return image


def assert_xarray_spatial_agrees(window):
    """Its horizontal pairs are those of a window one wider. Two features ignore their order."""
    image = make_full_range_image(64)
    actual = tk.GLCM((0, 1), features=NAMES[:2]).map(image, (window, window + 1))
    np.testing.assert_allclose(actual, with_xarray_spatial(image, window, 0)[:, :-1, :2], rtol=1e-6)


def make_row(label, descriptor, peer_name, peer, size, window, target=None):
    image = make_full_range_image(size)
    return Row(
        f"{label}, {window} x {window} windows, {size} x {size}",
        peer_name,
        lambda: descriptor.map(image, window),
        lambda: peer(image, window),
        target,
    )


def iter_rows() -> Iterator[Row]:
    for window in (7, 21):
        assert_xarray_spatial_agrees(window)
        yield make_row("GLCM", GLCM, "xarray-spatial", with_xarray_spatial, 384, window, 30)
    loop = make_row("GLCM", GLCM, "scikit-image loop", with_scikit_image, 102, 7, 1000)
    np.testing.assert_allclose(loop.call() * TO_NATS, loop.peer(), rtol=1e-6, atol=1e-6)
    yield loop
    image, default = make_mosaic(512), tk.GLCM()
    label = "GLCM, 32 x 32 windows at a step of 8, 512 x 512"
    yield Row(label, "one call", lambda: default.map(image, 32, 8), lambda: default(image), 1 / 25)
    for window in (7, 21):
        moments = make_row(
            "Moments", tk.Moments(), "SciPy + scikit-image", with_filters, 512, window
        )
        np.testing.assert_allclose(np.delete(moments.call(), 4, -1), moments.peer(), atol=1e-4)
        yield moments
