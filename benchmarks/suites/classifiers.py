"""Fitting `linear` and `svm` to three images of each of 2,000 classes and classifying further
ones, against scikit-learn's solvers with the same settings. The features are whitened draws around
random class means. Each label ends with our accuracy and the peer's. The peer is timed once.
"""

import functools
import time
from collections.abc import Iterator

import numpy as np
from sklearn.svm import SVC

import texturekit as tk
from benchmarks.harness import Row
from texturekit.evaluation.models import QuietLogisticRegression

TITLE = "Thousands of classes"
CLASS_COUNT, TRAIN_COUNT = 2000, 6000


def compute_accuracy(model, rows: np.ndarray, labels: np.ndarray) -> float:
    model.fit(rows[:TRAIN_COUNT], labels[:TRAIN_COUNT])
    return model.score(rows[TRAIN_COUNT:], labels[TRAIN_COUNT:])


def iter_rows() -> Iterator[Row]:
    regression = QuietLogisticRegression(alpha=1 / 30, solver="lbfgs", max_iter=300)
    for name, feature_count, spread, test_count, peer_name, peer in (
        ("linear", 13, 0.5, 2000, "LogisticRegression", regression),
        ("linear", 200, 1.6, 2000, "LogisticRegression", regression),
        ("svm", 200, 1.6, 100, "SVC", SVC(C=30)),
    ):
        labels = np.arange(TRAIN_COUNT + test_count) % CLASS_COUNT
        random, pipeline = np.random.default_rng(0), tk.make_classifier("moments", name)
        rows = random.normal(random.normal(size=(CLASS_COUNT, feature_count))[labels], spread)
        rows = pipeline[1:-1].fit(rows[:TRAIN_COUNT], labels[:TRAIN_COUNT]).transform(rows)
        start = time.perf_counter()
        peer_accuracy = compute_accuracy(peer, rows, labels)
        peer_seconds = time.perf_counter() - start
        call = functools.partial(compute_accuracy, pipeline[-1], rows, labels)
        label = f"`{name}`, {feature_count} features, {test_count:,} tests"
        yield Row(f"{label}: {call():.1%} and {peer_accuracy:.1%}", peer_name, call, peer_seconds)
