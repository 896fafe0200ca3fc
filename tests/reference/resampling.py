"""IBSI's resampling of a whole scan, with SciPy."""

import numpy as np
from scipy.ndimage import map_coordinates


def resample_scan(voxels, mask, spacing, new_spacing, order):
    """Return the intensities, unrounded, and the mask on the new grid."""
    axes = []
    for size, old, new in zip(voxels.shape, spacing, new_spacing, strict=True):
        step = (new or old) / old
        count = int(np.ceil(round(size / step, 9)))
        axes.append((size - 1) / 2 + (np.arange(count) - (count - 1) / 2) * step)
    grid = np.meshgrid(*axes, indexing="ij")
    values = map_coordinates(voxels.astype(float), grid, order=order, mode="nearest")
    fractions = map_coordinates(mask.astype(float), grid, order=1, mode="nearest")
    return values, fractions.round(6) >= 0.5
