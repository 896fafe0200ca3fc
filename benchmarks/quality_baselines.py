"""The quality metrics as a user would write them with NumPy, SciPy and OpenCV."""

import functools
import itertools
from pathlib import Path

import cv2
import numpy as np
from scipy import fft


def convert_to_grey(image):
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image


def compute_ssim(a, b, peak=255):
    a, b = (convert_to_grey(each).astype(np.float32, copy=False) for each in (a, b))
    blur = functools.partial(cv2.GaussianBlur, ksize=(11, 11), sigmaX=1.5)
    mean_a, mean_b, c1, c2 = blur(a), blur(b), (0.01 * peak) ** 2, (0.03 * peak) ** 2
    product, squares = mean_a * mean_b, mean_a * mean_a + mean_b * mean_b
    covariance, variances = blur(a * b) - product, blur(a * a) + blur(b * b) - squares
    scores = (2 * product + c1) * (2 * covariance + c2) / ((squares + c1) * (variances + c2))
    return scores[5:-5, 5:-5].mean()


def compute_mse(a, b):
    return cv2.norm(a, b, cv2.NORM_L2SQR) / a.size


def compute_correlation(a, b):
    return np.corrcoef(a.ravel(), b.ravel())[0, 1]


def compute_entropy(image):
    counts = np.bincount(image.ravel())
    probabilities = counts[counts > 0] / image.size
    return -(probabilities * np.log2(probabilities)).sum()


def compute_gradient(image):
    grey = image.astype(np.float32)
    dx, dy = grey[:-1, 1:] - grey[:-1, :-1], grey[1:, :-1] - grey[:-1, :-1]
    return np.sqrt((dx * dx + dy * dy) / 2).mean()


def score_directory(directory: Path, reference_directory: Path):
    """Return the PSNR and SSIM of each grey file."""
    pairs = (
        [cv2.imread(each, cv2.IMREAD_UNCHANGED) for each in (path, reference_directory / path.name)]
        for path in sorted(directory.iterdir())
    )
    return [(cv2.PSNR(*pair), compute_ssim(*pair)) for pair in pairs]


@functools.cache
def build_pyramid_gains(shape):
    fy, fx = np.meshgrid(*(2 * np.fft.fftfreq(size) for size in shape), indexing="ij")
    octaves, angles = np.log2(np.hypot(fy, fx) + 1e-30), np.arctan2(fy, fx)
    gains = [np.cos(np.pi / 2 * octaves.clip(-1, 0))]
    for scale, orientation in itertools.product((1, 2, 3), range(4)):
        window = 2 * np.sqrt(0.8) * np.cos(angles - np.pi * orientation / 4).clip(0) ** 3
        gains.append(np.cos(np.pi / 2 * (octaves + scale).clip(-1, 1)) * window)
    return np.float32([*gains, np.cos(np.pi / 2 * (octaves + 4).clip(0, 1))])


def compute_stsim_features(image):
    """Return the features of `STSIM`, in float32 and with the filters of each shape cached."""
    mean = float(image.mean())
    spectrum, rows, magnitudes = fft.fft2(image.astype(np.float32) - mean), [], []
    for gain in build_pyramid_gains(image.shape):
        band = fft.ifft2(spectrum * gain, overwrite_x=True)
        magnitude, variance = np.abs(band), np.vdot(band, band).real / band.size
        lags = (band[:, :-1], band[:, 1:]), (band[:-1], band[1:])
        autocorrelations = [np.vdot(a, b).real / a.size / variance for a, b in lags]
        rows.append([magnitude.mean(), variance, *autocorrelations])
        magnitude -= rows[-1][0]
        magnitudes.append(magnitude / np.linalg.norm(magnitude))
    rows[-1][0] = mean
    pairs = [pair for i in (1, 5, 9) for pair in itertools.combinations(range(i, i + 4), 2)]
    pairs += [(i, i + 4) for i in range(1, 9)]
    return [*np.transpose(rows).flat, *(np.vdot(magnitudes[i], magnitudes[j]) for i, j in pairs)]
