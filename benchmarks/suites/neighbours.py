"""Fitting `NearestNeighbours` to 480 rows and finding the nearest for 4,320 more, against
scikit-learn's `additive_chi2_kernel` and `KNeighborsClassifier`. The features are of Outex TC12 if
TEXTUREKIT_DATA holds its archive, and otherwise of crops of a test picture.
"""

import functools
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.feature_selection import VarianceThreshold
from sklearn.metrics.pairwise import additive_chi2_kernel
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import texturekit as tk
from benchmarks.harness import Row, make_patches

TITLE = "Nearest neighbours"
TRAIN_COUNT, TEST_COUNT = 480, 4320


def load_images():
    """Return the source's name, the images (training images first) and the training labels."""
    archive = Path(os.environ.get("TEXTUREKIT_DATA", ""), "Outex_TC_00012.tar.gz")
    if not archive.exists():
        return "crops", make_patches(TRAIN_COUNT + TEST_COUNT, 128), np.arange(TRAIN_COUNT) % 24
    data = tk.datasets.load("outex-tc12", archive)
    _, train, test = data.splits[0]
    return "TC12", data.subset(np.concatenate([train, test])).images, data.labels[train]


def make_row(label, features, labels, metric, peer_name, peer, target=None):
    train, test = features[:TRAIN_COUNT], features[TRAIN_COUNT:]

    def find_nearest():
        return tk.NearestNeighbours(metric=metric).fit(train, labels).kneighbors(test)[0][:, 0]

    peer_call = functools.partial(peer, train, labels, test)
    # Rounding decides between neighbours that tie, so their distances are compared.
    np.testing.assert_allclose(
        find_nearest(), peer_call(), rtol=1e-9, atol=1e-5 * (metric == "standardised")
    )
    return Row(f"{label}, {features.shape[1]} bins", peer_name, find_nearest, peer_call, target)


def with_chi2_kernel(train, labels, test):
    return -additive_chi2_kernel(test, train).max(axis=1)


def with_l1(train, labels, test):
    return KNeighborsClassifier(1, p=1).fit(train, labels).kneighbors(test)[0][:, 0]


def with_scaler(train, labels, test):
    # A bin that is empty in all training rows has no scale.
    scaler = make_pipeline(VarianceThreshold(), StandardScaler())
    model = KNeighborsClassifier(1).fit(scaler.fit_transform(train), labels)
    return model.kneighbors(scaler.transform(test))[0][:, 0]


def iter_rows() -> Iterator[Row]:
    source, items, labels = load_images()
    long = f"CLBP (24,3) of {source}", tk.CLBP(24, 3).transform(items)
    short = f"LBP (8,1) of {source}", tk.LBP().transform(items)
    for metric, (name, features), *peer in (
        ("chi2", long, "additive_chi2_kernel", with_chi2_kernel, 12),
        ("chi2", short, "additive_chi2_kernel", with_chi2_kernel),
        ("l1", long, "KNeighborsClassifier", with_l1),
        ("standardised", long, "KNeighborsClassifier", with_scaler),
    ):
        yield make_row(f"Nearest by {metric}, {name}", features, labels, metric, *peer)
