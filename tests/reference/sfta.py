"""SFTA one binary image at a time, with thresholds in exact fractions."""

import math
from fractions import Fraction

import numpy as np


def find_otsu_cut(counts):
    total = sum(counts)
    if not total:
        return 0
    p = [Fraction(count, total) for count in counts]
    mean = sum(index * probability for index, probability in enumerate(p, 1))
    scores, omega, mu = {}, 0, 0
    for index, probability in enumerate(p, 1):
        omega, mu = omega + probability, mu + index * probability
        if 0 < omega < 1:
            scores[index] = (mean * omega - mu) ** 2 / (omega * (1 - omega))
    max_score = max(scores.values(), default=None)
    best = [index for index, score in scores.items() if score == max_score]
    return Fraction(sum(best), len(best)) if best else 0


def compute_thresholds(values, count):
    histogram = np.bincount(values, minlength=256).tolist()
    levels = [Fraction(0)] * count

    def split_bins(low, high, first, last):
        if first <= last and low < high:
            level = low + find_otsu_cut(histogram[math.ceil(low) - 1 : math.ceil(high)])
            slot = math.ceil(Fraction(first + last, 2))
            levels[slot - 1] = level
            split_bins(low, level, first, slot - 1)
            split_bins(level + 1, high, slot + 1, last)

    split_bins(Fraction(1), Fraction(256), 1, count)
    return [255 * level / 256 for level in levels]


def compute_layers(grey, count, variant, mask):
    lower = [float(threshold) for threshold in compute_thresholds(grey[mask], count)]
    is_below = np.less if variant == "code" else np.less_equal
    above = [grey > threshold for threshold in lower]
    bands = [a & is_below(grey, upper) for a, upper in zip(above, [*lower[1:], 255], strict=True)]
    return np.array(above + bands) & mask


def find_border(layer, mask):
    padded = np.pad(layer | ~mask, 1, constant_values=True)
    return layer & ~np.lib.stride_tricks.sliding_window_view(padded, (3, 3)).all(axis=(2, 3))


def fit_dimension(points):
    sizes = 2 ** np.arange(math.ceil(math.log2(max(points.shape))) + 1)
    rows, columns = np.nonzero(points)
    boxes = [len(set(zip(rows // size, columns // size, strict=True))) for size in sizes]
    return np.polyfit(np.log(1 / sizes), np.log(boxes), 1)[0]


def compute_features(grey, count=4, variant="code", mask=None):
    mask = np.ones(grey.shape, bool) if mask is None else mask
    rows, columns = np.nonzero(mask)
    box = np.s_[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    grey, mask = grey[box], mask[box]
    features = []
    for layer in compute_layers(grey, count, variant, mask):
        border = find_border(layer, mask)
        values = grey[border if variant == "code" else layer]
        features.append(fit_dimension(border) if border.any() else 0)
        features += [values.mean() if len(values) else 0, len(values)]
    return np.array(features)
