"""Logistic regression for thousands of classes, on features that are whitened within classes.

The solver starts from the class mean that is nearest in angle, and leaves it only for weights that
classify clearly more training rows. It stops when it classifies them all: beyond that, with few
images a class, a lower loss only overfits.
"""

from typing import Any

import numpy as np
from scipy import optimize, special
from sklearn.preprocessing import normalize

from texturekit._runtime.threads import split_range
from texturekit._runtime.typing import Array, Floats, Integers

# A block's scores stay in the cache from the first matrix product to the second.
_BLOCK_ROWS = 128
_TEMPERATURE_ROWS = 256
_MAX_ITERATIONS, _MAX_STALLED_ITERATIONS = 300, 15
# The fraction of the training rows that counts as a gain, and as the last errors.
_MIN_GAIN = 0.003
_TOLERANCE = 1e-4
# Each class's weights turn about this fraction of its mean, which decouples them from its
# intercept. It was chosen by the number of steps, on validation tiles of Brodatz.
_PIVOT_FRACTION = 0.7
_MIN_LOG_PROBABILITY = -30  # Avoids denormal numbers, which are slow.


def fit_weights(rows: Floats, codes: Integers, C: float) -> tuple[Floats, Floats, int]:
    """Return each class's coefficients and intercept, and the number of L-BFGS iterations."""
    center = rows.mean(axis=0)
    rows, means = rows - center, np.zeros((codes.max() + 1, rows.shape[1]))
    np.add.at(means, codes, rows)
    means /= np.bincount(codes)[:, None]
    inputs = np.column_stack([rows, np.ones(len(rows))]).astype(np.float32)
    # Distances would penalize small classes, whose means have more noise and so are longer.
    best = _scale_weights(np.pad(normalize(means), ((0, 0), (0, 1))), inputs, codes, C)
    initial_errors = error_count = _compute_loss(best, inputs, codes, C)[2]
    pivots, min_gain = _PIVOT_FRACTION * means, _MIN_GAIN * len(rows)
    iteration = best_iteration = 0

    def shift_intercepts(values: Floats, sign: int) -> Floats:
        weights = values.reshape(best.shape).copy()
        weights[:, -1] += sign * np.vecdot(weights[:, :-1], pivots)
        return weights

    def compute_objective(parameters: Floats) -> tuple[float, Floats]:
        nonlocal error_count
        loss, gradient, error_count = _compute_loss(
            shift_intercepts(parameters, -1), inputs, codes, C
        )
        gradient[:, :-1] -= gradient[:, -1:] * pivots
        return loss, gradient.ravel()

    def record_iteration(intermediate_result: Any) -> None:
        nonlocal best, iteration, best_iteration
        iteration += 1
        if error_count <= initial_errors - min_gain:
            best, best_iteration = shift_intercepts(intermediate_result.x, -1), iteration
        if error_count < min_gain or iteration - best_iteration >= _MAX_STALLED_ITERATIONS:
            raise StopIteration

    if initial_errors >= min_gain:
        optimize.minimize(
            compute_objective,
            shift_intercepts(best, 1).ravel(),
            jac=True,
            method="L-BFGS-B",
            callback=record_iteration,
            options={
                "maxiter": _MAX_ITERATIONS,
                "ftol": _TOLERANCE,
                "gtol": _TOLERANCE * len(rows),
            },
        )
    return best[:, :-1].copy(), best[:, -1] - best[:, :-1] @ center, iteration


def _scale_weights(weights: Floats, inputs: Array, codes: Integers, C: float) -> Floats:
    """Return the multiple of `weights` with the lowest loss, estimated on evenly spaced rows."""
    sample = np.linspace(0, len(inputs) - 1, _TEMPERATURE_ROWS).astype(np.int64)
    scores = inputs[sample] @ weights.T
    scores -= scores[np.arange(len(sample)), codes[sample], None]
    penalty = np.sum(weights[:, :-1] ** 2) / (2 * C * len(inputs))

    def compute_mean_loss(log_scale: float) -> float:
        scale = np.exp(log_scale)
        return special.logsumexp(scale * scores, axis=1).mean() + scale**2 * penalty

    result = optimize.minimize_scalar(compute_mean_loss, bounds=(-15, 10), options={"xatol": 0.05})
    return weights * np.exp(result.x)


def _compute_loss(
    weights: Floats, inputs: Array, codes: Integers, C: float
) -> tuple[float, Floats, int]:
    """Return the penalized loss, its gradient and the number of misclassified rows."""
    columns = weights.T.astype(np.float32, order="C")
    gradient, loss, error_count = np.zeros_like(columns), 0.0, 0
    for block in split_range(len(inputs), max(_BLOCK_ROWS, inputs.shape[1])):
        scores = inputs[block] @ columns
        targets = np.arange(len(scores)), codes[block]
        scores -= scores.max(axis=1, keepdims=True)
        loss -= scores[targets].sum(dtype=np.float64)
        error_count += int(np.count_nonzero(scores[targets]))
        np.exp(np.maximum(scores, _MIN_LOG_PROBABILITY, out=scores), out=scores)
        sums = scores.sum(axis=1)
        loss += np.log(sums).sum(dtype=np.float64)
        scores[targets] -= sums
        gradient += (inputs[block] / sums[:, None]).T @ scores
    penalty_gradient = weights / C
    penalty_gradient[:, -1] = 0
    return (
        loss + np.vdot(penalty_gradient, weights) / 2,
        penalty_gradient + gradient.T,
        error_count,
    )
