"""SFTA with four thresholds, against NumPy with `scipy.ndimage` for the borders."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import ndimage

import texturekit as tk
from benchmarks.grey_levels import iter_cases, make_batch_row
from benchmarks.harness import Row

TITLE = "SFTA"
PEER = "NumPy + scipy.ndimage"
SQUARE = np.ones((3, 3), bool)


def find_otsu_threshold(counts):
    below = np.cumsum(counts, dtype=float)
    mass = np.cumsum(counts * np.arange(len(counts)))
    above = below[-1] - below
    scores = (mass[-1] * below - mass * below[-1]) ** 2 / np.maximum(below * above, 1)
    best = scores.max()
    return np.flatnonzero(scores >= best * (1 - 1e-12)).mean() + 1 if best else 0


def find_thresholds(histogram, low, high, count):
    if not count or low >= high:
        return [0] * count
    threshold = low + find_otsu_threshold(histogram[math.ceil(low) - 1 : math.ceil(high)])
    darker = find_thresholds(histogram, low, threshold, count // 2)
    return [*darker, threshold, *find_thresholds(histogram, threshold + 1, high, (count - 1) // 2)]


def compute_fractal_dimension(border):
    size = 1 << (max(border.shape) - 1).bit_length()
    boxes = np.zeros((size, size), bool)
    boxes[: border.shape[0], : border.shape[1]] = border
    counts = [np.count_nonzero(boxes)]
    while len(boxes) > 1:
        boxes = boxes[::2] | boxes[1::2]
        boxes = boxes[:, ::2] | boxes[:, 1::2]
        counts.append(np.count_nonzero(boxes))
    scales = (len(counts) - 1) / 2 - np.arange(len(counts))
    return scales @ np.log2(counts) / (scales @ scales)


def with_numpy(grey, mask=None):
    histogram = np.bincount(grey.ravel() if mask is None else grey[mask], minlength=256)
    lower = [255 * threshold / 256 for threshold in find_thresholds(histogram, 1, 256, 4)]
    layers = [grey > math.floor(threshold) for threshold in lower]
    uppers = zip(layers, [*lower[1:], 255], strict=True)
    features = []
    for layer in layers + [above & (grey < math.ceil(upper)) for above, upper in uppers]:
        solid, layer = (layer, layer) if mask is None else (layer | ~mask, layer & mask)
        border = layer & ~ndimage.binary_erosion(solid, SQUARE, border_value=1)
        values = grey[border]
        features += (
            [compute_fractal_dimension(border), values.mean(), len(values)]
            if len(values)
            else [0, 0, 0]
        )
    return np.array(features)


def iter_rows() -> Iterator[Row]:
    for case in iter_cases():
        sfta = tk.SFTA(value_range=case.value_range)
        yield case.make_row(sfta, PEER, with_numpy, levels=256, target=25)
    yield make_batch_row(tk.SFTA(), PEER, with_numpy, levels=256, target=25)
