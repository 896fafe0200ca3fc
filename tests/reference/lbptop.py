"""LBP-TOP, one slice at a time."""

import math

import numpy as np

from tests.reference.patterns import compute_lbp_codes, count_bins, find_valid_centers


def count_lbptop(voxels, mask, points, radius, mapping):
    """Return the counts of the xy, xz and yz planes as three rows, for a cropped region."""
    margin, counts = math.ceil(radius), np.zeros((3, count_bins(mapping, points)))
    for axis in range(3):
        for index in range(margin, voxels.shape[axis] - margin):
            (codes,) = compute_lbp_codes(voxels.take(index, axis), points, radius, mapping)
            valid = find_valid_centers(mask.take(index, axis), points, radius)
            counts[axis] += np.bincount(codes[valid], minlength=counts.shape[1])
    return counts
