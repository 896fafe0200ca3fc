import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.metrics import average_precision_score
from sklearn.pipeline import make_pipeline

import texturekit as tk
from tests.patch_datasets import make_patch_dataset
from texturekit.evaluation import score_retrieval


@given(st.integers(0, 999), st.booleans(), st.booleans())
def test_scores_match_scikit_learn_and_sorting(seed, has_ties, has_groups):
    random = np.random.default_rng(seed)
    rows = random.integers(0, 3, (12, 2)) if has_ties else random.random((12, 2))
    labels, groups = random.integers(0, 4, 12), np.arange(12) // (1 + has_groups)
    scores = score_retrieval(rows, labels, groups=groups if has_groups else None, k=3, metric="l1")
    precisions, hits = [], []
    for distances, label, group in zip(cdist(rows, rows, "cityblock"), labels, groups, strict=True):
        is_relevant, distances = labels[groups != group] == label, distances[groups != group]
        if is_relevant.any():
            precisions.append(average_precision_score(is_relevant, -distances))
            hits += [is_relevant[distances == each].mean() for each in np.sort(distances)[:3]]
    expected = {"mean_average_precision": np.mean(precisions), "precision_at_3": np.mean(hits)}
    assert scores == pytest.approx(expected)


def test_memory_is_far_below_that_of_all_distances():
    rows = np.random.default_rng(0).random((3000, 2))
    score_retrieval(rows[:9], [0] * 9)
    tracemalloc.start()
    score_retrieval(rows, np.arange(3000) % 50, n_jobs=2)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 8 * 3000**2 / 10


def test_precision_at_1_equals_nearest_neighbor_accuracy():
    descriptors = ["lbp", "moments", make_pipeline(tk.LBP(), PCA(3))]
    results = tk.evaluate(make_patch_dataset(), descriptors, degradations="blur", retrieval=True)
    for table in results.table, results.summary:
        np.testing.assert_allclose(table["precision_at_1"], table["accuracy"])
        assert table["precision_at_10"].between(0, 0.8 + 1e-9).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 4}, "searches only 3"),
        ({"k": 0}, "k must"),
        ({"groups": [0, 1]}, "groups must have one value"),
        ({"groups": [0, 1, 0, 1]}, "no query has"),
        ({"groups": [0] * 4}, "no query has"),
        ({"references": [[1]]}, "together"),
        ({"references": [[1, 2]], "reference_labels": [0]}, "columns"),
    ],
)
def test_bad_arguments_are_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        score_retrieval([[0], [1], [2], [3]], [0, 1, 0, 1], **options)
