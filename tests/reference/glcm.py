"""The co-occurrence matrix pixel by pixel, and its features by the formulas of IBSI's manual."""

import itertools

import numpy as np


def compute_matrix(grey, levels, offset, mask=None):
    """`grey` holds integers from 0 to `levels - 1`."""
    mask = np.ones(grey.shape, bool) if mask is None else mask
    counts = np.zeros((levels, levels), np.int64)
    for first in np.ndindex(grey.shape):
        second = tuple(index + step for index, step in zip(first, offset, strict=True))
        is_inside = all(0 <= index < size for index, size in zip(second, grey.shape, strict=True))
        if is_inside and mask[first] and mask[second]:
            counts[grey[first], grey[second]] += 1
            counts[grey[second], grey[first]] += 1
    return counts


def compute_aggregated_features(grey, levels, mask, aggregation):
    """Return all features of a volume by name, or None if no matrix has a pair."""
    scope, method = aggregation.split("-")
    directions = [each for each in itertools.product((-1, 0, 1), repeat=3) if each > (0, 0, 0)]
    directions = [each for each in directions if scope == "3d" or each[0] == 0]
    slabs = [slice(z, z + 1) for z in range(len(grey))] if scope == "2d" else [slice(None)]
    rows = []
    for slab in slabs:
        matrices = [compute_matrix(grey[slab], levels, each, mask[slab]) for each in directions]
        matrices = [sum(matrices)] if method == "merged" else matrices
        rows += [compute_features(matrix) for matrix in matrices if matrix.any()]
    return {name: np.mean([row[name] for row in rows]) for name in rows[0]} if rows else None


def compute_features(counts):
    """Return all features by name, for a matrix with at least one pair."""
    used = np.flatnonzero(counts.any(axis=0))
    p = counts[np.ix_(used, used)] / counts.sum()
    i, j = np.meshgrid(used + 1, used + 1, indexing="ij")
    p_i, p_j = p.sum(axis=1), p.sum(axis=0)
    p_sum = np.bincount((i + j).ravel(), p.ravel())
    p_difference = np.bincount(abs(i - j).ravel(), p.ravel())
    k_sum, k_difference = np.arange(len(p_sum)), np.arange(len(p_difference))
    mean = np.sum(i * p)
    variance = np.sum((i - mean) ** 2 * p)
    sum_average, difference_average = k_sum @ p_sum, k_difference @ p_difference
    hxy, hx = _compute_entropy(p), _compute_entropy(p_i)
    hxy1, hxy2 = -np.sum(p * np.log2(np.outer(p_i, p_j))), _compute_entropy(np.outer(p_i, p_j))
    is_flat = len(used) == 1
    return {
        "angular_second_moment": np.sum(p**2),
        "contrast": np.sum((i - j) ** 2 * p),
        "correlation": 1 if is_flat else np.sum((i - mean) * (j - mean) * p) / variance,
        "variance": variance,
        "homogeneity": np.sum(p / (1 + (i - j) ** 2)),
        "sum_average": sum_average,
        "sum_variance": (k_sum - sum_average) ** 2 @ p_sum,
        "sum_entropy": _compute_entropy(p_sum),
        "entropy": hxy,
        "difference_variance": (k_difference - difference_average) ** 2 @ p_difference,
        "difference_entropy": _compute_entropy(p_difference),
        "information_correlation_1": 0 if is_flat else (hxy - hxy1) / hx,
        "information_correlation_2": np.sqrt(-np.expm1(-2 * (hxy2 - hxy) * (hxy2 - hxy > 1e-14))),
        "dissimilarity": np.sum(abs(i - j) * p),
        "joint_maximum": p.max(),
        "joint_average": mean,
        "autocorrelation": np.sum(i * j * p),
        "difference_average": difference_average,
        "inverse_difference": np.sum(p / (1 + abs(i - j))),
        "normalized_inverse_difference": np.sum(p / (1 + abs(i - j) / len(counts))),
        "normalized_homogeneity": np.sum(p / (1 + (i - j) ** 2 / len(counts) ** 2)),
        "inverse_variance": 2 * np.sum(p[j > i] / (i - j)[j > i] ** 2),
        "cluster_tendency": np.sum((i + j - 2 * mean) ** 2 * p),
        "cluster_shade": np.sum((i + j - 2 * mean) ** 3 * p),
        "cluster_prominence": np.sum((i + j - 2 * mean) ** 4 * p),
    }


def _compute_entropy(p):
    return -np.sum(p[p > 0] * np.log2(p[p > 0]))
