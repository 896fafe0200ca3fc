import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import cdist

import texturekit as tk
from tests.patch_datasets import make_patch_dataset
from texturekit.evaluation.comparisons import compare_models
from texturekit.evaluation.protocols import Fold


def compare_rows(is_correct, tests, **origins):
    """Return the columns for models that were tested on the index arrays `tests`."""
    count = np.max(np.concatenate(tests)) + 1
    data = tk.Dataset(np.zeros((count, 1, 1)), np.zeros(count), **origins)
    folds = [Fold("", test[:0], test, test[:0], "given") for test in tests]
    return compare_models(np.array(is_correct), data, folds)[2]


@given(st.integers(0, 60), st.integers(0, 60), st.integers(2, 300), st.integers(1, 4))
def test_p_value_is_mcnemar_exact_however_often_split_repeats(wins, losses, ties, repeats):
    is_correct = np.repeat([[True, False, True], [False, True, True]], [wins, losses, ties], 1)
    columns = compare_rows(
        np.tile(is_correct, repeats), [np.arange(wins + losses + ties)] * repeats
    )
    expected = stats.binomtest(wins, wins + losses).pvalue if wins + losses else 1
    assert columns["p_value"] == pytest.approx([expected], abs=1e-12 if repeats == 1 else 1e-3)
    assert columns["difference"] == pytest.approx([(wins - losses) / (wins + losses + ties)])


@pytest.mark.parametrize("keyword", ["groups", "sources"])
def test_equal_clusters_give_paired_t_test_of_their_accuracies(keyword):
    random = np.random.default_rng(0)
    is_correct = random.random((2, 8, 100)) < random.uniform([[[0.6]], [[0.3]]], 1, (2, 8, 1))
    columns = compare_rows(
        is_correct.reshape(2, -1), [np.arange(800)], **{keyword: np.arange(800) // 100}
    )
    expected = stats.ttest_rel(*is_correct.mean(axis=2))
    assert columns["n_units"] == 8
    if keyword == "sources":  # Copies count as one image in McNemar's test too.
        assert columns["p_value"] >= expected.pvalue
    else:
        assert columns["p_value"] == pytest.approx([expected.pvalue])
        interval = columns["difference_low"][0], columns["difference_high"][0]
        assert interval == pytest.approx(expected.confidence_interval())


@pytest.mark.parametrize(
    ("group_count", "draw_count", "draw_std"),
    [(0, 1, 0), (4, 1, 0), (30, 1, 0), (0, 20, 0), (0, 20, 0.7), (12, 10, 0.3)],
)
def test_false_positive_rate_is_controlled(group_count, draw_count, draw_std):
    """Each model has its own random effect of each image, group and draw, all with mean 0."""
    random, p_values = np.random.default_rng(0), []
    for _ in range(20):
        groups = random.choice(group_count or 1, 600, p=random.dirichlet([3] * (group_count or 1)))
        skill = random.normal(size=(40, 600)) + random.normal(size=600)
        skill += random.normal(size=(40, group_count))[:, groups] if group_count else 0
        noise = random.normal(
            random.normal(0, draw_std, (40, draw_count, 1)), 0.5, (40, draw_count, 600)
        )
        is_correct = (skill[:, None] + noise > -1).reshape(40, -1)
        p_values.append(
            compare_rows(is_correct, [np.arange(600)] * draw_count, groups=groups)["p_value"]
        )
    assert np.mean(np.array(p_values) < 0.05) < 0.06


@pytest.mark.parametrize(("cv", "repeats"), [("kfold", 3), ("group-kfold", 1), ("shots:n=5", 20)])
def test_false_positive_rate_is_controlled_for_fitted_classifiers(cv, repeats):
    """Every model is the nearest neighbour on its own features, from one distribution."""
    random, labels, groups = np.random.default_rng(0), np.arange(240) % 6, np.arange(240) % 48
    has_groups = cv != "kfold"
    data = tk.Dataset(np.zeros((240, 1, 1)), labels, groups if has_groups else None)
    folds, is_correct = tk.evaluation.make_folds(data, cv, repeats=repeats), []
    for _ in range(120):
        rows = random.normal(1.6 * np.eye(6)[labels], 0.7 if has_groups else 1)
        rows += has_groups * random.normal(0, 0.7, (48, 6))[groups]
        distances = cdist(rows, rows)
        nearest = [f.train[distances[np.ix_(f.test, f.train)].argmin(axis=1)] for f in folds]
        is_correct.append(labels[np.hstack(nearest)] == labels[np.hstack([f.test for f in folds])])
    p_values = compare_models(np.array(is_correct), data, folds)[2]["p_value"]
    assert np.mean(p_values < 0.05) < 0.07


def test_results_compare_every_pair_with_holm_correction():
    descriptors = {"mean": np.mean, "lbp": "lbp", "constant": lambda image: [0]}
    results = tk.evaluate(
        make_patch_dataset(30, size=16), descriptors, cv="half", degradations="blur"
    )
    assert results.comparisons["degradation"].tolist() == ["clean"] * 3 + ["blur:sigma=1"] * 3
    for degradation, rows in results.comparisons.groupby("degradation"):
        for row in rows.itertuples():
            first, second = (
                results.predictions(name, degradation=degradation).eval("true == predicted")
                for name in (row.descriptor, row.other_descriptor)
            )
            wins, losses = (first & ~second).sum(), (second & ~first).sum()
            assert (row.n_wins, row.n_losses) == (wins, losses)
            assert row.difference == pytest.approx((wins - losses) / 45)
            assert row.p_value == pytest.approx(stats.binomtest(wins, max(1, wins + losses)).pvalue)
        rows = rows.sort_values("p_value")
        expected = (rows["p_value"] * [3, 2, 1]).cummax().clip(upper=1)
        np.testing.assert_allclose(rows["p_adjusted"], expected)
    expected = [1, *results.comparisons["p_adjusted"][:2]]
    assert results.summary["p_vs_best"][:3].tolist() == expected


def test_report_finds_difference_that_overlapping_intervals_hide(tmp_path):
    values = np.repeat([[0, 0], [1, 1], [1, 1], [0, 1], [0, 0], [1, 1]], [1, 1, 30, 9, 60, 1], 0)
    data = tk.Dataset(values[:, None].astype(np.uint8), [0, 1] + [0] * 99 + [1])
    descriptors = {"left": lambda image: image[0, :1], "right": lambda image: image[0, 1:]}
    results = tk.evaluate(data, descriptors, cv=[([0, 1], range(2, 102))], allow_copies=True)
    assert results.summary["accuracy_low"][0] < results.summary["accuracy_high"][1]
    assert results.summary["p_vs_best"][1] == pytest.approx(2 / 2**9)
    assert "better than the other" in results.save(tmp_path).read_text()
