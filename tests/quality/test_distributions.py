import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import texturekit as tk
from tests.reference import quality as reference
from texturekit import quality
from texturekit.quality.set_statistics import MAX_SAMPLES, FeatureSource, accumulate_statistics

ignore_few_samples = pytest.mark.filterwarnings("ignore:few samples")


def make_features(n, d, seed):
    random = np.random.default_rng(seed)
    return random.normal(size=(n, d)) @ random.normal(size=(d, d)) + random.normal(size=d)


@pytest.mark.parametrize("d", [1, 7, 60])
def test_frechet_distance_matches_reference(d):
    a, b = make_features(400, d, 0), make_features(300, d, 1)
    assert quality.frechet_distance(a, b) == pytest.approx(
        reference.compute_frechet(a, b), rel=1e-8
    )


@ignore_few_samples
@given(st.integers(2, 30), st.integers(2, 30), st.integers(1, 20), st.integers(0, 99))
def test_frechet_distance_is_exact_and_symmetric_for_singular_covariances(n_a, n_b, d, seed):
    units = 10.0 ** np.random.default_rng(seed).integers(-4, 3, d)
    a, b = make_features(n_a, d, seed) * units, make_features(n_b, d, seed + 1) * units
    a, b = np.c_[a, a[:, :2], np.ones(n_a)], np.c_[b, np.zeros((n_b, min(d, 2) + 1))]
    expected = pytest.approx(reference.compute_frechet_by_svd(a, b), rel=1e-9)
    assert quality.frechet_distance(a, b) == expected
    assert quality.frechet_distance(b, a) == expected
    assert quality.frechet_distance(a, a) == 0
    assert 0 <= quality.frechet_distance(a, a[::-1]) <= 1e-9 * a.var(axis=0).sum()


@ignore_few_samples
@pytest.mark.parametrize("n", [560, 700])
def test_frechet_distance_matches_reference_for_many_features(n):
    a, b = make_features(n, 600, 0).astype(np.float32), make_features(700, 600, 1)
    expected = reference.compute_frechet_by_svd(a.astype(float), b)
    assert quality.frechet_distance(a, b) == pytest.approx(expected, rel=1e-8)


@ignore_few_samples
def test_frechet_distance_handles_constant_sets():
    assert quality.frechet_distance(np.zeros((9, 2)), np.ones((9, 2))) == 2
    a = make_features(9, 2, 0)
    expected = reference.compute_frechet_by_svd(a, np.ones((9, 2)))
    assert quality.frechet_distance(a, np.ones((9, 2))) == pytest.approx(expected)


def test_few_samples_warn_for_fid_and_do_not_bias_kid():
    a, b = np.random.default_rng(0).normal(size=(2, 20, 2048))
    with pytest.warns(tk.TextureWarning, match="features_a has 20.*KID"):
        distance = quality.frechet_distance(a, b)
    assert (distance > 1000, distance.n_a, distance.n_b) == (True, 20, 20)
    assert abs(quality.kernel_distance(a, b)) < 0.02 < quality.kernel_distance(a, b + 0.2)
    assert repr(pickle.loads(pickle.dumps(distance))) == repr(distance)


@pytest.mark.parametrize("n", [2, 50, 1100])
def test_kernel_distance_matches_unbiased_estimate(n):
    a, b = make_features(n, 5, 0), make_features(1030, 5, 1)
    assert quality.kernel_distance(a, b) == pytest.approx(reference.compute_kid(a, b))


@pytest.mark.parametrize("distance", [quality.frechet_distance, quality.kernel_distance])
@pytest.mark.parametrize(
    ("table", "message"),
    [
        (np.ones((1, 3)), "at least 2 samples, but features_b has 1"),
        (np.ones((9, 4)), "3 columns, but features_b has 4"),
        (np.ones(3), "one vector per row"),
        (np.full((9, 3), np.nan), "NaN"),
    ],
)
def test_distances_reject_invalid_tables(distance, table, message):
    with pytest.raises(ValueError, match=message):
        distance(make_features(20, 3, 0), table)


@pytest.mark.parametrize("n", [MAX_SAMPLES, MAX_SAMPLES + 1, 20_000])
def test_accumulate_statistics_matches_whole_table(n):
    table = np.c_[np.arange(n), make_features(n, 4, 0) + 1e6]
    statistics = accumulate_statistics(np.array_split(table, 333), FeatureSource(), "the set")
    assert statistics.n == n
    np.testing.assert_allclose(statistics.mean, table.mean(axis=0))
    np.testing.assert_allclose(statistics.covariance, np.cov(table.T), atol=1e-5)
    sampled_indices = statistics.samples[:, 0]
    assert len(set(sampled_indices)) == MAX_SAMPLES
    assert sampled_indices.mean() == pytest.approx(n / 2, rel=0.03)


def test_accumulate_statistics_uses_bounded_memory():
    def measure_peak_bytes(batch_count):
        tracemalloc.start()
        accumulate_statistics(
            (make_features(100, 30, seed) for seed in range(batch_count)),
            FeatureSource(),
            "the set",
        )
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_bytes(300) < 1.1 * measure_peak_bytes(70)
