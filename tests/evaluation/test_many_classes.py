import numpy as np
import pytest
from sklearn.svm import SVC

import texturekit as tk
from texturekit.evaluation import models


def make_rows(class_count, feature_count, spread):
    """Return the rows and labels of a training set with unequal classes, and of a test set."""
    random = np.random.default_rng(0)
    means = random.normal(size=(class_count, feature_count))
    train = random.permutation(np.repeat(range(class_count), random.integers(1, 8, class_count)))
    test = np.arange(3 * class_count) % class_count
    return [x for y in (train, test) for x in (random.normal(means[y], spread), y.astype(str))]


@pytest.mark.parametrize(("C", "spread"), [(30, 0.3), (30, 2), (0.1, 1)])
def test_svm_solver_matches_libsvm(monkeypatch, C, spread):
    monkeypatch.setattr(models, "_MAX_FEW_CLASSES", 2)
    monkeypatch.setattr("texturekit.evaluation.many_class_svm._BLOCK_ROWS", 30)
    rows, labels, queries, _ = make_rows(40, 4, spread)
    rows[1] = rows[0]
    options = {"C": C, "tol": 1e-7, "decision_function_shape": "ovo"}
    model, expected = (cls(**options).fit(rows, labels) for cls in (models.QuietSVC, SVC))
    decisions = model.decision_function(queries)
    np.testing.assert_allclose(decisions, expected.decision_function(queries), atol=1e-3)
    np.testing.assert_array_equal(model.predict(queries), SVC.predict(model, queries))
    # A saved model has the attributes that libsvm set.
    vars(model).update(vars(expected))
    np.testing.assert_array_equal(model.predict(queries), expected.predict(queries))


def test_svm_leaves_other_options_to_libsvm(monkeypatch):
    monkeypatch.setattr(models, "_MAX_FEW_CLASSES", 2)
    rows, labels, _, _ = make_rows(9, 4, 1)
    for options in {"kernel": "linear"}, {"class_weight": "balanced"}:
        model, expected = (cls(**options).fit(rows, labels) for cls in (models.QuietSVC, SVC))
        np.testing.assert_array_equal(model.dual_coef_, expected.dual_coef_)


@pytest.mark.parametrize(("feature_count", "spread"), [(5, 0.3), (20, 0.8), (200, 2)])
def test_linear_solver_is_as_accurate_as_scikit_learn(monkeypatch, feature_count, spread):
    rows, labels, queries, truth = make_rows(300, feature_count, spread)
    model = tk.make_classifier("moments", "linear")[1:].fit(rows, labels)
    accuracy = model.score(queries, truth)
    np.testing.assert_allclose(model.predict_proba(queries).sum(axis=1), 1)
    monkeypatch.setattr(models, "_MAX_FEW_CLASSES", 300)
    assert accuracy >= model.fit(rows, labels).score(queries, truth) - 0.01


@pytest.mark.parametrize("name", ["linear", "svm"])
def test_many_singleton_classes_and_constant_features_fit_without_warning(name):
    rows, labels = np.random.default_rng(0).normal(size=(260, 8)), np.arange(260)
    model = tk.make_classifier("moments", name)[1:]
    assert model.fit(rows, labels).score(rows, labels) == 1
    assert len(model.fit(np.ones((260, 3)), labels).predict(np.ones((2, 3)))) == 2
