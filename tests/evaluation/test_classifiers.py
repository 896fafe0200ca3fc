import subprocess
import sys

import joblib
import numpy as np
import pytest
import skimage.data
from PIL import Image
from sklearn.covariance import ledoit_wolf
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

import texturekit as tk
from tests.patch_datasets import make_patch_dataset, save_class_directories
from texturekit.evaluation.models import EarlyStoppingMLP, Linear
from texturekit.evaluation.whitening import WithinClassWhitening


def test_make_classifier_selects_default_metric_by_descriptor():
    def get_metric(*arguments, **options):
        return tk.make_classifier(*arguments, **options)["classifier"].metric

    assert (get_metric("lbp"), get_metric("lbp+ltp")) == ("chi2", "chi2")
    assert {get_metric("moments"), get_metric("lbp+moments"), get_metric(np.mean)} == {
        "standardised"
    }
    assert get_metric("lbp", metric="l1") == "l1"
    assert get_metric("lbp", "knn:metric=euclidean", metric="l1") == "euclidean"


def test_saved_model_predicts_other_image_size_in_new_process(tmp_path):
    data = make_patch_dataset(12, size=64)
    paths = save_class_directories(tmp_path, data)
    names = ["1nn", "linear", "svm", "mlp", "mlp-tiwari"]
    models = [tk.make_classifier("lbp", name).fit(paths, data.labels) for name in names]
    joblib.dump(models, tmp_path / "models.joblib")
    Image.fromarray(skimage.data.brick()[300:451, 100:400]).convert("RGB").save(tmp_path / "a.png")
    code = "import joblib; print(*(m.predict(['a.png'])[0] for m in joblib.load('models.joblib')))"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert output.split() == ["brick"] * len(names)


def test_pipeline_supports_grid_search():
    data = make_patch_dataset()
    grid = {"descriptor__radius": [1, 2], "classifier__C": [1, 30]}
    search = GridSearchCV(tk.make_classifier(tk.LBP(), "svm"), grid, cv=2)
    assert search.fit(data.images, data.labels).best_score_ > 0.8


@pytest.mark.parametrize("name", ["linear", "svm", "mlp"])
def test_classifier_detects_small_difference_under_large_common_variance(name):
    random = np.random.default_rng(0)
    labels = np.arange(120) % 2
    rows = random.normal(size=(120, 1)) * 100 + random.normal(size=(120, 6))
    rows[:, 0] += 12 * labels
    model = tk.make_classifier("moments", name)[1:].fit(rows[:60], labels[:60])
    assert model.score(rows[60:], labels[60:]) > 0.8


@pytest.mark.parametrize("name", ["svm", "mlp"])
def test_classifier_separates_multimodal_classes(name):
    corners = np.random.default_rng(0).integers(0, 2, (200, 2))
    rows = corners + np.random.default_rng(1).normal(0, 0.1, (200, 2))
    labels = corners[:, 0] ^ corners[:, 1]
    model = tk.make_classifier("moments", name)[1:].fit(rows[:100], labels[:100])
    assert model.score(rows[100:], labels[100:]) == 1


@pytest.mark.parametrize("name", ["linear", "svm", "mlp", "mlp-tiwari"])
def test_classifier_fits_singleton_classes_and_constant_features_without_warning(name):
    rows, labels = np.hstack([np.eye(24), np.ones((24, 1))]), np.arange(24)
    model = tk.make_classifier("moments", name)[1:]
    assert model.fit(rows, labels).score(rows, labels) == 1
    assert len(model.fit(np.ones((6, 3)), [0, 1] * 3).predict(np.ones((2, 3)))) == 2


@pytest.mark.parametrize("feature_count", [5, 80])
def test_whitening_matches_shrunk_covariance_distances(feature_count):
    random = np.random.default_rng(0)
    labels = np.arange(40) % 4
    rows = random.normal(size=(40, feature_count)) @ random.normal(
        size=(feature_count, feature_count)
    )
    means = np.array([rows[labels == label].mean(axis=0) for label in range(4)])
    precision = np.linalg.inv(ledoit_wolf(rows - means[labels], assume_centered=True)[0])
    differences = means[1:] - means[0]
    whitened = WithinClassWhitening(0).fit(rows, labels).transform(means)
    whitened_differences = whitened[1:] - whitened[0]
    ratios = (whitened_differences @ whitened_differences.T) / (
        differences @ precision @ differences.T
    )
    np.testing.assert_allclose(ratios, ratios[0, 0])


def test_early_stopping_restores_minimum_validation_loss():
    random = np.random.default_rng(0)
    rows, labels = random.random((200, 8)), random.integers(0, 3, 200)
    model = EarlyStoppingMLP(patience=2, random_state=0)
    model.fit(rows[:100], labels[:100], rows[100:], labels[100:])
    losses = model.validation_losses_
    assert len(losses) == np.argmin(losses) + 3
    probabilities = model.predict_proba(rows[100:])[range(100), labels[100:]]
    assert -np.log(probabilities.clip(2.0**-52)).mean() == pytest.approx(min(losses))
    assert model.network_.coefs_[0].shape == (8, 10)


@pytest.mark.parametrize("C", [0.1, 30])
def test_linear_weights_loss_by_c(C):
    rows = np.random.default_rng(0).normal(size=(60, 3))
    labels = rows[:, 0] + rows[:, 1] ** 2 > 1
    linear = Linear(C).fit(rows, labels)
    errors = labels - linear.predict_proba(rows)[:, 1]
    np.testing.assert_allclose(errors @ rows, linear.model_.coef_[0] / C, atol=0.01)


@parametrize_with_checks([WithinClassWhitening(2), EarlyStoppingMLP(patience=1), Linear()])
def test_estimator_passes_scikit_learn_checks(estimator, check):
    check(estimator)
