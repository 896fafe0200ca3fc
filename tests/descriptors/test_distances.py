import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics.pairwise import additive_chi2_kernel

from tests.reference.distances import compute_distances
from texturekit.descriptors.distances import HISTOGRAM_METRICS, METRICS, pairwise_distances


def generate_histograms(rng, row_count, bin_count):
    counts = rng.poisson(rng.exponential(2, bin_count), (row_count, bin_count))
    counts[:, 0] += 1
    return counts


@pytest.mark.parametrize("metric", METRICS)
@given(seed=st.integers(0, 999), bin_count=st.sampled_from([1, 3, 10, 67, 2000]))
def test_pairwise_distances_match_reference(metric, seed, bin_count):
    rng = np.random.default_rng(seed)
    queries, references = (
        generate_histograms(rng, 35, bin_count),
        generate_histograms(rng, 20, bin_count),
    )
    np.testing.assert_allclose(
        pairwise_distances(queries, references, metric, n_jobs=2),
        compute_distances(queries, references, metric),
        rtol=1e-11,
        atol=1e-13,
    )


def test_chi2_matches_scikit_learn():
    table = np.random.default_rng(0).random((20, 9))
    np.testing.assert_allclose(pairwise_distances(table), -additive_chi2_kernel(table))


@pytest.mark.parametrize("metric", METRICS)
def test_distance_increases_as_histogram_overlap_decreases(metric):
    probabilities = np.linspace(1, 0, 11)
    row = pairwise_distances([[1, 0]], np.column_stack([probabilities, 1 - probabilities]), metric)[
        0
    ]
    assert row[0] == 0
    assert (np.diff(row) > 0).all()
    assert np.isfinite(row[-1])


@pytest.mark.parametrize("metric", HISTOGRAM_METRICS)
def test_empty_histogram_has_zero_distance_only_to_empty_histogram(metric):
    table = pairwise_distances([[0, 0], [1, 0]], metric=metric)
    assert table[0, 0] == 0
    assert 0.5 < table[0, 1] < np.inf


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_standardised_metric_excludes_constants_and_rounding_noise(dtype):
    rng = np.random.default_rng(0)
    varying = (rng.normal(size=(300, 2)) * [1e-4, 1e3]).astype(dtype)
    rounding_noise = np.where(rng.random(300) < 0.5, dtype(0.3), np.nextafter(dtype(0.3), dtype(1)))
    constant = np.column_stack([np.full(300, 0.1), rounding_noise, rng.normal(size=300) * 1e-15])
    table = np.hstack([varying, constant.astype(dtype)])
    queries = table[:5] + np.array([0, 0, 1, 1, 1], dtype)
    np.testing.assert_allclose(
        pairwise_distances(queries, table, "standardised"),
        compute_distances(varying[:5], varying, "standardised"),
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2],), "queries must be a table"),
        (([[1, 2]], [[1]]), "2 features but references have 1"),
        (([[1, np.nan]], [[1, 2]]), "NaN"),
        (([[1, 2]], [[1, np.inf]]), "infinity"),
        (([[1, -2]],), "'chi2' compares histograms"),
        (([[1, 2]], None, "cosine"), "metric must be one of chi2, "),
    ],
)
def test_pairwise_distances_reject_invalid_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        pairwise_distances(*arguments)
