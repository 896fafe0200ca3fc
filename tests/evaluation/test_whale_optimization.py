import numpy as np
import pytest

from tests.reference.whale_optimization import iter_populations
from texturekit.evaluation import whale_search


def compute_sphere(points):
    return (points**2).sum(axis=-1)


def compute_rastrigin(points):
    return (points**2 + 10 - 10 * np.cos(2 * np.pi * points)).sum(axis=-1)


def compute_ackley(points):
    waves = np.cos(2 * np.pi * points).mean(axis=-1)
    return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt((points**2).mean(axis=-1))) - np.exp(waves)


def test_whale_search_matches_reference_populations():
    low, high, scored = np.array([-5.0, -1, 2, -3]), np.array([5.0, 4, 3, 9]), []

    def record_points(points):
        scored.append(points.copy())
        points -= 2.5  # The objective may modify its input.
        return compute_rastrigin(points)

    result = whale_search(record_points, low, high, agents=7, iterations=25, random_state=3)
    random = np.random.default_rng(3)
    expected = list(
        iter_populations(lambda point: compute_rastrigin(point - 2.5), low, high, 7, 25, random)
    )
    np.testing.assert_allclose(scored, expected, atol=1e-9)
    losses = compute_rastrigin(np.array(scored) - 2.5)
    np.testing.assert_array_equal(result.history, np.minimum.accumulate(losses.min(axis=1)))
    assert result.loss == losses.min() == compute_rastrigin(result.best - 2.5)


@pytest.mark.parametrize(
    ("function", "bound"), [(compute_sphere, 100), (compute_rastrigin, 5.12), (compute_ackley, 32)]
)
def test_whale_search_finds_shifted_2d_minimum(function, bound):
    shift = bound * np.array([0.4, -0.3])
    minima = [
        whale_search(lambda x: function(x - shift), -bound, [bound] * 2, random_state=seed).best
        for seed in range(5)
    ]
    np.testing.assert_allclose(np.median(minima, axis=0), shift, atol=bound / 1000)


def test_whale_search_is_biased_to_origin():
    bounds, shift = np.full(30, 100), np.random.default_rng(0).uniform(-50, 50, 30)
    assert whale_search(compute_sphere, -bounds, bounds).loss < 1e-50
    shifted = whale_search(lambda points: compute_sphere(points - shift), -bounds, bounds)
    assert 1 < shifted.loss < shifted.history[0] / 5


def test_whale_search_returns_start_without_improvement():
    result = whale_search(lambda x: np.ones(len(x)), 0, [4, 4], start=[1, 3], iterations=5)
    assert result.best.tolist() == [1, 3]


def test_whale_search_ranks_nan_last():
    result = whale_search(lambda x: np.where(x[:, 0] < 1, np.nan, x[:, 0]), [-3], [3])
    assert result.loss == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"low": 0, "high": 1}, "one number per dimension"),
        ({"low": [0, 0, 0]}, "one number per dimension"),
        ({"low": 2}, "must not exceed"),
        ({"low": -np.inf}, "finite"),
        ({"agents": 0}, "agents"),
        ({"iterations": 2.5}, "iterations"),
        ({"start": [0, 0, 0]}, "start must be"),
        ({"start": [0, 2]}, "between low and high"),
        ({"objective": np.sum}, "one loss per row"),
        ({"objective": lambda x: np.full(len(x), np.nan)}, "no finite loss"),
    ],
)
def test_whale_search_rejects_invalid_arguments(settings, message):
    with pytest.raises(ValueError, match=message):
        whale_search(
            **{"objective": compute_sphere, "low": 0, "high": [1, 1], "iterations": 3} | settings
        )
