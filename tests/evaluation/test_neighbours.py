import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from texturekit.descriptors import search
from texturekit.descriptors.distances import HISTOGRAM_METRICS, METRICS, pairwise_distances
from texturekit.evaluation.neighbours import NearestNeighbours

TABLES = {
    "plain": lambda random, shape: random.random(shape),
    "sparse": lambda random, shape: random.random(shape) * (random.random(shape) < 0.2),
    "ties": lambda random, shape: random.integers(0, 3, shape),
    "below float32 resolution": lambda random, shape: 1 + 1e-9 * random.random(shape),
    "near float32 resolution": lambda random, shape: (
        random.integers(0, 2, (shape[0], 1)) + 1e-6 * random.random(shape)
    ),
    "rows of all scales": lambda random, shape: (
        random.random(shape) * 10.0 ** random.integers(-60, 60, (shape[0], 1))
    ),
    "columns of all scales": lambda random, shape: (
        random.random(shape) * 10.0 ** random.integers(-12, 12, shape[1])
    ),
    "zeros": lambda random, shape: np.zeros(shape),
}


@parametrize_with_checks(
    [NearestNeighbours(), NearestNeighbours(3, "euclidean"), NearestNeighbours(3, "chi2")]
)
def test_nearest_neighbours_passes_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", TABLES)
@settings(max_examples=25)
@given(
    seed=st.integers(0, 999),
    row_count=st.sampled_from([1, 5, 64, 65, 600]),
    feature_count=st.sampled_from([1, 2, 10, 127, 301]),
    k=st.sampled_from([1, 1, 3, 20, 600]),
)
def test_kneighbors_matches_float64_distances(metric, kind, seed, row_count, feature_count, k):
    table = TABLES[kind](np.random.default_rng(seed), (row_count + 20, feature_count))
    if metric not in HISTOGRAM_METRICS and seed % 2:
        table = -table
    train, test, k = table[:row_count], table[-25:], min(k, row_count)
    model = NearestNeighbours(k, metric).fit(train, np.arange(row_count))
    distances, indices = model.kneighbors(test)
    expected = pairwise_distances(test, train, metric)
    np.testing.assert_array_equal(indices, expected.argsort(axis=1, kind="stable")[:, :k])
    np.testing.assert_array_equal(distances, np.take_along_axis(expected, indices, axis=1))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("size", [1e-100, 1e25, 1e100])
def test_kneighbors_accepts_queries_of_another_scale(metric, size):
    train, test = np.random.default_rng(0).random((2, 70, 6))
    _, indices = NearestNeighbours(1, metric).fit(train, range(70)).kneighbors(test * size)
    expected = pairwise_distances(test * size, train, metric).argmin(axis=1)
    np.testing.assert_array_equal(indices[:, 0], expected)


@pytest.mark.parametrize("metric", METRICS)
def test_predict_prefers_first_of_equal_rows(metric):
    train = np.random.default_rng(0).random((200, 30))
    train[[130, 67, 199]] = train[70]
    model = NearestNeighbours(1, metric).fit(train, range(200))
    assert model.predict(train[[199]] * 1.001).tolist() == [67]


def test_standardised_metric_preserves_ties():
    model = NearestNeighbours().fit([[2], [0], [7]], ["first", "second", "far"])
    assert model.predict([[1]]).tolist() == ["first"]


def test_predict_breaks_vote_ties_by_nearest_row():
    model = NearestNeighbours(4, "l1").fit([[0], [1], [2], [3], [9]], list("zaazm"))
    assert model.predict([[0.1], [1.1]]).tolist() == ["z", "a"]
    probabilities = model.predict_proba([[0.1], [1.1]])
    np.testing.assert_allclose(probabilities, [[0.5, 0, 0.5]] * 2)
    assert probabilities.argmax(axis=1).tolist() == [2, 0]


def test_predict_proba_matches_scaled_scikit_learn_classifier():
    random = np.random.default_rng(0)
    train = random.normal(size=(200, 5)) * [1, 10, 100, 0.01, 1]
    test = random.normal(size=(90, 5)) * [50, 10, 1, 0.01, 1]
    labels = random.integers(0, 4, 200)
    reference = make_pipeline(StandardScaler(), KNeighborsClassifier(5)).fit(train, labels)
    model = NearestNeighbours(5).fit(train, labels)
    np.testing.assert_allclose(model.predict_proba(test), reference.predict_proba(test))


@pytest.mark.parametrize("metric", METRICS)
def test_kneighbors_is_unchanged_by_threads_pickling_and_input_edits(metric):
    train, test = np.random.default_rng(0).random((2, 700, 40))
    model = NearestNeighbours(3, metric).fit(train, np.arange(700) % 7)
    expected = model.kneighbors(test)
    train[:] = 0
    restored = pickle.loads(pickle.dumps(model)).set_params(n_jobs=2)
    np.testing.assert_array_equal(restored.kneighbors(np.asfortranarray(test)), expected)
    assert len(search._select_nearest.signatures) == 1


def test_predict_memory_is_independent_of_pair_count():
    train, test = np.random.default_rng(0).random((2, 10_000, 4))
    model = NearestNeighbours(metric="chi2").fit(train, np.arange(10_000) % 7)
    model.predict(test[:1])
    tracemalloc.start()
    model.predict(test)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < len(train) * len(test) / 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "k must be an integer of at least 1"),
        ({"k": 3}, "k is 3, but there are only 2"),
        ({"metric": "chi"}, "metric must be one of"),
        ({"metric": "intersection"}, "use 'standardised'"),
    ],
)
def test_fit_rejects_invalid_parameters(options, message):
    with pytest.raises(ValueError, match=message):
        NearestNeighbours(**options).fit([[1], [-1]], [0, 1])


def test_fit_accepts_singleton_classes_without_warning():
    labels = np.array([f"class {i}" for i in range(30)], object)
    model = NearestNeighbours().fit(np.eye(30), labels)
    assert model.predict(np.eye(30)).tolist() == labels.tolist()
