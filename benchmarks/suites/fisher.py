"""A fitted `FisherVector` against OpenCV's SIFT on the same grids, followed by RootSIFT,
scikit-learn's PCA and scikit-image's `fisher_vector` of the same length. The maps have
`boundary="image"`, window 32 and step 8: 0.25x means four times the cost of one call."""

import warnings
from functools import partial

import cv2
import numpy as np
from skimage.feature import fisher_vector
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture

import texturekit as tk
from benchmarks.harness import Row, make_mosaic, make_patches
from texturekit.descriptors.fisher.gradients import build_scale

TITLE = "FisherVector"
PEER = "OpenCV and scikit-image"


def list_keypoints(size):
    return [
        cv2.KeyPoint(x, y, scale.cell_size / 1.5, 0)  # A cell is 1.5 keypoint sizes wide.
        for scale in (
            build_scale(cell_size, False, 0) for cell_size in tk.FisherVector().cell_sizes
        )
        for y in range(0, size, scale.step)
        for x in range(0, size, scale.step)
    ]


def compute_root_sift(image, keypoints):
    histograms = cv2.SIFT_create().compute(image, keypoints)[1]
    return np.sqrt(histograms / histograms.sum(axis=1, keepdims=True).clip(1))


def iter_rows():
    fisher = tk.FisherVector().fit(make_patches(32, 128))
    samples, pca = compute_root_sift(make_mosaic(128), list_keypoints(128)), PCA(96)
    with warnings.catch_warnings(action="ignore"):
        mixture = GaussianMixture(64, covariance_type="diag", reg_covar=1e-3, random_state=0)
        mixture.fit(pca.fit_transform(samples))

    def describe_with_peer(image, keypoints):
        points = pca.transform(compute_root_sift(image, keypoints))
        return fisher_vector(points, mixture, improved=True)

    for size in 128, 512:
        image = make_mosaic(size)
        peer = partial(describe_with_peer, image, list_keypoints(size))
        yield Row(f"FisherVector, {size} x {size}", PEER, partial(fisher, image), peer)
    call = partial(fisher.map, image, 32, 8, boundary="image")
    yield Row("`map` of 512 x 512", "one call", call, partial(fisher, image), 0.25)
