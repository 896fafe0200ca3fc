"""Scores, all from a confusion matrix with the true classes in its rows."""

import math

import numpy as np

from texturekit._runtime.typing import Array, Floats, Integers

Z_95 = 1.959963984540054


def compute_confusion_matrix(truth: Integers, predicted: Integers, class_count: int) -> Integers:
    """Count each pair of true and predicted class indices."""
    counts = np.bincount(truth * class_count + predicted, minlength=class_count**2)
    return counts.reshape(class_count, class_count)


def compute_class_scores(counts: Integers) -> dict[str, Floats]:
    """Score each class against the rest.

    A class with no test image scores NaN. One that is never predicted has a precision of 0.
    """
    true_positives, total = counts.diagonal(), counts.sum()
    actual, predicted = counts.sum(axis=1), counts.sum(axis=0)
    true_negatives = total - actual - predicted + true_positives
    scores = {
        "precision": _divide_counts(true_positives, predicted, 0),
        "sensitivity": _divide_counts(true_positives, actual, 0),
        "specificity": _divide_counts(true_negatives, total - actual, np.nan),
        "f_score": _divide_counts(2 * true_positives, actual + predicted, 0),
        "one_vs_rest_accuracy": (true_positives + true_negatives) / total,
    }
    return {name: np.where(actual > 0, values, np.nan) for name, values in scores.items()}


def compute_macro_scores(counts: Integers) -> dict[str, float]:
    """Average `compute_class_scores` over the classes that have test images."""
    is_tested, scores = counts.any(axis=1), compute_class_scores(counts)
    return {name: float(values[is_tested].mean()) for name, values in scores.items()}


def compute_wilson_interval(accuracy: float, image_count: int) -> tuple[float, float]:
    """Return Wilson's 95% confidence interval, which is valid near 0 and 1 too.

    Examples
    --------
    >>> [round(end, 3) for end in compute_wilson_interval(1.0, 20)]
    [0.839, 1.0]
    """
    weight = Z_95**2 / image_count
    center = (accuracy + weight / 2) / (1 + weight)
    radius = math.sqrt(weight * (accuracy * (1 - accuracy) + weight / 4)) / (1 + weight)
    return min(max(center - radius, 0.0), accuracy), max(min(center + radius, 1.0), accuracy)


def _divide_counts(numerator: Array, denominator: Array, default: float) -> Floats:
    ratios = np.full(len(numerator), default, float)
    return np.divide(numerator, denominator, out=ratios, where=denominator > 0)
