"""Paired tests of the accuracies of models that classified the same test images."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import special
from scipy.spatial.distance import pdist

from texturekit._runtime.typing import Array, Floats, Integers, Mask
from texturekit.datasets.dataset import Dataset
from texturekit.evaluation.protocols import Fold
from texturekit.evaluation.runs import Run, concatenate_runs


def build_comparison_table(
    runs: Mapping[tuple[str, str, str], Sequence[Run]], dataset: Dataset, truth: Integers
) -> pd.DataFrame:
    """Return `Results.comparisons`, from the runs by descriptor, classifier and degradation."""
    tables = []
    for degradation in dict.fromkeys(key[2] for key in runs):
        keys = [key for key in runs if key[2] == degradation]
        tests = (concatenate_runs(runs[key]) for key in keys)
        is_correct = np.array([truth[indices] == predicted for indices, predicted in tests])
        order = np.argsort(-is_correct.sum(axis=1), kind="stable")
        folds = [run.fold for run in runs[keys[0]]]
        first, second, columns = compare_models(is_correct[order], dataset, folds)
        models = np.array(keys, object)[order]
        names = {"descriptor": models[first, 0], "classifier": models[first, 1]}
        names |= {"other_descriptor": models[second, 0], "other_classifier": models[second, 1]}
        tables.append(pd.DataFrame({**names, "degradation": degradation, **columns}))
    return pd.concat(tables, ignore_index=True)


def compare_models(
    is_correct: Mask, dataset: Dataset, folds: Sequence[Fold]
) -> tuple[Integers, Integers, dict[str, Array | str | int]]:
    """Test each pair of rows of `is_correct`, whose columns are the test images of all `folds`.

    Return the two row indices of each pair, and the columns of `Results.comparisons`.

    A p-value is the larger of two. One is McNemar's exact test, with the counts scaled so that an
    image area counts once however often it was tested. The other is a t-test whose variance is the
    jackknife's over groups, increased if test images also train, plus that over splits if they
    share test images.
    """
    indices = np.concatenate([fold.test for fold in folds])
    areas = indices if dataset.sources is None else dataset.sources[indices]
    unit, clusters = "image", areas
    if dataset.groups is not None and len(np.unique(dataset.groups[indices])) > 1:
        unit, clusters = "group", dataset.groups[indices]
    area_count, cluster_count = len(np.unique(areas)), len(np.unique(clusters))
    first, second = np.triu_indices(len(is_correct), 1)

    # The number of tests that the row's model got right and the column's got wrong.
    wins = np.array([np.count_nonzero(row & ~is_correct, axis=1) for row in is_correct])
    counts = np.array([wins[first, second], wins[second, first]]) * (area_count / len(indices))
    difference = (counts[0] - counts[1]) / area_count
    # The binomial tail as an incomplete beta function, which also takes fractional counts.
    mcnemar = 2 * special.betainc(counts.max(axis=0), counts.min(axis=0) + 1, 0.5)

    tested = np.unique(indices)
    overlap = np.mean([np.isin(tested, fold.train).mean() for fold in folds])
    variance, degrees = _estimate_variance(is_correct, clusters, folds, len(tested), overlap)
    t_test = 2 * special.stdtr(degrees, -np.abs(difference) / np.sqrt(variance))
    is_independent = cluster_count == len(indices) and not overlap
    p_values = mcnemar if is_independent else np.maximum(mcnemar, t_test)
    p_values = np.where(difference == 0, 1, p_values.clip(0, 1))

    # One added disagreement keeps the interval open where the models never disagree.
    min_variance = ((counts.sum(axis=0) + 1) / area_count - difference**2) / area_count
    radius = special.stdtrit(degrees, 0.975) * np.sqrt(np.maximum(variance, min_variance))
    columns: dict[str, Array | str | int] = {
        "difference": difference,
        "difference_low": (difference - radius).clip(-1),
        "difference_high": (difference + radius).clip(None, 1),
        "n_wins": wins[first, second],
        "n_losses": wins[second, first],
        "p_value": p_values,
        "p_adjusted": adjust_p_values(p_values),
        "unit": unit,
        "n_units": cluster_count,
    }
    return first, second, columns


def adjust_p_values(p_values: Floats) -> Floats:
    """Apply Holm's correction, which bounds the probability of any false positive.

    Examples
    --------
    >>> adjust_p_values(np.array([0.04, 0.01, 0.03])).tolist()
    [0.06, 0.03, 0.06]
    """
    order, adjusted = np.argsort(p_values), np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(0, 1)


def _estimate_variance(
    is_correct: Mask, clusters: Array, folds: Sequence[Fold], image_count: int, overlap: float
) -> tuple[Floats, Floats | float]:
    """Return the variance of each pair's difference, and its degrees of freedom.

    `overlap` is the mean fraction of the `image_count` test images that a split trains on. An image
    also affects the tests that it trains for, and no number of repeats averages that out.
    """
    variance, degrees = _compute_jackknife_variance(is_correct, clusters)
    if image_count == len(clusters):
        return (1 + overlap) * variance, degrees
    splits = np.repeat(range(len(folds)), [len(fold.test) for fold in folds])
    split_variance, split_degrees = _compute_jackknife_variance(is_correct, splits)
    # With few shots, that effect shows between the splits. An atypical image is bad both as a test
    # and as a shot, so the two standard deviations add. The weights were checked by simulation.
    training_variance = overlap * (1 - overlap) * len(folds) * split_variance
    excess = (np.sqrt(variance) + np.sqrt(training_variance)) ** 2 - variance
    variance += np.maximum(overlap * variance, (1 - overlap) * excess)
    total = variance + split_variance
    # Satterthwaite's approximation.
    weights = (variance / total) ** 2 / degrees + (split_variance / total) ** 2 / split_degrees
    return total, 1 / weights


def _compute_jackknife_variance(is_correct: Mask, clusters: Array) -> tuple[Floats, float]:
    """Return the variance of each pair's difference over `clusters`, and its degrees of freedom."""
    _, _, codes, sizes = np.unique_all(clusters)
    sums = np.array([np.bincount(codes, row) for row in is_correct])
    accuracies = (sums.sum(axis=1, keepdims=True) - sums) / (len(codes) - sizes).clip(1)
    accuracies -= accuracies.mean(axis=1, keepdims=True)
    variance = (1 - 1 / len(sizes)) * pdist(accuracies, "sqeuclidean")
    # Kish's effective number of clusters, which is lower if their sizes differ.
    return variance.clip(1e-300), max(1, len(codes) ** 2 / np.sum(sizes**2) - 1)
