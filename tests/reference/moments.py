"""Gonzalez and Woods' six histogram features, directly from their formulas."""

import numpy as np


def compute_moments(grey, mask=None, levels=256):
    """`grey` holds integers from 0 to `levels - 1`."""
    values = grey.ravel() if mask is None else grey[mask]
    z, counts = np.unique(values.astype(np.int64), return_counts=True)
    p = counts / counts.sum()
    mean = np.sum(z * p)
    variance, third = np.sum((z - mean) ** 2 * p), np.sum((z - mean) ** 3 * p)
    scale = (levels - 1) ** 2
    smoothness = 1 - 1 / (1 + variance / scale)
    entropy = -np.sum(p * np.log2(p))
    return np.array([mean, np.sqrt(variance), smoothness, third / scale, np.sum(p**2), entropy])
