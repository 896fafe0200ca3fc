"""IBSI's families besides the GLCM, voxel by voxel. Levels start at 1, and 0 is outside."""

import itertools
import math
from collections import Counter
from fractions import Fraction

import numpy as np
from scipy import ndimage, stats


def assign_levels(values, mask, binning, levels=32, bin_width=25, value_range=None):
    """Return the level of each voxel and the level count, in exact arithmetic."""
    selected = [Fraction(value) for value in values[mask].tolist()]
    low, high = map(Fraction, value_range or (min(selected), max(selected)))
    if binning == "fixed-width":
        bins = [(value - low) // Fraction(bin_width) for value in selected]
        levels = max(bins) + 1
    elif binning == "equal-probability":
        bins = [levels * sum(each < value for each in selected) // mask.sum() for value in selected]
    else:
        bins = [min(levels * (value - low) // (high - low or 1), levels - 1) for value in selected]
    grey = np.zeros(values.shape, int)
    grey[mask] = np.array(bins) + 1
    return grey, levels


def list_neighbors(ndim):
    return [step for step in itertools.product((-1, 0, 1), repeat=ndim) if any(step)]


def get_level(grey, position, step, distance=1):
    position = tuple(start + distance * each for start, each in zip(position, step, strict=True))
    is_inside = all(0 <= index < size for index, size in zip(position, grey.shape, strict=True))
    return grey[position] if is_inside else 0


def count_runs(grey, step):
    runs = Counter()
    for position in zip(*grey.nonzero(), strict=True):
        if get_level(grey, position, step, -1) != grey[position]:
            length = 1
            while get_level(grey, position, step, length) == grey[position]:
                length += 1
            runs[grey[position], length] += 1
    return runs


def iter_zones(grey):
    for level in np.unique(grey[grey > 0]):
        labels, count = ndimage.label(grey == level, np.ones((3,) * grey.ndim))
        yield from ((level, labels == label) for label in range(1, count + 1))


def count_zone_sizes(grey, morphology):
    return Counter((level, zone.sum()) for level, zone in iter_zones(grey))


def count_zone_distances(grey, morphology):
    distances = np.zeros(grey.shape, int)
    while morphology.any():
        distances, morphology = distances + morphology, ndimage.binary_erosion(morphology)
    return Counter((level, distances[zone].min()) for level, zone in iter_zones(grey))


def iter_neighborhoods(grey):
    for position in zip(*grey.nonzero(), strict=True):
        levels = [get_level(grey, position, step) for step in list_neighbors(grey.ndim)]
        yield grey[position], [level for level in levels if level]


def count_dependences(grey, morphology):
    return Counter((level, 1 + others.count(level)) for level, others in iter_neighborhoods(grey))


def count_tone_differences(grey, morphology):
    neighborhoods = ((level, others) for level, others in iter_neighborhoods(grey) if others)
    return Counter((level, abs(level - np.mean(others))) for level, others in neighborhoods)


def compute_size_features(entries, voxel_count):
    i, j = np.array(list(entries), float).T
    counts = np.array(list(entries.values()), float)
    total = counts.sum()
    p = counts / total
    by_level, by_size = (
        sum(counts[axis == key].sum() ** 2 for key in set(axis)) for axis in (i, j)
    )
    weights = j**-2, j**2, i**-2, i**2, (i * j) ** -2, (i / j) ** 2, (j / i) ** 2, (i * j) ** 2
    return [
        *(p @ weight for weight in weights),
        *(by_level / total, by_level / total**2, by_size / total, by_size / total**2),
        *(total / voxel_count, p @ (i - p @ i) ** 2, p @ (j - p @ j) ** 2, -p @ np.log2(p), p @ p),
    ]


def compute_tone_features(entries, voxel_count):
    n, s = Counter(), Counter()
    for (level, difference), count in entries.items():
        n[level] += count
        s[level] += count * difference
    total, difference_sum = n.total(), s.total()
    p, pairs = {level: n[level] / total for level in n}, list(itertools.product(n, n))
    weighted_sum = sum(p[i] * s[i] for i in n)
    spread = sum(p[i] * p[j] * (i - j) ** 2 for i, j in pairs) / max(len(n) * (len(n) - 1), 1)
    change = sum(abs(i * n[i] - j * n[j]) for i, j in pairs) / total
    strength = sum((p[i] + p[j]) * (i - j) ** 2 for i, j in pairs)
    return [
        1 / weighted_sum if weighted_sum else 1e6,
        spread * difference_sum / total,
        weighted_sum / change if change else 0,
        sum(abs(i - j) * (p[i] * s[i] + p[j] * s[j]) / (p[i] + p[j]) for i, j in pairs) / total,
        strength / difference_sum if difference_sum else 0,
    ]


COUNTERS = {
    "glszm": count_zone_sizes,
    "gldzm": count_zone_distances,
    "ngtdm": count_tone_differences,
    "ngldm": count_dependences,
}


def describe_matrices(family, grey, aggregation, morphology=None):
    """Return the features of an image or a volume of levels."""
    scope, method = aggregation.split("-")
    morphology = grey > 0 if morphology is None else morphology
    is_sliced = grey.ndim == 3 and scope != "3d"
    parts = zip(grey, morphology, strict=True) if is_sliced else [(grey, morphology)]
    matrices, voxel_counts = {}, Counter()
    for index, (part, outline) in enumerate(parts):
        steps = [step for step in list_neighbors(part.ndim) if step > (0,) * part.ndim]
        for step in steps if family == "glrlm" else [None]:
            key = index if scope == "2d" else None, step if method == "averaged" else None
            entries = count_runs(part, step) if step else COUNTERS[family](part, outline)
            matrices[key] = matrices.get(key, Counter()) + entries
            voxel_counts[key] += np.count_nonzero(part)
    compute = compute_tone_features if family == "ngtdm" else compute_size_features
    rows = [compute(entries, voxel_counts[key]) for key, entries in matrices.items() if entries]
    return np.mean(rows or [[1e6, 0, 0, 0, 0]], axis=0)[: 17 if family == "ngldm" else 16]


def compute_statistics(values):
    p10, p25, median, p75, p90 = np.percentile(values, [10, 25, 50, 75, 90]).round(9)
    central, mean = values[(values.round(9) >= p10) & (values.round(9) <= p90)], values.mean()
    shape = (stats.skew(values), stats.kurtosis(values)) if np.ptp(values) else (0, 0)
    return [
        *(mean, values.var(), *shape, median, values.min(), p10, p90, values.max()),
        *(p75 - p25, np.ptp(values), np.abs(values - mean).mean()),
        np.abs(central - central.mean()).mean() if len(central) else 0,
        np.abs(values - median).mean(),
        values.std() / mean if mean else 0,
        (p75 - p25) / (p75 + p25) if p75 + p25 else 0,
    ]


def describe_intensities(values, grey, level_count):
    """Return the statistics and the histogram features."""
    values, levels = values[grey > 0].astype(float), grey[grey > 0]
    counts, mean = (
        np.bincount(levels, minlength=level_count + 1)[1:],
        Fraction(levels.sum(), len(levels)),
    )
    mode = min(np.flatnonzero(counts == counts.max()) + 1, key=lambda level: abs(level - mean))
    gradient = np.gradient(counts) if level_count > 1 else np.zeros(1)
    histogram = compute_statistics(levels.astype(float))
    return [
        *(*compute_statistics(values), values @ values, math.sqrt(np.mean(values**2))),
        *(*histogram[:9], mode, *histogram[9:]),
        *(stats.entropy(counts, base=2), np.sum((counts / len(levels)) ** 2)),
        *(gradient.max(), gradient.argmax() + 1, gradient.min(), gradient.argmin() + 1),
    ]
