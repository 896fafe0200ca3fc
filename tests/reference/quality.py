"""STSIM, SSIM, FID and KID computed directly from their formulas."""

import itertools

import numpy as np
from scipy import linalg


def compute_bands(grey):
    """The high-pass band, three scales of four orientations, and the low-pass band."""
    rows, columns = np.meshgrid(*(2 * np.fft.fftfreq(n) for n in grey.shape), indexing="ij")
    radius, angle = np.hypot(rows, columns) + 1e-300, np.arctan2(rows, columns)

    def compute_high_gain(r):
        return np.cos(np.pi / 2 * np.clip(np.log2(r), -1, 0))

    def compute_low_gain(r):
        return np.sqrt(1 - compute_high_gain(r) ** 2)

    gains = [compute_high_gain(radius)]
    for s, k in itertools.product((1, 2, 3), range(4)):
        wedge = 2 * np.sqrt(0.8) * np.maximum(np.cos(angle - np.pi * k / 4), 0) ** 3
        gains.append(
            1j * compute_low_gain(2 ** (s - 1) * radius) * compute_high_gain(2**s * radius) * wedge
        )
    return [
        np.fft.ifft2(np.fft.fft2(grey) * gain) for gain in [*gains, compute_low_gain(8 * radius)]
    ]


def compute_statistics(grey, mask=None):
    """Means, variances, both complex autocorrelations, and the correlations between bands."""
    mask = np.ones(grey.shape, bool) if mask is None else mask
    planes, rows = compute_bands(grey.astype(float)), []
    for band in planes:
        x = band - band[mask].mean()
        variance = np.mean(np.abs(x[mask]) ** 2)
        horizontal = (x[:, :-1] * x[:, 1:].conj())[mask[:, :-1] & mask[:, 1:]].mean()
        vertical = (x[:-1] * x[1:].conj())[mask[:-1] & mask[1:]].mean()
        rows.append(
            [np.abs(band[mask]).mean(), variance, horizontal / variance, vertical / variance]
        )
    means, variances, horizontal, vertical = np.array(rows).T
    means[-1] = grey[mask].mean()
    pairs = [
        (1 + 4 * s + a, 1 + 4 * s + b)
        for s in range(3)
        for a, b in itertools.combinations(range(4), 2)
    ] + [(i, i + 4) for i in range(1, 9)]
    pair_correlations = [
        np.corrcoef(abs(planes[a][mask]), abs(planes[b][mask]))[0, 1] for a, b in pairs
    ]
    return means.real, variances.real, horizontal, vertical, np.array(pair_correlations)


def stsim(first, second, variant):
    (m1, v1, h1, d1, k1), (m2, v2, h2, d2, k2) = (
        compute_statistics(first),
        compute_statistics(second),
    )
    luminance = (2 * m1 * m2 + 1e-3) / (m1**2 + m2**2 + 1e-3)
    contrast = (2 * np.sqrt(v1 * v2) + 1e-3) / (v1 + v2 + 1e-3)
    terms = (luminance * contrast * (1 - abs(h1 - h2) / 2) * (1 - abs(d1 - d2) / 2)) ** 0.25
    return np.mean([*terms, *(1 - abs(k1 - k2) / 2)] if variant == 2 else terms)


def ssim(first, second):
    """Average over the windows that contain no NaN."""
    gaussian = np.exp(-(np.arange(-5, 6) ** 2) / 4.5)
    weights, scores = np.outer(gaussian, gaussian) / gaussian.sum() ** 2, []
    for y, x in np.ndindex(first.shape[0] - 10, first.shape[1] - 10):
        a, b = (image[y : y + 11, x : x + 11].astype(float) for image in (first, second))
        ma, mb = np.sum(weights * a), np.sum(weights * b)
        a, b = a - ma, b - mb
        luminance = (2 * ma * mb + 2.55**2) / (ma**2 + mb**2 + 2.55**2)
        contrast_structure = (2 * np.sum(weights * a * b) + 7.65**2) / (
            np.sum(weights * (a * a + b * b)) + 7.65**2
        )
        scores.append(luminance * contrast_structure)
    return np.nanmean(scores)


def compute_frechet(a, b):
    """The textbook formula, with a matrix square root."""
    first, second = np.atleast_2d(np.cov(a.T), np.cov(b.T))
    root = linalg.sqrtm(first @ second).real
    return np.sum((a.mean(axis=0) - b.mean(axis=0)) ** 2) + np.trace(first + second - 2 * root)


def compute_frechet_by_svd(a, b):
    """A form that stays exact when the covariances are singular."""
    x, y = ((each - each.mean(axis=0)) / np.sqrt(len(each) - 1) for each in (a, b))
    trace_term = np.sum(x * x) + np.sum(y * y) - 2 * np.linalg.norm(x @ y.T, "nuc")
    return np.sum((a.mean(axis=0) - b.mean(axis=0)) ** 2) + trace_term


def compute_kid(a, b):
    def evaluate_kernel(x, y):
        return (x @ y.T / x.shape[1] + 1) ** 3

    within = [evaluate_kernel(x, x)[~np.eye(len(x), dtype=bool)].mean() for x in (a, b)]
    return sum(within) - 2 * evaluate_kernel(a, b).mean()
