"""Dense RootSIFT and the improved Fisher vector, one histogram at a time, in float64."""

import math

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import softmax
from scipy.stats import norm


def align_histogram(histogram):
    """Return the flip or rotation whose orientations lie best along 22.5 degrees."""
    angles, best_score = np.arange(8) * np.pi / 4 - np.pi / 8, -np.inf
    cells = histogram.reshape(4, 4, 8)
    for index in range(8):
        score = cells.sum(axis=(0, 1)) @ (np.cos(angles) + 2 * np.cos(2 * angles))
        if score > best_score + 1e-3:
            best, best_score = cells.ravel(), score
        mirrored = cells[:, ::-1] if index % 2 else cells.transpose(1, 0, 2)
        cells = np.roll(mirrored[..., ::-1], 5 if index % 2 else 3, axis=2)
    return best


def compute_histograms(image, cell_size, mask, align=True, contrast_weight=0.15):
    """Yield the histogram, the weight and the centre of each block. `image` is already filled."""
    step, padding = cell_size * math.ceil(3 / cell_size), 6 * cell_size
    padded = np.pad(image.astype(float), padding, "symmetric")
    dy, dx = np.gradient(gaussian_filter(padded, cell_size / 6, radius=math.ceil(cell_size / 2)))
    # By the law of sines, a gradient is the sum of these multiples of two adjacent orientations.
    angles = np.abs(np.angle((dx + 1j * dy)[..., None] / np.exp(1j * np.arange(8) * np.pi / 4)))
    planes = np.hypot(dx, dy)[..., None] * np.sin((np.pi / 4 - angles).clip(0)) / np.sin(np.pi / 4)

    def compute_cell_weights(start, length):
        centers = start + padding + cell_size * np.arange(-1, 3)[:, None]
        return (1 - np.abs(np.arange(length) + 0.5 - centers) / cell_size).clip(0) / cell_size

    for top in range(0, image.shape[0], step):
        rows = np.tensordot(compute_cell_weights(top, len(padded)), planes, 1)
        for left in range(0, image.shape[1], step):
            cells = (compute_cell_weights(left, padded.shape[1]) @ rows).ravel()
            total, weight = cells.sum(), mask[top : top + step, left : left + step].sum() / step**2
            center = np.minimum([top + step // 2, left + step // 2], np.array(image.shape) - 1)
            roots = np.sqrt(cells / max(total, 1e-300)) * min(total / 16 / 2, 1)
            contrast = contrast_weight * np.log1p(total / 16 * cell_size / 2)
            yield np.append(align_histogram(roots) if align else roots, contrast), weight, center


def compute_gradients(points, weights, priors, means, deviations):
    """Return equations 16 and 17 of Sánchez et al. (2013), as `(component, statistic, axis)`."""
    posteriors = softmax(np.log(priors) + norm.logpdf(points[:, None], means, deviations).sum(2), 1)
    posteriors = (posteriors - 1e-4 * posteriors.max(axis=1, keepdims=True)).clip(0)
    posteriors /= posteriors.sum(axis=1, keepdims=True)
    distances = (points[:, None] - means) / deviations
    terms = np.stack([distances, (distances**2 - 1) / np.sqrt(2)], axis=2)
    return np.einsum("n,nk,k,nksd->ksd", weights, posteriors, priors**-0.5, terms)


def normalize_gradients(gradients):
    """Return the vector with signed square roots, softly normalised blocks, and a norm of 1."""
    roots = np.sign(gradients) * np.sqrt(np.abs(gradients))
    with np.errstate(invalid="ignore"):
        blocks = roots / np.sqrt(np.linalg.norm(roots, axis=2, keepdims=True).clip(1e-300))
        return blocks.ravel() / np.linalg.norm(blocks)
