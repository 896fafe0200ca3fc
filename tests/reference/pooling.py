"""Maps with `boundary="image"`: planes of the whole image, then one loop over the windows."""

import numpy as np
from scipy import special

from tests.reference.laws import ZERO_THRESHOLD


def list_windows(shape, window, step, padding="valid"):
    """Return, per axis, the start and the stop of each window."""
    axes = []
    for size, length, stride in zip(shape, window, step, strict=True):
        starts = range(0, size - length + 1, stride)
        if padding == "same":
            centers = range(stride // 2, size + stride // 2, stride)
            starts = [min(max(center - length // 2, 0), size - length) for center in centers]
        axes.append([(start, start + length) for start in starts])
    return axes


def compute_map(describe, mask, windows):
    """Call `describe` with each window's slices in the mask's box. An empty window gets NaN."""
    indices = np.nonzero(mask)
    bounds, cells = [(at.min(), at.max() + 1) for at in indices], {}
    for i, j in np.ndindex(len(windows[0]), len(windows[1])):
        box = slice(*windows[0][i]), slice(*windows[1][j])
        if mask[box].any():
            cells[i, j] = describe(
                tuple(
                    slice(max(each.start - start, 0), min(each.stop, stop) - start)
                    for each, (start, stop) in zip(box, bounds, strict=True)
                )
            )
    result = np.full((*map(len, windows), len(next(iter(cells.values())))), np.nan)
    for index, features in cells.items():
        result[index] = features
    return result


def count_codes(histograms, box):
    """`histograms` yields a plane of bins with -1 where none counts, its length and its total."""
    features = []
    for bins, length, total in histograms:
        counts = np.bincount(bins[box][bins[box] >= 0], minlength=length)
        features.append(counts * total / (counts.sum() or np.nan))
    features = np.concatenate(features)
    return features * np.nan if np.isnan(features).any() else features


def compute_overlaps(box, image_shape, shape, stride=1, offset=0):
    """Return the fraction of each value that lies in `box`, by enlarging it to pixels."""
    fractions = []
    for pixels, size, length in zip(box, image_shape, shape, strict=True):
        positions = (np.arange(length * stride) - offset).clip(0, size - 1)
        is_covered = (pixels.start <= positions) & (positions < pixels.stop)
        fractions.append(is_covered.reshape(length, stride).mean(axis=1))
    return np.outer(*fractions)


def compute_mean_and_std(plane, weights):
    mean = np.average(plane, weights=weights)
    return [mean, np.average((plane - mean) ** 2, weights=weights) ** 0.5]


def compute_laws_statistics(energies, normalize):
    """`energies` yields each map with its mask and its weights in the window."""
    table = []
    for energy, valid_mask, weights in energies:
        if normalize == "minmax":
            energy = (energy - energy[valid_mask].min()) / np.ptp(energy[valid_mask])
        values, weights = abs(energy[valid_mask]), weights[valid_mask] / weights[valid_mask].sum()
        mean = weights @ values
        entropy = weights @ special.entr(values / mean) if mean > ZERO_THRESHOLD else 0
        table.append([mean, weights @ values**2, entropy])
    table = np.array(table)
    if normalize == "relative":
        table[:, :2] = np.log1p(table[:, :2])
        table[:, 0] -= table[:, 0].mean()
    return table.ravel()
