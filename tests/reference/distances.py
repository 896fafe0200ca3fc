"""Distances, directly from their formulas."""

import numpy as np


def compute_distances(queries, references, metric):
    q, r = np.asarray(queries, float)[:, None], np.asarray(references, float)[None]
    if metric == "chi2":
        return np.sum((q - r) ** 2 / np.where(q + r > 0, q + r, 1), axis=2)
    if metric == "l1":
        return np.abs(q - r).sum(axis=2)
    if metric == "euclidean":
        return np.linalg.norm(q - r, axis=2)
    if metric == "standardised":
        is_varying = np.ptp(r[0], axis=0) > 0
        return np.linalg.norm((q - r)[..., is_varying] / r[0].std(axis=0)[is_varying], axis=2)
    q, r = q / q.sum(axis=2, keepdims=True), r / r.sum(axis=2, keepdims=True)
    if metric == "intersection":
        return 1 - np.minimum(q, r).sum(axis=2)
    q, r = ((p + 1e-6) / (1 + 1e-6 * p.shape[2]) for p in (q, r))
    return np.sum(q * np.log(q / r), axis=2)
